"""The cell JEPA's sampler. It descends the learned energy, and chooses among chains by that alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from enso.errors import require
from enso.models._cell_jepa import CellJepa
from enso.parts.bounds import Weight
from enso.solvers._descent import Descent, Energy
from enso.solvers._no_model import with_the_steps_of
from enso.solvers.sampler import SAMPLERS, Controls
from enso.solvers.trace import Moment


@SAMPLERS.register("cell_langevin")
@dataclass(frozen=True)
class CellLangevin(Descent):
    guess_scale: Weight = 1.0  # of the context encoder's guess, at which the chains start

    def check(self, model: CellJepa) -> None:
        require(isinstance(model, CellJepa), "solver.name=cell_langevin needs model=cell_jepa.")
        super().check(model)

    def _controls(self, model: CellJepa) -> Controls:
        return Controls(with_the_steps_of(self), self)

    def _energy(self, model: CellJepa) -> Energy:
        landscape = model.landscape()
        return lambda beliefs, _: landscape.energies(beliefs)

    def _start(self, model: CellJepa, puzzles: Tensor) -> Tensor:
        return self.guess_scale * model.guess(model.landscape(), puzzles) * (puzzles == 0)[..., None]

    @torch.no_grad()
    def trace(
        self, model: CellJepa, puzzle: Tensor, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Moment]:
        landscape = model.landscape()
        for number, step in enumerate(replace(self, chains=1)._steps(model, puzzle[None], seed)):
            by_cell = landscape.energies(step.logits.softmax(-1))
            z, logits, slope, shares = (part[0].float().cpu().numpy() for part in (*step, by_cell))
            latents, gradient = (z, slope) if internals else (None, None)
            yield Moment(number, logits, float(shares.sum()), {}, latents, gradient, shares)
