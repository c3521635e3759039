"""The demo page, and the routes that it calls."""

import json
import secrets
import threading
import time
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, render_template, request
from pydantic import BaseModel, Field, ValidationError
from werkzeug.exceptions import HTTPException

from enso.api import Solver, read_one
from enso.errors import DataError, EnsoError
from enso.solvers.trace import Moment
from enso.tasks.sudoku.generator import DIFFICULTIES, generate_one
from enso.tasks.sudoku.rules import CLASSIC, Grids, to_text

MAX_REQUEST_BYTES = 16 * 1024
_MOST_CHAINS_AT_ONCE = 4
_FRAME_SECONDS = 0.03  # the chain waits for the eye
_DETAIL = 32
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"


class _Puzzle(BaseModel, strict=True):
    puzzle: str


class _Run(_Puzzle):
    steps: Annotated[int, Field(ge=1)]
    noise: Annotated[float, Field(ge=0, le=3)] = 1.0
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


class _Level(BaseModel, strict=True):
    difficulty: str


def _frames(puzzle: Grids, moments: Iterator[Moment]) -> Iterator[str]:
    """One JSON object a line. When the page hangs up, the chain stops."""
    for moment in moments:
        clashes = CLASSIC.clashing_cells(moment.grid).nonzero()[0].tolist()
        beliefs = (100 * moment.beliefs).round().astype(int).tolist()
        yield json.dumps({"step": moment.step, "energy": moment.energy, "beliefs": beliefs, "clashes": clashes}) + "\n"
        time.sleep(_FRAME_SECONDS)
    status = "solved" if CLASSIC.is_solution(moment.grid, puzzle) else "unsolved"
    yield json.dumps({"status": status, "step": moment.step, "grid": to_text(moment.grid)}) + "\n"


def _guard(app: Flask, hosts: set[str] | None) -> None:
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES

    @app.before_request
    def refuse_other_names() -> None:
        """Another site could point its own name at this machine, and then read the answers."""
        if hosts and urlsplit(f"//{request.host}").hostname not in {host.strip("[]") for host in hosts}:
            abort(403, "This page answers only to its local address.")

    @app.after_request
    def add_policy(response: Response) -> Response:
        response.headers.update({"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"})
        return response

    @app.errorhandler(HTTPException)
    def explain_refusal(error: HTTPException) -> tuple[dict[str, Any], int]:
        too_long = f"The request is larger than {MAX_REQUEST_BYTES // 1024} KiB. Give one puzzle."
        return {"error": too_long if error.code == 413 else error.description}, error.code or 500

    @app.errorhandler(ValidationError)
    def explain_field(error: ValidationError) -> tuple[dict[str, Any], int]:
        problem = error.errors()[0]
        return {"error": f"{' '.join(map(str, problem['loc'])) or 'request'}: {problem['msg']}."}, 400

    @app.errorhandler(EnsoError)
    def explain_puzzle(error: EnsoError) -> tuple[dict[str, Any], int]:
        return {"error": f"Check the puzzle: {error}." if isinstance(error, DataError) else str(error)}, 422


def create_app(solver: Solver, model_name: str, hosts: set[str] | None = None) -> Flask:
    """With `hosts`, requests under any other name are refused."""
    app, slots = Flask(__name__), threading.BoundedSemaphore(_MOST_CHAINS_AT_ONCE)
    most_steps = max(1024, solver.engine.settings.steps)
    _guard(app, hosts)

    @app.get("/")
    def page() -> str:
        steps = min(65536, solver.engine.settings.steps)
        return render_template("index.html", model=model_name, levels=DIFFICULTIES, steps=steps, most_steps=most_steps)

    @app.post("/api/read")
    def read() -> dict[str, str]:
        return {"puzzle": to_text(read_one(_Puzzle.model_validate(request.json).puzzle, check=False))}

    @app.post("/api/generate")
    def generate() -> dict[str, str]:
        if (level := _Level.model_validate(request.json).difficulty) not in DIFFICULTIES:
            abort(400, f"Choose a difficulty from: {', '.join(DIFFICULTIES)}.")
        return {"puzzle": to_text(generate_one(DIFFICULTIES[level], secrets.randbits(32)).puzzle)}

    @app.post("/api/solve")
    def solve() -> Response:
        asked = _Run.model_validate(request.json)
        if asked.steps > most_steps:
            abort(400, f"The step budget is at most {most_steps:,}.")
        puzzle = read_one(asked.puzzle)
        moments = solver.trace(puzzle, steps=asked.steps, seed=asked.seed, noise=asked.noise, detail=_DETAIL)
        if not slots.acquire(timeout=1):
            abort(429, "Too many chains are running. Stop one, and try again.")
        response = Response(_frames(puzzle, moments), mimetype="application/x-ndjson")
        response.call_on_close(slots.release)
        return response

    return app
