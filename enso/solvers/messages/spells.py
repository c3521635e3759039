"""A search runs in spells that each start afresh. This decides how long each is, and which numbers its chains use."""

from collections.abc import Generator
from typing import Any

import numpy as np

from enso.solvers.messages.numbers import _LASTING, ENERGIES, STRAIN, shifted
from enso.solvers.settings import Floats

# It yields a spell's steps and its numbers, [R, P], and is then sent each chain's fewest faults in it, [R].
Spells = Generator[tuple[int, Floats], Any, None]
_LEADERS = 2
_FEWEST_EXPLORERS = 4
_DRIFT_KEPT = 0.95


def luby(spell: int) -> int:
    """1, 1, 2, 1, 1, 2, 4, ...: every length gets about the same time (Luby, Sinclair and Zuckerman 1993)."""
    while spell & (spell + 1):
        spell -= 2 ** (spell.bit_length() - 1) - 1
    return (spell + 1) // 2


def _grown(spell: int, growth: int) -> int:
    return min(spell**2, growth)


def _length(spell: int, growth: int) -> int:
    """In shortest spells."""
    return max(luby(spell), _grown(spell, growth))


def _normals(random: np.random.Generator, shape: tuple[int, int], kind: Any = np.float64) -> Any:
    """The lasting weights' numbers and the boost move with the strain's, so where they are 0 they change no draw."""
    added = ENERGIES - _LASTING
    drawn = random.standard_normal((shape[0], shape[1] - added), kind)
    return np.concatenate([drawn[:, :_LASTING], drawn[:, STRAIN : STRAIN + added], drawn[:, _LASTING:]], 1)


def _of_leaders(faults: Floats) -> float:  # [R]
    return float(np.sort(faults)[:_LEADERS].sum())


def spells(
    centre: Floats,
    spreads: Floats,
    reach: Floats,
    shortest: int,
    chains: int,
    random: np.random.Generator,
    growth: int = 1,
) -> Spells:
    """Every second spell explores: its regimes lie `reach` around a point that follows the chains with fewest faults.

    So the search fits itself to a problem unlike any that it was tuned on. The other spells stay near `centre`.
    They grow to at least `growth` times the `shortest`, and draw as many times nearer: a long spell is too dear to
    spend on worse numbers. Exploring ones grow only while they come nearer a solution.
    """
    drift, count, explorers_lead = np.zeros(ENERGIES), 0, False
    while True:
        count += 1
        steps, shape = shortest * luby(count), (chains, len(centre))
        grown, times = shortest * _length(count, growth), _grown(count, growth)
        to_beat = yield grown, shifted(centre, spreads / times * _normals(random, shape, np.float32))
        if chains >= _FEWEST_EXPLORERS and reach.any():
            shifts = spreads * _normals(random, shape)
            shifts[:, :ENERGIES] = drift + reach * _normals(random, (chains, ENERGIES))
            faults = yield grown if explorers_lead else steps, shifted(centre, shifts)
            explorers_lead = to_beat is not None and _of_leaders(faults) < _of_leaders(to_beat)
            drift = _DRIFT_KEPT * shifts[faults.argsort(kind="stable")[:_LEADERS], :ENERGIES].mean(0)
