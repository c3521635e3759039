"""Finds which of a pair model's rules follow from others, by a SAT solver over the question and the answer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations, islice, permutations
from typing import Any

import numpy as np

from enso.methods.relations.pairs.sums import whole_sums
from enso.search.encoding import Encoding
from enso.search.layout import reduce_problem
from enso.tasks.factors import Sums
from enso.tasks.problem import Array, Problem

Facts = Mapping[str, Any]  # a rule, as its JSON has it
_MOST_SETS = 50_000  # of one rule. A larger is kept, and implies nothing
_CONFLICTS, _SIDES = 100, ("question_", "")
_SUMS = ("balance_weights", "bound_weights"), ("balance_predictor", "bound_limits")


def _sets(rule: Facts, cells: Sequence[Any], asked: Sequence[Any]) -> Iterator[list[Any]]:
    """What it never lets hold together: symbols in cells of the question, side 0, and of the answer, side 1."""
    given = [(0, *feature) for feature in rule.get("if", ())]
    for held in rule.get("never", ()):
        if "plane" in rule:
            for places in permutations(range(len(cells)), len(held)):
                marks = zip((asked[rule["plane"] * len(cells) + at] for at in places), rule["holds"], strict=True)
                answers = zip((cells[at] for at in places), held, strict=True)
                yield [*((0, *pair) for pair in marks), *((1, *pair) for pair in answers)]
        for some in combinations(rule.get("cells", ()), len(held)):
            yield [*given, *((1, *pair) for pair in zip(some, held, strict=True))]


def _with_sums(arrays: Mapping[str, Array]) -> Problem:
    """The question's cells and then the answer's, all as wide, with the sums whose weights no plane gives."""
    is_seen, (cells, symbols) = arrays["seen"], arrays["objective"].shape
    widen = partial(np.pad, pad_width=((0, 0), (0, 0), (0, max(0, is_seen.shape[1] - symbols))))
    weights, totals = (np.concatenate([arrays[name] for name in names], dtype=float) for names in _SUMS)
    is_open = np.vstack([is_seen, widen(np.ones((1, cells, symbols), bool))[0]])
    plain = np.flatnonzero(~weights[:, cells:].any((1, 2)))
    both = np.concatenate([-totals, widen(weights[:, :cells])], 1)
    whole, low, high = whole_sums(both, np.zeros(len(both)), is_open, len(arrays["balance_weights"]))
    problem = Problem.from_tables(is_open.size, [np.arange(is_open.size).reshape(is_open.shape)])
    sums = Sums.of([(np.flatnonzero(whole[at]), whole[at][whole[at] > 0], low[at], high[at]) for at in plain])
    closed, none = np.flatnonzero(~is_open), np.zeros(1, int)
    return problem.but(sums=sums).with_counts(np.array([len(closed)]), closed, none, none)


def are_implied(rules: Iterable[Facts], head: Facts, arrays: Mapping[str, Array]) -> Iterator[bool]:
    """For each rule, whether the sums and the rules before it say all that it does. `head` has both sides' names."""
    from pysat.solvers import Minicard

    reduced, width = reduce_problem(problem := _with_sums(arrays)), len(head["question_symbols"])
    places = [(side, cell) for side, prefix in enumerate(_SIDES) for cell in head[f"{prefix}cells"]]
    numbers = {
        (side, cell, word): width * place + at
        for place, (side, cell) in enumerate(places)
        for at, word in enumerate(head[f"{_SIDES[side]}symbols"])
    }
    with Minicard() as solver:
        solver.append_formula((encoding := Encoding(reduced, solver.add_atmost)).clauses())
        literals = np.zeros(len(problem.names), int)
        literals[reduced.origin] = encoding.literals

        def may_hold(some: list[int]) -> bool:
            solver.conf_budget(_CONFLICTS)
            return solver.solve_limited(some) is not False

        for rule in rules:
            named = islice(_sets(rule, head["cells"], head["question_cells"]), _MOST_SETS)
            sets = [[numbers[name] for name in some] for some in named]
            own = [literals[some].tolist() for some in sets[: len(sets) % _MOST_SETS] if literals[some].all()]
            if is_new := any(map(may_hold, own)):
                solver.append_formula([[-literal for literal in some] for some in own])
            yield 0 < len(sets) < _MOST_SETS and not is_new
