"""The weighted sum of the loss terms, with weights that may change by the epoch."""

import importlib
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from enso.errors import ConfigError, NoRulesError, require
from enso.losses.reduction import Reduction
from enso.models.base import Outputs
from enso.system.registry import Registry
from enso.system.settings import Weight, Whole
from enso.tasks.sudoku.rules import Rules

Compute = Callable[[Outputs, Reduction], Tensor | None]
LOSS_TERMS: Registry[Compute] = Registry("loss term")

_DROP_IN = "enso.losses.terms"


@dataclass(frozen=True)
class Curriculum:
    blank_decay_epochs: Whole = 0
    ic_warmup_epochs: Whole = 0

    def scales(self, epoch: float) -> dict[str, float]:
        return {
            "decay": max(0.1, 1 - 0.9 * epoch / self.blank_decay_epochs) if self.blank_decay_epochs else 1.0,
            "ramp": min(1.0, epoch / self.ic_warmup_epochs) if self.ic_warmup_epochs else 1.0,
        }

    def weight(self, term: "Term", epoch: float) -> float:
        return term.weight * self.scales(epoch).get(term.curriculum or "", 1.0)


@dataclass(frozen=True)
class Term:
    weight: Weight
    reduction: Reduction
    curriculum: Literal["decay", "ramp"] | None = None
    file: str | None = None  # the registered term to compute; by default, the term's own name


def find_term(name: str) -> Compute:
    """A registered term, or the `compute` of a file in `enso/losses/terms`."""
    files = [module.name for module in pkgutil.iter_modules(importlib.import_module(_DROP_IN).__path__)]
    require(name not in files or name not in LOSS_TERMS, f"The loss term {name!r} is Enso's own. Rename the plugin's.")
    return (
        importlib.import_module(f"{_DROP_IN}.{name}").compute
        if name in files
        else LOSS_TERMS.find(name, "loss.terms", files)
    )


class Objective:
    def __init__(self, terms: dict[str, Term], curriculum: Curriculum) -> None:
        require(any(term.weight for term in terms.values()), "Every loss weight is 0, so there is nothing to train.")
        self.terms, self.curriculum = terms, curriculum
        self._compute = {name: find_term(term.file or name) for name, term in terms.items()}

    def _raw(self, name: str, outputs: Outputs) -> Tensor | None:
        try:
            return self._compute[name](outputs, self.terms[name].reduction)
        except NoRulesError:
            if self.terms[name].weight:
                key = "loss.lambda_ic" if name == "constraint" else "its weight"
                raise NoRulesError(
                    f"The loss term {name!r} needs rules, and this task has none. Set {key} to 0."
                ) from None
            return None

    def check_without_rules(self, rules: Rules) -> None:
        """On a made-up row, so that a term is refused before any data is packed. Other faults show in training."""
        row = torch.ones(1, rules.cells, dtype=torch.long)
        for name in self.terms:
            with suppress(AttributeError, LookupError, RuntimeError, TypeError):
                self._raw(name, Outputs(torch.zeros(1, rules.cells, rules.digits), row, row, rules=rules))

    def __call__(self, outputs: Outputs, epoch: float) -> tuple[Tensor, dict[str, Tensor]]:
        """The total, and each term raw and weighted for the log."""
        weighted, logged = [], {}
        for name, term in self.terms.items():
            with torch.set_grad_enabled(torch.is_grad_enabled() and term.weight > 0):
                raw = self._raw(name, outputs)
            if raw is None:
                if term.weight:
                    raise ConfigError(f"The loss term {name!r} does not apply to this model. Set its weight to 0.")
                continue
            weighted.append(raw * self.curriculum.weight(term, epoch))
            logged[f"loss_raw/{name}"], logged[f"loss_weighted/{name}"] = raw.detach(), weighted[-1].detach()
        return torch.stack(weighted).sum(), logged
