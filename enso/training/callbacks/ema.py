"""The target encoder follows the context encoder, once for each update."""

from typing import Any

import torch
from lightning import Callback, Trainer

from enso.models.base import ReasoningModel
from enso.training.schedules import Schedule


class TargetEma(Callback):
    def __init__(self, model: ReasoningModel, schedule: Schedule) -> None:
        self.model, self.schedule = model, schedule

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        module: Any = trainer.lightning_module
        if hasattr(module, "schedule"):  # which follows the Trainer's length
            self.model, self.schedule = module.model, module.schedule
        share = 1 - self.schedule.ema_momentum(trainer.global_step - 1)
        for online, target in self.model.ema_pairs():
            torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), share)
