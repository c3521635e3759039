"""Solves, checks and scores a user's pairs by a learned energy."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from enso.engine import ENGINES, NO_STEP_LIMIT, Engine, Request, Result
from enso.errors import ConfigError, DataError
from enso.files.layout import Row
from enso.methods.relations.pairs.faults import Names, broken_rules, without_sums
from enso.methods.relations.pairs.landscape import FIRM_WEIGHT, Landscape
from enso.methods.relations.pairs.search import search
from enso.samplers.answers import Moment
from enso.samplers.race import Attempt, Deadline
from enso.system.machine import usable_cores
from enso.tasks.problem import Array
from enso.tasks.sudoku.rules import Grids
from enso.tasks.table import Check, Question, Table, cell_names
from enso.wording import counted

DEFAULT_SECONDS = 1.0
_FOR_A_PROOF = 0.25  # of the seconds, after a search that failed. A budget in steps has no clock, and gets none
_STEPS_TO_BEAT = 256  # an answer that is checked, by the objective


@ENGINES.register("pairs")
class PairEngine(Engine):
    """Its `weights` are the model, which stays on the CPU beside the kernel."""

    is_learned = True
    task: Table

    def __init__(self, weights: Any, settings: Any, task: Table) -> None:
        super().__init__(weights, replace(settings, steps=NO_STEP_LIMIT), task)

    @cached_property
    def _names(self) -> Names:
        return Names(self.task.cell_names, self.task.words(self.weights.symbols.tolist()))

    def _tensor(self, rows: Any) -> Any:
        return self.weights.symbols.new_tensor(np.asarray(rows, np.int64).reshape(-1, self.task.rules.cells))

    def _landscape(self, question: Grids) -> Landscape:
        return next(self.weights.landscapes(self._tensor(question)))

    def attempts(self, rows: Sequence[Grids], request: Request) -> Iterator[Attempt]:
        """With neither budget, a question gets `DEFAULT_SECONDS`."""
        model, settings, asked = self.weights, request.settings, self._tensor(rows)
        seconds = request.seconds or (DEFAULT_SECONDS if settings.steps == NO_STEP_LIMIT else None)
        list(replace(settings, steps=1).attempts(model, asked[:1], 0, 1))  # compiling is not on the clock
        for found in settings.attempts(model, asked, request.seed, usable_cores(), seconds):
            yield found._replace(answer=model.as_row(found.answer)[: model.cells])

    def _is_padding(self, landscape: Landscape) -> Array:  # -> [C]
        """The cells in which no label holds any symbol, where rows are padded."""
        return np.asarray((landscape.firm.own > 0).all(1) & bool(self.task.padding))

    def _why_unseen(self, question: Sequence[int] | Grids) -> str:
        for cell in self.weights.unseen_cells(np.asarray(question))[:1]:
            name = (cell_names(self.task.question_fields) or [f"cell {cell + 1}"] * (cell + 1))[cell]
            (word,) = self.task.words([question[cell]])
            return f"the question is outside what was seen: in training, {name} never held {word!r}"
        return ""

    def why_refused(self, question: Grids, answer: Sequence[int]) -> str:
        landscape = self._landscape(question)
        places = np.where(self._is_padding(landscape), -1, self.weights.as_places(answer))
        rule = next(broken_rules(landscape, places, self._names), "")
        return self._why_unseen(question) or f"the best answer breaks a learned rule: {rule}" * bool(rule)

    def _judged(self, one: Question, found: Attempt, request: Request) -> Result:
        """With no checker, an answer stands if it fits the rules and they are known to apply."""
        from enso.methods.general.engine import is_impossible

        result = super()._judged(one, found, request)
        if one.is_checked or (found.fits and not self._why_unseen(one.clues)):
            return result
        if not (why := self.why_refused(one.clues, result.answer)):
            return result
        result = replace(result, status="unsolved", solution=None, solved_by=None, reason=why)
        if self._why_unseen(one.clues) or self.task.padding:
            return result
        is_timed, seconds = request.settings.steps == NO_STEP_LIMIT, request.seconds or DEFAULT_SECONDS
        if is_timed and is_impossible(
            partial(without_sums, self._landscape(one.clues).graph()), _FOR_A_PROOF * seconds
        ):
            return replace(result, impossible=True, reason=f"no answer fits the learned rules; {why}")
        return replace(result, reason=f"after {counted(found.steps, 'step')}, {why}")

    def trace(self, question: Grids, settings: Any, seed: int, detail: int, internals: bool) -> Iterator[Moment]:
        return settings.trace(self.weights, self._tensor(question)[0], seed, detail, internals)

    def ties(self, question: Grids, cell: int) -> Array:
        return self._landscape(question).ties(cell)

    def energies(self, questions: Grids, answers: Grids) -> Array:
        """A symbol that no training answer held costs as much as a firm coupling."""
        places = self.weights.as_places(answers)
        landscapes = self.weights.landscapes(self._tensor(questions))
        strange = ((places < 0) & (answers[:, : places.shape[1]] > 0)).sum(1)
        return np.array([one.energy(row) for one, row in zip(landscapes, places, strict=True)]) + FIRM_WEIGHT * strange

    def _best(self, landscape: Landscape, steps: int, seconds: float | None = None) -> Array:  # -> [C]
        settings, fitted = replace(self.settings, steps=steps), self.weights.hyperparameters.cpu().numpy()
        return search(landscape.graph(), fitted, settings, [0], Deadline(seconds)).answer

    def _check(self, line: int, landscape: Landscape, words: Sequence[str], task: Table) -> Check:
        numbers = [task.number_of(word) for word in words]
        places = self.weights.as_places([number or 0 for number in numbers])
        if strange := [at for at, number in enumerate(numbers) if number != 0 and places[at] < 0]:
            return task.broken(line, strange, f": no answer has the symbol {words[strange[0]][:30]!r}")
        is_hidden = (places < 0) & ~self._is_padding(landscape) & [word not in task.padding for word in words]
        if is_hidden.any() and not landscape.firm_energy(places):
            places = np.where(is_hidden, self._best(landscape.keeping(places), NO_STEP_LIMIT, DEFAULT_SECONDS), places)
            if rule := next(broken_rules(landscape, places, self._names), ""):
                return task.broken(line, np.flatnonzero(is_hidden), f": no completion was found that fits; {rule}")
        if len(cells := landscape.at_fault(places, float(self.weights.fault_gain))):
            rule = next(
                broken_rules(landscape, places, self._names), "no rule is broken, but another value is far likelier"
            )
            return task.broken(line, cells, f": {rule}")
        if landscape.objective.any() and self.weights.is_beaten(
            landscape, places, rival := self._best(landscape, _STEPS_TO_BEAT)
        ):
            return task.broken(line, np.flatnonzero(rival != places), ": a better answer differs there")
        return Check(line, "valid")

    def check(self, rows: Iterable[Row], task: Table) -> Iterator[Check]:
        pairs: list[tuple[Row, list[int] | Check]] = []
        for row in rows:
            try:
                if row.fault or row.answer is None:
                    raise DataError(row.fault or "there is no answer to check. Name its column with --answer")
                if len(row.answer) != task.answer_cells:
                    raise DataError(f"the answer has {len(row.answer):,} cells, not {task.answer_cells:,}")
                if not any(row.answer):
                    raise DataError("the answer is empty")
                why = self._why_unseen(
                    asked := task.encode(row.question, task.question_cells, 0, "question", row.padding)
                )
                pairs.append((row, Check(row.line, "unknown", reason=why) if why else asked))
            except DataError as error:
                pairs.append((row, Check(row.line, "invalid", reason=str(error))))
        landscapes = self.weights.landscapes(self._tensor([one for _, one in pairs if isinstance(one, list)]))
        for row, one in pairs:
            yield one if isinstance(one, Check) else self._check(row.line, next(landscapes), row.answer or (), task)

    def write_rules(self, form: str) -> str:
        raise ConfigError(
            "This model's couplings depend on the question, so it has no list of rules. See `enso check`."
        )
