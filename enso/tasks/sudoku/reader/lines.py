"""Text files: decides for each line whether it is a record, a grid row, a header or a remark."""

import re
from collections.abc import Iterable, Iterator

from enso.tasks.sudoku.reader.cells import SIDE, SPREADSHEET_ERROR, Entry, is_attempt, make_entry, symbols_of
from enso.tasks.sudoku.reader.grids import DATE, GridCollector, Row, is_rule, parse_row
from enso.tasks.sudoku.reader.records import WORD, Table, read_record

_COMMENT = re.compile(r"(^|\s)(#|//|%|```\w*\s*$).*")
_NUMBERED = re.compile(r"\s*#[\w/!?-]{1,12}[\s,;:|.)]")  # an id such as #2, and not a comment
_SECTION = re.compile(r"\[([A-Za-z][\w ]*)\]")
_SECTIONS_WITHOUT_CLUES = {"state", "solution", "pencilmarks", "colours", "colors", "moves", "history"}
_FULL_WIDTH = {0xFEE0 + ord(mark): mark for mark in "0123456789.,#:"} | {0x3000: " "}
_TO_PLAIN = dict.fromkeys(map(ord, "\ufeff\u200b\x1a\x00")) | _FULL_WIDTH
_NUMBER_IN_A_TITLE = re.compile(r"[1-9]\d{0,4}\.?")
_SHORTEST_STUMP = 10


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
            grids.add(Row(number, fault="the row is cut short"))
        elif not is_rule(content) or (grids.has_records and not content.strip(".") and not grids):
            yield from grids.end_grid()
            if header := Table.from_header(number, content, side):
                table = header
            elif entry := (table and table.fault_in(number, content)) or _stump(number, content, side):
                yield entry
            elif WORD.search(content):
                skipped.append(number)
    yield from grids.end_grid()
