"""Killer Sudoku: cages of different digits, with a sum for each."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from enso.errors import DataError
from enso.problems.problem import Flags, Problem
from enso.tasks._killer_files import Described, killers_in, looks_like_a_killer
from enso.tasks.base import TASKS, Record, Task
from enso.tasks.pictures import Sketch
from enso.tasks.squares import Square, one_hot
from enso.tasks.sudoku.rules import CLASSIC, from_text

_SIDE, _CELLS = CLASSIC.digits, CLASSIC.cells


class Cage(NamedTuple):
    total: int
    cells: tuple[int, ...]


@cache
def _digit_sets(count: int, total: int) -> list[tuple[int, ...]]:
    return [digits for digits in combinations(range(1, _SIDE + 1), count) if sum(digits) == total]


@dataclass(frozen=True, eq=False)
class Killer(Square):
    """After the cells' candidates come each cage's sets of digits."""

    cages: tuple[Cage, ...] = ()
    _notes: Sequence[str] = ()

    def problem(self) -> Problem:
        """A cage picks one set. For each digit, either one of its cells holds it, or the set lacks it."""
        tables, count = self._tables(), _SIDE**3
        for total, cells in self.cages:
            sets = dict(enumerate(_digit_sets(len(cells), total), count))
            count += len(sets)
            tables.append(np.array(list(sets)))
            for digit in range(1, _SIDE + 1):
                holders = [cell * _SIDE + digit - 1 for cell in cells]
                tables.append(np.array(holders + [number for number, digits in sets.items() if digit not in digits]))
        return Problem.from_tables(count, tables)

    def _broken_cages(self, answer: list[int]) -> list[Cage]:
        held = [[answer[cell] for cell in cage.cells] for cage in self.cages]
        pairs = zip(self.cages, held, strict=True)
        return [cage for cage, digits in pairs if sum(digits) != cage.total or len(set(digits)) < len(digits)]

    def obeys_rules(self, answer: list[int]) -> bool:
        return super().obeys_rules(answer) and not self._broken_cages(answer)

    def line(self, answer: list[int]) -> str:
        return "".join(map(self.label, answer))

    def source(self) -> str:
        cages = [{"sum": total, "cells": cells} for total, cells in self.cages]
        return json.dumps({"cages": cages} | ({"givens": self.line(self.clues.tolist())} if self.clues.any() else {}))

    def sketch(self, answer: list[int]) -> Sketch:
        plain = super().sketch(answer)
        blamed = {cell for cage in self._broken_cages(answer) for cell in cage.cells} if all(answer) else set()
        cage_of = {cell: number for number, cage in enumerate(self.cages, 1) for cell in cage.cells}
        is_faulty = [faulty or cell in blamed for cell, faulty in enumerate(plain.is_faulty)]
        notes = {min(cage.cells): str(cage.total) for cage in self.cages}
        return replace(plain, is_faulty=is_faulty, cages=[cage_of.get(cell, 0) for cell in range(_CELLS)], notes=notes)


def _checked(described: Described) -> Killer:
    owners: dict[int, int] = {}
    for number, (total, cells) in enumerate(described.cages, 1):
        for cell in cells:
            if not 0 <= cell < _CELLS:
                raise DataError(f"cage {number} has cell {cell}, which is not among 0 to {_CELLS - 1}")
            if cell in owners:
                raise DataError(f"cages {owners[cell]} and {number} overlap in cell {cell}")
            owners[cell] = number
        if not cells or not _digit_sets(len(cells), total):
            raise DataError(f"cage {number}: no {len(cells)} different digits add up to {total}")
    if clash := CLASSIC.describe_clash(givens := from_text(described.givens)):
        raise DataError(f"in the givens, {clash}")
    return Killer(givens, CLASSIC.groups, tuple(map(Cage._make, described.cages)), described.notes)


@TASKS.register("killer")
@dataclass(frozen=True)
class KillerSudoku(Task):
    _example = '{"cages": [{"sum": 3, "cells": ["R1C1", "R1C2"]}, {"sum": 15, "cells": ["R1C3", "R2C3"]}]}'

    @classmethod
    def recognises(cls, text: str) -> bool:
        return looks_like_a_killer(text)

    def read(self, text: str) -> Iterator[Record]:
        for line, describe in killers_in(text):
            try:
                yield Record(line, _checked(describe()))
            except DataError as error:
                yield Record(line, fault=str(error))

    def generate(self, random: np.random.Generator, size: int, density: float) -> tuple[Killer, Flags]:
        """Cages of 2 to `size` cells, of which a share `density` are kept."""
        from enso.tasks.sudoku.full_grids import random_full_grid

        solution, free, cages = random_full_grid(3, 3, random).tolist(), set(range(_CELLS)), []

        def free_neighbours(cell: int) -> list[int]:
            beside = [near for near in (cell - 1, cell + 1) if near // _SIDE == cell // _SIDE]
            return [near for near in (*beside, cell - _SIDE, cell + _SIDE) if near in free]

        while free:
            cells = [min(sorted(free), key=lambda cell: len(free_neighbours(cell)) + random.random())]
            for _ in range(random.integers(max(2, size - 2), size + 1) - 1):
                held = {solution[cell] for cell in cells}
                if near := [near for cell in cells for near in free_neighbours(cell) if solution[near] not in held]:
                    cells.append(int(random.choice(near)))
            free -= set(cells)
            if random.random() < density:
                cages.append(Cage(sum(solution[cell] for cell in cells), tuple(cells)))
        held_digits = [({solution[cell] for cell in cells}, _digit_sets(len(cells), total)) for total, cells in cages]
        held_sets = [set(digits) == own for own, sets in held_digits for digits in sets]
        killer = Killer(np.zeros(_CELLS, np.uint8), CLASSIC.groups, tuple(cages))
        return killer, np.concatenate([one_hot(np.array(solution), _SIDE), np.array(held_sets, bool)])
