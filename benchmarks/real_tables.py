"""The rule learner on real tables, beside its controls, as lines of JSON.

python benchmarks/real_tables.py FOLDER [SEED...]

FOLDER holds a folder for each table, with train.csv and test.csv. Each test row is corrupted 20 times in one cell, to
another value of its column, and has a fifth of its cells hidden 5 times. It needs the extra `peers`.
"""

import csv
import json
import sys
import warnings
from collections import Counter
from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

import enso

HIDDEN = "?"
BOOSTINGS = ({"max_depth": 2}, {"max_depth": 4}, {"max_depth": 6, "max_iter": 200})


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


def hide_a_fifth(rows, random):
    return (random.random(rows.shape).argsort(1) < max(1, round(rows.shape[1] / 5))) & (rows != HIDDEN)


def boosted(train):
    """For rows, each cell's chances given the others. A column's trees are chosen on a fifth of the training rows."""
    values, trees, random = [sorted(set(column) - {HIDDEN}) for column in train.T], [], np.random.default_rng(0)

    def features(rows, asked):
        known = [(at, value) for at, own in enumerate(values) if at != asked for value in own]
        return np.column_stack([rows[:, at] == value for at, value in known])

    copies = random.permutation(train).repeat(3, 0)
    shown = np.where(hide_a_fifth(copies, random) & (np.arange(len(copies)) % 3 > 0)[:, None], HIDDEN, copies)
    for at, column in enumerate(copies.T):
        given, labels = features(shown, at)[column != HIDDEN], column[column != HIDDEN]
        cut, tried = 4 * len(labels) // 5, [HistGradientBoostingClassifier(**one, random_state=0) for one in BOOSTINGS]
        best = max(tried, key=lambda one: one.fit(given[:cut], labels[:cut]).score(given[cut:], labels[cut:]))
        trees.append(best.fit(given, labels))
    return values, lambda rows: [one.predict_proba(features(rows, at)) for at, one in enumerate(trees)]


def by_an_outlier_detector(train, test, wrong, values, chances, refused):
    """The most that any flags while it refuses as few test rows. They go by neighbours, or by the trees' surprise."""

    def scores(rows):
        distances = np.sort([((train != row) & (row != HIDDEN)).sum(1) for row in rows])
        surprise = -np.log(
            [
                np.where(column == HIDDEN, 1, (own * (column[:, None] == names)).sum(1) + 1e-9)
                for column, own, names in zip(rows.T, chances(rows), values, strict=True)
            ]
        )
        return [*(distances[:, :count].mean(1) for count in (1, 5, 20)), surprise.max(0), surprise.sum(0)]

    both = zip(scores(test), scores(wrong), strict=True)
    return max((odd > np.sort(usual)[-1 - refused] for usual, odd in both), key=np.mean)


def measure(folder, seed, values, chances):
    train, test, random = rows_of(folder / "train.csv"), rows_of(folder / "test.csv"), np.random.default_rng(0)
    wrong, truth = corrupted(test, values, random), test.repeat(5, 0)
    is_asked = hide_a_fifth(truth, random)
    asked, seen = np.where(is_asked, HIDDEN, truth), set().union(*map(pairs_of, train))
    with warnings.catch_warnings(action="ignore"):
        model = enso.learn(folder / "train.csv", seed=seed)
    answers = {
        "imputed": [model.task.words(one.answer) for one in model.solve(asked.tolist(), seconds=0.1, header=False)],
        "imputed_by_mode": [list(map(commonest, train.T))] * len(asked),
        "imputed_by_neighbours": [by_neighbours(train, row) for row in asked],
        "imputed_by_boosting": np.column_stack(
            [np.array(names)[own.argmax(1)] for names, own in zip(values, chances(asked), strict=True)]
        ),
    }
    accepted = [bool(one) for one in model.check(test.tolist(), header=False)]
    shares = {
        "accepted": accepted,
        "flagged": [not one for one in model.check(wrong.tolist(), header=False)],
        "accepted_by_pairs": [pairs_of(row) <= seen for row in test],
        "flagged_by_pairs": [not pairs_of(row) <= seen for row in wrong],
        "flagged_by_outliers": by_an_outlier_detector(train, test, wrong, values, chances, accepted.count(False)),
        **{name: (np.array(rows, object) == truth)[is_asked] for name, rows in answers.items()},
    }
    figures = {name: round(float(np.mean(flags)), 3) for name, flags in shares.items()}
    return {"set": folder.name, "seed": seed, "rules": len(model.task.learned), **figures, "warns": bool(model.warning)}


def main():
    for folder in sorted(path.parent for path in Path(sys.argv[1]).glob("*/train.csv")):
        trees = boosted(rows_of(folder / "train.csv"))
        for seed in map(int, sys.argv[2:] or [0]):
            print(json.dumps(measure(folder, seed, *trees)), flush=True)


if __name__ == "__main__":
    main()
