"""`enso solve` on one easy puzzle, as a whole process, after a first run has filled numba's cache."""

import statistics
import subprocess
import sys
import time

from enso.tasks.sudoku.generator import DIFFICULTIES, generate_one
from enso.tasks.sudoku.rules import CLASSIC, to_text

ROUNDS = 8


def median_seconds(*arguments: str) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main() -> None:
    solving = median_seconds(
        "-m", "enso", "solve", to_text(generate_one(DIFFICULTIES["easy"], 0, index=0, rules=CLASSIC).puzzle)
    )
    importing = median_seconds("-c", "import numba")
    print(
        f"enso solve: {solving:.2f} s, {solving / importing:.1f} times as long as importing numba ({importing:.2f} s)"
    )


if __name__ == "__main__":
    main()
