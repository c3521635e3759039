"""The one table of what a benchmark runs: ours, its weakened forms, the controls and the complete solvers."""

import importlib.util
import json
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from enso.benchmarking import _complete_solvers as complete
from enso.inference._backends import NO_STEP_LIMIT, MessageKernel
from enso.inference.engines import _Engine
from enso.problems.problem import Problem
from enso.problems.reduction import reduce_problem
from enso.results.runs import SHIPPED_WEIGHTS
from enso.solvers.fused.chain import Board
from enso.solvers.fused.solver import FusedSolver
from enso.solvers.gibbs import GibbsChain
from enso.solvers.local_search import LocalSearchChain, Tactic
from enso.solvers.race import Deadline, race
from enso.tasks.sudoku.exact import NO_LIMIT, fill_singles, search_board, tables_of
from enso.tasks.sudoku.rules import Grids

_LOOK_EVERY = 64  # steps between a chain's looks at its rivals
_MOVES_IN_A_TURN = 4096


class Outcome(NamedTuple):
    found: Any  # a grid, a problem's flags, or None
    steps: int = 0
    seconds: float | None = None  # where the solver has its own clock


Contender = Callable[[Any, list[int]], Outcome]  # from a 9 x 9 puzzle or a problem, and a seed


@dataclass(frozen=True)
class Trial:
    """Every sampler uses every core. The budget is `seconds` for a problem, and else `steps`."""

    engine: _Engine
    cores: int
    pool: Executor
    seed: int = 0
    steps: int = NO_STEP_LIMIT
    seconds: float | None = None


def _untrained(trial: Trial) -> Any:
    import torch

    from enso.models.factor import FactorModel
    from enso.models.general import GeneralModel
    from enso.solvers.factor_langevin import fuse

    torch.manual_seed(trial.seed)
    like = trial.engine.weights
    if trial.engine.takes_problems:
        return GeneralModel(like.units).plain_weights()
    return fuse(FactorModel(len(like.readout), *like.factor_in.shape[1:]))


def _ours(trial: Trial, is_trained: bool = True, **changes: float) -> Contender:
    weights = trial.engine.weights if is_trained else _untrained(trial)
    settings = replace(trial.engine.settings, steps=trial.steps, **changes)
    if trial.engine.takes_problems:
        kernel = MessageKernel(weights, trial.engine.task)
        return lambda asked, seed: Outcome(*kernel.attempt_one(asked, settings, seed, trial.seconds))
    solver, every = FusedSolver(weights, settings), settings.check_every

    def attempt(puzzle: Grids, seed: list[int]) -> Outcome:
        chains = solver.chains(Board.from_puzzle(weights, puzzle, trial.engine.task.rules), trial.cores, seed)
        winner = race(chains, trial.steps, every, -(-_LOOK_EVERY // every), trial.pool)
        return Outcome(winner.grid, winner.steps)

    return attempt


def _tuned(name: str) -> Any:
    return json.loads(SHIPPED_WEIGHTS.with_name(f"{name}.json").read_bytes())


def control_tactics() -> tuple[Tactic, ...]:
    return tuple(Tactic(**numbers) for numbers in _tuned("local_search"))


def _gibbs(trial: Trial, temperature: float, puzzle: Grids, seed: list[int]) -> Outcome:
    chains = [GibbsChain(puzzle, [*seed, core], temperature) for core in range(trial.cores)]
    winner = race(chains, trial.steps, 1, 4 * _LOOK_EVERY, trial.pool)
    return Outcome(winner.grid, winner.steps)


def _first_solution(trial: Trial, puzzle: Grids, _: list[int]) -> Outcome:
    search_board(tables_of(trial.engine.task.rules), puzzle, grid := np.zeros_like(puzzle), 1, 0, 0, NO_LIMIT)
    return Outcome(grid)


def _local_search(trial: Trial, tactics: tuple[Tactic, ...], problem: Problem, seed: list[int]) -> Outcome:
    deadline, reduced = Deadline(trial.seconds), reduce_problem(problem)
    chains = [LocalSearchChain(reduced, tactics, [*seed, core], core) for core in range(trial.cores)]
    race(chains, NO_STEP_LIMIT, 1, _MOVES_IN_A_TURN, trial.pool, deadline)
    return Outcome(reduced.expand(min(chains, key=lambda chain: chain.fewest_broken).best_choices))


def _complete(trial: Trial, is_kissat: bool, problem: Problem, seed: list[int]) -> Outcome:
    reduced, seconds = reduce_problem(problem), trial.seconds or 0
    flags, used = (
        complete.kissat(reduced, seconds) if is_kissat else complete.cp_sat(reduced, seconds, trial.cores, seed[0])
    )
    return Outcome(None if flags is None else reduced.expand(np.flatnonzero(flags)), 0, used)


class Peer(NamedTuple):
    ready: Callable[[Trial], Contender]
    takes: tuple[str, ...]  # "boards", with a budget of steps, or "problems", with one of seconds
    counts_steps: bool = True
    is_weak: bool = False  # it uses up its budget on most hard cases, so it may be given less
    package: str | None = None

    @property
    def is_installed(self) -> bool:
        return not self.package or importlib.util.find_spec(self.package) is not None


_BOARDS, _PROBLEMS = ("boards",), ("problems",)
PEERS = {
    "enso": Peer(_ours, _BOARDS + _PROBLEMS),
    "no-noise": Peer(partial(_ours, noise_scale=0.0), _BOARDS, is_weak=True),
    "no-feedback": Peer(partial(_ours, feedback_scale=0.0), _BOARDS, is_weak=True),
    "untrained": Peer(partial(_ours, is_trained=False), _BOARDS, is_weak=True),
    "singles": Peer(lambda _: lambda puzzle, _: Outcome(fill_singles(puzzle)), _BOARDS, False),
    "gibbs": Peer(lambda trial: partial(_gibbs, trial, _tuned("gibbs")["temperature"]), _BOARDS),
    "exact": Peer(lambda trial: partial(_first_solution, trial), _BOARDS, False),
    "local-search": Peer(lambda trial: partial(_local_search, trial, control_tactics()), _PROBLEMS, False, True),
    "kissat": Peer(lambda trial: partial(_complete, trial, True), _PROBLEMS, False, package="pysat"),
    "cp-sat": Peer(lambda trial: partial(_complete, trial, False), _PROBLEMS, False, True, "ortools"),
}
