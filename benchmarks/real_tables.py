"""The rule learner on real tables, beside its controls, as lines of JSON.

python benchmarks/real_tables.py FOLDER [SEED...]

FOLDER holds a folder for each table, with train.csv and test.csv. Each test row is corrupted 20 times in one cell, to
another value of its column, and has a fifth of its cells hidden 5 times.
"""

import csv
import json
import sys
import warnings
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np

import enso

HIDDEN = "?"


def rows_of(path):
    return np.array(list(csv.reader(path.read_text().splitlines()))[1:], object)


def corrupted(rows, values, random):
    rows = rows.repeat(20, 0)
    for row in rows:
        cell = random.choice([at for at, own in enumerate(values) if row[at] != HIDDEN and len(own) > 1])
        row[cell] = random.choice([value for value in values[cell] if value != row[cell]])
    return rows


def pairs_of(row):
    return set(combinations([(at, value) for at, value in enumerate(row) if value != HIDDEN], 2))


def commonest(column):
    return Counter(column[column != HIDDEN]).most_common(1)[0][0]


def by_neighbours(train, row):
    nearest = train[np.argsort(-((train == row) & (row != HIDDEN)).sum(1), kind="stable")]
    return [commonest(column[column != HIDDEN][:5]) for column in nearest.T]


def measure(folder, seed):
    train, test, random = rows_of(folder / "train.csv"), rows_of(folder / "test.csv"), np.random.default_rng(0)
    wrong = corrupted(test, [sorted(set(column) - {HIDDEN}) for column in train.T], random)
    truth = test.repeat(5, 0)
    is_asked = (random.random(truth.shape).argsort(1) < max(1, round(truth.shape[1] / 5))) & (truth != HIDDEN)
    asked, seen = np.where(is_asked, HIDDEN, truth), set().union(*map(pairs_of, train))
    with warnings.catch_warnings(action="ignore"):
        model = enso.learn(folder / "train.csv", seed=seed)
    answers = {
        "imputed": [model.task.words(one.answer) for one in model.solve(asked.tolist(), seconds=0.1, header=False)],
        "imputed_by_mode": [list(map(commonest, train.T))] * len(asked),
        "imputed_by_neighbours": [by_neighbours(train, row) for row in asked],
    }
    shares = {
        "accepted": [bool(one) for one in model.check(test.tolist(), header=False)],
        "flagged": [not one for one in model.check(wrong.tolist(), header=False)],
        "accepted_by_pairs": [pairs_of(row) <= seen for row in test],
        "flagged_by_pairs": [not pairs_of(row) <= seen for row in wrong],
        **{name: (np.array(rows, object) == truth)[is_asked] for name, rows in answers.items()},
    }
    figures = {name: round(float(np.mean(flags)), 3) for name, flags in shares.items()}
    return {"set": folder.name, "seed": seed, "rules": len(model.task.learned), **figures, "warns": bool(model.warning)}


def main():
    for folder in sorted(path.parent for path in Path(sys.argv[1]).glob("*/train.csv")):
        for seed in map(int, sys.argv[2:] or [0]):
            print(json.dumps(measure(folder, seed)), flush=True)


if __name__ == "__main__":
    main()
