"""Latin squares with holes: `.pls` files, or plain grids."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from enso.errors import DataError
from enso.files.lines import is_whole_number, numbered_lines, whole_numbers
from enso.tasks.base import TASKS, Record, Task
from enso.tasks.grid import Digits, Square, one_hot
from enso.tasks.problem import Flags, check_size

_HOLES = ("", ".", "_", "-", "*", "?", "x", "X")
_ORDER = re.compile(r"""(?im)(?:^|\r)[ \t"]*order[ \t,;"]+(\d{1,9})[ \t,;"]*(?:\r|$)""")
_Row = tuple[int, list[str]]


@dataclass(frozen=True, eq=False)
class LatinSquare(Square):
    lowest: int = 1  # `.pls` counts from 0

    @classmethod
    def of(cls, clues: Digits, lowest: int = 1) -> "LatinSquare":  # [V, V]
        cells = np.arange(clues.size).reshape(clues.shape)
        return cls(clues.ravel(), np.concatenate([cells, cells.T]), lowest)

    def label(self, digit: int) -> str:
        return str(digit - 1 + self.lowest) if digit or not self.lowest else "."

    def source(self) -> str:
        return f"order {self.side}\n" * (not self.lowest) + super().source()

    def report(self, answer: list[int], solved: bool, remark: str) -> str:
        return f"# {remark}\n" + f"order {self.side}\n" * (not self.lowest) + self.text(answer)


def _random_square(side: int, random: np.random.Generator) -> Digits:  # [V, V]
    """Row by row, each a random matching of columns to the digits that they lack."""
    lacking, square = [random.permutation(side).tolist() for _ in range(side)], np.zeros((side, side), int)

    def place(column: int, column_of: dict[int, int], tried: set[int]) -> bool:
        for digit in sorted(lacking[column], key=column_of.__contains__):
            if digit not in tried:
                tried.add(digit)
                if digit not in column_of or place(column_of[digit], column_of, tried):
                    column_of[digit] = column
                    return True
        return False

    for row in random.permutation(side):
        column_of: dict[int, int] = {}
        for column in random.permutation(side).tolist():
            place(column, column_of, set())
        for digit, column in column_of.items():
            square[row, column] = digit + 1
            lacking[column].remove(digit)
    return square


def _fields(line: str) -> list[str]:
    """Between commas, semicolons or tabs, an empty field is a hole."""
    fields = [field.strip('" ') for field in re.split(r"[,;\t]", line)]
    if len(fields) == 1 or any(" " in field for field in fields):
        fields = re.sub(r'[,;"]', " ", line).split()
    return list(fields[0]) if len(fields) == 1 and re.fullmatch(r"[\d._*?x]{2,9}", fields[0]) else fields


def _is_filled(row: _Row) -> bool:
    return any(row[1])


def _square(start: int, order: int | None, rows: list[_Row]) -> Record:
    side = order or max((len(fields) for _, fields in rows if any(fields)), default=0)
    is_one_short = not order and sum(map(_is_filled, rows)) == side - 1 and len(rows) < side
    if is_one_short and not any(any(fields[side - 1 :]) for _, fields in rows):
        side -= 1  # each row ends with a separator
    check_size(side**3, 0)
    if len(rows) != side:  # then the empty rows of a spreadsheet only part things
        rows = list(filter(_is_filled, rows))
    if len(rows) != side:
        return Record(start, fault=f"{len(rows)} rows, and a square of order {side} has {side}")
    try:
        values = []
        for number, fields in rows:
            if len(fields) < side or any(fields[side:]):
                raise DataError(f"line {number}: {len(fields)} cells in a row, not {side}")
            values.append(whole_numbers(number, ["-1" if field in _HOLES else field for field in fields[:side]]))
    except DataError as error:
        return Record(start, fault=str(error))
    # Without a header, 0 is a hole unless holes are marked otherwise.
    numbers = np.array(values)
    lowest = 0 if order or ((numbers == -1).any() and (numbers == 0).any()) else 1
    for row, column in np.argwhere((numbers < -1) | (numbers >= side + lowest))[:1]:
        fault = f"line {rows[row][0]}: {numbers[row, column]} is not among {lowest} to {side + lowest - 1}"
        return Record(start, fault=fault)
    square = LatinSquare.of((numbers + 1 - lowest).clip(0), lowest)
    return Record(start, fault=clash) if (clash := square.describe_clash()) else Record(start, square)


@TASKS.register("latin")
@dataclass(frozen=True)
class Latin(Task):
    suffixes = (".pls",)

    @classmethod
    def recognises(cls, text: str) -> bool:
        return bool(_ORDER.search(text))

    def read(self, text: str) -> Iterator[Record]:
        squares: list[tuple[int, int | None, list[_Row]]] = []
        for number, line in numbered_lines(text):
            fields, is_open = _fields(line), False
            if squares:
                _, order, rows = squares[-1]
                filled = list(filter(_is_filled, rows))
                is_open = len(filled) < (order or len(filled[0][1]))
            if header := _ORDER.match(line):
                if not int(header[1]):
                    raise DataError(f"line {number}: the order must be at least 1")
                squares.append((number, int(header[1]), []))
            elif 2 * sum(field in _HOLES or is_whole_number(field) for field in fields) <= len(fields):
                continue  # a title
            elif line.lstrip('" ').startswith("#") or (
                any(fields) and not any(map(is_whole_number, fields)) and not set(fields) <= set(_HOLES)
            ):
                continue
            elif is_open or (squares and squares[-1][1]):
                squares[-1][2].append((number, fields))
            elif any(fields):
                squares.append((number, None, [(number, fields)]))
        return (_square(*square) for square in squares)

    def generate(self, random: np.random.Generator, size: int, density: float) -> tuple[LatinSquare, Flags]:
        """Order `size`, with `density * size^1.55` holes. Search is hardest near 1.7 (Achlioptas et al. 2000)."""
        solution, holes = _random_square(size, random), round(density * size**1.55)
        if random.random() < 0.5:
            ranks = random.permutation(size**2).reshape(size, size)
        else:  # as many holes in every row and column, which is harder
            ranks = size * (_random_square(size, random) - 1) + random.permutation(size)
        return LatinSquare.of(solution * (ranks >= holes)), one_hot(solution.ravel(), size)
