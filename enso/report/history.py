"""What a report knows of a run, finished or not."""

import json
import math
import os
import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from enso.engine import open_engine
from enso.errors import ConfigError, EnsoError, require
from enso.runs.comparison import find_jobs, measure_of, swept_settings, wilson_interval
from enso.runs.folder import RunFolder, read_curves
from enso.runs.weights import read_weights
from enso.tasks.table import drawn_parts
from enso.wording import Verdict

COLLAPSED_BELOW, _LONGEST_LINE = 1e-4, 24
VARIANCES = ("val/z_context_variance", "val/z_target_variance", "val/latent_variance")


@dataclass
class History:
    name: str
    config: dict[str, Any]
    curves: list[dict[str, float]]
    figures: dict[str, float]  # of the test, and the best validation
    status: str
    warnings: list[str]
    differences: dict[str, Any] = field(default_factory=dict)
    is_stale: bool = False  # its sweep has since asked for another config or other data
    couplings: dict[str, Any] = field(default_factory=dict)  # of a model that learns from examples
    parameters: int | None = None
    marks: dict[str, bool] = field(default_factory=dict)  # whether each tested puzzle was right
    learned: dict[str, Any] = field(default_factory=dict)  # the `summary`, `rules` and `examples` of a learned model

    @property
    def setting(self) -> str:
        """Runs that differ only in their seed share it."""
        return ", ".join(f"{key}={value}" for key, value in self.differences.items() if key != "seed")

    @property
    def is_distrusted(self) -> bool:
        return self.learned.get("is_trusted") is False

    @property
    def measure(self) -> str:
        """What its `puzzle_acc` counts."""
        return measure_of(self.config)

    def interval(self, stage: str, name: str = "puzzle_acc") -> tuple[float, float] | None:
        """Wilson's, on a share of the stage's puzzles."""
        count, share = (self.figures.get(f"{stage}/{key}") for key in ("puzzles", name))
        if count and share is not None and 0 <= share <= 1:
            return wilson_interval(round(share * count), round(count))
        return None

    @property
    def why_no_control(self) -> str:
        """Why its test would lack a control."""
        if (asked := self.config.get("eval", {}).get("controls")) is None:
            return "an earlier release ran none"
        return "the search uses no written-in energy" if asked else "eval.controls is false"

    def series(self, name: str) -> tuple[list[float], list[float]]:
        rows = [row for row in self.curves if math.isfinite(row.get(name, math.nan))]
        return [row["step"] for row in rows], [row[name] for row in rows]

    def breakdown(self, prefix: str) -> dict[str, float]:
        """From the test if there was one, and else from validation."""
        for start in (f"test/{prefix}/", f"val/{prefix}/"):
            if found := {
                name.removeprefix(start): value for name, value in self.figures.items() if name.startswith(start)
            }:
                return found
        return {}


def _what_was_learned(folder: RunFolder, warnings: list[str]) -> dict[str, Any]:
    """From the weights. The verdict's warning is added to `warnings`."""
    learned: dict[str, Any] = {}
    with suppress(EnsoError, OSError, ValueError, LookupError):
        about = read_weights(folder.weights)[1]
        if verdict := about.get("verdict") and Verdict(*about["verdict"]):
            learned |= {"summary": verdict.summary, "is_trusted": not verdict.doubts}
            warnings += [verdict.warning] * bool(verdict.warning)
        if verdict or about.get("engine") == "rules":
            learned["rules"] = open_engine(folder.weights).write_rules("text").splitlines()
    with suppress(OSError, ValueError, LookupError):
        learned["examples"] = [
            {part: (_as_text(one, part), one.get(f"{part}_fits")) for part in ("question", "answer", "label")}
            for one in json.loads(folder.examples.read_bytes())["examples"]
        ]
    return learned


def _as_text(example: dict[str, Any], part: str) -> str:
    """A record's parts are text already."""
    if isinstance(words := example[part], str):
        return words
    columns, cells = example["columns"], len(example["answer"])
    padded, blocks = [word.rjust(max(map(len, words))) for word in words], []
    for first, count, across in drawn_parts(len(words), cells, columns):
        block, across = padded[first : first + count], across or _LONGEST_LINE
        blocks.append("\n".join(" ".join(block[at : at + across]) for at in range(0, count, across)))
    return "\n\n".join(blocks)


def _read(folder: RunFolder, name: str) -> History:
    warnings = []

    def salvage(read: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        try:
            return read()
        except ConfigError as error:
            warnings.append(str(error))
            return {}

    curves, record = read_curves(folder.curves), salvage(folder.record)
    final = {key: value for key, value in salvage(folder.figures).items() if isinstance(value, int | float)}
    validations = [row for row in curves if "val/puzzle_acc" in row]
    best = max(reversed(validations), key=lambda row: (row["val/puzzle_acc"], row.get("val/cell_acc", 0)), default={})
    status = "finished"
    if not final:
        ended = "failed" if record.get("exit_status") else "unfinished"
        status = f"{ended} at update {curves[-1]['step']:,.0f}" if curves else f"{ended}, with nothing logged"
    if is_stale := bool(final and record.get("exit_status")):
        status = "stale"
        warnings.append("The sweep now asks for another config or other data. These figures are from before.")
    for variance in VARIANCES:
        if validations and validations[-1].get(variance, 1) < COLLAPSED_BELOW:
            warnings.append(
                f"{variance} is {validations[-1][variance]:.1e}, so that representation may have collapsed."
            )
    if any(not math.isfinite(row.get("train/loss", 0)) for row in curves):
        warnings.append("The loss stopped being finite.")
    return History(
        name,
        salvage(folder.config),
        curves,
        best | final,
        status,
        warnings,
        is_stale=is_stale,
        couplings=salvage(folder.read_couplings),
        parameters=record.get("parameters"),
        marks=salvage(folder.marks_by_puzzle) if final else {},
        learned=_what_was_learned(folder, warnings) if final else {},
    )


def best_of(histories: list[History]) -> History | None:
    """The best run of the setting whose seeds did best on validation, and only where there is a choice.

    Ties go to the share of cells, and then to the earlier run.
    """
    scored = [history for history in histories if "val/puzzle_acc" in history.figures and not history.is_stale]

    def rank(history: History) -> list[float]:
        seeds = [other for other in scored if other.setting == history.setting]
        names = ("val/puzzle_acc", "val/cell_acc")
        return [statistics.mean(one.figures.get(name, 0) for one in of) for of in (seeds, [history]) for name in names]

    return max(scored, key=rank, default=None) if len(histories) > 1 else None


def find_histories(paths: Sequence[Path]) -> list[History]:
    folders: dict[Path, RunFolder] = {}
    for path in paths:
        path = path.expanduser()
        require(path.is_dir(), f"{path} is not a folder.")
        own = RunFolder(path)
        found = [own] if own.config_file.exists() or own.curves.exists() else find_jobs(path)
        require(found, f"{path} holds no run and no sweep: there is no config.yaml in it, or one folder down.")
        folders |= {folder.path.resolve(): folder for folder in found}
    root = Path(os.path.commonpath([path.parent for path in folders]))
    histories = [_read(folder, str(path.relative_to(root))) for path, folder in folders.items()]
    readable = [(one, folder) for one, folder in zip(histories, folders.values(), strict=True) if one.config]
    swept = swept_settings([folder for _, folder in readable], [one.config for one, _ in readable])
    for (history, _), differences in zip(readable, swept, strict=True):
        history.differences = differences
    return histories
