"""The factors of one rule on one set of cells: counts where that will do, and else a sum or a table.

Sets that read the same values share a template. L counts a set's slots, and a candidate is `slot * V + symbol`.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from enso.errors import DataError
from enso.methods.relations.lifted import folds
from enso.methods.relations.lifted.rules import REACH, Rule
from enso.tasks.diagrams import unrolled
from enso.tasks.factors import DEAD, Array, Diagram

_FREE = -2  # the state of a table whose anchor holds a symbol that the rule is not about
_OWNS = 1024  # a state is the fold's, times so many, plus the anchor's own number
_FEW_SYMBOLS = 12  # up to which a sum that the anchor's own number bounds is a table, which narrows more
_MOST_ARCS, _NO_RUNS = 2**18, np.zeros(1, np.int64)


class TooLargeError(DataError):
    """A rule's table has too many states to be written."""


class Template(NamedTuple):
    counts: tuple[tuple[Array, int, int], ...] = ()  # members, and the fewest and the most
    sums: tuple[tuple[Array, Array, int, int], ...] = ()  # with their weights
    diagram: Diagram | None = None


def _diagram(rule: Rule, target: int, owns: Array, values: Array, new_arms: bytes, runs: Array) -> Diagram | None:
    """None, if it refuses nothing. With `owns`, the first layer is the anchor's."""
    fold, is_refused = rule.feature.fold, rule.refuses(np.arange(-REACH, REACH))
    last_change = np.flatnonzero(is_refused != is_refused[-1]).max(initial=-1) + 1 - REACH
    cap = max(0, target + int(owns.max(initial=0)) + int(last_change))

    def step(states: Array, layer: int) -> Array:
        if not len(owns) and layer + 1 < len(values):  # the common case, for speed
            return np.asarray(folds.stepped(fold, states, values[layer], bool(new_arms[layer]), cap, runs, False))
        inner, added = np.divmod(np.maximum(states, 0), _OWNS if len(owns) else 1)
        added, is_last = owns[None] if len(owns) and not layer else added[:, None], layer + 1 == len(values)
        following = folds.stepped(fold, inner, values[layer], bool(new_arms[layer]), cap, runs, is_last)
        is_free = (added < 0) | (states[:, None] == _FREE)
        if is_last:
            return np.where(is_free | ~rule.refuses(following - target - added), 0, DEAD)
        return np.where(is_free, _FREE, following * _OWNS + added)

    if not (diagram := unrolled(len(values), step, _MOST_ARCS)):
        raise TooLargeError(f"a rule over {len(values):,} cells is past the limit of {_MOST_ARCS:,} arcs in its table")
    return diagram if any((arcs < 0).any() for arcs in diagram) else None


def _as_counts(fold: int, values: Array, low: int, high: int) -> Template | None:  # [L, V]
    candidates, weights = np.flatnonzero(values > 0), values[values > 0]
    if fold == folds.SUM and (weights == 1).all() and high >= 0:
        return Template(((candidates, max(0, low), min(high, 2**30)),))
    if fold == folds.SUM:
        return Template(sums=((candidates, weights, low, high),))
    if fold == folds.REPEATS and low <= 0 == high:
        kinds = np.unique(values[values >= 0])
        least = int(len(values) == len(kinds) and (values >= 0).all())  # by the pigeonhole principle
        groups = (np.flatnonzero(values == kind) for kind in kinds)
        return Template(tuple((members, least, 1) for members in groups if least or len(members) > 1))
    if fold == folds.LARGEST and low <= 0 <= high:
        return Template(((np.flatnonzero(values > high), 0, 0),))
    return None


@lru_cache(2**12)
def template_of(rule: Rule, target: int, owns: bytes, values: bytes, new_arms: bytes, runs: bytes) -> Template:
    """Arrays come as bytes, to be remembered. `owns` is as from `owns_of`, or empty if the anchor does not matter."""
    if not new_arms:  # nothing is read, so it holds or it does not
        result = folds.stepped(rule.feature.fold, _NO_RUNS, _NO_RUNS - 1, True, 0, _NO_RUNS, True)
        return Template(((np.zeros(0, int), 1, 1),) * bool(rule.refuses(result - target).any()))
    table, (low, high) = np.frombuffer(values, np.int64).reshape(len(new_arms), -1).copy(), rule.bounds or (1, 0)
    if not owns and low <= high and (counts := _as_counts(rule.feature.fold, table, target + low, target + high)):
        return counts
    added = np.frombuffer(owns, np.int64)
    if rule.feature.fold == folds.SUM and low <= high and len(added) > _FEW_SYMBOLS and added.min() >= 0:
        weights = (table.clip(0) - np.outer(np.arange(len(table)) == 0, added)).ravel()
        return Template(sums=((np.flatnonzero(weights), weights[weights != 0], target + low, target + high),))
    wanted = np.frombuffer(runs, np.int64).copy()
    return Template(diagram=_diagram(rule, target, added, table, new_arms, wanted))


def diagram_of_a_value(fold: int, values: Array) -> Diagram:  # [L, V]
    """With one more layer, for a further cell whose symbol is the fold's result."""
    count = values.shape[1]

    def step(states: Array, layer: int) -> Array:
        if layer == len(values):
            return np.where(states[:, None].clip(max=count - 1) == np.arange(count), 0, DEAD)
        return np.asarray(folds.stepped(fold, states, values[layer], False, count, _NO_RUNS, layer + 1 == len(values)))

    return unrolled(len(values) + 1, step) or []
