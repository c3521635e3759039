"""Generated families for learning from examples: whole rows, puzzles, and their true rules, which no learner sees.

Binairo and the roster are drawn by a SAT solver from their true rules, with the extra `peers`.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from enso.methods.relations.rows.rules import Count, Counts
from enso.tasks.grid import Sudoku


def holding(cells, symbols, of, low, high):
    return Count(tuple(sorted(int(cell) * of + int(symbol) for cell in cells for symbol in symbols)), low, high)


@cache
def sudoku(side):
    groups = Sudoku.of_side(side).rules.groups
    return Counts.of(side**2, side, [holding(group, [digit], side, 1, 1) for group in groups for digit in range(side)])


def latin(side, times=1):
    """Each symbol stands `times` times in every row and column."""
    cells, symbols = np.arange(side**2).reshape(side, side), side // times
    lines = product([*cells, *cells.T], range(symbols))
    return Counts.of(side**2, symbols, [holding(line, [symbol], symbols, times, times) for line, symbol in lines])


def binairo(side=10):
    """As many of each symbol in every line, and no three alike. Lines may repeat."""
    cells = np.arange(side**2).reshape(side, side)
    lines = [*cells, *cells.T]
    triples = product(lines, range(side - 2), range(2))
    rules = [holding(line[at : at + 3], [symbol], 2, 0, 2) for line, at, symbol in triples]
    return Counts.of(side**2, 2, rules + [holding(line, [1], 2, side // 2, side // 2) for line in lines])


def shifts(nurses=8, days=7):
    """Off, early, late or night: cover for each day, two or three days off, no early after a night, few nights."""
    cells, rules = np.arange(nurses * days).reshape(nurses, days), []
    for day in cells.T:
        rules += [holding(day, [1], 4, 2, 3), holding(day, [2], 4, 2, 2), holding(day, [3], 4, 1, 1)]
    for week in cells:
        rules += [holding(week, [0], 4, 2, 3), holding(week, [3], 4, 0, 2)]
        rules += [Count((4 * int(day) + 3, 4 * int(day) + 5), 0, 1) for day in week[:-1]]
    return Counts.of(cells.size, 4, rules)


def stars(side=10, each=2):
    """`each` stars in every line, and none touch."""
    cells = np.arange(side**2).reshape(side, side)
    rules = [holding(line, [1], 2, each, each) for line in [*cells, *cells.T]]
    blocks = (cells[y : y + 2, x : x + 2].ravel() for y, x in product(range(side - 1), repeat=2))
    return Counts.of(side**2, 2, rules + [holding(block, [1], 2, 0, 1) for block in blocks])


def queens(side=10):
    """A cell is a row, and its symbol the queen's column."""
    rules = [holding(range(side), [column], side, 1, 1) for column in range(side)]
    for slope, shift in product((1, -1), range(-side, 2 * side)):
        line = tuple(row * side + column for row in range(side) if 0 <= (column := shift + slope * row) < side)
        rules += [Count(line, 0, 1)] * (len(line) > 1)
    return Counts.of(side, side, rules)


def talks(rooms=4, hours=5):
    """A cell is a place, and its symbol a talk. Talks on one topic are given at different hours."""
    size = rooms * hours
    blocks = np.arange(size).reshape(hours, rooms)
    rules = [holding(range(size), [talk], size, 1, 1) for talk in range(size)]
    return Counts.of(size, size, rules + [holding(hour, topic, size, 0, 1) for hour, topic in product(blocks, blocks)])


@dataclass
class Exact:
    rules: Counts

    def __post_init__(self):
        from pysat.card import CardEnc
        from pysat.solvers import Solver

        self.solver, symbols = Solver("minisat22"), self.rules.symbols
        top = self.size = self.rules.cells * symbols
        for members, low, high in [
            *self.rules,
            *(holding([c], range(symbols), symbols, 1, 1) for c in range(self.rules.cells)),
        ]:
            for encode, bound in ((CardEnc.atleast, low), (CardEnc.atmost, high)):
                formula = encode([member + 1 for member in members], bound, top)
                top = max(top, formula.nv)
                self.solver.append_formula(formula.clauses)

    def row(self, random):
        """Cells take random symbols in a random order, each if the row can still be completed."""
        symbols, chosen = self.rules.symbols, []
        self.solver.solve()
        model = self.solver.get_model()
        for cell in random.permutation(self.rules.cells).tolist():
            for literal in (cell * symbols + 1 + random.permutation(symbols)).tolist():
                if model[literal - 1] > 0 or (
                    self.solver.solve([*chosen, literal]) and (model := self.solver.get_model())
                ):
                    chosen.append(literal)
                    break
        return (np.sort(chosen) - 1) % symbols + 1

    def minimal_puzzle(self, random):
        """It has one solution, and would have more with any clue fewer."""
        row = self.row(random)
        clues = set((np.arange(len(row)) * self.rules.symbols + row).tolist())
        for clue in random.permutation(sorted(clues)).tolist():
            if not self.solver.solve([*(clues - {clue}), -clue]):
                clues.remove(clue)
        return row * np.isin(np.arange(len(row)), [(clue - 1) // self.rules.symbols for clue in clues])


def examples(rules, count, seed):
    exact, random = Exact(rules), np.random.default_rng([seed, 0])
    return np.stack([exact.row(random) for _ in range(count)])


def puzzles(rules, count, seed):
    exact, random = Exact(rules), np.random.default_rng([seed, 1])
    return np.stack([exact.minimal_puzzle(random) for _ in range(count)])
