"""Solves, checks and prints by a pair model."""

from typing import Any

import numpy as np

from enso.engine import ENGINES
from enso.errors import DataError
from enso.files.layout import Row
from enso.methods.relations.answers import energy_of
from enso.methods.relations.engine import LearnedEngine
from enso.tasks.problem import HARD_WEIGHT, Array, Problem
from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import Check, Table


@ENGINES.register("pairs")
class PairEngine(LearnedEngine):
    """Answers by a pair model. Its `weights` are the model, which stays on the CPU beside the search."""

    default_seconds = 1.0

    def __init__(self, weights: Any, settings: Any, task: Table) -> None:
        super().__init__(weights, settings, task, weights.learned_energy())

    def why_unseen(self, question: Grids) -> str:
        return self.energy.prose.why_unseen(question)

    def energies(self, questions: Grids, answers: Grids) -> Array:
        """A symbol that no training answer held costs as much as a broken rule."""
        places = self.energy.places(answers)
        strange = ((places < 0) & (answers[:, : places.shape[1]] > 0)).sum(1)
        return np.array(list(map(energy_of, self.energy.problems(questions), places))) + HARD_WEIGHT * strange

    def _surprises(self, problem: Problem, answer: Array) -> Array:
        return self.energy.surprises(problem, answer)

    def _check(self, row: Row, task: Table) -> Check:
        if (words := row.answer) is None:
            raise DataError("there is no answer to check. Name its column with --answer")
        if len(words) != task.answer_cells:
            raise DataError(f"the answer has {len(words):,} cells, not {task.answer_cells:,}")
        if not any(words):
            raise DataError("the answer is empty")
        question = np.array(task.encode(row.question, task.question_cells, 0, "question", row.padding))
        if why := self.why_unseen(question):
            return Check(row.line, "unknown", reason=why)
        numbers = [task.number_of(word) for word in words]
        answer = self.energy.places(np.array([number or 0 for number in numbers]))
        if strange := [at for at, number in enumerate(numbers) if number != 0 and answer[at] < 0]:
            return task.broken(row.line, strange, f": no answer has the symbol {words[strange[0]][:30]!r}")
        is_hidden = (answer < 0) & ~self.energy.is_padding(question) & [word not in task.padding for word in words]
        cells, why = self._faults(self._problem(question), answer, is_hidden)
        return task.broken(row.line, cells, f": {why}") if why else Check(row.line, "valid")

    def write_rules(self, form: str) -> str:
        self._refuse_opb(form)
        return self.energy.prose.as_json() if form == "json" else self.energy.prose.text()
