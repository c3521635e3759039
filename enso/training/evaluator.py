"""Validation, testing and prediction: the model's sampler is given the puzzles alone, and its answers are scored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from sys import modules
from typing import Any, cast

import numpy as np
import torch
from lightning import LightningModule
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from enso.data.module import RowData
from enso.errors import ConfigError, EnsoError
from enso.models.base import Batch, Outputs, ReasoningModel
from enso.samplers.answers import Answers, smaller_budgets
from enso.samplers.base import Sampler
from enso.tasks.grid import GridTask
from enso.tasks.problem import Flags
from enso.tasks.sudoku.exact import solve_exactly
from enso.tasks.sudoku.generator import DIFFICULTIES, generate
from enso.tasks.sudoku.rules import Grids, Rules
from enso.tasks.table import TableTask
from enso.training.ranks import from_all_ranks

NODE_BANDS = {"0": 0, "1-9": 1, "10-99": 10, "100-299": 100, "300+": 300}
_HARDEST = max(NODE_BANDS.values())
_FEWEST_ROWS, _MOST_ROWS, _MOST_STEPS = 32, 256, 2**17  # the steps are those of all chains, for one setting
TRAINING, EVALUATION = 0, 1
_SHOWN = ("puzzles", "images", "families")  # all that a sampler gets of a batch
Rows = dict[str, Any]  # an array or a list for each name, with an item for each puzzle


class Scoreboard:
    """Sums figures over batches and ranks. They stay on the host: counts are exact, and no device needs float64."""

    def __init__(self, task: Any) -> None:
        self.task = task
        self._totals: Counter[str] = Counter()
        self._sizes: Counter[str] = Counter()  # of the means alone

    def mean(self, name: str, values: ArrayLike) -> None:
        self._totals.update({name: float(np.sum(values, dtype=np.float64))})
        self._sizes.update({name: int(np.size(values))})

    def count(self, name: str, flags: ArrayLike) -> None:
        self._totals.update({name: int(np.count_nonzero(flags))})

    def take(self, other: "Scoreboard", prefix: str) -> None:
        for own, theirs in ((self._totals, other._totals), (self._sizes, other._sizes)):
            own.update({prefix + name: value for name, value in theirs.items()})

    def compute(self) -> dict[str, float]:
        """Every rank must call it."""
        totals: Counter[str] = Counter()
        sizes: Counter[str] = Counter()
        for own_totals, own_sizes in from_all_ranks((self._totals, self._sizes)):
            totals.update(own_totals)
            sizes.update(own_sizes)
        return {name: totals[name] / max(1, sizes[name]) if name in sizes else totals[name] for name in sorted(totals)}

    def add_grids(self, prefix: str, grids: Grids, puzzles: Grids, solutions: Grids) -> Flags:
        """Gives which are right."""
        for name, values in (scores := self.task.scores(grids, puzzles, solutions)).items():
            self.mean(prefix + name, values)
        return scores["puzzle_acc"]

    def add_oracle(self, outputs: Outputs) -> None:
        for prefix, logits in (("oracle_", outputs.logits), ("random_latent_", outputs.random_latent_logits)):
            if logits is not None:
                grids = (logits.argmax(-1) + 1, outputs.puzzles, outputs.solutions)
                self.add_grids(prefix, *(part.cpu().numpy() for part in grids))
        if outputs.z_pred is not None and outputs.z_target is not None:
            self.mean("energy", (outputs.z_pred - outputs.z_target).float().square().sum(-1).cpu().numpy())
        for name, z in (("z_context", outputs.z_context), ("z_target", outputs.z_target)):
            if z is not None and len(z) > 1:
                self.mean(f"{name}_variance", float(z.float().var(0).mean()))

    def add_answers(
        self, answers: Answers, puzzles: Grids, solutions: Grids, budget: int, families: Sequence[str] = ()
    ) -> None:
        right = self.add_grids("", answers.grids, puzzles, solutions)
        self.count("puzzles", np.ones(len(puzzles)))
        self.count("puzzles_right", right)
        if isinstance(self.task, TableTask) and answers.has_beliefs:
            self.mean("blank_entropy", answers.entropy[self.task.asked(puzzles)])
        for family, is_right, used in zip(families, right, answers.figures.get("steps", ()), strict=False):
            self.mean(f"family/{family}/puzzle_acc", is_right)
            self.mean(f"family/{family}/steps", used)
        for name, values in answers.figures.items():
            self.mean(name, values)
        for name, grids in answers.alternatives.items():
            self.add_grids(f"by_{name}/", grids, puzzles, solutions)
        if answers.options is not None:
            best = (answers.options == solutions[:, None]).sum(-1).argmax(1)
            self.add_grids("oracle_choice/", answers.options[np.arange(len(best)), best], puzzles, solutions)
        for steps in sorted({*smaller_budgets(budget), *answers.earlier}) if "steps" in answers.figures else []:
            if steps in answers.earlier:
                self.mean(f"within_steps/{steps}", self.task.is_right(answers.earlier[steps], puzzles, solutions))
            else:
                self.mean(f"within_steps/{steps}", right & (answers.figures["steps"] <= steps))
        if answers.readings is not None:
            reasoned = answers.grids if answers.reasoned is None else answers.reasoned
            self._add_perception(answers.readings == solutions, reasoned == solutions, puzzles > 0)

    def _add_perception(self, read: NDArray[np.bool_], reasoned: NDArray[np.bool_], is_clue: NDArray[np.bool_]) -> None:
        for cells, where in (("clue", is_clue), ("blank", ~is_clue)):
            self.mean(f"{cells}_acc_before_reasoning", read[where])
            self.mean(f"{cells}_acc_after_reasoning", reasoned[where])
        self.count("clues_misread", is_clue & ~read)
        self.count("clues_corrected", is_clue & ~read & reasoned)
        self.count("clues_spoiled", is_clue & read & ~reasoned)

    def add_breakdown(self, answers: Answers, puzzles: Grids, solutions: Grids) -> None:
        """The exact solver only grades difficulty here, and is the labelled control for visual boards."""
        if not isinstance(self.task, GridTask):
            return
        right, clues = self.task.is_right(answers.grids, puzzles, solutions), (puzzles > 0).sum(1)
        nodes = [solve_exactly(puzzle, self.task.rules, _HARDEST).nodes for puzzle in puzzles]
        bands = np.digitize(nodes, list(NODE_BANDS.values())) - 1
        for kind, labels in (("nodes", np.array(list(NODE_BANDS))[bands]), ("clues", clues)):
            for label in np.unique(labels):
                self.mean(f"acc_by_{kind}/{label}", right[labels == label])
                self.count(f"puzzles_by_{kind}/{label}", labels == label)
        if answers.readings is not None:
            grids = np.stack([solve_exactly(read, self.task.rules).grid for read in answers.readings * (puzzles > 0)])
            self.mean("control_cnn_then_exact_solver/puzzle_acc", self.task.is_right(grids, puzzles, solutions))


def _rows(data: Any, rules: Rules, count: int) -> tuple[Grids, Grids]:
    """The validation split. Where there is none, or the test takes in every row, easy puzzles are generated."""
    try:
        if isinstance(data, RowData) and (data.tested != "all" or "val" in data.own_stores) and data.size("val"):
            return data.split("val").gather(np.arange(min(count, data.size("val"))))
    except EnsoError:
        pass  # the file is too short to have one
    puzzles, solutions, _ = zip(*generate(count, DIFFICULTIES["easy"].scaled_to(rules), 0, rules), strict=True)
    return np.stack(puzzles), np.stack(solutions)


def tuned_control(settings: Sequence[Sampler], model: ReasoningModel, data: Any) -> Sampler:
    """Every rank makes the same choice."""
    count = int(np.clip(_MOST_STEPS // (settings[0].steps * settings[0].chains), _FEWEST_ROWS, _MOST_ROWS))
    puzzles, solutions = _rows(data, model.rules, count)
    asked = torch.tensor(puzzles.astype(np.int64), device=model.device)

    def score(control: Sampler) -> tuple[int, int]:
        grids = control.solve(model, asked, 0).grids
        return model.rules.is_solution(grids, puzzles).sum(), (grids == solutions).sum()

    return max(settings, key=score)


def seed_from(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class Evaluator(LightningModule):
    """`figures` holds the latest results."""

    def __init__(self, model: ReasoningModel, solver: Sampler, seed: int) -> None:
        super().__init__()
        self.model, self.solver, self.seed = model, solver, seed
        self.figures: dict[str, float] = {}
        self._tuned: dict[Sampler, Sampler] = {}  # the no-model control, by the first of its settings

    def setup(self, stage: str) -> None:
        if (precision := self.trainer.precision) not in ("32-true", "bf16-mixed"):
            raise ConfigError(f"Enso does not run at precision={precision}. Use 32-true or bf16-mixed.")

    @contextmanager
    def solving(self) -> Iterator[None]:
        """Samplers need gradients, which inference mode forbids. Their shapes would each compile dense layers anew."""
        stays_eager = "torch._dynamo" in modules and (self.model.is_dense or self.device.type == "cpu")
        eager = torch.compiler.set_stance("force_eager") if stays_eager else nullcontext()
        with eager, torch.inference_mode(False), torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            yield

    def cells_of(self, batch: Batch, name: str) -> Any:
        cells = batch[name].cpu().numpy() if name in batch else None
        return (
            cells if cells is None or "families" in batch else cells.astype(np.min_scalar_type(self.model.rules.digits))
        )

    def _answers(self, batch: Batch, solver: Sampler | None = None) -> Answers:
        """The Langevin hook. Seeded by the batch's number, so any number of ranks gets the same answers."""
        seed = seed_from(self.seed, EVALUATION, int(batch.get("number", 0)))
        with self.solving():
            shown = {name: batch[name] for name in _SHOWN if name in batch}
            return (solver or self.solver).answer_batch(self.model, shown, seed)

    def controls(self, stage: str) -> dict[str, Sampler]:
        """Those of "val" or of "test", by the prefixes of their figures."""
        data = getattr(self._trainer, "datamodule", None)
        if getattr(getattr(data, "evaluation", None), "controls", True) not in (True, stage):
            return {}
        settings, alone = self.solver.controls(self.model)
        controls = {"learned_energy_": alone} if alone else {}
        if settings:
            if settings[0] not in self._tuned:
                with self.solving():
                    self._tuned[settings[0]] = tuned_control(settings, self.model, data)
            controls["no_model_"] = self._tuned[settings[0]]
        return controls

    def _rows(self, batch: Batch, answers: Answers) -> Rows:
        puzzles = self.cells_of(batch, "puzzles") if "puzzles" in batch else 0 * answers.grids
        rows = {"family": batch.get("families")} | self.model.task_of(batch).describe(
            answers.grids, puzzles, self.cells_of(batch, "solutions")
        )
        rows |= {"steps": answers.figures.get("steps"), "energy": answers.figures.get("solver_energy")}
        return {name: values for name, values in rows.items() if values is not None}

    def _score(self, batch: Batch, stage: str) -> Answers:
        answers, cells = self._answers(batch), (self.cells_of(batch, "puzzles"), self.cells_of(batch, "solutions"))
        self.scoreboard.task, families = self.model.task_of(batch), cast(list[str], batch.get("families", ()))
        self.scoreboard.add_answers(answers, *cells, self.solver.steps, families)
        with self.solving():
            for name, values in self.model.scores(answers.grids, *cells).items():
                self.scoreboard.mean(name, values)
        for prefix, control in self.controls(stage).items():
            grids = (answers if control is self.solver else self._answers(batch, control)).grids
            self.scoreboard.add_grids(prefix, grids, *cells)
        if stage == "test":
            self.scoreboard.add_breakdown(answers, *cells)
        return answers

    def score_apart(self, model: ReasoningModel, puzzles: Grids, solutions: Grids, prefix: str) -> None:
        """Adds another model's figures on these rows, under a prefix. One rank may call it alone."""
        (judge := Evaluator(model, self.solver, self.seed)).on_test_epoch_start()
        parts = (torch.tensor(part.astype(np.int64), device=self.device) for part in (puzzles, solutions))
        judge.test_step(dict(zip(("puzzles", "solutions"), parts, strict=True)))
        self.scoreboard.take(judge.scoreboard, prefix)

    def on_validation_epoch_start(self) -> None:
        self.scoreboard = Scoreboard(self.model.task)

    def on_test_epoch_start(self) -> None:
        self.on_validation_epoch_start()

    def validation_step(self, batch: Batch) -> None:
        if "to_solve" in batch:
            batch = {name: part[batch["to_solve"]] if part.ndim else part for name, part in batch.items()}
        if len(batch["puzzles"]):
            self._score(batch, "val")

    def test_step(self, batch: Batch) -> Rows | None:
        return self._rows(batch, self._score(batch, "test")) if len(batch["puzzles"]) else None

    def predict_step(self, batch: Batch | Tensor) -> Rows:
        """`puzzle`, `answer`, `solved`, `steps` and `energy`. A batch may be just the puzzles, [B, C]."""
        name = "images" if self.model.reads_images else "puzzles"
        batch = {name: batch} if isinstance(batch, Tensor) else batch
        return self._rows(batch, self._answers(batch)) if len(batch[name]) else {}

    def compute_figures(self, stage: str) -> dict[str, float]:
        figures = self.scoreboard.compute() | {"step_budget": self.solver.steps, "chains": self.solver.chains}
        if control := self.controls(stage).get("no_model_"):
            figures["no_model_rate"] = cast(Any, control).step_size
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
