"""Compares runs: intervals for accuracies, equal compute, and a sweep's jobs ranked on validation."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from enso.errors import ConfigError
from enso.runs.folder import RunFolder, flatten, read_curves
from enso.runs.weights import stored_verdict
from enso.system.writing import as_text_cell, write_csv

Z_95 = 1.959964
MEASURES = ("seconds", "boards", "flops")
Curves = list[dict[str, float]]
FIGURES = ("val/puzzle_acc", "val/cell_acc", "test/puzzle_acc", "test/cell_acc")
CONTROLS = {"learned_energy_puzzle_acc": "By the learned energy alone", "no_model_puzzle_acc": "Control: no model"}
NOT_TRUSTED = "Not trusted"
_NOT_SETTINGS = ("hydra", "sweep.", "resume")


def measure_of(config: dict[str, Any]) -> str:
    """What a run's `puzzle_acc` counts."""
    task = config.get("task") or {}
    if task.get("name") in ("table", "records") and not task.get("checker"):
        return "Answers that match their label"
    return "Rows accepted, completed and caught" if task.get("name") == "examples" else "Puzzles solved"


def wilson_interval(right: int, count: int) -> tuple[float, float]:
    """Wilson's 95% score interval, which stays sound near 0% and 100%."""
    centre = (right + Z_95**2 / 2) / (count + Z_95**2)
    half = Z_95 * math.sqrt(right * (count - right) / count + Z_95**2 / 4) / (count + Z_95**2)
    return max(0.0, centre - half), min(1.0, centre + half)


def validations(curves: Curves, measure: str) -> list[tuple[float, float]]:
    """The compute spent at each validation, and its accuracy."""
    key = f"compute/{measure}"
    return [(row[key], row["val/puzzle_acc"]) for row in curves if key in row and "val/puzzle_acc" in row]


def at_equal_compute(runs: Sequence[Curves], measure: str) -> tuple[float | None, list[float | None]]:
    """The most that every run has spent, and each one's best validation within it, or None where it has none.

    The budget grows until every run has validated once. A shorter run then keeps its best.
    """
    spent = [validations(curves, measure) for curves in runs]
    ends = [(points[0][0], points[-1][0]) for points in spent if points]
    budget = max(min(last for _, last in ends), *(first for first, _ in ends)) if ends else 0
    return budget or None, [max((score for cost, score in points if cost <= budget), default=None) for points in spent]


def find_jobs(sweep: Path) -> list[RunFolder]:
    folders = (config.parent for config in sweep.glob("*/config.yaml"))
    return [RunFolder(folder) for folder in sorted(folders, key=lambda folder: (len(folder.name), folder.name))]


def differing_settings(configs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each config, its values of the keys that are not the same in all."""
    flat = [flatten(config) for config in configs]
    keys = [key for key in {key: None for config in flat for key in config} if len({str(c.get(key)) for c in flat}) > 1]
    if any(key.startswith("loss.") and not key.startswith("loss.terms.") for key in keys):
        columns = {key: [config.get(key) for config in flat] for key in keys}
        short = [
            column for key, column in columns.items() if key.startswith("loss.") and not key.startswith("loss.terms.")
        ]
        keys = [key for key in keys if not (key.startswith("loss.terms.") and columns[key] in short)]  # mere copies
    return [{key: config.get(key) for key in keys} for config in flat]


def _asked_for(job: RunFolder) -> dict[str, str]:
    try:
        given = [str(override).partition("=") for override in job.record().get("overrides", [])]
    except ConfigError:
        return {}
    return {key.lstrip("+"): value for key, _, value in given if not key.startswith(_NOT_SETTINGS)}


def swept_settings(jobs: list[RunFolder], configs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each job, the choices in which the commands differ: `model=gnn`, and not every key that follows from it.

    Where those do not tell the configs apart, they are the configs' own differences.
    """
    differences, asked = differing_settings(configs), list(map(_asked_for, jobs))
    keys = [key for key in {key: None for one in asked for key in one} if len({one.get(key) for one in asked}) > 1]
    swept = [
        {key: flatten(config).get(key, one.get(key, "default")) for key in keys}
        for config, one in zip(configs, asked, strict=True)
    ]
    named = {str(own): str(other) for own, other in zip(swept, differences, strict=True)}
    is_clear = all(named[str(own)] == str(other) for own, other in zip(swept, differences, strict=True))
    return swept if is_clear else differences


def _mean(values: list[Any]) -> float | None:
    return statistics.mean(values) if values and None not in values else None


def rank_jobs(jobs: list[RunFolder]) -> list[dict[str, Any]]:
    """One row for each setting. A job whose folder holds a stale result counts as failed.

    The spread is the sample standard deviation over seeds.
    """
    groups = defaultdict(list)
    for job, settings in zip(jobs, swept_settings(jobs, [job.config() for job in jobs]), strict=True):
        groups[tuple((key, str(value)) for key, value in settings.items() if key != "seed")].append(job)
    finished, rows = [job for job in jobs if job.figures() and not job.record().get("exit_status")], []
    curves = [read_curves(job.curves) for job in finished]
    at_equal = {measure: dict(zip(finished, at_equal_compute(curves, measure)[1], strict=True)) for measure in MEASURES}
    verdicts = {job: stored_verdict(job.weights) for job in finished}
    for setting, members in groups.items():
        done = [job for job in members if job in finished]
        results = [job.figures() for job in done]
        row: dict[str, Any] = dict(setting) | {"seeds": len(results), "failed": len(members) - len(results)}
        for name in FIGURES:
            values = [figures[name] for figures in results if name in figures]
            row[f"{name}_mean"] = statistics.mean(values) if values else None
            row[f"{name}_std"] = statistics.stdev(values) if len(values) > 1 else None
        for measure in MEASURES:
            row[measure] = _mean([job.record().get("compute", {}).get(measure) for job in done])
            row[f"val/puzzle_acc_at_equal_{measure}"] = _mean([at_equal[measure][job] for job in done])
        for name in (f"test/{name}" for name in CONTROLS):
            if any(name in job.figures() for job in finished):
                row[f"{name}_mean"] = _mean([figures.get(name) for figures in results])
        if any(verdicts.values()):
            row["verdict"] = (
                NOT_TRUSTED if any(getattr(verdicts[job], "doubts", None) for job in done) else "Trusted" * bool(done)
            )
        rows.append(row | {"jobs": " ".join(job.path.name for job in members)})
    return sorted(
        rows, key=lambda row: (not row["seeds"], -(row["val/puzzle_acc_mean"] or 0), -(row["val/cell_acc_mean"] or 0))
    )


def save_ranking(ranking: list[dict[str, Any]], path: Path) -> None:
    rows = [*map(list, ranking[:1]), *(list(row.values()) for row in ranking)]
    write_csv(path, ([as_text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows))
