"""Queens that do not attack each other. A file says `queens N`, or draws a board with some of them placed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from enso.errors import DataError, require
from enso.files.lines import whole_numbers, worded_lines
from enso.tasks.base import TASKS, Instance, Record, Sketch, Task
from enso.tasks.problem import Flags, Problem, check_size
from enso.wording import listed

_ROW = re.compile(r"[Qq._-]+")


@dataclass(frozen=True)
class Chessboard(Instance):
    """An answer is the column of each row's queen, from 1."""

    side: int
    placed: tuple[tuple[int, int], ...] = ()  # rows and columns, from 0

    def problem(self) -> Problem:
        squares = np.arange(self.side**2).reshape(self.side, self.side)
        diagonals = [
            view.diagonal(shift) for view in (squares, squares[::-1]) for shift in range(2 - self.side, self.side - 1)
        ]
        return Problem.from_tables(squares.size, [squares, squares.T, *(squares[at] for at in self.placed)], diagonals)

    def answer(self, is_chosen: Flags) -> list[int]:
        by_row = is_chosen.reshape(self.side, self.side)
        return ((by_row.argmax(1) + 1) * by_row.any(1)).tolist()

    def _attacked(self, answer: list[int]) -> Flags:
        rows, columns = np.arange(self.side), np.array(answer)
        return np.asarray(sum((line[:, None] == line).sum(1) for line in (columns, columns + rows, columns - rows)) > 3)

    def obeys_rules(self, answer: list[int]) -> bool:
        keeps_placed = all(answer[row] == column + 1 for row, column in self.placed)
        return sorted(answer) == list(range(1, self.side + 1)) and keeps_placed and not self._attacked(answer).any()

    def name_group(self, problem: Problem, group: int) -> str:
        squares = [f"r{at // self.side + 1}c{at % self.side + 1}" for at in problem.members_of(group)]
        return f"one queen on {listed(squares, 'square')}"

    def text(self, answer: list[int]) -> str:
        return "\n".join(("." * (column - 1) + "Q" * bool(column)).ljust(self.side, ".") for column in answer)

    def source(self) -> str:
        rows = ("".join(".Q"[(row, column) in self.placed] for column in range(self.side)) for row in range(self.side))
        return "\n".join([f"queens {self.side}", *(rows if self.placed else ())])

    def sketch(self, answer: list[int]) -> Sketch:
        squares, attacked = list(np.ndindex(self.side, self.side)), self._attacked(answer)
        is_given, stands = [at in self.placed for at in squares], [answer[row] == at + 1 for row, at in squares]
        labels = ["Q" * any(flags) for flags in zip(is_given, stands, strict=True)]
        is_faulty = (attacked.repeat(self.side) & stands).tolist()
        return Sketch(self.side, labels, is_given, is_faulty, place_of_candidate=np.arange(self.side**2))


@TASKS.register("queens")
@dataclass(frozen=True)
class Queens(Task):
    suffixes = (".queens",)

    @classmethod
    def recognises(cls, text: str) -> bool:
        return bool(re.search(r"""(?im)(^|\r)[ \t"]*(queens[ \t,;"]+\d+|\d+[ \t,;"]+queens)[ \t,;"]*(\r|$)""", text))

    def read(self, text: str) -> Iterator[Record]:
        boards: list[tuple[int, int | None, list[str]]] = []  # line, stated side, rows
        for number, words in worded_lines(text):
            others = [word for word in words if word.lower() != "queens"]
            if _ROW.fullmatch(row := "".join(words)):
                if not boards or len(boards[-1][2]) == (boards[-1][1] or len(boards[-1][2][0])):
                    boards.append((number, None, []))
                boards[-1][2].append(row)
            elif len(others) == 1 and (len(words) == 2 or others[0].lstrip("-").isdigit()):
                boards.append((number, whole_numbers(number, others)[0], []))
            elif boards and not words[0].startswith("#"):
                raise DataError(f"line {number}: expected `queens N`, or a row of . and Q")
        for number, stated, rows in boards:
            side = len(rows[0]) if stated is None else stated
            check_size(max(0, side) ** 2, 0)
            if side < 1 or (rows and {len(rows), *map(len, rows)} != {side}):
                yield Record(number, fault=f"a board needs {side} rows of {side}, and at least one")
            else:
                placed = ((y, x) for y, row in enumerate(rows) for x, mark in enumerate(row) if mark in "Qq")
                yield Record(number, Chessboard(side, tuple(placed)))

    def generate(self, random: np.random.Generator, size: int, density: float) -> tuple[Chessboard, Flags]:
        """`size` queens, of which a share `density` are placed. A random swap stays unless it adds attacks."""
        require(size > 3, "There is no solution for fewer than 4 queens.")
        rows, columns = np.arange(size), random.permutation(size)

        def attacks() -> int:
            return 2 * size - len(set((columns + rows).tolist())) - len(set((columns - rows).tolist()))

        now = attacks()
        while now:
            pair = random.integers(size, size=2)
            columns[pair] = columns[pair[::-1]]
            if (after := attacks()) <= now or random.random() < size**-2:
                now = after
            else:
                columns[pair] = columns[pair[::-1]]
        placed = tuple((row, int(columns[row])) for row in range(size) if random.random() < density)
        return Chessboard(size, placed), np.eye(size, dtype=bool)[columns].ravel()
