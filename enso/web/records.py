"""The page of a model that learned from records, and the routes that it calls."""

import json
from typing import Annotated, Any

from flask import Flask, Response, request
from pydantic import BaseModel, Field

from enso.api import Solver
from enso.errors import DataError
from enso.files.cells import HIDDEN, symbol
from enso.files.records import RecordRow, token, tokens
from enso.tasks.table import Check
from enso.web import Frame, Streams, guard
from enso.web.learned import MAX_REQUEST_BYTES, LearnedPage
from enso.web.pasting import pasted

_MOST_CELLS, _MOST_SECONDS = 2500, 10.0
_Side = Annotated[int, Field(ge=1, le=_MOST_CELLS)]


class _Asked(BaseModel):
    question: dict[str, Any] | None = None  # each field in tokens
    answer: list[str] = []
    text: str | None = None  # that was pasted `into` a field, or into the answer
    into: str | None = None
    at: Annotated[int, Field(ge=0)] | None = None  # the cell that it was aimed at
    size: tuple[_Side, _Side] | None = None
    rule: Annotated[int, Field(ge=0)] = 0
    steps: Annotated[int, Field(ge=1)] = 1
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


def _with_numbers(value: Any) -> Any:
    """As a user's checker would get it."""
    if isinstance(value, dict | list):
        return (
            {key: _with_numbers(one) for key, one in value.items()}
            if isinstance(value, dict)
            else list(map(_with_numbers, value))
        )
    return (
        int(value)
        if isinstance(value, str)
        and value.isascii()
        and value.isdigit()
        and len(value) < 10
        and value == str(int(value))
        else value
    )


def _flat(answer: Any) -> list[str]:
    return [word for row in tokens(answer) for word in (row if isinstance(row, list) else [row])]


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def create_records_app(model: Solver, name: str, hosts: set[str] | None = None) -> Flask:
    app, streams, task = Flask(__name__), Streams(), model.table
    engine: Any = model.engine
    guard(app, hosts, MAX_REQUEST_BYTES, "record")

    def question_of(fields: Any) -> Any:
        one = task.instance(RecordRow(1, _with_numbers(fields or {})))
        if one.shape[0] * one.shape[1] > _MOST_CELLS:
            raise DataError(f"the page draws at most {_MOST_CELLS:,} cells; use `enso solve`")
        return one

    def check_words(one: Any, words: list[str]) -> Check:
        return next(engine.check([one.row._replace(answer=one.shaped(words))], task))

    def with_a_paste(body: _Asked, text: str) -> tuple[Any, list[str]]:
        """A whole record replaces the question. Other text goes where it was aimed."""
        one, value = question_of(body.question), _json_or_text(text)
        if (
            text.lstrip().startswith("{")
            or (body.into is None and body.at is None)
            or (task.axis[0] and len(text.strip().splitlines()) > 1 and body.into is None)
        ):
            row = next(iter(task.reader().read(text)), RecordRow(1, fault="there is no record in it"))
            if row.fault:
                raise DataError(row.fault)
            new = question_of(task.fields_in(row.question))
            return new, _flat(row.answer) if row.answer and len(new.places(row.answer)[0]) else []
        if body.into is not None and (body.at is None or isinstance(value, list)):
            return question_of(one.fields | {body.into: value}), []
        if body.into is None:
            spellings = {word.casefold(): word for word in one.words} | {word: word for word in one.words}
            spellings = dict.fromkeys(HIDDEN, "") | spellings
            cells, columns = len(one.cell_names), one.shape[1] * (one.shape[0] > 1)
            text = (
                "\n".join(
                    "\t".join(map(token, row))
                    for row in (value if one.shape[0] > 1 and all(isinstance(row, list) for row in value) else [value])
                )
                if isinstance(value, list)
                else text
            )
            words = pasted(
                text,
                body.at or 0,
                cells,
                columns,
                lambda word: spellings.get(symbol(word), spellings.get(word.casefold())),
            )
            return one, [words.get(at, old) for at, old in enumerate((body.answer + [""] * cells)[:cells])]
        field: Any = next((field for field in engine.describe(one)["fields"] if field["name"] == body.into), None)
        if not field or field["side"] == "text":
            raise DataError(f"{body.into[:30]} has no cells")
        rows, columns = one.fields[body.into], field.get("columns", 0)
        old = [word for row in rows for word in row] if columns else rows
        longest = max(2, *(len(token(word)) + 1 for word in old)) if columns else 64
        words = pasted(
            text,
            body.at or 0,
            len(old),
            columns,
            lambda word: None if len(word) > longest or (columns and " " in word) else word or field["blank"],
        )
        new = [
            (words[at].split() if isinstance(word, list) else words[at]) if at in words else word
            for at, word in enumerate(old)
        ]
        return question_of(
            one.fields | {body.into: [new[at : at + columns] for at in range(0, len(new), columns)] if columns else new}
        ), body.answer

    def asked() -> tuple[_Asked, Any]:
        return (body := _Asked.model_validate(request.json)), question_of(body.question)

    shared = LearnedPage(model, lambda _, answer: _flat(answer), check_words, _MOST_SECONDS)

    @app.get("/")
    def page() -> str:
        return shared.render(
            "records.html", name, engine.describe(question_of(engine.resized({}))), engine.weights.lines()
        )

    @app.post("/api/lay")
    def lay() -> Frame:
        body = _Asked.model_validate(request.json)
        if body.size and body.size[0] * body.size[1] > _MOST_CELLS:
            raise DataError(f"the page draws at most {_MOST_CELLS:,} cells; use `enso solve`")
        if body.text is not None:
            one, words = with_a_paste(body, body.text)
        else:
            one, words = question_of(engine.resized(task.fields_in(body.question or {}), body.size)), []
        return engine.describe(one) | {"answer": words}

    @app.post("/api/solve")
    def solve() -> Response:
        body, one = asked()
        return streams.send(shared.frames(one, body.steps, body.seed))

    @app.post("/api/check")
    def check() -> Frame:
        body, one = asked()
        return shared.checked(one, body.answer)

    @app.post("/api/another")
    def another() -> Frame:
        body, one = asked()
        return shared.another(one, body.answer, body.seed)

    @app.post("/api/where")
    def where() -> Frame:
        body, one = asked()
        return dict(zip(("applies", "example"), engine.where(one, body.rule), strict=True))

    return app
