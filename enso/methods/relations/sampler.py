"""The sampler of every learned model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from torch import Tensor

from enso.errors import require
from enso.methods.relations.answering import AnswerSettings, Energy, Found, as_row
from enso.models.compiler import compiles_on_gpu
from enso.samplers.answers import Answers, Moment, smaller_budgets
from enso.samplers.base import SAMPLERS, Sampler
from enso.search.driver import Outcome
from enso.search.layout import reduce_problem
from enso.search.twin import search_in_torch

SEARCHES = ("simplification", "langevin", "repair", "exact")


@SAMPLERS.register("learned_langevin")
@dataclass(frozen=True)
class LearnedSearch(AnswerSettings, Sampler):
    backend: Literal["auto", "fused", "torch"] = "auto"  # auto is the kernel, on the CPU

    engine = "pairs"  # a model of valid rows is `fused`

    def check(self, model: Any) -> None:
        require(hasattr(model, "learned_energy"), "solver.name=learned_langevin needs model=relations.")

    def _in_torch(self, energy: Energy, questions: Any, seed: int, device: Any) -> Iterator[Found]:
        """Answers by the chains alone, in torch."""
        problems = list(energy.problems(questions))
        reduced = list(map(reduce_problem, problems))
        searched = [one for one in reduced if one.cells]
        is_compiled = compiles_on_gpu(device)
        attempts = iter(search_in_torch(self.search(), searched, seed, device, is_compiled) if searched else [])
        for place, (question, problem, one) in enumerate(zip(questions, problems, reduced, strict=True)):
            outcome = Outcome(problem, *next(attempts)[:2]) if one.cells else Outcome(problem, one.is_clue)
            yield energy.answered(question, outcome, self.finder([seed, place], exact="none"), [seed, place])

    def solve(self, model: Any, puzzles: Tensor, seed: int) -> Answers:
        energy, questions = model.learned_energy(), puzzles.cpu().numpy()
        search = self._in_torch(energy, questions, seed, model.device) if self.backend == "torch" else None
        found = list(search or self.answer(energy, questions, seed))
        grids = np.stack([as_row(energy, one.answer) for one in found])
        grids = np.pad(grids, ((0, 0), (0, model.rules.cells - grids.shape[1])), constant_values=1)
        figures: dict[str, Any] = {f"by_{name}": [one.outcome.by == name for one in found] for name in SEARCHES}
        figures |= {"steps": [one.outcome.steps for one in found], "solver_energy": [one.energy for one in found]}
        figures |= {"unique": [bool(one.outcome.is_unique) for one in found]}
        figures |= {name: [value] * len(found) for name, value in model.facts().items()}
        arrays = {name: np.array(values, float) for name, values in figures.items()}
        answers = Answers(grids, np.zeros(grids.shape, np.float32), arrays, has_beliefs=False)
        for budget in smaller_budgets(self.steps)[:-1]:  # an answer that was not yet found counts as wrong
            answers.earlier[budget] = np.where(arrays["steps"][:, None] <= budget, grids, 1)
        return answers

    def trace(self, model: Any, puzzle: Tensor, seed: int, detail: int, internals: bool = False) -> Iterator[Moment]:
        return self.watch(model.learned_energy(), puzzle.cpu().numpy(), model.rules.digits, seed, detail, internals)

    def fused(self, model: Any) -> tuple[str, dict[str, Any]] | None:
        return ("rules", model.plain_arrays()) if hasattr(model, "plain_arrays") else None
