"""The general model's sampler."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from enso.errors import require
from enso.methods.general.model import GeneralModel
from enso.models.compiler import compiles_on_gpu
from enso.samplers.answers import Answers
from enso.samplers.base import SAMPLERS, Sampler
from enso.samplers.race import Attempt
from enso.search.chains import Search, SearchSettings
from enso.search.layout import Reduced, reduce_problem
from enso.search.twin import search_in_torch
from enso.search.weights import changed_for_every_form
from enso.tasks.grid import Puzzle


@SAMPLERS.register("problem_search")
@dataclass(frozen=True)
class ProblemSearch(SearchSettings, Sampler):
    backend: Literal["auto", "fused", "torch"] = "auto"  # auto is the kernel, on the CPU

    with_changes = staticmethod(changed_for_every_form)

    def check(self, model: GeneralModel) -> None:
        require(model.takes_problems, "solver.name=problem_search needs model=general.")
        require(model.rules or not model.rules.digits, "model=general needs rules, and this task has none.")

    def _search(self, model: GeneralModel, problems: Sequence[Reduced], seed: int) -> list[Attempt]:
        search = Search(model.plain_weights(), self)
        if self.backend == "torch":
            return search_in_torch(search, problems, seed, model.device, compiles_on_gpu(model.device))
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(lambda at: search.run(problems[at], [seed, at]), range(len(problems))))

    def solve(self, model: GeneralModel, puzzles: Tensor, seed: int) -> list[Attempt]:
        """Each row of `puzzles` is a reduced problem."""
        return self._search(model, [Reduced.from_row(row) for row in puzzles.cpu().numpy()], seed)

    def solve_boards(self, model: GeneralModel, puzzles: Tensor, seed: int) -> Answers:  # [B, C]
        boards = [Puzzle.of(clues, model.rules) for clues in puzzles.byte().cpu().numpy()]
        problems, weights = [board.problem() for board in boards], model.plain_weights()
        found = self._search(model, list(map(reduce_problem, problems)), seed)
        grids = np.array([board.answer(one.answer) for board, one in zip(boards, found, strict=True)], np.uint8)
        energies = [weights.group_energies(whole, one.answer).sum() for whole, one in zip(problems, found, strict=True)]
        figures = {"steps": np.array([one.steps for one in found]), "solver_energy": np.array(energies)}
        return Answers(grids, np.zeros(grids.shape, np.float32), figures, has_beliefs=False)

    def answer_batch(self, model: GeneralModel, batch: dict[str, Any], seed: int) -> Answers:
        """For reduced problems, `grids` flags each one's chosen candidates."""
        if "families" not in batch:
            return self.solve_boards(model, batch["puzzles"], seed)
        found = self.solve(model, batch["puzzles"], seed)
        width = max(len(one.answer) for one in found)
        flags: Any = np.stack([np.pad(one.answer, (0, width - len(one.answer))) for one in found])
        return Answers(flags, np.zeros(flags.shape, np.float32), {"steps": np.array([one.steps for one in found])})

    def fused(self, model: GeneralModel) -> tuple[str, dict[str, Any]]:
        return "general", asdict(model.plain_weights())
