"""AdamW or Muon, and the schedule of their learning rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn
from torch.optim import Optimizer

from enso.training.settings import OptimSettings, TrainerSettings, limited

_FINAL_SHARE = 0.02  # of the peak rate, where the trapezoid ends
_SMALLEST_MATRIX = 8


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
        interval = trainer.val_check_interval or per_epoch
        interval = interval if isinstance(interval, int) else limited(per_epoch, interval)
        return cls(optim, batch_size, total, per_epoch, min(total, interval))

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


class Muon(torch.optim.Muon):
    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        if self.param_groups[0]["params"][0].device.type != "cpu":
            return super().step(closure)
        loss = closure() if closure else None
        for group in self.param_groups:
            (a, b, c), momentum = group["ns_coefficients"], group["momentum"]
            for matrix in group["params"]:
                if matrix.grad is None:
                    continue
                average = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
                update = matrix.grad.lerp(average.lerp_(matrix.grad, 1 - momentum), momentum)
                is_tall = matrix.shape[0] > matrix.shape[1]
                with torch.autocast("cpu", enabled=False):
                    wide = (update.T if is_tall else update) / update.norm().clamp(min=group["eps"])
                    for _ in range(group["ns_steps"]):
                        gram = wide @ wide.T
                        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(wide.T if is_tall else wide, alpha=-group["lr"] * 0.2 * max(matrix.shape) ** 0.5)
        return loss


def make_optimisers(model: nn.Module, settings: OptimSettings) -> list[Optimizer]:
    matrices: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            is_matrix = parameter.ndim == 2 and min(parameter.shape) >= _SMALLEST_MATRIX
            for_muon = settings.name == "muon" and is_matrix and not name.startswith("reader.")
            (matrices if for_muon else others).append(parameter)
    optimisers: list[Optimizer] = []
    if others:
        optimisers.append(
            torch.optim.AdamW(others, settings.lr, settings.betas, weight_decay=settings.weight_decay, fused=True)
        )
    if matrices:
        optimisers.append(Muon(matrices, settings.lr, settings.weight_decay, adjust_lr_fn="match_rms_adamw"))
    return optimisers
