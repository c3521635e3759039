"""How a pair model does on held-out rows, and whether it can be trusted."""

from collections import defaultdict
from typing import Any

import numpy as np

from enso.methods.relations.answering import label_scores
from enso.methods.relations.answers import breaches, cost_of
from enso.methods.relations.significance import FEWEST_HELD_OUT, FOLDS, held_out_shares
from enso.methods.relations.pairs.energy import PairEnergy
from enso.tasks.problem import Array, Problem
from enso.wording import Verdict, counted

_ENOUGH = 0.9


def scores(energy: PairEnergy, answers: Array, puzzles: Array, labels: Array) -> dict[str, Any]:  # [B, C] thrice
    """What the energy says of each answer, of its label, and of the label before that."""

    def is_refused(problem: Problem, label: Array, answer: Array) -> bool:
        is_beaten = (
            (label >= 0).all() and cost_of(problem, answer) < cost_of(problem, label) and not breaches(problem, answer)
        )
        return bool(is_beaten or breaches(problem, label) or energy.surprises(problem, label).any())

    problems, answers, labels = list(energy.problems(puzzles)), energy.places(answers), energy.places(labels)
    found = defaultdict(list, label_scores(problems, answers, labels))
    for at, (problem, answer, label) in enumerate(zip(problems, answers, labels, strict=True)):
        found["answer_fits"].append(not breaches(problem, np.where(label < 0, -1, answer)))
        found["accepted"].append(not is_refused(problem, label, answer))
        if (labels[at - 1] != label).any():
            found["mismatch_caught"].append(is_refused(problem, labels[at - 1], answer))
    return dict(found)


def verdict(model: Any, figures: dict[str, float]) -> Verdict:
    shares = held_out_shares(figures, ["step_budget"])
    is_checked, count, right = model.task.check is not None, round(shares["puzzles"]), shares["puzzle_acc"]
    accepted, only, fitting = (
        f"{round(count * shares[name]):,}" for name in ("accepted", "only_answer", "answer_fits")
    )
    right_answer = "an answer that the checker accepts" if is_checked else "exactly their label"
    lines = [
        f"Of {count:,} held-out questions" + ", most by cross-validation" * bool(shares[f"{FOLDS}puzzles"]) + ",",
        f"  the rules accept the label of {accepted},",
        *[f"  the label is the only answer that fits for {only},"] * ("test/only_answer" in figures),
        f"  {fitting} got an answer that fits, and",
        f"  {round(count * right):,} got {right_answer}.",
        f"It rejects {shares['mismatch_caught']:.0%} of the answers to other questions.",
    ]
    if costly := model.task.words(model.symbols[model.objective[0] > 0].tolist()):
        lines.append(f"Like the labels, it seeks the fewest cells with {' or '.join(costly)} that its rules allow.")
    if model.prices.any():
        lines.append("Like the labels, it seeks the cheapest answer that its rules allow, by prices that it learned.")
    if (model.objective != model.objective[0]).any():
        lines.append("Between equally good answers it leans to one side, as they do.")
    if right < _ENOUGH and not is_checked and not model.unique:
        lines.append(
            "Either a question has several right answers, or a rule is missing. --unique or a checker can tell."
        )
    reasons = {
        f"only {count} pairs were held out": count < FEWEST_HELD_OUT,
        "the energy refuses held-out labels": shares["accepted"] < _ENOUGH,
        f"in {round(shares['step_budget']):,} steps its search ends on answers that it refuses": shares["answer_fits"]
        < _ENOUGH,
        "it does not tell an answer from another question's": right < _ENOUGH and shares["mismatch_caught"] < 0.5,
        "each question has one answer, but its rules allow others": model.unique and shares["exact"] < _ENOUGH,
        "a sum has more digits than it can hold": bool(model.loses_digits) and len(model.balance_weights) > 0,
        "the checker rejects its answers": is_checked and right < _ENOUGH,
    }
    ignored = (
        f"Its rules ignore {counted(int(model.mislabelled), 'training row')} that look mislabelled. If those follow "
        "an exception, questions like them get wrong answers."
    )
    return Verdict(
        "\n".join(lines), [reason for reason, holds in reasons.items() if holds], [ignored] * bool(model.mislabelled)
    )
