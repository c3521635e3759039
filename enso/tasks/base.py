"""What a family of problems provides: its reader, its checker, its generator and its picture."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from enso.errors import ConfigError
from enso.system.registry import Registry
from enso.tasks.problem import Array, Flags, Problem

Answer = Any  # in a family's own terms: a grid, truth values, colours


@dataclass(frozen=True)
class Sketch:
    """Labelled places: a grid of `columns`, or with no columns, a ring. An empty list means none."""

    columns: int
    labels: Sequence[str]
    is_given: Sequence[bool] = ()
    is_faulty: Sequence[bool] = ()
    regions: Sequence[int] | None = None  # a heavy line parts places of different regions
    cages: Sequence[int] = ()  # a light line surrounds each cage; 0 is none
    notes: dict[int, str] = field(default_factory=dict)  # small, in a place's corner
    hues: Sequence[int] = ()  # 0 is none
    edges: Sequence[tuple[int, int]] = ()
    place_of_candidate: NDArray[np.int64] | None = None  # for the first candidates, if each has one place
    joins: Sequence[Sequence[bool]] = ()  # whether a line leaves a place upwards, and on each side clockwise
    margins: dict[tuple[float, float], str] = field(default_factory=dict)  # clues outside or between the places


class Instance:
    """One problem of a family."""

    is_checked = True  # whether `obeys_rules` can tell
    right_answer = "valid answer"  # what messages call one
    is_learned = False  # whether its rules were learned from examples
    has_factors = False  # whether its problem may have sums or tables
    notes: Sequence[str] = ()  # on what its reader left out of the file

    def why_invalid(self) -> str:
        """Why it is not worth a search, if that shows at a glance."""
        return ""

    def why_unsolvable(self) -> str:
        """Why no answer can be right, though the best one is still worth a search."""
        return ""

    def problem(self) -> Problem:
        raise NotImplementedError

    def answer(self, is_chosen: Flags) -> Answer:
        """What a choice among the candidates of `problem()` means, as plain lists."""
        raise NotImplementedError

    def obeys_rules(self, answer: Answer) -> bool:
        """By the family's own rules, with no use of the encoding."""
        raise NotImplementedError

    def answer_in(self, grid: Array) -> Answer:  # [C]
        """What each cell's symbol, from 1, means."""
        return grid.tolist()

    def solution(self, answer: Answer) -> Any:
        """As a `Result` has it."""
        return self.line(answer)

    def line(self, answer: Answer) -> str:
        return " ".join(map(str, answer))

    def text(self, answer: Answer) -> str:
        return self.line(answer)

    def report(self, answer: Answer, solved: bool, remark: str) -> str:
        """As the family's own solvers would print it."""
        return f"# {remark}\n{self.text(answer)}"

    def cost(self, problem: Problem, is_chosen: Flags) -> float:
        """By its objective, as the family would state it."""
        return problem.cost(is_chosen)

    def name_group(self, problem: Problem, group: int) -> str | None:
        """A group of `problem()` in the family's terms, if it has any for that."""
        return None

    def report_impossible(self, remark: str) -> str:
        return f"# {remark}"

    def source(self) -> str:
        """The instance as its task's reader takes it."""
        raise ConfigError("This task cannot be written.")

    def sketch(self, answer: Answer) -> "Sketch":
        raise ConfigError("This task has no picture.")


class Record(NamedTuple):
    """What one record of a file became: an instance, or the reason why not."""

    line: int
    instance: Instance | None = None
    fault: str = ""


@dataclass(frozen=True)
class Task:
    """Its fields are plain values, which travel with data and checkpoints."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    example: ClassVar[str] = ""  # a layout that it reads, for a user whose file is in another

    @property
    def spec(self) -> dict[str, Any]:
        values = {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}
        return {"name": next(name for name, kind in TASKS.items() if kind is type(self)), **values}

    @classmethod
    def recognises(cls, text: str) -> bool:
        """Whether the start of a file is plainly this family's."""
        return False

    def read(self, text: str) -> Iterator[Record]:
        """Raises `DataError`, with the line and the cause, if the whole is unreadable."""
        raise ConfigError("This task reads no files.")

    def scores(self, answers: Array, questions: Array, labels: Array) -> dict[str, Any]:
        """For a batch, the values whose means are `puzzle_acc`, `cell_acc` and any other figure."""
        raise NotImplementedError

    def generate(self, random: np.random.Generator, size: int, density: float) -> tuple[Instance, Flags]:
        """An instance, and one solution of its problem. Each family says what `size` and `density` mean."""
        raise ConfigError("This task has no generator.")


TASKS: Registry[type[Task]] = Registry("task")


def build_task(spec: Mapping[str, Any] | None) -> Task:
    """No spec means 9 x 9 Sudoku."""
    from enso.system.settings import build

    values = dict(spec or {"name": "sudoku"})
    return build(TASKS.find(values.pop("name", None), "task.name"), values, "task")
