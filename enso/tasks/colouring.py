"""Graph colouring, in DIMACS `.col`."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from enso.errors import DataError, require
from enso.files._lines import dimacs_lines, whole_numbers
from enso.parts.bounds import Count
from enso.problems.problem import Flags, Problem, check_size
from enso.tasks.base import TASKS, Instance, Record, Task
from enso.tasks.pictures import Sketch

_GENERATED_COLOURS = (3, 3, 4, 5, 5, 6, 8, 10, 12)


def _cliques(vertices: int, edges: list[tuple[int, int]]) -> Iterator[list[int]]:
    """A greedy cover of the edges. Each clique grows by the vertex that covers most new ones."""
    neighbours: list[set[int]] = [set() for _ in range(vertices)]
    for first, second in edges:
        neighbours[first].add(second)
        neighbours[second].add(first)
    uncovered = [set(near) for near in neighbours]
    for vertex in sorted(range(vertices), key=lambda vertex: -len(neighbours[vertex])):
        while uncovered[vertex]:
            clique, gains = [vertex], {near: int(near in uncovered[vertex]) for near in sorted(neighbours[vertex])}
            while gains:
                new = max(gains, key=lambda near: (gains[near], len(gains.keys() & neighbours[near])))
                clique.append(new)
                gains = {
                    near: gain + (near in uncovered[new]) for near, gain in gains.items() if near in neighbours[new]
                }
            for member in clique:
                uncovered[member].difference_update(clique)
            yield clique


@dataclass(frozen=True)
class Graph(Instance):
    """Vertices count from 0 here. An answer is a colour for each, from 1."""

    vertices: int
    edges: list[tuple[int, int]]
    colours: int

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
        labels = (f"{'l' if solved else 'c l'} {vertex} {colour}" for vertex, colour in enumerate(answer, 1))
        return "\n".join([f"c {remark}", f"s col {len(set(answer))}" if solved else "s UNKNOWN", *labels])

    def source(self) -> str:
        return "\n".join([f"p edge {self.vertices} {len(self.edges)}", *(f"e {u + 1} {v + 1}" for u, v in self.edges)])

    def sketch(self, answer: list[int]) -> Sketch:
        blamed = set(chain.from_iterable(self._clashes(answer)))
        faulty = [vertex in blamed for vertex in range(self.vertices)]
        return Sketch(
            0, [str(vertex + 1) for vertex in range(self.vertices)], is_faulty=faulty, hues=answer, edges=self.edges
        )


@TASKS.register("colouring")
@dataclass(frozen=True)
class Colouring(Task):
    suffixes = (".col",)

    colours: Count | None = None

    @classmethod
    def recognises(cls, text: str) -> bool:
        return bool(re.search(r"""(?im)(^|\r)[ \t"]*p[\s,;"]+(edges?|col)\b""", text))

    def read(self, text: str) -> Iterator[Record]:
        require(self.colours, "a graph needs the number of colours: --colours N")
        assert self.colours
        lines = dimacs_lines(text, ("edge", "edges", "col"), "p edge VERTICES EDGES")
        start, counts = next(lines)
        vertices, promised = whole_numbers(start, counts)
        colours = min(self.colours, max(1, vertices))
        check_size(vertices * colours, promised)
        listed = []
        for number, (mark, *words) in lines:
            if mark.lower() == "n":  # a vertex's weight
                continue
            if mark.lower() != "e" or len(words) != 2:
                raise DataError(f"line {number}: expected an edge, `e VERTEX VERTEX`")
            low, high = sorted(whole_numbers(number, words))
            if low < 1 or high > vertices:
                raise DataError(f"line {number}: vertex {low if low < 1 else high} is not among 1 to {vertices}")
            if low == high:
                raise DataError(f"line {number}: vertex {low} is joined to itself")
            listed.append((low - 1, high - 1))
        edges = list(dict.fromkeys(listed))
        if promised not in (len(listed), len(edges), 2 * len(edges)):  # published files count in all three ways
            raise DataError(f"line {start}: the header promises {promised:,} edges, and the file has {len(listed):,}")
        yield Record(start, Graph(vertices, edges, colours))

    def generate(self, random: np.random.Generator, size: int, density: float) -> tuple[Graph, Flags]:
        """About `size` candidates, with a planted colouring. Near a `density` of 1, random graphs have none."""
        colours = self.colours or int(random.choice(_GENERATED_COLOURS))
        vertices = max(2 * colours, size // colours)
        planted = random.permutation(vertices) % colours
        pairs = np.argwhere(np.triu(planted[:, None] != planted))
        degree = density * ((2 * colours - 1) * math.log(colours) - 1)
        edges = random.permutation(pairs)[: min(round(degree * vertices / 2), 2 * len(pairs) // 3)]
        return Graph(vertices, [(u, v) for u, v in edges.tolist()], colours), np.eye(colours, dtype=bool)[
            planted
        ].ravel()
