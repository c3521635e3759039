"""Whether a sweep's folder holds the job that is asked for now."""

import time
from typing import Any

from enso.cli.jobs._resume import why_another_run
from enso.results.runs import RunFolder, code_fingerprint


def _data_fingerprint(config: dict[str, Any]) -> str:
    from enso.data.module import EvaluationSettings
    from enso.tasks.base import build_task
    from enso.training.assembly import make_data
    from enso.training.recipe import build_data

    return make_data(*build_data(config["data"], build_task(config.get("task"))), EvaluationSettings()).fingerprint


def why_stale(folder: RunFolder, config: dict[str, Any], overrides: list[str]) -> str | None:
    if change := why_another_run(folder, config, overrides, reuses=True):
        return f"holds another run, with {change}"
    if trained_on := folder.has_work() and folder.record().get("data_fingerprint"):
        as_begun = {"group_repeats": folder.config()["data"].get("group_repeats", False)}
        if trained_on != _data_fingerprint(config | {"data": config["data"] | as_begun}):
            return "was trained on other data"
    return None


def has_other_code(folder: RunFolder, config: dict[str, Any]) -> bool:
    return folder.has_work() and folder.record().get("code") != code_fingerprint(config.get("plugins") or [])


def set_aside(folder: RunFolder) -> None:
    """Out of the sweep's tables, and not lost."""
    name = f"{folder.path.name}-{time.strftime('%Y%m%d-%H%M%S')}-{folder.record().get('id')}"
    place = folder.path.parent / "replaced" / name
    place.parent.mkdir(exist_ok=True)
    folder.path.rename(place)
    folder.path.mkdir()
