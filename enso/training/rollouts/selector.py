"""The selector's training: run the frozen model's chains, then score the grids that they propose."""

from typing import Any

import torch

from enso.errors import require
from enso.models.base import Batch, Outputs
from enso.models.chain_selector import ChainSelector
from enso.solvers.factor_langevin import run_factor_chains
from enso.solvers.selection import propose
from enso.solvers.settings import FactorSettings
from enso.training.rollouts.forward import ROLLOUTS, Rollout
from enso.training.settings import EpisodeSettings


@ROLLOUTS.register("selector")
class SelectorRollout(Rollout):
    model: ChainSelector

    def __init__(self, model: ChainSelector, solver: FactorSettings, misread_rate: float) -> None:
        super().__init__(model)
        require(solver.chains > 1, "The selector needs a choice: set solver.chains to 2 or more.")
        self.solver, self.misread_rate = solver, misread_rate

    @classmethod
    def for_run(cls, model: Any, episode: EpisodeSettings, solver: Any) -> "SelectorRollout":
        return cls(model, solver, episode.misread_rate)

    def __call__(self, batch: Batch, rows: slice) -> Outputs:
        base, puzzles, solutions = self.model.base, batch["puzzles"][rows], batch["solutions"][rows]
        evidence, _ = base.perceive({name: part[rows] for name, part in batch.items()}, self.misread_rate)
        seed = int(torch.randint(2**31, ()))
        chains = run_factor_chains(base, evidence, self.solver, seed, first_wins=not base.reads_images)
        proposals = propose(chains, evidence)
        log_probs = self.model(proposals)
        logits = torch.as_tensor(chains.logits, device=base.device)
        right_cells = (logits.argmax(-1) + 1 == solutions[:, None]).sum(-1)
        is_best = proposals.has_option & (right_cells == right_cells.amax(1, keepdim=True))
        chosen = logits[torch.arange(len(logits)), log_probs[0].argmax(-1)]
        return Outputs(chosen, puzzles, solutions, option_log_probs=log_probs, is_best_option=is_best)
