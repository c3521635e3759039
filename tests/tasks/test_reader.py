import contextlib
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.errors import DataError
from enso.files.streams import MAX_DOCUMENT_BYTES
from enso.tasks.sudoku.reader import read_stream, read_text
from tests.samples import texts

(A, A_SOLVED), (B, B_SOLVED), (C, _) = texts(3)


def rows(puzzle, blank="."):
    return [puzzle[at : at + 9].replace("0", blank) for at in range(0, 81, 9)]


def grid(puzzle, between="", blank="."):
    return "".join(between.join(cell.replace("0", blank) for cell in row) + "\n" for row in rows(puzzle, "0"))


def framed(puzzle):
    lines = ["| " + " | ".join(" ".join(row[at : at + 3]) for at in (0, 3, 6)) + " |\n" for row in rows(puzzle)]
    rule = "+-------+-------+-------+\n"
    return rule + "".join("".join(lines[at : at + 3]) + rule for at in (0, 3, 6))


def numbers(puzzle):
    return [list(map(int, row)) for row in rows(puzzle, "0")]


FORMS = {
    "lines": f"{A}\n{B}\n",
    "rated lines": f"{A}  ED=7.2/1.2\n{B} # hard\n",
    "comments": f"# two puzzles\n{A}\n\n// and\n{B}",
    "kaggle": f"puzzle,solution\n{A},{A_SOLVED}\n{B},{B_SOLVED}\n",
    "columns reordered": f"Solution;id;Puzzle\n{A_SOLVED};1;{A}\n{B_SOLVED};2;{B}\n",
    "extreme": f"source,question,answer,rating\nx,{A.replace('0', '.')},{A_SOLVED},3\ny,{B},{B_SOLVED},0\n",
    "quoted": f'"quizzes","solutions"\n"{A}","{A_SOLVED}"\n"{B}","{B_SOLVED}"\n',
    "titled grids": f"Grid 01\n{grid(A, blank='0')}Grid 02\n{grid(B, blank='0')}",
    "csv grids": f"{grid(A, ',', '')}\n{grid(B, ',', '')}",
    "interrupted grids": grid(A, ";", "").replace("\n", "\n# note\n", 1) + "\n" + grid(B, ";", ""),
    "total row": f"id,puzzle,solution\n1,{A},{A_SOLVED}\n2,{B},{B_SOLVED}\nTotal,,{int(A_SOLVED) + int(B_SOLVED)}",
    "tsv grids": grid(A, "\t", "") + "\n" + grid(B, "\t", ""),
    "spaced grids": f"{grid(A, ' ', '_')}\n{grid(B, ' ', '*')}",
    "framed": f"{framed(A)}\n{framed(B)}",
    "sadman": f"#AAuthor\n[Puzzle]\n{grid(A)}[State]\n{grid(A_SOLVED)}[Puzzle]\n{grid(B)}",
    "json strings": json.dumps([A, B]),
    "json records": json.dumps({"puzzles": [{"puzzle": A, "solution": A_SOLVED}, {"puzzle": numbers(B)}]}),
    "json lines": json.dumps({"puzzle": A}) + "\n" + json.dumps({"puzzle": B}),
    "opensudoku": f'<?xml version="1.0"?><opensudoku><game data="{A}"/><game data="{B}"/></opensudoku>',
}


def puzzles(content):
    return [entry.puzzle or None for entry in read_stream(io.BytesIO(content))]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_in_every_encoding(form):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be"):
        for newline in ("\n", "\r\n", "\r"):
            assert puzzles(FORMS[form].replace("\n", newline).encode(encoding)) == [A, B], (encoding, newline)


@pytest.mark.parametrize("mark", "0._-*?xX")
def test_blank_marks(mark):
    assert puzzles(A.replace("0", mark).encode()) == puzzles(grid(A, blank=mark).encode()) == [A]


def test_solutions_follow_their_column():
    assert [entry.solution for entry in read_text(FORMS["columns reordered"])] == [A_SOLVED, B_SOLVED]


@given(st.integers(0, 80), st.sampled_from(["", "55", "q", "55555"]), st.sampled_from(["", "puzzle\n"]))
def test_a_bad_line_never_shifts_its_neighbours(place, damage, header):
    entries = read_text(f"{header}{A}\n{B[:place]}{damage}{B[place + 1 :]}\n{C}\n")
    assert [entry.puzzle for entry in entries] == [A, "", C]
    assert entries[1].line == 2 + bool(header)
    assert entries[1].fault


@given(st.integers(0, 8), st.sampled_from(["drop", "shorten", "repeat"]))
def test_a_bad_grid_never_shifts_its_neighbours(row, damage):
    lines = rows(B)
    lines[row : row + 1] = {"drop": [], "shorten": [lines[row][1:]], "repeat": [lines[row]] * 2}[damage]
    found = puzzles((grid(A) + "\n" + "\n".join(lines) + "\n\n" + grid(C)).encode())
    assert [found[0], *set(found[1:-1]), found[-1]] == [A, None, C]


@given(st.sampled_from(sorted(FORMS)), st.integers(0, 400), st.binary(max_size=6), st.integers(0, 20))
def test_damage_gives_whole_entries_or_a_clear_error(form, place, inserted, cut):
    content = FORMS[form].encode()
    with contextlib.suppress(DataError):
        for entry in read_stream(io.BytesIO(content[:place] + inserted + content[place + cut :])):
            assert (len(entry.puzzle) == 81 and entry.puzzle.isdigit()) != bool(entry.fault)


def test_a_spreadsheet_that_ate_the_digits_is_named():
    assert "spreadsheet" in read_text("puzzle\n4.03E+80\n")[0].fault


def test_an_endless_line_is_refused_without_reading_it_all():
    class Endless(io.RawIOBase):
        given = 0

        def readable(self):
            return True

        def readinto(self, buffer):
            buffer[:] = b"1" * len(buffer)
            self.given += len(buffer)
            return len(buffer)

    stream = Endless()
    with pytest.raises(DataError, match="line 1 is longer"):
        list(read_stream(stream))
    assert stream.given <= MAX_DOCUMENT_BYTES  # from which the encoding is judged


@pytest.mark.parametrize(
    ("content", "cause"), [(b"PK\x03\x04abc", "zip"), (b'[{"puzzle": ', "JSON"), (b"[" * 10**5, "JSON")], ids=range(3)
)
def test_unreadable_input_names_its_cause(content, cause):
    with pytest.raises(DataError, match=cause):
        puzzles(content)


def test_a_bad_cell_in_a_spreadsheet_grid_is_named():
    (entry,) = read_text(grid(A, ",", "0").replace("0", "n/a", 1))
    assert "'n/a'" in entry.fault
