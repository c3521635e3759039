"""The figures of validation and testing, summed over batches and ranks."""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torchmetrics import Metric

from enso.models.base import Outputs
from enso.solvers.settings import Answers, smaller_budgets
from enso.tasks.sudoku.exact import solve_exactly
from enso.tasks.sudoku.rules import CLASSIC, Grids
from enso.training.cluster.ranks import from_all_ranks

NODE_BANDS = {"0": 0, "1-9": 1, "10-99": 10, "100-299": 100, "300+": 300}


class Ratio(Metric):
    """Summed in float64, so that counts are exact whatever the batching."""

    full_state_update = False
    sums: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("sums", torch.zeros(2, dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, total: float, count: float) -> None:
        self.sums += self.sums.new_tensor([total, count])

    def compute(self) -> Tensor:
        return self.sums[0] / self.sums[1].clamp(min=1)


class Count(Ratio):
    def compute(self) -> Tensor:
        return self.sums[0].clone()


def is_right(grids: Grids, puzzles: Grids, solutions: Grids) -> NDArray[np.bool_]:  # [..., C] -> [...]
    """A published puzzle can have a second solution, which is as right as the stored one."""
    return np.asarray((grids == solutions).all(-1) | CLASSIC.is_solution(grids, puzzles))


class Scoreboard:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._metrics: dict[str, Ratio] = {}

    def _metric(self, name: str, kind: type[Ratio]) -> Ratio:
        if name not in self._metrics:
            self._metrics[name] = kind().to(self.device)
        return self._metrics[name]

    def mean(self, name: str, values: ArrayLike) -> None:
        self._metric(name, Ratio).update(np.sum(values, dtype=np.float64), np.size(values))

    def count(self, name: str, flags: ArrayLike) -> None:
        self._metric(name, Count).update(int(np.count_nonzero(flags)), 0)

    def compute(self) -> dict[str, float]:
        """Every rank must call it. A rank may have seen no puzzle of some kind, so they agree on names first."""
        own = {name: isinstance(metric, Count) for name, metric in self._metrics.items()}
        names = {name: is_count for seen in from_all_ranks(own) for name, is_count in seen.items()}
        figures = {}
        for name in sorted(names):
            metric = self._metric(name, Count if names[name] else Ratio)
            metric.update(0, 0)
            figures[name] = int(metric.compute()) if names[name] else float(metric.compute())
        return figures

    def add_grids(self, prefix: str, grids: Grids, puzzles: Grids, solutions: Grids) -> None:
        right = is_right(grids, puzzles, solutions)
        self.mean(f"{prefix}puzzle_acc", right)
        self.mean(f"{prefix}cell_acc", ((grids == solutions) | right[:, None])[puzzles == 0])
        self.mean(f"{prefix}groups_satisfied", CLASSIC.satisfied_groups(grids))

    def add_oracle(self, outputs: Outputs) -> None:
        grids = (outputs.logits.argmax(-1) + 1, outputs.puzzles, outputs.solutions)
        self.add_grids("oracle_", *(part.byte().cpu().numpy() for part in grids))
        if outputs.z_pred is not None and outputs.z_target is not None:
            self.mean("energy", (outputs.z_pred - outputs.z_target).float().square().sum(-1).cpu().numpy())
        for name, z in (("z_context", outputs.z_context), ("z_target", outputs.z_target)):
            if z is not None and len(z) > 1:
                self.mean(f"{name}_variance", float(z.float().var(0).mean()))

    def add_answers(self, answers: Answers, puzzles: Grids, solutions: Grids, budget: int) -> None:
        right = is_right(answers.grids, puzzles, solutions)
        self.count("puzzles", np.ones(len(puzzles)))
        self.count("puzzles_right", right)
        self.add_grids("", answers.grids, puzzles, solutions)
        self.mean("blank_entropy", answers.entropy[puzzles == 0])
        for name, values in answers.figures.items():
            self.mean(name, values)
        for name, grids in answers.alternatives.items():
            self.add_grids(f"by_{name}/", grids, puzzles, solutions)
        if answers.options is not None:
            best = (answers.options == solutions[:, None]).sum(-1).argmax(1)
            self.add_grids("oracle_choice/", answers.options[np.arange(len(best)), best], puzzles, solutions)
        for steps in smaller_budgets(budget) if "steps" in answers.figures else []:
            if steps in answers.earlier:
                self.mean(f"within_steps/{steps}", is_right(answers.earlier[steps], puzzles, solutions))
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
        right, clues = is_right(answers.grids, puzzles, solutions), (puzzles > 0).sum(1)
        bands = np.digitize([solve_exactly(puzzle).nodes for puzzle in puzzles], list(NODE_BANDS.values())) - 1
        for kind, labels in (("nodes", np.array(list(NODE_BANDS))[bands]), ("clues", clues)):
            for label in np.unique(labels):
                self.mean(f"acc_by_{kind}/{label}", right[labels == label])
                self.count(f"puzzles_by_{kind}/{label}", labels == label)
        if answers.readings is not None:
            grids = np.stack([solve_exactly(read).grid for read in answers.readings * (puzzles > 0)])
            self.mean("control_cnn_then_exact_solver/puzzle_acc", is_right(grids, puzzles, solutions))
