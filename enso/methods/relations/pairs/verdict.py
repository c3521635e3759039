"""What held-out pairs say of the learned energy, as figures and in words."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from enso.methods.relations.pairs.landscape import TOLERANCE, Landscape
from enso.samplers.answers import Array
from enso.wording import Verdict

_ENOUGH, _FEWEST_PAIRS = 0.9, 20


def pair_scores(landscapes: Iterable[Landscape], answers: Array, labels: Array, fault_gain: float) -> dict[str, Any]:
    """A flag for each pair. `answers` and `labels` are [B, C], with symbols from 0."""
    scores = defaultdict[str, list[bool]](list)
    for at, (landscape, answer, label) in enumerate(zip(landscapes, answers, labels, strict=True)):
        answer = np.where(label < 0, -1, answer)
        scores["as_low_as_label"].append(landscape.energy(answer) <= landscape.energy(label) + TOLERANCE)
        scores["below_label"].append(landscape.energy(answer) < landscape.energy(label) - TOLERANCE)
        scores["answer_fits"].append(not landscape.firm_energy(answer))
        scores["accepted"].append(not len(landscape.at_fault(label, fault_gain)))
        if (labels[at - 1] != label).any():
            scores["mismatch_caught"].append(bool(len(landscape.at_fault(labels[at - 1], fault_gain))))
    return dict(scores)


def pair_verdict(figures: dict[str, float], is_checked: bool) -> Verdict:
    count, right = round(figures["test/puzzles"]), figures["test/puzzle_acc"]
    shares = {name: figures.get(f"test/{name}", 0.0) for name in ("answer_fits", "accepted", "mismatch_caught")}

    def of_all(name: str) -> str:
        return f"{round(count * figures[f'test/{name}']):,}"

    right_answer = "an answer that the checker accepts" if is_checked else "exactly their label"
    lines = [
        f"Of {count:,} held-out questions,",
        f"  {of_all('puzzle_acc')} got {right_answer},",
        f"  {of_all('below_label')} ended below their label's energy, and",
        f"  {of_all('answer_fits')} got an answer that pays for no firm coupling.",
        f"It accepts {of_all('accepted')} of their labels, and rejects {shares['mismatch_caught']:.0%} of the answers "
        "to other questions.",
    ]
    if right < _ENOUGH and not is_checked:
        lines.append(f"With one answer to a question, {right:.0%} are right. With many, all may be.")
    reasons = {
        f"only {count} pairs were held out": count < _FEWEST_PAIRS,
        "the energy refuses held-out labels": shares["accepted"] < _ENOUGH,
        "its search ends on answers that it refuses": shares["answer_fits"] < _ENOUGH,
        "it does not tell an answer from another question's": right < _ENOUGH and shares["mismatch_caught"] < 0.5,
        "the checker rejects its answers": is_checked and right < _ENOUGH,
    }
    return Verdict("\n".join(lines), [reason for reason, holds in reasons.items() if holds])
