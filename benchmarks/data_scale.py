"""Packing, opening and loading a CSV in Kaggle's layout, at 0.9M and 9M rows. Needs 3 GB of scratch space.

python benchmarks/data_scale.py [--rows 900000 9000000]
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from enso.data.sources import FileSource
from enso.tasks.sudoku.generator import DIFFICULTIES, generate
from enso.tasks.sudoku.rules import CLASSIC, transform

BLOCK = 50_000
BATCH, BATCHES = 2048, 500


def write_csv(path: Path, rows: int) -> None:
    puzzles, solutions, _ = map(np.stack, zip(*generate(1000, DIFFICULTIES["easy"], 0, CLASSIC), strict=True))
    random = np.random.default_rng(0)
    with path.open("wb") as stream:
        stream.write(b"puzzle,solution\n")
        for start in range(0, rows, BLOCK):
            chosen = random.integers(len(puzzles), size=min(BLOCK, rows - start))
            lines = np.empty((len(chosen), 164), np.uint8)
            lines[:, :81], lines[:, 82:163] = (
                grids + ord("0") for grids in transform(puzzles[chosen], solutions[chosen], random, CLASSIC)
            )
            lines[:, 81], lines[:, 163] = ord(","), ord("\n")
            stream.write(lines.tobytes())


def open_store(path: Path) -> tuple[float, float]:
    """Seconds, and this process's peak memory in MiB."""
    start = time.perf_counter()
    FileSource(path=path).open(path.parent)
    seconds = time.perf_counter() - start
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return seconds, int(peak.split()[1]) / 1024


def loader_rate(path: Path) -> float:
    """Shuffled and augmented puzzles a second, through torch's DataLoader, on one core."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    from torch.utils.data import DataLoader

    from enso.data.batches import TrainingBatches
    from enso.data.module import DataSettings, EvaluationSettings, RowData

    data = RowData(FileSource(path=path), DataSettings(cache_dir=path.parent), EvaluationSettings())
    loader = DataLoader(TrainingBatches(data.split("train"), BATCH, 0, True), batch_size=None, sampler=range(BATCHES))
    start = time.perf_counter()
    return sum(len(batch["puzzles"]) for batch in loader) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[900_000, 9_000_000])
    fresh_processes = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    for rows in parser.parse_args().rows:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sudoku.csv")
            write_csv(path, rows)
            (packing, peak), (opening, _) = (fresh_processes.submit(open_store, path).result() for _ in range(2))
            rate = fresh_processes.submit(loader_rate, path).result()
            print(
                f"{rows:,} rows, {path.stat().st_size / 1e9:.2f} GB: packed in {packing:.1f} s and {peak:.0f} MiB,",
                end=" ",
            )
            print(f"opened again in {1000 * opening:.1f} ms, loaded at {rate:,.0f} puzzles/s")
    fresh_processes.shutdown()


if __name__ == "__main__":
    main()
