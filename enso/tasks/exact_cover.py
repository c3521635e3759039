"""Exact cover, in the text format of Knuth's DLX programs."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from enso.errors import DataError
from enso.files.lines import numbered_lines
from enso.tasks.base import TASKS, Instance, Record, Sketch, Task
from enso.tasks.problem import Flags, Problem


@dataclass(frozen=True)
class Cover(Instance):
    """An answer is the numbers of the chosen options, from 1."""

    primary: list[str]  # covered exactly once
    secondary: list[str]  # covered at most once
    options: list[list[str]]

    def problem(self) -> Problem:
        holders: dict[str, list[int]] = {item: [] for item in self.primary + self.secondary}
        for number, option in enumerate(self.options):
            for item in option:
                holders[item].append(number)
        tables = ([np.array(holders[item], int) for item in items] for items in (self.primary, self.secondary))
        return Problem.from_tables(len(self.options), *tables)

    def answer(self, is_chosen: Flags) -> list[int]:
        return (np.flatnonzero(is_chosen) + 1).tolist()

    def _faulty(self, answer: list[int]) -> list[bool]:
        times = Counter(item for number in answer for item in self.options[number - 1])
        return [times[item] != 1 for item in self.primary] + [times[item] > 1 for item in self.secondary]

    def obeys_rules(self, answer: list[int]) -> bool:
        return not any(self._faulty(answer))

    def report(self, answer: list[int], solved: bool, remark: str) -> str:
        return "\n".join([f"| {remark}", *(" ".join(self.options[number - 1]) for number in answer)])

    def name_group(self, problem: Problem, group: int) -> str:
        item = self.primary[group] if group < len(self.primary) else self.secondary[group - len(self.primary)]
        return f"the item {item!r}" + ", which is in no option," * (not problem.sizes[group])

    def report_impossible(self, remark: str) -> str:
        return f"| {remark}"

    def source(self) -> str:
        return "\n".join(map(" ".join, [self.primary + ["|"] * bool(self.secondary) + self.secondary, *self.options]))

    def sketch(self, answer: list[int]) -> Sketch:
        items = self.primary + self.secondary
        covered_by = {item: place for place, number in enumerate(answer, 1) for item in self.options[number - 1]}
        hues = [covered_by.get(item, 0) for item in items]
        return Sketch(math.ceil(math.sqrt(len(items))), items, is_faulty=self._faulty(answer), hues=hues)


def _names(line: str) -> list[str]:
    """Names may hold commas, as (0,1) does. A spreadsheet quotes those, and parts the others with commas."""
    if re.search(r"\S[ \t]+\S", line.strip('",; \t')):
        return [name for word in line.split() if (name := word.strip('",;'))]
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]+)"|((?:\([^)]*\)|[^\s,;"])+)', line)]


def _whole_lines(text: str) -> Iterator[tuple[int, str]]:
    """With no `//` comments, and with those that end in a backslash joined to the next."""
    start, parts = 0, list[str]()
    for number, line in chain(numbered_lines(text), [(0, "")]):
        line, start = re.sub(r"""(^|(?<=[\s,;"]))//.*|//\s.*""", "", line), start if parts else number
        goes_on = re.search(r"""\\[\s,;"]*$""", line) if parts or not line.lstrip().startswith("|") else None
        parts.append(line[: goes_on.start()] if goes_on else line)
        if not goes_on:
            yield start, " ".join(parts)
            parts = []


@TASKS.register("exact_cover")
@dataclass(frozen=True)
class ExactCover(Task):
    suffixes = (".xc", ".dlx")
    example = "a b c | d\na b\nc d"

    def read(self, text: str) -> Iterator[Record]:
        named = ((number, _names(line)) for number, line in _whole_lines(text))
        lines = [(number, names) for number, names in named if names and not names[0].startswith("|")]
        if not lines:
            raise DataError("no line names the items")
        (start, names), *options = lines
        bar = names.index("|") if "|" in names else len(names)
        primary, secondary, known = names[:bar], names[bar + 1 :], set(names) - {"|"}
        for number, items in [(start, primary + secondary), *options]:
            if repeated := [item for item, times in Counter(items).items() if times > 1]:
                raise DataError(f"line {number}: the item {repeated[0]!r} stands twice")
            if unknown := [item for item in items if item not in known]:
                cause = (
                    "has a colour, which Enso does not take" if ":" in unknown[0] else f"is not named on line {start}"
                )
                raise DataError(f"line {number}: the item {unknown[0]!r} {cause}")
        yield Record(start, Cover(primary, secondary, [items for _, items in options]))

    def generate(self, random: np.random.Generator, size: int, density: float) -> tuple[Cover, Flags]:
        """Triples of about `size` items: a planted cover, among `density` random options for each item."""
        items = 3 * max(1, size // 3)
        decoys = random.random((round(density * items), items)).argsort()[:, :3]
        order = random.permutation(items // 3 + len(decoys))
        triples = np.concatenate([random.permutation(items).reshape(-1, 3), decoys])[order]
        options = [[f"i{item}" for item in sorted(triple)] for triple in triples]
        return Cover([f"i{item}" for item in range(items)], [], options), order < items // 3
