"""Graph colouring, in DIMACS `.col` or as a list of edges."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from enso.errors import require
from enso.parts.bounds import Count
from enso.problems.problem import Flags, Problem, check_size
from enso.tasks._graph_files import read_dimacs, read_edge_list
from enso.tasks.base import TASKS, Instance, Record, Task
from enso.tasks.pictures import Sketch
from enso.wording import listed

_MOST_COMPARED = 64  # of the vertices that would cover equally many new edges
_ANY_HEADER = r"""(?im)(^|\r)[ \t"]*p[\s,;"]+\w+[ \t,;"]+\d+[ \t,;"]+\d"""
_GENERATED_COLOURS = (3, 3, 4, 5, 5, 6, 8, 10, 12)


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
    _notes: Sequence[str] = ()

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

    def _name_group(self, problem: Problem, group: int) -> str:
        places = [divmod(member, self.colours) for member in problem._members_of(group)]
        if group < self.vertices:
            return f"one colour for vertex {self._name(group)}"
        names = [self._name(vertex) for vertex, _ in places]
        return f"colour {places[0][1] + 1} among {listed(names, 'vertex', 'vertices')}"

    def _report_impossible(self, remark: str) -> str:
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
    _example = "p edge 3 2\ne 1 2\ne 2 3\nor just two vertices on each line"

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
