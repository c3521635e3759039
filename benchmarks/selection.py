"""Ways of choosing among the same chains, with 95% intervals from a paired bootstrap over boards.

python benchmarks/selection.py SELECTOR_RUN FILE [--offset N] [--mnist-dir FOLDER] [--steps N]
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from enso.data.batches import EvaluationBatches
from enso.data.module import DataSettings, EvaluationSettings, RowData
from enso.data.sources import FileSource, VisualSource
from enso.runs.comparison import wilson_interval
from enso.runs.trained import load_trained

RESAMPLES = 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("file", type=Path)
    parser.add_argument("--offset", type=int, default=0)
    parser.add_argument("--mnist-dir", type=Path)
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()
    trained, where = load_trained(options.checkpoint), {"path": options.file, "offset": options.offset}
    settings, is_visual = (
        replace(trained.sampler, steps=options.steps or trained.sampler.steps),
        trained.model.reads_images,
    )
    source = VisualSource(mix={}, **where) if is_visual else FileSource(**where)
    data = RowData(source, DataSettings(mnist_dir=options.mnist_dir), EvaluationSettings())
    batches = EvaluationBatches(data.everything, data.everything.size, 128, data.handwriting.get("test"))
    matches, blanks = defaultdict(list), []
    for number in range(len(batches)):
        batch = batches[number]
        answers, solutions = (
            settings.solve(trained.model, batch["images" if is_visual else "puzzles"], number),
            batch["solutions"].numpy(),
        )
        best = answers.options[np.arange(len(solutions)), (answers.options == solutions[:, None]).sum(-1).argmax(1)]
        for name, grids in (answers.alternatives | {"best possible": best}).items():
            matches[name].extend(grids == solutions)
        blanks.extend(batch["puzzles"].numpy() == 0)

    count, blank_counts = len(blanks), np.sum(blanks, 1)
    resamples = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    cells = {name: (np.array(found) & blanks).sum(1) for name, found in matches.items()}
    boards = {name: np.all(found, 1).astype(int) for name, found in matches.items()}

    def interval(right: np.ndarray, out_of: np.ndarray) -> str:
        return "{:.2f} to {:.2f}".format(
            *np.percentile(100 * right[resamples].sum(1) / out_of[resamples].sum(1), [2.5, 97.5])
        )

    print(f"{count:,} boards, {settings.chains} chains of {settings.steps} steps\n")
    print("| Choice | Boards, % | Less vote | Blank cells, % | Less vote |\n|---|---|---|---|---|")
    for name in matches:
        low, high = wilson_interval(boards[name].sum(), count)
        print(
            f"| {name} | {100 * boards[name].mean():.2f} ({100 * low:.2f} to {100 * high:.2f})",
            f"| {interval(boards[name] - boards['vote'], np.ones(count))}",
            f"| {100 * cells[name].sum() / blank_counts.sum():.2f} ({interval(cells[name], blank_counts)})",
            f"| {interval(cells[name] - cells['vote'], blank_counts)} |",
        )


if __name__ == "__main__":
    main()
