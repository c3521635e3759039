"""Pseudo-Boolean problems in OPB, where every coefficient is 1 or -1."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from enso.errors import DataError
from enso.files.lines import numbered_lines
from enso.tasks.base import TASKS, Instance, Record, Sketch, Task
from enso.tasks.problem import Flags, Problem, check_size, opb_text
from enso.tasks.sat import Formula
from enso.wording import listed

_NAME = r"[A-Za-z_][\w\[\]{}.^-]*"
_TERM = re.compile(rf"\s*([-+]?)\s*(\d{{1,18}})?\s*\*?\s*(~?)({_NAME})")
_STARTS_A_CONSTRAINT = re.compile(
    rf"[=<>≥≤;:]|^[-+~]|^\d+$|^x\d+\b|^\d+\s*\*?\s*~?{_NAME}|^{_NAME}\s*(\+|-\s*\d+\s+{_NAME})"
)
_RELATION = re.compile(r"(.*?)(>=|<=|==|=|>|<|≥|≤)\s*([-+]?\s*\d{1,18})\s*", re.DOTALL)
_EXAMPLE = "such as `+1 x1 +1 x2 >= 1 ;`"
_NAMES_IN_A_LINE = 20


@dataclass(frozen=True)
class Inequalities(Instance):
    """A literal is a variable's number from 1, with a sign. An answer is a literal for each variable."""

    names: list[str]
    counts: list[tuple[list[int], int, int]]  # literals, and the fewest and the most of them that may be true
    notes: Sequence[str] = ()

    def problem(self) -> Problem:
        """A negation is a candidate only where a count needs it."""
        negated = sorted({-literal for literals, *_ in self.counts for literal in literals if literal < 0})
        everything = (range(1, len(self.names) + 1), 0, len(self.names))  # it numbers the variables, and bounds nothing
        pairs = [([variable, -variable], 1, 1) for variable in negated]
        return Problem(counts=[everything, *pairs, *self.counts])

    def answer(self, is_chosen: Flags) -> list[int]:
        return [number if is_true else -number for number, is_true in enumerate(is_chosen[: len(self.names)], 1)]

    def obeys_rules(self, answer: list[int]) -> bool:
        true = set(answer)
        is_whole = list(map(abs, answer)) == list(range(1, len(self.names) + 1))
        return is_whole and all(low <= len(true.intersection(own)) <= high for own, low, high in self.counts)

    def line(self, answer: list[int]) -> str:
        return " ".join("-" * (literal < 0) + self.names[abs(literal) - 1] for literal in answer)

    def report(self, answer: list[int], solved: bool, remark: str) -> str:
        starts = range(0, len(answer), _NAMES_IN_A_LINE)
        values = (f"{'v' if solved else 'c v'} {self.line(answer[at : at + _NAMES_IN_A_LINE])}" for at in starts)
        return "\n".join([f"c {remark}", "s SATISFIABLE" if solved else "s UNKNOWN", *values])

    def name_group(self, problem: Problem, group: int) -> str:
        rule = str(own := problem.group(group))
        shown = self.line([int(str(literal)) for literal in own[:_NAMES_IN_A_LINE]]) + " ..." * (
            len(own) > _NAMES_IN_A_LINE
        )
        return f"{rule[: rule.index('[')]}[{shown}]"

    def report_impossible(self, remark: str) -> str:
        return f"c {remark}\ns UNSATISFIABLE"

    def source(self) -> str:
        def named(literals: list[int]) -> list[str]:
            return ["~" * (literal < 0) + self.names[abs(literal) - 1] for literal in literals]

        return opb_text(
            len(self.names),
            ((named(literals), low, high) for literals, low, high in self.counts),
            spare=next(iter(self.names), "x1"),
        )

    def sketch(self, answer: list[int]) -> Sketch:
        true = set(answer)
        broken = [
            [-literal if literal in true else literal for literal in own]
            for own, low, high in self.counts
            if not low <= len(true.intersection(own)) <= high
        ]
        return Formula(len(self.names), broken).sketch(answer)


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


def _count(line: int, statement: str, numbers: dict[str, int]) -> tuple[list[int], int, int]:
    if re.match(r"(?i)\s*(min|max|soft)\w*\s*:|\s*\[", statement):
        raise DataError(
            f"line {line}: Enso optimises nothing. Take out the objective or soft constraint, or make it a bound"
        )
    if not (parts := _RELATION.fullmatch(statement)):
        raise DataError(f"line {line}: expected a constraint, {_EXAMPLE}")
    terms, relation, bound, at = parts[1].rstrip(), parts[2], int(re.sub(r"\s", "", parts[3])), 0
    weights: dict[int, int] = {}
    while at < len(terms):
        if not (term := _TERM.match(terms, at)):
            raise DataError(
                f"line {line}: cannot read {terms[at : at + 20].strip()!r}; expected a constraint, {_EXAMPLE}"
            )
        if at and not term[1] and not term[2]:
            raise DataError(f"line {line}: {term[4]} is in a product of variables, which Enso does not take")
        if "-" in term[4] and not term[2]:
            raise DataError(f"line {line}: {term[4]} may be a name or a difference. Give each term its coefficient")
        weight = int(term[1] + (term[2] or "1"))
        variable = numbers.setdefault(term[4], len(numbers) + 1)
        at = term.end()
        bound, weight = (bound - weight, -weight) if term[3] else (bound, weight)
        weights[variable] = weights.get(variable, 0) + weight
    for variable, weight in weights.items():
        if abs(weight) > 1:
            name = list(numbers)[variable - 1]
            raise DataError(f"line {line}: {name} has the coefficient {weight}, and Enso takes only 1 and -1")
    literals = [variable * weight for variable, weight in weights.items() if weight]
    bound += sum(literal < 0 for literal in literals)
    low = max(0, bound + (relation == ">")) if relation[0] in ">≥=" else 0
    high = bound - (relation == "<") if relation[0] in "<≤=" else max(low, len(literals))
    if high < 0:
        low = high = len(literals) + 1  # as impossible, and within a count's range
    if 2 * sum(literal < 0 for literal in literals) > len(literals) >= low:
        return [-literal for literal in literals], max(0, len(literals) - high), len(literals) - low
    return literals, low, high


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
        counts = [_count(line, statement, numbers) for line, statement in statements]
        if header and len(counts) != int(header[2]):
            raise DataError(f"the header promises {int(header[2]):,} constraints, and the file has {len(counts):,}")
        if not counts and not header:
            raise DataError(f"there is no constraint, {_EXAMPLE}")
        notes = [f"took {listed(titles, 'line')} for a title"] * bool(titles)
        yield Record(statements[0][0] if statements else 1, Inequalities(list(numbers), counts, notes))
