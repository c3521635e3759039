"""The former readers of the commands' input, which gave a `Posed`."""

import argparse
from dataclasses import dataclass, field
from typing import Any

from enso.api import Solver
from enso.cli.commands._flags import open_input, read_input
from enso.inference.problem_files import _read
from enso.tasks.base import Record, Task
from enso.tasks.grid import GridTask, _OfRules, format_board
from enso.tasks.sudoku.reader import Entry
from enso.tasks.sudoku.rules import CLASSIC, Rules


def as_record(entry: Entry, rules: Rules) -> Record:
    return _OfRules(rules)._checked_record(entry)


@dataclass
class Posed:
    """A grid task has `entries`, and any other `records`."""

    task: Task
    entries: list[Entry] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)

    def as_records(self) -> list[Record]:
        return (
            [as_record(entry, self.task.rules) for entry in self.entries]
            if isinstance(self.task, GridTask)
            else self.records
        )


def _posed(task: Any, records: list[Any], skipped: list[int] | None = None) -> Posed:
    if not isinstance(task, GridTask):
        return Posed(task, [], records, skipped or [])
    entries = [Entry(one.line, fault=one.fault) if one.fault else one.instance.entry for one in records]
    return Posed(task, entries, [], skipped or [])


def read_posed(content: bytes, name: str = "", task: Task | str | None = None, colours: int | None = None) -> Posed:
    skipped: list[int] = []
    return _posed(*_read(content, name, task, colours, skipped), skipped)


def read_source(source: str, task: Task | str | None = None, colours: int | None = None) -> Posed:
    return _posed(*read_input(source, task, colours))


def read_entries(source: str) -> list[Entry]:
    return read_source(source, "sudoku9").entries


def open_source_and_solver(source: str, options: argparse.Namespace) -> tuple[Posed, Solver]:
    task, records, solver = open_input(source, options)
    return _posed(task, records), solver


def format_grid(digits: str) -> str:
    return format_board(digits, CLASSIC)
