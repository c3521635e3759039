"""Puzzles on one line each, alone or in a table with a header."""

import csv
import re
from dataclasses import dataclass

from enso.errors import DataError
from enso.tasks.sudoku.reader.cells import (
    CELL_CHARACTERS,
    CELLS,
    PUZZLE_NAMES,
    SCIENTIFIC,
    SIDE,
    SOLUTION_NAMES,
    Entry,
    find_named,
    make_entry,
    parse_cells,
)

_SHORTEST_ATTEMPT = 30  # a shorter run of digits is an id or a rating
_WORD = re.compile(r"""[^\s,;|:="']+""")
_TOTAL = re.compile(r"(?i)\W*totals?\b")
_BEYOND_CELLS = re.compile(r"\s+(#|//).*")


def _split(text: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return text.split()
    if '"' not in text:
        return text.split(delimiter)
    return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))


def _is_attempt(word: str) -> bool:
    """Whether a word was meant as a puzzle, even if it is damaged."""
    if len(word) < _SHORTEST_ATTEMPT:
        return bool(SCIENTIFIC.fullmatch(word))
    is_underline = len(set(word)) == 1 and word[0] != "0" and len(word) != CELLS
    return not is_underline and sum(character in CELL_CHARACTERS for character in word) > 0.8 * len(word)


@dataclass(frozen=True)
class Table:
    delimiter: str
    width: int
    puzzle_column: int
    solution_column: int | None

    @classmethod
    def from_header(cls, line: int, text: str) -> "Table | None":
        delimiter = max(" ,;\t|", key=lambda mark: text.count(mark) if mark != " " else 0)
        names = _split(text, delimiter)
        puzzles, solutions = find_named(names, PUZZLE_NAMES), find_named(names, SOLUTION_NAMES)
        is_title = any(map(str.isdigit, text)) or delimiter == " "
        if not puzzles or (is_title and not solutions):
            return None
        if len(puzzles) > 1:
            raise DataError(f"line {line}: {len(puzzles)} columns are named {names[puzzles[0]]!r}; rename all but one")
        return cls(delimiter, len(names), puzzles[0], solutions[0] if solutions else None)

    def read(self, line: int, text: str) -> Entry | None:
        """The row's entry, or None if its puzzle column does not hold 81 cells."""
        fields = _split(text, self.delimiter)
        if len(fields) <= self.puzzle_column or len(fields[self.puzzle_column]) < CELLS:
            return None
        solution = (
            fields[self.solution_column]
            if self.solution_column is not None and self.solution_column < len(fields)
            else ""
        )
        entry = make_entry(line, fields[self.puzzle_column], solution)
        shifted = len(fields) != self.width and "0" not in entry.puzzle  # it may be the solution
        return None if entry.fault or shifted else entry

    def is_total(self, text: str) -> bool:
        """A spreadsheet's last row, which can hold a sum of solutions."""
        fields = _split(text, self.delimiter)[self.puzzle_column :]
        return bool(_TOTAL.match(text)) and not (fields and _is_attempt(fields[0].strip()))

    def fault_in(self, line: int, text: str) -> Entry | None:
        """Why a row that `read` passed over is bad, or None if it is only a note."""
        fields = _split(text, self.delimiter)
        if len(fields) != self.width or not "".join(fields).strip():
            return None
        field = fields[self.puzzle_column].strip()
        has_cells = any(_is_attempt(other.strip()) for other in fields)
        is_note = self.width == 1 or not (field or any(map(str.isdigit, text)))
        if (is_note and not has_cells) or self.is_total(text):
            return None
        return Entry(line, fault=parse_cells(field)[1] if field else "the puzzle column is empty")


def read_record(line: int, text: str) -> Entry | None:
    """A line outside any table, or None if no puzzle was meant."""
    text = _BEYOND_CELLS.sub("", text).replace("…", "...")
    attempts = [word for word in _WORD.findall(text) if _is_attempt(word)]
    if not attempts:
        return _read_spaced_cells(line, text)
    parsed = [parse_cells(word)[0] for word in attempts]
    unsolved = [word for word, cells in zip(attempts, parsed, strict=True) if "0" in cells]
    solved = [cells for cells in parsed if cells and "0" not in cells]
    if len(unsolved) > 1:
        return Entry(line, fault=f"{len(unsolved)} puzzles on one line; put each on its own, or name the columns")
    if unsolved:
        return make_entry(line, unsolved[0], solved[0] if solved else "")
    whole_line = make_entry(line, text)
    damaged = [word for word, cells in zip(attempts, parsed, strict=True) if not cells]
    return make_entry(line, (damaged or attempts)[0]) if whole_line.fault else whole_line


def _read_spaced_cells(line: int, text: str) -> Entry | None:
    """81 fields, or rows and boxes set apart by spaces or bars."""
    fields = _split(text, max(",;\t", key=text.count))
    if len(fields) > CELLS - SIDE and all(len(field.strip()) <= 1 for field in fields) and any(fields):
        return make_entry(line, "".join(field.strip() or "0" for field in fields))
    words = _WORD.findall(text)
    cells = "".join(words)
    if len(cells) > CELLS - 2 * SIDE and _is_attempt(cells) and any(map(str.isdigit, cells)):
        is_pencil_row = (
            len(words) == SIDE and len({len(word) for word in words}) > 2 and not set(cells) - set("123456789")
        )
        return None if is_pencil_row else make_entry(line, text)
    return None
