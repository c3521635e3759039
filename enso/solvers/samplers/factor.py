"""The factor model's sampler, alone or under an answer selector."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from enso.errors import require
from enso.models.chain_selector import ChainSelector
from enso.models.factor import Evidence, FactorModel
from enso.solvers._no_model import as_the_reference
from enso.solvers.decoding import best_digits
from enso.solvers.factor_langevin import check_backend, fuse, run_factor_chains, trace_in_torch
from enso.solvers.fused.chain import Board
from enso.solvers.fused.solver import FusedSolver
from enso.solvers.fused.weights import FusedWeights
from enso.solvers.sampler import SAMPLERS, Controls, Sampler
from enso.solvers.selection import NEEDS_SELECTOR, Choices, by_energy, by_selectors, by_vote, chosen_answers
from enso.solvers.settings import Answers, Chains, FactorSettings
from enso.solvers.trace import Moment, thinning_steps, trace_fused


@SAMPLERS.register("factor_langevin")
@dataclass(frozen=True)
class FactorLangevin(FactorSettings, Sampler):
    def _stepped(self, model: Any) -> FactorModel:
        return model

    def _choices(self, model: Any, chains: Chains, evidence: Evidence) -> tuple[dict[str, Choices], str]:
        """Each way of choosing a chain, and the one that answers."""
        return {"energy": by_energy(chains), "vote": by_vote(chains)}, self.select

    def check(self, model: Any) -> None:
        require(hasattr(model, "observe"), "solver.name=factor_langevin needs a factor model.")
        require(self.select != "learned", NEEDS_SELECTOR)
        check_backend(model, self)

    def _controls(self, model: Any) -> Controls:
        """With no model, nothing could read an image."""
        if not self.constraint_weight:
            return Controls()
        return Controls(() if model.reads_images else as_the_reference(self), replace(self, constraint_weight=0.0))

    @torch.no_grad()
    def solve(self, model: Any, puzzles: Tensor, seed: int) -> Answers:
        evidence = self._stepped(model).observe(puzzles)
        # With certain clues, any valid grid is the answer. Misread ones can lead to several.
        chains = run_factor_chains(self._stepped(model), evidence, self, seed, first_wins=not model.reads_images)
        answers = chosen_answers(chains, *self._choices(model, chains, evidence))
        if model.reads_images:
            answers.readings = best_digits(evidence.features[..., 1])
        return answers

    def trace(self, model: Any, puzzle: Tensor, seed: int, detail: int, internals: bool = False) -> Iterator[Moment]:
        base, steps = self._stepped(model), thinning_steps(self.steps, detail)
        with torch.no_grad():
            evidence = base.observe(puzzle[None])
            context = base.context_encoder(evidence.features[evidence.is_open]).float().cpu().numpy()
        if not check_backend(base, self):
            return trace_in_torch(base, evidence, self, seed, steps, internals)
        solver = FusedSolver(fuse(base), self)
        clues, is_open = evidence.clues[0].cpu().numpy().astype(np.uint8), evidence.is_open[0].cpu().numpy()
        return trace_fused(
            solver, Board.build(solver.weights, clues, is_open, context, base.rules), seed, steps, internals
        )

    def fused(self, model: Any) -> FusedWeights | None:
        return fuse(model) if not model.reads_images and check_backend(model, self) else None


@SAMPLERS.register("selected_langevin")
@dataclass(frozen=True)
class SelectedLangevin(FactorLangevin):
    def _stepped(self, model: ChainSelector) -> FactorModel:
        return model.base

    def _choices(self, model: ChainSelector, chains: Chains, evidence: Evidence) -> tuple[dict[str, Choices], str]:
        choices, select = super()._choices(model, chains, evidence)
        return choices | by_selectors(model, chains, evidence), model.collapse if select == "learned" else select

    def check(self, model: ChainSelector) -> None:
        check_backend(model.base, self)

    def fused(self, model: ChainSelector) -> None:
        return None
