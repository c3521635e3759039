"""How a pair model does on held-out rows, and whether it can be trusted."""

from collections import defaultdict
from typing import Any

import numpy as np

from enso.methods.relations.answering import label_scores
from enso.methods.relations.answers import breaches, cost_of
from enso.methods.relations.pairs.energy import PairEnergy
from enso.methods.relations.verdict import answers_verdict, mislabelled_caution
from enso.tasks.problem import Array, Problem
from enso.wording import Verdict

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
    lines = []
    if costly := model.task.words(model.symbols[model.objective[0] > 0].tolist()):
        lines.append(f"Like the labels, it seeks the fewest cells with {' or '.join(costly)} that its rules allow.")
    if model.prices.any():
        lines.append("Like the labels, it seeks the cheapest answer that its rules allow, by prices that it learned.")
    if (model.objective != model.objective[0]).any():
        lines.append("Between equally good answers it leans to one side, as they do.")
    doubts = {"a sum has more digits than it can hold": bool(model.loses_digits) and len(model.balance_weights) > 0}
    is_checked, mismatches = model.task.check is not None, "the answers to other questions"
    found = answers_verdict(figures, is_checked, model.unique, _ENOUGH, mismatches, lines, doubts)
    return found._replace(cautions=mislabelled_caution(int(model.mislabelled), "row"))
