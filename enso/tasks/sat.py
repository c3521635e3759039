"""Satisfiability, in DIMACS CNF."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, combinations
from typing import Any

import numpy as np

from enso.errors import ConfigError, DataError, require
from enso.files.lines import dimacs_lines, whole_numbers
from enso.system.compiled import compiled
from enso.system.settings import Count
from enso.tasks.base import TASKS, Instance, Record, Sketch, Task
from enso.tasks.formulas import STRUCTURES, Writer
from enso.tasks.problem import AT_LEAST_ONE, AT_MOST_ONE, EXACTLY_ONE, Flags, Numbers, Problem, check_size, starts_of

_FLIPS_FOR_A_VARIABLE = 8000
_OFFSET, _POWER = 0.9, -2.06  # probSAT's defaults for clauses of three
_LITERALS_IN_A_LINE = 20
_ATTEMPTS, _MOST_CONFLICTS, _WIDEST = 100, 60_000, 10
_LARGEST_FOR_MINISAT, _DRAWN_AT_ONCE = 500, 2**22


@compiled
def _walk(clauses: Numbers, first_use: Numbers, uses: Numbers, is_true: Flags, counts: Numbers, flips: int) -> bool:
    """Literals come in pairs that differ in their last bit. `counts` are each clause's true ones."""
    np.random.seed(0)
    broken, chances = [clause for clause in range(len(counts)) if not counts[clause]], np.zeros(clauses.shape[1])
    while broken and flips:
        place, total = np.random.randint(len(broken)), 0.0
        clause, broken[place] = broken[place], broken[-1]
        broken.pop()
        if counts[clause]:  # another flip has mended it
            continue
        for at, literal in enumerate(clauses[clause]):
            breaks = 0
            for other in uses[first_use[literal ^ 1] : first_use[(literal ^ 1) + 1]]:
                breaks += counts[other] == 1
            chances[at] = total = total + (_OFFSET + breaks) ** _POWER
        literal, flips = clauses[clause, np.searchsorted(chances, total * np.random.random())], flips - 1
        is_true[literal], is_true[literal ^ 1] = True, False
        for other in uses[first_use[literal] : first_use[literal + 1]]:
            counts[other] += 1
        for other in uses[first_use[literal ^ 1] : first_use[(literal ^ 1) + 1]]:
            counts[other] -= 1
            if not counts[other]:
                broken.append(int(other))
    return bool(counts.all())


def model_by_walking(variables: int, signed: list[list[int]]) -> Flags | None:  # [variables]
    clauses = np.array([[2 * abs(one) - 2 + (one < 0) for one in clause] for clause in signed], np.int32).reshape(-1, 3)
    first_use = starts_of(np.bincount(clauses.ravel(), minlength=2 * variables))
    uses, is_true = clauses.ravel().argsort(kind="stable") // 3, np.arange(2 * variables) % 2 == 0
    is_found = _walk(clauses, first_use, uses, is_true, is_true[clauses].sum(1), _FLIPS_FOR_A_VARIABLE * variables)
    return is_true[::2] if is_found else None


@dataclass(frozen=True)
class Formula(Instance):
    """Candidate `2 v - 2` is variable `v`, and the next is its negation. An answer is a literal for each."""

    variables: int
    clauses: list[list[int]]

    @classmethod
    def of(cls, problem: Problem) -> "Formula":
        """A variable for each candidate, and a clause for each pair that may not both be chosen."""
        require((problem.quotas == 1).all(), "Counts are not written as clauses. Use OPB.")
        clauses = []
        for kind, held in zip(problem.kinds, np.split(problem.members + 1, problem.sizes.cumsum()[:-1]), strict=False):
            clauses += [held.tolist()] * int(kind != AT_MOST_ONE)
            clauses += map(list, combinations((-held).tolist(), 2)) if kind != AT_LEAST_ONE else []
        return cls(len(problem.names), clauses)

    def problem(self) -> Problem:
        distinct = (dict.fromkeys(clause) for clause in self.clauses)
        clauses = [clause for clause in distinct if not any(-literal in clause for literal in clause)]
        literals = np.fromiter(chain.from_iterable(clauses), int)
        kinds = np.repeat([EXACTLY_ONE, AT_LEAST_ONE], [self.variables, len(clauses)])
        sizes = np.array([2] * self.variables + [len(clause) for clause in clauses])
        members = np.concatenate([np.arange(2 * self.variables), 2 * abs(literals) - 2 + (literals < 0)])
        return Problem.from_arrays(2 * self.variables, kinds, sizes, members)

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

    def name_group(self, problem: Problem, group: int) -> str:
        literals = [(member // 2 + 1) * (-1 if member % 2 else 1) for member in problem.members_of(group)]
        if group < self.variables:
            return f"one value for variable {literals[0]}"
        return (
            f"the clause `{self.line(literals[:_LITERALS_IN_A_LINE])}{' ...' * (len(literals) > _LITERALS_IN_A_LINE)}`"
            if literals
            else "the empty clause"
        )

    def report_impossible(self, remark: str) -> str:
        return f"c {remark}\ns UNSATISFIABLE"

    def source(self) -> str:
        return "\n".join(
            [f"p cnf {self.variables} {len(self.clauses)}", *(self.line([*one, 0]) for one in self.clauses)]
        )

    def sketch(self, answer: list[int]) -> Sketch:
        blamed = {abs(literal) for clause in self._unsatisfied(answer) for literal in clause}
        columns, is_faulty = max(1, math.ceil(math.sqrt(self.variables))), [abs(one) in blamed for one in answer]
        return Sketch(columns, list(map(str, answer)), [literal < 0 for literal in answer], is_faulty)


def _picks(random: np.random.Generator, size: int, count: int, width: int) -> Numbers:  # [count, width], from 0
    picks, rows = np.zeros((count, width), np.int32), max(1, _DRAWN_AT_ONCE // size)
    for part in np.split(picks, range(rows, count, rows)):
        part[:] = random.random((len(part), size)).argpartition(width - 1)[:, :width]
    return picks


def _planted(random: np.random.Generator, size: int, count: int, width: int) -> tuple[Formula, Flags]:
    """A clause with t true literals is kept with chance q^t.

    At (1 - q) (1 + q)^(width - 1) = 1, a literal's count gives nothing away (Jia, Moore and Strain 2005).
    """
    truth, variables, q = random.choice([-1, 1], size), _picks(random, size, count, width), 1.0
    for _ in range(100):
        q = 1 - (1 + q) ** (1 - width)
    patterns = np.array([[1 if pattern >> bit & 1 else -1 for bit in range(width)] for pattern in range(1, 2**width)])
    chances = q ** (patterns > 0).sum(1)
    clauses = (variables + 1) * truth[variables] * random.choice(patterns, count, p=chances / chances.sum())
    return Formula(size, clauses.tolist()), truth > 0


def _model_by_minisat(variables: int, clauses: list[list[int]]) -> Flags | None:  # [variables]
    from pysat.solvers import Solver

    with Solver("minisat22", bootstrap_with=clauses) as solver:
        solver.conf_budget(_MOST_CONFLICTS)
        return np.isin(np.arange(1, variables + 1), solver.get_model()) if solver.solve_limited() else None


def _uniform(random: np.random.Generator, size: int, count: int, width: int) -> tuple[Formula, Flags]:

    find_model = model_by_walking if width == 3 and size > _LARGEST_FOR_MINISAT else _model_by_minisat
    for _ in range(_ATTEMPTS):
        clauses = ((_picks(random, size, count, width) + 1) * random.choice([-1, 1], (count, width))).tolist()
        if (truth := find_model(size, clauses)) is not None:
            return Formula(size, clauses), truth
    raise ConfigError(f"No model was found for {_ATTEMPTS} formulas of {size} variables and {count} clauses.")


@TASKS.register("sat")
@dataclass(frozen=True)
class Sat(Task):
    suffixes = (".cnf",)
    example = "p cnf 3 2\n1 -2 0\n2 3 0"

    planted: bool = True  # else formulas are drawn until a model of one is found. They are harder
    width: Count = 3  # of a generated clause
    structure: str | None = None  # one of `STRUCTURES`, in place of random clauses

    def __post_init__(self) -> None:
        require(self.width <= _WIDEST, f"A generated clause has at most {_WIDEST} literals.")
        require(self.structure in (None, *STRUCTURES), f"task.structure is one of: {', '.join(STRUCTURES)}.")

    @property
    def spec(self) -> dict[str, Any]:
        """Seeds and caches follow from it, so it leaves out a `structure` that is not set."""
        return {key: value for key, value in super().spec.items() if value is not None}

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
        """A formula with a solution. A random one has `size` variables, and `density` clauses for each."""
        require(size >= self.width, f"A formula needs at least {self.width} variables.")
        if self.structure:
            STRUCTURES[self.structure](written := Writer(), random, size, density)
            formula, truth = Formula(len(written.truth), written.clauses), np.array(written.truth)
        else:
            formula, truth = (_planted if self.planted else _uniform)(random, size, round(density * size), self.width)
        return formula, np.column_stack([truth, ~truth]).ravel()
