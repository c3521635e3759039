"""Questions and answers: the tables and the plot of docs/pairs.md, from lines of JSON.

python benchmarks/learn_pairs.py all DATA                        everything, which takes hours
python benchmarks/learn_pairs.py run DATA --seeds 0 --sets sums  some of it; --method chooses a control
python benchmarks/learn_pairs.py tune DATA --sets stars maze     the baseline's settings, on held-out training rows
python benchmarks/learn_pairs.py step DATA                       the kernel against torch
python benchmarks/learn_pairs.py scale DATA                      ten times the rows
python benchmarks/learn_pairs.py show DATA                       the tables and the plot, from --results

DATA holds pairs/SET/{train.csv.xz,test*.csv}, maze_hard/, kaggle9m_10k.csv and extreme_1k.csv.
`pair_rules.py` checks every answer to those, and `pair_tasks.py` generates and checks the other sets.
"""

import argparse
import csv
import json
import lzma
import resource
import subprocess
import sys
import time
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pair_rules
import pair_tasks

import enso
from enso.runs.folder import read_curves

SETS = ("colouring", "sums", "sorting", "futoshiki", "jigsaw", "stars", "kakurasu", "maze", "sudoku", "maze_hard")
SETS += ("padded_graphs", "exams", *pair_tasks.TASKS)
GENERATED_ROWS, GENERATED_QUESTIONS = 10_000, 200
BUDGETS = (1, 4, 16, 64, 256, 1024, 4096)
# What ours takes, or more.
BASELINE_SECONDS = dict.fromkeys(SETS, 40) | {"maze": 100, "maze_hard": 300, "seating": 60, "roster": 120}
SCRATCH = TemporaryDirectory()
TUNING_SECONDS, UNTUNED = 50, ["model.width=48", "model.episode=4", "data.batch_size=32"]
METHODS = {
    "ours": ["model=relations"],
    "no couplings": ["model=relations", "model.heads=0"],
    "no contrast": ["model=relations", "model.contrast_rounds=0"],
    "no EMA": ["model=relations", "optim.ema_start=0", "optim.ema_end=0"],
    "1,000 rows": ["model=relations", "data.limit=1000"],
    "2% wrong labels": ["model=relations"],
    "recursive": ["model=recursive"],
    "recursive, ten times": ["model=recursive"],
}
TRIED = {  # for the baseline, each beside the best of those above it
    "model.episode": (8, 2),
    "model.thoughts": (1, 3),
    "model.width": (32, 64),
    "optim.lr": (0.008, 0.03),
    "data.batch_size": (16, 64),
    "model.layers": (2,),
    "model.attention_heads": (4,),
    "model.expansion": (1, 4),
    "model.cycles": (2,),
    "model.stablemax": (True,),
}


def cells(text):
    return text.split() if " " in text else list(text)


def files_of(data, name):
    """The overrides that name the training rows, and each test's pairs."""
    if name in pair_tasks.TASKS:
        path = Path(SCRATCH.name, f"{name}.csv")
        path.write_text("\n".join(map(",".join, [["question", "answer"], *pair_tasks.rows(name, GENERATED_ROWS, 10)])))
        return [f"data.path={path}"], {name: pair_tasks.rows(name, GENERATED_QUESTIONS, 11)}
    if name == "sudoku":
        rows = list(csv.reader((data / "extreme_1k.csv").read_text().splitlines()))[201:]
        return [f"data.path={data}/kaggle9m_10k.csv", "data.limit=9000", "data.blank=0"], {name: rows}
    if name == "maze_hard":
        parts = (np.load(data / name / f"test/all__{part}.npy").astype(str) for part in ("inputs", "labels"))
        return [f"data.path={data}/{name}/train"], {name: [list(map("".join, row)) for row in zip(*parts, strict=True)]}
    tests = sorted((data / "pairs" / name).glob("test*.csv"))
    return [f"data.path={data}/pairs/{name}/train.csv.xz"], {
        name + path.stem[4:].replace("_", ", "): list(csv.reader(path.read_text().splitlines()))[1:] for path in tests
    }


def with_wrong_labels(source, folder):
    """In a copy of the rows, 1% of the labels are another row's, and 1% have a cell of another row's."""
    path, random = Path(source[0].removeprefix("data.path=")), np.random.default_rng(0)
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt") as file:
        rows = list(csv.reader(file))[1:]
    lines = ["question,answer"]
    for row, other, draw in zip(
        rows, random.integers(len(rows), size=len(rows)), random.random(len(rows)), strict=True
    ):
        label, stranger = cells(row[1]), cells(rows[other][1])
        unlike = np.flatnonzero(np.array(label) != stranger)
        for at in unlike if draw < 0.01 else random.permutation(unlike)[: int(draw < 0.02)]:
            label[at] = stranger[at]
        lines.append(f"{' '.join(cells(row[0]))},{' '.join(label)}")
    Path(folder, "rows.csv").write_text("\n".join(lines))
    return [f"data.path={folder}/rows.csv", *source[1:]]


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def trained(folder, overrides):
    """The model, and the processor's seconds, the clock's and the MiB that the whole command took."""
    began, clock = processor_seconds(), time.perf_counter()
    command = [sys.executable, "-m", "enso.train", "task=table", "data=file", *overrides]
    subprocess.run(
        [*command, f"hydra.run.dir={folder}", f"data.cache_dir={folder}/cache"], check=True, capture_output=True
    )
    spent = {
        "train_seconds": round(processor_seconds() - began),
        "clock_seconds": round(time.perf_counter() - clock),
        "peak_mib": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024,
    }
    with warnings.catch_warnings(action="ignore"):
        return enso.load(folder), spent


def length_for(seconds, overrides):
    """The overrides with which a run's updates take about so long."""
    with TemporaryDirectory() as folder:
        trained(folder, [*overrides, "trainer.max_steps=40", "eval.val_puzzles=1", "eval.test_puzzles=1"])
        (*_, speed) = (
            row["train/updates_per_second"] for row in read_curves(Path(folder, "metrics.csv")) if "train/lr" in row
        )
    return [f"trainer.{key}={round(seconds * speed)}" for key in ("max_steps", "val_check_interval")]


def told_apart(model, pairs, is_right):
    """Right pairs, and each with one cell changed so that it is wrong."""
    random, symbols, wrong = np.random.default_rng(0), sorted({one for _, answer in pairs for one in answer}), []
    for question, answer in pairs:
        changed = answer
        while is_right(question, changed):
            changed = list(answer)
            changed[random.integers(len(answer))] = str(random.choice(symbols))
        wrong.append((question, changed))
    checks = model.check([{"question": " ".join(one), "answer": " ".join(other)} for one, other in pairs + wrong])
    return round(float(np.mean([bool(check) == (at < len(pairs)) for at, check in enumerate(checks)])), 4)


def answers_to(model, pairs, **budget):
    results = model.solve([question for question, _ in pairs], header=False, **budget)
    return [list(model.task.words(one.answer[: model.task.answer_cells])) for one in results]


def count_right(pairs, answers, is_right):
    return sum(bool(is_right(question, answer)) for (question, _), answer in zip(pairs, answers, strict=True))


def share_right(model, pairs, is_right, **budget):
    return round(count_right(pairs, answers_to(model, pairs, **budget), is_right) / len(pairs), 3)


def searches_apart(model, pairs, is_right):
    """Which search gave each answer and how soon, and what is right with fewer searches, on up to 200 questions."""
    pairs, times, results = pairs[:200], [], []
    for question, _ in pairs:
        began = time.perf_counter()
        results += model.solve([" ".join(question)], header=False, seconds=1)
        times.append(time.perf_counter() - began)
    line = {"by": Counter(one.solved_by for one in results), "median_ms": round(1000 * np.median(times), 1)}
    line["no_exact"] = share_right(model, pairs, is_right, seconds=1, fallback="none")
    with patch.object(model.engine, "settings", replace(model.engine.settings, repair=0)):
        return line | {
            "chains_alone": share_right(model, pairs[:50], is_right, seconds=1, fallback="none", simplify=False)
        }


def tune_baseline(data, names, seconds, more):
    """One setting at a time, scored on the last 500 training rows of each set, which the runs do not train on."""

    held_out = {}
    for name in names:
        with lzma.open(data / "pairs" / name / "train.csv.xz", "rt") as file:
            rows = list(csv.reader(file))[1:]
        pairs = [(cells(row[0]), cells(row[1])) for row in rows[-min(500, len(rows) // 2) :]]
        held_out[name] = pairs, [*files_of(data, name)[0], f"data.limit={len(rows) - len(pairs)}"]

    def score(setting):
        shares = []
        for name, (pairs, source) in held_out.items():
            overrides = [*source, "model=recursive", *UNTUNED, *setting]
            with TemporaryDirectory() as folder:
                model, _ = trained(folder, [*overrides, *length_for(seconds, overrides), *more])
            shares.append(share_right(model, pairs, getattr(pair_rules, name), steps=16))
        return {"method": "tune", "setting": setting, "shares": dict(zip(names, shares, strict=True))}

    yield (best := score([]))
    for key, values in TRIED.items():
        tried = [score([*best["setting"], f"{key}={value}"]) for value in values]
        yield from tried
        best = max(best, *tried, key=lambda line: sum(line["shares"].values()))


def measure(data, name, seed, method, more=()):
    source, tests = files_of(data, name)
    is_right = pair_tasks.checker(name) if name in pair_tasks.TASKS else getattr(pair_rules, name)
    is_ours = "model=relations" in METHODS[method]
    if not is_ours:
        more = [
            *length_for(BASELINE_SECONDS[name] * (10 if "ten" in method else 1), [*source, *METHODS[method], *more]),
            *more,
        ]
    with TemporaryDirectory() as folder:
        source = with_wrong_labels(source, folder) if "wrong" in method else source
        model, spent = trained(f"{folder}/run", [*source, *METHODS[method], f"seed={seed}", *more])
    for test, rows in tests.items():
        pairs = [(cells(row[0]), cells(row[1])) for row in rows]
        line = {"set": test, "seed": seed, "method": method, **spent, "of": len(pairs)}
        budget = {"seconds": 1} if is_ours and method != "no couplings" else {"steps": 64 if is_ours else 16}
        answers, some = answers_to(model, pairs, **budget), pairs[:100]
        line["right"] = count_right(pairs, answers, is_right)
        line["as_labelled"] = sum(answer == label for answer, (_, label) in zip(answers, pairs, strict=True))
        line["by_steps"] = {
            steps: share_right(model, some, is_right, steps=steps) for steps in BUDGETS[: 7 if is_ours else 4]
        }
        if method == "ours":
            line |= searches_apart(model, pairs, is_right)
        yield line | (
            {"told_apart": told_apart(model, pairs[:200], is_right), "warning": model.warning} if is_ours else {}
        )


def step_ratio(data, name, more):
    """One step of 8 chains on each of 32 questions, on one core. Torch takes the questions together."""
    import torch

    from enso.search.chains import ChainBatch
    from enso.search.layout import lay_out, reduce_problem
    from enso.search.twin import search_in_torch

    source, tests = files_of(data, name)
    with TemporaryDirectory() as folder:
        loaded, _ = trained(folder, [*source, *METHODS["ours"], *more])
    questions = [" ".join(cells(row[0])) for row in next(iter(tests.values()))[:32]]
    problems, search = [reduce_problem(loaded.problem(one)) for one in questions], loaded.engine.settings.search(4)
    torch.set_num_threads(1)
    ours = [ChainBatch(search, lay_out(one), [0], enough=9, of=one) for one in problems]
    ours[0].advance(1)
    times = [time.perf_counter()]
    for chains in ours:
        chains.advance(256)
    times.append(time.perf_counter())
    search_in_torch(search, problems, 0, torch.device("cpu"), False)
    ratio = (time.perf_counter() - times[1]) / 4 / ((times[1] - times[0]) / 256)
    return {"set": name, "method": "step", "times_as_fast": round(ratio, 1)}


def scale(more):
    """Sorting, from 20,000 rows and from ten times as many."""
    with TemporaryDirectory() as folder:
        letters = np.random.default_rng(0).choice(list("abcde"), (200_000, 12))
        Path(folder, "rows.csv").write_text(
            "question,answer\n" + "".join(f"{''.join(row)},{''.join(sorted(row))}\n" for row in letters)
        )
        for rows in (20_000, 200_000):
            name, source = f"sorting, {rows:,} rows", [f"data.path={folder}/rows.csv", f"data.limit={rows}"]
            model, spent = trained(f"{folder}/{rows}", [*source, *METHODS["ours"], *more])
            held_out = {key: round(model.figures[f"test/{key}"], 3) for key in ("puzzles", "puzzle_acc", "cell_acc")}
            yield {"set": name, "method": "scale", **spent, **held_out, "warning": model.warning}


def show(lines, picture):
    from matplotlib import pyplot

    runs = defaultdict(lambda: defaultdict(list))
    for line in (line for line in lines if "right" in line):
        runs[line["set"]][line["method"]].append(line)
    print("| Test | Questions | Training | Told apart | No exact | Chains alone | " + " | ".join(METHODS) + " |")
    drawn = [name for name in runs if name not in pair_tasks.TASKS and "recursive" in runs[name]] or list(runs)
    figure, axes = pyplot.subplots(
        2, len(drawn) // 2 + 1, figsize=(12, 4.6), sharex=True, sharey=True, layout="constrained", squeeze=False
    )
    for name, by_method in runs.items():
        worst = {method: min(some, key=lambda line: line["right"]) for method, some in by_method.items()}
        ours = by_method["ours"]
        parts = [
            name,
            ours[0]["of"],
            f"{max(one['train_seconds'] for one in ours)} s",
            *(f"{min(one[key] for one in ours):.1%}" for key in ("told_apart", "no_exact", "chains_alone")),
        ]
        parts += [f"{worst[one]['right'] / worst[one]['of']:.1%}" if one in worst else "" for one in METHODS]
        print("| " + " | ".join(map(str, parts)) + " |")
        if name not in drawn:
            continue
        axis = axes.flat[drawn.index(name)]
        for method, colour in (("ours", "C0"), ("recursive", "C1"), ("recursive, ten times", "C3")):
            if curve := worst.get(method, {}).get("by_steps"):
                axis.semilogx(
                    list(map(int, curve)),
                    [100 * share for share in curve.values()],
                    "o-",
                    color=colour,
                    ms=3,
                    label=method,
                )
        axis.set(title=name, ylim=(0, 103))
    for axis in axes.flat[len(drawn) :]:
        axis.remove()
    handles = {line.get_label(): line for axis in axes.flat for line in axis.lines}
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel("Steps")
    figure.supylabel("Right answers (%)")
    figure.savefig(picture, dpi=80)


def main():
    parser, here = argparse.ArgumentParser(usage=__doc__), Path(__file__).parent
    parser.add_argument("part", choices=("all", "run", "tune", "step", "scale", "show"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--method", choices=METHODS, default="ours")
    parser.add_argument("--overrides", nargs="+", default=[], help="for every training run")
    parser.add_argument("--results", type=Path, default=here / "learn_pairs.jsonl", help="lines are added to it")
    parser.add_argument("--picture", type=Path, default=here.parent / "docs/images/steps.png")
    options = parser.parse_args()
    data, more, is_all = options.data.resolve(), options.overrides, options.part == "all"

    def lines():
        for method in METHODS if is_all else [options.method] * (options.part == "run"):
            for seed in options.seeds if method == "ours" else options.seeds[:1]:
                for name in (one for one in options.sets if one != "maze_hard" or "wrong" not in method):
                    yield from measure(data, name, seed, method, more)
        if options.part == "tune":
            yield from tune_baseline(data, options.sets, TUNING_SECONDS, more)
        if is_all or options.part == "step":
            yield from (step_ratio(data, name, more) for name in options.sets)
        if is_all or options.part == "scale":
            yield from scale(more)

    for line in map(json.dumps, lines()):
        with options.results.open("a") as results:
            print(line, file=results)
        print(line, flush=True)
    if is_all or options.part == "show":
        show(list(map(json.loads, options.results.read_text().splitlines())), options.picture)


if __name__ == "__main__":
    main()
