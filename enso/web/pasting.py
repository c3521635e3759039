"""Which cells a pasted block fills. It lands where it was aimed, and its empty cells keep their places."""

import re
from collections.abc import Callable

from enso.errors import DataError

Block = list[list[str]]


def blocks_in(text: str) -> list[Block]:
    """The ways to read it, the likeliest first: at a separator, at spaces, as letters, and as a word a line."""
    lines = text.removesuffix("\n").removesuffix("\r").splitlines() or [""]
    for mark in (mark for mark in "\t;," if mark in text):
        return [[[cell.strip() for cell in line.split(mark)] for line in lines]]
    words = [line.split() or [""] for line in lines]
    letters = [[letter.strip() for letter in line] or [""] for line in lines]
    is_spaced = len({len(row) for row in words if row != [""]}) == 1 and not re.search(r"(?m)^ |\S  +\S", text)
    lone = [[line.strip()] for line in lines]
    packed = [list("".join(line.split())) or [""] for line in lines]
    return [lone, words, packed, letters] if is_spaced or len(lines) == 1 else [lone, letters, words]


def placed(block: Block, at: int, cells: int, columns: int) -> dict[int, str] | None:
    """A block of the whole's size fills the whole. With no `columns`, the cells are one row."""
    flat, width = [word for row in block for word in row], max(map(len, block))
    if len(flat) == cells and (not columns or len(block) == 1 or width in (1, columns)):
        return dict(enumerate(flat))
    if len(block) == 1 or not columns:
        return dict(enumerate(flat, at)) if at + len(flat) <= cells else None
    if len(block) * columns == cells and width == columns:
        at, block = 0, [row + [""] * (columns - len(row)) for row in block]
    if at % columns + width > columns or at + (len(block) - 1) * columns >= cells:
        return None
    return {at + down * columns + right: word for down, row in enumerate(block) for right, word in enumerate(row)}


def pasted(text: str, at: int, cells: int, columns: int, spelled: Callable[[str], str | None]) -> dict[int, str]:
    """`spelled` gives a word as the page shows it, or None if it is no symbol."""
    known = [block for block in blocks_in(text) if all(spelled(word) is not None for row in block for word in row)]
    options = [words for block in known if (words := placed(block, at, cells, columns))]
    if not options:
        raise DataError("those cells do not fit from here" if known else "that holds an unknown symbol")
    return {
        place: spelled(word) or ""
        for place, word in next((one for one in options if len(one) == cells), options[0]).items()
    }
