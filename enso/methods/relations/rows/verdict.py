"""How the rules of valid rows do on held-out ones, and whether they can be trusted."""

from enso.methods.relations.rows.rules import MOST_CANDIDATES_FOR_COUNTS, Trust
from enso.methods.relations.verdict import FOLDS, held_out_shares
from enso.wording import Verdict, counted

_ENOUGH, _FEWEST_CAUGHT, _MOST_DOUBT, _SOME_NOISE = 0.9, 0.05, 0.5, 0.002


def _clean_share(figures: dict[str, float]) -> float:
    """Of the held-out rows, those that should have no wrong cell."""
    return float((1 - figures["noise"]) ** figures["known_cells"])


def _doubts(figures: dict[str, float]) -> list[str]:
    """The reasons not to trust the rules."""
    expected = _clean_share(figures)
    least = _ENOUGH * expected - 2 * (expected * (1 - expected) / figures["puzzles"]) ** 0.5
    has_rules, is_doubtful = figures["rules"] > 0, figures["doubt"] > _MOST_DOUBT
    reasons = {
        "there are too few examples": figures["plenty"] < 1,
        "no rule was found, as with random rows": not has_rules,
        "many more rules are hinted at than the examples can confirm": has_rules and is_doubtful,
        "the rules refuse held-out examples": figures["accepted"] < least,
        "held-out examples could not be completed": figures["completed"] < least,
        "nearly all corrupted rows pass": has_rules and figures["caught"] < _FEWEST_CAUGHT,
    }
    return [reason for reason, holds in reasons.items() if holds]


def _cautions(figures: dict[str, float]) -> list[str]:
    if figures["told_apart"] <= 0.5:  # which `told_apart` gives unless the classifier clearly beats chance
        return []
    limit = f" Past {MOST_CANDIDATES_FOR_COUNTS:,} cells times symbols, no counts are looked for."
    return [
        f"Rules or habits are missing: a classifier tells the rules' own rows from the examples "
        f"{figures['told_apart']:.0%} of the time. So a row that fits them may still be wrong."
        + (limit if figures["past_limit"] else " Only counts of symbols can be learned as rules.")
    ]


def verdict(tested: dict[str, float]) -> Verdict:
    figures = held_out_shares(tested, ["rules", *Trust._fields])
    count = round(figures["puzzles"])
    accepted, completed, caught = (round(count * figures[name]) for name in ("accepted", "completed", "caught"))
    lines = [
        f"Learned {counted(round(figures['rules']), 'rule')}, besides one symbol in each cell.",
        "Of the held-out examples" + ", most by cross-validation" * bool(figures[f"{FOLDS}puzzles"]) + ", it",
        f"  accepts {accepted:,} of {count:,},",
        f"  completes {completed:,} of {count:,} with half of their cells hidden,",
        f"  catches {caught:,} of {count:,} with one cell changed to another value of its column, and",
        f"  catches {figures['swaps_caught']:.0%} with two cells swapped. Such a change may leave a row valid.",
    ]
    if figures["noise"] > _SOME_NOISE:
        lines.append(
            f"About {figures['noise']:.1%} of the examples' cells seem to be wrong, "
            f"so only {_clean_share(figures):.0%} should be accepted."
        )
    return Verdict("\n".join(lines), _doubts(figures), _cautions(figures))
