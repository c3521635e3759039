"""Lifted rules as sentences, in the user's fields and symbols."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.layout import Layout
from enso.methods.relations.lifted.phrases import Phrases, in_ticks, joined_by
from enso.methods.relations.lifted.rules import FIRST, OWN, REACH, ZERO, Condition, Objective, Rule
from enso.methods.relations.lifted.scopes import GROUPS

_STANDS_ALONE = (
    *GROUPS,
    "pair",
    "diagonal pair",
    "edge",
    "three",
    "diagonal three",
    "block",
    "link",
    "tile",
)  # needs no anchor
_MOST_PATTERNS = 8
_QUANTITIES = {
    folds.SUM: "the sum of {}",
    folds.PRODUCT: "the product of {}",
    folds.LARGEST: "the largest of {}",
    folds.SPAN: "the largest less the smallest of {}",
    folds.DIFFERENCE: "the last less the first of {}",
    folds.QUOTIENT: "the largest over the smallest of {}",
    folds.REPEATS: "the number of repeats among {}",
    folds.LONGEST_RUN: "the longest run of {}",
    folds.GAP: "the smallest gap between two of {}",
    folds.SIGHT: "the unbroken run of {}",
}


def _code_of(values: Iterable[int]) -> int:
    return reduce(lambda code, value: code * folds.PATTERN_BASE + value, values, 0)


_BENDS = {
    _code_of(joins)
    for joins in product((0, 1), repeat=4)
    if sum(joins) == 3 or (sum(joins) == 2 and joins[0] != joins[2])
}


class Sentence(NamedTuple):
    """Those that differ only in their anchors, or only in their scopes, are printed as one."""

    form: str  # with `{where}` and `{scope}`
    where: str = ""
    scope: str = ""

    def __str__(self) -> str:
        form, where = self.form, self.where
        if form.startswith("{where} never ") and where.startswith("each "):
            form, where = form.replace(" never ", " ", 1), "no" + where[4:].replace(" and each ", " and no ")
        text = form.replace("{where}", where).replace("{scope}", self.scope).replace(",,", ",").rstrip(",")
        return f"{text[0].upper()}{text[1:]}."


def _merged(sentences: dict[Sentence, list[Rule]], slot: str) -> dict[Sentence, list[Rule]]:
    alike = defaultdict[Sentence, list[Sentence]](list)
    for one in sentences:
        alike[one._replace(**{slot: ""})].append(one)
    return {
        form._replace(**{slot: _joined([getattr(one, slot) for one in own])}): [
            rule for one in own for rule in sentences[one]
        ]
        for form, own in alike.items()
    }


def _joined(parts: list[str]) -> str:
    """The words that all start with are said once."""
    split = [part.split(" ") for part in parts]
    shared = next((at for at, words in enumerate(zip(*split, strict=False)) if len(set(words)) > 1), 0)
    if "where" in split[0][:shared]:
        return " ".join([*split[0][:shared], joined_by("or", [" ".join(words[shared:]) for words in split])])
    shared *= shared == 1 or all(len(words) == shared + 1 for words in split)
    if split[0] == ["each", "row", "and", "column"] and shared == 1:
        split[:1] = ["each", "row"], ["each", "column"]
    return " ".join([*split[0][:shared], joined_by("and", [" ".join(words[shared:]) for words in split])])


class Prose:
    """`names` are those of a wide table's items."""

    def __init__(self, layout: Layout, names: Sequence[str] = ()) -> None:
        self.layout, self.say = layout, Phrases(layout, names)

    def _relation(self, rule: Rule) -> str:
        target, bounds = self.say.target(rule), rule.bounds

        def amount(more: int) -> str:
            return str(more) if not target else target + f" {'plus' if more > 0 else 'less'} {abs(more)}" * bool(more)

        if not bounds:
            allowed = sorted(set(range(-REACH, REACH)) - set(rule.refused))
            is_listed = len(allowed) < len(rule.refused)
            return (
                "is "
                + "never " * (not is_listed)
                + joined_by("or", map(amount, allowed if is_listed else rule.refused))
            )
        low, high = bounds
        if low == high or (high == 0 == rule.target and rule.feature.fold != folds.DIFFERENCE):
            return f"is {amount(high)}"
        low = -REACH if low == 0 == rule.target and rule.feature.fold != folds.DIFFERENCE and high < REACH else low
        if low > -REACH and high < REACH:
            return f"is from {amount(low)} to {amount(high)}"
        return f"is at least {amount(low)}" if low > -REACH else f"is at most {amount(high)}"

    def _of_a_named_symbol(self, condition: Condition, field: str, is_never: bool) -> str:
        verb = "never holds" if is_never else "holds"
        if condition.kind == "kind" and condition.value in self.layout.words:
            return f"{{where}} {verb} {in_ticks(condition.value)}"
        if condition.kind in ("number", "symbol") and not is_never:
            return "{where} keeps " + ("that number" if condition.kind == "number" else "it")
        return f"{{where}} {verb} a symbol that {field} has there"

    def _of_a_cell(self, rule: Rule) -> str | None:
        reader, (low, high) = rule.feature.reader, rule.bounds or (0, REACH)
        if reader.by == "named":
            return self._of_a_named_symbol(rule.condition, self.say.field(reader.layer), high < 1)
        if reader.kind == "joins" and (rule.target, high) == (ZERO, 0):
            return "{where} is joined to no other"
        if reader.kind == "number" and (rule.target, low, high) != (FIRST, 0, 0):
            return (
                f"{{where}} holds a number that {self._relation(rule)}".replace("that is ", "of ", low != high)
                .replace("of from", "from")
                .replace("a number of at", "at")
            )
        if reader.kind == "count" and not reader.by and rule.target == ZERO:
            return "{where} " + ("never holds" if high < 1 else "holds") + f" {self.say.symbols(reader.symbols)}"
        return (
            "{where} keeps that number"
            if reader.kind == "number" and (rule.target, low, high) == (FIRST, 0, 0)
            else None
        )

    def _of_patterns(self, rule: Rule) -> str:
        shape, symbols, base = rule.feature.scope.shape, self.say.all_symbols(), folds.PATTERN_BASE
        if shape == "cell":
            allowed = tuple(at for at in range(len(symbols)) if at not in rule.refused)
            is_few = 0 < len(allowed) <= len(rule.refused)
            return (
                "{where} " + "never " * (not is_few) + f"holds {self.say.symbols(allowed if is_few else rule.refused)}"
            )
        if rule.feature.reader.kind == "joins":
            symbols = ["open", "joined"]
            if set(rule.refused) == _BENDS:
                return "joined cells form rectangles: {scope} never has just two joins that meet, or three"
        size = {"three": 3, "diagonal three": 3, "block": 4}.get(shape, 2)
        codes = [code for code in range(len(symbols) ** size) if len(symbols) ** size < 2 * len(rule.refused)]
        every = [np.unravel_index(code, (len(symbols),) * size) for code in codes]
        allowed_rows = [row for row in every if np.ravel_multi_index(row, (base,) * size) not in rule.refused]
        rows = allowed_rows or [np.unravel_index(code, (base,) * size) for code in rule.refused]
        shown = [in_ticks(" ".join([*symbols, *"?" * base][at] for at in row)) for row in rows]
        more = [f"{len(shown) - _MOST_PATTERNS} other patterns"] * (len(shown) > _MOST_PATTERNS + 1)
        patterns = joined_by("or", [*shown[: _MOST_PATTERNS if more else None], *more])
        return "{scope} " + ("always" if allowed_rows else "never") + f" reads {patterns}" + ", clockwise" * (size == 4)

    def _of_parts(self, rule: Rule) -> str:
        reader, measure = rule.feature.reader, rule.feature.measure
        kind = {"joins": "joined", "identity": "equal"}.get(reader.kind) or self.say.symbols(reader.symbols)
        kind = "numbered" if kind == "a number" else kind.replace("anything but ", "non-")
        if measure is None:
            return f"all {kind} cells are connected"
        what = "its cells" if measure == Condition() else f"its cells {self.say.condition(measure)}"
        what = (
            f"the sum of its numbers in {self.say.field(measure.layer)}"
            if measure.kind == "total"
            else f"the number of {what}"
        )
        part = f"the connected part of {kind} cells around {{where}}"
        if rule.condition == Condition() and rule.target != OWN and rule.holder == "all":
            part = f"each connected part of {kind} cells"
        return f"in {part}, {what} {self._relation(rule)}"

    def _common(self, rule: Rule) -> str | None:
        """The forms that have a plainer wording."""
        (scope, reader, fold, *_), (low, high) = rule.feature, rule.bounds or (1, 0)
        is_pair, symbols = scope.shape in ("pair", "diagonal pair", "link"), self.say.symbols(reader.symbols)
        if fold == folds.RUNS:
            return f"the numbers of {{where}} are the lengths of the runs of {symbols} in their line"
        if fold == folds.REPEATS and rule.target == ZERO and (high == 0 or (is_pair and low == 1)):
            if is_pair and not reader.by and (reader.symbols == "all" or not self.layout.words):
                return f"the two {self.say.cell}s of {{scope}} " + ("differ" if high == 0 else "are equal")
            return f"{self.say.values(reader)} " + ("all differ" if high == 0 else "are equal") + " in {scope}"
        is_count = fold == folds.SUM and reader.kind == "count" and not reader.by and rule.target == ZERO
        if is_count and scope.shape in _STANDS_ALONE and low <= high and (low == high or low <= 0 or high >= REACH):
            amount = f"exactly {low}" if low == high else f"at least {low}" if low > 0 else f"at most {high}"
            return f"{{scope}} has {amount} of {symbols}" if high else f"{{scope}} never holds {symbols}"
        if fold == folds.GAP and (rule.target, low) == (ZERO, 1) and high >= REACH and reader.symbols != "each":
            return f"no two of {symbols} are side by side in {{scope}}"
        if fold == folds.SUM and reader.kind == "joins" and scope.shape == "edge" and rule.refused == (1,):
            return "a symbol that joins on a side meets one that joins back"
        return None

    def _sentence(self, rule: Rule) -> Sentence:
        (scope, reader, fold, *_), say = rule.feature, self.say
        is_anchored = (
            scope.shape not in _STANDS_ALONE
            or rule.holder != "all"
            or rule.target == OWN != (reader.symbols == "each") * OWN
        )
        is_anchored |= rule.condition.kind not in ("cells", "anywhere") and scope.shape != "tile"
        if scope.shape == "part":
            return Sentence(self._of_parts(rule), say.anchors(rule))
        where, area = say.anchors(rule), say.scope(rule, is_anchored)
        if scope.shape == "cell" and (
            form := self._of_patterns(rule) if fold == folds.PATTERN else self._of_a_cell(rule)
        ):
            return Sentence(form, where)
        if fold == folds.RUNS:
            return Sentence(str(self._common(rule)), say.field(rule.feature.runs))
        if (fold, reader.kind, reader.by, rule.target, rule.bounds) == (folds.SUM, "count", "", FIRST, (0, 0)):
            return Sentence(
                f"{{where}} says how many {say.cell}s hold {say.symbols(reader.symbols)} in {{scope}}", where, area
            )
        if not (form := self._of_patterns(rule) if fold == folds.PATTERN else self._common(rule)):
            is_count = fold == folds.SUM and reader.kind in ("count", "joins") and not reader.by
            counted = f"the number of {say.cell}s with {{}}" if reader.kind == "count" else "the number of {}"
            quantity = (counted if is_count else _QUANTITIES[fold]).format(say.values(reader))
            form = f"{quantity} {'along' if fold == folds.SIGHT else 'in'} {{scope}} {self._relation(rule)}"
        return Sentence("for {where}, " * is_anchored + form, where * is_anchored, area)

    def sentence(self, rule: Rule) -> str:
        return str(self._sentence(rule))

    def objective(self, objective: Objective) -> str:
        (scope, reader, fold, *_), extreme = objective.feature, "small" if objective.sign > 0 else "large"
        quantity = ("the number of {}" if reader.kind == "count" and not reader.by else _QUANTITIES[fold]).format(
            self.say.values(reader)
        )
        if scope.shape == "link":
            quantity = f"the number of pairs of {self.say.link(scope)} whose two are equal"
        return str(Sentence(f"{quantity} is as {extreme} as the rules allow"))

    def groups(self, rules: Sequence[Rule]) -> dict[str, list[Rule]]:
        """Each line, with its rules. Like rules are one line, and so are all about single cells, which come first."""
        sentences = defaultdict[Sentence, list[Rule]](list)
        for rule in sorted(rules, key=lambda rule: rule.feature.scope.shape == "part"):
            sentences[self._sentence(rule)].append(rule)
        lines = {str(one): own for one, own in _merged(_merged(sentences, "scope"), "where").items()}
        of_cells = {text: lines.pop(text) for text, own in list(lines.items()) if own[0].feature.scope.shape == "cell"}
        return ({" ".join(of_cells): [rule for own in of_cells.values() for rule in own]} if of_cells else {}) | lines
