"""Tasks on one fixed square board, which every model can train on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from enso.problems.problem import Flags
from enso.tasks.base import Record
from enso.tasks.squares import Square, one_hot
from enso.tasks.sudoku.rules import SYMBOLS, Grids, Rules, from_text
from enso.tasks.table import TableTask

if TYPE_CHECKING:
    from enso.tasks.sudoku.reader import Entry


def format_board(symbols: str, rules: Rules) -> str:
    return _framed(symbols.replace("0", "."), rules)


def _framed(symbols: str, rules: Rules) -> str:
    side, (height, width) = rules.digits, rules.box or (rules.digits, rules.digits)
    starts = range(0, rules.cells, side)
    rows = [" | ".join(" ".join(symbols[at : at + width]) for at in range(row, row + side, width)) for row in starts]
    rule = "".join("+" if mark == "|" else "-" for mark in rows[0])
    return f"\n{rule}\n".join("\n".join(rows[band : band + height]) for band in range(0, side, height))


@dataclass(frozen=True, eq=False)
class Puzzle(Square):
    rules: Rules
    entry: "Entry | None" = None  # as it was read, with any solution

    _right_answer = "valid grid"

    @classmethod
    def of(cls, clues: Grids, rules: Rules) -> "Puzzle":
        return cls(clues, rules.groups, rules)

    @property
    def _alphabet(self) -> str | None:
        """The file's own, where that is not Enso's."""
        return getattr(self.entry and self.entry.puzzle, "alphabet", None)

    def label(self, digit: int) -> str:
        return (self._alphabet or SYMBOLS[1:])[digit - 1] if digit else "."

    def line(self, answer: list[int]) -> str:
        return "".join(map(self.label, answer))

    def text(self, answer: list[int]) -> str:
        return _framed(self.line(answer), self.rules)


@dataclass(frozen=True)
class GridTask(TableTask):
    """Give it `rules`, and the generator, exact solver, reader, store, models, losses and pictures follow."""

    def instance(self, clues: Grids) -> Puzzle:
        return Puzzle.of(clues, self.rules)

    def is_right(self, answers: Grids, questions: Grids, labels: Grids | None) -> Flags:
        """A published puzzle can have a second solution, which is as right as the stored one."""
        return np.asarray((answers == labels).all(-1) | self.rules.is_solution(answers, questions))

    def scores(self, answers: Any, questions: Any, labels: Any) -> dict[str, Any]:
        return super().scores(answers, questions, labels) | {"groups_satisfied": self.rules.satisfied_groups(answers)}

    def augment(self, puzzles: Grids, solutions: Grids, random: np.random.Generator) -> tuple[Grids, Grids]:  # [B, C]
        from enso.tasks.sudoku.symmetry import transform

        return transform(puzzles, solutions, random, self.rules)

    def _record(self, entry: "Entry") -> Record:
        """Clues that clash are still a puzzle here."""
        puzzle = None if entry.fault else Puzzle(from_text(entry.puzzle), self.rules.groups, self.rules, entry)
        return Record(entry.line, puzzle, entry.fault)

    def _checked_record(self, entry: "Entry") -> Record:
        fault = entry.fault or self.rules.describe_clash(from_text(entry.puzzle))
        return Record(entry.line, fault=fault) if fault else self._record(entry)

    def read(self, text: str) -> Iterator[Record]:
        from enso.tasks.sudoku.reader import read_text

        return map(self._checked_record, read_text(text, self.rules.digits))

    def generate(self, random: np.random.Generator, size: int, density: float) -> tuple[Puzzle, Flags]:
        """A share `density` of the cells are given. At 0, a puzzle is minimal, and mined to `size` nodes."""
        from enso.tasks.sudoku.full_grids import random_full_grid
        from enso.tasks.sudoku.generator import Difficulty, generate_one

        rules = self.rules
        if density and rules.box:
            clues = solution = random_full_grid(*rules.box, random)
        else:
            clues, solution, _ = generate_one(Difficulty(0 if density else size), int(random.integers(2**32)), 0, rules)
        if density:
            clues = solution * (random.permutation(rules.cells) < round(density * rules.cells))
        return Puzzle.of(clues, rules), one_hot(solution, rules.digits)


@dataclass(frozen=True)
class _OfRules(GridTask):
    """For released signatures, which take rules in place of a task."""

    rules: Rules = Rules(0, ())  # noqa: RUF009 (it is frozen)
