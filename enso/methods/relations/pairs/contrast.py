"""The rules that are learned from counterexamples: bounds, nogoods, parities, covers, prices and some equalities.

A counterexample is an answer to a training question that fits the rules so far, and that a short search finds.
Each round sets the labels against new ones, so it learns only what the energy still lacks.
"""

from typing import Any

import numpy as np
import torch

from enso.methods.relations.answers import cost_of, counterexamples
from enso.methods.relations.pairs.bounds import fit_bounds, fit_counts
from enso.methods.relations.pairs.covers import fit_covers
from enso.methods.relations.pairs.linear import Examples
from enso.methods.relations.pairs.nogoods import LARGEST, fit_nogoods
from enso.methods.relations.pairs.parities import fit_parities
from enso.methods.relations.pairs.sums import in_simplest_form
from enso.tasks.problem import Array, Problem

_QUESTIONS, _PRICED_QUESTIONS, _FIRST_QUESTIONS = 1280, 256, 64  # that a round searches
_EACH, _PRICINGS = 16, 12
_FEW, _MANY, _HARDLY_ANY = 0.03, 0.1, 0.005  # shares of the counterexamples


class Contrast:
    """Adds to the model's buffers. A share `noise` of the labels may be wrong."""

    def __init__(
        self,
        model: Any,
        pairs: tuple[Array, Array],  # [B, Q], [B, C]
        noise: float,
        random: np.random.Generator,
    ) -> None:
        self.model, (self._questions, self._labels), self._random = model, pairs, random
        self._examples = Examples(*pairs, model.firm.local.shape, noise)
        self._count = min(_QUESTIONS, max(_PRICED_QUESTIONS, len(self._labels) // 6))  # few labels show no rare rule
        self._may_have_covers = True

    def _of_one(self, problem: Problem, question: Array, label: Array) -> Array:  # -> [R, C]
        """Finds a question's counterexamples. The label stands in for any that is dearer, or that a checker accepts."""
        found = counterexamples(problem, _EACH, self._random)
        task, numbers = self.model.task, self.model.symbols.cpu().numpy()
        if problem.objective is not None:
            found[np.array([cost_of(problem, one) for one in found]) > cost_of(problem, label)] = label
        if task.check and len(found):
            found[task.is_right(numbers[found], np.tile(question, (len(found), 1)), None)] = label
        return found

    def _start_afresh(self) -> None:
        """Forgets the counterexamples, which serve every step until the energy changes."""
        self._rows, self._searched = self._random.permutation(len(self._labels)), list[Array]()

    def _found(self, count: int) -> tuple[Array, Array]:  # -> [M], [M, R, C]
        """Of so many rows at random, those for which the search finds any, and their counterexamples."""
        new, shape = self._rows[len(self._searched) : count], (_EACH, self.model.cells)
        problems = self.model.learned_energy(has_network=False).problems(asked := self._questions[new])
        self._searched += map(self._of_one, problems, asked, self._labels[new])
        has_any = np.flatnonzero(list(map(len, self._searched[:count])))
        answers = [np.resize(self._searched[at], shape) for at in has_any]
        return self._rows[has_any], np.array(answers, int).reshape(-1, *shape)

    def _add(self, **parts: Any) -> None:
        for name, part in parts.items():
            known = getattr(self.model, name)
            setattr(self.model, name, torch.cat([known, torch.as_tensor(part).to(known)]))
        if any(map(len, parts.values())):
            self._start_afresh()

    def has_counterexamples(self) -> bool:
        """Opens a round, and gives whether the search finds enough answers that are not the label."""
        self._start_afresh()
        rows, answers = self._found(_FIRST_QUESTIONS)
        others = (answers != self._labels[rows, None]).any(-1).sum()
        return bool(others > _FEW * _EACH * _FIRST_QUESTIONS * (not self.model.unique))

    def tighten(self) -> bool:
        """Adds rules, and gives whether they rule out enough for another round."""
        model, (rows, answers) = self.model, self._found(self._count)
        weights, predictor = in_simplest_form(*map(torch.Tensor.numpy, self._examples.equalities(rows, answers)))
        if len(weights):
            self._add(balance_weights=weights, balance_predictor=predictor)
            return True
        labels, sizes = (self._questions, self._labels), (len(model.places), len(model.symbols))
        asked, held = self._questions[rows.repeat(_EACH)], answers.reshape(-1, model.cells)
        if not len(model.parity_asked):  # all are found at once
            wanted, patterns = fit_parities(labels, (asked, held), sizes)
            self._add(parity_asked=wanted, parity_nogoods=patterns)
            if len(wanted):
                return True
        if self._may_have_covers and len(covers := fit_covers(labels, (asked, held), sizes)):
            self._add(covers=covers)
            return True
        self._may_have_covers = False
        bounds, is_left = fit_bounds(self._examples, rows, answers, int(self._random.integers(2**63)))
        sums, limits = self._examples.as_tables(bounds)
        # Large nogoods would take the common cases of a bound that is still to come, and hide it.
        largest = LARGEST if is_left.mean() > 1 - _MANY else LARGEST - 1
        nogoods, ruled_out = fit_nogoods(labels, (asked[is_left], held[is_left]), sizes, largest)
        self._add(bound_weights=sums, bound_limits=limits, nogoods=nogoods)
        return bool((~is_left).sum() + ruled_out > _HARDLY_ANY * len(is_left))

    def bound_counts(self) -> None:
        """Adds the bounds on a symbol's count that the counterexamples still break."""
        model, (rows, answers) = self.model, self._found(_PRICED_QUESTIONS)
        counts = fit_counts(self._labels, answers.reshape(-1, model.cells), len(model.symbols)) if len(rows) else []
        weights = torch.zeros(len(counts), *model.bound_weights.shape[1:])
        limits = torch.zeros(len(counts), *model.bound_limits.shape[1:])
        for at, (symbol, sign, limit) in enumerate(counts):
            weights[at, : model.cells, symbol], limits[at, -1] = sign, limit
        self._add(bound_weights=weights, bound_limits=limits)

    def price(self) -> bool:
        """Seeks prices by which no counterexample is cheaper than its label, even from a search that follows them."""
        model, (rows, answers) = self.model, self._found(_PRICED_QUESTIONS)
        unpriced = self._rows, self._searched
        for left in reversed(range(_PRICINGS)):
            if (prices := self._examples.prices(rows, answers)) is None:
                break
            model.prices.copy_(prices)
            self._start_afresh()
            more = self._found(_PRICED_QUESTIONS)
            if self._examples.share_undercut(prices, *more) <= self._examples.noise + (0 if left else _FEW):
                return True
            rows, answers = np.append(rows, more[0]), np.concatenate([answers, more[1]])
        model.prices.zero_()
        self._rows, self._searched = unpriced
        return False
