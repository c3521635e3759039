"""Counts and durations, as messages give them."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_MOST_SHOWN = 10
FOUND_BY = {"exact": "by the exact solver", "simplification": "by simplification alone", "repair": "by local repair"}
PROVED_BEST = "which is proved best"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def describe_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def listed(items: Sequence[object], noun: str = "", plural: str | None = None) -> str:
    """Such as "cells 1, 2, 3", cut short if they are many."""
    shown = ", ".join(map(str, items[:_MOST_SHOWN])) + ", ..." * (len(items) > _MOST_SHOWN)
    return f"{noun if len(items) == 1 else plural or noun + 's'} {shown}" if noun else shown


def quoted(items: Iterable[object], last: str = ", ") -> str:
    """All of them, in quotation marks where one has a comma or cannot be printed."""
    *others, final = [
        text if (text := str(item)).isprintable() and "," not in text else json.dumps(text) for item in items
    ] or [""]
    return ", ".join(others) + last * bool(others) + final


class Verdict(NamedTuple):
    """A learned model's held-out figures in words, and the reasons not to trust it."""

    summary: str
    doubts: list[str]
    cautions: Sequence[str] = ()  # whole sentences, on what a trusted model still lacks

    @property
    def warning(self) -> str:
        distrust = [f"This model cannot be trusted: {'; '.join(self.doubts)}."] * bool(self.doubts)
        return " ".join([*distrust, *self.cautions])

    def __str__(self) -> str:
        return f"{self.summary}\n{self.warning}".strip()
