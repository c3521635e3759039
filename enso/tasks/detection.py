"""Finds which task a file poses, and reads its records."""

import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import PurePath

from enso.errors import ConfigError, DataError, require
from enso.files.streams import MAX_DOCUMENT_BYTES, Decoding, read_document, unpacked
from enso.files.structured import binary_kind
from enso.tasks.base import TASKS, Record, Task, build_task
from enso.tasks.grid import SUDOKU, GridTask, Sudoku
from enso.tasks.sudoku.cells import Entry
from enso.tasks.sudoku.reader import read_stream
from enso.tasks.sudoku.rules import SYMBOLS, from_text

_OTHER_SIDES = [side for side in range(4, len(SYMBOLS)) if side != 9 and any(side % n == 0 for n in range(2, side))]
_TRIAL_BYTES, _TRIAL_RECORDS = 2**19, 50


class _Named(io.BytesIO):
    def __init__(self, content: bytes, name: str) -> None:
        super().__init__(content)
        self.name = name


def task_named(name: str, colours: int | None = None) -> Task:
    """A registered name, or `sudokuN` for the usual boxes of that side, or `sudokuHxW`."""
    if found := re.fullmatch(r"sudoku(\d{1,2})(?:x(\d{1,2}))?", name):
        return Sudoku(int(found[1]), int(found[2])) if found[2] else Sudoku.of_side(max(1, int(found[1])))
    takes_colours = hasattr(TASKS.find(name, "--task"), "colours")
    return build_task({"name": name} | ({"colours": colours} if takes_colours else {}))


def _recognise(content: bytes, name: str, decoding: Decoding) -> str | None:
    suffixes = {suffix.lower() for suffix in PurePath(name).suffixes[-2:]}
    for task, kind in TASKS.everything().items():
        if suffixes & set(kind.suffixes):
            return task
    with unpacked(io.BytesIO(content), MAX_DOCUMENT_BYTES) as stream:
        if binary_kind(stream):
            return None
        head = decoding.decode(stream).read(2**18)
    return next((task for task, kind in TASKS.items() if kind.recognises(head)), None)


def _read_as(content: bytes, name: str, task: Task, skipped: list[int], decoding: Decoding) -> list[Record]:
    skipped.clear()
    if isinstance(task, GridTask):
        entries = read_stream(_Named(content, name), MAX_DOCUMENT_BYTES, task.rules.digits, skipped, decoding)
        return [task.to_record(entry) for entry in entries]
    try:
        require(not name.lower().endswith(".col.b"), "it is in DIMACS's binary layout")
        return list(task.read(read_document(io.BytesIO(content), decoding)))
    except (DataError, ConfigError) as error:
        if task.example and re.search("not text|layout|expected|no header|come first", str(error)):
            raise DataError(f"{error}. Enso reads files such as:\n{task.example}") from None
        raise


def _fit(content: bytes, name: str, task: Sudoku, decoding: Decoding) -> float:
    """The share of the first records that are sound boards of this size."""
    entries: list[Entry] = []
    is_text = content[:64].isascii() and not content.startswith((b"PK", b"PAR1", b"BZh"))
    limit = _TRIAL_BYTES if is_text else MAX_DOCUMENT_BYTES
    with suppress(DataError):
        entries.extend(
            islice(read_stream(_Named(content, name), limit, task.rules.digits, None, decoding), _TRIAL_RECORDS)
        )
    sound = [one for one in entries if one.puzzle.strip("0") and not task.rules.describe_clash(from_text(one.puzzle))]
    return len(sound) / max(1, len(entries))


def read_problems(
    content: bytes, name: str, task: Task | str | None, colours: int | None, skipped: list[int], decoding: Decoding
) -> tuple[Task, list[Record]]:
    """With no `task`, it comes from the file's suffix or its content. "sudoku" leaves only the size open.

    That is 9 x 9 if any puzzle is, and else the size that reads best.
    """
    otherwise: Task | str = "colouring" if colours and not task else SUDOKU  # a bare list of edges has no other sign
    if (task := task or _recognise(content, name, decoding) or "sudoku") == "sudoku":
        with suppress(DataError):
            records = _read_as(content, name, SUDOKU, skipped, decoding)
            if any(not record.fault for record in records):
                return SUDOKU, records
        fits = {board: _fit(content, name, board, decoding) for board in map(Sudoku.of_side, _OTHER_SIDES)}
        task = max(fits, key=fits.__getitem__) if any(fits.values()) else otherwise
    task = task_named(task, colours) if isinstance(task, str) else task
    require(getattr(task, "symbols", True), "A table's rows need the model that was trained on it: --checkpoint RUN.")
    return task, _read_as(content, name, task, skipped, decoding)
