"""The general model's sampler. Its chains run in the fused kernel, on the CPU."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from enso.errors import require
from enso.models.general import GeneralModel
from enso.problems.reduction import Reduced
from enso.solvers.factor_langevin import fuse
from enso.solvers.fused.search import Found, Search, SearchSettings
from enso.solvers.fused.weights import FusedWeights
from enso.solvers.sampler import SAMPLERS, Sampler


@SAMPLERS.register("problem_search")
@dataclass(frozen=True)
class ProblemSearch(SearchSettings, Sampler):
    def check(self, model: GeneralModel) -> None:
        require(model.takes_problems, "solver.name=problem_search needs model=general.")

    def solve(self, model: GeneralModel, puzzles: Tensor, seed: int) -> list[Found]:
        """Each row of `puzzles` is a reduced problem."""
        search, rows = Search(fuse(model), self), puzzles.cpu().numpy()
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return list(pool.map(lambda at: search.run(Reduced.from_row(rows[at]), [seed, at]), range(len(rows))))

    def fused(self, model: GeneralModel) -> FusedWeights:
        return fuse(model)
