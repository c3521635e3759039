"""The two former benchmarks, as cases of today's one."""

import argparse
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from enso.benchmarking import _measure
from enso.benchmarking._peers import PEERS, Outcome, Trial
from enso.benchmarking._peers import control_tactics as control_tactics
from enso.cli.commands import _benchmark
from enso.cli.commands._benchmark import listed_colours as listed_colours
from enso.compat._commands import Posed
from enso.problems.problem import Problem
from enso.solvers.race import Attempt
from enso.tasks.sudoku.rules import Grids
from enso.tasks.sudoku_boards import SUDOKU

PEER_PACKAGES = {name: peer.package for name, peer in PEERS.items() if peer.package}
PROBLEM_SOLVERS = tuple(name for name, peer in PEERS.items() if "problems" in peer.takes)


@dataclass(frozen=True)
class Contender:
    attempt: Callable[[Grids, list[int]], Attempt]
    budget: int | None = None


def contenders(
    engine: Any, steps: int, control_steps: int, cores: int, pool: Executor, seed: int
) -> dict[str, Contender]:
    def ready(name: str) -> Contender:
        budget = control_steps if PEERS[name].is_weak else steps
        attempt = PEERS[name].ready(Trial(engine, cores, pool, seed, budget))
        return Contender(lambda *given: Attempt(*attempt(*given)[:2]), budget if PEERS[name].counts_steps else None)

    return {name: ready(name) for name, peer in PEERS.items() if "boards" in peer.takes}


def measure(
    contender: Contender, puzzles: Sequence[Grids], seed: int, after_each: Callable[[], None]
) -> dict[str, Any]:
    posed = [(SUDOKU.instance(puzzle), puzzle) for puzzle in puzzles]
    return _measure.measure(
        lambda *given: Outcome(*contender.attempt(*given)), posed, contender.budget, seed, after_each
    )


def is_installed(solver: str) -> bool:
    return solver not in PEERS or PEERS[solver].is_installed


def contender(name: str, engine: Any, seconds: float, cores: int) -> Callable[[Problem, list[int]], tuple[Any, float]]:
    peer = _benchmark._peers([name], "problems")[name]

    def attempt(problem: Problem, seed: list[int]) -> tuple[Any, float]:
        with ThreadPoolExecutor(cores) as pool:
            ready, start = peer.ready(Trial(engine, cores, pool, seconds=seconds)), time.perf_counter()
            found, _, used, _ = ready(problem, seed)
            return found, time.perf_counter() - start if used is None else used

    attempt(Problem([[0, 1], [2, 3]], [[0, 2]]), [0])  # compiles
    return attempt


def measure_problems(
    attempt: Any, instances: Sequence[Any], seed: int, after_each: Callable[[], None]
) -> dict[str, Any]:
    def timed(problem: Problem, key: list[int]) -> Outcome:
        is_warm_up = not any(problem is one for _, one in instances)
        found, seconds = (None, 0) if is_warm_up else attempt(problem, key)
        return Outcome(found, 0, seconds)

    return _measure.measure(timed, instances, None, seed, after_each)


def read_set(selection: str, entries: list[Any] | None = None) -> list[Grids]:
    given = None if entries is None else list(map(SUDOKU._record, entries))
    return [clues for _, clues in _benchmark._posed(_benchmark.read_set(selection, "sudoku9", None, given), False)]


def run_problems(sets: dict[str, tuple[dict[str, Posed], slice]], options: argparse.Namespace) -> int:
    chosen = {
        name: [(file, record) for file, posed in files.items() for record in posed.as_records()][rows]
        for name, (files, rows) in sets.items()
    }
    return _benchmark.compare(chosen, options, as_problems=True)
