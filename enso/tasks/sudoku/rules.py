"""Sudoku's rules, declared once as families of constraint groups, and the symmetries that keep them.

A grid is a flat array of cells in reading order: 0 for a blank, or a digit from 1.
A candidate is a (cell, digit) pair, numbered `cell * digits + digit - 1`.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from enso.errors import NoRulesError, require

Grids = NDArray[np.uint8]
Indices = NDArray[np.int64]
SYMBOLS = "0123456789ABCDEFGHIJKLMNOP"  # a blank, then the digits of boards up to 25 x 25
_TO_SYMBOLS = bytes.maketrans(bytes(range(len(SYMBOLS))), SYMBOLS.encode())
_FROM_SYMBOLS = bytes.maketrans(SYMBOLS.encode(), bytes(range(len(SYMBOLS))))


@dataclass(frozen=True, eq=False)
class Family:
    """Groups that cover every cell once. Each group must hold every digit once."""

    name: str
    kind: str  # families of one kind are interchangeable, so models share their weights
    groups: Indices  # [V, V]


@dataclass(frozen=True, eq=False)
class Rules:
    """With no families, they are false, and give only the size of a row: `cells`, and `digits` symbols."""

    digits: int
    families: tuple[Family, ...]
    box: tuple[int, int] | None = None  # height and width, if these are just the rules of Sudoku
    length: int | None = None  # of a row that is no square of `digits`

    def __bool__(self) -> bool:
        return bool(self.families)

    @classmethod
    def standard(cls, box_height: int = 3, box_width: int = 3) -> "Rules":
        """The same object each time."""
        return cls._standard(box_height, box_width)

    @classmethod
    @cache
    def _standard(cls, box_height: int, box_width: int) -> "Rules":
        side = box_height * box_width
        cells = np.arange(side * side, dtype=np.int64).reshape(side, side)
        boxes = cells.reshape(box_width, box_height, box_height, box_width).swapaxes(1, 2)
        lines = Family("row", "line", cells), Family("column", "line", cells.T.copy())
        return cls(side, (*lines, Family("box", "box", boxes.reshape(side, side))), (box_height, box_width))

    @property
    def cells(self) -> int:
        return self.length or self.digits**2

    def check_cells(self, cells: int) -> None:
        require(cells == self.cells, f"A board of {cells} cells was given the rules of {self.digits} x {self.digits}.")

    def _needed_families(self) -> tuple[Family, ...]:
        if not self:
            raise NoRulesError("A part of this run needs rules, and its task has none. Rows with none are task=table.")
        return self.families

    @cached_property
    def groups(self) -> Indices:  # [G, V]
        return np.concatenate([family.groups for family in self._needed_families()])

    @cached_property
    def groups_of_cell(self) -> Indices:  # [C, families]
        return np.argsort(self.groups.ravel(), kind="stable").reshape(self.cells, -1) // self.digits

    @cached_property
    def is_peer(self) -> NDArray[np.bool_]:  # [C, C]
        shared = (self.groups_of_cell[:, None] == self.groups_of_cell[None]).any(-1)
        return shared & ~np.eye(self.cells, dtype=bool)

    @cached_property
    def peers(self) -> Indices:  # [C, peers]
        """A cell with fewer peers than others, as in a jigsaw, repeats some."""
        most = self.is_peer.sum(1).max()
        return np.stack([np.resize(np.flatnonzero(row), most) for row in self.is_peer])

    @cached_property
    def constraints_of_candidate(self) -> Indices:  # [C * V, S]
        """In each of the S sets of constraints (cells, then each family), a number below C."""
        cell, digit = np.divmod(np.arange(self.cells * self.digits), self.digits)
        in_family = self.groups_of_cell[cell] % self.digits * self.digits + digit[:, None]
        return np.column_stack([cell, in_family])

    @cached_property
    def constraint_kinds(self) -> Indices:  # [S]
        kinds = ["cell", *(family.kind for family in self._needed_families())]
        return np.array([list(dict.fromkeys(kinds)).index(kind) for kind in kinds])

    def satisfied_groups(self, grids: Grids) -> NDArray[np.bool_]:  # [..., C] -> [..., G]
        ordered = np.sort(grids[..., self.groups], axis=-1)
        return np.asarray((ordered == np.arange(1, self.digits + 1)).all(-1))

    def is_solution(self, grids: Grids, puzzles: Grids) -> NDArray[np.bool_]:  # [..., C] -> [...]
        keeps_clues = ((puzzles == 0) | (puzzles == grids)).all(-1)
        return np.asarray(keeps_clues & self.satisfied_groups(grids).all(-1))

    def clashing_cells(self, grids: Grids) -> NDArray[np.bool_]:  # [..., C] -> [..., C]
        return np.asarray((grids[..., self.peers] == grids[..., None]).any(-1) & (grids > 0))

    def describe_clash(self, grid: Grids, alphabet: str | None = None) -> str | None:
        """Name the first two cells of one group that hold the same digit."""
        clashing = np.flatnonzero(self.clashing_cells(grid))
        if not len(clashing):
            return None
        first = clashing[0]
        second = next(peer for peer in self.peers[first] if grid[peer] == grid[first])
        places = [f"row {c // self.digits + 1} column {c % self.digits + 1}" for c in (first, second)]
        return f"clues clash: {(alphabet or SYMBOLS[1:])[grid[first] - 1]} at {places[0]} and at {places[1]}"


CLASSIC, NO_RULES = Rules.standard(), Rules(0, ())


def to_text(grid: NDArray[np.integer]) -> str:
    return grid.astype(np.uint8).tobytes().translate(_TO_SYMBOLS).decode()


def from_text(digits: str) -> Grids:
    """The inverse of `to_text`. Text from users goes through `enso.tasks.sudoku.reader`."""
    return np.frombuffer(bytearray(digits, "ascii").translate(_FROM_SYMBOLS), np.uint8)


def _line_orders(count: int, bands: int, lines: int, random: np.random.Generator) -> NDArray[np.int64]:  # [B, V]
    band_orders = random.random((count, bands, 1)).argsort(1)
    return (lines * band_orders + random.random((count, bands, lines)).argsort(2)).reshape(count, bands * lines)


def transform(
    puzzles: Grids, solutions: Grids, random: np.random.Generator, rules: Rules
) -> tuple[Grids, Grids]:  # [B, C]
    """A random symmetry for each board. Other rules than Sudoku's are only relabelled."""
    rules.check_cells(puzzles.shape[1])
    count, side = len(puzzles), rules.digits
    cells = (
        np.arange(puzzles.size).reshape(puzzles.shape) if rules.box is None else moved_cells(count, *rules.box, random)
    )
    labels = (random.random((count, side)).argsort(1) + 1).astype(np.uint8)
    new_solutions = labels.take(solutions.take(cells) + (side * np.arange(count)[:, None] - 1))
    return new_solutions * (puzzles.take(cells) > 0), new_solutions


def moved_cells(count: int, height: int, width: int, random: np.random.Generator) -> NDArray[np.int64]:  # [B, C]
    side = height * width
    transposed = (random.random((count, 1)) < 0.5) & (height == width)
    rows = (
        _line_orders(count, width, height, random) * np.where(transposed, 1, side) + side**2 * np.arange(count)[:, None]
    )
    columns = _line_orders(count, height, width, random) * np.where(transposed, side, 1)
    return (rows[:, :, None] + columns[:, None]).reshape(count, -1)
