"""Graph colouring, in DIMACS `.col` or as a list of edges."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from enso.errors import DataError, require
from enso.files.lines import dimacs_lines, is_whole_number, whole_numbers, worded_lines
from enso.system.settings import Count
from enso.tasks.base import TASKS, Instance, Record, Sketch, Task
from enso.tasks.problem import Flags, Problem, check_size
from enso.wording import listed

_COLUMNS = re.compile(
    r"(?i)(source|src|from|start|u|(node|vertex|v)_?[1a]?) (target|dst|dest|to|end|v|(node|vertex|v)_?[2b]?)"
)
_AFTER_AN_EDGE = re.compile(r"|[-+]?[\d.]+(e[-+]?\d+)?|\{.*\}")  # a weight, or networkx's attributes
_MOST_COMPARED = 64  # of the vertices that would cover equally many new edges
_ANY_HEADER = r"""(?im)(^|\r)[ \t"]*p[\s,;"]+\w+[ \t,;"]+\d+[ \t,;"]+\d"""
_GENERATED_COLOURS = (3, 3, 4, 5, 5, 6, 8, 10, 12)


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


def _cliques(vertices: int, edges: list[tuple[int, int]]) -> Iterator[list[int]]:
    """A greedy cover of the edges. Each clique grows by the vertex that covers most new ones."""
    neighbours: list[set[int]] = [set() for _ in range(vertices)]
    for first, second in edges:
        neighbours[first].add(second)
        neighbours[second].add(first)
    uncovered = [set(near) for near in neighbours]
    for vertex in sorted(range(vertices), key=lambda vertex: -len(neighbours[vertex])):
        own = neighbours[vertex]
        shared = {near: own & neighbours[near] for near in sorted(uncovered[vertex])}  # it costs the smaller degree
        for first in sorted(shared, key=lambda near: -len(shared[near])):
            if first not in uncovered[vertex]:
                continue
            clique = [vertex, first]
            gains = {near: (near in uncovered[vertex]) + (near in uncovered[first]) for near in sorted(shared[first])}
            while gains:
                most = max(gains.values())
                leaders = islice((near for near, gain in gains.items() if gain == most), _MOST_COMPARED)
                clique.append(new := max(leaders, key=lambda near: len(gains.keys() & neighbours[near])))
                gains = {
                    near: gain + (near in uncovered[new]) for near, gain in gains.items() if near in neighbours[new]
                }
            for member in clique:
                uncovered[member].difference_update(clique)
            yield clique


def _flat_edges(pairs: list[list[int]], planted: list[int], colours: int, count: int) -> list[list[int]]:
    """Up to `count` of the `pairs`, so evenly spread that degrees give little away (Culberson and Luo 1996)."""
    between_two = math.ceil(count / max(1, math.comb(colours, 2)))
    into_one = math.ceil(between_two / (len(planted) // colours))
    of_colours: Counter[frozenset[int]] = Counter()
    of_vertex: Counter[tuple[int, int]] = Counter()
    edges: list[list[int]] = []
    for first, second in pairs:
        both, ends = frozenset((planted[first], planted[second])), [(first, planted[second]), (second, planted[first])]
        if len(edges) < count and of_colours[both] < between_two and all(of_vertex[end] < into_one for end in ends):
            of_colours[both] += 1
            of_vertex.update(ends)
            edges.append([first, second])
    return edges


@dataclass(frozen=True)
class Graph(Instance):
    """Vertices count from 0 here. An answer is a colour for each, from 1."""

    vertices: int
    edges: list[tuple[int, int]]
    colours: int
    names: Sequence[str] = ()  # the file's own, where they are not 1, 2, 3 and so on
    notes: Sequence[str] = ()

    def _name(self, vertex: int) -> str:
        return self.names[vertex] if self.names else str(vertex + 1)

    def problem(self) -> Problem:
        candidates = np.arange(self.vertices * self.colours).reshape(self.vertices, self.colours)
        cliques, members = [], candidates.size
        for clique in _cliques(self.vertices, self.edges):
            check_size(candidates.size, members := members + len(clique) * self.colours)
            cliques.append(clique)
        # A clique of as many vertices as there are colours holds each colour once.
        full = [candidates[clique].T for clique in cliques if len(clique) == self.colours]
        others = [candidates[clique].T for clique in cliques if len(clique) != self.colours]
        return Problem.from_tables(candidates.size, [candidates, *full], others)

    def answer(self, is_chosen: Flags) -> list[int]:
        return (is_chosen.reshape(self.vertices, self.colours).argmax(1) + 1).tolist()

    def _clashes(self, answer: list[int]) -> list[tuple[int, int]]:
        return [(first, second) for first, second in self.edges if answer[first] == answer[second]]

    def obeys_rules(self, answer: list[int]) -> bool:
        has_colours = len(answer) == self.vertices and all(1 <= colour <= self.colours for colour in answer)
        return has_colours and not self._clashes(answer)

    def report(self, answer: list[int], solved: bool, remark: str) -> str:
        """DIMACS's solution format: `l VERTEX COLOUR`."""
        labels = (f"{'l' if solved else 'c l'} {self._name(vertex)} {colour}" for vertex, colour in enumerate(answer))
        return "\n".join([f"c {remark}", f"s col {len(set(answer))}" if solved else "s UNKNOWN", *labels])

    def name_group(self, problem: Problem, group: int) -> str:
        places = [divmod(member, self.colours) for member in problem.members_of(group)]
        if group < self.vertices:
            return f"one colour for vertex {self._name(group)}"
        names = [self._name(vertex) for vertex, _ in places]
        return f"colour {places[0][1] + 1} among {listed(names, 'vertex', 'vertices')}"

    def report_impossible(self, remark: str) -> str:
        return f"c {remark}\ns UNSATISFIABLE"

    def source(self) -> str:
        return "\n".join([f"p edge {self.vertices} {len(self.edges)}", *(f"e {u + 1} {v + 1}" for u, v in self.edges)])

    def sketch(self, answer: list[int]) -> Sketch:
        blamed = set(chain.from_iterable(self._clashes(answer)))
        faulty = [vertex in blamed for vertex in range(self.vertices)]
        return Sketch(0, list(map(self._name, range(self.vertices))), is_faulty=faulty, hues=answer, edges=self.edges)


@TASKS.register("colouring")
@dataclass(frozen=True)
class Colouring(Task):
    suffixes = (".col", ".edgelist", ".edges")
    example = "p edge 3 2\ne 1 2\ne 2 3\nor just two vertices on each line"

    colours: Count | None = None
    flat: bool = False  # whether a generated graph's edges are spread evenly, which makes it harder

    @property
    def spec(self) -> dict[str, Any]:
        """Seeds and caches follow from it, so it leaves out a `flat` that is not set."""
        return {key: value for key, value in super().spec.items() if value is not False}

    @classmethod
    def recognises(cls, text: str) -> bool:
        return bool(re.search(r"""(?im)(^|\r)[ \t"]*p[\s,;"]+(edges?|col)\b""", text))

    def read(self, text: str) -> Iterator[Record]:
        require(self.colours, "a graph needs the number of colours: --colours N")
        assert self.colours
        has_header = self.recognises(text) or re.search(_ANY_HEADER, text)
        start, vertices, names, given, notes = (read_dimacs if has_header else read_edge_list)(text)
        check_size(vertices * (colours := min(self.colours, max(1, vertices))), len(given))
        edges = [(low, high) for low, high in dict.fromkeys(given) if low != high]
        if loops := list(dict.fromkeys(names[low] if names else low + 1 for low, high in given if low == high)):
            notes.append(f"dropped the self-loops at {listed(loops, 'vertex', 'vertices')}")
        yield Record(start, Graph(vertices, edges, colours, names, notes))

    def generate(self, random: np.random.Generator, size: int, density: float) -> tuple[Graph, Flags]:
        """About `size` candidates, with a planted colouring. Near a `density` of 1, random graphs have none."""
        colours = self.colours or int(random.choice(_GENERATED_COLOURS))
        vertices = max(2 * colours, size // colours)
        planted = random.permutation(vertices) % colours
        pairs = np.argwhere(np.triu(planted[:, None] != planted))
        degree = density * ((2 * colours - 1) * math.log(colours) - 1)
        shuffled, count = random.permutation(pairs), min(round(degree * vertices / 2), 2 * len(pairs) // 3)
        edges = (
            _flat_edges(shuffled.tolist(), planted.tolist(), colours, count) if self.flat else shuffled[:count].tolist()
        )
        solution = np.eye(colours, dtype=bool)[planted].ravel()
        return Graph(vertices, [(u, v) for u, v in edges], colours), solution
