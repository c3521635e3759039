"""The reference JEPA's sampler."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from torch import Tensor

from enso.errors import require
from enso.models.jepa import ReferenceJepa
from enso.solvers._no_model import as_the_reference
from enso.solvers.jepa_langevin import JepaSettings, jepa_steps, run_jepa_chains
from enso.solvers.sampler import SAMPLERS, Controls, Sampler
from enso.solvers.selection import NEEDS_SELECTOR, by_energy, by_vote, chosen_answers
from enso.solvers.settings import Answers
from enso.solvers.trace import Moment


@SAMPLERS.register("jepa_langevin")
@dataclass(frozen=True)
class JepaLangevin(JepaSettings, Sampler):
    def check(self, model: ReferenceJepa) -> None:
        require(hasattr(model, "encode_target"), "solver.name=jepa_langevin needs a model like the reference JEPA.")
        require(self.select != "learned", NEEDS_SELECTOR)
        require(
            model.rules or (self.consistency_weight and not self.constraint_weight),
            "This task has no rules, so solver.constraint_weight must be 0, and solver.consistency_weight above 0.",
        )

    def _controls(self, model: ReferenceJepa) -> Controls:
        alone = replace(self, constraint_weight=0.0, consistency_weight=self.consistency_weight or 1.0)
        return Controls(as_the_reference(self), alone) if self.constraint_weight else Controls()

    def solve(self, model: ReferenceJepa, puzzles: Tensor, seed: int) -> Answers:
        chains = run_jepa_chains(model, puzzles, self, seed)
        return chosen_answers(chains, {"energy": by_energy(chains, False), "vote": by_vote(chains, False)}, self.select)

    def trace(
        self, model: ReferenceJepa, puzzle: Tensor, seed: int, detail: int, internals: bool = False
    ) -> Iterator[Moment]:
        for step, (state, terms, gradient) in enumerate(jepa_steps(model, puzzle[None], replace(self, chains=1), seed)):
            z, logits, slope = (part[0, 0].float().cpu().numpy() for part in (state.z, state.logits, gradient))
            named = {name: float(term) for name, term in terms.items()}
            yield Moment(step, logits, float(state.energies), named, *((z, slope) if internals else ()))
