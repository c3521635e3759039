"""The symbol in a field, and the cells of a field that holds a whole row, such as `abc`, `a b c` or `[1, 2, 3]`."""

import csv
import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

HIDDEN = (".", "?", "", "nan", "NaN")
DELIMITERS = "\t;,|"
QUESTION = re.compile(r"(?i)\W*(question|puzzle|quiz|quizze|input|problem)s?\W*")
ANSWER = re.compile(r"(?i)\W*(answer|solution|output|target|label)s?\W*")
_NUMBER = re.compile(r"[-+]?(\d+\.\d+|\d+(\.\d+)?[eE][-+]\d\d?|\d+,00?)")
_LIST = re.compile(r"\s*(\[[^()]*[\w'\"][\s,][^()]*\]|\(.*[\w'\"],.*\))[\s,]*", re.DOTALL)
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|None|null|([^\s,\[\]()]+)""")


@lru_cache(2**14)
def _symbol_in(text: str) -> str:
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    return f"{Decimal(text.replace(',', '.')).normalize() + 0:f}" if _NUMBER.fullmatch(text) else text


def symbol(value: object) -> str:
    """The same for a value however it was stored: 3, 3.0 and "3.0" all give "3". A missing value gives ""."""
    if isinstance(value, str):
        return _symbol_in(value)
    if value is None or str(value) in ("nan", "<NA>", "NaT"):
        return ""
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.date) else _symbol_in(str(value))


def names_a_whole_row(name: str) -> bool:
    return bool(QUESTION.fullmatch(name) or ANSWER.fullmatch(name))


def _split(text: str, separator: str) -> Sequence[str]:
    if not separator:
        return unicodedata.normalize("NFC", re.sub(r"[\r\n]", "", text))
    text = re.sub(r"[\r\n]+", separator, text.strip(" \r\n"))
    if '"' not in text:
        return list(map(symbol, text.split(separator if separator != " " else None)))
    return list(map(symbol, next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])))


class Splitter:
    """Splits the fields of one column, with the separator that makes them most alike in length."""

    def __init__(self, sample: Sequence[Any], cells: int = 0, separator: str | None = None) -> None:
        """`cells` is their length, if that is known."""
        texts = [one if isinstance(one, str) else symbol(one) for one in sample if not isinstance(one, list | tuple)]

        def fit(separator: str, texts: Sequence[str] = texts) -> int:
            sizes = Counter(len(_split(text, separator)) for text in texts if separator in text)
            return max([0, *sizes.values(), 2 * sizes[cells or -1]])

        best = max([*DELIMITERS, " "], key=fit)
        found = best if fit(best) and fit(best) >= 0.9 * fit("") else ""
        self.are_lists = 2 * sum(bool(_LIST.fullmatch(text)) for text in texts) > len(texts)
        self.separator = " " if self.are_lists or not texts else found if separator is None else separator
        self._strips = not self.separator and fit("", [text.strip() for text in texts]) >= fit("")  # not a maze's

    def __call__(self, value: Any) -> Sequence[str]:
        if isinstance(value, list | tuple):
            return [symbol(cell) for row in value for cell in (row if isinstance(row, list | tuple) else [row])]
        if not isinstance(value, str):
            return self(symbol(value))
        if self.are_lists:
            return [symbol("".join(parts)) for parts in _ITEM.findall(value)]
        return _split(value.strip() if self._strips else value, self.separator)
