"""The one table reader: however a table is saved, it is the same table."""

import gzip
import io
import json
import pickle
import subprocess
import sys
import tarfile
import zipfile
from itertools import permutations
from pathlib import Path

import numpy as np
import openpyxl
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enso.errors import ConfigError, DataError
from enso.files.tables import TableReader
from enso.methods.relations.rows.task import Examples

DAYS, STAFF = ["Mon", "Tue", "Wed", "Thu", "Fri"], ["Ann", "Bo", "Cy", "Di", "Zoë"]
ROTAS = np.random.default_rng(0).permutation(list(permutations(STAFF)))[:60].tolist()
DIGITS = [[str(STAFF.index(name) + 1) for name in row] for row in ROTAS]
MODEL = Examples(tuple(STAFF), 5, 5, names=tuple(DAYS))


def text(rows, between=","):
    return "".join(between.join(map(str, row)) + "\n" for row in rows)


def read(source, reader=None, **known):
    reader = reader or TableReader(**known)
    return [row.fault or list(row.question) for row in reader.read(source)], list(reader.known.names)


def workbook(*sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for place, rows in enumerate(sheets):
        sheet = book.create_sheet() if place else book.active
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def zipped(content):
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        archive.writestr("table", content)
    return saved.getvalue()


def tarred(*contents):
    with tarfile.open(fileobj=(saved := io.BytesIO()), mode="w:gz") as archive:
        for at, content in enumerate([b"Mine", *contents]):
            (member := tarfile.TarInfo(f"in/table{at}" if at else "in/README")).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return saved.getvalue()


def saved_by(write):
    write(saved := io.BytesIO())
    return saved.getvalue()


LABELS = {
    "id": lambda at: at + 1,
    "Date": lambda at: f"{1 + at % 28}/{1 + at // 28}/2024",
    "Ref": lambda at: f"{at * 2654435761 % 16**6:x}",
    "Week": lambda at: at + 1,
    "Problem": lambda at: f"P{at:03}",
    "Notes": lambda at: f"call {at},\nthen wait" if at % 17 == 3 else "",
    "Spare": lambda at: "",
}
WRITERS = {
    "csv": lambda frame: frame.to_csv(index=False).encode(),
    "csv with an index": lambda frame: frame.to_csv().encode("utf-16"),
    "semicolons": lambda frame: ("Our rota\n\n" + frame.to_csv(index=False, sep=";")).encode("cp1252"),
    "tabs, all quoted": lambda frame: frame.to_csv(index=False, sep="\t", quoting=1, lineterminator="\r\n").encode(),
    "joined": lambda frame: (frame[:30].to_csv(index=False) + frame[30:].iloc[:, ::-1].to_csv(index=False)).encode(),
    "json": lambda frame: frame.to_json(orient="records").encode(),
    "json by columns": lambda frame: frame.to_json().encode(),
    "json lines": lambda frame: frame.to_json(orient="records", lines=True).encode(),
    "parquet": lambda frame: frame.set_axis(range(7, 7 + 3 * len(frame), 3)).iloc[np.arange(len(frame))].to_parquet(),
    "feather": lambda frame: saved_by(frame.to_feather),
    "workbook": lambda frame: saved_by(frame.to_excel),
    "two sheets": lambda frame: workbook(
        *([["Part"], [], list(frame), *part.to_numpy(object).tolist()] for part in (frame[:30], frame[30:]))
    ),
    "data frame": lambda frame: frame,
}


@settings(max_examples=150)
@given(
    st.sampled_from(list(WRITERS)),
    st.sampled_from([str, int, float]),
    st.dictionaries(st.sampled_from(list(LABELS)), st.integers(0, 5), max_size=3),
    st.sampled_from([None, gzip.compress, zipped, tarred]),
)
def test_one_table_written_in_many_ways_is_always_read_the_same(writer, kind, labels, compress):
    rows = ROTAS if kind is str else DIGITS
    frame = pandas.DataFrame([list(map(kind, row)) for row in rows], columns=DAYS)
    for name, place in labels.items():
        frame.insert(place, name, list(map(LABELS[name], range(len(rows)))))
    saved = WRITERS[writer](frame)
    saved = compress(saved) if compress and isinstance(saved, bytes) else saved
    assert read(saved) == (rows, DAYS)
    symbols = tuple(sorted(rows[0]))
    assert read(saved, Examples(symbols, 5, 5, names=tuple(DAYS[::-1])).reader())[0] == [row[::-1] for row in rows]
    assert read(saved, Examples(symbols, 5, 5).reader())[0] == rows or "joined" in writer or "Notes" in labels


@pytest.mark.parametrize(
    ("saved", "rows", "names"),
    [
        (text([list("MTWTF"), *ROTAS]), ROTAS, ["M", "T", "W", "T.1", "F"]),
        (text([DAYS, *ROTAS[:9], DAYS, *ROTAS[9:]]), ROTAS, DAYS),
        (text([range(5), *DIGITS]), DIGITS, []),
        (text([["", *range(5)], *([at, *row] for at, row in enumerate(DIGITS))]), DIGITS, []),
        (text([range(2020, 2025), *DIGITS]), DIGITS, list(map(str, range(2020, 2025)))),
        ("# " + text([DAYS, *DIGITS]), DIGITS, DAYS),
        ("# " + text([DAYS, *DIGITS], " "), DIGITS, DAYS),
        (text([DAYS, *([f'"{at}"', *row] for at, row in enumerate(ROTAS))], " "), ROTAS, DAYS),
        (text([DAYS, *([*row, "", ""] for row in ROTAS)]), ROTAS, DAYS),
        (text([["Quiz", "Input", "Label", "D", "E"], *ROTAS]), ROTAS, ["Quiz", "Input", "Label", "D", "E"]),
        (text([f"2024-{at}", *row] for at, row in enumerate(ROTAS)), ROTAS, []),
        (text([f"{float(cell):.18e}" for cell in row] for row in DIGITS), DIGITS, []),
        (text([["id", "row"], *([at, "".join(row)] for at, row in enumerate(DIGITS))]), DIGITS, []),
        (text([["grid"], *(["".join(row)] for row in DIGITS)]), DIGITS, []),
        (text([["question"], *([f'"{list(map(int, row))}"'] for row in DIGITS)]), DIGITS, []),
        (text([row] for row in ROTAS), ROTAS, []),
        (text([["question"], *([f'"{",".join(row[:3])}\n{",".join(row[3:])}"'] for row in ROTAS)]), ROTAS, []),
        (text([["", *row, ""] for row in (DAYS, ["---"] * 5, *ROTAS)], "|"), ROTAS, DAYS),
        (json.dumps([DAYS, *ROTAS]), ROTAS, DAYS),
        (pandas.DataFrame(ROTAS, columns=DAYS).map(str.encode).to_parquet(), ROTAS, DAYS),
        (gzip.compress(saved_by(lambda file: np.save(file, np.array(DIGITS, float)))), DIGITS, []),
    ],
    ids=range(21),
)
def test_headers_labels_and_fields_as_people_write_them(saved, rows, names):
    assert read(saved) == (rows, names)
    assert read(saved, Examples(tuple(sorted(rows[0])), 5, 5, names=tuple(names)).reader(is_answering=False))[0] == rows


@pytest.mark.parametrize("header", [[], [DAYS]])
@pytest.mark.parametrize("first", [["Zed", "", "", "", ""], [""] * 5, ["Zed", "Yan", "Xu", "Wim", "Bo"], ["Zed"] * 5])
def test_a_leading_row_never_vanishes_from_among_those_to_answer(header, first):
    assert read(text([*header, first, *ROTAS[:2]]), MODEL.reader())[0] == [first, *ROTAS[:2]]


def test_the_headers_order_holds_beside_an_empty_last_column():
    saved = "Tue,Mon,Wed,Thu,Fri,Notes\nBo,Ann,Cy,Di,,\nBo,Ann,Cy,Di,\n"
    assert read(saved, MODEL.reader())[0] == [["Ann", "Bo", "Cy", "Di", ""]] * 2


def test_a_list_is_one_row():
    for typed in ("[1, 2, 3]", "[1 2 3]", "(1.0, 2, '3')"):
        assert read(typed, Examples(("1", "2", "3"), 3, 3).reader())[0] == [["1", "2", "3"]]


def test_flags_settle_the_header_and_the_columns():
    saved = text([range(1, 6), *DIGITS])
    assert read(saved, reader := TableReader())[0] == [list("12345"), *DIGITS]
    assert "pass --header" in reader.account()
    assert read(saved, header=True)[0] == DIGITS
    assert read(text([DAYS, *ROTAS]), header=False)[0] == [DAYS, *ROTAS]
    assert read(text([DAYS, *ROTAS]), columns=["fri", 1, "2"]) == (
        [[e, a, b] for a, b, *_, e in ROTAS],
        ["Fri", "Mon", "Tue"],
    )
    with pytest.raises(DataError, match="no column 'Sun', only Mon, Tue"):
        read(text([DAYS, *ROTAS]), columns=["Sun"])


def test_it_says_what_it_decided():
    rows = [["Week", *DAYS], *([at, *row] for at, row in enumerate(ROTAS)), [""] * 6]
    read("Rota\n" + text(rows), reader := TableReader())
    assert reader.account() == (
        "Read 60 rows of 5 cells, Mon to Fri. Took line 1 for a title. "
        "Left out the column Week, which differs in every row. Passed over the empty line 63."
    )


def test_below_the_header_a_line_is_a_row_or_an_error():
    rows, _ = read(text([DAYS, *ROTAS, ["# later"], ["Bo", "Cy"], [*ROTAS[0], "Di"]]))
    assert rows[60:] == ["the row has 1 cells, not 5", "the row has 2 cells, not 5", "the row has 6 cells, not 5"]
    with pytest.raises(DataError, match="line 3: a quote is not closed"):
        read(text([DAYS, ROTAS[0], ['"Bo'], *ROTAS]))
    with pytest.raises(DataError, match="lacks the model's Mon"):
        read(text([list("vwxyz"), *ROTAS]), MODEL.reader())
    late = read(text([[*DAYS, "Sat"], *([*row, ""] for row in ROTAS * 20), [*ROTAS[0], "Bo"]]))[0][-1]
    assert "column 6 holds 'Bo', and is empty in the first rows" in late


def test_a_workbooks_formula_needs_its_value_and_its_styles_may_be_broken():
    rows, _ = read(workbook([DAYS, *ROTAS, ["=A2", *ROTAS[0][1:]]]))
    assert rows[-1].startswith("A62 is a formula with no stored value")
    with zipfile.ZipFile(io.BytesIO(workbook([DAYS, *ROTAS]))) as old, zipfile.ZipFile("new.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</fills>", b"<fill/></fills>"))
    assert read(Path("new.xlsx")) == (ROTAS, DAYS)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [("cp1252", ["Zoë", "Zoé"]), ("utf-8", ["Zoë", "Zoé"]), ("cp932", ["早番", "夜勤"]), ("gbk", ["早班", "夜班"])],
)
def test_no_character_is_replaced_however_late_it_comes(encoding, names):
    saved = text(
        [["Ann", "Bo"]] * 30_000 + [names, names[::-1]] * (1 if encoding in ("cp1252", "utf-8") else 9000)
    ).encode(encoding)
    assert read(saved)[0][-1] == names[::-1]


def test_a_byte_that_fits_no_encoding_is_an_error(monkeypatch):
    monkeypatch.setattr("enso.files.streams.MAX_DOCUMENT_BYTES", 2**10)
    with pytest.raises(DataError, match="save it as UTF-8"):
        read(text([["Ann", "Bo"]] * 999 + [["Zoë", "Bo"]]).encode("cp1252"))


def test_a_rare_spelling_is_the_common_symbol_and_two_common_ones_stay_apart():
    rows = [["Ed", "Q", "q", "1", "-"]] * 30 + [["ED", "Q", "q", "01", "–"], ["Ed.", "q", "Q", "1.0", "-"]]
    task = Examples().fitted((reader := TableReader()).read(rows), reader)
    assert task.symbols == ("1", "-", "Ed", "Q", "q")
    assert [one.instance.clues.tolist() for one in task.records(task.reader().read(rows[-2:]))] == [
        [3, 4, 5, 1, 2],
        [3, 5, 4, 1, 2],
    ]


def test_columns_of_lists_are_read_for_a_model():
    columns = {"question": [row[::-1] for row in ROTAS[:3]], "answer": ROTAS[:3]}
    assert [list(row.answer) for row in MODEL.reader().read(json.dumps(columns))] == ROTAS[:3]


def test_a_guessed_encoding_is_named_and_can_be_overruled():
    rota = [list(row) for row in permutations("○×△")] * 9
    read(saved := text([DAYS[:3], *rota]).encode("shift_jis"), reader := TableReader())
    assert "Guessed the encoding gbk" in reader.account()
    assert read(saved, reader := TableReader(encoding="shift_jis"))[0] == rota and "Guessed" not in reader.account()
    with pytest.raises(ConfigError, match="no encoding 'rot13'"):
        read(saved, encoding="rot13")


def test_a_hidden_sheet_is_left_out():
    book = openpyxl.load_workbook(io.BytesIO(workbook([DAYS, *ROTAS], [DAYS, ["Bo"] * 5])))
    book.worksheets[1].sheet_state = "hidden"
    assert read(saved_by(book.save), reader := TableReader()) == (ROTAS, DAYS)
    assert "Left out the hidden sheet Sheet1." in reader.account()


def test_float32_is_the_number_that_was_meant_and_nanoseconds_need_no_pandas():
    frame = pandas.DataFrame(np.array(DIGITS, np.float32) / np.float32(10), columns=DAYS)
    tenths = [[f"0.{digit}" for digit in row] for row in DIGITS]
    assert read(frame)[0] == read(saved_by(lambda file: np.save(file, frame.to_numpy())))[0] == tenths
    frame["when"] = pandas.to_datetime(10**18 + 1001 + 10**9 * np.arange(60), unit="ns")
    frame.to_parquet("t.parquet")
    Path("bare.py").write_text(
        "import sys, pathlib; sys.modules['pandas'] = None; from enso.files.tables import TableReader\n"
        "print([row.question for row in TableReader().read(pathlib.Path('t.parquet'))])"
    )
    assert subprocess.check_output([sys.executable, "bare.py"], text=True).strip() == str(tenths)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (tarred(*[text(ROTAS).encode()] * 2), "tar file holds 2 files"),
        (pickle.dumps(ROTAS), "a pickle"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "one with a password"),
    ],
    ids=range(3),
)
def test_a_binary_file_that_is_not_read_is_named(saved, cause):
    with pytest.raises(DataError, match=cause):
        read(saved)
