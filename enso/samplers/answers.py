"""What a search gives back: where its chains ended, its answers, and the moments of a watched chain."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from enso.tasks.base import Instance
from enso.tasks.problem import Flags
from enso.tasks.sudoku.rules import Grids, Rules

Floats = NDArray[np.float32]
RULED_OUT = -1e4  # the logit of an impossible digit: finite, so that 0 * log 0 is never NaN


@dataclass
class Chains:
    """Where each chain of each board ended."""

    rules: Rules
    logits: Floats  # [B, R, C, V]
    energies: Floats  # [B, R]
    steps: NDArray[np.int64]  # [B, R]
    latent_variance: Floats  # [B, R]
    cell_latents: Floats | None = None  # [B, R, C, D], of each cell's chosen candidate
    earlier: dict[int, Grids] = field(default_factory=dict)  # the answers, [B, C], at smaller step budgets

    @cached_property
    def grids(self) -> Grids:  # [B, R, C]
        return np.asarray(self.logits.argmax(-1) + 1, np.min_scalar_type(self.logits.shape[-1]))


@dataclass
class Answers:
    grids: Grids  # [B, C]
    entropy: Floats  # [B, C]
    figures: dict[str, NDArray[np.floating | np.integer]]  # each [B]: steps, energy and so on
    alternatives: dict[str, Grids] = field(default_factory=dict)  # what other ways of choosing give
    options: Grids | None = None  # [B, R, C], when there was a choice
    earlier: dict[int, Grids] = field(default_factory=dict)
    readings: Grids | None = None  # [B, C], what the CNN read before any reasoning
    reasoned: Grids | None = None  # [B, C], the model's own output, if `grids` was decoded further
    has_beliefs: bool = True  # else the choices are hard, and `entropy` means nothing


def smaller_budgets(steps: int) -> list[int]:
    """The budgets at which accuracy is also reported: powers of four, then the whole."""
    return [4**power for power in range(1, 16) if 4**power < steps] + [steps]


@dataclass(frozen=True)
class Moment:
    """On a `Problem`, its candidates stand in place of [C, V]."""

    step: int
    logits: Floats  # [C, V]
    energy: float
    terms: dict[str, float] = field(default_factory=dict)  # unweighted, where the energy is a sum of named ones
    latents: Floats | None = None  # the JEPA's [D], a row for each cell, or a row for each of `candidates`
    gradient: Floats | None = None  # of the energy, at those latents
    cell_energies: Floats | None = None  # [C], where the energy is a sum over the board
    group_energies: Floats | None = None  # [F], where a group's energy is 0 once it is right
    candidates: NDArray[np.integer] | None = None  # [N]: cell * V + symbol - 1, or a problem's own numbers, or -1
    is_chosen: Flags | None = None  # of a problem: each candidate's flag
    broken_groups: int | None = None
    shares: Floats | None = None  # of a problem: each candidate's share of the energy
    by: str | None = None  # the search that found it, if that was not the watched chain

    @property
    def latent_cells(self) -> NDArray[np.integer] | None:  # [N], from 0
        """The cell of each row of `latents`. None where one latent stands for the whole."""
        if self.candidates is not None:
            return self.candidates // self.logits.shape[-1] if self.logits.ndim > 1 else None
        return np.arange(len(self.latents)) if self.latents is not None and self.latents.ndim > 1 else None

    @property
    def latent_symbols(self) -> NDArray[np.integer] | None:  # [N], from 1
        return None if self.candidates is None or self.logits.ndim == 1 else self.candidates % self.logits.shape[1] + 1

    def by_place(self, places: NDArray[np.int64] | None) -> Floats | None:
        """The energy at each place of a picture, given its `place_of_candidate`."""
        if places is None or self.shares is None:
            return self.cell_energies
        return np.bincount(places, self.shares[: len(places)]).astype(np.float32)

    @property
    def grid(self) -> Grids:  # [C]
        return np.asarray(self.logits.argmax(-1) + 1, np.min_scalar_type(self.logits.shape[-1]))

    def answer_to(self, instance: Instance) -> Any:
        return (
            instance.answer_in(self.grid)
            if self.logits.ndim > 1 or self.is_chosen is None
            else instance.answer(self.is_chosen)
        )

    def of_cells(self, count: int) -> "Moment":
        """With the beliefs and energies of the first cells alone."""
        energies = None if self.cell_energies is None else self.cell_energies[:count]
        return replace(self, logits=self.logits[:count], cell_energies=energies)

    @property
    def beliefs(self) -> Floats:  # [C, V]
        weights = np.exp(self.logits - self.logits.max(-1, keepdims=True))
        return np.asarray(weights / weights.sum(-1, keepdims=True))


def thinning_steps(budget: int, detail: int) -> Iterator[int]:
    """Every step up to twice `detail`, and then ever wider gaps."""
    step = 0
    while step < budget:
        step = min(budget, step + max(1, step // detail))
        yield step
