"""Problems, their reduction, and each family's encoding, reader and checker."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import enso
from enso.api import why_invalid
from enso.errors import DataError
from enso.files.streams import Decoding
from enso.report.trajectory import draw_sketch
from enso.search.layout import reduce_problem
from enso.tasks.base import build_task
from enso.tasks.detection import read_problems

GENERATED = {
    "sat": ({}, 20, 4.0),
    "colouring": ({"colours": 4}, 80, 0.9),
    "queens": ({}, 8, 0.3),
    "latin": ({}, 11, 1.8),
    "killer": ({}, 4, 1.0),
    "exact_cover": ({}, 18, 1.5),
    "sudoku": ({"box_height": 3, "box_width": 4}, 0, 0.5),
}
GROUPS = st.lists(st.lists(st.integers(0, 6), min_size=1, max_size=4), max_size=4)


def generated(name, seed=0):
    settings, size, density = GENERATED[name]
    return build_task({"name": name, **settings}).generate(np.random.default_rng(seed), size, density)


def pigeons(birds, holes):
    places = np.arange(birds * holes).reshape(birds, holes)
    return enso.Problem(places.tolist(), places.T.tolist())


def read(text, name="", task=None, colours=4, encoding="utf-8"):
    return read_problems(text.encode(encoding), name, task, colours, [], Decoding())[1]


def test_a_solution_is_checked_against_every_group():
    problem = enso.Problem(
        exactly_one=[["a", "b"], ["c", "d"]], at_most_one=[["a", "c"]], at_least_one=[["b", ("e", 1)]]
    )
    verdicts = [
        problem.is_solution(chosen) for chosen in ("bc", ["a", "d", ("e", 1)], "ad", "b", "abd", ["a", "c", ("e", 1)])
    ]
    assert verdicts == [True, True, False, False, False, False]
    for groups in (["ab"], [[["a"]]], [3]):
        with pytest.raises(DataError, match=r"exactly_one\[0\]"):
            enso.Problem(groups)


@given(GROUPS, GROUPS, GROUPS)
def test_reducing_keeps_just_the_solutions(exactly, most, least):
    problem = enso.Problem(exactly, most, least)
    reduced, count = reduce_problem(problem), len(problem.names)
    every = (np.array(flags, bool) for flags in itertools.product([0, 1], repeat=count))
    solutions = {flags.tobytes() for flags in every if not problem.broken_groups(flags).any()}
    found = set()
    for choices in itertools.product(*(range(*ends) for ends in itertools.pairwise(reduced.first_of_cell))):
        flags = np.isin(np.arange(len(reduced.origin)), choices)
        if not reduced.problem.broken_groups(flags).any():
            found.add((whole := reduced.expand(np.array(choices, int))).tobytes())
            assert (reduced.restrict(whole) == flags).all()
    if not solutions and found:  # a group that the clues alone break is left to the final check
        assert np.all([problem.broken_groups(np.frombuffer(flags, bool)) for flags in found], 0).any()
    else:
        assert found == solutions


def test_a_flat_graph_spreads_its_edges_evenly_among_the_colours():
    task = build_task({"name": "colouring", "colours": 3, "flat": True})
    graph, solution = task.generate(np.random.default_rng(0), 600, 1.066)
    assert len(set(graph.edges)) == 479
    assert graph.obeys_rules(graph.answer(solution))
    colours, neighbours = np.array(graph.answer(solution)) - 1, np.zeros((200, 3), int)
    np.add.at(neighbours, (np.array(graph.edges), colours[np.fliplr(graph.edges)]), 1)
    assert neighbours.max() == 3
    assert {neighbours[colours == colour, colour - 1].sum() for colour in range(3)} == {159, 160}


def test_only_a_flat_colouring_has_a_new_spec_and_so_other_seeds():
    plain = {"name": "colouring", "colours": None}
    assert [build_task(plain | {"flat": flat}).spec for flat in (False, True)] == [plain, plain | {"flat": True}]


def test_nothing_is_propagated():
    chain = enso.Problem([["clue"], ["clue", "a"], ["a", "b"], ["b", "c"], ["c", "d"]])
    assert {chain.names[at] for at in reduce_problem(chain).origin if at >= 0} == {"b", "c", "d"}


@pytest.mark.parametrize("name", GENERATED)
def test_the_encoding_and_the_familys_own_rules_agree(name):
    instance, solution = generated(name)
    problem, random = instance.problem(), np.random.default_rng(0)
    assert not problem.broken_groups(solution).any()
    assert instance.obeys_rules(instance.answer(solution))
    assert min(draw_sketch(instance.sketch(instance.answer(solution))).size) > 200
    reduced, wrong = reduce_problem(problem), 0
    for cell in range(min(reduced.cells, 20)):
        choices = np.flatnonzero(reduced.restrict(solution))
        choices[cell] = random.integers(*reduced.first_of_cell[cell : cell + 2])
        flags = reduced.expand(choices)
        assert instance.obeys_rules(instance.answer(flags)) != problem.broken_groups(flags).any()
        wrong += problem.broken_groups(flags).any()
    assert wrong


@pytest.mark.parametrize("name", GENERATED)
def test_files_as_windows_and_spreadsheets_save_them(name):
    instance, _ = generated(name)
    text, task = instance.source() + "\n", {"latin": "latin", "exact_cover": "exact_cover"}.get(name)
    versions = [text, text.replace("\n", "\r\n"), text.replace("\n", "\r"), "\n\n" + text.rstrip()]
    if name not in ("killer", "sudoku"):
        rows = [line.split() for line in text.splitlines()]
        width = max(map(len, rows))
        versions += ["".join(mark.join(row + [""] * (width - len(row))) + "\r\n" for row in rows) for mark in ",;\t"]
    if name != "exact_cover":
        versions += [text.upper(), f"My problem\n{text}"]
    for version, encoding in itertools.product(versions, ("utf-8", "utf-8-sig", "utf-16")):
        (record,) = read(version, task=task, encoding=encoding)
        assert record.instance.source() == instance.source(), version


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.cnf", "p cnf 2 3\n1 2 0\n", "line 1: the header promises 3 clauses, and the file has 1"),
        ("a.cnf", "p cnf 2 1\n\n1 -3 0\n", "line 3: variable 3"),
        ("a.cnf", "p cnf 2 1\n1 two 0\n", "line 2: 'two'"),
        ("a.cnf", "1 2 0\n", "line 1: the header"),
        ("a.cnf", "p cnf 99999999999 1\n1 0\n", "limit"),
        ("a.col", "p edge 3 1\ne 1 4\n", "line 2: vertex 4 is not among 1 to 3"),
        ("a.col", "p edge 3 3\ne 1 2\n", "promises 3 edges"),
        ("a.col", "1 2\n2 3\n4\n", "line 3: expected an edge"),
        ("a.col", "p edge 99999999 0\n", "limit"),
        ("a.pls", "order 9999\n", "limit"),
        ("", "queens 999999\n", "limit"),
        ("a.xc", "a b | c\na c\nb d\n", "line 3: the item 'd' is not named on line 1"),
        ("a.xc", "a b | c\na c:red\n", "colour"),
    ],
)
def test_a_bad_file_gets_its_line_and_cause(name, text, words):
    with pytest.raises(DataError, match=words):
        read(text, name)


def test_a_bad_record_spares_the_others():
    good, overlapping = (
        generated("killer")[0].source(),
        {"cages": [{"sum": 3, "cells": [0, 1]}, {"sum": 4, "cells": [1, 2]}]},
    )
    lines = [good, json.dumps(overlapping), good[:50], json.dumps({"cages": [{"sum": 2, "cells": [0, 1]}]}), good]
    faults = [record.fault for record in read("\n".join(lines))]
    assert [faults[0], faults[1], faults[2][:11], faults[4]] == [
        "",
        "cages 1 and 2 overlap in cell 1",
        "broken JSON",
        "",
    ]
    assert "add up to 2" in faults[3]
    squares = [
        "order 2\n0 -1\n-1 -1",
        "order 2\n0 2\n-1 -1",
        "order 2\n0 0\n-1 -1",
        "order 2\n0\n-1 -1",
        "order 2\n1 0\n0 1",
    ]
    faults = [why_invalid(record, False) for record in read("\n".join(squares))]
    assert [bool(fault) for fault in faults] == [False, True, True, True, False]
    assert faults[1] == "line 5: 2 is not among 0 to 1"


def test_each_fields_own_habits_are_read():
    assert read("c mine\np cnf 3 2\n1 -2\n3 0 -1 0\n%\n0\n")[0].instance.clauses == [[1, -2, 3], [-1]]
    assert read("p edge 3 4\ne 1 2\ne 2 1\ne 2 3\ne 3 2\n")[0].instance.edges == [(0, 1), (1, 2)]
    cover = read("| mine\n(0,0) (0,1) | x\n(0,0) x\n(0,1)\n", "a.dlx")[0].instance
    assert (cover.primary, cover.secondary, cover.options) == (["(0,0)", "(0,1)"], ["x"], [["(0,0)", "x"], ["(0,1)"]])
    for plain in (
        "1 . .\n. . .\n. . 2\n",
        "1 0 0\n0 0 0\n0 0 2\n",
        "1,,\n,,\n,,2\n",
        "1..\n...\n..2\n",
        "1,.,.,\n.,.,.,\n.,.,2,\n",
    ):
        assert read(plain, task="latin")[0].instance.clues.tolist() == [1, 0, 0, 0, 0, 0, 0, 0, 2]
