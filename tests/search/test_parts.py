"""Connection, against brute force on small grids."""

from itertools import product

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from enso.methods.relations.answering import AnswerSettings
from enso.tasks.parts import Parts, cuts_of
from enso.tasks.problem import Problem

HEIGHT, WIDTH, SYMBOLS = 2, 3, 3
CELLS = HEIGHT * WIDTH
EVERY = np.array(list(product(range(SYMBOLS), repeat=CELLS)))
FLAGS = np.eye(SYMBOLS, dtype=bool)[EVERY].reshape(len(EVERY), -1)


def random_parts(kind, random):
    padded = np.pad(np.arange(CELLS).reshape(HEIGHT, WIDTH), 1, constant_values=-1)
    sides = padded[:-2, 1:-1], padded[1:-1, 2:], padded[2:, 1:-1], padded[1:-1, :-2]
    is_member = np.array([False, True, random.random() < 0.7])
    joins = random.random((4, SYMBOLS)) < 0.7 if kind == "joins" else np.ones((4, SYMBOLS), bool)
    joins &= is_member
    links = joins[:, :, None] & np.roll(joins, 2, 0)[:, None] & (np.eye(SYMBOLS, dtype=bool) | (kind != "equal"))
    low = random.integers(0, 4, (CELLS, SYMBOLS) if random.random() < 0.5 else 1) + np.zeros((CELLS, SYMBOLS), int)
    neighbours = np.stack(sides, -1).reshape(CELLS, 4).astype(np.int32)
    is_single = bool(random.random() < 0.3)
    return Parts(neighbours, links, is_member, random.integers(0, 3, CELLS), low, low + random.integers(3), is_single)


def holds(parts, symbols):
    graph = np.zeros((CELLS, CELLS))
    for (cell, side), other in np.ndenumerate(parts.neighbours):
        if other >= 0:
            graph[cell, other] = parts.links[side, symbols[cell], symbols[other]]
    labels, members = connected_components(graph)[1], np.flatnonzero(parts.is_member[symbols])
    if parts.is_single:
        return len(set(labels[members])) < 2
    totals = np.bincount(labels, parts.weights)[labels]
    return all(parts.low[cell, symbols[cell]] <= totals[cell] <= parts.high[cell, symbols[cell]] for cell in members)


@pytest.mark.parametrize("kind", ["class", "equal", "joins"])
def test_cuts_refuse_just_what_is_broken_and_lose_no_solution(kind):
    random = np.random.default_rng(0)
    for _ in range(6):
        parts = random_parts(kind, random)
        is_solution = np.array([holds(parts, symbols) for symbols in EVERY])
        for flags, is_right in zip(FLAGS, is_solution, strict=True):
            cuts = cuts_of(parts, flags)
            assert bool(cuts) != is_right
            assert all(not flags[cut].any() and FLAGS[is_solution][:, cut].any(1).all() for cut in cuts)
        cells = np.arange(CELLS * SYMBOLS).reshape(CELLS, SYMBOLS)
        problem = Problem(cells.tolist(), at_least_one=[[1, 2], [16, 17]]).but(parts=[parts])
        is_solution &= (EVERY[:, [0, -1]] > 0).all(1)
        outcome = AnswerSettings().finder([0])(problem)
        assert outcome.is_impossible != is_solution.any()
        if is_solution.any():
            assert outcome.is_unique == (is_solution.sum() == 1)
            assert (FLAGS[is_solution] == outcome.is_chosen).all(1).any()
