"""The page of Sudoku and the other grid puzzles, and the routes that it calls."""

import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from itertools import product
from typing import Annotated, Any, cast

import numpy as np
from flask import Flask, Response, abort, render_template, request
from pydantic import BaseModel, Field

from enso.api import Solver, why_invalid
from enso.engine import DEFAULT_STEPS, NO_STEP_LIMIT
from enso.errors import DataError
from enso.samplers.answers import Floats, Moment
from enso.system.settings import build
from enso.tasks.base import Instance, Record, Task
from enso.tasks.detection import task_named
from enso.tasks.grid import SUDOKU, GridTask, Puzzle, Sudoku
from enso.tasks.sudoku.cells import Entry, spelled
from enso.tasks.sudoku.generator import DIFFICULTIES, Difficulty, generate_one
from enso.tasks.sudoku.reader import read_text
from enso.tasks.sudoku.rules import SYMBOLS, to_text
from enso.tasks.table import TableTask
from enso.web import Frame, Streams, guard
from enso.web.pasting import blocks_in, pasted

_MOST_COLUMNS = 40
AS_TRAINED = "as in training"
# The label of each task that has no fixed board, and its size and density at the easiest level and the hardest.
OTHER_TASKS = {
    "killer": ("Killer Sudoku", (3, 1.0), (6, 1.0)),
    "latin": ("Latin square", (8, 1.8), (20, 1.8)),
    "queens": ("Queens", (8, 0.1), (24, 0.1)),
}
_ABOUT = {
    "killer": "As in Sudoku, and each dashed cage adds up to its number, with no digit twice. Give it as JSON: "
    + task_named("killer").example,
    "latin": "Each row and each column holds every number once. Give the square row by row, with . for a blank.",
    "queens": "One queen in each row, so that no two share a column or a diagonal. Give `queens 8`, and then any "
    "rows of . and Q.",
}
_BLANKS = {"", *"0.-_*?Xx"}
MAX_REQUEST_BYTES = 16 * 1024
_DETAIL = 32
_SIDES = (4, 6, 9, 12, 16, 25)


def _about_a_board(task: Any) -> str:
    side, box = task.rules.digits, task.rules.box
    groups = f"row, column and {box[0]} x {box[1]} box" if box else "group of cells"
    symbols = f"1 to {side}" if side <= 9 else f"1 to 9 and A to {SYMBOLS[side]}"
    return f"Each {groups} holds {symbols} once. Give the {task.rules.cells} cells row by row, with . or 0 for a blank."


def describe_board(instance: Instance) -> Frame:
    one: Any = instance
    sketch = one.sketch(
        one.clues.tolist() if hasattr(one, "clues") else one.answer(np.zeros(len(one.problem().names), bool))
    )
    if sketch.columns > _MOST_COLUMNS:
        raise DataError(f"the page draws at most {_MOST_COLUMNS} columns; use `enso solve`")
    return {name: getattr(sketch, name) for name in ("columns", "labels", "regions", "cages", "notes")}


class _Heat:
    """How far each place's share of the energy lies above the lowest that it has been, from 0 to 100.

    A factor model's shares mostly count a place's candidates. The general model's are 0 where all is right.
    """

    def __init__(self) -> None:
        self._lowest: Any = np.inf

    def __call__(self, shares: Floats | None, counts_from_zero: bool) -> list[int]:
        if shares is None:
            return []
        self._lowest = 0 if counts_from_zero else np.minimum(self._lowest, shares)
        above = np.nan_to_num(shares - self._lowest)
        return (100 * above / (above.max() or 1)).round().astype(int).tolist()


def chain_frames(instance: Instance, moments: Iterator[Moment], advice: str = "") -> Iterator[Frame]:
    """They end with the first answer that obeys the rules."""
    heat, is_board = _Heat(), isinstance(instance, Puzzle)
    for now in moments:
        sketch = instance.sketch(answer := now.answer_to(instance))
        shown = {"beliefs": (100 * now.beliefs).round().astype(int).tolist()} if is_board else {"labels": sketch.labels}
        yield {"step": now.step, "energy": now.energy, "terms": now.terms, **shown} | {
            "clashes": np.flatnonzero(sketch.is_faulty).tolist(),
            "heat": heat(now.by_place(sketch.place_of_candidate), now.group_energies is not None),
        }
        if not any(sketch.is_faulty) and instance.obeys_rules(answer):
            break
    last = {"status": "solved" if instance.obeys_rules(answer) else "unsolved", "step": now.step, "advice": advice}
    yield last | {"grid": instance.line(answer).upper() if is_board else sketch.labels}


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
    alphabet: str | None = None  # of a board that the page holds, whose `puzzle` is then a character for each cell


class _Pasted(_Puzzle):
    part_in: str | None = None  # the board's alphabet, if a few of its cells will do
    at: Annotated[int, Field(ge=0)] = 0  # the cell that it was aimed at
    spliced: str = ""


class _Run(_Puzzle):
    steps: Annotated[int, Field(ge=1)]
    noise: Annotated[float, Field(ge=0, le=3)] = 1.0
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    model: str | None = None


class _Level(_OfTask):
    difficulty: str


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


def _read_board(task: GridTask, text: str, alphabet: str | None) -> Puzzle:
    """Only text that a user gave has its alphabet guessed."""
    if alphabet is not None:
        if (
            len(text) != task.rules.cells
            or not len({*alphabet} - {"."}) == len(alphabet) == task.rules.digits
            or {*text} - {*alphabet, "."}
        ):
            raise DataError("the board does not fit its task")
        entries = [
            Entry(1, spelled(text.translate(str.maketrans("." + alphabet, SYMBOLS[: len(alphabet) + 1])), alphabet))
        ]
    elif len(entries := read_text(text, task.rules.digits)) != 1:
        raise DataError(f"expected one puzzle, and found {len(entries)}")
    if not isinstance(puzzle := task.to_record(entries[0]).instance, Puzzle):
        raise DataError(entries[0].fault)
    return puzzle


def _read_part(task: GridTask, text: str, alphabet: str, at: int) -> dict[int, str] | None:
    """A few cells, or a grid with spaces for its blanks, with "." for a blank. None for other text."""

    def spelled(word: str) -> str | None:
        return word.upper() if word.upper() in {*alphabet} else "." if word in _BLANKS else None

    rules, shown = task.rules, re.sub(r"[\s,;]", "", text).upper()
    if len(shown) > rules.cells // 2 or not set(shown) <= {*alphabet, *_BLANKS}:
        return None
    for side, block in product(_SIDES, blocks_in(text)):
        is_square = [side] * side == list(map(len, block)) or [side**2] == list(map(len, block))
        if is_square and side < rules.digits and set(shown) <= {*alphabet[:side], *_BLANKS} and side**2 != rules.digits:
            raise DataError(f"that is a grid of {side} x {side}. Choose that task first")
    return pasted(text, at, rules.cells, rules.digits, spelled)


def _takes(model: Solver, task: Task) -> bool:
    return model.takes_problems or model.task == task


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


def create_app(
    solver: Solver, model_name: str, hosts: set[str] | None = None, others: dict[str, Solver] | None = None
) -> Flask:
    """With `hosts`, requests under any other name are refused. The page also offers the `others`, by name."""
    app, streams = Flask(__name__), Streams()
    models, tasks = {model_name: solver} | (others or {}), _tasks(solver.task)
    tasks = {key: entry for key, entry in tasks.items() if any(_takes(model, entry[1]) for model in models.values())}
    has_run: set[str] = set()
    levels = [AS_TRAINED] * bool(trained_on(solver)) + list(DIFFICULTIES)
    guard(app, hosts, MAX_REQUEST_BYTES, "puzzle")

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
            about={key: _ABOUT.get(key) or _about_a_board(task) for key, (_, task) in tasks.items()},
            levels=levels,
            level=levels[0] if AS_TRAINED in levels else "hard",
        )

    def described(task: Task, text: str, alphabet: str | None = None) -> dict[str, Any]:
        if not isinstance(task, GridTask):
            instance = _read_instance(task, text)
            return {"puzzle": text, "board": describe_board(instance), "notes": list(instance.notes)}
        puzzle = _read_board(task, text, alphabet)
        return {
            "puzzle": puzzle.line(puzzle.clues.tolist()).upper(),
            "alphabet": puzzle.line(list(range(1, puzzle.side + 1))).upper(),
            "clashes": task.rules.clashing_cells(puzzle.clues.astype(np.uint8)).nonzero()[0].tolist(),
        }

    @app.post("/api/read")
    def read() -> dict[str, Any]:
        """`spliced` is the text box as a paste would leave it."""
        asked = _Pasted.model_validate(request.json)
        task = task_of(asked)[1]
        if (
            asked.part_in
            and isinstance(task, GridTask)
            and (part := _read_part(task, asked.puzzle, asked.part_in, asked.at))
        ):
            return {"part": part}
        try:
            return described(task, asked.puzzle, asked.alphabet) | {"text": asked.puzzle}
        except DataError:
            with suppress(DataError):
                return described(task, asked.spliced) | {"text": asked.spliced}
            raise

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
        if isinstance(task, GridTask):
            model, instance = model.for_task(task), cast(Instance, _read_board(task, asked.puzzle, asked.alphabet))
            if fault := why_invalid(Record(1, instance)):
                if clashes := described(task, asked.puzzle, asked.alphabet)["clashes"]:
                    return {"error": f"Check the puzzle: {fault}.", "clashes": clashes}, 422
                raise DataError(fault)
        else:
            describe_board(instance := _read_instance(task, asked.puzzle))  # which refuses one too large to draw
            if (first := next(model.solve_records([Record(1, instance)], model.request(steps=1)))).impossible:
                raise DataError(first.reason)
        moments = model.trace(instance, steps=asked.steps, seed=asked.seed, noise=asked.noise, detail=_DETAIL)
        advice = (
            "Try again, or raise the budget."
            if asked.steps < _most_steps(model)
            else "Try again, or try another model."
        )

        def noted() -> Iterator[Frame]:
            for frame in chain_frames(instance, moments, _why_hard(instance, model) or advice):
                has_run.update([name] * bool(frame["step"]))
                yield frame

        return streams.send(noted())

    return app
