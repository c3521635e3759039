"""Fits the numbers of the learned model's sampler, on generated families alone, and prints them.

python benchmarks/tune_langevin.py tight|loose [MINUTES [THREADS]]
"""

import sys
import time
from dataclasses import astuple

import families
import numpy as np

from enso.methods.general.tuning import Budget, Trial, fit
from enso.methods.relations.search import LOOSE, SPREADS, TIGHT, Chains, LangevinSettings, open_graph
from enso.system.machine import default_cache_folder
from enso.tasks.grid import SUDOKU, Sudoku
from enso.tasks.sudoku.exact import tables_of
from enso.tasks.sudoku.generator import Difficulty, generate, harden
from enso.tasks.sudoku.rules import CLASSIC, moved_cells

SEED, HEAT_SECONDS = 100, 0.05


def hard_sudokus(count):
    views = moved_cells(4, 3, 3, np.random.default_rng(SEED)) % 81
    for one in generate(count, Difficulty(), SEED, CLASSIC):
        harden(tables_of(SUDOKU.rules), one.puzzle, one.solution, views, 30000)
        yield one.puzzle


def sixteens(count):
    return [one.puzzle for one in generate(count, Difficulty(), SEED, Sudoku(4, 4).rules)]


def tight_sets():
    """Puzzles with one solution. The Sudokus count double."""
    makers = {
        "sudoku9": (families.sudoku(9), lambda _: list(hard_sudokus(60))),
        "sudoku16": (families.sudoku(16), lambda _: sixteens(40)),
        "binairo": (families.binairo(12), lambda rules: families.puzzles(rules, 60, SEED)),
        "stars": (families.stars(), lambda rules: families.puzzles(rules, 40, SEED)),
    }
    for name in (*makers, "sudoku9", "sudoku16"):
        rules, make = makers[name]
        if not (path := default_cache_folder() / f"langevin-{name}.npy").exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, make(rules))
        yield [open_graph(rules, row) for row in np.load(path)]


def loose_sets():
    """Blank rows, which have many solutions."""
    lines = families.sudoku(9), families.sudoku(16), families.binairo(12), families.latin(8, 2)
    for rules in (*lines, families.shifts(), families.stars(), families.talks(6, 6), families.queens(20)):
        yield [open_graph(rules, np.zeros(rules.cells, int))]


class Fixed(Chains):
    """Each of eight settings runs in two lanes."""

    def __init__(self, graph, numbers, seed):
        self.fixed = np.tile(numbers.T, 2)
        super().__init__(graph, LangevinSettings(), [seed], enough=8)

    def _params(self):
        return self.fixed


def main(kind, minutes=3.0, threads=2):
    start, sets = (
        np.array(astuple({"tight": TIGHT, "loose": LOOSE}[kind])),
        {"tight": tight_sets, "loose": loose_sets}[kind],
    )

    def run_trial(shifts, graph, seed):
        chains, began = Fixed(graph, start * np.exp(shifts), seed), time.thread_time()
        while not chains.is_done and (not chains.steps or time.thread_time() - began < HEAT_SECONDS):
            chains.advance(256)
        _, lowest, finished = chains.state.energies.reshape(3, 2, 8)
        used = min(1, (time.thread_time() - began) / HEAT_SECONDS)
        return Trial(np.where(finished, finished, np.inf).min(0), lowest.min(0), used)

    budget = Budget(60 * float(minutes), int(threads), HEAT_SECONDS, 0.1)
    found = start * np.exp(fit(run_trial, SPREADS, list(sets()), budget, np.random.default_rng(SEED)))
    print(f"{kind.upper()} = Dynamics({', '.join(f'{value:.3g}' for value in found)})")


if __name__ == "__main__":
    main(*sys.argv[1:])
