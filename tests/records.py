"""Records for the tests, from the example's generator and from plain rules."""

import importlib.util
import json
import random
from pathlib import Path

import numpy as np

from tests.commands import ROOT
from tests.shortcuts import once_for_all

_spec = importlib.util.spec_from_file_location("akari", ROOT / "examples/akari.py")
_spec.loader.exec_module(akari := importlib.util.module_from_spec(_spec))
COLOURS, SUBJECTS, DAYS = ["red", "green", "blue"], ["Art", "Maths", "Music", "Physics", "Sport"], ["Mon", "Tue", "Wed"]


def puzzles(count=90, least=5, most=8, seed=0):
    chance = random.Random(seed)
    return once_for_all(
        f"akari {count} {least} {most} {seed}", lambda: [akari.record(chance, least, most) for _ in range(count)]
    )


def graphs(count=90, sizes=(6, 12), seed=0, first=0):
    made, generator = [], np.random.default_rng(seed)
    for size in generator.integers(*sizes, count, endpoint=True).tolist():
        colours, ends = generator.integers(3, size=size), generator.integers(size, size=(3 * size, 2))
        edges = ends[colours[ends[:, 0]] != colours[ends[:, 1]]] + first
        made.append(
            {"question": {"vertices": size, "edges": edges.tolist()}, "answer": [COLOURS[at] for at in colours]}
        )
    return made


def is_coloured(question, answer, first=0):
    return len(answer) == question["vertices"] and all(
        answer[a - first] != answer[b - first] for a, b in question["edges"]
    )


def timetables(count=120, subjects=SUBJECTS, seed=0):
    """A wide table. A teacher's subjects are on different days."""
    generator, lines = np.random.default_rng(seed), []
    while len(lines) < count:
        teachers, days = (generator.choice(words, len(subjects)) for words in (["Ann", "Bo", "Cy"], DAYS))
        if len(set(zip(teachers, days, strict=True))) == len(subjects):
            lines.append(",".join([*teachers, *days]))
    return "\n".join([",".join(f"{field}_{name}" for field in ("teacher", "day") for name in subjects), *lines, ""])


def as_lines(records):
    return "".join(f"{json.dumps(one)}\n" for one in records)


def written(records, name="records.jsonl"):
    Path(name).write_text(as_lines(records))
    return Path(name)
