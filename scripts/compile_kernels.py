"""Runs each shipped model once, so that numba's cache is full before the first real solve."""

import sys

import enso
from enso.tasks.sudoku.generator import DIFFICULTIES, generate_one
from enso.tasks.sudoku.rules import CLASSIC

print("Compiling the solvers for this machine. It takes a minute.", file=sys.stderr)
puzzle = generate_one(DIFFICULTIES["minimal"], 0, index=0, rules=CLASSIC).puzzle
for name in ("shipped", "general"):
    enso.load(name).solve(puzzle)
enso.load("learned").solve("".join(map(str, puzzle)).replace("0", "."))
