"""The page of a model that was trained on a user's table, and the routes that it calls."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

from flask import Flask, Response, render_template, request
from pydantic import BaseModel, Field

from enso.api import Solver
from enso.engine import DEFAULT_STEPS, NO_STEP_LIMIT
from enso.errors import ConfigError, DataError, require
from enso.files.layout import Row
from enso.tasks.base import Record
from enso.tasks.table import Question, Table, cell_names, drawn_parts
from enso.web import Frame, Streams, guard
from enso.wording import counted

_DETAIL, _MOST_RULE_LINES = 16, 200
_MAX_REQUEST_BYTES = 2**20


class _Text(BaseModel, strict=True):
    text: str


class _Asked(BaseModel, strict=True):
    question: list[str]
    answer: list[str] = []
    cell: Annotated[int, Field(ge=0)] = 0
    steps: Annotated[int, Field(ge=1)] = 1
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


def _parts(task: Table, cells: int) -> list[dict[str, Any]]:
    """How a row is drawn: as grids of the answer's shape where it fills them, and else as cells with captions."""
    size, side = task.answer_cells, math.isqrt(task.answer_cells)
    columns = task.columns or side * (side**2 == size and not (task.names or cell_names(task.answer_fields)))
    return [dict(zip(("first", "count", "columns"), one, strict=True)) for one in drawn_parts(cells, size, columns)]


def _rule_lines(model: Solver) -> str:
    try:
        lines = model.engine.write_rules("text").splitlines()
    except ConfigError:
        return ""
    return "\n".join(lines[:_MOST_RULE_LINES] + ["`enso rules` writes the rest."] * (len(lines) > _MOST_RULE_LINES))


def _frames(model: Solver, one: Question, steps: int, seed: int, most_steps: int) -> Iterator[Frame]:
    """The search as it goes, and then the result that `enso solve` gives for the same budget and seed."""
    task, cells = one.task, one.task.answer_cells
    for now in model.trace(one, steps=steps, seed=seed, detail=_DETAIL):
        paying = [] if now.cell_energies is None else now.cell_energies.nonzero()[0].tolist()
        yield {"step": now.step, "energy": now.energy, "answer": task.words(now.grid[:cells]), "faults": paying}
    (result,) = model.solve_records([Record(1, one)], model.request(steps, seed))
    spent, pays = counted(result.steps, "step"), bool(now.terms.get("hard"))
    if result.solved:
        said = f"Solved in {spent}, and checked against the {'learned ' * one.is_learned}rules."
    elif why := one.why_unsolvable():
        said = f"Nothing can fit: {why}. This is the best completion."
    elif result.impossible or (result.status == "unsolved" and not one.is_checked and not pays):
        said = f"Unsolved: {result.reason}."
    elif result.status == "answered":
        said = f"Answered in {spent}." + " No learned rule is broken." * model.engine.is_learned
    else:
        advice = "Raise the budget." if steps < most_steps else "Check the question: it may have no answer."
        said = (
            f"After {spent}, the best answer is still {'at fault' if pays or one.is_learned else 'refused'}. {advice}"
        )
    is_fine = result.status != "unsolved"
    kind = "error" if not is_fine else "solved" if result.solved and not model.warning else ""
    last = {"answer": task.words(result.answer[:cells]), "faults": [] if is_fine else paying}
    yield last | {"said": f"{said} {model.warning}".strip(), "kind": kind}


def create_table_app(model: Solver, name: str, hosts: set[str] | None = None, blank: str | None = None) -> Flask:
    app, streams, task = Flask(__name__), Streams(), model.table.with_blank(blank)
    own_steps = model.engine.settings.steps
    most_steps = DEFAULT_STEPS if own_steps == NO_STEP_LIMIT else max(1024, own_steps)
    guard(app, hosts, _MAX_REQUEST_BYTES, "row")

    def question_of(row: Row) -> Question:
        (record,) = task.records([row])
        if not isinstance(record.instance, Question):
            raise DataError(record.fault)
        return record.instance

    @app.get("/")
    def page() -> str:
        names = {"names": task.names or cell_names(task.answer_fields), "askedNames": cell_names(task.question_fields)}
        table = names | {"symbols": task.symbols, "blank": task.words([0])[0]}
        layout = {"question": _parts(task, task.question_cells), "answer": _parts(task, task.answer_cells)}
        return render_template(
            "table.html",
            table=table | layout | {"hasQuestions": task.has_questions, "isLearned": model.engine.is_learned},
            name=name,
            warning=model.warning,
            summary=model.engine.verdict.summary if model.engine.verdict else "",
            rules=_rule_lines(model),
            steps=min(65536, own_steps),
            most_steps=most_steps,
        )

    @app.post("/api/read")
    def read() -> dict[str, Any]:
        if len(rows := list(task.reader().read(_Text.model_validate(request.json).text))) != 1:
            raise DataError(f"expected one row, and found {len(rows)}")
        clues = question_of(rows[0]).clues[: task.question_cells]
        has_answer = task.has_questions and len(rows[0].answer or ()) == task.answer_cells
        return {
            "question": [word * bool(clue) for word, clue in zip(task.words(clues), clues.tolist(), strict=True)]
        } | {"answer": rows[0].answer if has_answer else None}

    @app.post("/api/solve")
    def solve() -> Response:
        asked = _Asked.model_validate(request.json)
        require(asked.steps <= most_steps, f"The step budget is at most {most_steps:,}.")
        return streams.send(_frames(model, question_of(Row(1, asked.question)), asked.steps, asked.seed, most_steps))

    @app.post("/api/check")
    def check() -> dict[str, Any]:
        asked = _Asked.model_validate(request.json)
        row = Row(1, asked.question, asked.answer) if task.has_questions else Row(1, asked.question)
        require(not task.has_questions or all(asked.answer), "Fill in the whole answer first, or press Solve.")
        (verdict,) = model.engine.check([row], task)
        if verdict.status == "invalid":
            raise DataError(verdict.reason)
        said = "It fits what was learned." if verdict else f"It is broken {verdict.reason}."
        said = f"It is not known, since {verdict.reason}." if verdict.status == "unknown" else said
        kind = "error" if not verdict else "" if model.warning else "solved"
        faults = [list(task.cell_names).index(cell) for cell in verdict.cells]
        return {"faults": faults, "said": f"{said} {model.warning}".strip(), "kind": kind}

    @app.post("/api/ties")
    def ties() -> dict[str, Any]:
        asked = _Asked.model_validate(request.json)
        require(asked.cell < task.answer_cells, "There is no such cell.")
        return {"ties": model.engine.ties(question_of(Row(1, asked.question)).clues, asked.cell).round(2).tolist()}

    return app
