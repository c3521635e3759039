"""Solves, checks and scores a user's pairs by a learned energy."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from enso.engine import ENGINES, NO_STEP_LIMIT, Engine, Request
from enso.errors import ConfigError, DataError
from enso.files.layout import Row
from enso.methods.relations.pairs.landscape import FIRM_WEIGHT, Landscape
from enso.methods.relations.pairs.search import search
from enso.samplers.answers import Moment
from enso.samplers.race import Attempt
from enso.system.machine import usable_cores
from enso.tasks.problem import Array
from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import Check, Table

DEFAULT_SECONDS = 1.0
_STEPS_TO_BEAT = 256  # an answer that is checked, by the objective


@ENGINES.register("pairs")
class PairEngine(Engine):
    """Its `weights` are the model, which stays on the CPU beside the kernel."""

    is_learned = True
    task: Table

    def __init__(self, weights: Any, settings: Any, task: Table) -> None:
        super().__init__(weights, replace(settings, steps=NO_STEP_LIMIT), task)

    def _tensor(self, rows: Any) -> Any:
        return self.weights.symbols.new_tensor(np.asarray(rows, np.int64).reshape(-1, self.task.rules.cells))

    def attempts(self, rows: Sequence[Grids], request: Request) -> Iterator[Attempt]:
        """With neither budget, a question gets `DEFAULT_SECONDS`."""
        model, settings, asked = self.weights, request.settings, self._tensor(rows)
        seconds = request.seconds or (DEFAULT_SECONDS if settings.steps == NO_STEP_LIMIT else None)
        list(replace(settings, steps=1).attempts(model, asked[:1], 0, 1))  # compiling is not on the clock
        for found in settings.attempts(model, asked, request.seed, usable_cores(), seconds):
            yield found._replace(answer=model.as_row(found.answer)[: model.cells])

    def trace(self, question: Grids, settings: Any, seed: int, detail: int, internals: bool) -> Iterator[Moment]:
        return settings.trace(self.weights, self._tensor(question)[0], seed, detail, internals)

    def ties(self, question: Grids, cell: int) -> Array:
        return next(self.weights.landscapes(self._tensor(question))).ties(cell)

    def energies(self, questions: Grids, answers: Grids) -> Array:
        """A symbol that no training answer held costs as much as a firm coupling."""
        places = self.weights.as_places(answers)
        landscapes = self.weights.landscapes(self._tensor(questions))
        strange = ((places < 0) & (answers[:, : places.shape[1]] > 0)).sum(1)
        return np.array([one.energy(row) for one, row in zip(landscapes, places, strict=True)]) + FIRM_WEIGHT * strange

    def _check(self, line: int, landscape: Landscape, words: Sequence[str], task: Table) -> Check:
        numbers = [task.number_of(word) for word in words]
        places = self.weights.as_places([number or 0 for number in numbers])
        if strange := [at for at, number in enumerate(numbers) if number != 0 and places[at] < 0]:
            return task.broken(line, strange, f": no answer has the symbol {words[strange[0]][:30]!r}")
        if len(cells := landscape.at_fault(places, float(self.weights.fault_gain))):
            return task.broken(line, cells)
        if landscape.objective.any():
            settings, fitted = replace(self.settings, steps=_STEPS_TO_BEAT), self.weights.hyperparameters.cpu().numpy()
            rival = search(landscape.graph(), fitted, settings, [0], threading.Event()).answer
            if self.weights.is_beaten(landscape, places, rival):
                return task.broken(line, np.flatnonzero(rival != places), ": a better answer differs there")
        return Check(line, "valid")

    def check(self, rows: Iterable[Row], task: Table) -> Iterator[Check]:
        pairs: list[tuple[Row, list[int] | str]] = []
        for row in rows:
            try:
                if row.fault or row.answer is None:
                    raise DataError(row.fault or "there is no answer to check. Name its column with --answer")
                if len(row.answer) != task.answer_cells:
                    raise DataError(f"the answer has {len(row.answer):,} cells, not {task.answer_cells:,}")
                if not any(row.answer):
                    raise DataError("the answer is empty")
                pairs.append((row, task.encode(row.question, task.question_cells, 0, "question", row.padding)))
            except DataError as error:
                pairs.append((row, str(error)))
        landscapes = self.weights.landscapes(self._tensor([one for _, one in pairs if isinstance(one, list)]))
        for row, question in pairs:
            if isinstance(question, str):
                yield Check(row.line, "invalid", reason=question)
            else:
                yield self._check(row.line, next(landscapes), row.answer or (), task)

    def write_rules(self, form: str) -> str:
        raise ConfigError(
            "This model's couplings depend on the question, so it has no list of rules. See `enso check`."
        )
