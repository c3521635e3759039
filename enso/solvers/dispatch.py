"""From a model and its puzzles to answers. The puzzles are all that a solver is given."""

from functools import singledispatch

import numpy as np
import torch
from torch import Tensor

from enso.errors import ConfigError, require
from enso.losses.constraints import normalised_entropy
from enso.models.as2 import SoftAnswerSets
from enso.models.base import ReasoningModel
from enso.models.chain_selector import ChainSelector
from enso.models.digit_reader import has_ink
from enso.models.factor import FactorModel
from enso.models.jepa import ReferenceJepa
from enso.solvers.decoding import decode_greedily, refine
from enso.solvers.factor_langevin import check_backend, run_factor_chains
from enso.solvers.jepa_langevin import run_jepa_chains
from enso.solvers.selection import Choices, by_energy, by_selectors, by_vote
from enso.solvers.settings import Answers, Chains, SolverSettings
from enso.tasks.sudoku.rules import Grids


def check_settings(model: ReasoningModel, settings: SolverSettings) -> None:
    require(
        settings.select != "learned" or isinstance(model, ChainSelector),
        "solver.select=learned needs a selector's checkpoint. Train one with +experiment=selector checkpoint=PATH.",
    )
    if isinstance(base := model.base if isinstance(model, ChainSelector) else model, FactorModel):
        check_backend(base, settings)


def _digits(logits: Tensor) -> Grids:  # [B, C, V] -> [B, C]
    return (logits.argmax(-1) + 1).byte().cpu().numpy()


def _answers(chains: Chains, choices: dict[str, Choices], select: str) -> Answers:
    boards, grids = np.arange(len(chains.logits)), chains.grids
    chosen = boards, choices[select]
    return Answers(
        grids=grids[chosen],
        entropy=normalised_entropy(torch.from_numpy(chains.logits[chosen])).numpy(),
        figures={
            "steps": chains.steps[chosen],
            "solver_energy": chains.energies[chosen],
            "latent_variance": chains.latent_variance[chosen],
        },
        alternatives={name: grids[boards, choice] for name, choice in choices.items()} if grids.shape[1] > 1 else {},
        options=grids if grids.shape[1] > 1 else None,
        earlier=chains.earlier,
    )


@singledispatch
def solve(model: ReasoningModel, puzzles: Tensor, settings: SolverSettings, seed: int) -> Answers:
    """`puzzles` is [B, C], or [B, C, 28, 28] for a model that reads images."""
    raise ConfigError(f"No solver is registered for {type(model).__name__}.")


@solve.register
def _solve_jepa(model: ReferenceJepa, puzzles: Tensor, settings: SolverSettings, seed: int) -> Answers:
    chains = run_jepa_chains(model, puzzles, settings, seed)
    return _answers(chains, {"energy": by_energy(chains, False), "vote": by_vote(chains, False)}, settings.select)


@solve.register
def _solve_factor(model: FactorModel | ChainSelector, puzzles: Tensor, settings: SolverSettings, seed: int) -> Answers:
    base = model.base if isinstance(model, ChainSelector) else model
    with torch.no_grad():
        evidence = base.observe(puzzles)
    # With certain clues, any valid grid is the answer. Misread ones can lead to several.
    chains = run_factor_chains(base, evidence, settings, seed, first_wins=not model.reads_images)
    choices = {"energy": by_energy(chains), "vote": by_vote(chains)}
    select: str = settings.select
    if isinstance(model, ChainSelector):
        choices |= by_selectors(model, chains, evidence)
        select = model.collapse if select == "learned" else select
    answers = _answers(chains, choices, select)
    if model.reads_images:
        answers.readings = _digits(evidence.features[..., 1])
    return answers


@solve.register
def _solve_as2(model: SoftAnswerSets, puzzles: Tensor, settings: SolverSettings, seed: int) -> Answers:
    with torch.no_grad():
        read_logits = model.reader(puzzles)
        logits = model.reason(read_logits, has_ink(puzzles))
    refined = refine(logits, settings.tp_iterations, model.rules)
    greedy = decode_greedily(refined, model.rules).byte().cpu().numpy()
    stages = {"raw": _digits(logits), "refined": _digits(refined), "greedy": greedy}
    entropy = normalised_entropy(logits).cpu().numpy()
    return Answers(stages[settings.decode], entropy, {}, stages, readings=_digits(read_logits), reasoned=stages["raw"])
