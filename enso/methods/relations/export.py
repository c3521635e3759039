"""Learned rules as a `Problem`, and as text, JSON or OPB. Each adds that every cell holds one symbol."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from enso.methods.relations.rules import Count
from enso.methods.relations.task import LearnedRules
from enso.tasks.problem import KINDS, Problem, opb_text
from enso.wording import counted

_VERSION = 1


def _all_rules(task: LearnedRules) -> list[Count]:
    size = len(task.symbols)
    return [
        *(Count(tuple(range(cell * size, (cell + 1) * size)), 1, 1) for cell in range(task.rules.cells)),
        *task.learned,
    ]


def _by_kind(task: LearnedRules) -> dict[str, list[Any]]:
    """The arguments of a `Problem`."""
    names, kinds = (
        [(cell, symbol) for cell in task.cell_names for symbol in task.symbols],
        {kind: list[Any]() for kind in (*KINDS, "counts")},
    )
    for members, low, high in _all_rules(task):
        named, cells = [names[member] for member in members], len({member // len(task.symbols) for member in members})
        kind = KINDS[1 - low] if high == 1 else KINDS[2] if (low, high) == (1, cells) else "counts"
        kinds[kind].append((named, low, high) if kind == "counts" else named)
    return kinds


def as_problem(task: LearnedRules) -> Problem:
    return Problem(**_by_kind(task))


def as_json(task: LearnedRules) -> str:
    kinds = _by_kind(task)
    kinds["counts"] = [dict(zip(Count._fields, rule, strict=True)) for rule in kinds["counts"]]
    head = {"format": "enso-rules", "version": _VERSION, "cells": list(task.cell_names), "symbols": task.symbols}
    lines = [f' "{key}": {json.dumps(value)}' for key, value in head.items()]
    lines += [
        f' "{kind}": [' + ",".join(f"\n  {json.dumps(rule)}" for rule in rules) + "]" for kind, rules in kinds.items()
    ]
    return "{\n" + ",\n".join(lines) + "\n}"


def as_opb(task: LearnedRules) -> str:
    size = len(task.symbols)
    counts = (([f"x{member + 1}" for member in members], low, high) for members, low, high in _all_rules(task))
    meaning = f"x({size} * (c - 1) + s) is true if cell c holds the s-th of {json.dumps(task.symbols)}"
    return opb_text(task.rules.cells * size, counts, meaning)


def _listed(items: Iterable[Any], last: str = ", ") -> str:
    *others, final = (
        text if (text := str(item)).isprintable() and "," not in text else json.dumps(text) for item in items
    )
    return ", ".join(others) + last * bool(others) + final


def _amount(low: int, high: int, cells: int) -> str:
    if low == high:
        return f"exactly {low}" if low else "none"
    return f"at most {high}" if not low else f"at least {low}" if high >= cells else f"{low} to {high}"


def as_text(task: LearnedRules) -> str:
    """Rules that differ only in their symbol share a line."""
    alike, mixed = defaultdict[tuple[str, tuple[Any, ...]], list[tuple[str, ...]]](list), []
    for members, low, high in task.learned:
        held = defaultdict[Any, list[str]](list)
        for cell, symbol in (divmod(member, len(task.symbols)) for member in members):
            held[task.cell_names[cell]].append(task.symbols[symbol])
        if len(symbols := {tuple(some) for some in held.values()}) == 1:
            alike[_amount(low, high, len(held)), tuple(held)].append(symbols.pop())
        else:
            parts = (f"cell {_listed([cell])} is {_listed(some, ' or ')}" for cell, some in held.items())
            mixed.append(f"Of these, {_amount(low, high, len(held))} may be true: {'; '.join(parts)}.")
    cells, lines = task.rules.cells, []
    for (amount, names), sets in alike.items():
        is_every = sorted(sets) == sorted((symbol,) for symbol in task.symbols)
        what = (
            "each symbol"
            if is_every
            else ("each of: " * (len(sets) > 1)) + "; ".join(_listed(some, " or ") for some in sets)
        )
        lines.append(
            f"Cell{'s' * (len(names) > 1)} {_listed(names)}: {amount} of {what}."
            + f" ({len(sets)} rules)" * (len(sets) > 1)
        )
    head = (
        f"{counted(cells + len(task.learned), 'rule')}, learned from examples. The symbols are {_listed(task.symbols)}."
    )
    return "\n".join([head, f"Every cell holds one symbol. ({counted(cells, 'rule')})", *lines, *mixed])


WRITERS: dict[str, Callable[[LearnedRules], str]] = {"text": as_text, "json": as_json, "opb": as_opb}
