"""Scales that change with the epoch. A length of 0 turns one off."""

from dataclasses import dataclass

from enso.parts.bounds import Whole


@dataclass(frozen=True)
class Curriculum:
    blank_decay_epochs: Whole = 0
    ic_warmup_epochs: Whole = 0

    def scales(self, epoch: float) -> dict[str, float]:
        return {
            "decay": max(0.1, 1 - 0.9 * epoch / self.blank_decay_epochs) if self.blank_decay_epochs else 1.0,
            "ramp": min(1.0, epoch / self.ic_warmup_epochs) if self.ic_warmup_epochs else 1.0,
        }
