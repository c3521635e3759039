"""The general model beside its control and its peers, on problems of any family."""

import importlib.util
import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from enso.errors import require
from enso.inference import peers
from enso.inference.problem_engine import NO_STEP_LIMIT, ProblemEngine
from enso.problems.problem import Flags, Problem
from enso.problems.reduction import Reduced, reduce_problem
from enso.results.intervals import wilson_interval
from enso.results.runs import SHIPPED_WEIGHTS
from enso.solvers.local_search import LocalSearchChain, Tactic
from enso.solvers.race import Deadline, race
from enso.tasks.base import Instance

PEER_PACKAGES = {"kissat": "pysat", "cp-sat": "ortools"}
PROBLEM_SOLVERS = ("enso", "local-search", *PEER_PACKAGES)
_MOVES_IN_A_TURN = 4096
Contender = Callable[[Problem, list[int]], tuple[Flags | None, float]]  # an assignment if there is one, and seconds


def control_tactics() -> tuple[Tactic, ...]:
    return tuple(
        Tactic(**numbers) for numbers in json.loads(SHIPPED_WEIGHTS.with_name("local_search.json").read_bytes())
    )


def is_installed(solver: str) -> bool:
    return solver not in PEER_PACKAGES or importlib.util.find_spec(PEER_PACKAGES[solver]) is not None


def contender(name: str, engine: ProblemEngine, seconds: float, cores: int) -> Contender:
    """Ours and the control run a chain on each core, and are timed from the problem on."""
    require(name in PROBLEM_SOLVERS, f"With the general model, --solvers takes: {', '.join(PROBLEM_SOLVERS)}.")
    require(is_installed(name), f"{name} needs the extra `peers`: pip install python-sat ortools")
    tactics = control_tactics()

    def local_search(problem: Problem, seed: list[int]) -> Flags:
        deadline, reduced = Deadline(seconds), reduce_problem(problem)
        chains = [LocalSearchChain(reduced, tactics, [*seed, core], core) for core in range(cores)]
        with ThreadPoolExecutor(cores) as pool:
            race(chains, NO_STEP_LIMIT, 1, _MOVES_IN_A_TURN, pool, deadline)
        return reduced.expand(min(chains, key=lambda chain: chain.fewest_broken).best_choices)

    def run_peer(reduced: Reduced, seed: int) -> tuple[Flags | None, float]:
        flags, used = (
            peers.kissat(reduced, seconds) if name == "kissat" else peers.cp_sat(reduced, seconds, cores, seed)
        )
        return None if flags is None else reduced.expand(np.flatnonzero(flags)), used

    def attempt(problem: Problem, seed: list[int]) -> tuple[Flags | None, float]:
        if name in PEER_PACKAGES:
            return run_peer(reduce_problem(problem), seed[0])
        start = time.perf_counter()
        flags = (
            engine.search(problem, engine.settings, seed, seconds).is_chosen
            if name == "enso"
            else local_search(problem, seed)
        )
        return flags, time.perf_counter() - start

    attempt(Problem([[0, 1], [2, 3]], [[0, 2]]), [0])  # compiles
    return attempt


def measure_problems(
    attempt: Contender, instances: Sequence[tuple[Instance, Problem]], seed: int, after_each: Callable[[], None]
) -> dict[str, Any]:
    """Each answer is checked against its family's own rules. Times include failures."""
    solved, seconds = [], []
    for index, (instance, problem) in enumerate(instances):
        flags, used = attempt(problem, [seed, index])
        solved.append(flags is not None and instance.obeys_rules(instance.answer(flags)))
        seconds.append(round(used, 4))
        after_each()
    return {
        "problems": len(solved),
        "right": sum(solved),
        "interval_95": wilson_interval(sum(solved), len(solved)),
        "median_seconds": float(np.median(seconds)),
        "total_seconds": round(sum(seconds), 4),
        "solved": "".join(str(int(flag)) for flag in solved),
        "seconds": seconds,
    }
