"""The symbol in one cell, the same however it was stored."""

import datetime
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

HIDDEN = (".", "?", "", "nan", "NaN")
USUAL_BLANKS = frozenset((*HIDDEN, *"0_-*"))  # which hide a cell only where no answer holds them
_NUMBER = re.compile(r"[-+]?(\d+\.\d+|\d+(\.\d+)?[eE][-+]\d\d?|\d+,00?)")
_FLOAT32_DIGITS = 9
Words = Sequence[str]


def _number_in(text: str) -> str:
    """A float32 that was widened, such as 0.10000000149011612, gets its own short form."""
    number = Decimal(text.replace(",", ".")).normalize() + 0
    if (
        len(number.as_tuple().digits) > _FLOAT32_DIGITS
        and abs(number) < 2**24
        and float(np.float32(number)) == float(number)
    ):
        number = Decimal(str(np.float32(number))).normalize()
    return f"{number:f}"


@lru_cache(2**14)
def _symbol_in(text: str) -> str:
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    return _number_in(text) if _NUMBER.fullmatch(text) else text


def symbol(value: object) -> str:
    """The same for a value however it was stored: 3, 3.0 and "3.0" all give "3". A missing value gives ""."""
    if isinstance(value, str):
        return _symbol_in(value)
    if value is None or str(value) in ("nan", "<NA>", "NaT"):
        return ""
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.date) else _symbol_in(str(value))


def holds(values: Iterable[object], kind: Any) -> bool:
    """Whether any value is of that type."""
    return any(issubclass(one, kind) for one in set(map(type, values)))


def filled(words: Words) -> list[str]:
    return [word for word in words if word not in HIDDEN]
