"""Numbers that were tuned on one form of problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from enso.parts.bounds import Count, Weight
from enso.problems._forms import Form
from enso.solvers.local_search import Tactic
from enso.solvers.messages.numbers import Regime

_SHARED_KEYS = ("regime", "exploration", "growth")  # with the search's settings


@dataclass(frozen=True)
class Specialist:
    """On its form, its numbers stand in for the usual ones. One that is None leaves the usual one, but for `repair`."""

    form: Form
    regime: Regime | None = None
    replies: tuple[float, ...] | None = None  # flattened
    exploration: Weight | None = None
    repair: Tactic | None = None
    stretch: Count = 1  # its spells are so many times as long, and the repairs between them are not
    growth: Count | None = 1

    @property
    def own_settings(self) -> dict[str, Any]:
        return {key: value for key in _SHARED_KEYS if (value := getattr(self, key)) is not None}


def specialist_for(form: str | None, among: Sequence[Specialist]) -> Specialist | None:
    """A large formula is a uniform one too."""
    by_form: dict[str | None, Specialist] = {one.form: one for one in reversed(among)}
    return by_form.get(form) or (by_form.get("uniform") if form == "large" else None)


def _changed(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**saved, **given}
    if all(isinstance(part.get("regime"), Mapping) for part in (saved, given)):
        merged["regime"] = {**saved["regime"], **given["regime"]}
    return merged


def changed_for_every_form(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's `solver` section with a user's keys, which no specialist then overrides."""

    def own(specialist: Mapping[str, Any]) -> dict[str, Any]:
        keys = (key for key in _SHARED_KEYS if specialist.get(key, getattr(Specialist, key)) is not None)
        return _changed(specialist, {key: given[key] for key in keys if key in given})

    return _changed({**saved, "specialists": list(map(own, saved.get("specialists", ())))}, given)
