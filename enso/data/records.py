"""Records as a store in memory, and their splits."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enso.errors import DataError
from enso.files.records import RecordRow, depth_of, fields_of
from enso.files.streams import MAX_ANSWER_CELLS
from enso.tasks.records import as_json, packed
from enso.tasks.sudoku.rules import Grids
from enso.wording import listed

log = logging.getLogger(__name__)
_RARE = 0.1


def _is_ragged(value: Any) -> bool:
    return depth_of(value) > 1 and len({len(row) if isinstance(row, list) else -1 for row in value}) > 1


def why_no_answer(answer: Any) -> str:
    if answer is None:
        return "there is no answer. If it has another name, pass --answer"
    if not isinstance(answer, list) or not all(answer if depth_of(answer) > 1 else [answer]):
        return "the answer is empty, or is neither a list nor a grid"
    if _is_ragged(answer):
        return "the answer is ragged: its rows differ in length"
    cells = len(answer) * (len(answer[0]) if depth_of(answer) > 1 else 1)
    return f"an answer of {cells:,} cells is past the limit of {MAX_ANSWER_CELLS:,}" * (cells > MAX_ANSWER_CELLS)


def checked(rows: Iterable[RecordRow], skips_bad_rows: bool = False) -> list[RecordRow]:
    """The rows that can be trained on. Each has every list that the others have, and a grid where they have one."""
    rows = list(rows)
    fields = [fields_of(row.question) for row in rows]
    lists = Counter(name for own in fields for name, value in own.items() if isinstance(value, list))
    ragged = Counter(name for own in fields for name, value in own.items() if _is_ragged(value))
    usual_depth = Counter(min(2, depth_of(row.answer)) for row in rows).most_common(1)
    faults = dict[int, str]()
    for row, own in zip(rows, fields, strict=True):
        found = [row.fault or why_no_answer(row.answer)]
        found += [
            f"the question lacks the field {name!r}"
            for name, count in lists.items()
            if name not in own and count > _RARE * len(rows)
        ]
        found += [
            f"{name or 'the question'} is ragged: its rows differ in length"
            for name in own.keys() & ragged.keys()
            if _is_ragged(own[name])
            and ragged[name] <= max(1, _RARE * len(rows))
            and len(own[name]) == len(row.answer or ())
            if depth_of(row.answer) > 1 and len(row.answer[0]) in map(len, own[name])
        ]
        found += ["some answers are lists, and some grids"] * (min(2, depth_of(row.answer)) != usual_depth[0][0])
        if fault := next(filter(None, found), ""):
            faults[row.line] = fault
    if faults and not skips_bad_rows:
        line, fault = next(iter(faults.items()))
        raise DataError(f"line {line}: {fault}. Mend it, or pass data.skip_bad_rows=true.")
    if faults:
        log.warning("Skipped the bad %s.", listed(list(faults), "line"))
    if len(rows) == len(faults):
        raise DataError("no record was found")
    return [row for row in rows if row.line not in faults]


class RecordStore:
    """It is gathered as a `PackedStore` is."""

    def __init__(self, rows: list[RecordRow], account: str = "") -> None:
        self.rows, self.header = rows, {"account": account}
        self.texts = [(as_json(row.question).encode(), as_json(row.answer).encode()) for row in rows]
        self.fingerprint = hashlib.sha256(b"\n".join(map(b"".join, self.texts))).hexdigest()[:16]

    def __len__(self) -> int:
        return len(self.rows)

    def gather(self, rows: NDArray[np.int64]) -> tuple[Grids, Grids]:
        questions, answers = (packed([self.texts[row][part] for row in rows]) for part in (0, 1))
        return questions, answers
