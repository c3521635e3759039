"""The sampler of a model that learned its rules."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from enso.errors import require
from enso.models._relations import RelationJepa
from enso.problems._counts import Counts
from enso.solvers.counts._in_torch import complete_in_torch
from enso.solvers.counts._search import LangevinSettings, complete, watch
from enso.solvers.sampler import SAMPLERS, Sampler
from enso.solvers.settings import Answers
from enso.solvers.trace import Moment


@SAMPLERS.register("learned_langevin")
@dataclass(frozen=True)
class LearnedLangevin(LangevinSettings, Sampler):
    backend: Literal["auto", "fused", "torch"] = "auto"  # auto is the kernel, on the CPU

    def check(self, model: Any) -> None:
        require(isinstance(model, RelationJepa), "solver.name=learned_langevin needs model=relations.")

    def solve(self, model: RelationJepa, puzzles: Tensor, seed: int) -> Answers:
        if self.backend == "torch":
            grids, steps, energies = (
                part.cpu().numpy() for part in complete_in_torch(model.learned, puzzles, self, seed)
            )
        else:
            rows = puzzles.cpu().numpy()
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                found = pool.map(lambda at: complete(model.learned, rows[at], self, [seed, at]), range(len(rows)))
                grids, steps, energies = map(np.array, zip(*found, strict=True))
        facts = {
            name: np.full(len(grids), value)
            for name, value in (("rules", len(model.learned)), *model.trust._asdict().items())
        }
        return Answers(
            grids,
            np.zeros(grids.shape, np.float32),
            {"steps": steps, "solver_energy": energies} | facts,
            has_beliefs=False,
        )

    def trace(
        self, model: RelationJepa, puzzle: Tensor, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Moment]:
        return watch(model.learned, puzzle.cpu().numpy(), self, seed, detail, internals)

    def fused(self, model: RelationJepa) -> Counts:
        return model.learned
