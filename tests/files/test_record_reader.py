"""Records as people save them."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from enso.files.records import fields_of
from enso.tasks.records import Records
from tests.commands import enso_command
from tests.records import as_lines, graphs, puzzles, written

RECORDS = graphs(4)
PAIRS = [(one["question"], one["answer"]) for one in RECORDS]
FRAME = pd.DataFrame(RECORDS)


def renamed(question, answer):
    return [{question: one["question"], answer: one["answer"]} for one in RECORDS]


def saved(write, name):
    write(name)
    return Path(name)


FORMS = {
    "JSON Lines": lambda: as_lines(RECORDS),
    "empty lines, a title and CRLF": lambda: ("My puzzles\n\n" + as_lines(RECORDS)).replace("\n", "\r\n\r\n"),
    "UTF-16": lambda: as_lines(RECORDS).encode("utf-16"),
    "gzip": lambda: gzip.compress(as_lines(RECORDS).encode()),
    "a JSON list": lambda: json.dumps(RECORDS, indent=1),
    "wrapped": lambda: json.dumps({"name": "mine", "data": RECORDS}),
    "keyed by id": lambda: json.dumps({f"p{at}": one for at, one in enumerate(RECORDS)}),
    "ARC": lambda: json.dumps({"train": renamed("input", "output"), "test": [{"input": RECORDS[0]["question"]}]}),
    "other names and case": lambda: as_lines(renamed("Puzzle", "SOLUTION")),
    "fields beside the answer": lambda: as_lines(
        [{"id": 7} | question | {"answer": answer} for question, answer in PAIRS]
    ),
    "Parquet": lambda: saved(FRAME.to_parquet, "r.parquet"),
    "CSV of pandas": lambda: saved(FRAME.to_csv, "r.csv"),
    "CSV with semicolons and a title": lambda: "Graphs\n" + FRAME.map(json.dumps).to_csv(sep=";", index=False),
    "a DataFrame": lambda: FRAME,
    "tuples with arrays": lambda: [
        (question | {"edges": np.array(question["edges"], float)}, np.array(answer)) for question, answer in PAIRS
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_records(form):
    rows = list(Records().reader("train").read(FORMS[form]()))
    assert [(row.question, row.answer) for row in rows] == PAIRS


def test_a_model_takes_one_question_several_or_records_in_any_case():
    reader, (question, answer) = Records(fields=("vertices", "edges")).reader(), PAIRS[0]
    shouted = {key.upper(): value for key, value in question.items()}
    for given in (question, [question], shouted, RECORDS[0], json.dumps(question), [question | {"answer": answer}]):
        assert [row.question for row in reader.read(given)] == [question]
    bare, grid = Records(fields=("",), depth=2).reader(), [[1, 2], [3, 4]]
    for given, count in (
        (grid, 1),
        ([grid], 1),
        (np.array([grid, grid]), 2),
        ({"train": [], "test": [{"input": grid}]}, 1),
    ):
        assert [row.question for row in bare.read(given)] == [grid] * count


def test_nested_mappings_and_lists_of_them_are_fields():
    question = {"items": [{"weight": 3, "ok": True}, {"weight": 4.0, "ok": None}], "limits": {"most": 9}}
    assert fields_of(question) == {"items.weight": ["3", "4"], "items.ok": ["true", ""], "limits.most": "9"}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda one: one["question"].pop("grid"), "lacks the field 'grid'"),
        (lambda one: one["question"]["grid"][1].pop(), "grid is ragged"),
        (lambda one: one["answer"][1].pop(), "the answer is ragged"),
        (lambda one: one.pop("answer"), "there is no answer"),
        (lambda one: one.update(answer=[["-"] * 201] * 201), "past the limit of 40,000"),
    ],
)
def test_a_bad_record_is_named_before_anything_is_learned(spoil, cause):
    records = puzzles(20)
    spoil(records[6])
    enso_command("learn", written(records)).failed_with("line 7", cause)
    assert not Path("rules.safetensors").exists()


def test_a_damaged_line_is_not_dropped():
    Path("r.jsonl").write_text(as_lines(puzzles(20)).replace("]]}\n", "]]\n", 1))
    enso_command("learn", "r.jsonl").failed_with("line 1", "broken JSON")
