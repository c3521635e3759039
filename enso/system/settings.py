"""Builds typed objects from plain values, checked against their annotations and these ranges."""

import difflib
import inspect
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast, get_type_hints

from annotated_types import Ge, Gt, Le, Lt

from enso.errors import ConfigError

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError

Count = Annotated[int, Ge(1)]
Whole = Annotated[int, Ge(0)]
Seed = Annotated[int, Ge(0), Lt(2**32)]
Positive = Annotated[float, Gt(0)]
Weight = Annotated[float, Ge(0)]
Fraction = Annotated[float, Ge(0), Le(1)]
BelowOne = Annotated[float, Ge(0), Lt(1)]
Built = TypeVar("Built")


def suggest(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name, known, 1)
    return f" Did you mean {close[0]}?" if close else ""


def _explain(error: "ValidationError", section: str, values: Mapping[str, Any], known: list[str]) -> str:
    problem = error.errors()[0]
    path: list[str] = []
    inner: Any = values
    for part in problem["loc"]:  # past the keys, it names the members of a union
        if isinstance(inner, list) and isinstance(part, int) and part < len(inner) and isinstance(inner[part], Mapping):
            path.append(str(part))
            inner = inner[part]
        elif isinstance(inner, Mapping) and (part in inner or problem["type"] == "missing"):
            path.append(str(part))
            inner = inner.get(part)
    key = ".".join(filter(None, [section, *path]))
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"There is no setting {key}.{suggest(path[-1], known)}"
    if problem["type"] == "missing":
        return f"{key} needs a value."
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{key}: {reason}." if isinstance(inner, Mapping) else f"{key}={inner!r} is not allowed: {reason}."


@cache
def _checker(kind: type[Any], unchecked: tuple[str, ...]) -> "type[BaseModel]":
    from pydantic import ConfigDict, create_model  # slow, and the shipped weights need no check

    strict = ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=())
    hints = get_type_hints(kind.__init__, include_extras=True)
    fields: dict[str, Any] = {
        name: (hints.get(name, Any), ... if one.default is one.empty else one.default)
        for name, one in inspect.signature(kind).parameters.items()
        if name not in unchecked and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    }
    return create_model(kind.__name__, __config__=strict, **fields)


def build(kind: type[Built], values: Mapping[str, Any], section: str, **given: Any) -> Built:
    """`section` is the prefix of the keys in messages. `given` arguments pass unchecked."""
    from pydantic import ValidationError

    checker = _checker(cast(type, kind), (*given, "rules"))
    try:
        checked = checker.model_validate(dict(values))
    except ValidationError as error:
        raise ConfigError(_explain(error, section, values, list(checker.model_fields))) from None
    return kind(**{name: getattr(checked, name) for name in values}, **given)
