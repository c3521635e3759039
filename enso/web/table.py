"""The page of a model that was trained on a user's table, and the routes that it calls."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from flask import Flask, Response, request
from pydantic import BaseModel, Field

from enso.api import Solver
from enso.errors import ConfigError, DataError, require
from enso.files.layout import Row
from enso.tasks.table import Check, Question, Table, cell_names, drawn_parts
from enso.web import Frame, Streams, guard
from enso.web.learned import MAX_REQUEST_BYTES, LearnedPage
from enso.web.pasting import pasted

_MOST_RULE_LINES = 200


class _Pasted(BaseModel, strict=True):
    text: str
    into: Literal["question", "answer"] = "question"
    at: Annotated[int, Field(ge=0)] = 0


class _Asked(BaseModel, strict=True):
    question: list[str]
    answer: list[str] = []
    cell: Annotated[int, Field(ge=0)] = 0
    steps: Annotated[int, Field(ge=1)] = 1
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


def _parts(task: Table, cells: int) -> list[dict[str, Any]]:
    """How a row is drawn: as grids of the answer's shape where it fills them, and else as cells with captions."""
    parts = drawn_parts(cells, task.answer_cells, task.drawn_columns)
    return [dict(zip(("first", "count", "columns"), one, strict=True)) for one in parts]


def _rule_lines(model: Solver) -> str:
    try:
        lines = model.engine.write_rules("text").splitlines()
    except ConfigError:
        return ""
    return "\n".join(lines[:_MOST_RULE_LINES] + ["`enso rules` writes the rest."] * (len(lines) > _MOST_RULE_LINES))


def _question_of(task: Table, row: Row) -> Question:
    (record,) = task.records([row])
    if not isinstance(record.instance, Question):
        raise DataError(record.fault)
    return record.instance


def _read(task: Table, paste: _Pasted) -> dict[str, dict[int, str]]:
    """The words for the part that was aimed at, or those of a whole row as a file would have it."""

    def spelled(word: str) -> str | None:
        number = task.number_of(word)
        return None if number is None else task.symbols[number - 1] * bool(number)

    cells = task.answer_cells if paste.into == "answer" else task.question_cells
    grids = all(part["columns"] for part in _parts(task, cells))
    with suppress(DataError):
        return {paste.into: pasted(paste.text, paste.at, cells, task.drawn_columns * grids, spelled)}
    if len(rows := list(task.reader().read(paste.text))) != 1:
        raise DataError(f"those {len(rows)} lines are neither one row nor cells that fit from here")
    clues = _question_of(task, rows[0]).clues[: task.question_cells]
    words = dict(enumerate(word * bool(clue) for word, clue in zip(task.words(clues), clues.tolist(), strict=True)))
    has_answer = task.has_questions and len(rows[0].answer or ()) == task.answer_cells
    if paste.into == "answer" and task.has_questions and not has_answer:
        raise DataError("that is a question, so paste it into the Question")
    return {"question": words, "answer": dict(enumerate(rows[0].answer or ())) if has_answer else {}}


def create_table_app(model: Solver, name: str, hosts: set[str] | None = None, blank: str | None = None) -> Flask:
    app, streams, task = Flask(__name__), Streams(), model.table.with_blank(blank)
    guard(app, hosts, MAX_REQUEST_BYTES, "row")

    def check_words(one: Question, words: list[str]) -> Check:
        asked = task.words(one.clues[: task.question_cells])
        return next(model.engine.check([Row(1, asked, words) if task.has_questions else Row(1, words)], task))

    def asked() -> tuple[_Asked, Question]:
        return (body := _Asked.model_validate(request.json)), _question_of(task, Row(1, body.question))

    shared = LearnedPage(model, lambda _, answer: task.words(answer[: task.answer_cells]), check_words)

    @app.get("/")
    def page() -> str:
        names = {"names": task.names or cell_names(task.answer_fields), "askedNames": cell_names(task.question_fields)}
        about = names | {"symbols": task.symbols, "blank": task.words([0])[0]}
        about |= {"question": _parts(task, task.question_cells), "answer": _parts(task, task.answer_cells)}
        about |= {"hasQuestions": task.has_questions, "isLearned": model.engine.is_learned}
        return shared.render("table.html", name, about, _rule_lines(model))

    @app.post("/api/read")
    def read() -> dict[str, Any]:
        return _read(task, _Pasted.model_validate(request.json))

    @app.post("/api/solve")
    def solve() -> Response:
        body, one = asked()
        return streams.send(shared.frames(one, body.steps, body.seed))

    @app.post("/api/check")
    def check() -> Frame:
        body, one = asked()
        return shared.checked(one, body.answer or body.question * (not task.has_questions))

    @app.post("/api/another")
    def another() -> Frame:
        body, one = asked()
        return shared.another(one, body.answer, body.seed)

    @app.post("/api/ties")
    def ties() -> dict[str, Any]:
        body, one = asked()
        require(body.cell < task.answer_cells, "There is no such cell.")
        return {"ties": model.engine.ties(one.clues, body.cell).round(2).tolist()}

    return app
