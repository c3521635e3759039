"""Grid puzzles from solved ones: the tables and the plot of docs/records.md, from lines of JSON.

python benchmarks/learn_puzzles.py all DATA                           everything, and then `show`
python benchmarks/learn_puzzles.py ours 20 DATA --families Akari      some parts, on some families
python benchmarks/learn_puzzles.py show DATA                          the tables and the plot, from --results

DATA holds FAMILY/{train,test}.jsonl.xz. `ours` runs the whole command, beside any peer. The other parts call its
learner, on all the records that they name. A number is so many examples.
"""

import argparse
import json
import lzma
import statistics
import subprocess
import sys
import time
import tracemalloc
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import learn_pairs
import numpy as np
import puzzle_peers

import enso
from enso.api import Solver
from enso.files.records import fields_of, tokens
from enso.methods.relations.answering import AnswerSettings
from enso.methods.relations.lifted.engine import engine_of
from enso.methods.relations.lifted.folds import FOLDS
from enso.methods.relations.lifted.learned import learn_rules
from enso.methods.relations.lifted.learning import RuleSearch
from enso.methods.relations.lifted.rules import broken_at
from enso.tasks.records import Records

COUNTS = ("5", "10", "20")
PARTS = ("ours", "apart", *COUNTS, "smallest", "wrong", "no counterexamples", "recursive", "scale")
FEW, BASELINE_SECONDS, BASELINE_FAMILIES = 10, 20, 10  # tests for the parts that often use their whole second
SCALES = (20, 200), (10, 32)  # examples, and sides


def records(folder, part):
    with lzma.open(folder / f"{part}.jsonl.xz", "rt") as file:
        return list(map(json.loads, file))


def learned(train, **settings):
    task = Records(fields=tuple(fields_of(train[0]["question"])))
    rules = learn_rules(task, [(one["question"], one["answer"]) for one in train], 0, True)
    return Solver(engine_of(rules, task, AnswerSettings(**settings)))


def scored(model, tests, **how):
    """Each has a second, set-up included."""
    line, times = Counter(of=len(tests), right=0), []
    model.solve([tests[0]["question"]], steps=1, **how)  # which loads the kernels
    for one in tests:
        began = time.perf_counter()
        (result,) = model.solve([one["question"]], seconds=1, **how)
        times.append(time.perf_counter() - began)
        is_right = result.solution == one["answer"]
        line.update(
            right=is_right,
            unique=bool(result.unique),
            unique_right=result.unique is True and result.solution == one["answer"],
        )
        line.update([result.solved_by] * is_right)
    return {**line, "median_ms": round(1000 * statistics.median(times), 1)}


def pieces_of(rules):
    features = [rule.feature for rule in rules]
    pieces = {f"scope {one.scope.shape}" for one in features} | {f"fold {FOLDS[one.fold]}" for one in features}
    pieces |= {f"reader {one.reader.by or one.reader.kind}" for one in features}
    return sorted(pieces | {f"condition {rule.condition.kind}" for rule in rules})


def whole_command(folder):
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        began, out = time.perf_counter(), f"{scratch}/rules.safetensors"
        command = [sys.executable, "-m", "enso", "learn", folder / "train.jsonl.xz", "--unique", "--out", out]
        subprocess.run(command, check=True, capture_output=True)
        return round(time.perf_counter() - began, 1), enso.load(out)


def with_wrong_labels(train):
    """One record in twenty has three cells of its answer changed."""
    random, train = np.random.default_rng(0), json.loads(json.dumps(train))
    for answer in (one["answer"] for one in train[10::20]):
        for row, column in random.integers(np.shape(answer), size=(3, 2)):
            others = sorted({cell for line in answer for cell in line} - {answer[row][column]}, key=str)
            answer[row][column] = others[random.integers(len(others))] if others else answer[row][column]
    return train


def corrupted_labels(search, rules, most):
    """The control: in place of the search's answers, labels with one to three cells changed at random."""
    places, answers = [], []
    for at in search.random.integers(min(len(search.examples), 32), size=8 * most).tolist():
        boards, answer = search._writer(at).boards, search.examples[at].answer.copy()
        cells = search.random.integers(answer.size, size=search.random.integers(1, 4))
        answer.flat[cells] = (
            answer.flat[cells] + search.random.integers(1, max(2, boards.counts[0]), len(cells))
        ) % boards.counts[0]
        if len(places) < most and not any(
            len(broken_at(boards, rule, boards.filled([answer]), boards.counts[0])) for rule in rules
        ):
            places.append(at)
            answers.append(answer)
    return places, answers


def peers(family, ours_ms, tests):
    """Both in one run, each on both cores. CP-SAT gets the better of one worker and two."""
    line = {"ours_ms": ours_ms}
    for workers in (1, 2):
        times, right = [], 0
        for one in tests:
            began = time.perf_counter()
            right += puzzle_peers.solve(family, one["question"], np.shape(one["answer"]), workers) == one["answer"]
            times.append(time.perf_counter() - began)
        line |= {
            "peer_ms": min(line.get("peer_ms", np.inf), round(1000 * statistics.median(times), 1)),
            "peer_right": right,
        }
    return line


def commonest_size(folder):
    shape, count = Counter(np.shape(one["answer"]) for one in records(folder, "train")).most_common(1)[0]
    return count, shape


def recursive(folder, train, tests):
    """The baseline takes rows of one size, so it is trained and tested on the commonest."""
    shape = commonest_size(folder)[1]

    def row(one):
        question = [word for field in fields_of(one["question"]).values() for word in np.ravel(field)]
        return [" ".join(question), " ".join(np.ravel(tokens(one["answer"])))]

    train, tests = ([row(one) for one in some if np.shape(one["answer"]) == shape] for some in (train, tests))
    with TemporaryDirectory() as scratch:
        Path(scratch, "rows.jsonl").write_text(
            "".join(json.dumps({"question": one, "answer": other}) + "\n" for one, other in train)
        )
        overrides = [
            f"data.path={scratch}/rows.jsonl",
            "model=recursive",
            f"task.columns={shape[1]}",
            "data.batch_size=16",
        ]
        model, _ = learn_pairs.trained(
            f"{scratch}/run", [*overrides, *learn_pairs.length_for(BASELINE_SECONDS, overrides)]
        )
    results = model.solve([question.split() for question, _ in tests], header=False) if tests else []
    return {
        "of": len(tests),
        "right": sum(
            (one.solution or "").replace(" ", "") == label.replace(" ", "")
            for one, (_, label) in zip(results, tests, strict=True)
        ),
    }


def scale():
    """Generated Akari: ten times the examples, and a puzzle of ten times the cells. Memory is Python's and NumPy's."""

    def made(count, *sides):
        command = [
            sys.executable,
            Path(__file__).parents[1] / "examples/akari.py",
            "make",
            str(count),
            "--sides",
            *map(str, sides),
        ]
        return list(map(json.loads, subprocess.run(command, check=True, capture_output=True).stdout.splitlines()))

    def measured(work, *given):
        work(*given)
        began = time.perf_counter()
        work(*given)
        seconds = time.perf_counter() - began
        tracemalloc.start()
        work(*given)
        mib = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        return {"seconds": round(seconds, 4), "mib": round(mib, 2)}

    train = made(SCALES[0][1], 6, 10)
    yield from ({"examples": count} | measured(learned, train[:count]) for count in SCALES[0])
    yield from ({"cells": side**2} | measured(learned(train).solve, made(1, side, side)) for side in SCALES[1])


def measure(folder, parts, baseline_families):
    train, tests, family = records(folder, "train"), records(folder, "test"), folder.name
    seconds, model = whole_command(folder) if "ours" in parts else (0, None)
    if model:
        rules = model.engine.weights
        facts = {
            "seconds": seconds,
            "is_warned": bool(model.warning),
            "lines": len(rules.lines()),
            "pieces": pieces_of(rules.rules),
        }
        yield "ours", (ours := scored(model, tests) | facts)
        if family in puzzle_peers.MODELS:
            yield "peers", peers(family, ours["median_ms"], tests)
    if "apart" in parts:
        model = model or learned(train)
        yield "no exact", scored(model, tests[:FEW], fallback="none")
        with patch.object(model.engine, "settings", replace(model.engine.settings, repair=0)):
            yield "chains", scored(model, tests[:FEW], fallback="none", simplify=False)
    sets = {count: train[: int(count)] for count in COUNTS} | {"wrong": with_wrong_labels(train)}
    sets["smallest"] = sorted(train, key=lambda one: np.size(one["answer"]))[:30]
    for part in (part for part in parts if part in sets):
        yield part, scored(learned(sets[part]), tests[: FEW if part in COUNTS[:2] else None])
    if "no counterexamples" in parts:
        with patch.object(RuleSearch, "_counterexamples", corrupted_labels), patch.object(RuleSearch, "_prune"):
            yield "no counterexamples", scored(learned(train), tests[:FEW])
    if "recursive" in parts and family in baseline_families:
        yield "recursive", recursive(folder, train, tests)


def show(lines, sealed, picture):
    from matplotlib import pyplot

    found = defaultdict(dict)
    for line in lines:
        found[line["part"]][line.get("family", str(line))] = line
    ours, columns = found["ours"], [part for part, own in found.items() if any(one.get("of") for one in own.values())]

    def mean(part, families):
        shares = [one["right"] / one["of"] for name, one in found[part].items() if name in families and one["of"]]
        return statistics.mean(shares) if shares else np.nan

    print("| Family | " + " | ".join(columns) + " | Seconds | Lines | Warned |")
    groups = {name: [name] for name in ours} | {"Open": {*ours} - {*sealed}, "Sealed": sealed, "All": ours}
    for name, families in groups.items():
        facts = [ours[name][key] for key in ("seconds", "lines", "is_warned")] if name in ours else []
        print(
            "| "
            + " | ".join(
                [name, *(f"{mean(part, families):.1%}".replace("nan%", "") for part in columns), *map(str, facts)]
            )
            + " |"
        )
    totals, shares = (
        sum(
            (Counter({key: value for key, value in one.items() if isinstance(value, int)}) for one in ours.values()),
            Counter(),
        ),
        {name: mean("ours", [name]) for name in ours},
    )
    print("Right, by search:", {by: totals[by] for by in ("simplification", "langevin", "repair", "exact")})
    print(f"Called unique: {totals['unique']}, of which right: {totals['unique_right']}")
    print("Under 50% and not warned:", [name for name in ours if shares[name] < 0.5 and not ours[name]["is_warned"]])
    print("At 95% or more and warned:", [name for name in ours if shares[name] >= 0.95 and ours[name]["is_warned"]])
    print("Median seconds to learn:", statistics.median(one["seconds"] for one in ours.values()))
    print(
        "Median lines, at 90%:", statistics.median([ours[name]["lines"] for name in ours if shares[name] >= 0.9] or [0])
    )
    print(
        "Families that choose each piece:",
        dict(Counter(piece for one in ours.values() for piece in one["pieces"]).most_common()),
    )
    print(*found["peers"].values(), *found["scale"].values(), sep="\n")
    figure, axis = pyplot.subplots(figsize=(5.5, 3.2), layout="constrained")
    for name in ("Open", "Sealed", "All"):
        axis.plot([*COUNTS, "all"], [100 * mean(part, groups[name]) for part in (*COUNTS, "ours")], "o-", label=name)
    axis.set(xlabel="Solved examples", ylabel="Exact match (%)", ylim=(0, 100))
    axis.legend(frameon=False)
    figure.savefig(picture, dpi=80)


def main():
    parser, here = argparse.ArgumentParser(usage=__doc__), Path(__file__).parent
    parser.add_argument("parts", nargs="+", choices=("all", "show", *PARTS))
    parser.add_argument("data", type=Path)
    parser.add_argument("--families", nargs="+")
    parser.add_argument("--results", type=Path, default=here / "learn_puzzles.jsonl", help="lines are added to it")
    parser.add_argument("--picture", type=Path, default=here.parent / "docs/images/examples.png")
    options = parser.parse_args()
    every, parts = (
        sorted(path.parent.name for path in options.data.glob("*/train.jsonl.xz")),
        PARTS if "all" in options.parts else options.parts,
    )
    by_count = sorted(every, key=lambda name: -commonest_size(options.data / name)[0]) if "recursive" in parts else []

    def lines():
        for family in (options.families or every) * bool({*parts} - {"show", "scale"}):
            for part, line in measure(options.data / family, parts, by_count[:BASELINE_FAMILIES]):
                yield {"family": family, "part": part} | line
        yield from ({"part": "scale"} | line for line in (scale() if "scale" in parts else ()))

    for line in map(json.dumps, lines()):
        with options.results.open("a") as results:
            print(line, file=results)
        print(line, flush=True)
    if {"all", "show"} & {*options.parts}:
        show(list(map(json.loads, options.results.read_text().splitlines())), every[1::4], options.picture)


if __name__ == "__main__":
    main()
