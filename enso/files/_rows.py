"""Rows of symbols, alone or as questions with answers. A row is a run of characters, or words between separators."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from enso.errors import DataError
from enso.files._containers import unpacked
from enso.files._decoding import MAX_DOCUMENT_BYTES, open_puzzle_file
from enso.files._json_values import Broken
from enso.files._records import read_records

HIDDEN = (".", "?", "")
_DELIMITERS = "\t,;|"
_QUESTION = re.compile(r"(?i)\W*(question|puzzle|quiz|quizze|input|problem)s?\W*")
_ANSWER = re.compile(r"(?i)\W*(answer|solution|output|target|label)s?\W*")
_INDEX = re.compile(r"(?i)|#|id|index|unnamed: 0")
_FURNITURE = re.compile(r"```\w*\s*$|sep=.\s*$")  # a Markdown fence, or Excel's hint
_WHOLE_FLOAT = re.compile(r"-?\d+\.0+")
_SAMPLE, _MOST_TITLES = 200, 20

Lines = list[tuple[int, str]]


class Row(NamedTuple):
    line: int
    question: Sequence[str] = ()
    answer: Sequence[str] | None = None
    separator: str = ""
    fault: str = ""


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _word(value: Any) -> str:
    """A spreadsheet or a DataFrame writes 3 as 3.0 in a column that has gaps."""
    text = "" if value is None or repr(value) in ("nan", "<NA>") else unicodedata.normalize("NFC", str(value).strip())
    return text.partition(".")[0] if "." in text and _WHOLE_FLOAT.fullmatch(text) else text


def _split(text: str, separator: str) -> Sequence[str]:
    if separator in ("", " "):
        return text.split() if separator else text
    return list(map(_word, next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])))


def _column(names: Iterable[Any], pattern: re.Pattern[str]) -> int | None:
    if len(found := [at for at, name in enumerate(names) if pattern.fullmatch(str(name))]) > 1:
        raise DataError(f"columns {found[0] + 1} and {found[1] + 1} are named alike; rename all but one")
    return found[0] if found else None


@dataclass
class RowReader:
    """What is known beforehand, and what reading finds out."""

    cells: int = 0
    symbols: Collection[str] = ()
    separator: str | None = None
    names: Sequence[str] = ()  # of the cells, from a header
    skipped: list[int] = field(default_factory=list)  # the lines of titles, headers and comments
    wanted: Sequence[str] = ()  # the names that training saw

    def _in_order(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Columns go by their names, if those include the `wanted` ones."""
        wanted, order = [name.casefold() for name in self.wanted], None
        for row in rows:
            if order is None and self.names:
                found = [name.casefold() for name in self.names]
                order = [found.index(name) for name in wanted if name in found] if found != wanted else []
                if order and len(order) < len(wanted):
                    odd = min(set(wanted) - set(found))
                    raise DataError(f"the columns are not those that training saw: {odd[:30]!r} is in only one header")
            yield (
                row._replace(question=[row.question[at] for at in order])
                if order and len(row.question) == len(self.names)
                else row
            )

    def _splitter(self, texts: Sequence[str], cells: int = 0) -> tuple[str, Callable[[str], Sequence[str]]]:
        """The separator that makes the rows most alike in length. A maze's spaces do not."""

        def fit(separator: str, texts: Sequence[str] = texts) -> int:
            sizes = Counter(len(_split(text, separator)) for text in texts if separator in text)
            return max(sizes.values(), default=0) + len(texts) * sizes[cells]

        best = max([*_DELIMITERS, " "], key=fit)
        separator = best if fit(best) and fit(best) >= 0.9 * fit("") else ""
        separator = separator if self.separator is None else self.separator
        if not separator and fit("", [text.strip() for text in texts]) >= fit(""):
            return "", str.strip
        return separator, lambda text: _split(text, separator)

    def _pairs(self, records: Iterator[Any]) -> Iterator[Row]:
        head = list(islice(records, _SAMPLE))
        separator, questions = self._splitter([text for _, text, _ in head if isinstance(text, str)], self.cells)
        answers = self._splitter([text for *_, text in head if isinstance(text, str)])[1]

        def cells_of(value: Any, split: Callable[[str], Sequence[str]]) -> Sequence[str]:
            if isinstance(value, list | tuple):
                return [_word(cell) for row in value for cell in (row if isinstance(row, list | tuple) else [row])]
            return split(re.sub(r"[\r\n]+", separator, value) if isinstance(value, str) else _word(value))

        for line, question, answer in chain(head, records):
            if isinstance(question, Broken):
                yield Row(line, fault=question.fault)
            else:
                label = None if answer is None else cells_of(answer, answers)
                yield Row(line, cells_of(question, questions), label, separator if isinstance(question, str) else " ")

    def _under_header(self, start: int, header: str, delimiter: str, lines: Iterator[str]) -> Iterator[Any]:
        names, end = _split(header, delimiter), start
        question, answer = _column(names, _QUESTION) or 0, _column(names, _ANSWER)
        rows = csv.reader(
            (line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=f"{delimiter} " in header
        )
        try:
            for fields in rows:
                line, end = end + 1, start + rows.line_num
                if not "".join(fields).strip():
                    continue
                if list(map(_word, fields)) == names or (len(fields) < len(names) and fields[0].startswith("# ")):
                    self.skipped.append(line)
                elif len(fields) <= max(question, answer or 0) or any(fields[len(names) :]):
                    yield line, Broken(f"the row has {len(fields)} columns, and the header {len(names)}"), None
                else:
                    yield line, fields[question], None if answer is None else fields[answer]
        except csv.Error as error:
            raise DataError(f"line {end + 1}: a quote is not closed ({error})") from None

    def _alone(self, head: Lines, rest: Iterable[tuple[int, str]]) -> Iterator[Row]:
        texts = [text for _, text in head if text.strip()]
        separator, split = self._splitter(texts, self.cells)
        later = [split(text) for text in texts[len(texts) // 2 :]]
        known = {symbol.casefold() for symbol in chain(HIDDEN, self.symbols or chain.from_iterable(later))}
        is_first, first_cell, has_rows = True, 0, any(text.strip(_DELIMITERS + " ") for text in texts)
        trails = bool(later) and all(cells and not cells[-1] and len(cells) != self.cells for cells in later)
        for line, text in chain(head, rest):
            cells = split(text.rstrip().removesuffix(separator) if trails else text)
            if not text.strip(_DELIMITERS + " " if has_rows else " ") or _FURNITURE.match(text):
                self.skipped += [line] * bool(text.strip())
                continue
            filled = [cell.casefold() for cell in cells if cell] if is_first else []
            is_foreign = 2 * sum(cell in known for cell in filled) < len(filled) and text != texts[-1]
            is_as_wide = is_first and len(cells) in (self.cells, *(len(one) - trails for one in later[-3:]))
            is_wanted = is_first and bool(self.wanted) and filled == [name.casefold() for name in self.wanted]
            if is_wanted or (is_foreign and is_as_wide and separator and len(set(cells)) == len(cells)):
                first_cell = int(bool(_INDEX.fullmatch(cells[0])))
                self.names = cells[first_cell:]
            elif not ((is_foreign and not (is_as_wide and all(cells))) or (text[0] == "#" and "#" not in known)):
                is_first = False
                yield Row(line, cells[first_cell:], None, separator)
                continue
            self.skipped.append(line)

    def _text(self, lines: Iterator[tuple[int, str]]) -> Iterator[Row]:
        head = list(islice(lines, _SAMPLE))
        for at, (line, text) in enumerate(head[:_MOST_TITLES]):
            names = _split(text, delimiter := max(_DELIMITERS, key=text.count))
            if _column(names, _QUESTION) is not None and not 2 < len(names) == self.cells:
                self.skipped += [number for number, title in head[:at] if title.strip()]
                below = (text for _, text in chain(head[at + 1 :], lines))
                return self._pairs(self._under_header(line, text, delimiter, below))
        return self._alone(head, lines)

    def of_values(self, values: Iterable[tuple[int, Any]]) -> Iterator[Row]:
        """Each value is a row as text or as a list, or a mapping: of a question and an answer, or of named cells."""

        def parted(line: int, value: Any) -> tuple[int, Any, Any]:
            if not isinstance(value, dict):
                return line, _plain(value), None
            question, answer = _column(value, _QUESTION), _column(value, _ANSWER)
            items = list(map(_plain, value.values()))
            if question is not None:
                return line, items[question], None if answer is None else items[answer]
            self.names = self.names or list(map(str, value))
            is_alike = set(map(str, value)) == set(self.names)
            by_name = dict(zip(map(str, value), items, strict=True))
            return line, [by_name[name] for name in self.names] if is_alike else Broken("its keys differ"), None

        return self._pairs(parted(*value) for value in values)

    def of_stream(self, raw: BinaryIO, max_bytes: int) -> Iterator[Row]:
        with unpacked(raw, max_bytes) as stream:
            is_text, records = read_records(stream, max_bytes, self.skipped)
            yield from self._in_order(self._text(records) if is_text else self.of_values(records))

    def of_anything(self, rows: Any) -> Iterator[Row]:
        """A `Path`, text, one row, or a list, array or DataFrame of rows."""
        if isinstance(rows, Path | str | bytes):
            content = rows.encode("utf-8-sig", "replace") if isinstance(rows, str) else rows
            with (
                io.BytesIO(content)
                if isinstance(content, bytes)
                else open_puzzle_file(content.expanduser(), MAX_DOCUMENT_BYTES) as stream
            ):
                yield from self.of_stream(stream, MAX_DOCUMENT_BYTES)
            return
        if hasattr(rows, "to_dict") and hasattr(rows, "columns"):
            is_named = all(isinstance(name, str) for name in rows.columns)
            rows = rows.to_dict("records") if is_named else rows.to_numpy(object)
        items = list(_plain(rows))
        are_cells = not any(
            isinstance(one, Iterable) and one not in (*self.symbols, *HIDDEN) for one in map(_plain, items)
        )
        yield from self._in_order(self.of_values(enumerate([items] if items and are_cells else items, 1)))
