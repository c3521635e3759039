"""Puzzles drawn as rows: plain, framed, or saved from a spreadsheet."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from string import ascii_uppercase

from enso.tasks.sudoku.reader.cells import SIDE, Entry, _any_symbols, make_entry, symbols_of

_FRAME = re.compile(r"[|!:+\[\]\u2500-\u257f]")
_RULE = re.compile(r"[\s|!:+*=_.',;~\u2013\u2014\u2500-\u257f-]+")
_RULE_STROKE = re.compile(r"[-=_~\u2013\u2014\u2500-\u257f]")
DATE = re.compile(r"\d{4}[-.]\d\d[-.]\d\d|\d\d?[-.]\d\d?[-.]\d{4}")
_WHOLE_NUMBER = re.compile(r"(\d\d?)\.0+")
_BAND = 3


@dataclass(frozen=True)
class Row:
    line: int
    cells: str = ""
    fault: str = ""
    pencil_marks: bool = False
    is_delimited: bool = False
    filler: str | None = None  # a row of just this mark may be nine blanks, or may only part two grids


def _delimited_cells(text: str, side: int) -> list[str] | None:
    delimiter = max(",;\t|", key=text.count)
    if text.count(delimiter) < side - 2:
        return None
    fields = [field.strip().strip("\"'[] ") for field in text.split(delimiter)]
    if delimiter == "|" and len(fields) > side and not fields[0] and not fields[-1]:
        fields = fields[1:-1]
    while len(fields) > side and not fields[-1]:
        fields.pop()
    fields = [found[1] if (found := _WHOLE_NUMBER.fullmatch(field)) else field for field in fields]
    long = [field for field in fields if len(field) > 1 and (side <= SIDE or field not in symbols_of(side))]
    is_bad_cell = len(fields) == side and any(len(field) == 1 for field in fields)  # and not a title
    return fields if not long or (len(long) == 1 and (len(long[0]) == 2 or is_bad_cell)) else None


def parse_row(line: int, text: str, side: int = SIDE) -> Row | None:
    """The grid row that a line holds, sound or damaged, or None if it is something else."""
    fields = _delimited_cells(text, side)
    is_delimited = fields is not None
    if fields is None:
        words = _FRAME.sub(" ", text.strip("\"',; \t")).replace("…", "...").split()
        are_numbers = side > SIDE and len(words) > side // 2 and max(map(len, words)) <= 2
        fields = words if are_numbers else list("".join(words))
        if side <= SIDE and len(words) == side and len(fields) > side + 2 and all(map(str.isdigit, words)):
            return Row(line, fault="pencil marks, not clues", pencil_marks=True)
        if DATE.fullmatch(text.strip()):
            return None
    elif not any(fields):
        return Row(line, "." * side, filler="")
    cells = [field or "." for field in fields]
    symbols = symbols_of(side)
    strangers = [cell for cell in cells if cell not in _any_symbols(side)]
    if len(cells) == side and not strangers:
        is_filler = len(set(cells)) == 1 and cells[0] in "-_*"
        marks = "".join(symbols[cell] if cell[0].isalnum() and len(cell) > 1 else cell[0] for cell in cells)
        return Row(line, marks, is_delimited=is_delimited, filler=cells[0] if is_filler else None)
    if is_rule(text) or abs(len(cells) - side) > side // 3 or len(strangers) > 1:
        return None
    if len(cells) == side:
        return Row(line, fault=f"{strangers[0]!r} is neither a digit nor a blank mark")
    return None if strangers else Row(line, fault=f"{len(cells)} cells in a row, not {side}")


def is_rule(text: str) -> bool:
    return bool(_RULE.fullmatch(text) and _RULE_STROKE.search(text))


def _settle_fillers(block: list[Row], side: int) -> list[Row]:
    """Decide which empty rows belong to a grid, by the blank mark in use and by counting."""
    marks = {mark for row in block if row.filler is None for mark in row.cells}
    block = [row for row in block if not row.filler or row.filler in marks]
    runs = [list(run) for is_real, run in groupby(block, lambda row: row.filler is None) if is_real]
    real = [row for run in runs for row in run]
    whole_grids = all(len(run) % side == 0 for run in runs)
    whole_bands = len(real) % side == 0 and all(len(run) % _BAND == 0 for run in runs)
    return real if whole_grids or whole_bands else block


class GridCollector:
    """Gathers rows into grids. A blank line or a title bounds the harm that a lost row can do."""

    def __init__(self, side: int = SIDE, skipped: list[int] | None = None) -> None:
        self.side, self.skipped = side, [] if skipped is None else skipped
        self.has_records = False  # among one-line puzzles, a lone row is one that was cut short
        self._block: list[Row] = []  # rows since the last blank line
        self._parts: list[list[Row]] = []  # short blocks that may add up to one grid
        self._has_clues = False

    def __bool__(self) -> bool:
        return bool(self._block or self._parts)

    @property
    def is_inside_a_grid(self) -> bool:
        return bool(len(self._block) % self.side) and not self.has_records

    def add(self, row: Row) -> None:
        self._block.append(row)

    def end_block(self) -> Iterator[Entry]:
        block, self._block = _settle_fillers(self._block, self.side), []
        if not block:
            return
        if 2 * sum(row.pencil_marks for row in block) >= len(block):
            yield from self._give_up_on_parts()
            if not self._has_clues and len(block) > self.side // 2:
                yield Entry(block[0].line, fault="a grid of pencil marks, with no grid of clues before it")
            else:
                self.skipped += [row.line for row in block]
            return
        if (
            len(block) % self.side == 1
            and len(block) > self.side
            and (block[0].fault or block[0].cells.upper() == ascii_uppercase[: self.side])
        ):
            self.skipped.append(block.pop(0).line)  # a title made of digits, or the columns' letters
        joined = [row for part in (*self._parts, block) for row in part]
        completes_a_grid = len(joined) == self.side and not any(row.fault for row in joined)
        is_uneven = self._parts and len(block) != len(self._parts[0]) and len(block) > _BAND
        if len(block) >= self.side or (is_uneven and not completes_a_grid):
            yield from self._give_up_on_parts()
        if len(block) >= self.side:
            yield from self._split(block)
            return
        self._parts.append(block)
        rows = [row for part in self._parts for row in part]
        if len(rows) >= self.side:
            self._parts = []
            yield from self._split(rows)

    def end_grid(self) -> Iterator[Entry]:
        yield from self.end_block()
        yield from self._give_up_on_parts()

    def _give_up_on_parts(self) -> Iterator[Entry]:
        rows, self._parts = [row for part in self._parts for row in part], []
        if len(rows) >= _BAND or any(row.is_delimited or not (row.fault or self.has_records) for row in rows):
            yield from self._split(rows)
        elif self.has_records:
            yield from (Entry(row.line, fault="the line is cut short") for row in rows)
        else:  # a stray number, such as a date
            self.skipped += [row.line for row in rows]

    def _split(self, rows: list[Row]) -> Iterator[Entry]:
        self._has_clues = True
        if len(rows) % self.side:
            fault = f"lines {rows[0].line} to {rows[-1].line} hold {len(rows)} rows, and a grid has {self.side}"
            yield from [Entry(rows[0].line, fault=fault)] * max(1, round(len(rows) / self.side))
            return
        for start in range(0, len(rows), self.side):
            grid = rows[start : start + self.side]
            damaged = next((row for row in grid if row.fault), None)
            if damaged:
                yield Entry(damaged.line, fault=damaged.fault)
            else:
                yield make_entry(grid[0].line, "".join(row.cells for row in grid), side=self.side)
