"""Problem files in the layouts that people use."""

import bz2
import json
import lzma
from pathlib import Path

import numpy as np
import pytest
import xopen

from enso.tasks.grid import Sudoku
from enso.tasks.killer import KillerSudoku
from tests.commands import enso_command

CNF = b"p cnf 3 3\n1 2 0\n-1 0\n-2 3 0\n"
KILLER, _ = KillerSudoku().generate(np.random.default_rng(0), 3, 1.0)
CAGES = [{"sum": total, "cells": list(cells)} for total, cells in KILLER.cages]
GIVENS = [[0] * 9] * 8 + [[0] * 8 + [7]]


def solve(content, *flags, name="file"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return enso_command("solve", name, "--format", "line", *flags)


def zstd(content):
    with xopen.xopen("made.zst", "wb", threads=0) as stream:
        stream.write(content)
    return Path("made.zst").read_bytes()


@pytest.mark.parametrize(
    "pack",
    [zstd, lambda text: bz2.compress(text, 1), lambda text: lzma.compress(text, lzma.FORMAT_ALONE), lambda text: text],
)
def test_any_compression_is_opened_whatever_the_suffix_and_damage_is_named(pack):
    assert solve(pack(CNF), name="f.cnf.gz").succeeded().out == "-1 2 3\n"
    solve(pack(CNF)[:-9], name="f.cnf.gz").failed_with("promises" if pack(CNF) == CNF else "cut short")


def test_comments_after_and_within_a_clause():
    assert solve("p cnf 3 3 c three\n1 c half\nc of it\n2 0 c 5 0\n-1 0 // 2\n-2 3 0\n").out == "-1 2 3\n"


@pytest.mark.parametrize(
    ("alphabet", "blank", "between"),
    [
        *(("0123456789ABCDEF", blank, "") for blank in "-x*."),
        ("0123456789abcdef", "_", " "),
        ("0123456789ABCDEF", "", ","),
        ("ABCDEFGHIJKLMNOP", ".", ""),
        ("ABCDEFGHIJKLMNOP", "0", " "),
        ("123456789ABCDEFG", "0", ""),
        ("ABCDEFGHIJKLMNOPQRSTUVWXY", "-", ""),
    ],
)
@pytest.mark.parametrize("end", ["\n", None])
def test_a_large_grid_keeps_its_own_symbols(alphabet, blank, between, end):
    side = len(alphabet)
    clues = Sudoku.of_side(side).generate(np.random.default_rng(0), 0, 0.7)[0].clues
    cells = [alphabet[clue - 1] if clue else blank for clue in clues]
    rows = [between.join(cells[start : start + side]) for start in range(0, side**2, side)]
    answer = solve((end or between).join(rows)).succeeded().out.strip()
    assert all(mark == cell for mark, cell, clue in zip(answer, cells, clues, strict=True) if clue)
    assert set(answer[:side]) == set(alphabet)


def test_seventeen_symbols_and_an_empty_board_get_their_causes():
    solve("0123456789ABCDEG" + "-" * 240, "--task", "sudoku16").failed_with("both 0 and G")
    solve("0" * 625).failed_with("--task sudoku25")
    solve(("0" * 25 + "\n") * 25).failed_with("--task")


def killers(value):
    return list(KillerSudoku().read(value if isinstance(value, str) else json.dumps(value)))


def with_cells(write):
    return [cage | {"cells": [write(*divmod(cell, 9)) for cell in cage["cells"]]} for cage in CAGES]


@pytest.mark.parametrize(
    "layout",
    [
        CAGES,
        {"cages": with_cells(lambda row, column: [row, column])},
        {"Cages": with_cells(lambda row, column: [row + 1, column + 1])},
        {"killercage": with_cells(lambda row, column: f"R{row + 1}C{column + 1}"), "size": 9},
        {"cages": with_cells(lambda row, column: {"row": row, "col": column})},
        {"cages": with_cells(lambda row, column: 9 * row + column + 1)},
        {"puzzles": [{"cages": [[cage["sum"], cage["cells"]] for cage in CAGES]}]},
        "3x3::k:"
        + "".join(
            f"{256 * cage['sum'] + at}:" for cell in range(81) for at, cage in enumerate(CAGES) if cell in cage["cells"]
        ),
    ],
    ids=range(8),
)
def test_every_layout_of_a_killer_gives_the_same_cages(layout):
    assert KillerSudoku.recognises(layout if isinstance(layout, str) else json.dumps(layout))
    ((_, killer, _),) = killers(layout)
    assert {(total, frozenset(cells)) for total, cells in killer.cages} == {
        (one["sum"], frozenset(one["cells"])) for one in CAGES
    }


@pytest.mark.parametrize(
    "given",
    [
        {"grid": GIVENS},
        {"board": "." * 80 + "7"},
        {"givens": {"R9C9": 7}},
        {"grid": [[{"value": 7, "given": True} if digit else {} for digit in row] for row in GIVENS]},
    ],
)
def test_a_killers_givens_are_kept(given):
    ((_, killer, _),) = killers({"cages": CAGES} | given)
    assert killer.clues.tolist() == [0] * 80 + [7]


@pytest.mark.parametrize(
    ("extra", "words"),
    [({"mystery": GIVENS}, '"mystery" holds a grid'), ({"diagonal+": True}, "plain"), ({"board": [1, 2]}, '"board"')],
)
def test_no_key_of_a_killer_is_ignored_in_silence(extra, words):
    solve(json.dumps({"cages": CAGES} | extra)).failed_with(words)
    assert '"circles" is not used' in solve(json.dumps({"cages": CAGES, "circles": ["R1C1"]}), "--steps", "1").err


def test_dlx_comments_and_continued_lines():
    assert solve("a b \\\n c // three shifts\na b // first\nb \\\nc\nc\n", name="f.xc").succeeded().out == "1 3\n"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0 1\n1 2\n2 0\n", "012"),
        ("source,target\nann,bo\nbo,cy\ncy,ann\n", ["ann", "bo", "cy"]),
        ("# a triangle\n5\t7\t0.5\n7\t9\t1\n9\t5\t2\n9\t9\t1\n", "579"),
        ("3 3\n1 2\n2 3\n3 1\n", "123"),
        ("p edge 3 4\ne 1 2\ne 2 2\ne 2 3 c last but one\ne 3 1\n", "123"),
    ],
)
def test_a_triangle_in_any_layout(text, names):
    outcome = solve(text, "--colours", "3", "--format", "grid").succeeded()
    labels = [line.split()[1:] for line in outcome.out.splitlines()[2:]]
    assert ([name for name, _ in labels], {colour for _, colour in labels}) == (list(names), set("123"))
    assert ("self-loops" in outcome.err) == ("9\t9" in text or "e 2 2" in text)


def test_a_layout_that_is_not_read_is_shown_one_that_is():
    solve(b"20\np edge 9 4\n\x00\x80\xc0\x20", "--colours", "3", name="g.col.b").failed_with("binary", "e 1 2")
    solve("AABBCCDDE\n" * 9 + "A=12\nB=7\n").failed_with('{"cages"')
