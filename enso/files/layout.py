"""Turns each record of a sheet into a row of symbols, once the columns are chosen."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from enso.errors import DataError
from enso.files.cells import Words, symbol
from enso.files.choice import Choice, holds_rows
from enso.files.columns import Sample
from enso.files.fields import Field, Splitter
from enso.files.structured import Broken
from enso.files.values import Record, Sheet


class Row(NamedTuple):
    line: int
    question: Words = ()  # or the cells of a table that holds no pairs
    answer: Words | None = None
    separator: str = ""
    fault: str = ""
    padding: Collection[str] = ()  # tokens that stand for no cell


class Part:
    """Reads the question, or the answer, out of each record."""

    def __init__(
        self,
        what: str,
        sample: Sample,
        places: Sequence[int],
        known: Sequence[Field],
        cells: int,
        separator: str | None,
    ) -> None:
        """`known` and `cells` are a model's. Without one, the sample says which columns hold whole rows."""
        self.what, self.places, self.fields = what, places, list[Field]()
        self._splitters: list[Splitter | None] = []
        if len(known) != len(places):
            known = [Field(cells=cells if len(places) == 1 else min(1, cells))] * len(places)
        for at, field in zip(places, known, strict=True):
            is_whole = (field.cells > 1 if field.cells else self._holds_rows(sample, at)) or sample.is_array(at)
            splitter = Splitter(sample.shown(at), field, separator) if is_whole else None
            field = splitter.fitted(sample.shown(at)) if splitter and not field.cells else field
            own = {"name": sample.name(at), "number": 0 if sample.names else at + 1}
            self.fields.append(replace(field, cells=field.cells or 1, **own))  # type: ignore[arg-type]
            self._splitters.append(splitter)
        self.are_cells = not any(self._splitters)

    def _holds_rows(self, sample: Sample, at: int) -> bool:
        if len(self.places) > 1:
            return self.what != "row" and holds_rows(sample, at, 1) and sample.is_regular(at)
        is_class = sample.distinct(at) < min(20, len(sample.shown(at)) / 4) and not sample.is_regular(at)
        return self.what == "row" or not is_class

    @property
    def separator(self) -> str | None:
        """Between the cells of a whole row."""
        return self._splitters[0].separator if len(self.places) == 1 and self._splitters[0] else None

    def _split(self, splitter: Splitter, field: Field, value: Any) -> Words:
        try:
            cells, shape = splitter.parse(value)
            if shape and field.shape and shape != field.shape:
                raise DataError(f"has the shape {shape}, not {field.shape}")
            if len(self.places) > 1 and len(cells) != field.cells:
                raise DataError(f"has {len(cells):,} cells, not {field.cells:,}")
        except DataError as error:
            subject = f"column {field.name or field.number}" if len(self.places) > 1 else self.what
            raise DataError(f"the {subject} {error}") from None
        return cells

    def __call__(self, values: Sequence[Any]) -> Words:
        if self.are_cells:
            return [symbol(values[at]) for at in self.places]
        if len(self.places) == 1 and (whole := self._splitters[0]):
            return self._split(whole, self.fields[0], values[self.places[0]])
        parts = [
            self._split(splitter, field, values[at]) if splitter else [symbol(values[at])]
            for splitter, field, at in zip(self._splitters, self.fields, self.places, strict=True)
        ]
        return [cell for part in parts for cell in part]


class Layout:
    """`is_inferred` says that the rows are for training, and that the user did not choose the columns."""

    def __init__(self, sheet: Sheet, sample: Sample, choice: Choice, separator: str | None, is_inferred: bool) -> None:
        known, what = sample.known, "question" if choice.answer else "row"
        self.sheet, self.width, self.places = sheet, sample.width, [*choice.question, *choice.answer]
        self.question = Part(what, sample, choice.question, known.question, known.cells, separator)
        self.answer = Part("answer", sample, choice.answer, known.answer, known.answer_cells, None)
        self.separator = sheet.separator if self.question.separator is None else self.question.separator
        self._known, self._named = known, len(sample.names)
        self._stay_empty = [
            at for at in sample.empty - {*self.places} if (is_inferred and not choice.answer) or at >= self._named
        ]
        self._shortest = 1 + max([*self.places, *(at for at, own in enumerate(sample.words) if all(own))])

    def _is_data(self, at: int, value: Any) -> bool:
        """Whether a late value in a column that was left out as empty is more than a remark."""
        known = self._known
        return (
            not known.cells
            or at >= self._named
            or known.are_symbols([symbol(value)])
            or known.is_row(value, known.cells)
        )

    def _check(self, fields: Any) -> None:
        if isinstance(fields, Broken):
            raise DataError(fields.fault)
        if len(fields) < self._shortest or any(map(symbol, fields[self.width :])):
            unit = "cells" if self.width == len(self.question.places) and self.question.are_cells else "columns"
            raise DataError(f"the row has {len(fields)} {unit}, not {self.width}")
        for at in self._stay_empty:
            if at < len(fields) and (word := symbol(fields[at])) and self._is_data(at, fields[at]):
                raise DataError(f"column {at + 1} holds {word[:30]!r}, and is empty in the first rows; see --columns")
        for at in self.question.places:
            if isinstance(fields[at], Broken):
                raise DataError(fields[at].fault)

    def _answer(self, fields: Sequence[Any]) -> Words | None:
        """None if the record has no such key, as a question that is yet to be answered may not."""
        for at in self.answer.places:
            if isinstance(broken := fields[at], Broken):
                if broken.is_missing:
                    return None
                raise DataError(broken.fault)
        return self.answer(fields) if self.answer.places else None

    def rows(self, records: Iterator[Record]) -> Iterator[tuple[Row, bool]]:
        """Each row, and whether its record is only a gap between rows."""
        for line, fields in records:
            is_gap = isinstance(fields, list) and not any(one is None or symbol(one) for one in fields)
            try:
                self._check(fields)
                row = Row(line, self.question(fields), self._answer(fields), self.separator, "", self.sheet.padding)
            except DataError as error:
                row = Row(line, fault=str(error))
            yield row, is_gap
