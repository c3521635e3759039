"""Everything that changes over a run, as a function of the step. Resuming needs no state."""

import math
from dataclasses import dataclass

from enso.training.settings import OptimSettings, TrainerSettings

_FINAL_SHARE = 0.02  # of the peak rate, where the trapezoid ends


@dataclass(frozen=True)
class Schedule:
    optim: OptimSettings
    batch_size: int
    total_steps: int
    steps_per_epoch: int
    validate_every: int

    @classmethod
    def plan(cls, optim: OptimSettings, trainer: TrainerSettings, batch_size: int, puzzles: int) -> "Schedule":
        per_epoch = trainer.steps_per_epoch or max(1, puzzles // batch_size)
        total = trainer.max_steps or trainer.max_epochs * per_epoch
        return cls(optim, batch_size, total, per_epoch, min(total, trainer.val_check_interval or per_epoch))

    def epoch(self, step: int) -> float:
        return step / self.steps_per_epoch

    def validates_after(self, step: int) -> bool:
        return step % self.validate_every == 0 or step == self.total_steps

    def learning_rate(self, step: int) -> float:
        peak = self.optim.lr * math.sqrt(self.batch_size / (self.optim.reference_batch_size or self.batch_size))
        warmup = min(self.optim.warmup_steps, self.total_steps // 5)
        if step < warmup:
            return peak * (step + 1) / warmup
        if self.optim.schedule == "constant":
            return peak
        step = min(step, self.total_steps)
        if self.optim.schedule == "cosine":
            return peak * (1 + math.cos(math.pi * (step - warmup) / (self.total_steps - warmup))) / 2
        return peak * min(1, max(_FINAL_SHARE, 2 * (1 - step / self.total_steps)))

    def ema_momentum(self, step: int) -> float:
        start, end = self.optim.ema_start, self.optim.ema_end
        return start + (end - start) * min(step, self.total_steps) / self.total_steps
