"""Which line of a sheet is its header, and which lines above it are titles."""

from collections import Counter
from collections.abc import Iterator, Sequence

from enso.files.arrays import is_printed
from enso.files.cells import HIDDEN, Words, filled, symbol
from enso.files.columns import differs
from enso.files.fields import Known
from enso.files.names import are_numbered, column_names, names_a_whole_row, places_of
from enso.files.sheets import MOST_TITLES
from enso.files.structured import Broken
from enso.files.values import Record

_VARIED = 10  # values in a column


class Head:
    """A sheet's first records, and how much each looks like the columns beneath."""

    def __init__(self, records: Sequence[Words], width: int, known: Known) -> None:
        self.records, self.width, self.known, self.symbols = records, width, known, known.symbols
        self._lines_with = Counter(word for words in records for word in set(map(str.casefold, words)))
        self._alike = Counter(frozenset(words) for words in records)

    def _is_whole_row(self, word: str, column: Words) -> bool:
        """Whether a field of a narrow table is a question or an answer, by the model or by the column beneath."""
        if is_printed(word):
            return True
        if self.symbols:
            sizes = {self.known.cells, self.known.answer_cells}
            return any(self.known.is_row(text, size) for size in sizes for text in {word, word.replace(" ", "")})
        is_varied = self.width <= 3 and len(set(column)) >= _VARIED
        return (
            is_varied and set(map(len, column)) == {len(word)} and set(word.casefold()) <= {*"".join(column).casefold()}
        )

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
                flags.append(is_symbol or (not names_a_whole_row(word) and (is_id or self._is_whole_row(word, column))))
        return flags

    def _header_score(self, place: int, like: list[bool]) -> int:
        """0 if it is no header. Otherwise, the more it names, the higher."""
        words, cells = self.records[place], self.known.cells
        names, shown = column_names(words), filled(words)
        for wanted in self.known.headers:
            found = sum(at is not None for at in places_of(wanted, names))
            if 2 * found > len(wanted) and (not all(like) or names == wanted):
                return 2 * len(words) + self.width
        if any(map(names_a_whole_row, shown)) and not all(like) and (len(words) == self.width or len(shown) == 1):
            return len(shown)
        numbers = [name for name in names if name.isdecimal()]
        if are_numbered(numbers) and len(numbers) >= max(cells, len(shown) - 2, 2) and place + 1 < len(self.records):
            above_an_index = not words[0] and (cells or differs([other[0] for other in self.records[place + 1 :]]))
            return len(shown) * bool(above_an_index or not all(like))
        is_as_wide = len(set(shown)) > 1 and max(min(cells, self.width - (not words[0])), self.width / 2) <= len(
            shown
        ) <= self.width + (words[0] == "#")
        is_unlike = not any(like) and not {".", "?"} & set(words) if self.symbols else 2 * sum(like) < len(like)
        return len(shown) * (is_as_wide and is_unlike and place + 1 < len(self.records))

    def find_header(self, has_header: bool | None) -> tuple[int | None, int]:
        """The header's place, and the first row's. All else above that row is a title."""
        header, best, first = None, 0, None
        for place, words in enumerate(self.records[:MOST_TITLES]):
            like = self._likeness(place)
            score = self._header_score(place, like) if has_header is not False else 0
            is_row = 2 * sum(like) >= len(like) > 0 and (len(like) > 1 or len(words) == self.width) and not score
            if has_header and is_row and header is None:
                return place, place + 1
            if score > best:
                header, best = place, score
            is_lone_word = len(like) == 1 < self.width and not like[0] and not self.symbols
            if first is None and (is_row or (len(words) in (self.width, self.known.cells) and not is_lone_word)):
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
