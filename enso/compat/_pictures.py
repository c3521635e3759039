"""The former trajectories and frames of problems, as cases of today's."""

from collections.abc import Iterable, Iterator
from typing import Any

from enso.report.trajectory import Trajectory
from enso.tasks.grid import Puzzle


class ProblemTrajectory(Trajectory):
    def __init__(self, instance: Any, candidates: int, groups: int, moments: list[Any]) -> None:
        super().__init__(instance, moments)
        vars(self).update(candidates=candidates, groups=groups)

    @classmethod
    def record(cls, instance: Any, snapshots: Iterable[Any]) -> "ProblemTrajectory":
        moments: list[Any] = Trajectory._record(instance, snapshots).moments
        return cls(instance, len(moments[-1].is_chosen), len(moments[-1].group_energies), moments)


def problem_frames(instance: Any, snapshots: Iterator[Any]) -> Iterator[dict[str, Any]]:
    from enso.web.frames import _frames

    return _frames(instance, snapshots)


def board_frames(puzzle: Any, moments: Iterator[Any], rules: Any) -> Iterator[dict[str, Any]]:
    return problem_frames(Puzzle.of(puzzle, rules), moments)
