"""Pseudo-Boolean problems in OPB: linear constraints, and an objective."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from enso.errors import DataError
from enso.files.lines import numbered_lines
from enso.tasks.base import TASKS, Instance, Record, Sketch, Task
from enso.tasks.problem import Flags, Problem, check_size, opb_text
from enso.tasks.sat import Formula
from enso.tasks.stating import MAX_TOTAL
from enso.wording import PROVED_BEST, listed

_NAME = r"[A-Za-z_][\w\[\]{}.^-]*"
_TERM = re.compile(rf"\s*([-+]?)\s*(\d{{1,18}})?\s*\*?\s*(~?)({_NAME})")
_STARTS_A_CONSTRAINT = re.compile(
    rf"[=<>≥≤;:]|^[-+~]|^\d+$|^x\d+\b|^\d+\s*\*?\s*~?{_NAME}|^{_NAME}\s*(\+|-\s*\d+\s+{_NAME})"
)
_RELATION = re.compile(r"(.*?)(>=|<=|==|=|>|<|≥|≤)\s*([-+]?\s*\d{1,18})\s*", re.DOTALL)
_EXAMPLE = "such as `+1 x1 +1 x2 >= 1 ;`"
_OBJECTIVE = re.compile(r"(?is)\s*(min|max)(?:imi[sz]e)?\s*:(.*)")
_NAMES_IN_A_LINE = 20
Weights = dict[int, int]  # of literals


@dataclass(frozen=True)
class Inequalities(Instance):
    """A literal is a variable's number from 1, with a sign. An answer is a literal for each variable."""

    names: list[str]
    sums: list[tuple[Weights, int, int]]  # with their bounds
    notes: Sequence[str] = ()
    objective: Weights | None = None
    sense: int = 1  # -1 if the objective is to be as large as it can

    @property
    def has_factors(self) -> bool:  # type: ignore[override]
        return not all(_is_count(weights) for weights, *_ in self.sums)

    def problem(self) -> Problem:
        """A negation is a candidate only where a sum needs it."""
        used = [self.objective or {}, *(weights for weights, *_ in self.sums)]
        negated = sorted({-literal for weights in used for literal in weights if literal < 0})
        everything = (range(1, len(self.names) + 1), 0, len(self.names))  # it numbers the variables, and bounds nothing
        pairs = [([variable, -variable], 1, 1) for variable in negated]
        counts = [(list(weights), low, high) for weights, low, high in self.sums if _is_count(weights)]
        costs = self.objective and {literal: self.sense * weight for literal, weight in self.objective.items()}
        sums = [one for one in self.sums if not _is_count(one[0])]
        return Problem(counts=[everything, *pairs, *counts], sums=sums, minimise=costs)

    def _broken(self, answer: list[int]) -> list[Weights]:
        true = set(answer)
        return [
            own for own, low, high in self.sums if not low <= sum(own[one] for one in true.intersection(own)) <= high
        ]

    def answer(self, is_chosen: Flags) -> list[int]:
        return [number if is_true else -number for number, is_true in enumerate(is_chosen[: len(self.names)], 1)]

    def obeys_rules(self, answer: list[int]) -> bool:
        return list(map(abs, answer)) == list(range(1, len(self.names) + 1)) and not self._broken(answer)

    def line(self, answer: list[int]) -> str:
        return " ".join("-" * (literal < 0) + self.names[abs(literal) - 1] for literal in answer)

    def report(self, answer: list[int], solved: bool, remark: str) -> str:
        starts = range(0, len(answer), _NAMES_IN_A_LINE)
        values = (f"{'v' if solved else 'c v'} {self.line(answer[at : at + _NAMES_IN_A_LINE])}" for at in starts)
        lines = ["s SATISFIABLE" if solved else "s UNKNOWN"]
        if solved and self.objective is not None:
            cost = sum(self.objective.get(literal, 0) for literal in answer)
            lines = [f"o {cost}", "s OPTIMUM FOUND" if remark.endswith(PROVED_BEST) else lines[0]]
        return "\n".join([f"c {remark}", *lines, *values])

    def cost(self, problem: Problem, is_chosen: Flags) -> float:
        return self.sense * problem.cost(is_chosen)

    def name_group(self, problem: Problem, group: int) -> str:
        rule = str(own := problem.group(group))
        shown = self.line([int(str(literal)) for literal in own[:_NAMES_IN_A_LINE]]) + " ..." * (
            len(own) > _NAMES_IN_A_LINE
        )
        return f"{rule[: rule.index('[')]}[{shown}]"

    def report_impossible(self, remark: str) -> str:
        return f"c {remark}\ns UNSATISFIABLE"

    def source(self) -> str:
        def named(weights: Weights, sign: int = 1) -> list[tuple[int, str]]:
            return [(sign * weight, "~" * (one < 0) + self.names[abs(one) - 1]) for one, weight in weights.items()]

        sums, spare = ((named(weights), low, high) for weights, low, high in self.sums), next(iter(self.names), "x1")
        return opb_text(len(self.names), sums, spare=spare, objective=named(self.objective or {}, self.sense))

    def sketch(self, answer: list[int]) -> Sketch:
        true = set(answer)
        broken = [[-literal if literal in true else literal for literal in own] for own in self._broken(answer)]
        return Formula(len(self.names), broken).sketch(answer)


def _is_count(weights: Weights) -> bool:
    return all(weight == 1 for weight in weights.values())


def _statements(text: str, titles: list[int]) -> Iterator[tuple[int, str]]:
    """Each ends with a semicolon. Where that is missing, it ends with the line that completes it."""
    start, pending = 0, ""
    for number, line in numbered_lines(text):
        line = line.replace("\u2212", "-").strip(' \t",')
        if not line or line.startswith(("*", "#", "//")):
            continue
        if not start and not _STARTS_A_CONSTRAINT.search(line):
            titles.append(number)
            continue
        *ended, rest = re.sub(r";\s*\*.*", ";", line).split(";")
        for part in ended:
            if not re.fullmatch(r"\s*((?i:min|max)\s*:\s*)?", f"{pending} {part}"):  # `min: ;` is no objective
                yield (start if pending else number), f"{pending} {part}"
            start, pending = number, ""
        start, pending = (start if pending else number), f"{pending} {rest}".strip()
        if _RELATION.fullmatch(rest):
            yield start, pending
            pending = ""
    if pending:
        yield start, pending


def _terms(line: int, text: str, numbers: dict[str, int]) -> Weights:
    terms, at, weights = text.rstrip(), 0, Weights()
    while at < len(terms):
        if not (term := _TERM.match(terms, at)):
            raise DataError(
                f"line {line}: cannot read {terms[at : at + 20].strip()!r}; expected a constraint, {_EXAMPLE}"
            )
        if at and not term[1] and not term[2]:
            raise DataError(f"line {line}: {term[4]} is in a product of variables, which Enso does not take")
        if "-" in term[4] and not term[2]:
            raise DataError(f"line {line}: {term[4]} may be a name or a difference. Give each term its coefficient")
        literal, at = numbers.setdefault(term[4], len(numbers) + 1) * (-1 if term[3] else 1), term.end()
        weights[literal] = weights.get(literal, 0) + int(term[1] + (term[2] or "1"))
    if sum(map(abs, weights.values())) > MAX_TOTAL:
        raise DataError(f"line {line}: the coefficients add up to more than the limit of {MAX_TOTAL:,}")
    return weights


def _sum(line: int, statement: str, numbers: dict[str, int]) -> tuple[Weights, int, int]:
    """With weights above 0, each variable once, and mostly plain literals."""
    if re.match(r"(?i)\s*soft\w*\s*:|\s*\[", statement):
        raise DataError(f"line {line}: Enso takes no soft constraints. Write their costs as an objective, after min:")
    if not (parts := _RELATION.fullmatch(statement)):
        raise DataError(f"line {line}: expected a constraint, {_EXAMPLE}")
    given, relation, bound = _terms(line, parts[1], numbers), parts[2], int(re.sub(r"\s", "", parts[3]))
    weights = {
        one: rest for own in given for one in (own, -own) if (rest := given.get(one, 0) - given.get(-one, 0)) > 0
    }
    bound -= sum(min(given.get(variable, 0), given.get(-variable, 0)) for variable in set(map(abs, given)))
    total = sum(weights.values())
    low = min(max(0, bound + (relation == ">")), total + 1) if relation[0] in ">≥=" else 0
    high = min(bound - (relation == "<"), max(low, total)) if relation[0] in "<≤=" else max(low, total)
    if high < 0:
        low = high = total + 1  # as impossible, and within a count's range
    if 2 * sum(literal < 0 for literal in weights) > len(weights) and total >= low:
        return {-literal: weight for literal, weight in weights.items()}, total - high, total - low
    return weights, low, high


@TASKS.register("opb")
@dataclass(frozen=True)
class Opb(Task):
    suffixes = (".opb",)
    example = "+1 x1 +1 x2 +1 x3 = 2 ;\n-1 x1 -1 x2 >= -1 ;"

    @classmethod
    def recognises(cls, text: str) -> bool:
        return bool(re.search(r"(?i)#variable=|\bx\d+\s*[<>]?=\s*[-+]?\d+\s*;", text))

    def read(self, text: str) -> Iterator[Record]:
        header = re.search(r"(?i)#variable=\s*(\d{1,18})\s+#constraint=\s*(\d{1,18})", text)
        promised = int(header[1]) if header else 0
        check_size(promised, 0)
        titles: list[int] = []
        statements = list(_statements(text, titles))
        words = (term[4] for _, statement in statements for term in _TERM.finditer(statement))
        named = {word for word in words if re.fullmatch(r"x\d{1,9}", word)}
        named |= {f"x{number}" for number in range(1, promised + 1)} if named else set()
        numbers = {name: place for place, name in enumerate(sorted(named, key=lambda name: (int(name[1:]), name)), 1)}
        aims = [(line, aim) for line, statement in statements if (aim := _OBJECTIVE.fullmatch(statement))]
        for line, _ in aims[1:]:
            raise DataError(f"line {line}: there is an objective already, in line {aims[0][0]}")
        objective = _terms(aims[0][0], aims[0][1][2], numbers) if aims else None
        counts = [_sum(line, statement, numbers) for line, statement in statements if not _OBJECTIVE.match(statement)]
        if header and len(counts) != int(header[2]):
            raise DataError(f"the header promises {int(header[2]):,} constraints, and the file has {len(counts):,}")
        if not statements and not header:
            raise DataError(f"there is no constraint, {_EXAMPLE}")
        notes = [f"took {listed(titles, 'line')} for a title"] * bool(titles)
        sense = -1 if aims and aims[0][1][1].lower() == "max" else 1
        yield Record(
            statements[0][0] if statements else 1, Inequalities(list(numbers), counts, notes, objective, sense)
        )
