"""Validation, testing and prediction: the model's sampler, given the puzzles alone."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from sys import modules
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor

from enso.errors import require
from enso.models.base import Batch, ReasoningModel
from enso.problems.reduction import Reduced
from enso.solvers.dispatch import Settings, solve
from enso.solvers.samplers.problem_search import ProblemSearch
from enso.training.metrics import Scoreboard

TRAINING, EVALUATION = 0, 1
Rows = dict[str, Any]  # an array or a list for each name, with an item for each puzzle


def seed_from(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def _grids(batch: Batch, name: str) -> Any:
    return batch[name].byte().cpu().numpy()


class Evaluator(LightningModule):
    """`figures` holds the latest results."""

    def __init__(self, model: ReasoningModel, solver: Settings, seed: int) -> None:
        super().__init__()
        self.model, self.solver, self.seed = model, solver, seed
        self.figures: dict[str, float] = {}

    def setup(self, stage: str) -> None:
        require(
            self.trainer.precision in ("32-true", "bf16-mixed"),
            f"Enso does not run at precision={self.trainer.precision}. Use 32-true or bf16-mixed.",
        )

    @contextmanager
    def solving(self) -> Iterator[None]:
        """Samplers need gradients, which inference mode forbids. Their shapes would each compile dense layers anew."""
        stays_eager = "torch._dynamo" in modules and (self.model.is_dense or self.device.type == "cpu")
        eager = torch.compiler.set_stance("force_eager") if stays_eager else nullcontext()
        with eager, torch.inference_mode(False), torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            yield

    def _answers(self, batch: Batch) -> Any:
        """The Langevin hook. Seeded by the batch's number, so any number of ranks gets the same answers."""
        seed = seed_from(self.seed, EVALUATION, int(batch.get("number", 0)))
        with self.solving():
            if isinstance(self.solver, ProblemSearch) and "families" not in batch:
                return self.solver.solve_boards(self.model, batch["puzzles"], seed)
            return solve(
                self.model, batch["images" if self.model.reads_images else "puzzles"].clone(), self.solver, seed
            )

    def _rows(self, batch: Batch, answers: Any) -> Rows:
        if "families" in batch:
            problems = [Reduced.from_row(row).problem for row in batch["puzzles"].cpu().numpy()]
            broken = np.array(
                [one.broken_groups(found.is_chosen).sum() for one, found in zip(problems, answers, strict=True)]
            )
            rows = {"family": batch["families"], "solved": broken == 0, "broken_groups": broken}
            return rows | {
                "steps": [found.steps for found in answers],
                "chosen": [found.is_chosen for found in answers],
            }
        puzzles = _grids(batch, "puzzles") if "puzzles" in batch else 0 * answers.grids
        rows = {
            "puzzle": puzzles,
            "answer": answers.grids,
            "solved": self.model.rules.is_solution(answers.grids, puzzles),
        }
        figures = {"steps": answers.figures.get("steps"), "energy": answers.figures.get("solver_energy")}
        return rows | {name: values for name, values in figures.items() if values is not None}

    def _score(self, batch: Batch, with_breakdown: bool) -> Any:
        answers = self._answers(batch)
        if "families" in batch:
            rows, solutions = (batch[name].cpu().numpy() for name in ("puzzles", "solutions"))
            for family, row, found, solution in zip(batch["families"], rows, answers, solutions, strict=True):
                self.scoreboard.add_problem(family, Reduced.from_row(row), found, solution[: row[0]], self.solver.steps)
            return answers
        puzzles, solutions = _grids(batch, "puzzles"), _grids(batch, "solutions")
        self.scoreboard.add_answers(answers, puzzles, solutions, self.solver.steps)
        if with_breakdown:
            self.scoreboard.add_breakdown(answers, puzzles, solutions)
        return answers

    def on_validation_epoch_start(self) -> None:
        self.scoreboard = Scoreboard(self.device, self.model.rules)

    def on_test_epoch_start(self) -> None:
        self.scoreboard = Scoreboard(self.device, self.model.rules)

    def validation_step(self, batch: Batch) -> None:
        if "to_solve" in batch:
            batch = {name: part[batch["to_solve"]] if part.ndim else part for name, part in batch.items()}
        if len(batch["puzzles"]):
            self._score(batch, with_breakdown=False)

    def test_step(self, batch: Batch) -> Rows | None:
        return self._rows(batch, self._score(batch, with_breakdown=True)) if len(batch["puzzles"]) else None

    def predict_step(self, batch: Batch | Tensor) -> Rows:
        """`puzzle`, `answer`, `solved`, `steps` and `energy`. A batch may be just the puzzles, [B, C]."""
        if isinstance(batch, Tensor):
            batch = {"images" if self.model.reads_images else "puzzles": batch}
        is_empty = not len(batch["images" if self.model.reads_images else "puzzles"])
        return {} if is_empty else self._rows(batch, self._answers(batch))

    def compute_figures(self, stage: str) -> dict[str, float]:
        figures = self.scoreboard.compute() | {"step_budget": self.solver.steps, "chains": self.solver.chains}
        return {f"{stage}/{name}": value for name, value in figures.items()}

    def _publish(self, stage: str) -> None:
        self.figures = self.compute_figures(stage)
        logged = {name: float(value) for name, value in self.figures.items()}
        headline = f"{stage}/puzzle_acc"
        self.log(headline, logged.pop(headline), prog_bar=True, sync_dist=True)
        self.log_dict(logged | {"step": float(self.global_step)}, sync_dist=True)

    def on_validation_epoch_end(self) -> None:
        self._publish("val")

    def on_test_epoch_end(self) -> None:
        self._publish("test")
