"""Learned rules as a `Problem`, and as JSON or OPB. Each adds that every cell holds one symbol."""

import json
from collections.abc import Callable
from typing import Any

from enso.methods.relations.rules import Count
from enso.methods.relations.task import LearnedRules
from enso.tasks.problem import KINDS, Problem, opb_text

_VERSION = 1


def _all_rules(task: LearnedRules) -> list[Count]:
    size = len(task.symbols)
    return [
        *(Count(tuple(range(cell * size, (cell + 1) * size)), 1, 1) for cell in range(task.rules.cells)),
        *task.learned,
    ]


def _by_kind(task: LearnedRules) -> dict[str, list[Any]]:
    """The arguments of a `Problem`."""
    names = [(cell, symbol) for cell in task.cell_names for symbol in task.symbols]
    kinds = {kind: list[Any]() for kind in (*KINDS, "counts")}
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


WRITERS: dict[str, Callable[[LearnedRules], str]] = {
    "text": lambda task: task.prose.text(),
    "json": as_json,
    "opb": as_opb,
}
