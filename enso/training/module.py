"""The one LightningModule, for every model."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor
from torch.optim import Optimizer

from enso.losses.objective import Objective
from enso.models.base import Batch, ReasoningModel
from enso.solvers.dispatch import solve
from enso.solvers.settings import SolverSettings
from enso.training.cluster.ranks import copy_from_first_rank, from_all_ranks
from enso.training.metrics import Scoreboard
from enso.training.optimisers import make_optimisers
from enso.training.rollouts.forward import Rollout
from enso.training.schedules import Schedule

_TRAINING, _EVALUATION = 0, 1


def _seed_from(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class Evaluator(LightningModule):
    """Validation and testing. `figures` holds the latest results."""

    def __init__(self, model: ReasoningModel, solver: SolverSettings, seed: int) -> None:
        super().__init__()
        self.model, self.solver, self.seed = model, solver, seed
        self.figures: dict[str, float] = {}

    def on_validation_epoch_start(self) -> None:
        self.scoreboard = Scoreboard(self.device)

    def on_test_epoch_start(self) -> None:
        self.scoreboard = Scoreboard(self.device)

    def _score(self, batch: Batch, with_breakdown: bool) -> None:
        """The Langevin hook. Seeded by the batch's number, so any number of ranks gets the same answers."""
        seed = _seed_from(self.seed, _EVALUATION, int(batch["number"]))
        with torch.autocast(self.device.type, enabled=False):
            answers = solve(self.model, batch["images" if self.model.reads_images else "puzzles"], self.solver, seed)
        puzzles, solutions = (batch[name].byte().cpu().numpy() for name in ("puzzles", "solutions"))
        self.scoreboard.add_answers(answers, puzzles, solutions, self.solver.steps)
        if with_breakdown:
            self.scoreboard.add_breakdown(answers, puzzles, solutions)

    def validation_step(self, batch: Batch) -> None:
        if len(batch["puzzles"]):
            self._score(batch, with_breakdown=False)

    def test_step(self, batch: Batch) -> None:
        if len(batch["puzzles"]):
            self._score(batch, with_breakdown=True)

    def _publish(self, stage: str) -> None:
        self.figures = {f"{stage}/{name}": value for name, value in self.scoreboard.compute().items()}
        self.figures |= {f"{stage}/step_budget": self.solver.steps, f"{stage}/chains": self.solver.chains}
        self.trainer.callback_metrics.update({name: torch.tensor(value) for name, value in self.figures.items()})
        self.trainer.progress_bar_metrics[f"{stage}/puzzle_acc"] = self.figures[f"{stage}/puzzle_acc"]

    def on_validation_epoch_end(self) -> None:
        self._publish("val")

    def on_test_epoch_end(self) -> None:
        self._publish("test")


class EnsoModule(Evaluator):
    """One batch is one update. Micro-batches are accumulated inside the step."""

    def __init__(
        self,
        rollout: Rollout,
        objective: Objective,
        schedule: Schedule,
        solver: SolverSettings,
        micro_batch_size: int,
        seed: int,
    ) -> None:
        super().__init__(rollout.model, solver, seed)
        self.rollout, self.objective, self.schedule = rollout, objective, schedule
        self.micro_batch_size = micro_batch_size
        self.automatic_optimization = False

    def configure_optimizers(self) -> list[Optimizer]:
        return make_optimisers(self.model, self.schedule.optim)

    def training_step(self, batch: Batch) -> dict[str, Tensor]:
        step, boards = self.global_step, len(batch["puzzles"])
        # Seeding each step leaves no random state to save, and keeps validation out of the stream.
        seed = _seed_from(self.seed, _TRAINING, step, self.global_rank)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

        logged: dict[str, Any] = defaultdict(float)
        for start in range(0, boards, self.micro_batch_size):
            end = min(boards, start + self.micro_batch_size)
            loss, terms = self.objective(self.rollout(batch, slice(start, end)), self.schedule.epoch(step))
            share = (end - start) / boards
            with torch.autocast(self.device.type, enabled=False):
                if end == boards:
                    self.manual_backward(loss * share)  # only this one makes DDP exchange gradients
                else:
                    (loss * share).backward()
            for name, value in (terms | {"loss": loss.detach()}).items():
                logged[name] += share * value
        logged["grad_norm"] = torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.schedule.optim.clip_norm)
        self._update(self.schedule.learning_rate(step))
        return dict(logged)

    def _update(self, learning_rate: float) -> None:
        wrapped = self.optimizers()
        counted = wrapped[0] if isinstance(wrapped, list) else wrapped  # Lightning counts a step for each wrapper
        optimisers: list[Any] = [counted, *self.trainer.optimizers[1:]]
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate
            optimiser.step()
            optimiser.zero_grad()
        if self.global_step == self.schedule.total_steps:
            self.trainer.should_stop = True  # which makes Lightning validate, whatever the interval

    def on_validation_start(self) -> None:
        for buffer in self.model.buffers():  # batch-norm statistics: score the ones that will be saved
            copy_from_first_rank(buffer)

    def validation_step(self, batch: Batch) -> None:
        super().validation_step(batch)
        torch.manual_seed(_seed_from(self.seed, _EVALUATION, int(batch["number"])))
        if len(batch["puzzles"]) and (outputs := self.rollout.oracle(batch)) is not None:
            self.scoreboard.add_oracle(outputs)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        shares = from_all_ranks({name: part.cpu() for name, part in self.rollout.state().items()})
        checkpoint["carried"] = {name: torch.cat([share[name] for share in shares]) for name in shares[0]}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        ranks, carried = self.trainer.world_size, checkpoint["carried"]
        self.rollout.restore({name: part.chunk(ranks)[self.global_rank].clone() for name, part in carried.items()})
