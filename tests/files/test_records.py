"""In a file of puzzles, each record becomes a puzzle or an invalid line."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enso.data.sources import FileSource
from enso.errors import DataError
from enso.tasks.sudoku.reader import read_stream, read_text
from enso.tasks.sudoku.rules import from_text, to_text
from tests.commands import enso_command
from tests.samples import texts
from tests.tasks.test_reader import framed, grid

PAIRS = texts(5, "minimal")
PUZZLES = [puzzle for puzzle, _ in PAIRS]


def each(line, head="", tail=""):
    return lambda pairs: (head + "".join(line(at, *pair) for at, pair in enumerate(pairs, 1)) + tail).encode()


def as_json(record, around="{}"):
    return lambda pairs: around.replace("{}", json.dumps([record(*pair) for pair in pairs], indent=1)).encode()


def rows_of(cells, between=""):
    if cells.startswith("#"):  # spelled out in cells, a spreadsheet's error would be a comment
        return cells + "\n"
    return "".join(
        between.join(cells[at : at + 9 if at < 72 else None]) + "\n" for at in range(0, min(81, len(cells)), 9)
    )


def solo(cells):
    return "3x3:" + re.sub(r"0{1,26}", lambda run: chr(96 + len(run[0])), re.sub(r"(?<=[1-9])(?=[1-9])", "_", cells))


def zipped(content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr("README.txt", "Mine")
        writer.writestr("in/p.csv", content)
    return archive.getvalue()


def workbook(pairs):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in [["My puzzles"], [], ["Id", "Puzzle", "Solution"], *([at, *pair] for at, pair in enumerate(pairs))]:
        book.active.append(row)
    book.save(saved)
    return saved.getvalue()


def parquet(pairs):
    saved = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([{"question": p, "answer": s} for p, s in pairs]), saved)
    return saved.getvalue()


def array(pairs):
    saved = io.BytesIO()
    np.save(
        saved,
        [
            [int(mark) if mark.isdigit() else -7 for mark in cells.ljust(81)[:81]] if len(cells) <= 81 else [99] * 81
            for cells, _ in pairs
        ],
    )
    return saved.getvalue()


TABLE = each(lambda _, p, s: f"{p},{s}\n", "puzzle,solution\n")
FORMATS = {
    "lines": each(lambda _, p, s: p.replace("0", ".") + "\n"),
    "letter o": each(lambda _, p, s: p.replace("0", "o") + "\n"),
    "numbered titles": each(lambda at, p, s: f"Puzzle #{at}: {p}\n"),
    "numbered lines": each(lambda at, p, s: f"#{at} {p} # mine\n"),
    "table": TABLE,
    "fenced table": lambda pairs: b"```csv\n" + TABLE(pairs) + b"```\n",
    "one column": each(lambda _, p, s: f"{p}\n", "quizzes\n"),
    "no header": each(lambda _, p, s: f"{p};{s}\n"),
    "hash ids": each(lambda at, p, s: f"#{at},{p},{s}\n", "id,puzzle,solution\n"),
    "hodoku": each(
        lambda _, p, s: f":0100:2:{re.sub('([1-5])', lambda digit: '+' + digit[0], p).replace('0', '.')}::298::\n"
    ),
    "qqwing one line": each(lambda _, p, s: f"{p.replace('0', '.')}\n{s}\n"),
    "qqwing compact": each(lambda _, p, s: f"{rows_of(p.replace('0', '.'))}\n{grid(s)}\n"),
    "qqwing readable": each(
        lambda _, p, s: f"{rows_of(p.replace('0', '.'), ' ')}\n{framed(s)}Number of Givens: 24\n\n"
    ),
    "solutions last": lambda pairs: "\n".join(
        ["Puzzles", *(p for p, _ in pairs), "Solutions", *(s for _, s in pairs)]
    ).encode(),
    "solo": each(lambda _, p, s: solo(p.replace("q", "77")) + "\n"),
    "shift-jis": lambda pairs: "".join(f"第{at}問の答えはこちら {p}\n" for at, (p, _) in enumerate(pairs)).encode(
        "cp932"
    ),
    "json after a comment": as_json(lambda p, s: {"puzzle": p, "solution": s}, "// mine\n{}"),
    "json in a fence": as_json(lambda p, s: {"puzzle": p, "solution": s}, "Here they are:\n```json\n{}\n```\n"),
    "json with other keys": as_json(lambda p, s: {"end": s, "start": p, "rating": 3}),
    "json rows": as_json(
        lambda p, s: {"value": [list(row) for row in rows_of(p).split()]}, '{"new": {"grids": {}}, "count": 5}'
    ),
    "json lines with prose": each(
        lambda _, p, s: json.dumps({"question": f"Solve:\n{rows_of(p, ' ')}Thanks.", "answer": rows_of(s, " ")}) + "\n"
    ),
    "xml": each(lambda _, p, s: f'<game data="{p}"/>\n', "<opensudoku>", "</opensudoku>"),
    "gzip": lambda pairs: gzip.compress(TABLE(pairs)),
    "xz": lambda pairs: lzma.compress(TABLE(pairs)),
    "bzip2": lambda pairs: bz2.compress(TABLE(pairs)),
    "zip": lambda pairs: zipped(TABLE(pairs)),
    "workbook": workbook,
    "parquet": parquet,
    "array": array,
}


def puzzles_in(content):
    return [entry.puzzle or None for entry in read_stream(io.BytesIO(content))]


@pytest.mark.parametrize("form", FORMATS)
def test_solving_and_training_read_each_format_alike(form):
    Path("file").write_bytes(FORMATS[form](PAIRS))
    assert enso_command("solve", "file", "--format", "line").succeeded().out.split() == [
        solution for _, solution in PAIRS
    ]
    assert list(map(to_text, FileSource(path=Path("file")).open(Path("cache")).gather(np.arange(5))[0])) == PUZZLES


@pytest.mark.parametrize("form", FORMATS)
@settings(max_examples=25)
@given(st.integers(0, 4), st.integers(10, 79), st.sampled_from(["cut", "drop", "double", "letter", "error"]))
def test_one_damaged_record_is_reported_and_the_others_come_through(form, record, at, damage):
    cells, solution = PAIRS[record]
    ways = {
        "cut": cells[:at],
        "drop": cells[:at] + cells[at + 1 :],
        "double": cells[: at + 1] + cells[at:],
        "letter": f"{cells[:at]}q{cells[at + 1 :]}",
        "error": "#VALUE!",
    }
    pairs = [*PAIRS[:record], (ways[damage], solution), *PAIRS[record + 1 :]]
    assert puzzles_in(FORMATS[form](pairs)) == [*PUZZLES[:record], None, *PUZZLES[record + 1 :]]


@given(st.integers(0, 4), st.integers(1, 90))
def test_a_line_of_json_lines_that_is_cut_short(record, at):
    lines = [json.dumps({"puzzle": puzzle}) for puzzle in PUZZLES]
    lines[record] = lines[record][:at]
    assert puzzles_in("\n".join(lines).encode()) == [*PUZZLES[:record], None, *PUZZLES[record + 1 :]]


def test_what_is_skipped_is_counted():
    text = f"My puzzles\n{PUZZLES[0]}\n\n# {PUZZLES[1]}\n{PUZZLES[2]}\n"
    assert (
        "Skipped 2 lines of titles, comments or solutions: 1, 4"
        in enso_command("solve", stdin=text.encode()).succeeded().err
    )


def test_a_full_grid_that_solves_nothing_is_still_a_record():
    assert [entry.puzzle for entry in read_text(f"{PUZZLES[0]}\n{PAIRS[1][1]}")] == [PUZZLES[0], PAIRS[1][1]]


def test_a_folder_of_hrms_arrays():
    Path("split").mkdir()
    for name, grids in zip(("inputs", "labels"), zip(*PAIRS, strict=True), strict=True):
        np.save(f"split/all__{name}.npy", np.stack(list(map(from_text, grids))) + 1)
    assert enso_command("solve", "split", "--format", "line").succeeded().out.split() == [
        solution for _, solution in PAIRS
    ]
    assert len(FileSource(path=Path("split")).open(Path("cache"))) == 5
    np.save("objects.npy", np.array([{}] * 81))
    enso_command("solve", "objects.npy").failed_with("array cannot be read")


def test_what_is_ambiguous_stops_with_the_reason():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name in ("train.csv", "test.csv"):
            writer.writestr(name, TABLE(PAIRS))
    half_done = PAIRS[0][1][:40] + PUZZLES[0][40:]
    for content, cause in (
        (archive.getvalue(), "train.csv, test.csv"),
        (json.dumps({"first": PUZZLES[0], "now": half_done}).encode(), "two states"),
        (FORMATS["gzip"](PAIRS)[:-30], "cut short"),
    ):
        with pytest.raises(DataError, match=cause):
            puzzles_in(content)


@pytest.mark.parametrize(
    "pack", [lambda block: gzip.compress(block) * 20_000, lambda block: zipped(block * 80)], ids=["gzip", "zip"]
)
def test_what_unpacks_past_the_limit_is_refused_before_any_row_is_read(pack):
    content = pack(f"{PUZZLES[0]}\n".encode() * 13_000)
    with pytest.raises(DataError, match="unpacked, the input is larger"):
        next(read_stream(io.BytesIO(content), 2**34 if content.startswith(b"\x1f") else 2**26))
