"""The peers of `enso benchmark` on problems: our weakened forms, a local search and the complete solvers."""

import json
import multiprocessing
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any, cast

import numpy as np

from enso.cli.benchmark import PEERS, Conditions, Contender, Peer
from enso.engine import NO_STEP_LIMIT, Fallback, Request, open_engine
from enso.runs.folder import SHIPPED_WEIGHTS
from enso.samplers.race import Attempt, Deadline, race
from enso.search.chains import Search
from enso.search.encoding import Encoding
from enso.search.layout import Reduced, reduce_problem
from enso.search.local_search import LocalSearch, Tactic
from enso.search.simplify import simplify
from enso.search.weights import form_of
from enso.tasks.problem import Flags, Problem

Timed = tuple[Flags | None, float]  # the reduced problem's flags if it was solved, and the solver's own seconds
_MOVES_IN_A_TURN = 4096
_SMALL_FORMULA = 400  # variables


def _run(name: str, encoded: Encoding, copy: int, parent: Connection) -> None:
    from pysat.solvers import Solver

    if copy:  # these solvers take no seed, but the order of the clauses changes their course
        encoded.spans = np.random.default_rng(copy).permutation(encoded.spans)
    solver = Solver(name)
    for clause in encoded.clauses():
        solver.add_clause(clause)
    parent.send(None)
    parent.recv()
    start = time.perf_counter()
    is_solved, seconds = solver.solve(), time.perf_counter() - start
    parent.send((encoded.flags(solver.get_model()) if is_solved else None, seconds))


def sat_solver(name: str, reduced: Reduced, seconds: float, cores: int) -> Timed:
    """A copy on each core, of which the first to end counts. Each has a process, since not all can be interrupted."""
    import pysat.card
    import pysat.solvers  # noqa: F401 (once, and not in each process)

    encoded, pipes = Encoding(reduced), [multiprocessing.Pipe() for _ in range(cores)]
    copies = [
        multiprocessing.Process(target=_run, args=(name, encoded, copy, theirs), daemon=True)
        for copy, (_, theirs) in enumerate(pipes)
    ]
    try:
        for process, (_, theirs) in zip(copies, pipes, strict=True):
            process.start()
            theirs.close()
        for ours, _ in pipes:
            ours.recv()  # the encoding is done
        for ours, _ in pipes:
            ours.send(None)
        ended = wait([ours for ours, _ in pipes], seconds)
        return min((cast(Any, one).recv() for one in ended), key=lambda outcome: outcome[1], default=(None, seconds))
    finally:
        for process in filter(lambda process: process.pid, copies):
            process.kill()
            process.join()


def cp_sat(reduced: Reduced, seconds: float, cores: int, seed: int) -> Timed:
    from ortools.sat.python import cp_model

    encoded, model = Encoding(reduced), cp_model.CpModel()
    literals = encoded.literals
    variables: dict[int, Any] = {literal: model.new_bool_var("") for literal in literals.tolist() if literal > 0}
    variables |= {-literal: ~variable for literal, variable in variables.items()}
    for held, low, high in encoded.groups():
        own = [variables[literal] for literal in held]
        if high == 1:
            (model.add_exactly_one if low else model.add_at_most_one)(own)
        elif low == 1 and high >= len(own):
            model.add_bool_or(own)
        else:
            model.add_linear_constraint(sum(own), low, high)
    for cells, weights, low, high in encoded.sums():
        own = [variables[literal] for cell in cells for literal in encoded.of_cell(cell)]
        model.add_linear_constraint(cp_model.LinearExpr.weighted_sum(own, np.concatenate(weights).tolist()), low, high)
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = seconds, cores
    solver.parameters.random_seed = seed % 2**31
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return None, solver.wall_time
    return np.array([solver.boolean_value(variables[one]) for one in literals.tolist()], bool), solver.wall_time


def _tuned_tactics(name: str) -> tuple[Tactic, ...]:
    return tuple(Tactic(**one) for one in json.loads(SHIPPED_WEIGHTS.with_name(f"{name}.json").read_bytes()))


def control_tactics() -> tuple[Tactic, ...]:
    return _tuned_tactics("local_search")


def _tactics_for(search: Search, reduced: Reduced) -> tuple[Tactic, ...]:
    """The one tuned for our repair, if any. Small uniform formulas have a better, which is slow on large ones."""
    if (form := form_of(reduced.problem)) == "latin":
        return _tuned_tactics("local_search_latin")
    if form == "uniform" and reduced.cells <= _SMALL_FORMULA:
        return _tuned_tactics("local_search_small")
    repair = search.suited_to(reduced).settings.repair
    if repair and form == "graph":  # it is the first of the usual ones, tuned further. Some graphs need the others
        return (repair, *control_tactics()[1:])
    return (repair,) if repair else control_tactics()


def _local_search(trial: Conditions, problem: Problem, seed: list[int]) -> Attempt:
    """Runs the local search alone, after our simplification."""
    deadline, start, simplified = Deadline(trial.seconds), time.perf_counter(), simplify(problem)
    simplifying, reduced = time.perf_counter() - start, reduce_problem(simplified.problem)
    tactics = _tactics_for(Search(trial.engine.weights, trial.engine.settings), reduced)
    chains = [LocalSearch(reduced, tactics, [*seed, core], core) for core in range(trial.cores)]
    start = time.perf_counter()
    race(chains, NO_STEP_LIMIT, 1, _MOVES_IN_A_TURN, trial.pool, deadline)
    best = reduced.expand(min(chains, key=lambda chain: chain.fewest_broken).best_choices)
    return Attempt(simplified.expand(best), seconds=simplifying + time.perf_counter() - start)


def _complete(trial: Conditions, name: str | None, problem: Problem, seed: list[int]) -> Attempt:
    """Runs the solver that python-sat calls `name`, or with none, CP-SAT."""
    how = reduce_problem(problem), trial.seconds or 0, trial.cores
    flags, used = sat_solver(name, *how) if name else cp_sat(*how, seed[0])
    return Attempt(None if flags is None else how[0].expand(np.flatnonzero(flags)), seconds=used)


def _ours(
    trial: Conditions, weights: str = "", simplifies: bool = True, fallback: Fallback = None, **changes: float
) -> Contender:
    engine: Any = open_engine(SHIPPED_WEIGHTS.with_stem(weights)) if weights else trial.engine
    request = Request(replace(engine.settings, **changes), trial.seed, trial.seconds, fallback, simplifies)

    def attempt(problem: Problem, seed: list[int]) -> Attempt:
        start, outcome = time.perf_counter(), engine.outcome(lambda: problem, request, seed, problem.has_factors)
        seconds = time.perf_counter() - start - outcome.set_up_seconds
        return Attempt(outcome.is_chosen, outcome.steps, None, outcome.by, seconds)

    return attempt


@PEERS.register("problems")
def peers_on_problems() -> dict[str, Peer]:
    def complete(name: str | None) -> Callable[[Conditions], Contender]:
        return lambda trial: partial(_complete, trial, name)

    return {
        "enso": Peer(_ours),
        "no-simplify": Peer(partial(_ours, simplifies=False), is_weak=True),
        "no-repair": Peer(partial(_ours, repair_share=0.0), is_weak=True),
        "with-fallback": Peer(partial(_ours, fallback="exact"), package="pysat"),
        "propagation": Peer(partial(_ours, weights="propagation"), is_weak=True),
        "local-search": Peer(lambda trial: partial(_local_search, trial), is_weak=True),
        "minisat": Peer(complete("minisat22"), package="pysat"),
        "cadical": Peer(complete("cadical195"), package="pysat"),
        "kissat": Peer(complete("kissat404"), package="pysat"),
        "cp-sat": Peer(complete(None), is_weak=True, package="ortools"),
    }
