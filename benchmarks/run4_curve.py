"""Trains the first epochs of `run4` on its full schedule, and sets its oracle figures beside the published ones.

One call is one piece of under ten minutes. Call it again with the same FOLDER to go on.
`FOLDER/run4_curve.md` and `.json` hold the figures so far.
"""

import argparse
import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from dotenv import load_dotenv
from lightning import Callback

import enso.train
from enso.cli.hydra_app import quoted
from enso.data.sources import SOURCES, FileSource
from enso.data.store import Blocks, PackedStore, cached_store
from enso.system.machine import usable_cores
from enso.system.signals import STOPPED_STATUS
from enso.system.writing import write_json, write_text
from enso.tasks.sudoku.generator import GENERATOR_VERSION, generate_with_clues
from enso.tasks.sudoku.rules import CLASSIC, Grids

# Oracle cells and puzzles after each epoch, from training-log.md of MVPandey/Enso.
PUBLISHED = {0: (0.648, 0.002), 5: (0.950, 0.631), 10: (0.967, 0.759), 19: (0.976, 0.825)}
FIGURES = ("oracle_cell_acc", "oracle_puzzle_acc", "random_latent_cell_acc", "puzzle_acc")
LIGHT = ["eval.val_puzzles=64", "eval.oracle_puzzles=10000", "eval.batch_size=64", "trainer.num_sanity_val_steps=0"]
BLOCK, TOLERANCE = 2**14, 0.03


@SOURCES.register("like_a_sample")
@dataclass(frozen=True, kw_only=True)
class LikeASample(FileSource):
    """Generates `limit` puzzles. Each has as many clues as a random row of the file."""

    def open(self, cache: Path) -> PackedStore:
        sample = super().open(cache)
        clues = np.count_nonzero(sample.gather(np.arange(len(sample)))[0], axis=1)
        wanted = np.random.default_rng(0).choice(clues, self.limit)

        def block(first: int) -> tuple[Grids, Grids]:
            return generate_with_clues(wanted[first : first + BLOCK], first, CLASSIC)

        def blocks(_: dict[str, Any]) -> Blocks:
            print(f"There is no Kaggle account, so {self.limit:,} rows are generated, with the sample's clue counts.")
            with ThreadPoolExecutor(usable_cores()) as pool:
                yield from pool.map(block, range(0, len(wanted), BLOCK))

        identity = {"like": sample.header["fingerprint"], "rows": self.limit, "generator": GENERATOR_VERSION}
        return cached_store(cache, identity, [], blocks, CLASSIC.digits)


def choose_data(data: Path, count: int) -> tuple[str, list[str]]:
    """The rows in words, and their overrides: Kaggle's if they can be had, and else generated ones."""
    load_dotenv(Path.cwd() / ".env")
    if (data / "sudoku.csv").exists():
        return "Kaggle's rows", [f"data.path={quoted(data / 'sudoku.csv')}"]
    account = Path(os.environ.get("KAGGLE_CONFIG_DIR", "~/.kaggle"), "kaggle.json").expanduser()
    if account.exists() or os.environ.get("KAGGLE_API_TOKEN") or os.environ.get("KAGGLE_KEY"):
        return "Kaggle's rows", []
    sample = ["data=file", f"data.path={quoted(data / 'kaggle9m_10k.csv')}"]
    return "generated rows, and not Kaggle's", [*sample, "data.name=like_a_sample", f"data.limit={count}"]


def as_table(results: dict[str, Any]) -> str:
    lines = [
        f"run4 on {results['rows']}.",
        "",
        "| After epoch | Oracle cells | Oracle puzzles | Cells from a random latent | Solved | Published cells | "
        "Published puzzles | Cells within three points |",
        "|---" * 8 + "|",
    ]
    for epoch, ours in sorted((int(epoch), ours) for epoch, ours in results["epochs"].items()):
        cells = [f"{ours[name]:.1%}" for name in FIGURES] + [""] * 3
        if published := PUBLISHED.get(epoch):
            is_near = abs(ours["oracle_cell_acc"] - published[0]) <= TOLERANCE
            cells[-3:] = [*(f"{share:.1%}" for share in published), "yes" if is_near else "NO"]
        lines.append(f"| {epoch} | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def read_results(path: Path, rows: str) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {"rows": rows, "epochs": {}}


class Piece(Callback):
    """Records each epoch. It stops the run, which saves itself, after the last epoch or at the deadline."""

    def __init__(self, path: str, rows: str, last_epoch: int, deadline: float) -> None:
        self.path, self.rows, self.last_epoch, self.deadline = Path(path), rows, last_epoch, deadline

    def on_train_batch_end(self, *_: object, **__: object) -> None:
        if time.time() > self.deadline:
            signal.raise_signal(signal.SIGTERM)

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        results, epoch = read_results(self.path, self.rows), round(module.schedule.epoch(trainer.global_step)) - 1
        results["epochs"][str(epoch)] = {name: module.figures[f"val/{name}"] for name in FIGURES}
        if trainer.is_global_zero:
            write_json(self.path, results)
            write_text(self.path.with_suffix(".md"), as_table(results))
            print(as_table(results), flush=True)
        if epoch >= self.last_epoch:
            self.deadline = 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("data", type=Path, help="a folder with kaggle9m_10k.csv, or with Kaggle's whole sudoku.csv")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seconds", type=float, default=500, help="after which the piece saves and ends")
    parser.add_argument("--last-epoch", type=int, default=5)
    parser.add_argument("--rows", type=int, default=9_000_000, help="to generate; eight ninths are trained on")
    options = parser.parse_intermixed_args()
    deadline, path = time.time() + options.seconds, options.folder / "run4_curve.json"
    rows, data = choose_data(options.data, options.rows)
    if str(options.last_epoch) not in read_results(path, rows)["epochs"]:
        piece = {"_target_": f"{__name__}.Piece", "path": quoted(path), "rows": quoted(rows)}
        piece |= {"last_epoch": options.last_epoch, "deadline": deadline}
        command = ["+experiment=run4", *data, *LIGHT, "trainer.checkpoint_every_n_steps=2000", *options.overrides]
        command += [f"+callbacks.piece.{key}={value}" for key, value in piece.items()]
        with mock.patch.object(sys, "argv", ["enso.train", *command, f"hydra.run.dir={options.folder}/run4_curve"]):
            try:
                enso.train.main()
            except SystemExit as stop:
                if stop.code != STOPPED_STATUS:
                    raise
    is_done = str(options.last_epoch) in (results := read_results(path, rows))["epochs"]
    print(as_table(results) + ("\nThe curve is complete." if is_done else "\nRun the same command again to go on."))


if __name__ == "__main__":
    main()
