"""Runs each kernel once, so that numba's cache is full before the first real solve."""

import sys
from dataclasses import replace

import numpy as np
import torch

import enso
from enso.api import Solver
from enso.data.conversion import check_block
from enso.methods.relations.lifted.engine import engine_of
from enso.methods.relations.lifted.folds import LONGEST_RUN
from enso.methods.relations.lifted.learned import learn_rules
from enso.methods.relations.lifted.readers import Reader
from enso.methods.relations.lifted.rules import Condition, Feature, Rule
from enso.methods.relations.lifted.scopes import Scope
from enso.methods.relations.pairs.couplings import Couplings
from enso.methods.relations.pairs.half_spaces import gradient_of
from enso.methods.relations.pairs.nogoods import fit_nogoods
from enso.methods.relations.pairs.sums import in_whole_units
from enso.methods.relations.rows.reading import read_rules
from enso.search.driver import compile_search
from enso.tasks.records import Records
from enso.tasks.sat import model_by_walking
from enso.tasks.sudoku.cells import Entry
from enso.tasks.sudoku.exact import count_ambiguous, tables_of
from enso.tasks.sudoku.generator import DIFFICULTIES, generate_one, generate_with_clues, harden, random_full_grid
from enso.tasks.sudoku.rules import CLASSIC, to_text

print("Compiling the solvers for this machine. It takes a minute or two.", file=sys.stderr)
puzzle = generate_one(DIFFICULTIES["minimal"], 0, index=0, rules=CLASSIC).puzzle
for name in ("shipped", "general"):
    enso.load(name).solve(puzzle)
enso.load("learned").solve("".join(map(str, puzzle)).replace("0", "."))

rows = np.random.default_rng(0).permuted(np.tile([1, 1, 2, 2, 3, 4], (200, 1)), axis=1)
counts = read_rules(rows, 4, (np.ones((1, 6, 6), np.float32), -np.eye(4, dtype=np.float32)[None]), 0)[0]
counts.descended(rows[0], np.arange(6), np.zeros((6, 4)))
generate_one(DIFFICULTIES["hard"], 0, index=0, rules=CLASSIC)
check_block([Entry(1, to_text(puzzle))], CLASSIC)
count_ambiguous(tables_of(CLASSIC), puzzle[None], 1)
puzzles, solutions = generate_with_clues(np.array([40]), 0, CLASSIC)
harden(tables_of(CLASSIC), puzzles[0], solutions[0], np.arange(CLASSIC.cells)[None], 0)
random_full_grid(2, 2, np.random.default_rng(0))
model_by_walking(3, [[1, 2, 3]])

grids = np.random.default_rng(0).integers(2, size=(8, 4, 5))
records = [(one.sum(0).tolist(), one.tolist()) for one in grids]
learned = learn_rules(Records(fields=("",)), records, 0, True)
connected = Rule(Feature(Scope("part"), Reader("count", (0,))), Condition(), "all", 0, tuple(range(2, 16)))
runs = Rule(Feature(Scope("line"), Reader("count", (1,)), LONGEST_RUN), Condition(), "all", 0, tuple(range(3, 16)))
Solver(engine_of(replace(learned, rules=(connected, runs)), Records(fields=("",), depth=1))).solve([records[0][0]])
compile_search(enso.load("general").engine.weights.units, True, True)
random = np.random.default_rng(0)
pairs = random.integers(2, size=(200, 2)), random.integers(2, size=(200, 2))
fit_nogoods(pairs, pairs, (2, 2), 3)
Couplings(1, 1, 2, 2).fit(torch.zeros(2, 1, dtype=torch.long), torch.eye(2).expand(2, 2, 2))
in_whole_units(np.ones((1, 1, 2)), np.ones((1, 2), bool))
gradient_of(
    np.zeros((1, 48), np.float32),
    np.zeros(1, np.float32),
    *[np.zeros(shape, np.int32) for shape in ((1, 2, 1), (1, 1))],
    1,
)
