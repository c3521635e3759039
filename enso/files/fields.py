"""Splits a field that holds a whole row, such as `abc`, `a b c`, `[1, 2, 3]` or a grid, into its cells."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from enso.errors import DataError
from enso.files.arrays import flatten, is_printed, parse_printed
from enso.files.cells import HIDDEN, Words, symbol
from enso.files.names import names_a_whole_row
from enso.system.writing import as_text_cell, from_text_cell

DELIMITERS = "\t;,|"
_WORDS, _NUMBERS_IN_PROSE = re.compile(r"[^\W\d_]{2} [^\W\d_]{2}"), re.compile(r"\[\d|\d[\]?]")
_LINES = re.compile(r"[^\r\n]+")
_SENTENCE, _WORD = re.compile(r" [^\W\d_]{2,}[:?!.](\s|$)"), re.compile(r"[^\W\d_]{2}")


@dataclass(frozen=True)
class Field:
    """A column of a question or an answer, as training found it."""

    name: str = ""
    cells: int = 0
    shape: str = ""  # such as "2 x 3"; a flat row has none
    before: str = ""  # text that stands around the cells in every row, such as an instruction
    after: str = ""
    number: int = 0  # its place, from 1, in a file with no header


def _split(text: str, separator: str, convert: Callable[[str], str] = symbol) -> Words:
    if not separator:
        return unicodedata.normalize("NFC", text)
    if not (text := text.strip(" ")):
        return []
    if '"' not in text:
        return list(map(convert, text.split(separator if separator != " " else None)))
    return list(map(convert, next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])))


def _length(text: str, separator: str) -> int:
    lines = _LINES.findall(text) if "\n" in text or "\r" in text else [text]
    return sum([len(_split(line, separator, str)) for line in lines])


def _best_separator(texts: Words, cells: int) -> tuple[str, bool]:
    """The separator that makes the texts most alike in length, and whether their outer spaces are no cells."""
    stripped = [text.strip() for text in texts]

    def fit(separator: str, texts: Words) -> int:
        sizes = Counter(_length(text, separator) for text in texts if separator in text)
        return max([0, *sizes.values(), 2 * sizes[cells or -1]])

    fits = {separator: fit(separator, stripped) for separator in ("", *DELIMITERS, " ")}
    best = max([*DELIMITERS, " "], key=fits.__getitem__)
    unsplit = fits[""] if stripped == texts else max(fits[""], fit("", texts))  # a maze's spaces are cells
    return best if fits[best] and fits[best] >= 0.9 * unsplit else "", fits[""] == unsplit


def _common_start(texts: Words) -> str:
    return "".join(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(min(texts), max(texts), strict=False)))


def _captions(texts: Words) -> tuple[str, str]:
    """The words or lines that all texts begin and end with, unless they could be part of the grid."""
    if len(set(texts)) < 3:
        return "", ""
    starts = re.findall(r"(?s).*?(?:\n|: )|.* ", _common_start(texts))
    rests = [text[sum(map(len, starts)) :] for text in texts]
    ends = re.findall(r"\r?\n[^\r\n]*| [^\r\n]*|(?<=\])[?.]$", _common_start([rest[::-1] for rest in rests])[::-1])
    grids = [_LINES.findall(rest.removesuffix("".join(ends))) for rest in rests]
    lines = [line for grid in grids for line in grid]
    marks, has_words = set("".join(lines) + " \r\n"), any(map(_WORD.search, lines))

    def is_caption(text: str) -> bool:
        if re.fullmatch(r"\d+[ x,]+\d+\s*\n", text):  # a grid's size
            return len(grids[0]) > 1 and all(len(re.split("[ x,]+", one.strip())) != 2 for one in lines)
        is_apart = "\n" in text or ":" in text or not has_words
        return bool(
            is_apart and not set(text) <= marks and (text in "?." or re.search(r"[^\W\d_]{2}[ :.]| [^\W\d_]{2}", text))
        )

    last = max((at + 1 for at, text in enumerate(starts) if is_caption(text)), default=0)
    first = min((at for at, text in enumerate(ends) if is_caption(text)), default=len(ends))
    return "".join(starts[:last]), "".join(ends[first:])


def _is_prose(text: str, shape: str) -> bool:
    """Whether sentences stand beside lines of cells, or around numbers."""
    lines = _LINES.findall(text)
    if all(map(_WORD.search, lines)):
        return bool(_NUMBERS_IN_PROSE.search(text) and _WORDS.search(text))
    return bool(shape) and bool(_SENTENCE.search(text) or (shape.startswith("(") and _WORDS.search(text)))


def _is_text_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(one, str) for one in value)


class Splitter:
    """Splits the values of one column. What `field` does not say of them is inferred from the `sample`."""

    def __init__(self, sample: Sequence[Any], field: Field | None = None, separator: str | None = None) -> None:
        self.field = field = field or Field()
        texts = [one if isinstance(one, str) else symbol(one) for one in sample if not isinstance(one, list | tuple)]
        texts = [text for text in texts if text]
        self._is_guarded = all(as_text_cell(from_text_cell(text)) == text for text in texts)
        if not field.cells and not any(map(is_printed, texts)):
            before, after = _captions(texts)
            self.field = replace(field, before=before, after=after)
        texts = list(map(self._bare, texts))
        self.are_printed = 2 * sum(map(is_printed, texts)) > len(texts)
        found, self._strips = _best_separator(texts, field.cells)
        self.separator = " " if self.are_printed or not texts else found if separator is None else separator
        self._row_separator = self._find_row_separator(sample)

    def _find_row_separator(self, sample: Sequence[Any]) -> str | None:
        """The separator within a list's strings, if each is a row of a grid and not a word."""
        lists = []
        for value in sample:
            with suppress(DataError):
                lists.append(parse_printed(value) if self.are_printed and isinstance(value, str) else value)
        if not (lists := list(filter(_is_text_list, lists))):
            return None
        rows, count, cells = [row for one in lists for row in one], len(lists[0]), self.field.cells
        separator = _best_separator(rows, cells // count)[0]
        lengths = Counter(_length(row, separator) for row in rows)
        length, times = lengths.most_common(1)[0]
        if cells:
            return separator if length > 1 and all(len(one) != cells for one in lists) else None
        symbols = {cell for row in rows for cell in _split(row, separator)}
        is_wide = length > 2 or (length == 2 and (separator or count == 2))
        return separator if is_wide and times >= 0.9 * len(rows) and len(set(rows)) > len(symbols) else None

    def _bare(self, text: str) -> str:
        text = from_text_cell(text) if self._is_guarded else text
        return text.removeprefix(self.field.before).removesuffix(self.field.after)

    def _parse_text(self, text: str, separator: str) -> tuple[Words, str]:
        if "\n" not in text and "\r" not in text:
            return _split(text, separator), ""
        rows = [row for line in _LINES.findall(text) if (row := _split(line, separator))]
        return flatten(list(map(list, rows))) if len(rows) > 1 else (rows[0] if rows else [], "")

    def parse(self, value: Any) -> tuple[Words, str]:
        """The cells, and their shape unless they are a flat row. Raises `DataError` if they cannot be read for sure."""
        if isinstance(value, str) or not isinstance(value, list | tuple | Mapping):  # the first test is quicker
            text = self._bare(value) if isinstance(value, str) else symbol(value)
            if not self.are_printed:
                cells, shape = self._parse_text(text.strip() if self._strips else text, self.separator)
                if len(cells) != self.field.cells and _is_prose(text, shape):
                    raise DataError("holds cells inside prose, which differs from row to row; give the cells alone")
                return cells, shape
            value = parse_printed(text)
        elif isinstance(value, Mapping):
            return flatten([value])
        if self._row_separator is not None and _is_text_list(value):
            value = [list(self._parse_text(row, self._row_separator)[0]) for row in value]
        cells, shape = flatten(value)
        return cells, "" if shape.isdecimal() else shape

    def __call__(self, value: Any) -> Words:
        """The cells alone, for a look at a sample. A value that cannot be read gives its characters."""
        try:
            return self.parse(value)[0]
        except DataError:
            return str(value)

    def fitted(self, sample: Sequence[Any]) -> Field:
        """The field, with the size and the shape that most of the sample has."""
        forms = Counter[tuple[int, str]]()
        for value in sample:
            with suppress(DataError):
                cells, shape = self.parse(value)
                forms[len(cells), shape] += bool(cells)
        size, shape = max(forms, key=forms.__getitem__, default=(0, ""))
        return replace(self.field, cells=size, shape=shape)


@dataclass(frozen=True)
class Known:
    """What a model knows of its rows. With no model, it is empty."""

    cells: int = 0  # of a question, or of a row that is no pair
    answer_cells: int = 0
    symbols: Collection[str] = ()  # in lower case
    names: Words = ()  # of the cells of a row that is no pair
    question: Sequence[Field] = ()
    answer: Sequence[Field] = ()
    needs_pairs: bool = False

    @property
    def headers(self) -> list[list[str]]:
        """The lists of names that a file of its rows may have."""
        question, answer = ([one.name for one in fields if one.name] for fields in (self.question, self.answer))
        return list(filter(None, [list(self.names), question + answer, question, answer]))

    def is_name(self, word: str) -> bool:
        """Whether the word names a question's or an answer's column."""
        return names_a_whole_row(word) or any(
            word.strip(' "') == one.name != "" for one in (*self.question, *self.answer)
        )

    def are_symbols(self, words: Words) -> bool:
        """Whether at least half of the words are symbols or hidden cells."""
        return 2 * sum(word in HIDDEN or word.casefold() in self.symbols for word in words) >= len(words)

    def is_row(self, value: Any, cells: int) -> bool:
        """Whether the value is one whole row of that many cells, in the model's symbols."""
        words = Splitter([value], Field(cells=cells))(value) if cells > 1 else ()
        return len(words) == cells > 1 and all(self.are_symbols([word]) for word in words)
