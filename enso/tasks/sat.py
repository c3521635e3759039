"""Satisfiability, in DIMACS CNF."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from enso.errors import DataError
from enso.problems.problem import AT_LEAST_ONE, EXACTLY_ONE, Flags, Problem, check_size
from enso.tasks.base import TASKS, Instance, Record, Task
from enso.tasks.lines import dimacs_lines, whole_numbers
from enso.tasks.pictures import Sketch

# A clause with t true literals is kept with chance q^t. At this q, a literal's count tells nothing of the
# planted solution (Jia, Moore and Strain 2005).
_HIDING = (math.sqrt(5) - 1) / 2
_LITERALS_IN_A_LINE = 20


@dataclass(frozen=True)
class Formula(Instance):
    """Candidate `2 v - 2` is variable `v`, and the next is its negation. An answer is a literal for each."""

    variables: int
    clauses: list[list[int]]

    def problem(self) -> Problem:
        distinct = (dict.fromkeys(clause) for clause in self.clauses)
        clauses = [clause for clause in distinct if not any(-literal in clause for literal in clause)]
        literals = np.fromiter(chain.from_iterable(clauses), int)
        return Problem.from_arrays(
            2 * self.variables,
            np.repeat([EXACTLY_ONE, AT_LEAST_ONE], [self.variables, len(clauses)]),
            np.array([2] * self.variables + [len(clause) for clause in clauses]),
            np.concatenate([np.arange(2 * self.variables), 2 * abs(literals) - 2 + (literals < 0)]),
        )

    def answer(self, is_chosen: Flags) -> list[int]:
        return [variable if is_true else -variable for variable, is_true in enumerate(is_chosen[::2], 1)]

    def _unsatisfied(self, answer: list[int]) -> list[list[int]]:
        true = set(answer)
        return [clause for clause in self.clauses if true.isdisjoint(clause)]

    def obeys_rules(self, answer: list[int]) -> bool:
        return list(map(abs, answer)) == list(range(1, self.variables + 1)) and not self._unsatisfied(answer)

    def report(self, answer: list[int], solved: bool, remark: str) -> str:
        """An assignment that is no model stands in comments, so that no tool takes it for one."""
        words, mark = [*answer, 0], "v" if solved else "c v"
        starts = range(0, len(words), _LITERALS_IN_A_LINE)
        values = (f"{mark} {self.line(words[at : at + _LITERALS_IN_A_LINE])}" for at in starts)
        return "\n".join([f"c {remark}", "s SATISFIABLE" if solved else "s UNKNOWN", *values])

    def source(self) -> str:
        return "\n".join(
            [f"p cnf {self.variables} {len(self.clauses)}", *(self.line([*one, 0]) for one in self.clauses)]
        )

    def sketch(self, answer: list[int]) -> Sketch:
        blamed = {abs(literal) for clause in self._unsatisfied(answer) for literal in clause}
        return Sketch(
            columns=max(1, math.ceil(math.sqrt(self.variables))),
            labels=[str(literal) for literal in answer],
            is_given=[literal < 0 for literal in answer],
            is_faulty=[abs(literal) in blamed for literal in answer],
        )


@TASKS.register("sat")
@dataclass(frozen=True)
class Sat(Task):
    suffixes = (".cnf",)

    @classmethod
    def recognises(cls, text: str) -> bool:
        return bool(re.search(r"""(?im)(^|\r)[ \t"]*p[\s,;"]+cnf\b""", text))

    def read(self, text: str) -> Iterator[Record]:
        lines = dimacs_lines(text, ("cnf",), "p cnf VARIABLES CLAUSES")
        start, counts = next(lines)
        variables, promised = whole_numbers(start, counts)
        check_size(2 * variables, 2 * variables + promised)
        clauses: list[list[int]] = [[]]
        for number, words in lines:
            if words[0] == "%":  # SATLIB's trailer
                break
            for literal in whole_numbers(number, words):
                if abs(literal) > variables:
                    raise DataError(f"line {number}: variable {abs(literal)} is above the header's {variables}")
                if literal:
                    clauses[-1].append(literal)
                else:
                    clauses.append([])
        if not clauses[-1]:  # else only the last 0 is missing
            clauses.pop()
        if len(clauses) != promised:
            raise DataError(
                f"line {start}: the header promises {promised:,} clauses, and the file has {len(clauses):,}"
            )
        yield Record(start, Formula(variables, clauses))

    def generate(self, random: np.random.Generator, size: int, density: float) -> tuple[Formula, Flags]:
        """Random 3-SAT with a hidden solution: `size` variables, and `density` clauses for each."""
        truth, count = random.choice([-1, 1], size), round(density * size)
        variables = random.random((count, size)).argpartition(2)[:, :3]
        patterns = np.array([[1 if pattern >> bit & 1 else -1 for bit in range(3)] for pattern in range(1, 8)])
        chances = _HIDING ** (patterns > 0).sum(1)
        clauses = (variables + 1) * truth[variables] * random.choice(patterns, count, p=chances / chances.sum())
        return Formula(size, clauses.tolist()), np.column_stack([truth > 0, truth < 0]).ravel()
