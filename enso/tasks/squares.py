"""What Latin squares and the Sudokus share: a square of digits, in groups that hold each digit once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from enso.problems.problem import Flags, Problem
from enso.tasks.base import Instance
from enso.tasks.pictures import Sketch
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

    def _name_group(self, problem: Problem, group: int) -> str | None:
        members = [member for member in problem._members_of(group) if member < self.side**3]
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
