"""Reads a wide table as records: `teacher_Algebra` and `slot_Algebra` are two fields' items along one named axis."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from enso.errors import DataError
from enso.files.choice import Choice
from enso.files.columns import Sample
from enso.files.records import RecordRow
from enso.files.tables import TableReader
from enso.wording import listed

_MARKS, _FEWEST_ITEMS = "_ .-:/", 3


def _pattern(names: Sequence[str]) -> str:
    """What the names share, before or after a mark, with `*` for the rest."""
    starts = (os.path.commonprefix([name[::way] for name in names]) for way in (1, -1))  # noqa: RUF071
    before, after = (re.match(rf"(?s)(.*[{re.escape(_MARKS)}])?", start) for start in starts)
    return f"{before[0]}*" if before and before[0] else f"*{after[0][::-1] if after else ''}"


def _items(pattern: str, names: Sequence[str]) -> dict[str, int]:
    """Each column that fits the pattern, by its item's name."""
    fitting = re.compile(re.escape(pattern).replace(r"\*", "(.+)"), re.IGNORECASE)
    return {found[1]: at for at, name in enumerate(names) if (found := fitting.fullmatch(name))}


def find_axis(question: Sequence[str], answer: Sequence[str]) -> tuple[list[str], list[str]]:
    """The patterns of the fields, with the answer's last, and the items. Both are empty if no axis has names."""
    items = list(_items(pattern := _pattern(answer), answer))
    if pattern == "*" or len(items) < _FEWEST_ITEMS or any(re.fullmatch(r"(\D?\d+)+", item) for item in items):
        return [], []
    options = (name.replace(items[0], "*", 1) for name in question if items[0] in name)
    fields = [one for one in options if all(one.replace("*", item) in question for item in items)]
    single = [name for name in question if not any(_items(one, [name]) for one in fields)]
    return ([*fields, *single, pattern], items) if fields else ([], [])


def field_name(pattern: str) -> str:
    return pattern.replace("*", "").strip(_MARKS)


@dataclass
class WideReader(TableReader):
    """Another file may have other items than the model's."""

    patterns: Sequence[str] = ()
    items: Sequence[str] = ()
    _found: list[str] = field(default_factory=list)

    def choose(self, sample: Sample) -> Choice:
        found = list(_items(self.patterns[0], sample.names))
        self._found = found if found and {*map(str.casefold, found)} != {*map(str.casefold, self.items)} else []
        if not self._found:
            return super().choose(sample)
        places = {name.casefold(): at for at, name in enumerate(sample.names)}
        wanted = [[one.replace("*", item) for item in found] if "*" in one else [one] for one in self.patterns]
        if missing := [name for names in wanted[:-1] for name in names if name.casefold() not in places]:
            raise DataError(f"the header lacks the {listed(missing, 'column')}")
        answer = [places.get(name.casefold(), -1) for name in wanted[-1]]
        question = [places[name.casefold()] for names in wanted[:-1] for name in names]
        return Choice(question, answer * (min(answer) >= 0))

    def records(self, source: Any) -> Iterator[RecordRow]:
        for row in self.read(source):
            items = self._found or self.items
            names = [
                name for one in self.patterns[:-1] for name in dict.fromkeys(one.replace("*", item) for item in items)
            ]
            if row.fault or len(row.question) != len(names):
                yield RecordRow(
                    row.line, fault=row.fault or f"the row has {len(row.question):,} cells, not {len(names):,}"
                )
                continue
            cells = dict(
                zip(names if self._found else [one.name for one in self.known.question], row.question, strict=True)
            )
            question = {
                field_name(one): [cells[one.replace("*", item)] for item in items] if "*" in one else cells[one]
                for one in self.patterns[:-1]
            }
            answer = list(row.answer) if row.answer and any(row.answer) else None
            yield RecordRow(row.line, question, answer, "", items, row.separator)
