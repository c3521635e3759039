"""Squares of digits in groups that hold each digit once, and the tasks that have one fixed such board."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enso.errors import ConfigError
from enso.system.settings import Count
from enso.tasks.base import TASKS, Instance, Record, Sketch
from enso.tasks.problem import Array, Flags, Problem
from enso.tasks.sudoku.cells import Entry
from enso.tasks.sudoku.rules import SYMBOLS, Grids, Rules, from_text
from enso.tasks.table import TableTask
from enso.wording import listed

Digits = NDArray[np.integer]


def one_hot(solution: Digits, side: int) -> Flags:  # [C] -> [C * V]
    return np.eye(side, dtype=bool)[solution - 1].ravel()


@dataclass(frozen=True, eq=False)
class Square(Instance):
    """Candidate `cell * V + digit - 1`. An answer is a digit for each cell, from 1."""

    clues: Digits  # [C], 0 for a blank
    groups: Digits  # [G, V], cells

    @property
    def side(self) -> int:
        return int(self.groups.shape[1])

    def _tables(self) -> list[Digits]:
        candidates, given = np.arange(self.side**3, dtype=np.int32).reshape(-1, self.side), np.flatnonzero(self.clues)
        by_digit = candidates[self.groups].swapaxes(1, 2).reshape(-1, self.side)
        return [candidates, by_digit, candidates[given, self.clues[given] - 1, None]]

    def problem(self) -> Problem:
        return Problem.from_tables(self.side**3, self._tables())

    def answer(self, is_chosen: Flags) -> list[int]:
        by_cell = is_chosen[: self.side**3].reshape(-1, self.side)
        return ((by_cell.argmax(1) + 1) * by_cell.any(1)).tolist()

    def clashing(self, digits: Digits) -> Flags:  # [C] -> [C]
        held, flags = digits[self.groups], np.zeros(len(digits), bool)
        flags[self.groups[((held[:, :, None] == held[:, None]).sum(-1) > 1) & (held > 0)]] = True
        return flags

    def describe_clash(self) -> str | None:
        clashing = np.flatnonzero(self.clashing(self.clues))
        for row, column in (divmod(cell, self.side) for cell in clashing):
            return f"the clue at row {row + 1} column {column + 1} clashes with another"
        return None

    def obeys_rules(self, answer: list[int]) -> bool:
        digits = np.array(answer)
        keeps_clues = ((self.clues == 0) | (self.clues == digits)).all()
        return bool(keeps_clues and (np.sort(digits[self.groups]) == np.arange(1, self.side + 1)).all())

    def name_group(self, problem: Problem, group: int) -> str | None:
        members = [member for member in problem.members_of(group) if member < self.side**3]
        cells, digits = (list(dict.fromkeys(part)) for part in np.divmod(np.array(members, int), self.side))
        places = listed([f"r{cell // self.side + 1}c{cell % self.side + 1}" for cell in cells], "cell")
        return (
            (f"digit {self.label(digits[0] + 1)} in {places}" if len(digits) == 1 else f"one digit in {places}")
            if members
            else None
        )

    def label(self, digit: int) -> str:
        return str(digit) if digit else "."

    def line(self, answer: list[int]) -> str:
        return " ".join(map(self.label, answer))

    def text(self, answer: list[int]) -> str:
        width, rows = len(self.label(self.side)), np.reshape(answer, (self.side, self.side)).tolist()
        return "\n".join(" ".join(self.label(digit).rjust(width) for digit in row) for row in rows)

    def source(self) -> str:
        return self.text(self.clues.tolist())

    def sketch(self, answer: list[int]) -> Sketch:
        regions = None
        if len(self.groups) > 2 * self.side:
            regions = (np.argsort(self.groups[2 * self.side : 3 * self.side].ravel()) // self.side).tolist()
        labels, places = [self.label(digit) if digit else "" for digit in answer], np.arange(self.side**3) // self.side
        is_given, is_faulty = (self.clues > 0).tolist(), self.clashing(np.array(answer)).tolist()
        return Sketch(self.side, labels, is_given, is_faulty, regions, place_of_candidate=places)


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
    entry: Entry | None = None  # as it was read, with any solution

    right_answer = "valid grid"

    @classmethod
    def of(cls, clues: Grids, rules: Rules) -> "Puzzle":
        return cls(clues, rules.groups, rules)

    @property
    def alphabet(self) -> str | None:
        """The file's own, where that is not Enso's."""
        return self.entry.alphabet if self.entry else None

    def label(self, digit: int) -> str:
        return (self.alphabet or SYMBOLS[1:])[digit - 1] if digit else "."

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

    def scores(self, answers: Array, questions: Array, labels: Array) -> dict[str, Any]:
        return super().scores(answers, questions, labels) | {"groups_satisfied": self.rules.satisfied_groups(answers)}

    def augment(self, puzzles: Grids, solutions: Grids, random: np.random.Generator) -> tuple[Grids, Grids]:  # [B, C]
        from enso.tasks.sudoku.rules import transform

        return transform(puzzles, solutions, random, self.rules)

    def to_record(self, entry: Entry) -> Record:
        """Clues that clash are still a puzzle here."""
        puzzle = None if entry.fault else Puzzle(from_text(entry.puzzle), self.rules.groups, self.rules, entry)
        return Record(entry.line, puzzle, entry.fault)

    def _checked_record(self, entry: Entry) -> Record:
        fault = entry.fault or self.rules.describe_clash(from_text(entry.puzzle), entry.alphabet)
        return Record(entry.line, fault=fault) if fault else self.to_record(entry)

    def read(self, text: str) -> Iterator[Record]:
        from enso.tasks.sudoku.reader import read_text

        return map(self._checked_record, read_text(text, self.rules.digits))

    def generate(self, random: np.random.Generator, size: int, density: float) -> tuple[Puzzle, Flags]:
        """A share `density` of the cells are given. At 0, a puzzle is minimal, and mined to `size` nodes."""
        from enso.tasks.sudoku.generator import Difficulty, generate_one, random_full_grid

        rules = self.rules
        if density and rules.box:
            clues = solution = random_full_grid(*rules.box, random)
        else:
            clues, solution, _ = generate_one(Difficulty(0 if density else size), int(random.integers(2**32)), 0, rules)
        if density:
            clues = solution * (random.permutation(rules.cells) < round(density * rules.cells))
        return Puzzle.of(clues, rules), one_hot(solution, rules.digits)


@TASKS.register("sudoku")
@dataclass(frozen=True)
class Sudoku(GridTask):
    box_height: Count = 3
    box_width: Count = 3

    def __post_init__(self) -> None:
        if min(self.box_height, self.box_width) < 2 or self.box_height * self.box_width >= len(SYMBOLS):
            raise ConfigError(f"A Sudoku's boxes are at least 2 x 2, with at most {len(SYMBOLS) - 1} cells.")

    @classmethod
    def of_side(cls, side: int) -> "Sudoku":
        """With the usual boxes: as near to square as can be, and wider than high."""
        height = max(height for height in range(1, math.isqrt(side) + 1) if side % height == 0)
        return cls(height, side // height)

    @property
    def rules(self) -> Rules:
        return Rules.standard(self.box_height, self.box_width)


SUDOKU = Sudoku()
