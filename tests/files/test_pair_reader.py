"""Pairs as people bring them: the question is found, arrays keep their shape, and no item vanishes."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from enso.errors import ConfigError, DataError
from enso.files.tables import TableReader
from enso.methods.relations.rows.task import Examples
from enso.tasks.table import Table
from tests.files.test_table_reader import WRITERS, saved_by, text

GRIDS = np.random.default_rng(0).integers(4, size=(60, 2, 3))
MIRRORED = GRIDS[:, :, ::-1]


def run_of(grid):
    return "".join(map(str, np.ravel(grid)))


def lines_of(grid, between=" "):
    return "\n".join(between.join(map(str, row)) for row in grid)


PAIRS = [(run_of(question), run_of(answer)) for question, answer in zip(GRIDS, MIRRORED, strict=True)]


def fitted(source, kind=Table, **reading):
    reader = kind().reader(is_answering=False, **reading)
    return kind().fitted(reader.read(source), reader)


def pairs_in(source, reader=None, **reading):
    rows = (reader or TableReader(**reading)).read(source)
    return [row.fault or ("".join(row.question), None if row.answer is None else "".join(row.answer)) for row in rows]


def frame_of(form=run_of, names=("question", "answer")):
    return pandas.DataFrame(
        {name: list(map(form, grids)) for name, grids in zip(names, (GRIDS, MIRRORED), strict=True)}
    )


FLAT = {"run": run_of, "spaced": lambda grid: " ".join(run_of(grid)), "printed": lambda grid: str(grid.ravel())}
SHAPED = {
    "lines": lines_of,
    "runs on lines": lambda grid: lines_of(grid, ""),
    "under a prompt": lambda grid: f"Mirror this grid:\n{lines_of(grid)}\nThank you.",
    "under its size": lambda grid: f"2 3\n{lines_of(grid)}",
    "in a sentence": lambda grid: f"What is the mirror of {grid.tolist()}?",
    "nested": lambda grid: grid.tolist(),
    "row strings": lambda grid: list(map(run_of, grid)),
    "printed floats": lambda grid: str(grid.astype(float)),
    "repr": lambda grid: repr(grid.astype(np.int8)),
    "arrays in an array": lambda grid: f"[{' '.join(map(repr, grid))}]",
    "scalars in lists": lambda grid: str(list(map(list, grid))),
    "tensor": lambda grid: str(torch.tensor(grid.copy())),
}
NAMES = [
    ("question", "answer"),
    ("initial_board", "solution"),
    ("before", "after"),
    ("prompt", "grid"),
    ("x", "y"),
    ("maze", "path"),
]
BESIDE = {
    "puzzle_id": lambda at: f"{at * 2654435761 % 16**6:06x}",
    "n": lambda at: at,
    "rows": lambda at: 2,
    "task_name": lambda at: "mirror",
    "difficulty": lambda at: ["easy", "hard", "medium"][at % 3],
    "rating": lambda at: at * 37 % 211,
    "made": lambda at: f"2024-{1 + at // 28:02}-{1 + at % 28:02}",
}


@settings(max_examples=100)
@given(
    st.sampled_from([name for name in WRITERS if name != "joined"]),
    st.sampled_from([*FLAT, *SHAPED]),
    st.sampled_from(NAMES),
    st.booleans(),
    st.dictionaries(st.sampled_from(list(BESIDE)), st.integers(0, 2), max_size=3),
)
def test_pairs_written_in_many_ways_are_always_read_the_same(writer, form, names, is_answer_first, beside):
    frame = frame_of((FLAT | SHAPED)[form], names)
    frame = frame.iloc[:, ::-1] if is_answer_first and names[0] not in ("before", "maze") else frame
    for name, place in beside.items():
        frame.insert(place, name, list(map(BESIDE[name], range(60))))
    if writer in ("workbook", "two sheets"):
        frame = frame.map(lambda value: str(value) if isinstance(value, list) else value)
    task = fitted(saved := WRITERS[writer](frame))
    assert pairs_in(saved) == pairs_in(saved, task.reader()) == PAIRS
    assert (task.symbols, task.columns) == (tuple("0123"), 3 * (form in SHAPED))
    assert pairs_in(WRITERS[writer](frame[:1]), task.reader()) == PAIRS[:1]
    asked = WRITERS[writer](frame[:2].drop(columns=names[1]))
    assert pairs_in(asked, task.reader()) == [(question, None) for question, _ in PAIRS[:2]]
    assert form.startswith(("under", "in a")) or pairs_in(saved, fitted(frame_of()).reader()) == PAIRS


RECORDS = [{"input": q.tolist(), "output": a.tolist()} for q, a in zip(GRIDS, MIRRORED, strict=True)]
SOURCES = {
    "tuples": PAIRS,
    "tuples of lists": [(list(q), list(a)) for q, a in PAIRS],
    "tuples of arrays": list(zip(GRIDS, MIRRORED, strict=True)),
    "lists in json": json.dumps(PAIRS),
    "grids in json": json.dumps([list(one.values()) for one in RECORDS]),
    "no header": text(PAIRS),
    "a space after the comma": text([("question", "answer"), *PAIRS], ", "),
    "no header, and spaced cells": text((" ".join(q), " ".join(a)) for q, a in PAIRS),
    "numbered inputs and outputs": pandas.DataFrame(
        [[*q, *a] for q, a in PAIRS], columns=[f"{kind}_{at}" for kind in ("input", "output") for at in range(6)]
    ),
    "columns of arrays": {"x": GRIDS, "y": MIRRORED},
    "keyed by id": json.dumps({"count": 60, "data": {f"{at}_2x3": one for at, one in enumerate(RECORDS)}}),
    "npz": saved_by(lambda file: np.savez(file, labels=MIRRORED, inputs=GRIDS)),
    "npz with no names": saved_by(lambda file: np.savez_compressed(file, GRIDS, MIRRORED)),
}


@pytest.mark.parametrize("form", SOURCES)
def test_pairs_with_no_header_or_in_a_container(form):
    assert pairs_in(SOURCES[form]) == pairs_in(SOURCES[form], fitted(frame_of()).reader()) == PAIRS


@pytest.mark.parametrize("names", [("inputs", "solutions"), ("X_train", "y_train"), ("my_puzzles", "my_labels")])
def test_an_array_of_questions_is_read_with_the_answers_beside_it(names):
    for name, array in zip(names, (GRIDS, MIRRORED), strict=True):
        np.save(name, array)
    assert pairs_in(Path(f"{names[0]}.npy")) == pairs_in(Path()) == PAIRS
    assert fitted(Path()).columns == 3


def test_of_train_and_test_the_first_is_learned_and_the_second_answered():
    arc = json.dumps({"train": RECORDS[2:], "test": [RECORDS[0], {"input": RECORDS[1]["input"]}]})
    assert (pairs_in(arc), pairs_in(arc, fitted(arc).reader())) == (PAIRS[2:], [PAIRS[0], (PAIRS[1][0], None)])
    parts = {"x_train": GRIDS[2:], "y_train": MIRRORED[2:], "x_test": GRIDS[:2], "y_test": MIRRORED[:2]}
    npz = saved_by(lambda file: np.savez(file, **parts))
    assert (pairs_in(npz), pairs_in(npz, fitted(npz).reader())) == (PAIRS[2:], PAIRS[:2])


def test_one_grid_is_one_question_and_another_shape_is_refused():
    task, grid = fitted(RECORDS), GRIDS[0].tolist()
    for one in (
        grid,
        [grid],
        GRIDS[0],
        GRIDS[:1],
        {"input": grid},
        json.dumps({"input": grid}),
        lines_of(grid),
        PAIRS[0][0],
    ):
        assert pairs_in(one, task.reader()) == [(PAIRS[0][0], None)]
    assert pairs_in([{"input": GRIDS[0].T}], task.reader()) == ["the row has the shape 3 x 2, not 2 x 3"]
    assert pairs_in([*RECORDS, RECORDS[0] | {"output": [[1, 2], [3, 1, 2, 3]]}])[-1] == (
        "the answer has the shape (2, 4), not 2 x 3"
    )


def test_words_in_a_list_stay_words():
    days = np.random.default_rng(0).choice(["Mon", "Tue", "Wed", "Thu"], (40, 3))
    task = fitted([{"question": list(row), "answer": sorted(row)} for row in days])
    assert (task.symbols, task.question_cells) == (("Mon", "Thu", "Tue", "Wed"), 3)


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        (lambda grid: str(np.tile(grid.ravel(), 200)), "printed with ... in place of some cells"),
        (
            lambda grid: (
                f"{['Flip', 'Mirror'][grid[0, 0] % 2]} grid {grid[0, 1]} now:\n{lines_of(grid)}\nDo it, {grid[1, 1]}"
            ),
            "inside prose",
        ),
        (lambda grid: f"{['Flip', 'Please mirror'][grid[0, 0] % 2]} the grid {grid.tolist()}", "inside prose"),
        (lambda grid: {"top": grid[0].tolist(), "bottom": grid[1].tolist()}, "holds named parts"),
    ],
    ids=range(4),
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_cause(form, cause):
    with pytest.raises(DataError, match=f"line 1: the question .*{cause}"):
        fitted(frame_of(form))


def test_a_third_field_that_could_be_part_of_the_question_is_never_dropped():
    frame = frame_of().assign(mask=[run_of(grid % 2) + "01" for grid in GRIDS])
    with pytest.raises(DataError, match=r"columns question, answer, mask\. Pass --question and --answer"):
        fitted(frame)
    task = fitted(frame, question="question,mask", answer="answer")
    assert pairs_in(frame.iloc[:1, ::-1], task.reader()) == [(PAIRS[0][0] + frame["mask"][0], PAIRS[0][1])]
    shifted = frame[:1].assign(question="1" * 5, mask="1" * 9)
    assert pairs_in(shifted, task.reader()) == ["the column question has 5 cells, not 6"]


def test_two_lists_of_one_length_could_be_a_grid_or_a_pair():
    saved = json.dumps([[list(question), list(answer)] for question, answer in PAIRS])
    assert "could be a question and its answer, or a grid" in pairs_in(saved)[0]
    assert pairs_in(saved, question=1, answer=2) == PAIRS


def test_the_field_with_blanks_is_the_question_and_its_mark_is_remembered():
    rows = [
        ("".join(row), "".join(np.where(hides, "0", row)))
        for row, hides in zip((GRIDS.reshape(60, 6) + 1).astype(str), MIRRORED.reshape(60, 6) < 2, strict=True)
    ]
    task = fitted(saved := text(rows), Examples)
    assert (task.blank, task.symbols) == ("0", tuple("1234"))
    assert pairs_in(saved, task.reader()) == [row[::-1] for row in rows]


@pytest.mark.parametrize("names", [("question", "answer"), ("graph", "colours")])
def test_ragged_pairs_are_pairs(names):
    rows = [(" ".join(q * (1 + at % 4)), " ".join(a[: 2 + at % 5])) for at, (q, a) in enumerate(PAIRS)]
    assert pairs_in(text([names, *rows])) == [(q.replace(" ", ""), a.replace(" ", "")) for q, a in rows]


def test_a_question_that_is_the_same_in_all_the_first_rows_is_still_one():
    rows = [("012301", answer) for _, answer in PAIRS] * 20 + PAIRS
    assert pairs_in(text([("board", "grid"), *rows])) == rows


WIDE = pandas.DataFrame(
    np.hstack([np.arange(60)[:, None], MIRRORED.reshape(60, 6), GRIDS.reshape(60, 6)]),
    columns=["id", *(f"{kind}_{name}" for kind in ("slot", "Teacher") for name in "uvwxyz")],
)


@pytest.mark.parametrize(
    "flags",
    [
        {"question": "teacher_*", "answer": "slot_*"},
        {"question": ["Teacher_u", "teacher_[v-z]"]},
        {"answer": "2-7"},
        {"question": "8,9,10-13", "answer": [2, 3, 4, 5, 6, 7]},
    ],
)
def test_a_model_remembers_the_columns_of_a_wide_table(flags):
    task = fitted(saved := WIDE.to_csv(index=False), **flags)
    assert pairs_in(saved, **flags) == pairs_in(WIDE.iloc[:, ::-1].to_csv(), task.reader()) == PAIRS
    assert pairs_in(frame_of(), task.reader()) == pairs_in(text([*q, *a] for q, a in PAIRS), task.reader()) == PAIRS
    assert pairs_in(WIDE.filter(like="Teacher")[:1].to_csv(index=False), task.reader()) == [(PAIRS[0][0], None)]
    assert task.broken(1, [1]).cells == ("slot_v",)
    for columns, cause in (
        (WIDE.filter(like="slot"), "only the answer"),
        (WIDE.iloc[:, :-1], "lacks the model's Teacher_z"),
    ):
        with pytest.raises(DataError, match=cause):
            pairs_in(columns.to_csv(index=False), task.reader())


def test_flags_that_cannot_hold_are_refused():
    for flags, cause in (
        ({"question": "room_*"}, "no column 'room_"),
        ({"question": "*_u", "answer": "slot_*"}, "both take the column slot_u"),
        ({"question": "*_?"}, "no column is left for the answer"),
        ({"question": "1", "columns": "2"}, "--columns, or --question"),
    ):
        with pytest.raises((DataError, ConfigError), match=cause):
            pairs_in(WIDE, **flags)


def test_an_answer_is_never_taken_for_a_question():
    task, (question, answer) = fitted(frame_of()), PAIRS[0]
    for saved in ([{"solution": answer}], f"id,answer\n1,{answer}", [{"final_grid": answer}]):
        with pytest.raises(DataError, match="there is no question, only the answer"):
            pairs_in(saved, task.reader())
    for saved in (f"{question[1:]},{answer}", [{"board": question[1:], "solution": answer}]):
        assert pairs_in(saved, task.reader()) == [(question[1:], answer)]
    assert pairs_in(frame_of(), columns="answer,question") == PAIRS


def test_no_item_vanishes_from_among_those_to_answer():
    reader, (first, _), (last, _) = fitted(frame_of()).reader, *PAIRS[:2]
    for saved in (
        [first, "", last],
        [first, None, last],
        pandas.DataFrame({"question": [first, None, last]}),
        pandas.DataFrame({"question": [first, None, last]}).to_csv(index=False),
        f"id,question\n1,{first}\n2,\n3,{last}",
    ):
        assert pairs_in(saved, reader()) == [(first, None), ("", None), (last, None)]
    assert pairs_in(["Hello", "", first], reader()) == [("Hello", None), ("", None), (first, None)]
    assert pairs_in(text(PAIRS[:1]), reader()) == PAIRS[:1]


def test_an_answer_may_be_one_word_and_the_question_is_all_that_is_left():
    frame = WIDE.iloc[:, :7].assign(start_time=2, verdict=np.where(GRIDS[:, 0, 0] > 1, "yes", "no"))
    task = fitted(frame, answer="verdict")
    assert pairs_in(frame, task.reader()) == [
        (f"{a}2", word) for (_, a), word in zip(PAIRS, frame["verdict"], strict=True)
    ]
    assert [row.question for row in task.answer_reader().read(["yes", "no"])] == [["yes"], ["no"]]


def test_short_rows_with_few_values_are_pairs_and_a_number_that_is_named_like_a_question_is_not_dropped():
    bits = [(run_of(grid[0] % 2), run_of(grid[0, ::-1] % 2)) for grid in GRIDS]
    assert pairs_in(text([("a", "b"), *bits])) == bits
    with pytest.raises(DataError, match="question, answer, input_turns"):
        fitted(frame_of().assign(input_turns=np.arange(60) % 4))


def test_a_question_that_only_late_rows_have_stops_training():
    saved = text([("board", "solution"), *[("", answer) for _, answer in PAIRS] * 20, PAIRS[0]])
    assert "column 1 holds" in pairs_in(saved, fitted(saved, Examples).reader(is_answering=False))[-1]
