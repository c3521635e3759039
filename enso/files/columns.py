"""What a sample of a sheet's columns shows: which are ids or empty, and which hold whole rows."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import islice, pairwise
from statistics import median_high
from typing import Any

from enso.files.cells import Words, filled, holds, symbol
from enso.files.fields import Field, Known, Splitter
from enso.files.names import hinted_role

SAMPLE = 200  # rows that are split into cells
_INDEX = re.compile(r"(?i)|#|id|index|unnamed: \d+(\.\d+)?|__index_level_\d+__")
_DATE_OR_UUID = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T].*)?|\w{8}(-\w{4}){3}-\w{12}")
_BEFORE_A_NUMBER = re.compile(r"^(?:.*\D)?0*(?=\d+$)")
_ENOUGH_ROWS, _NEARLY_ALL = 10, 0.9


def _counts_up(column: Words, number_in: Callable[[str], str] = str) -> bool:
    steps = len(column) - 1
    misses = (1 for a, b in pairwise(map(number_in, column)) if not (a.isdecimal() and b == str(int(a) + 1)))
    return steps > 0 and not any(islice(misses, steps - math.ceil(_NEARLY_ALL * steps), None))


def differs(column: Words) -> bool:
    """Whether nearly every row has a value of its own. An index may start again, as in joined files."""
    values = filled(column)[:SAMPLE]
    return len(set(values)) >= (2 * _ENOUGH_ROWS if _counts_up(values) else max(1, _NEARLY_ALL * len(values)))


class Sample:
    """The first rows of a sheet, by column."""

    def __init__(self, rows: Sequence[Sequence[Any]], names: Words, index: Collection[str], known: Known) -> None:
        self.values, self.known, self.index = list(zip(*rows, strict=True)), known, index
        self.words = [list(map(symbol, column)) for column in self.values]
        self.width, self.names = len(self.words), list(names)
        self.labels = self._find_labels(names, index)
        self.empty = {at for at, column in enumerate(self.words) if not any(column)}
        if names and len(names) + 1 == self.width and 0 in self._find_labels((), ()):  # R names no index
            self.names, self.labels = ["", *names], self._find_labels(["", *names], index)
        self.split = cache(self._split)

    def _find_labels(self, names: Words, index: Collection[str]) -> set[int]:
        """The columns that hold no cells: they differ from row to row, and are not in the symbols of the others."""
        symbols, differing = self.known.symbols, {at for at, column in enumerate(self.words) if differs(column)}
        labels = {at for at, name in enumerate(names) if name in index or (at in differing and _INDEX.fullmatch(name))}
        if not symbols and len(self.words[0]) < _ENOUGH_ROWS:
            return labels
        others = (column for at, column in enumerate(self.words) if at not in differing)
        known = symbols or {word.casefold() for column in others for word in filled(column)}
        for at in range(self.width) if symbols else differing if known else ():
            if 2 * sum(word.casefold() in known for word in filled(self.words[at])) < len(filled(self.words[at])):
                labels.add(at)
        counting = {at for at in differing - labels if _counts_up(self.words[at])}
        return labels | counting if len(counting) == 1 or counting == {0, 1} else labels

    def name(self, at: int) -> str:
        return self.names[at] if at < len(self.names) else ""

    def title(self, at: int) -> str:
        """A column, as messages call it."""
        return self.name(at) or str(at + 1)

    def shown(self, at: int) -> list[Any]:
        """A column's first values, without the missing ones."""
        return [value for value, word in zip(self.values[at][:SAMPLE], self.words[at], strict=False) if word]

    def _split(self, at: int, cells: int = 0) -> list[Words]:
        """Each value's cells, as they would be for rows of that size."""
        fields = [one for one in (*self.known.question, *self.known.answer) if one.cells == cells]
        return list(map(Splitter(values := self.shown(at), fields[0] if fields else Field(cells=cells)), values))

    def length(self, at: int, cells: int = 0) -> int:
        """The number of cells that a column's values usually split into."""
        return median_high(list(map(len, self.split(at, cells))) or [0])

    def symbols(self, at: int) -> set[str]:
        return {cell for cells in self.split(at) for cell in cells}

    def distinct(self, at: int) -> int:
        return len({*self.words[at][:SAMPLE]} - {""})

    def is_regular(self, at: int) -> bool:
        """Whether nearly all values split into the same number of cells."""
        return max(Counter(map(len, self.split(at))).values(), default=0) >= _NEARLY_ALL * len(self.split(at))

    def is_array(self, at: int) -> bool:
        """Whether the values are lists, in the file's own terms or as printed."""
        values = self.shown(at)
        if holds(values, list | tuple):
            return True
        return any(mark in str(one) for one in values for mark in "[(") and Splitter(values).are_printed

    def is_id(self, at: int) -> bool:
        """Whether a column is an id by its name, holds dates, or counts the rows."""
        words = filled(self.words[at][:SAMPLE])
        if self.name(at) in self.index or holds(self.shown(at), Mapping):
            return self.name(at) in self.index or hinted_role(self.name(at)) not in ("question", "answer")
        is_named = hinted_role(self.name(at)) == "id" or (at < len(self.names) and _INDEX.fullmatch(self.name(at)))
        if (is_named and not self.is_array(at)) or (words and all(map(_DATE_OR_UUID.fullmatch, words))):
            return True
        return len(words) > 2 and _counts_up(words, partial(_BEFORE_A_NUMBER.sub, ""))

    @cached_property
    def columns_with(self) -> Counter[str]:
        """For each word, the number of columns that hold it."""
        return Counter(word for column in self.words for word in set(column))
