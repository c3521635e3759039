"""Learning from examples: the table, the controls and the scale in docs/learning.md, as lines of JSON.

python benchmarks/learn_rules.py table|controls|scale DATA [SEED...] [SET...]

DATA holds kaggle9m_10k.csv, extreme_1k.csv, problems/sudoku16/top44, and TAcq's sets in examples/. Every answer is
checked here, against the true rules.
"""

import json
import subprocess
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import families
import numpy as np

import enso
from enso.cli.learn import learned_run
from enso.methods.relations.answering import AnswerSettings, as_found
from enso.methods.relations.answers import keeping
from enso.methods.relations.rows.clashes import SCALE, _cover
from enso.methods.relations.rows.evidence import Evidence
from enso.methods.relations.rows.rules import Count, Counts
from enso.system.machine import default_cache_folder
from enso.tasks.sudoku.generator import random_full_grid
from enso.tasks.sudoku.reader import read_text
from enso.tasks.sudoku.rules import from_text

# TAcq's rules (Bessiere, Carbonnel and Himeur), as cells that differ.
REGIONS = [
    [1, 2, 3, 4, 5, 10, 12, 13, 14], [6, 7, 8, 9, 15, 17, 18, 26, 35], [11, 20, 21, 22, 23, 31, 32, 33, 42],
    [16, 24, 25, 27, 34, 36, 43, 44, 45], [19, 28, 29, 30, 37, 46, 55, 56, 64], [38, 39, 40, 41, 47, 48, 49, 57, 66],
    [50, 51, 52, 53, 54, 59, 61, 62, 68], [58, 65, 67, 73, 74, 75, 76, 77, 78], [60, 63, 69, 70, 71, 72, 79, 80, 81],
]  # fmt: skip
ABLATIONS = {
    "whole": [],
    "no EMA": ["optim.ema_start=0", "optim.ema_end=0"],
    "frozen target": ["optim.ema_start=1", "optim.ema_end=1"],
    "no predictor": ["model.heads=0"],
}


def differ(cells, symbols, groups):
    return Counts.of(
        cells, symbols, [families.holding(some, [one], symbols, 0, 1) for some in groups for one in range(symbols)]
    )


def true_rules(name):
    grid, days = np.arange(81).reshape(9, 9), np.arange(63).reshape(7, 9)
    return {
        "jigsaw": differ(81, 9, [*grid, *grid.T, *(np.array(REGIONS) - 1)]),
        "roster": differ(63, 15, [*days, *(range(first + 6, first + 12) for first in days[:-1, 0])]),
        "timetable": families.talks(4, 5),
    }.get(name)


@dataclass
class Trial:
    """Symbols count from 1, and 0 is a hidden cell."""

    examples: np.ndarray
    truth: Counts | None
    puzzles: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), int))
    valid: np.ndarray | None = None
    broken: np.ndarray | None = None
    undo: Callable = np.asarray  # back to the order and the symbols of `truth`

    def solved(self, answers, count=None):
        puzzles = self.puzzles[:count]
        return int(
            (
                self.truth.accepts(self.undo(answers)) & ((answers == puzzles) | (puzzles == 0)).all(1) & answers.all(1)
            ).sum()
        )

    def told_apart(self, accepts):
        return round(float(np.concatenate([accepts(self.valid), ~accepts(self.broken)]).mean()), 4)


def grids(path, side, part="puzzle"):
    return np.stack([from_text(getattr(entry, part)) for entry in read_text(path.read_text(), side)]).astype(int)


def kaggle(data, count, noise, seed):
    random = np.random.default_rng([seed, count])
    rows, order, names = (
        grids(data / "kaggle9m_10k.csv", 9, "solution")[:count],
        random.permutation(81),
        random.permutation(9) + 1,
    )
    rows = (rows - 1 + random.integers(1, 9, rows.shape) * (random.random(rows.shape) < noise)) % 9 + 1
    names, hard = np.append(0, names), grids(data / "extreme_1k.csv", 9)[200:]
    examples = names[rows * (random.random(rows.shape) < 0.5)][:, order]
    return Trial(
        examples, families.sudoku(9), names[hard][:, order], undo=lambda rows: names.argsort()[rows][:, order.argsort()]
    )


def full_grids(box, count, seed):
    random = np.random.default_rng(seed)
    return np.stack([random_full_grid(box, box, random) for _ in range(count)]).astype(int)


def tacq(data, name, count, seed):
    examples, valid, broken = (
        np.loadtxt(data / "examples" / name / f"{part}.csv", int, delimiter=",")
        for part in ("examples", "valid", "broken")
    )
    examples, valid, broken = (rows + 1 - examples.min() for rows in (examples, valid, broken))
    random, truth = np.random.default_rng(seed), true_rules(name)
    is_shown = random.random(valid.shape).argsort(1) < valid.shape[1] // 2
    assert truth is None or (truth.accepts(valid).all() and not truth.accepts(broken).any())
    return Trial(
        random.permutation(examples)[:count], truth, (valid * is_shown)[: len(valid) * bool(truth)], valid, broken
    )


@cache
def binairo_rows(kind, count, seed):
    if not (path := default_cache_folder() / f"binairo-{kind}-{count}-{seed}.npy").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, getattr(families, kind)(families.binairo(), count, seed))
    return np.load(path)


def binairo(count, seed):
    examples = np.random.default_rng(seed).permutation(binairo_rows("examples", 2000, 1000))[:count]
    return Trial(examples, families.binairo(), binairo_rows("puzzles", 300, 1001))


def trials(data, seed):
    for count, noise in ((9000, 0), (1000, 0.05), (400, 0.05), (200, 0.05)):
        yield f"kaggle {count}", kaggle(data, count, noise, seed)
    yield (
        "16 x 16 2000",
        Trial(full_grids(4, 2000, seed), families.sudoku(16), grids(data / "problems/sudoku16/top44", 16)),
    )
    for name in ("jigsaw", "roster", "timetable"):
        for count in (1000, 100):
            yield f"{name} {count}", tacq(data, name, count, seed)
    yield "golomb 1000", tacq(data, "golomb", 1000, seed)
    for count in (2000, 300):
        yield f"binairo {count}", binairo(count, seed)


def measure(trial, seed, overrides=(), count=None, seconds=10):
    began = time.perf_counter()
    with learned_run(
        trial.examples, {"blank": 0, "header": None, "columns": None}, seed, is_quiet=True, overrides=overrides
    ) as folder:
        model, found = enso.load(folder.weights), {"learn_seconds": round(time.perf_counter() - began, 1)}
    found |= {
        "rules": len(model.task.learned),
        "is_trusted": not model.engine.verdict.doubts,
        "told_apart_from_examples": round(model.figures["test/told_apart"], 2),
    }

    def as_rows(rows):
        return np.where(rows > 0, rows.astype(str), ".").tolist()

    if trial.valid is not None:
        found["told_apart"] = trial.told_apart(lambda rows: np.array(list(map(bool, model.check(as_rows(rows))))))
    if len(puzzles := trial.puzzles[:count]):
        model.solve(as_rows(0 * puzzles[:1]), steps=2)
        # Doubtful rules may have no solution, and would use the whole budget on every row.
        seconds = seconds if found["is_trusted"] and len(trial.examples) > 100 else 0.05
        for suffix, fallback in (("", None), ("_without_exact", "none")):
            began, results = time.perf_counter(), model.solve(as_rows(puzzles), seconds=seconds, fallback=fallback)
            answers = np.array([model.task.words(one.answer) if one.solved else 0 * puzzles[0] for one in results], int)
            found |= {f"solved{suffix}": trial.solved(answers, count), "of": len(puzzles)}
            found[f"mean_ms{suffix}"] = round(1000 * (time.perf_counter() - began) / len(puzzles), 2)
            found[f"by{suffix}"] = Counter(one.solved_by for one in results if one.solved)
        if trial.truth is families.sudoku(9):
            rows = np.arange(1, 10)[:, None, None] * np.eye(81, dtype=int)  # one candidate each, to follow it back
            moved = trial.undo(rows.swapaxes(0, 1).reshape(-1, 81))
            back = 9 * moved.argmax(1) + moved.max(1) - 1
            own = {
                rule._replace(members=tuple(sorted(back[list(rule.members)].tolist()))) for rule in model.task.learned
            }
            found["are_the_true_rules"] = own == set(trial.truth) and len(model.rules().kinds) == 324
    return found


def by_counting(trial, kind, count, seconds):
    """A pair clashes if it is seen at most `share` as often as by chance. The best share for the test is taken."""
    evidence = Evidence(trial.examples.astype(np.int32), symbols := int(trial.examples.max()))
    held, shape, best = evidence.one_hot(), evidence.seen.shape * 2, {}
    seen, together = (held.T @ held).reshape(shape), evidence.is_known.T @ evidence.is_known
    expected = evidence.shares[:, :, None, None] * together[:, None, :, None] * evidence.shares
    is_possible = np.broadcast_to(~np.eye(evidence.cells, dtype=bool)[:, None, :, None], shape)
    if kind == "cells that never agree":
        seen, expected = (np.einsum("iaja->ij", part)[:, None, :, None] for part in (seen, expected))
        is_possible = is_possible & np.eye(symbols, dtype=bool)[:, None]
    for share in (0, 0.2, 0.3, 0.4, 0.5, 0.6):
        clash = ((seen <= share * expected) & is_possible).reshape(evidence.seen.size, -1)

        def accepts(rows, clash=clash):
            own = Evidence(rows, symbols).one_hot()
            return ~((own @ clash.astype(np.float32)) * own).any(1)

        if trial.valid is not None:
            best["told_apart"] = max(best.get("told_apart", 0), trial.told_apart(accepts))
        else:  # with our sets and our search
            cells = np.arange(len(clash)) // symbols
            odds = (SCALE * np.where(clash, 4, -4) * (cells[:, None] != cells)).astype(np.int8)
            sets = [Count(tuple(one.tolist()), 0, 1) for one in _cover(odds)] if clash.mean() < 0.05 else []
            noise = evidence.noise_under(Counts.of(evidence.cells, symbols, sets))
            problem = Counts.of(evidence.cells, symbols, evidence.tightened(sets, noise)).problem()
            find = AnswerSettings(steps=2**20).finder([0], seconds)
            answers = np.stack([as_found(find(keeping(problem, row - 1))).answer + 1 for row in trial.puzzles[:count]])
            best |= {"solved": max(best.get("solved", 0), trial.solved(answers, count)), "of": count}
    return best


def table(data, seeds, wanted):
    for seed in seeds:
        for name, trial in (one for one in trials(data, seed) if one[0].startswith(wanted or "")):
            yield {"set": name, "seed": seed} | measure(trial, seed)


def controls(data, seeds, wanted):
    wanted = wanted or (
        "kaggle 1000",
        "kaggle 400",
        "jigsaw 100",
        "roster 100",
        "timetable 1000",
        "timetable 100",
        "binairo 2000",
    )
    for seed in seeds:
        for name, trial in (one for one in trials(data, seed) if one[0] in wanted):
            for method, overrides in ABLATIONS.items():
                yield {"set": name, "seed": seed, "method": method} | measure(trial, seed, overrides, 50, 0.05)
            for method in ("cells that never agree", "pairs never seen"):
                yield {"set": name, "seed": seed, "method": method} | by_counting(trial, method, 50, 0.05)


def scale(*_):
    """The whole command, in a process of its own."""
    run = "import enso.cli.main as cli, enso.system.machine as machine; cli.main(); print(machine.peak_memory())"
    for box, count in ((3, 9000), (3, 90000), (5, 2000)):
        with TemporaryDirectory() as folder:
            rows = full_grids(box, count, 0)
            np.savetxt(
                path := f"{folder}/rows.csv",
                rows * (np.random.default_rng(0).random(rows.shape) < (0.5 if box == 3 else 1)),
                "%d",
                ",",
            )
            began, out = time.perf_counter(), f"{folder}/rules.safetensors"
            said = subprocess.run(
                [sys.executable, "-c", run, "learn", path, "--blank", "0", "--out", out],
                capture_output=True,
                check=True,
            )
            seconds, peak = round(time.perf_counter() - began, 1), int(said.stdout.split()[-1]) // 2**20
            is_right = set(enso.load(out).task.learned) == set(families.sudoku(box**2))
            yield {
                "cells": box**4,
                "examples": count,
                "seconds": seconds,
                "peak_mib": peak,
                "are_the_true_rules": is_right,
            }


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # each line says whether its model is trusted
    part, data, *rest = sys.argv[1:]
    seeds, names = [int(one) for one in rest if one.isdigit()], tuple(one for one in rest if not one.isdigit())
    for line in {"table": table, "controls": controls, "scale": scale}[part](Path(data), seeds or [0], names):
        print(json.dumps(line), flush=True)
