"""Killer Sudoku: cages of different digits with a sum for each, from JSON or the forums' `3x3::k:` codes."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from enso.errors import DataError
from enso.files.lines import numbered_lines, whole_numbers
from enso.files.structured import Broken, json_values
from enso.tasks.base import TASKS, Record, Sketch, Task
from enso.tasks.grid import Square, one_hot
from enso.tasks.problem import Flags, Problem
from enso.tasks.sudoku.cells import CELLS, PUZZLE_NAMES, SIDE, SOLUTION_NAMES
from enso.tasks.sudoku.reader import grid_entries
from enso.tasks.sudoku.rules import CLASSIC, from_text

_CAGES = re.compile(r"(killer)?cages?")
_SUMS, _PLACES = ("sum", "total", "value", "target", "clue"), ("cells", "cell", "positions", "squares", "coords")
_GIVENS = (*PUZZLE_NAMES, "given", "initial", "start", "values", "digits", "prefilled", "hints", "cells")
_OTHER_RULES = re.compile(
    r"diagonal|anti|disjoint|consecutive|thermo|arrow|kropki|region|jigsaw|sandwich|^x$|littlekiller"
)
_CODE = re.compile(r"(?i)3x3:(\w*):k:((?:\s*\d+:)*(?:\d+\b)?)")
_ROW_AND_COLUMN = re.compile(r"(?i)r(\d)c(\d)")
_LETTER_MAP = re.compile(r"(?m)(^([^\W\d_][ ,]?){9}\s*\n){3}(.*\n)*\W*[^\W\d_]\W{1,3}\d\d?\b")
_NO_GIVENS = "0" * CELLS
_SIDE, _CELLS = CLASSIC.digits, CLASSIC.cells


class Described(NamedTuple):
    cages: list[tuple[int, tuple[int, ...]]]  # each one's sum, and its cells from 0
    givens: str = _NO_GIVENS
    notes: tuple[str, ...] = ()


def looks_like_a_killer(text: str) -> bool:
    has_cages = re.search(r'(?i)"(killer_?)?cages?"\s*:', text)
    is_bare = re.search(r'(?i)"(sum|total)"\s*:', text) and re.search(r'(?i)"cells"\s*:', text)
    return bool(has_cages or is_bare or _CODE.search(text) or _LETTER_MAP.search(text[: 2**11]))


def _plain_keys(value: object) -> dict[str, Any]:
    return {re.sub(r"[\s_]", "", key.lower()): item for key, item in value.items()} if isinstance(value, dict) else {}


def _first(record: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next(record[key] for key in keys if key in record)


def _cage(number: int, given: Any, notes: list[str]) -> tuple[int, list[Any]]:
    """A cell comes as a number, as a row and a column, or as its place where the file leaves no doubt of that."""
    record = _plain_keys(given) or (dict(zip(("sum", "cells"), given, strict=True)) if _is_a_pair(given) else {})
    operation = str(record.get("operation", record.get("op", "+"))).lower()
    if operation not in ("+", "sum", "add") or record.get("unique") is False:
        raise DataError(f"cage {number} is not a sum of different digits, which is all that Enso takes")
    notes += [f'the cages\' key "{key}" is not used' for key in record if key not in (*_SUMS, *_PLACES, "id", "name")]
    try:
        total, listed = _first(record, _SUMS), _first(record, _PLACES)
        if isinstance(listed, str) and not _ROW_AND_COLUMN.sub("", listed).strip(" ,;"):
            listed = [found[0] for found in _ROW_AND_COLUMN.finditer(listed)]
        if not isinstance(listed, list):
            raise TypeError
        return whole_numbers(0, [str(total)])[0], list(map(_cell, listed))
    except (StopIteration, TypeError, ValueError):
        raise DataError(f'cage {number} needs a whole "sum" and a list of "cells", such as ["R1C1", "R1C2"]') from None


def _is_a_pair(value: object) -> bool:
    return (
        isinstance(value, list)
        and len(value) == 2
        and isinstance(value[1], list)
        and not isinstance(value[0], list | dict)
    )


def _cell(given: object) -> Any:
    if isinstance(given, str) and (found := _ROW_AND_COLUMN.fullmatch(given.strip())):
        return {"place": (int(found[1]), int(found[2]))}
    if record := _plain_keys(given):
        given = [_first(record, ("row", "r", "y")), _first(record, ("column", "col", "c", "x"))]
    if isinstance(given, list):
        row, column = whole_numbers(0, list(map(str, given)))
        return row, column
    return whole_numbers(0, [str(given)])[0]


def _numbered(cages: list[tuple[int, list[Any]]]) -> list[tuple[int, tuple[int, ...]]]:
    """Rows and columns count from 0 if any is 0, and from 1 if any is 9. Plain numbers count from 1 if one is 81."""
    cells = [cell for _, own in cages for cell in own]
    parts = {part for cell in cells if isinstance(cell, tuple) for part in cell}
    if parts and (0 in parts) == (SIDE in parts):
        raise DataError('it is not clear whether rows and columns count from 0 or from 1; write cells as "R1C1"')
    shift = int(CELLS in cells and 0 not in cells and len(cells) == CELLS)

    def place(number: int, cell: Any) -> int:
        if isinstance(cell, int):
            return cell - shift
        row, column = (
            part - (isinstance(cell, dict) or SIDE in parts)
            for part in (cell["place"] if isinstance(cell, dict) else cell)
        )
        if not (0 <= row < SIDE and 0 <= column < SIDE):
            raise DataError(f"cage {number} has a cell outside the {SIDE} x {SIDE} board")
        return int(SIDE * row + column)

    return [(total, tuple(place(number, cell) for cell in own)) for number, (total, own) in enumerate(cages, 1)]


def _digit(cell: object) -> Any:
    """f-puzzles has an object for each cell. A digit that is not marked as given is a player's."""
    if isinstance(cell, list):
        return list(map(_digit, cell))
    if isinstance(cell, dict) and cell.get("region") is not None:
        raise DataError("the grid has regions of its own, and Enso takes only the usual boxes")
    return (cell.get("value") if cell.get("given") else 0) if isinstance(cell, dict) else cell


def _givens(key: str, value: Any) -> str | None:
    """The digits, or None where the value is no grid."""
    is_sparse = isinstance(value, list) and value and all("row" in _plain_keys(one) for one in value)
    if is_sparse or (isinstance(value, dict) and all(map(_ROW_AND_COLUMN.fullmatch, value))):
        try:
            pairs = (
                [(one, _first(_plain_keys(one), ("value", "digit"))) for one in value] if is_sparse else value.items()
            )
            placed = _numbered([(whole_numbers(0, [str(digit)])[0], [_cell(cell)]) for cell, digit in pairs])
        except (StopIteration, TypeError):
            raise DataError(f'in "{key}", each given needs a "row", a "column" and a "value"') from None
        by_cell = {cell: digit for digit, (cell,) in placed}
        value = [by_cell.get(cell, 0) for cell in range(CELLS)]
    entries = grid_entries(_digit(value), 1, SIDE)
    digits, is_a_title = entries[0].puzzle if len(entries) == 1 else "", isinstance(value, str) and not entries
    if not digits and key in _GIVENS and (not is_a_title or key in ("puzzle", "givens")):
        fault = next((entry.fault for entry in entries if entry.fault), f"there is not one grid of {CELLS} cells")
        raise DataError(f'in the givens, "{key}", {fault}')
    return digits or None


def _from_json(value: object) -> Described:
    """Every key is used, refused or noted, unless it is plainly a name or a solution."""
    if isinstance(value, Broken):
        raise DataError(value.fault)
    record, notes, grids = {"cages": value} if isinstance(value, list) else _plain_keys(value), list[str](), {}
    keys = [key for key in record if _CAGES.fullmatch(key) and isinstance(record[key], list)]
    if not keys:
        raise DataError('expected an object with a list of "cages"')
    listed = [cage for key in keys for cage in record.pop(key)]
    cages = _numbered([_cage(number, cage, notes) for number, cage in enumerate(listed, 1)])
    for key, item in record.items():
        if not item or key in SOLUTION_NAMES or (key == "size" and str(item) in ("9", "9x9")):
            continue
        if key == "size" or _OTHER_RULES.search(key):
            raise DataError(f'"{key}" is {json.dumps(item)[:30]}, and Enso takes only plain 9 x 9 killers')
        if (digits := _givens(key, item)) and key not in _GIVENS:
            raise DataError(f'"{key}" holds a grid; name it "givens" or "solution"')
        if digits:
            grids[digits] = key
        elif (
            not isinstance(item, str | float)
            or re.search(r"(?i)r\dc\d|[\d.]{30}", str(item))
            or key in ("rules", "ruleset", "variant")
        ):
            notes.append(f'the key "{key}" is not used')
    if len(clued := [digits for digits in grids if digits != _NO_GIVENS]) > 1:
        raise DataError(f'"{grids[clued[0]]}" and "{grids[clued[1]]}" hold different givens')
    return Described(cages, clued[0] if clued else _NO_GIVENS, tuple(dict.fromkeys(notes)))


def _from_code(code: re.Match[str]) -> Described:
    """A number for each cell: 256 times its cage's sum, plus the cage's own number. 0 is no cage."""
    if code[1]:
        raise DataError(f"the code has the variant {code[1]!r}, and Enso takes only plain killers")
    if len(numbers := whole_numbers(0, re.findall(r"\d{1,18}", code[2]))) != CELLS:
        raise DataError(f"the code has {len(numbers)} numbers, not {CELLS}")
    return Described(
        [
            (mark // 256, tuple(cell for cell, own in enumerate(numbers) if own == mark))
            for mark in dict.fromkeys(numbers)
            if mark // 256
        ]
    )


def _each_killer(value: object) -> Iterator[Any]:
    """A list is one killer's cages, or a list of killers. An object may only wrap them."""
    record = _plain_keys(value)
    if isinstance(value, list) and not any(_is_a_pair(one) or _plain_keys(one).keys() & {*_SUMS} for one in value):
        for item in value:
            yield from _each_killer(item)
    elif (
        not any(map(_CAGES.fullmatch, record))
        and len(record) == 1
        and isinstance(inner := next(iter(record.values())), list | dict)
    ):
        yield from _each_killer(inner)
    else:
        yield value


def killers_in(text: str) -> Iterator[tuple[int, Callable[[], Described]]]:
    """Each one's line, and a function that reads it or raises `DataError`."""
    if _CODE.search(text) and not re.search(r'(?i)"(killer_?)?cages?"', text):
        text = "\n".join(line for _, line in numbered_lines(text))
        for code in _CODE.finditer(text):
            yield 1 + text.count("\n", 0, code.start()), partial(_from_code, code)
        return
    if not re.search(r"[{\[]", text):
        raise DataError("this layout of a killer is not one that Enso knows")
    for line, value in json_values(text):
        for killer in _each_killer(value):
            yield line, partial(_from_json, killer)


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
    notes: Sequence[str] = ()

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
    example = '{"cages": [{"sum": 3, "cells": ["R1C1", "R1C2"]}, {"sum": 15, "cells": ["R1C3", "R2C3"]}]}'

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
        from enso.tasks.sudoku.generator import random_full_grid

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
