"""Puzzles on one line each, alone or in a table with a header."""

import csv
import re
from dataclasses import dataclass

from enso.errors import DataError
from enso.tasks.sudoku.reader import cells as marks
from enso.tasks.sudoku.reader.cells import SIDE, Entry, find_named, is_attempt, make_entry, parse_cells
from enso.tasks.sudoku.rules import SYMBOLS

WORD = re.compile(r"""[^\s,;|:="'`]+""")
_TOTAL = re.compile(r"(?i)\W*totals?\b")
_SOLO_ID = re.compile(r"(?<![\w.])(\d+)x(\d+)([a-z]*\d?[a-z]*)([:#])([a-z\d_,]*)(?=\s|$)")


def _split(text: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return text.split()
    if '"' not in text:
        return text.split(delimiter)
    return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))


@dataclass(frozen=True)
class Table:
    delimiter: str
    width: int
    puzzle_column: int
    solution_column: int | None
    side: int = SIDE

    @classmethod
    def from_header(cls, line: int, text: str, side: int = SIDE) -> "Table | None":
        delimiter = max(" ,;\t|", key=lambda mark: text.count(mark) if mark != " " else 0)
        names = _split(text, delimiter)
        puzzles, solutions = find_named(names, marks.PUZZLE_NAMES), find_named(names, marks.SOLUTION_NAMES)
        is_title = any(map(str.isdigit, text)) or delimiter == " "
        if not puzzles or (is_title and not solutions) or (delimiter == " " and (len(names) > 6 or "a" in names)):
            return None
        if len(puzzles) > 1:
            raise DataError(f"line {line}: {len(puzzles)} columns are named {names[puzzles[0]]!r}; rename all but one")
        return cls(delimiter, len(names), puzzles[0], solutions[0] if solutions else None, side)

    def read(self, line: int, text: str) -> Entry | None:
        """The row's entry, or None if its puzzle column does not hold a board's cells."""
        fields = _split(text, self.delimiter)
        if len(fields) <= self.puzzle_column or len(fields[self.puzzle_column]) < self.side * self.side:
            return None
        has_solution = self.solution_column is not None and self.solution_column < len(fields)
        entry = make_entry(
            line, fields[self.puzzle_column], fields[self.solution_column or 0] if has_solution else "", self.side
        )
        shifted = len(fields) != self.width and "0" not in entry.puzzle  # it may be the solution
        return None if entry.fault or shifted else entry

    def is_askew(self, text: str) -> bool:
        return len(_split(text, self.delimiter)) != self.width

    def is_total(self, text: str) -> bool:
        """A spreadsheet's last row, which can hold a sum of solutions."""
        fields = _split(text, self.delimiter)[self.puzzle_column :]
        return bool(_TOTAL.match(text)) and not (fields and is_attempt(fields[0].strip(), self.side))

    def fault_in(self, line: int, text: str) -> Entry | None:
        """Why a row that `read` passed over is bad, or None if it is only a note."""
        fields = [field.strip() for field in _split(text, self.delimiter)]
        filled = [field for field in fields if field]
        has_cells = any(is_attempt(field, self.side) for field in fields)
        is_alone = len(filled) == 1 and filled == fields[:1]
        is_note = is_alone and re.search(r"[^\W\doO]{2}|\d-\d\d-", text) and not marks.SPREADSHEET_ERROR.match(text)
        is_prose = self.delimiter == " " and len(fields) != self.width
        if not filled or self.is_total(text) or (not has_cells and (is_note or is_prose)):
            return None
        if len(fields) <= self.puzzle_column:
            return Entry(line, fault="the row ends before its puzzle column")
        field = fields[self.puzzle_column]
        fault = parse_cells(field, self.side)[1] if field else "the puzzle column is empty"
        return Entry(line, fault=fault or f"the row has {len(fields)} columns, not {self.width}")


def _read_solo_id(line: int, found: re.Match[str], side: int) -> Entry:
    """Simon Tatham's Solo writes digits as numbers, and runs of blanks as letters."""
    if int(found[1]) * int(found[2]) != side or found[4] == "#" or not re.fullmatch(r"(d\w)?", found[3]):
        return Entry(line, fault=f"{found[0][:12]}... is not the description of a plain {side} x {side} Solo game")
    parts = re.findall(r"[a-z]|\d+", found[5])
    if large := [part for part in parts if part.isdigit() and not 0 < int(part[:9]) <= side]:
        return Entry(line, fault=f"{large[0][:9]} is not a digit")
    cells = (SYMBOLS[int(part)] if part.isdigit() else "0" * (ord(part) - ord("a") + 1) for part in parts)
    return make_entry(line, "".join(cells), side=side)


def read_record(line: int, text: str, side: int = SIDE) -> Entry | None:
    """A line outside any table, or None if no puzzle was meant."""
    if found := _SOLO_ID.search(text):
        return _read_solo_id(line, found, side)
    text = text.replace("…", "...")
    attempts = [word for word in WORD.findall(text) if is_attempt(word, side)]
    if not attempts:
        return _read_spaced_cells(line, text, side)
    parsed = [parse_cells(word, side)[0] for word in attempts]
    unsolved = list({cells: None for cells in parsed if "0" in cells})
    solved = [cells for cells in parsed if cells and "0" not in cells]
    if len(unsolved) > 1:
        return Entry(line, fault=f"{len(unsolved)} puzzles on one line; put each on its own, or name the columns")
    if unsolved:
        return Entry(line, unsolved[0], solved[0] if solved else "")
    if not (whole_line := make_entry(line, text, side=side)).fault:
        return whole_line
    damaged = [word for word, cells in zip(attempts, parsed, strict=True) if not cells]
    if not damaged and re.match(r"\S{0,29}[,;\t]", text.strip(" ")) and not re.match(r"[1-9]\d{0,8}\W", text):
        return Entry(line, fault="a solution, with no puzzle before it")
    return make_entry(line, (damaged or attempts)[0], side=side)


def _read_spaced_cells(line: int, text: str, side: int) -> Entry | None:
    """A field for each cell, or rows and boxes set apart by spaces or bars."""
    count, fields = side * side, [field.strip() for field in _split(text, max(",;\t", key=text.count))]
    if len(fields) > count - side and all(len(field) <= len(str(side)) for field in fields) and any(fields):
        return make_entry(line, " ".join(field or "." for field in fields), side=side)
    words = WORD.findall(text)
    cells = "".join(words)
    if (
        len(cells) > max(count - 2 * side, 3 * side)
        and is_attempt(cells, side)
        and (any(map(str.isdigit, cells)) or (side > SIDE and len(cells) == count))
    ):
        is_pencil_row = (
            len(words) == side and len({len(word) for word in words}) > 2 and not set(cells) - set("123456789")
        )
        return None if is_pencil_row else make_entry(line, text, side=side)
    return None
