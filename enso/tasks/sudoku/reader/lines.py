"""Text files: decides for each line whether it is a record, a grid row, a header or a remark."""

import re
from collections.abc import Iterable, Iterator

from enso.tasks.sudoku.reader.cells import Entry
from enso.tasks.sudoku.reader.grids import GridCollector, is_rule, parse_row
from enso.tasks.sudoku.reader.records import Table, read_record

_COMMENT = re.compile(r"(^|\s)(#|//|%).*")
_SECTION = re.compile(r"\[([A-Za-z][\w ]*)\]")
_SECTIONS_WITHOUT_CLUES = {"state", "solution", "pencilmarks", "colours", "colors", "moves", "history"}
_FULL_WIDTH = {0xFEE0 + ord(mark): mark for mark in "0123456789."}
_TO_PLAIN = dict.fromkeys(map(ord, "\ufeff\u200b\x1a\x00")) | _FULL_WIDTH


def read_lines(lines: Iterable[str]) -> Iterator[Entry]:
    grids = GridCollector()
    table: Table | None = None
    skipping = False
    for number, text in enumerate(lines, 1):
        # Millions of rows take this path, so it comes before all tidying.
        if table and not grids and text[:1] != "#" and (entry := table.read(number, text)):
            yield entry
            continue
        text = text.translate(_TO_PLAIN)
        content = _COMMENT.sub("", text)
        if section := _SECTION.fullmatch(content.strip()):
            skipping = section[1].lower().replace(" ", "") in _SECTIONS_WITHOUT_CLUES
            yield from grids.end_grid()
        elif skipping:
            continue
        elif not content.strip(" "):
            yield from grids.end_block()
        elif not is_rule(content) and (entry := read_record(number, content)):
            yield from grids.end_grid()
            if not (table and table.is_total(text)):
                yield (table and (table.read(number, text) or table.fault_in(number, text))) or entry
        elif row := parse_row(number, content):
            grids.add(row)
        elif not is_rule(content):
            yield from grids.end_grid()
            if header := Table.from_header(number, content):
                table = header
            elif table and (entry := table.fault_in(number, content)):
                yield entry
    yield from grids.end_grid()
