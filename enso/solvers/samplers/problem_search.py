"""The general model's sampler."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from enso.errors import require
from enso.models.compiler import compiles_on_gpu
from enso.models.general import GeneralModel
from enso.models.message_weights import MessageWeights
from enso.problems.reduction import Reduced, reduce_problem
from enso.solvers.messages._specialists import changed_for_every_form
from enso.solvers.messages.in_torch import search_in_torch
from enso.solvers.messages.search import Found, Search, SearchSettings
from enso.solvers.sampler import SAMPLERS, Sampler
from enso.solvers.settings import Answers
from enso.tasks.grid import Puzzle


@SAMPLERS.register("problem_search")
@dataclass(frozen=True)
class ProblemSearch(SearchSettings, Sampler):
    backend: Literal["auto", "fused", "torch"] = "auto"  # auto is the kernel, on the CPU

    _changed = staticmethod(changed_for_every_form)

    def check(self, model: GeneralModel) -> None:
        require(model.takes_problems, "solver.name=problem_search needs model=general.")
        require(model.rules or not model.rules.digits, "model=general needs rules, and this task has none.")

    def _search(self, model: GeneralModel, problems: Sequence[Reduced], seed: int) -> list[Found]:
        search = Search(model.plain_weights(), self)
        if self.backend == "torch":
            return search_in_torch(search, problems, seed, model.device, compiles_on_gpu(model.device))
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(lambda at: search.run(problems[at], [seed, at]), range(len(problems))))

    def solve(self, model: GeneralModel, puzzles: Tensor, seed: int) -> list[Found]:
        """Each row of `puzzles` is a reduced problem."""
        return self._search(model, [Reduced.from_row(row) for row in puzzles.cpu().numpy()], seed)

    def solve_boards(self, model: Any, puzzles: Tensor, seed: int) -> Answers:  # [B, C]
        boards = [Puzzle.of(clues, model.rules) for clues in puzzles.byte().cpu().numpy()]
        problems, weights = [board.problem() for board in boards], model.plain_weights()
        found = self._search(model, list(map(reduce_problem, problems)), seed)
        grids = np.array([board.answer(one.is_chosen) for board, one in zip(boards, found, strict=True)], np.uint8)
        energies = [
            weights.group_energies(whole, one.is_chosen).sum() for whole, one in zip(problems, found, strict=True)
        ]
        figures = {"steps": np.array([one.steps for one in found]), "solver_energy": np.array(energies)}
        return Answers(grids, np.zeros(grids.shape, np.float32), figures, has_beliefs=False)

    def _answer(self, model: Any, batch: dict[str, Any], seed: int) -> Answers:
        """For reduced problems, `grids` flags each one's chosen candidates."""
        if "families" not in batch:
            return self.solve_boards(model, batch["puzzles"], seed)
        found = self.solve(model, batch["puzzles"], seed)
        width = max(len(one.is_chosen) for one in found)
        flags: Any = np.stack([np.pad(one.is_chosen, (0, width - len(one.is_chosen))) for one in found])
        return Answers(flags, np.zeros(flags.shape, np.float32), {"steps": np.array([one.steps for one in found])})

    def fused(self, model: GeneralModel) -> MessageWeights:
        return model.plain_weights()
