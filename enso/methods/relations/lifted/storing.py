"""Lifted rules as JSON. Weights and checkpoints hold the same text that `enso rules` writes."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

from enso.methods.relations.lifted.folds import FOLDS
from enso.methods.relations.lifted.layout import Layer, Layout, Link, Size
from enso.methods.relations.lifted.learned import LiftedRules
from enso.methods.relations.lifted.readers import Reader
from enso.methods.relations.lifted.rules import Condition, Feature, Objective, Rule
from enso.methods.relations.lifted.scopes import Scope

_FORMAT, _VERSION = "enso-lifted-rules", 1
_KINDS = {
    one.__name__.lower(): one for one in (Layout, Size, Layer, Link, Rule, Objective, Feature, Scope, Reader, Condition)
}


def _plain(value: Any) -> Any:
    """A piece is a mapping with its kind under `is`, and without the parts that have their defaults."""
    if is_dataclass(value) or hasattr(value, "_fields"):
        names = getattr(value, "_fields", None) or [one.name for one in fields(value)]
        defaults, own = getattr(value, "_field_defaults", {}), {name: getattr(value, name) for name in names}
        parts = {name: _plain(one) for name, one in own.items() if name not in defaults or defaults[name] != one}
        return {"is": type(value).__name__.lower()} | parts | ({"fold": FOLDS[own["fold"]]} if "fold" in own else {})
    return (
        list(map(_plain, value)) if isinstance(value, tuple) else value.tolist() if hasattr(value, "tolist") else value
    )


def _built(value: Any) -> Any:
    if isinstance(value, dict):
        parts: Any = {name: FOLDS.index(one) if name == "fold" else _built(one) for name, one in value.items()}
        return _KINDS[parts.pop("is")](**parts)
    return tuple(map(_built, value)) if isinstance(value, list) else value


def to_plain(learned: LiftedRules) -> dict[str, Any]:
    parts = {name: part for name, part in _plain(learned).items() if name != "is"}
    return {"format": _FORMAT, "version": _VERSION, "text": learned.lines()} | parts


def from_plain(stored: dict[str, Any]) -> LiftedRules:
    if (stored["format"], stored["version"]) != (_FORMAT, _VERSION):
        raise ValueError(f"its rules have format version {stored['version']}. Upgrade Enso to read them")
    names = (one.name for one in fields(LiftedRules))
    learned = LiftedRules(**{name: stored[name] if name == "literals" else _built(stored[name]) for name in names})
    learned.lines()  # which fails on a piece that does not exist
    return learned


def to_json(learned: LiftedRules) -> str:
    lines = (f" {json.dumps(name)}: {json.dumps(part)}" for name, part in to_plain(learned).items())
    return "{\n" + ",\n".join(lines) + "\n}"
