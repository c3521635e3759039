"""Killer Sudoku, as JSON Lines: `{"cages": [{"sum": 16, "cells": [0, 1, 2]}, ...]}`, with cells from 0."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from enso.errors import DataError
from enso.files._json_values import Broken, json_values
from enso.files._lines import whole_numbers
from enso.problems.problem import Flags, Problem
from enso.tasks.base import TASKS, Record, Task
from enso.tasks.pictures import Sketch
from enso.tasks.squares import Square, one_hot
from enso.tasks.sudoku.reader.cells import parse_cells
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


def _lowered(value: Any) -> dict[str, Any]:
    return {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else {}


def _parse(value: Any) -> Killer:
    record, cages = _lowered(value), []
    owners: dict[int, int] = {}
    if not isinstance(record.get("cages"), list):
        raise DataError('expected an object with a list of "cages"')
    for number, given in enumerate(map(_lowered, record["cages"]), 1):
        try:
            if not isinstance(given["cells"], list):
                raise TypeError
            total, *cells = whole_numbers(0, list(map(str, [given["sum"], *given["cells"]])))
            cage = Cage(total, tuple(cells))
        except (KeyError, TypeError, ValueError):
            raise DataError(f'cage {number} needs a whole "sum" and a list of "cells"') from None
        for cell in cage.cells:
            if not 0 <= cell < _CELLS:
                raise DataError(f"cage {number} has cell {cell}, which is not among 0 to {_CELLS - 1}")
            if cell in owners:
                raise DataError(f"cages {owners[cell]} and {number} overlap in cell {cell}")
            owners[cell] = number
        if not cage.cells or not _digit_sets(len(cage.cells), cage.total):
            raise DataError(f"cage {number}: no {len(cage.cells)} different digits add up to {cage.total}")
        cages.append(cage)
    digits, fault = parse_cells(str(record.get("puzzle") or record.get("givens") or "0" * _CELLS))
    if fault or (fault := CLASSIC.describe_clash(from_text(digits)) or ""):
        raise DataError(f"in the givens, {fault}")
    return Killer(from_text(digits), CLASSIC.groups, tuple(cages))


@TASKS.register("killer")
@dataclass(frozen=True)
class KillerSudoku(Task):
    @classmethod
    def recognises(cls, text: str) -> bool:
        return bool(re.search(r'(?i)"cages"\s*:', text))

    def read(self, text: str) -> Iterator[Record]:
        for line, value in json_values(text):
            for item in value if isinstance(value, list) else [value]:
                try:
                    yield Record(line, fault=item.fault) if isinstance(item, Broken) else Record(line, _parse(item))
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
