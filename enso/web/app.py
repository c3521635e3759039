"""The demo page, and the routes that it calls."""

import json
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Annotated, Any
from urllib.parse import urlsplit

import numpy as np
from flask import Flask, Response, abort, render_template, request
from pydantic import BaseModel, Field, ValidationError
from werkzeug.exceptions import HTTPException

from enso.api import Solver, why_invalid
from enso.engine import DEFAULT_STEPS, NO_STEP_LIMIT
from enso.errors import DataError, EnsoError, require
from enso.system.settings import build
from enso.tasks.base import Instance, Task
from enso.tasks.detection import task_named
from enso.tasks.grid import SUDOKU, GridTask, Sudoku
from enso.tasks.sudoku.generator import DIFFICULTIES, Difficulty, generate_one
from enso.tasks.sudoku.reader import read_text
from enso.tasks.sudoku.rules import from_text, to_text
from enso.tasks.table import Table, TableTask
from enso.web.frames import Frame, chain_frames, describe_board

AS_TRAINED = "as in training"
# The label of each task that has no fixed board, and its size and density at the easiest level and the hardest.
OTHER_TASKS = {
    "killer": ("Killer Sudoku", (3, 1.0), (6, 1.0)),
    "latin": ("Latin square", (8, 1.8), (20, 1.8)),
    "queens": ("Queens", (8, 0.1), (24, 0.1)),
}
MAX_REQUEST_BYTES = 16 * 1024
_MOST_CHAINS_AT_ONCE = 4
_FRAME_SECONDS = 0.03  # the chain waits for the eye
_DETAIL = 32
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"
_SIDES = (4, 6, 9, 12, 16, 25)


def trained_on(model: Solver) -> Difficulty | None:
    """The largest part of a run's generated puzzles. Kaggle's are easy ones, and so are most files'."""
    data, task = model.engine.trained_on, model.task
    if not data or model.takes_problems or not isinstance(task, GridTask) or task.rules.digits > 9:
        return None
    parts = [part for part in (data.get("mix") or {}).values() if part]
    if not parts:
        return DIFFICULTIES["easy"].scaled_to(task.rules)
    largest = max(parts, key=lambda part: part.get("count", 0))
    own = {field.name: largest[field.name] for field in fields(Difficulty) if field.name in largest}
    return build(Difficulty, own, "data.mix").scaled_to(task.rules)


def draw(key: str, task: Task, level: str, served: Solver) -> str:
    require(not isinstance(task, Table), "This table has no generator. Paste a row.")
    if level == AS_TRAINED and task == served.task and (difficulty := trained_on(served)):
        return to_text(generate_one(difficulty, secrets.randbits(32), 0, served.task.rules).puzzle)
    level = "easy" if level == AS_TRAINED else level
    random, share = np.random.default_rng(), list(DIFFICULTIES).index(level) / (len(DIFFICULTIES) - 1)
    if not isinstance(task, GridTask):
        _, (smallest, density), (largest, _) = OTHER_TASKS[key]
        return task.generate(random, round(smallest + share * (largest - smallest)), density)[0].source()
    if task.rules.digits > 9 and task.rules.box:  # proving a large one unique is slow
        puzzle: Any = task.generate(random, 0, 0.65 - 0.2 * share)[0]
        return to_text(puzzle.clues)
    mined = DIFFICULTIES[level] if task == SUDOKU or not DIFFICULTIES[level].min_nodes else DIFFICULTIES["minimal"]
    return to_text(generate_one(mined.scaled_to(task.rules), secrets.randbits(32), 0, task.rules).puzzle)


class _OfTask(BaseModel, strict=True):
    task: str | None = None


class _Puzzle(_OfTask):
    puzzle: str


class _Run(_Puzzle):
    steps: Annotated[int, Field(ge=1)]
    noise: Annotated[float, Field(ge=0, le=3)] = 1.0
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    model: str | None = None


class _Level(_OfTask):
    difficulty: str


def _paced(frames: Iterator[Frame], on_step: Callable[[], None]) -> Iterator[str]:
    """One JSON object a line. When the page hangs up, the chain stops."""
    for frame in frames:
        if frame["step"]:
            on_step()
        yield json.dumps(frame) + "\n"
        time.sleep(_FRAME_SECONDS)


def _tasks(own: TableTask) -> dict[str, tuple[str, Task]]:
    """By key, a label and the task. The first is the served model's own."""
    tasks: dict[str, tuple[str, Task]] = {f"sudoku{n}": (f"Sudoku {n} x {n}", Sudoku.of_side(n)) for n in _SIDES}
    tasks |= {name: (label, task_named(name)) for name, (label, *_) in OTHER_TASKS.items()}
    first = next((key for key, (_, task) in tasks.items() if task == own), "own")
    return {first: tasks.get(first, (f"{own.spec['name']} of {own.rules.cells} cells", own))} | tasks


def _read_instance(task: Task, text: str) -> Instance:
    if len(records := list(task.read(text))) != 1:
        raise DataError(f"expected one puzzle, and found {len(records)}")
    if records[0].instance is None:
        raise DataError(records[0].fault)
    return records[0].instance


def _read_board(task: GridTask, text: str, has_one_solution: bool = False) -> Any:
    if len(entries := read_text(text, task.rules.digits)) != 1:
        raise DataError(f"expected one puzzle, and found {len(entries)}")
    if fault := why_invalid(task.to_record(entries[0])) if has_one_solution else entries[0].fault:
        raise DataError(fault)
    return from_text(entries[0].puzzle)


def _takes(model: Solver, task: Task) -> bool:
    return (model.takes_problems and not isinstance(task, Table)) or model.task == task


def _most_steps(model: Solver) -> int:
    return (
        DEFAULT_STEPS
        if model.engine.settings.steps == NO_STEP_LIMIT or model.takes_problems
        else max(1024, model.engine.settings.steps)
    )


def _why_hard(puzzle: Any, model: Solver) -> str:
    if (difficulty := trained_on(model)) and (clues := np.count_nonzero(puzzle.clues)) < difficulty.min_clues:
        return f"This puzzle has {clues} clues, and the model was trained on {difficulty.min_clues} or more."
    return ""


def _empty_board(task: Task) -> Frame | None:
    """Only a fixed board can be typed into."""
    if not isinstance(task, GridTask):
        return None
    return describe_board(task.instance(np.zeros(task.rules.cells, np.uint8))) | {"groups": task.rules.groups.tolist()}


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


def create_app(
    solver: Solver, model_name: str, hosts: set[str] | None = None, others: dict[str, Solver] | None = None
) -> Flask:
    """With `hosts`, requests under any other name are refused. The page also offers the `others`, by name."""
    app, slots = Flask(__name__), threading.BoundedSemaphore(_MOST_CHAINS_AT_ONCE)
    models, tasks = {model_name: solver} | (others or {}), _tasks(solver.task)
    tasks = {key: entry for key, entry in tasks.items() if any(_takes(model, entry[1]) for model in models.values())}
    has_run: set[str] = set()
    levels = [AS_TRAINED] * bool(trained_on(solver)) + list(DIFFICULTIES)
    _guard(app, hosts)

    def task_of(asked: _OfTask) -> tuple[str, Task]:
        if (key := asked.task or next(iter(tasks))) not in tasks:
            abort(400, f"Choose a task from: {', '.join(tasks)}.")
        return key, tasks[key][1]

    @app.get("/")
    def page() -> str:
        offered = [
            {
                "name": name,
                "tasks": [key for key, (_, task) in tasks.items() if _takes(model, task)],
                "steps": min(65536, model.engine.settings.steps),
                "mostSteps": _most_steps(model),
                "isReady": name in has_run or not model.engine.is_compiled,
            }
            for name, model in models.items()
        ]
        boards = {key: _empty_board(task) for key, (_, task) in tasks.items()}
        return render_template(
            "index.html",
            models=offered,
            tasks=tasks,
            boards=boards,
            levels=levels,
            level=levels[0] if AS_TRAINED in levels else "hard",
        )

    def described(task: Task, text: str) -> dict[str, Any]:
        if not isinstance(task, GridTask):
            instance = _read_instance(task, text)
            return {"puzzle": text, "board": describe_board(instance), "notes": list(instance.notes)}
        puzzle = _read_board(task, text)
        return {"puzzle": to_text(puzzle), "clashes": task.rules.clashing_cells(puzzle).nonzero()[0].tolist()}

    @app.post("/api/read")
    def read() -> dict[str, Any]:
        asked = _Puzzle.model_validate(request.json)
        return described(task_of(asked)[1], asked.puzzle)

    @app.post("/api/generate")
    def generate() -> dict[str, Any]:
        if (asked := _Level.model_validate(request.json)).difficulty not in levels:
            abort(400, f"Choose a difficulty from: {', '.join(levels)}.")
        key, task = task_of(asked)
        return described(task, draw(key, task, asked.difficulty, solver))

    @app.post("/api/solve")
    def solve() -> Response | tuple[dict[str, Any], int]:
        asked = _Run.model_validate(request.json)
        (_, task), name = task_of(asked), asked.model or model_name
        if name not in models or not _takes(model := models[name], task):
            abort(400, "That model does not take this task.")
        if asked.steps > _most_steps(model):
            abort(400, f"The step budget is at most {_most_steps(model):,}.")
        board = described(task, asked.puzzle)
        if not isinstance(task, GridTask):
            instance = _read_instance(task, asked.puzzle)
        elif board["clashes"]:
            clash = task.rules.describe_clash(from_text(board["puzzle"]))
            return {"error": f"Check the puzzle: {clash}.", "clashes": board["clashes"]}, 422
        else:
            model = model.for_task(task)
            instance = task.instance(_read_board(task, asked.puzzle, has_one_solution=True))
        moments = model.trace(instance, steps=asked.steps, seed=asked.seed, noise=asked.noise, detail=_DETAIL)
        frames = chain_frames(instance, moments, _why_hard(instance, model))
        if not slots.acquire(timeout=1):
            abort(429, "Too many chains are running. Stop one, and try again.")
        response = Response(_paced(frames, lambda: has_run.add(name)), mimetype="application/x-ndjson")
        response.call_on_close(slots.release)
        return response

    return app
