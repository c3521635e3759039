"""The SAT solvers of python-sat, and CP-SAT, as peers for the benchmark. They are the extra `peers`."""

import multiprocessing
import time
from multiprocessing.connection import Connection, wait
from typing import Any, cast

import numpy as np

from enso.problems.problem import Flags
from enso.problems.reduction import Reduced
from enso.solvers._complete import Encoded

Outcome = tuple[
    Flags | None, float
]  # the reduced problem's flags if a solution was found, and the solver's own seconds


def _run(name: str, encoded: Encoded, copy: int, parent: Connection) -> None:
    from pysat.solvers import Solver

    if copy:  # these solvers take no seed, but the order of the clauses changes their course
        encoded = encoded._replace(spans=np.random.default_rng(copy).permutation(encoded.spans))
    solver = Solver(name)
    for clause in encoded.clauses():
        solver.add_clause(clause)
    parent.send(None)
    parent.recv()
    start = time.perf_counter()
    is_solved, seconds = solver.solve(), time.perf_counter() - start
    parent.send((encoded.flags(solver.get_model()) if is_solved else None, seconds))


def sat_solver(name: str, reduced: Reduced, seconds: float, cores: int) -> Outcome:
    """A copy on each core, of which the first to end counts. Each has a process, since not all can be interrupted."""
    import pysat.card
    import pysat.solvers  # noqa: F401 (once, and not in each process)

    encoded, pipes = Encoded.of(reduced), [multiprocessing.Pipe() for _ in range(cores)]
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


def kissat(reduced: Reduced, seconds: float) -> Outcome:
    """On one core."""
    return sat_solver("kissat404", reduced, seconds, 1)


def cp_sat(reduced: Reduced, seconds: float, cores: int, seed: int) -> Outcome:
    from ortools.sat.python import cp_model

    encoded, model = Encoded.of(reduced), cp_model.CpModel()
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
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = seconds, cores
    solver.parameters.random_seed = seed % 2**31
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return None, solver.wall_time
    return np.array([solver.boolean_value(variables[one]) for one in literals.tolist()], bool), solver.wall_time
