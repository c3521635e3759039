"""A sweep's jobs, grouped over seeds and ranked on validation."""

import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

from enso.results.compute import MEASURES, at_equal_compute
from enso.results.runs import RunFolder, flatten, read_curves
from enso.results.spreadsheets import as_text_cell
from enso.system.atomic import _write_csv

FIGURES = ("val/puzzle_acc", "val/cell_acc", "test/puzzle_acc", "test/cell_acc")
CONTROLS = {"learned_energy_puzzle_acc": "By the learned energy alone", "no_model_puzzle_acc": "Control: no model"}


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


def _mean(values: list[Any]) -> float | None:
    return statistics.mean(values) if values and None not in values else None


def rank_jobs(jobs: list[RunFolder]) -> list[dict[str, Any]]:
    """One row for each setting. A job whose folder holds a stale result counts as failed.

    The spread is the sample standard deviation over seeds.
    """
    groups = defaultdict(list)
    for job, settings in zip(jobs, differing_settings([job.config() for job in jobs]), strict=True):
        groups[tuple((key, str(value)) for key, value in settings.items() if key != "seed")].append(job)
    finished, rows = [job for job in jobs if job.figures() and not job.record().get("exit_status")], []
    curves = [read_curves(job.curves) for job in finished]
    at_equal = {measure: dict(zip(finished, at_equal_compute(curves, measure)[1], strict=True)) for measure in MEASURES}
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
        rows.append(row | {"jobs": " ".join(job.path.name for job in members)})
    return sorted(
        rows, key=lambda row: (not row["seeds"], -(row["val/puzzle_acc_mean"] or 0), -(row["val/cell_acc_mean"] or 0))
    )


def save_ranking(ranking: list[dict[str, Any]], path: Path) -> None:
    rows = [*map(list, ranking[:1]), *(list(row.values()) for row in ranking)]
    _write_csv(path, ([as_text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows))
