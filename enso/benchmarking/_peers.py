"""The one table of what a benchmark runs: ours, its weakened forms, the controls and the complete solvers."""

import importlib.util
import json
import time
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from enso.benchmarking import _complete_solvers as complete
from enso.inference._backends import NO_STEP_LIMIT, MessageKernel
from enso.inference.engines import _Engine, open_engine
from enso.problems._forms import form_of
from enso.problems._simplifying._passes import simplify
from enso.problems.problem import Problem
from enso.problems.reduction import Reduced, reduce_problem
from enso.results.runs import SHIPPED_WEIGHTS
from enso.solvers._complete import Fallback
from enso.solvers.fused.chain import Board
from enso.solvers.fused.solver import FusedSolver
from enso.solvers.gibbs import GibbsChain
from enso.solvers.local_search import LocalSearchChain, Tactic
from enso.solvers.messages.search import Search
from enso.solvers.race import Deadline, race
from enso.tasks.sudoku.exact import NO_LIMIT, fill_singles, search_board, tables_of
from enso.tasks.sudoku.rules import Grids

_LOOK_EVERY = 64  # steps between a chain's looks at its rivals
_MOVES_IN_A_TURN = 4096
_SMALL_FORMULA = 400  # variables


class Outcome(NamedTuple):
    found: Any  # a grid, a problem's flags, or None
    steps: int = 0
    seconds: float | None = None  # with its set-up left out: the reduction, and its own encoding or layout
    by: str | None = None  # what solved it, where that can be other than the search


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


def _settled(
    trial: Trial,
    kernel: MessageKernel,
    settings: Any,
    simplifies: bool,
    has_exact: bool,
    problem: Problem,
    seed: list[int],
) -> Outcome:
    exact, start = Fallback() if has_exact else None, time.perf_counter()
    settled = kernel.settle(lambda: problem, settings, seed, trial.seconds, simplifies, exact)
    return Outcome(settled.is_chosen, settled.steps, time.perf_counter() - start - settled.set_up_seconds, settled.by)


def _messages(
    trial: Trial, simplifies: bool = True, has_exact: bool = False, weights: str | None = None, **changes: float
) -> Contender:
    engine = open_engine(SHIPPED_WEIGHTS.with_stem(weights)) if weights else trial.engine
    return partial(
        _settled,
        trial,
        MessageKernel(engine.weights, engine.task),
        replace(engine.settings, **changes),
        simplifies,
        has_exact,
    )


def _ours(trial: Trial, is_trained: bool = True, **changes: float) -> Contender:
    weights = trial.engine.weights if is_trained else _untrained(trial)
    settings = replace(trial.engine.settings, steps=trial.steps, **changes)
    if trial.engine.takes_problems:
        kernel = MessageKernel(weights, trial.engine.task)
        if trial.seconds:
            return partial(_settled, trial, kernel, settings, True, False)
        return lambda asked, seed: Outcome(*kernel.attempt_one(asked, settings, seed))
    solver, every = FusedSolver(weights, settings), settings.check_every

    def attempt(puzzle: Grids, seed: list[int]) -> Outcome:
        chains = solver.chains(Board.from_puzzle(weights, puzzle, trial.engine.task.rules), trial.cores, seed)
        winner = race(chains, trial.steps, every, -(-_LOOK_EVERY // every), trial.pool)
        return Outcome(winner.grid, winner.steps)

    return attempt


def _tuned(name: str) -> Any:
    return json.loads(SHIPPED_WEIGHTS.with_name(f"{name}.json").read_bytes())


def _tuned_tactics(name: str) -> tuple[Tactic, ...]:
    return tuple(Tactic(**numbers) for numbers in _tuned(name))


def control_tactics() -> tuple[Tactic, ...]:
    return _tuned_tactics("local_search")


def _gibbs(trial: Trial, temperature: float, puzzle: Grids, seed: list[int]) -> Outcome:
    chains = [GibbsChain(puzzle, [*seed, core], temperature) for core in range(trial.cores)]
    winner = race(chains, trial.steps, 1, 4 * _LOOK_EVERY, trial.pool)
    return Outcome(winner.grid, winner.steps)


def _first_solution(trial: Trial, puzzle: Grids, _: list[int]) -> Outcome:
    search_board(tables_of(trial.engine.task.rules), puzzle, grid := np.zeros_like(puzzle), 1, 0, 0, NO_LIMIT)
    return Outcome(grid)


def _tactics_for(search: Search, reduced: Reduced) -> tuple[Tactic, ...]:
    """The one tuned for our repair, if any. Small uniform formulas have a better, which is slow on large ones."""
    if (form := form_of(reduced.problem)) == "latin":
        return _tuned_tactics("local_search_latin")
    if form == "uniform" and reduced.cells <= _SMALL_FORMULA:
        return _tuned_tactics("local_search_small")
    repair = search._suited_to(reduced).settings.repair
    if repair and form == "graph":  # it is the first of the usual ones, tuned further. Some graphs need the others
        return (repair, *control_tactics()[1:])
    return (repair,) if repair else control_tactics()


def _local_search(trial: Trial, problem: Problem, seed: list[int]) -> Outcome:
    """It gets our simplification."""
    deadline, start, simplified = Deadline(trial.seconds), time.perf_counter(), simplify(problem)
    simplifying, reduced = time.perf_counter() - start, reduce_problem(simplified.problem)
    tactics = _tactics_for(Search(trial.engine.weights, trial.engine.settings), reduced)
    chains = [LocalSearchChain(reduced, tactics, [*seed, core], core) for core in range(trial.cores)]
    start = time.perf_counter()
    race(chains, NO_STEP_LIMIT, 1, _MOVES_IN_A_TURN, trial.pool, deadline)
    best = reduced.expand(min(chains, key=lambda chain: chain.fewest_broken).best_choices)
    return Outcome(simplified.expand(best), 0, simplifying + time.perf_counter() - start)


def _complete(trial: Trial, name: str | None, problem: Problem, seed: list[int]) -> Outcome:
    """`name` is python-sat's for a solver. With none, it is CP-SAT."""
    how = reduce_problem(problem), trial.seconds or 0, trial.cores
    flags, used = complete.sat_solver(name, *how) if name else complete.cp_sat(*how, seed[0])
    return Outcome(None if flags is None else how[0].expand(np.flatnonzero(flags)), 0, used)


def _from_pysat(name: str) -> "Peer":
    return Peer(lambda trial: partial(_complete, trial, name), _PROBLEMS, False, package="pysat")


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
    "no-simplify": Peer(partial(_messages, simplifies=False), _PROBLEMS, False, True),
    "no-repair": Peer(partial(_messages, repair_share=0.0), _PROBLEMS, False, True),
    "with-fallback": Peer(partial(_messages, has_exact=True), _PROBLEMS, False, package="pysat"),
    "propagation": Peer(partial(_messages, weights="propagation"), _PROBLEMS, False, True),
    "local-search": Peer(lambda trial: partial(_local_search, trial), _PROBLEMS, False, True),
    "minisat": _from_pysat("minisat22"),
    "cadical": _from_pysat("cadical195"),
    "kissat": _from_pysat("kissat404"),
    "cp-sat": Peer(lambda trial: partial(_complete, trial, None), _PROBLEMS, False, True, "ortools"),
}
