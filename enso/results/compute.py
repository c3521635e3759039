"""Comparing runs at equal compute."""

from collections.abc import Sequence

MEASURES = ("seconds", "boards", "flops")
Curves = list[dict[str, float]]


def validations(curves: Curves, measure: str) -> list[tuple[float, float]]:
    """The compute spent at each validation, and its accuracy."""
    key = f"compute/{measure}"
    return [(row[key], row["val/puzzle_acc"]) for row in curves if key in row and "val/puzzle_acc" in row]


def at_equal_compute(runs: Sequence[Curves], measure: str) -> tuple[float | None, list[float | None]]:
    """The most that every run has spent, and each one's best validation within it. None where it has none."""
    spent = [validations(curves, measure) for curves in runs]
    return _best_within(spent, min((points[-1][0] for points in spent if points), default=None))


def _at_common_compute(runs: Sequence[Curves], measure: str) -> tuple[float | None, list[float | None]]:
    """As `at_equal_compute`, but the budget grows until every run has validated. A shorter run keeps its best."""
    spent = [validations(curves, measure) for curves in runs]
    firsts = [points[0][0] for points in spent if points]
    return _best_within(spent, max([at_equal_compute(runs, measure)[0] or 0, *firsts]) or None)


def _best_within(
    spent: list[list[tuple[float, float]]], budget: float | None
) -> tuple[float | None, list[float | None]]:
    return budget, [max((score for cost, score in points if cost <= (budget or 0)), default=None) for points in spent]
