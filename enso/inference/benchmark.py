"""Our model and its controls, side by side on the same puzzles."""

import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from enso.inference.engines import Attempt, FusedEngine
from enso.inference.problem_engine import ProblemEngine
from enso.models.message_weights import MessageWeights
from enso.results.intervals import wilson_interval
from enso.results.runs import SHIPPED_WEIGHTS
from enso.solvers.fused.chain import Board
from enso.solvers.fused.solver import FusedSolver
from enso.solvers.fused.weights import FusedWeights
from enso.solvers.gibbs import GibbsChain
from enso.solvers.messages.search import SearchSettings
from enso.solvers.race import race
from enso.solvers.settings import FactorSettings, smaller_budgets
from enso.tasks.sudoku.exact import CELLS, fill_singles, search
from enso.tasks.sudoku.rules import CLASSIC, Grids

_LOOK_EVERY = 64  # steps between a chain's looks at its rivals


@dataclass(frozen=True)
class Contender:
    attempt: Callable[[Grids, list[int]], Attempt]  # from a puzzle and a seed
    budget: int | None = None


Field = dict[str, Contender]


class _Budgets(NamedTuple):
    whole: int
    weakened: int


def _untrained(like: FusedWeights, seed: int) -> FusedWeights:
    import torch

    from enso.models.factor import FactorModel
    from enso.solvers.factor_langevin import fuse

    torch.manual_seed(seed)
    return fuse(FactorModel(len(like.readout), *like.factor_in.shape[1:]))


def _first_solution(puzzle: Grids, _: list[int]) -> Attempt:
    grid = np.zeros(CELLS, np.uint8)
    search(puzzle, grid, 1, 0, 0)
    return Attempt(grid, 0)


def _factor_contenders(engine: FusedEngine, budgets: _Budgets, cores: int, pool: Executor, seed: int) -> Field:
    def langevin(weights: FusedWeights, settings: FactorSettings, budget: int) -> Contender:
        solver, every = FusedSolver(weights, settings), settings.check_every

        def attempt(puzzle: Grids, key: list[int]) -> Attempt:
            chains = solver.chains(Board.from_puzzle(weights, puzzle), cores, key)
            winner = race(chains, budget, every, -(-_LOOK_EVERY // every), pool)
            return Attempt(winner.grid, winner.steps)

        return Contender(attempt, budget)

    return _with_weakened(langevin, engine, _untrained(engine.weights, seed), budgets)


def _general_contenders(engine: ProblemEngine, budgets: _Budgets, seed: int) -> Field:
    import torch

    from enso.models.general import GeneralModel

    def search(weights: MessageWeights, settings: SearchSettings, budget: int) -> Contender:
        own, limited = ProblemEngine(weights, settings), replace(settings, steps=budget)
        return Contender(lambda puzzle, key: own.attempt_one(puzzle, limited, key), budget)

    torch.manual_seed(seed)
    return _with_weakened(search, engine, GeneralModel(engine.weights.units).plain_weights(), budgets)


def _with_weakened(make: Callable[[Any, Any, int], Contender], engine: Any, untrained: Any, budgets: _Budgets) -> Field:
    weights, settings = engine.weights, engine.settings
    return {
        "enso": make(weights, settings, budgets.whole),
        "no-noise": make(weights, replace(settings, noise_scale=0.0), budgets.weakened),
        "no-feedback": make(weights, replace(settings, feedback_scale=0.0), budgets.weakened),
        "untrained": make(untrained, settings, budgets.weakened),
    }


def contenders(
    engine: FusedEngine | ProblemEngine, steps: int, control_steps: int, cores: int, pool: Executor, seed: int
) -> Field:
    """Every sampler uses every core, and the first valid grid ends the puzzle."""
    temperature = json.loads(SHIPPED_WEIGHTS.with_name("gibbs.json").read_bytes())["temperature"]

    def gibbs(puzzle: Grids, key: list[int]) -> Attempt:
        chains = [GibbsChain(puzzle, [*key, core], temperature) for core in range(cores)]
        winner = race(chains, steps, 1, 4 * _LOOK_EVERY, pool)
        return Attempt(winner.grid, winner.steps)

    budgets = _Budgets(steps, control_steps)
    if isinstance(engine, ProblemEngine):
        ours = _general_contenders(engine, budgets, seed)
    else:
        ours = _factor_contenders(engine, budgets, cores, pool, seed)
    return ours | {
        "singles": Contender(lambda puzzle, _: Attempt(fill_singles(puzzle), 0)),
        "gibbs": Contender(gibbs, steps),
        "exact": Contender(_first_solution),
    }


def measure(
    contender: Contender, puzzles: Sequence[Grids], seed: int, after_each: Callable[[], None]
) -> dict[str, Any]:
    """Times are wall-clock for one puzzle at a time, failures included, and compilation left out."""
    contender.attempt(puzzles[0], [seed, 0])
    right, steps, milliseconds = (np.zeros(len(puzzles)) for _ in range(3))
    for index, puzzle in enumerate(puzzles):
        start = time.perf_counter()
        grid, steps[index] = contender.attempt(puzzle, [seed, index])
        milliseconds[index] = 1000 * (time.perf_counter() - start)
        right[index] = CLASSIC.is_solution(grid, puzzle)
        after_each()
    budgets = smaller_budgets(contender.budget) if contender.budget else []
    return {
        "puzzles": len(puzzles),
        "right": int(right.sum()),
        "accuracy": right.mean(),
        "interval_95": wilson_interval(int(right.sum()), len(puzzles)),
        "step_budget": contender.budget,
        "within_steps": {budget: (right * (steps <= budget)).mean() for budget in budgets},
        "mean_ms": milliseconds.mean(),
        "median_ms": np.median(milliseconds),
        "p95_ms": np.percentile(milliseconds, 95),
    }
