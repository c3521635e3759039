"""Tables with no rules: two tasks for the recursive baseline, each on one core, and packing at two sizes.

python benchmarks/tables.py sort|six|pack
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from enso.tasks.sudoku.generator import Difficulty, generate
from enso.tasks.sudoku.rules import Rules, to_text

ROWS, UPDATES = 20_000, 2000
PACK = """
import sys, time, pathlib
from enso.data.sources import FileSource
from enso.system.machine import peak_memory
from enso.tasks.table import Table
path, began = pathlib.Path(sys.argv[1]), time.perf_counter()
FileSource(path=path, task=FileSource(path=path).fitted(path.parent, Table())).open(path.parent)
print(f"{time.perf_counter() - began:.1f} s, {peak_memory() / 2**20:.0f} MiB")
"""


def sort(count):
    """Twelve letters out of five."""
    for row in np.random.default_rng(0).integers(97, 102, (count, 12), np.uint8):
        yield row.tobytes().decode(), np.sort(row).tobytes().decode()


def six(count):
    """6 x 6 Sudoku with half its cells given, and all in one shuffled order."""
    rules, order = Rules.standard(2, 3), np.random.default_rng(0).permutation(36)
    for one in generate(count, Difficulty(min_clues=41, max_clues=41).scaled_to(rules), 0, rules):
        yield to_text(one.puzzle[order]).replace("0", "."), to_text(one.solution[order])


def write(path, pairs):
    with path.open("w") as stream:
        stream.write("question,answer\n")
        stream.writelines(f"{question},{answer}\n" for question, answer in pairs)
    return path


def main(name, folder):
    for count in (100_000, 1_000_000) if name == "pack" else ():
        print(f"{count:,} rows:", end=" ", flush=True)
        subprocess.run([sys.executable, "-c", PACK, write(folder / f"{count}.csv", sort(count))], check=True)
    if name != "pack":
        path = write(folder / "pairs.csv", {"sort": sort, "six": six}[name](ROWS))
        overrides = ["task=table", "data=file", f"data.path={path}", "model=recursive", f"trainer.max_steps={UPDATES}"]
        overrides += ["trainer.threads=1", f"data.cache_dir={folder}", f"hydra.run.dir={folder}/run"]
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "enso.train", *overrides], check=True, capture_output=True)
        figures = json.loads((folder / "run/metrics.json").read_text())
        right, count, steps = (figures[f"test/{key}"] for key in ("puzzles_right", "puzzles", "step_budget"))
        print(f"{name}: {right} of {count} in {steps} steps, after {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
