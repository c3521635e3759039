"""Packing a table of pairs, at two sizes.

python benchmarks/tables.py [ROWS...]
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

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


def write(path, pairs):
    with path.open("w") as stream:
        stream.write("question,answer\n")
        stream.writelines(f"{question},{answer}\n" for question, answer in pairs)
    return path


def main():
    with TemporaryDirectory() as scratch:
        for count in map(int, sys.argv[1:] or [100_000, 1_000_000]):
            print(f"{count:,} rows:", end=" ", flush=True)
            subprocess.run([sys.executable, "-c", PACK, write(Path(scratch, f"{count}.csv"), sort(count))], check=True)


if __name__ == "__main__":
    main()
