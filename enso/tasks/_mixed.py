"""The task of a mixture's batches: each row is a reduced problem of any family, and an answer flags its candidates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from enso.problems.reduction import Reduced
from enso.tasks.base import Task


@dataclass(frozen=True)
class Mixed(Task):
    def _describe(self, answers: Any, questions: Any, labels: Any) -> dict[str, Any]:
        pairs = zip(questions, answers, strict=True)
        broken = np.array([Reduced.from_row(row).problem.broken_groups(flags).sum() for row, flags in pairs])
        chosen = [flags[: row[0]] for row, flags in zip(questions, answers, strict=True)]
        return {"solved": broken == 0, "broken_groups": broken, "chosen": chosen}

    def scores(self, answers: Any, questions: Any, labels: Any) -> dict[str, Any]:
        broken = self._describe(answers, questions, labels)["broken_groups"]
        found = (answers & labels[:, : answers.shape[1]]).sum(1) / labels.sum(1)
        groups_satisfied = 1 - broken / questions[:, 1]
        return {"puzzle_acc": broken == 0, "cell_acc": np.where(broken, found, 1), "groups_satisfied": groups_satisfied}
