"""Puts a learned model's held-out figures into words, and says whether it can be trusted."""

from enso.methods.relations.rules import MOST_CANDIDATES_FOR_COUNTS
from enso.wording import Verdict, counted

_ENOUGH, _FEWEST_CAUGHT, _MOST_DOUBT, _SOME_NOISE = 0.9, 0.05, 0.5, 0.002
_TOLD_APART = 0.7


def _clean_share(figures: dict[str, float]) -> float:
    """Of the held-out rows, those that should have no wrong cell."""
    return float((1 - figures["test/noise"]) ** figures["test/known_cells"])


def doubts(figures: dict[str, float]) -> list[str]:
    """The reasons not to trust the rules."""
    expected = _clean_share(figures)
    least = _ENOUGH * expected - 2 * (expected * (1 - expected) / figures["test/puzzles"]) ** 0.5
    reasons = {
        "there are too few examples": figures["test/plenty"] < 1,
        "no rule was found, as with random rows": not figures["test/rules"],
        "many more rules are hinted at than the examples can confirm": figures["test/rules"]
        and figures["test/doubt"] > _MOST_DOUBT,
        "the rules refuse held-out examples": figures["test/accepted"] < least,
        "held-out examples could not be completed": figures["test/completed"] < least,
        "nearly all corrupted rows pass": figures["test/rules"] and figures["test/caught"] < _FEWEST_CAUGHT,
    }
    return [reason for reason, holds in reasons.items() if holds]


def _cautions(figures: dict[str, float]) -> list[str]:
    if figures["test/told_apart"] < _TOLD_APART:
        return []
    limit = f" Past {MOST_CANDIDATES_FOR_COUNTS:,} cells times symbols, no counts are looked for."
    return [
        f"Rules or habits are missing: a classifier tells the rules' own rows from the examples "
        f"{figures['test/told_apart']:.0%} of the time. So a row that fits them may still be wrong."
        + (limit if figures["test/past_limit"] else " Only counts of symbols can be learned as rules.")
    ]


def verdict(figures: dict[str, float]) -> Verdict:
    count = round(figures["test/puzzles"])
    accepted, completed, caught = (
        f"{round(count * figures[f'test/{name}']):,} of {count:,}" for name in ("accepted", "completed", "caught")
    )
    lines = [
        f"Learned {counted(round(figures['test/rules']), 'rule')}, besides one symbol in each cell.",
        "Of the held-out examples, it",
        f"  accepts {accepted},",
        f"  completes {completed} with half of their cells hidden,",
        f"  catches {caught} with one cell changed to another value of its column, and",
        f"  catches {figures['test/swaps_caught']:.0%} with two cells swapped. Such a change may leave a row valid.",
    ]
    if figures["test/noise"] > _SOME_NOISE:
        lines.append(
            f"About {figures['test/noise']:.1%} of the examples' cells seem to be wrong, "
            f"so only {_clean_share(figures):.0%} should be accepted."
        )
    return Verdict("\n".join(lines), doubts(figures), _cautions(figures))
