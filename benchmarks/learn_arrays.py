"""Graphs, rosters and lists: the table of docs/records.md, as lines of JSON.

python benchmarks/learn_arrays.py DATA [--sets colouring exams] [--seeds 0] [--examples 10]

DATA holds arrays/SET/ and pairs/exams/. Other sets come from `array_tasks.py`, which also checks the answers.
`large` colours a planted graph of 500 vertices, and one of 5,000.
"""

import argparse
import csv
import json
import lzma
import time
import tracemalloc
import warnings
from collections import Counter
from pathlib import Path

import array_tasks
import numpy as np
import pair_rules

import enso

JUDGED = ("queens", "all_interval", "latin")
GENERATED_TESTS, VERTICES = 20, (500, 5000)


def read(path):
    return list(map(json.loads, path.read_text().splitlines()))


def learned(rows, seed, **reading):
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model = enso.learn(rows, seed=seed, **reading)
    return model, {
        "seconds": round(time.perf_counter() - began, 1),
        "warning": model.warning,
        "rules": model.engine.weights.lines(),
    }


def exams(data, seed):
    with lzma.open(data / "pairs/exams/wide.csv.xz", "rt") as file:
        lines = file.readlines()[:201]
    model, line = learned("".join(lines), seed, question="teacher_*,earliest_*", answer="slot_*")
    questions = [
        row[0].split() for row in list(csv.reader((data / "pairs/exams/test.csv").read_text().splitlines()))[1:]
    ]
    results = model.solve(questions)
    right = sum(
        bool(one.solution and pair_rules.exams(question, one.answer))
        for question, one in zip(questions, results, strict=True)
    )
    return line | {"of": len(questions), "right": right}


def large(seed):
    model, line = learned(array_tasks.records(array_tasks.Colouring, 100, seed), seed)
    for size in (VERTICES[0], *VERTICES):
        random = np.random.default_rng(seed)
        planted, ends = random.integers(3, size=size), random.integers(size, size=(3 * size, 2))
        question = {"vertices": size, "edges": ends[planted[ends[:, 0]] != planted[ends[:, 1]]].tolist()}
        began = time.perf_counter()
        (result,) = model.solve([question], seconds=60)
        seconds = time.perf_counter() - began
        tracemalloc.start()
        model.solve([question], seconds=60)
        is_right = bool(result.solution) and all(result.solution[a] != result.solution[b] for a, b in question["edges"])
        line[size] = {
            "edges": len(question["edges"]),
            "is_right": is_right,
            "by": result.solved_by,
            "seconds": round(seconds, 2),
        }
        line[size]["mib"] = round(tracemalloc.get_traced_memory()[1] / 2**20, 1)
        tracemalloc.stop()
    return line


def measure(data, name, seed, examples):
    if name in ("exams", "large"):
        return exams(data, seed) if name == "exams" else large(seed)
    folder, kind = data / "arrays" / name, array_tasks.TASKS.get(name)
    train = read(folder / "train.jsonl") if folder.exists() else array_tasks.records(kind, examples or 100, 10 + seed)
    model, line = learned(train[:examples], seed)
    if name in JUDGED:
        return line | {
            part: float(np.mean(list(map(bool, model.check(folder / f"{part}.jsonl"))))) for part in ("valid", "broken")
        }
    tests = read(folder / "test.jsonl") if folder.exists() else array_tasks.records(kind, GENERATED_TESTS, 20, True)
    results = model.solve([one["question"] for one in tests], seed=seed)
    right = [
        got
        for got, one in zip(results, tests, strict=True)
        if got.solution and array_tasks.is_right(kind, one["question"], got.solution, one["answer"])
    ]
    return line | {
        "of": len(tests),
        "right": len(right),
        "proved": sum(bool(one.optimal) for one in right),
        "by": Counter(one.solved_by for one in right),
    }


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=[*JUDGED, "exams", *array_tasks.TASKS, "large"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--examples", type=int)
    options = parser.parse_args()
    for name in options.sets:
        for seed in options.seeds:
            line = {"set": name, "seed": seed, "examples": options.examples}
            print(json.dumps(line | measure(options.data, name, seed, options.examples)), flush=True)


if __name__ == "__main__":
    main()
