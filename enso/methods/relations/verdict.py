"""What a learned model says of its held-out figures, and when it cannot be trusted."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from enso.data.splits import FEWEST_HELD_OUT
from enso.wording import Verdict, counted

FOLDS = "folds/"  # what the figures of cross-validation start with


def held_out_shares(figures: dict[str, float], own: Collection[str] = ()) -> defaultdict[str, float]:
    """A test's figures by their short names. With cross-validation, its rows count too, but for the model's `own`."""
    shares = defaultdict(float, {name.removeprefix("test/"): value for name, value in figures.items()})
    tested, more = shares["puzzles"], shares[f"{FOLDS}puzzles"]
    for name in [name for name in shares if FOLDS + name in shares and name not in own]:
        shares[name] = (tested * shares[name] + more * shares[FOLDS + name]) / (tested + more)
    shares["puzzles"] = tested + more
    return shares


def mislabelled_caution(count: int, noun: str) -> list[str]:
    ignored = f"Its rules ignore {counted(count, f'training {noun}')} that look{'s' * (count == 1)} mislabelled."
    return [f"{ignored} If those follow an exception, questions like them get wrong answers."] * bool(count)


def answers_verdict(
    figures: dict[str, float],
    is_checked: bool,
    is_unique: bool,
    enough: float,
    mismatches: str,
    remarks: Sequence[str],
    doubts: Mapping[str, bool],
    has_folds: bool = False,
) -> Verdict:
    """Sums up a test. A share below `enough` is a doubt. `mismatches` names what `mismatch_caught` was tried on."""
    shares = held_out_shares(figures, ["step_budget"])
    count, right = round(shares["puzzles"]), shares["puzzle_acc"]
    accepted, only, fitting = (round(count * shares[name]) for name in ("accepted", "only_answer", "answer_fits"))
    right_answer = "an answer that the checker accepts" if is_checked else "exactly their label"
    how = ", by cross-validation" if has_folds else ", most by cross-validation" * bool(shares[f"{FOLDS}puzzles"])
    lines = [
        f"Of {count:,} held-out questions{how},",
        f"  the rules accept the label of {accepted:,},",
        *[f"  the label is the only answer that fits for {only:,},"] * ("test/only_answer" in figures),
        f"  {fitting:,} got an answer that fits, and",
        f"  {round(count * right):,} got {right_answer}.",
        f"It rejects {shares['mismatch_caught']:.0%} of {mismatches}.",
        *remarks,
    ]
    if right < enough and not is_checked and not is_unique:
        lines += ["Either a question has several right answers, or a rule is missing. --unique or a checker can tell."]
    allows_others = shares["exact"] < enough <= shares["answer_fits"]
    reasons = {
        f"only {count} pairs were held out": count < FEWEST_HELD_OUT,
        "the energy refuses held-out labels": shares["accepted"] < enough,
        "its search ends on answers that it refuses": shares["answer_fits"] < enough,
        "it does not tell an answer from another question's": right < enough and shares["mismatch_caught"] < 0.5,
        "each question has one answer, but its rules allow others": is_unique and allows_others,
        "the checker rejects its answers": is_checked and right < enough,
    }
    return Verdict("\n".join(lines), [reason for reason, holds in (reasons | dict(doubts)).items() if holds])
