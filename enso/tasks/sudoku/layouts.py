"""Sudokus in text: on one line each, in a table with a header, or drawn as a grid."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from string import ascii_uppercase

from enso.errors import DataError
from enso.tasks.sudoku import cells as marks
from enso.tasks.sudoku.cells import (
    SIDE,
    SPREADSHEET_ERROR,
    Entry,
    any_symbols,
    find_named,
    is_attempt,
    make_entry,
    parse_cells,
    symbols_of,
)
from enso.tasks.sudoku.rules import SYMBOLS

WORD = re.compile(r"""[^\s,;|:="'`]+""")
_TOTAL = re.compile(r"(?i)\W*totals?\b")
_SOLO_ID = re.compile(r"(?<![\w.])(\d+)x(\d+)([a-z]*\d?[a-z]*)([:#])([a-z\d_,]*)(?=\s|$)")
_FRAME = re.compile(r"[|!:+\[\]\u2500-\u257f]")
_RULE = re.compile(r"[\s|!:+*=_.',;~\u2013\u2014\u2500-\u257f-]+")
_RULE_STROKE = re.compile(r"[-=_~\u2013\u2014\u2500-\u257f]")
DATE = re.compile(r"\d{4}[-.]\d\d[-.]\d\d|\d\d?[-.]\d\d?[-.]\d{4}")
_WHOLE_NUMBER = re.compile(r"(\d\d?)\.0+")
_BAND = 3
_COMMENT = re.compile(r"(^|\s)(#|//|%|```\w*\s*$).*")
_NUMBERED = re.compile(r"\s*#[\w/!?-]{1,12}[\s,;:|.)]")  # an id such as #2, and not a comment
_SECTION = re.compile(r"\[([A-Za-z][\w ]*)\]")
_SECTIONS_WITHOUT_CLUES = {"state", "solution", "pencilmarks", "colours", "colors", "moves", "history"}
_FULL_WIDTH = {0xFEE0 + ord(mark): mark for mark in "0123456789.,#:"} | {0x3000: " "}
_TO_PLAIN = dict.fromkeys(map(ord, "\ufeff\u200b\x1a\x00")) | _FULL_WIDTH
_NUMBER_IN_A_TITLE = re.compile(r"[1-9]\d{0,4}\.?")
_SHORTEST_STUMP = 10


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


@dataclass(frozen=True)
class GridRow:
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


def parse_row(line: int, text: str, side: int = SIDE) -> GridRow | None:
    """The grid row that a line holds, sound or damaged, or None if it is something else."""
    fields = _delimited_cells(text, side)
    is_delimited = fields is not None
    if fields is None:
        words = _FRAME.sub(" ", text.strip("\"',; \t")).replace("…", "...").split()
        are_numbers = side > SIDE and len(words) > side // 2 and max(map(len, words)) <= 2
        fields = words if are_numbers else list("".join(words))
        if side <= SIDE and len(words) == side and len(fields) > side + 2 and all(map(str.isdigit, words)):
            return GridRow(line, fault="pencil marks, not clues", pencil_marks=True)
        if DATE.fullmatch(text.strip()):
            return None
    elif not any(fields):
        return GridRow(line, "." * side, filler="")
    cells = [field or "." for field in fields]
    symbols = symbols_of(side)
    strangers = [cell for cell in cells if cell not in any_symbols(side)]
    if len(cells) == side and not strangers:
        is_filler = len(set(cells)) == 1 and cells[0] in "-_*"
        marks = "".join(symbols[cell] if cell[0].isalnum() and len(cell) > 1 else cell[0] for cell in cells)
        return GridRow(line, marks, is_delimited=is_delimited, filler=cells[0] if is_filler else None)
    if is_rule(text) or abs(len(cells) - side) > side // 3 or len(strangers) > 1:
        return None
    if len(cells) == side:
        return GridRow(line, fault=f"{strangers[0]!r} is neither a digit nor a blank mark")
    return None if strangers else GridRow(line, fault=f"{len(cells)} cells in a row, not {side}")


def is_rule(text: str) -> bool:
    return bool(_RULE.fullmatch(text) and _RULE_STROKE.search(text))


def _settle_fillers(block: list[GridRow], side: int) -> list[GridRow]:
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
        self._block: list[GridRow] = []  # rows since the last blank line
        self._parts: list[list[GridRow]] = []  # short blocks that may add up to one grid
        self._has_clues = False

    def __bool__(self) -> bool:
        return bool(self._block or self._parts)

    @property
    def is_inside_a_grid(self) -> bool:
        return bool(len(self._block) % self.side) and not self.has_records

    def add(self, row: GridRow) -> None:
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

    def _split(self, rows: list[GridRow]) -> Iterator[Entry]:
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


def _without_comment(text: str, table: Table | None, side: int) -> str:
    """A mark starts a comment unless the line's puzzle comes after it, as in `Puzzle #2: ...`."""
    before = _COMMENT.sub("", text)
    if before == text or SPREADSHEET_ERROR.match(text.strip(' "')):
        return text
    if before.strip():
        is_whole = read_record(0, before, side) or parse_row(0, before, side)
        return text if not is_whole and (read_record(0, text, side) or _stump(0, text, side)) else before
    if not table and Table.from_header(0, text, side) and re.match(r"\s*#[,;\t]", text):
        return text
    is_row = _NUMBERED.match(text) or (
        table and re.match(r"#[^\d.]*\d{0,9}" + re.escape(table.delimiter), text) and table.puzzle_column
    )
    return text if is_row and (read_record(0, text, side) or _stump(0, text, side)) else ""


def _stump(line: int, text: str, side: int) -> Entry | None:
    """What is left of a one-line puzzle that was cut short or overwritten."""
    words = WORD.findall(text)
    for word in words:
        is_alone = len(words) == 1 and set(word) <= symbols_of(side).keys() and not _NUMBER_IN_A_TITLE.fullmatch(word)
        if SPREADSHEET_ERROR.fullmatch(word) or (
            is_attempt(word, side, 2 if is_alone else _SHORTEST_STUMP) and not DATE.search(word)
        ):
            return make_entry(line, word, side=side)
    return None


def read_lines(lines: Iterable[str], side: int = SIDE, skipped: list[int] | None = None) -> Iterator[Entry]:
    """A line of just a form feed starts a new sheet."""
    skipped = [] if skipped is None else skipped
    grids = GridCollector(side, skipped)
    table: Table | None = None
    skipping = False
    for number, text in enumerate(lines, 1):
        # Millions of rows take this path, so it comes before all tidying.
        if table and not grids and text[:1] != "#" and (entry := table.read(number, text)):
            grids.has_records = True
            yield entry
            continue
        text = text.translate(_TO_PLAIN)
        content = _without_comment(text, table, side)
        is_one_word = len(content.split()) == 1
        if (section := _SECTION.fullmatch(content.strip())) or text == "\f":
            skipping = bool(section and section[1].lower().replace(" ", "") in _SECTIONS_WITHOUT_CLUES)
            table = None
            yield from grids.end_grid()
        elif skipping or not content.strip(" "):
            skipped += [number] * bool(text.strip())
            yield from grids.end_block()
        elif not is_rule(content) and (entry := read_record(number, content, side)):
            grids.has_records = True
            yield from grids.end_grid()
            if table and table.is_total(text):
                skipped.append(number)
            elif in_table := table and table.read(number, content):
                yield in_table
            else:  # a row of another width may still hold a plain puzzle
                is_plain = not table or (table.is_askew(content) and "0" in entry.puzzle)
                yield (table and not is_plain and table.fault_in(number, content)) or entry
        elif not (table and grids.has_records and table.delimiter != " ") and (row := parse_row(number, content, side)):
            grids.add(row)
        elif grids.is_inside_a_grid and is_one_word and not is_rule(content) and _stump(number, content, side):
            grids.add(GridRow(number, fault="the row is cut short"))
        elif not is_rule(content) or (grids.has_records and not content.strip(".") and not grids):
            yield from grids.end_grid()
            if header := Table.from_header(number, content, side):
                table = header
            elif entry := (table and table.fault_in(number, content)) or _stump(number, content, side):
                yield entry
            elif WORD.search(content):
                skipped.append(number)
    yield from grids.end_grid()
