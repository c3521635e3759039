"""What the pages of learned models share: the page itself, the frames of a search, and verdicts in words."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from flask import render_template

from enso.api import Solver
from enso.engine import DEFAULT_STEPS, NO_STEP_LIMIT, Result
from enso.errors import DataError, require
from enso.tasks.base import Record
from enso.tasks.table import Check
from enso.web import Frame
from enso.wording import FOUND_BY, PROVED_BEST, counted

_DETAIL = 16
MAX_REQUEST_BYTES = 2**20


class LearnedPage:
    """`words(question, answer)` gives an answer's cells as text, and `check(question, words)` judges those."""

    def __init__(
        self,
        model: Solver,
        words: Callable[[Any, Any], list[str]],
        check: Callable[[Any, list[str]], Check],
        seconds: float | None = None,
    ) -> None:
        self.model, self._words, self._check, self._seconds = model, words, check, seconds
        self._steps = model.engine.settings.steps
        self._most_steps = DEFAULT_STEPS if self._steps == NO_STEP_LIMIT else max(1024, self._steps)

    def render(self, template: str, name: str, about: dict[str, Any], rules: Any) -> str:
        model, digest = self.model, hashlib.sha256(repr(about).encode()).hexdigest()[:12]
        facts = {
            "has_questions": model.table.has_questions,
            "is_learned": model.engine.is_learned,
            "warning": model.warning,
        }
        steps = {"steps": min(65536, self._steps), "most_steps": self._most_steps}
        summary = model.engine.verdict.summary if model.engine.verdict else ""
        return render_template(
            template, about=about, name=name, rules=rules, summary=summary, digest=digest, **facts, **steps
        )

    def _said(self, text: str, is_fine: bool, is_sure: bool = True) -> Frame:
        kind = "error" if not is_fine else "solved" if is_sure and not self.model.warning else ""
        return {"said": f"{text} {self.model.warning}".strip(), "kind": kind}

    def _faults(self, check: Check, names: Sequence[int | str]) -> Frame:
        places = {name: at for at, name in enumerate(names)}
        rule = (check.reason or "").removeprefix(Check.broken(0, check.cells).reason or "").lstrip(": ")
        return {"faults": [places[cell] for cell in check.cells], "rule": rule}

    def checked(self, question: Any, words: list[str]) -> Frame:
        if (check := self._check(question, words)).status == "invalid":
            raise DataError(check.reason)
        is_partial = not all(word and word not in "?." for word in words)
        said = {
            "valid": "It can be completed so that it fits what was learned."
            if is_partial and "." not in words
            else "It fits what was learned.",
            "broken": f"It is broken {check.reason}.",
            "unknown": f"It is not known, since {check.reason}.",
        }
        return self._faults(check, question.cell_names) | self._said(said[check.status], bool(check))

    def _outcome(self, one: Any, result: Result, has_faults: bool, steps: int) -> str:
        how = f"in {counted(result.steps, 'step')}" + f", {FOUND_BY.get(result.solved_by or '')}" * (
            result.solved_by in FOUND_BY
        )
        more = {True: " No other answer fits.", False: " Another answer fits too.", None: ""}[result.unique]
        if result.cost is not None:
            proof = PROVED_BEST if result.optimal else "and a better one may exist"
            more += f" Its objective is {result.cost:.12g}, {proof}."
        if result.solved:
            return f"Solved {how}, and checked against the {'learned ' * one.is_learned}rules.{more}"
        if why := one.why_unsolvable():
            return f"Nothing can fit: {why}. This is the best completion."
        if result.status == "answered":
            return f"Answered {how}." + " No learned rule is broken." * self.model.engine.is_learned + more
        if result.impossible or not (has_faults or one.is_checked):
            return f"Unsolved: {result.reason}."
        advice = "Raise the budget." if steps < self._most_steps else "Check the question: it may have no answer."
        state = "at fault" if has_faults else "refused"
        return f"After {counted(result.steps, 'step')}, the best answer is still {state}. {advice}"

    def frames(self, one: Any, steps: int, seed: int) -> Iterator[Frame]:
        """The search as it goes, and then the result that `enso solve` gives for the same budget and seed."""
        require(steps <= self._most_steps, f"The step budget is at most {self._most_steps:,}.")

        def frames() -> Iterator[Frame]:
            for now in self.model.trace(one, steps=steps, seed=seed, detail=_DETAIL):
                paying = [] if now.cell_energies is None else now.cell_energies.nonzero()[0].tolist()
                yield {
                    "step": now.step,
                    "energy": now.energy,
                    "answer": self._words(one, now.answer_to(one)),
                    "faults": paying,
                }
            (result,) = self.model.solve_records([Record(1, one)], self.model.request(steps, seed, self._seconds))
            if result.status == "invalid":
                yield self._said(f"Check the question: {result.reason}.", False)
                return
            words, is_fine = self._words(one, result.answer), result.status != "unsolved"
            check = Check(1, "valid") if is_fine or not self.model.engine.is_learned else self._check(one, words)
            said = self._said(self._outcome(one, result, bool(check.cells), steps), is_fine, result.solved)
            yield {"answer": words, "hasAnother": result.unique is False} | self._faults(check, one.cell_names) | said

        return frames()

    def another(self, one: Any, words: list[str], seed: int) -> Frame:
        other = self.model.engine.another(one.clues, words, seed)
        if other is None:
            return self._said("No other answer was found in time.", False)
        return {"answer": self._words(one, other), "hasAnother": True} | self._said(
            "This answer fits too.", True, False
        )
