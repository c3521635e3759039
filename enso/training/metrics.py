"""The figures of validation and testing, summed over batches and ranks."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from enso.models.base import Outputs
from enso.samplers.answers import Answers, smaller_budgets
from enso.tasks.grid import GridTask
from enso.tasks.problem import Flags
from enso.tasks.sudoku.exact import solve_exactly
from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import TableTask
from enso.training.ranks import from_all_ranks

NODE_BANDS = {"0": 0, "1-9": 1, "10-99": 10, "100-299": 100, "300+": 300}
_HARDEST = max(NODE_BANDS.values())


class Scoreboard:
    """Its sums stay on the host, in Python's numbers: counts are exact, and no device needs float64."""

    def __init__(self, task: Any) -> None:
        self.task = task
        self._totals: Counter[str] = Counter()
        self._sizes: Counter[str] = Counter()  # of the means alone

    def mean(self, name: str, values: ArrayLike) -> None:
        self._totals.update({name: float(np.sum(values, dtype=np.float64))})
        self._sizes.update({name: int(np.size(values))})

    def count(self, name: str, flags: ArrayLike) -> None:
        self._totals.update({name: int(np.count_nonzero(flags))})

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
        grids = (outputs.logits.argmax(-1) + 1, outputs.puzzles, outputs.solutions)
        self.add_grids("oracle_", *(part.cpu().numpy() for part in grids))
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
