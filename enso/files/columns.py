"""Which line of a sheet is its header, which columns hold its cells, and which are ids, dates or empty."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

from enso.errors import DataError
from enso.files.cells import ANSWER, HIDDEN, QUESTION, Splitter, names_a_whole_row, symbol
from enso.files.sheets import MOST_TITLES, Record
from enso.files.structured import Broken
from enso.wording import listed

_INDEX = re.compile(r"(?i)|#|id|index|unnamed: \d+(\.\d+)?|__index_level_\d+__")
_ENOUGH_ROWS, _NEARLY_ALL = 10, 0.9
Words = Sequence[str]


def column_names(fields: Sequence[object]) -> list[str]:
    """A name that repeats gets a suffix, as pandas gives it: T, T.1."""
    names, times = [], Counter[str]()
    for place, field in enumerate(fields):
        name = symbol(field) if place else re.sub(r"^#+ ?(?=.)", "", symbol(field))
        names.append(f"{name}.{times[name]}" if times[name] and name else name)
        times[name] += 1
    return names


def are_numbered(names: Words) -> bool:
    """Whether they only count the columns, from 0 or 1."""
    return any(list(names) == [str(first + at) for at in range(len(names))] for first in (0, 1))


def places_of(wanted: Words, names: Words) -> list[int | None]:
    """Another letter case will do."""
    folded = {name.casefold(): at for at, name in reversed(list(enumerate(column_names([*map(str.casefold, names)]))))}
    exact = {name: at for at, name in enumerate(names)}
    return [exact.get(name, folded.get(name.casefold())) for name in wanted]


def filled(words: Words) -> list[str]:
    return [word for word in words if word not in HIDDEN]


def _counts_up(column: Words) -> bool:
    steps = [a.isdecimal() and b == str(int(a) + 1) for a, b in pairwise(column)]
    return bool(steps) and sum(steps) >= _NEARLY_ALL * len(steps)


def differs(column: Words) -> bool:
    """Whether nearly every row has a value of its own. An index may start again, as in joined files."""
    values = filled(column)[:200]
    return len(set(values)) >= (2 * _ENOUGH_ROWS if _counts_up(values) else max(1, _NEARLY_ALL * len(values)))


class Choice(NamedTuple):
    places: list[int]
    are_whole_rows: bool = False  # each holds a question or an answer, in place of one cell


class Columns:
    """A sample of each column. `cells` and `symbols` are a model's, if there is one."""

    def __init__(
        self, rows: Sequence[Sequence[Any]], names: Words, index: Collection[str], cells: int, symbols: Collection[str]
    ) -> None:
        self.values, self.cells, self.symbols = list(zip(*rows, strict=True)), cells, symbols
        self.words = [list(map(symbol, column)) for column in self.values]
        self.labels = self._find_labels(names, index)
        self.names = list(names)
        self.empty = {at for at, column in enumerate(self.words) if not any(column)}
        if names and len(names) + 1 == len(self.words) and 0 in self._find_labels((), ()):  # R names no index
            self.names, self.labels = ["", *names], self._find_labels(["", *names], index)

    def _find_labels(self, names: Words, index: Collection[str]) -> set[int]:
        """Ids, dates and indexes differ from row to row, and are not written in the symbols of the others."""
        differing = {at for at, column in enumerate(self.words) if differs(column)}
        labels = {at for at, name in enumerate(names) if name in index or (at in differing and _INDEX.fullmatch(name))}
        if not self.symbols and len(self.words[0]) < _ENOUGH_ROWS:
            return labels
        others = (column for at, column in enumerate(self.words) if at not in differing)
        known = self.symbols or {word.casefold() for column in others for word in filled(column)}
        for at in range(len(self.words)) if self.symbols else differing if known else ():
            if 2 * sum(word.casefold() in known for word in filled(self.words[at])) < len(filled(self.words[at])):
                labels.add(at)
        counting = {at for at in differing - labels if _counts_up(self.words[at])}
        return labels | counting if len(counting) == 1 or counting == {0, 1} else labels

    def _row_length(self, at: int, is_varied: bool = False) -> int:
        """Of a column whose fields are whole rows, or 0. With `is_varied`, a few names or rising ids do not count."""
        values, words = [one for one in self.values[at][:200] if one not in ("", None)], filled(self.words[at])[:200]
        lengths = Counter(map(len, map(Splitter(values, self.cells), values)))
        if not values or (is_varied and (len(set(words)) < min(20, len(words) / 2) or words == sorted(set(words)))):
            return 0
        return next((length for length, count in lengths.items() if length > 1 and 2 * count >= len(values)), 0)

    def by_name(self, wanted: Words) -> list[int]:
        places = places_of(wanted, self.names)
        if missing := [name for name, place in zip(wanted, places, strict=True) if place is None]:
            advice = ". If that line is a row, pass --no-header" * (len(missing) == len(wanted))
            raise DataError(f"the header has {listed(self.names)}, and lacks the model's {listed(missing)}{advice}")
        return [place for place in places if place is not None]

    def as_asked(self, asked: Sequence[str | int], wanted: Words, needs_pairs: bool) -> Choice:
        """By name, or by number from 1."""
        places, numbers = [], [str(at + 1) for at in range(len(self.words))]
        for name, place in zip(map(str, asked), places_of(list(map(str, asked)), self.names), strict=True):
            if place is None and name not in numbers:
                raise DataError(f"there is no column {name!r}, only {listed(self.names or numbers)}")
            places.append(numbers.index(name) if place is None else place)
        if wanted and set(places_of(wanted, self.names)) == set(places):
            return Choice(self.by_name(wanted))
        is_pair = len(places) == 2 and (needs_pairs or all(self._row_length(at, True) for at in places))
        return Choice(places, is_pair or len(places) == 1)

    def _questions_and_answers(self, needs_pairs: bool) -> list[int]:
        """In a wide table, a column that is called Quiz or Label is a cell like any other."""
        named = [[at for at, name in enumerate(self.names) if kind.fullmatch(name)] for kind in (QUESTION, ANSWER)]
        others = len(set(range(len(self.words))) - self.labels - self.empty - {*named[0], *named[1]})

        def holds_rows(at: int) -> bool:
            if self.cells:
                return self._row_length(at) == self.cells or len(self.words) < self.cells
            return self._row_length(at, is_varied=others > 0) > others

        if not (needs_pairs and all(named)) and not any(map(holds_rows, named[0] + named[1])):
            return []
        named = [list(filter(holds_rows, places)) or places if len(places) > 1 else places for places in named]
        for first, second, *_ in (places for places in named if len(places) > 1):
            raise DataError(f"columns {first + 1} and {second + 1} are named alike; rename one, or pass --columns")
        return named[0] + named[1]

    def _without_labels(self) -> list[int]:
        """Empty columns go too, but with no header only at the margins. A model's number of cells always stays."""
        places = list(range(len(self.words)))
        last, first = (list(takewhile(self.empty.__contains__, order)) for order in (places[::-1], places))
        labels = sorted(self.labels, key=lambda at: (not differs(self.words[at]), at))
        for at in dict.fromkeys([*labels, *last, *first, *(sorted(self.empty) if self.names else ())]):
            if len(places) > max(1, self.cells):
                places.remove(at)
        return places

    def choose(self, wanted: Words, needs_pairs: bool) -> Choice:
        if any(at is not None for at in places_of(wanted, self.names)):
            return Choice(self.by_name(wanted))
        if whole := self._questions_and_answers(needs_pairs):
            return Choice(whole, True)
        if len(self.words) < self.cells:
            whole = [at for at in range(len(self.words)) if self._row_length(at) == self.cells]
            if whole and needs_pairs and len(self.words) - len(self.empty) == 2 and not self.names:
                return Choice([0, 1], True)
            if len(whole) == 1 or len(self.words) == 1:
                return Choice(whole or [0], True)
        places = self._without_labels()
        lengths = [self._row_length(at, True) for at in places] if not self.cells and len(places) < 3 else [0]
        if (len(places) == 2 and all(lengths)) or (
            len(places) == 1 and self.labels and not self._row_length(places[0])
        ):
            raise DataError("it is unclear which columns to read. Name them question and answer, or pass --columns")
        names = [self.names[at] for at in places if at < len(self.names)]
        if all(map(str.isdecimal, names)) and are_numbered(numbers := sorted(names, key=int)):
            places = self.by_name(numbers) or places
        elif wanted and any(names):
            places = self.by_name(wanted)
        return Choice(places, len(places) == 1)


class Head:
    """A sheet's first records, and how much each looks like the columns beneath."""

    def __init__(self, records: Sequence[Words], width: int, symbols: Collection[str]) -> None:
        self.records, self.width, self.symbols = records, width, symbols
        self._lines_with = Counter(word for words in records for word in set(map(str.casefold, words)))
        self._alike = Counter(frozenset(words) for words in records)

    def _likeness(self, place: int) -> list[bool]:
        """For each field that holds anything: is it one of the table's symbols, or written like the ids beneath?"""
        words, flags = self.records[place], []
        own = self._alike[frozenset(words)]  # a header may recur, and is still rare
        own = own if own <= 1 + len(self.records) / 10 and words not in self.records[place + 1 : place + 2] else 1
        beneath = [other for other in self.records[place + 1 :][:200] if len(other) == len(words) and other != words]
        for at, word in enumerate(words):
            if word not in HIDDEN:
                column = [other[at] for other in beneath]
                is_id = differs(column) and set(word) <= {*"".join(column)} and len(word) >= min(map(len, column))
                is_symbol = word.casefold() in self.symbols if self.symbols else self._lines_with[word.casefold()] > own
                flags.append(is_symbol or (is_id and not names_a_whole_row(word)))
        return flags

    def _header_score(self, place: int, like: list[bool], cells: int, wanted: Words) -> int:
        """0 if it is no header. Otherwise, the more it names, the higher."""
        words = self.records[place]
        names, shown = column_names(words), filled(words)
        if 2 * sum(at is not None for at in places_of(wanted, names)) > len(wanted) and (
            not all(like) or names == list(wanted)
        ):
            return 2 * len(words) + self.width
        if any(map(names_a_whole_row, shown)) and not all(like) and (len(words) == self.width or len(shown) == 1):
            return len(shown)
        numbers = [name for name in names if name.isdecimal()]
        if are_numbered(numbers) and len(numbers) >= max(cells, len(shown) - 2, 2) and place + 1 < len(self.records):
            above_an_index = not words[0] and (cells or differs([other[0] for other in self.records[place + 1 :]]))
            return len(shown) * bool(above_an_index or not all(like))
        is_as_wide = len(set(shown)) > 1 and max(min(cells, self.width), self.width / 2) <= len(shown) <= self.width + (
            words[0] == "#"
        )
        is_unlike = not any(like) and not {".", "?"} & set(words) if self.symbols else 2 * sum(like) < len(like)
        return len(shown) * (is_as_wide and is_unlike and place + 1 < len(self.records))

    def find_header(self, cells: int, wanted: Words, has_header: bool | None) -> tuple[int | None, int]:
        """The header's place, and the first row's. All else above that row is a title."""
        header, best, first = None, 0, None
        for place, words in enumerate(self.records[:MOST_TITLES]):
            like = self._likeness(place)
            score = self._header_score(place, like, cells, wanted) if has_header is not False else 0
            is_row = 2 * sum(like) >= len(like) > 0 and (len(like) > 1 or len(words) == self.width) and not score
            if has_header and is_row and header is None:
                return place, place + 1
            if score > best:
                header, best = place, score
            is_lone_word = len(like) == 1 < self.width and not like[0] and not self.symbols
            if first is None and (is_row or (len(words) in (self.width, cells) and not is_lone_word)):
                first = place
            if is_row:
                break
        return header, (first or 0) if header is None else header + 1


def without_later_headers(records: Iterator[Record], names: Words, is_like_a_row: bool) -> Iterator[Record]:
    """Joined files repeat their header. Where its order changes, the fields beneath go back into the first one's."""
    own, width, order = sorted(filter(None, map(str.casefold, names))), 0, list[int]()
    for line, fields in records:
        if own and isinstance(fields, list) and any(symbol(one).casefold() in own for one in (*fields[:2], fields[-1])):
            again = column_names(fields[fields[0] == "#" and "#" not in names :])
            is_same = filled(again) == filled(names)
            if is_same or (sorted(filter(None, map(str.casefold, again))) == own and not is_like_a_row):
                width = len(again)
                order = [] if is_same else [len(again) if at is None else at for at in places_of(names, again)]
                continue
        if order and isinstance(fields, list) and len(fields) != width:
            yield line, Broken(f"the row has {len(fields)} columns, and its header {width}")
        else:
            yield line, [[*fields, ""][at] for at in order] if order and isinstance(fields, list) else fields
