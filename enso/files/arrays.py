"""The cells and the shape of an array in one field, as nested lists or as Python, NumPy and torch print it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from enso.errors import DataError
from enso.files.cells import holds, symbol

_PRINTED = re.compile(
    r"""\s*(?=.*[\w'".][\])]*[\s,])((array|tensor|list)\()?\[.*\](.*\))?[\s,]*|\s*\(.*[\w'"],.*\)[\s,]*""", re.DOTALL
)
_TOKEN = re.compile(
    r"""(?P<skip>\b(?:dtype|device|shape|requires_grad)=(?:\([^)]*\)|[^,)]*))|(?P<call>\b[A-Za-z][\w.]*\()"""
    r"""|(?P<open>[\[(])|(?P<close>[\])])|'(?P<single>[^']*)'|"(?P<double>[^"]*)"|(?P<word>[^\s,\[\]()]+)"""
)
_BARE_POINT = re.compile(r"(?<=\d)\.(?=$|e[-+]\d+$)")  # NumPy prints 1.0 as `1.`
_DEEPEST = 8


def is_printed(text: str) -> bool:
    return bool(_PRINTED.fullmatch(text))


def parse_printed(text: str) -> list[Any]:
    """The nested lists that the text shows. Nothing is evaluated."""
    lists: list[list[Any]] = [[]]
    is_list: list[bool] = []  # for each open bracket; a call such as `array(` adds no level
    for token in _TOKEN.finditer(text):
        kind, word = token.lastgroup, token[token.lastgroup or 0]
        if kind in ("open", "call"):
            is_list.append(kind == "open")
            lists += [[]] * is_list[-1]
        elif kind == "close":
            if not is_list:
                raise DataError("closes a bracket that it did not open")
            if is_list.pop():
                inner = lists.pop()
                lists[-1].append(inner)
        elif kind == "word" and word in ("...", "…"):
            raise DataError("was printed with ... in place of some cells, which are lost; save it with .tolist()")
        elif kind == "word":
            lists[-1].append(None if word in ("None", "null") else _BARE_POINT.sub(".0", word))
        elif kind != "skip":
            lists[-1].append(word)
    if is_list:
        raise DataError("has a bracket that is not closed")
    return lists[0][0] if len(lists[0]) == 1 and isinstance(lists[0][0], list) else lists[0]


def flatten(array: Sequence[Any], depth: int = 0) -> tuple[list[str], str]:
    """The cells in reading order, and the shape in words: "6", "2 x 3", or for rows that differ, "(3, 2)"."""
    if depth > _DEEPEST:
        raise DataError(f"is nested more than {_DEEPEST} deep")
    if not holds(array, list | tuple | Mapping):
        return list(map(symbol, array)), str(len(array))
    if any(isinstance(one, Mapping) for one in array):
        raise DataError("holds named parts; give each part a column of its own")
    parts = [flatten(one, depth + 1) if isinstance(one, list | tuple) else ([symbol(one)], "1") for one in array]
    shapes = [shape for _, shape in parts]
    shape = f"{len(parts)} x {shapes[0]}" if len(set(shapes)) == 1 else f"({', '.join(shapes)})"
    return [cell for cells, _ in parts for cell in cells], shape


def grid_columns(shape: str) -> int:
    """The number of columns if the shape is a grid, and else 0."""
    sides = [int(side) for side in shape.split(" x ") if side != "1"] if re.fullmatch(r"[\d x]+", shape) else []
    return sides[1] if len(sides) == 2 else 0
