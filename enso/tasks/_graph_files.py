"""A graph's edges, from DIMACS's layout or from a bare list."""

import re
from typing import NamedTuple

from enso.errors import DataError
from enso.files._lines import dimacs_lines, is_whole_number, whole_numbers, worded_lines
from enso.problems.problem import check_size

_COLUMNS = re.compile(
    r"(?i)(source|src|from|start|u|(node|vertex|v)_?[1a]?) (target|dst|dest|to|end|v|(node|vertex|v)_?[2b]?)"
)
_AFTER_AN_EDGE = re.compile(r"|[-+]?[\d.]+(e[-+]?\d+)?|\{.*\}")  # a weight, or networkx's attributes


class Listed(NamedTuple):
    line: int
    vertices: int
    names: list[str]  # empty if they count from 1
    edges: list[tuple[int, int]]  # from 0, with the lower first. They may repeat, or be loops
    notes: list[str]


def read_dimacs(text: str) -> Listed:
    lines = dimacs_lines(text, ("edge", "edges", "col"), "p edge VERTICES EDGES")
    start, counts = next(lines)
    vertices, promised = whole_numbers(start, counts)
    check_size(vertices, promised)
    listed = []
    for number, (mark, *words) in lines:
        if mark.lower() == "n":  # a vertex's weight
            continue
        if mark.lower() != "e" or len(words) != 2:
            raise DataError(f"line {number}: expected an edge, `e VERTEX VERTEX`")
        low, high = sorted(whole_numbers(number, words))
        if low < 1 or high > vertices:
            raise DataError(f"line {number}: vertex {low if low < 1 else high} is not among 1 to {vertices}")
        listed.append((low - 1, high - 1))
    distinct, loops = len(set(listed)), len({edge for edge in listed if edge[0] == edge[1]})
    # Published files count in all these ways.
    if promised not in (
        len(listed),
        distinct,
        distinct - loops,
        2 * distinct,
        2 * distinct - loops,
        2 * (distinct - loops),
    ):
        raise DataError(f"line {start}: the header promises {promised:,} edges, and the file has {len(listed):,}")
    return Listed(start, vertices, [], listed, [])


def _pairs(text: str, notes: list[str]) -> list[tuple[int, list[str]]]:
    """Lines above the first edge that cannot be edges are titles."""
    lines = [(number, words) for number, words in worded_lines(re.sub(r"(?m)(^|\s)(#|%|//).*", r"\1", text))]
    numbered = [is_whole_number(words[min(1, len(words) - 1)]) for _, words in lines]
    has_numbers, pairs = 2 * sum(numbered) > len(lines), list[tuple[int, list[str]]]()
    for number, words in lines:
        words = [word for word in words if word not in ("-", "--", "->")]
        if has_numbers and words[:1] in (["c"], ["C"]):
            continue
        words = words[has_numbers and len(words) > 2 and words[0].lower() == "e" :]
        is_edge = len(words) > 1 and _AFTER_AN_EDGE.fullmatch(
            "".join(words[2:3] if len(words) < 4 else [" ".join(words[2:])])
        )
        is_title = (
            not is_edge or _COLUMNS.fullmatch(" ".join(words[:2])) or (has_numbers and not is_whole_number(words[0]))
        )
        if is_title and not pairs:
            notes.append(f"line {number} was taken for a title")
        elif not is_edge:
            raise DataError(f"line {number}: expected an edge, as two vertices")
        else:
            pairs.append(
                (
                    number,
                    [str(whole_numbers(number, [word])[0]) if is_whole_number(word) else word for word in words[:2]],
                )
            )
    return pairs


def read_edge_list(text: str) -> Listed:
    notes: list[str] = []
    if not (pairs := _pairs(text, notes)):
        raise DataError("expected an edge on each line, and found none")
    (start, first), named = pairs[0], dict.fromkeys(name for _, pair in pairs[1:] for name in pair)
    are_numbers = all(map(is_whole_number, [*first, *named]))
    if are_numbers and named and int(first[1]) == len(pairs) - 1 and int(first[0]) >= max(map(int, named)):
        check_size(int(first[0]), 0)
        notes.append(f"line {start} was taken for the numbers of vertices and edges")
        lowest, pairs = int("0" not in named), pairs[1:]
        named |= dict.fromkeys(map(str, range(lowest, lowest + int(first[0]))))
    else:
        named = dict.fromkeys([*first, *named])
    names = sorted(named, key=int) if are_numbers else list(named)
    places = {name: place for place, name in enumerate(names)}
    edges = [(min(ends), max(ends)) for ends in ([places[name] for name in pair] for _, pair in pairs)]
    return Listed(start, len(names), names, edges, notes)
