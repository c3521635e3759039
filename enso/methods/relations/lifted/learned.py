"""All that is learned from records, and how it is learned from them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from enso.errors import DataError
from enso.files.records import depth_of, token, tokens
from enso.methods.relations.lifted.layout import Layer, Layout, Link, Question, is_number, parsed
from enso.methods.relations.lifted.prose import Prose
from enso.methods.relations.lifted.rules import VALUES, Objective, Rule
from enso.methods.relations.lifted.scopes import LINKED
from enso.tasks.factors import Array
from enso.tasks.records import Records

_SHORT = 3  # letters of a kind of token, up to which each may mean something of its own


def as_grid(answer: Any, is_flat: bool) -> list[list[str]]:
    return [tokens(answer, 1)] if is_flat else tokens(answer)


@dataclass(frozen=True)
class LiftedRules:
    layout: Layout
    rules: tuple[Rule, ...] = ()
    objective: Objective | None = None
    literals: dict[str, Any] = field(default_factory=dict)  # the answers' words that were not written as text
    has_numbers: bool = False  # whether their numbers were written as numbers
    kinds: tuple[tuple[str, ...], ...] = ()  # of the tokens in each layer that a rule reads, the commonest first
    only_shape: tuple[int, ...] = ()  # if every answer had it
    items: tuple[str, ...] = ()  # of a wide table
    examples: int = 0
    mislabelled: int = 0  # examples that break the rules, or do not fit the layout

    @cached_property
    def prose(self) -> Prose:
        return Prose(self.layout, self.items)

    def lines(self) -> list[str]:
        return list(self.prose.groups(self.rules)) + ([self.prose.objective(self.objective)] if self.objective else [])

    def nested(self, words: Sequence[str], answer: Array) -> Any:  # [H, W], as places in `words`
        """As the labels were written."""
        values = [int(one) if self.has_numbers and is_number(one) else self.literals.get(one, one) for one in words]
        rows = [[values[at] for at in row] for row in answer.tolist()]
        return rows[0] if self.layout.is_flat else rows

    @cached_property
    def read_layers(self) -> set[int]:
        """Those in which a token's kind may decide what a rule does."""
        walls = {rule.feature.scope.layer for rule in self.rules if rule.feature.scope.open_kinds}
        return ({rule.condition.layer for rule in self.rules} | walls) - {-1}

    def used_parts(self) -> tuple[set[Layer], set[Link]]:
        """Those that a rule or the objective depends on."""
        layout, features = self.layout, [one.feature for one in (*self.rules, self.objective) if one]
        scopes = [one.scope for one in features if one.scope.layer >= 0]
        layers = {rule.condition.layer for rule in self.rules}
        layers |= {one.layer for one in scopes if one.shape not in LINKED}
        layers |= {
            at for one in features for at in (one.reader.layer, one.runs, one.measure.layer if one.measure else -1)
        }
        links = {layout.links[one.layer] for one in scopes if one.shape in LINKED}
        return {layout.layers[at] for at in layers - {-1}}, links

    def used_fields(self) -> set[str | None]:
        """Those that a rule, the objective or the answer's size depends on."""
        layout, (layers, links) = self.layout, self.used_parts()
        used = {getattr(one, "field", None) for one in (*layout.sizes, layout.follows, *layers, *links)}
        used |= {layout.values[rule.target - VALUES] for rule in self.rules if rule.target >= VALUES}
        return used | {name for link in links for name in (link.given, str(link.first))}

    def why_unseen(self, question: Question, items: Sequence[str] = ()) -> str:
        """Why the rules are not known to apply to it, or nothing."""
        has_places = any(rule.condition.kind == "places" and rule.condition.value[0] > 0 for rule in self.rules)
        is_other = self.layout.shape(question) != self.only_shape or (items and tuple(items) != self.items)
        if has_places and self.only_shape and is_other:
            return "the question is outside what was seen: a rule holds at fixed places, which all examples shared"
        by_letter = any(rule.condition.kind == "letter" for rule in self.rules)
        for at in self.read_layers:
            layer, letters = self.layout.layers[at], set("".join(self.kinds[at]) * by_letter)
            for word in dict.fromkeys(layer.tokens(question)):
                if (kind := parsed(word)[0]) not in self.kinds[at] and not (
                    0 < len(kind) <= _SHORT and letters >= set(kind)
                ):
                    shown = repr(word[:30]) if word else "a hidden cell"
                    return (
                        f"the question is outside what was seen: {layer.field or 'it'} has {shown}, and no example does"
                    )
        return ""


def _literals(answers: Sequence[Any], is_flat: bool) -> tuple[dict[str, Any], bool]:
    cells = (cell for answer in answers for row in ([answer] if is_flat else answer) for cell in row)
    values = {token(cell): cell for cell in cells}
    has_numbers = any(is_number(word) and not isinstance(value, str) for word, value in values.items())
    return {word: value for word, value in values.items() if value != word and not is_number(word)}, has_numbers


def learn_rules(task: Records, records: Sequence[tuple[Any, Any]], seed: int, is_unique: bool) -> LiftedRules:
    """From questions and their answers, as the file has them."""
    from enso.methods.relations.lifted.fitting import (
        fit_layout,
        with_lists_settled,
    )  # here, since answering needs none of them
    from enso.methods.relations.lifted.learning import Example, RuleSearch

    is_flat, questions = depth_of(records[0][1]) < 2, [task.fields_in(question) for question, _ in records]
    layout = fit_layout(questions, grids := [as_grid(answer, is_flat) for _, answer in records], is_flat)
    learned = LiftedRules(
        layout, (), None, *_literals([answer for _, answer in records], is_flat), items=tuple(task.axis[1])
    )
    examples, faults = list[Example](), list[DataError]()
    for question, grid, (source, _) in zip(questions, grids, records, strict=True):
        try:
            answer, count = layout.places(grid), len(layout.check(question))
            if answer.shape == layout.shape(question) and answer.min() >= 0 and answer.max() < count:
                examples.append(Example(question, answer, source))
        except DataError as error:
            faults.append(error)
    if len(examples) < len(records) / 2:
        raise faults[0] if faults else DataError("most answers hold symbols that hardly any other does")

    def is_right(example: Example, answer: Array) -> bool:
        return bool(task.judge(example.source, learned.nested(layout.symbols(example.question), answer)))

    search = RuleSearch(layout, examples, seed, is_unique, is_right if task.judge else None)
    rules, objective = search.run()
    learned = replace(learned, rules=rules, objective=objective)
    layout, kinds = with_lists_settled(layout, *learned.used_parts()), dict[Layer, tuple[str, ...]]()
    for layer in (layout.layers[at] for at in learned.read_layers):
        held = Counter(parsed(word)[0] for one in examples for word in layer.tokens(one.question))
        kinds[layer] = tuple(kind for kind, _ in held.most_common())
    shapes = {one.answer.shape for one in examples}
    return replace(
        learned,
        layout=layout,
        kinds=tuple(kinds.get(layer, ()) for layer in layout.layers),
        only_shape=shapes.pop() if len(shapes) == 1 else (),
        examples=len(records),
        mislabelled=len(records) - len(examples) + round(float(np.mean(search.is_wrong)) * len(examples)),
    )
