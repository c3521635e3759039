"""Runs each kernel once, so that numba's cache is full before the first real solve."""

import sys
import threading

import numpy as np

import enso
from enso.methods.relations.pairs.landscape import Couplings, Landscape
from enso.methods.relations.pairs.search import SearchSettings, draw_hyperparameters, search
from enso.tasks.sudoku.generator import DIFFICULTIES, generate_one
from enso.tasks.sudoku.rules import CLASSIC

print("Compiling the solvers for this machine. It takes a minute.", file=sys.stderr)
puzzle = generate_one(DIFFICULTIES["minimal"], 0, index=0, rules=CLASSIC).puzzle
for name in ("shipped", "general"):
    enso.load(name).solve(puzzle)
enso.load("learned").solve("".join(map(str, puzzle)).replace("0", "."))

none = np.zeros(0, int)
free = Couplings(np.zeros((2, 2)), none, none, np.zeros((0, 2, 2)))
graph, random = Landscape(free, free, np.zeros((0, 2, 2)), np.zeros(0)).graph(), np.random.default_rng(0)
search(graph, draw_hyperparameters(16, random), SearchSettings(steps=1), [0], threading.Event())
