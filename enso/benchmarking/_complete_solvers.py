"""Kissat and CP-SAT on a reduced problem, as peers for the benchmark. They are the extra `peers`."""

import multiprocessing
import time
from itertools import combinations
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from enso.problems.problem import AT_LEAST_ONE, AT_MOST_ONE, Flags, starts_of
from enso.problems.reduction import Reduced

_LARGEST_PAIRWISE = 32  # a larger at-most-one group gets a sequential counter
Outcome = tuple[
    Flags | None, float
]  # the reduced problem's flags if a solution was found, and the solver's own seconds


def _groups(reduced: Reduced) -> tuple[list[int], list[tuple[int, list[int]]]]:
    """A literal for each candidate, and each group's kind and literals. A cell of two is one variable."""
    problem, literals = reduced.problem, np.arange(1, len(reduced.origin) + 1)
    is_pair = np.arange(len(problem.kinds)) < reduced.cells
    is_pair &= problem.sizes == 2
    firsts = starts_of(problem.sizes)[:-1][is_pair]
    literals[firsts + 1] = -literals[firsts]
    held = np.split(literals[problem.members], starts_of(problem.sizes)[1:-1])
    return literals.tolist(), [(int(problem.kinds[at]), held[at].tolist()) for at in np.flatnonzero(~is_pair)]


def _run_kissat(reduced: Reduced, replies: Connection) -> None:
    from pysat.card import CardEnc, EncType
    from pysat.solvers import Solver

    (literals, groups), solver = _groups(reduced), Solver("kissat404")
    top = len(literals)
    for kind, held in groups:
        if kind != AT_MOST_ONE:
            solver.add_clause(held)
        if kind != AT_LEAST_ONE and len(held) <= _LARGEST_PAIRWISE:
            solver.append_formula([[-first, -second] for first, second in combinations(held, 2)])
        elif kind != AT_LEAST_ONE:
            counter = CardEnc.atmost(held, 1, top, encoding=EncType.seqcounter)
            top = counter.nv
            solver.append_formula(counter.clauses)
    replies.send(None)
    start = time.perf_counter()
    is_solved, seconds = solver.solve(), time.perf_counter() - start
    true = {literal for literal in solver.get_model() if literal > 0} if is_solved else set()
    replies.send(
        (np.array([(abs(one) in true) == (one > 0) for one in literals], bool) if is_solved else None, seconds)
    )


def kissat(reduced: Reduced, seconds: float) -> Outcome:
    """On one core, in a process of its own, since it cannot be interrupted."""
    ours, theirs = multiprocessing.Pipe(False)
    process = multiprocessing.Process(target=_run_kissat, args=(reduced, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        ours.recv()  # the encoding is done
        return ours.recv() if ours.poll(seconds) else (None, seconds)
    finally:
        process.kill()
        process.join()


def cp_sat(reduced: Reduced, seconds: float, cores: int, seed: int) -> Outcome:
    from ortools.sat.python import cp_model

    (literals, groups), model = _groups(reduced), cp_model.CpModel()
    variables: dict[int, Any] = {literal: model.new_bool_var("") for literal in literals if literal > 0}
    variables |= {-literal: ~variable for literal, variable in variables.items()}
    for kind, held in groups:
        (model.add_exactly_one, model.add_at_most_one, model.add_bool_or)[kind]([variables[one] for one in held])
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds, solver.parameters.num_workers = seconds, cores
    solver.parameters.random_seed = seed % 2**31
    is_solved = solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return np.array(
        [solver.boolean_value(variables[one]) for one in literals], bool
    ) if is_solved else None, solver.wall_time
