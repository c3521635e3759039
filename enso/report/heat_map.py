"""Validation accuracy over two of a sweep's keys."""

import statistics
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from enso.report.history import History, best_of
from enso.results.intervals import wilson_interval


def _describe(runs: list[History]) -> tuple[float, str]:
    """Seeds share their puzzles, so more seeds do not narrow the interval."""
    scores = [run.figures["val/puzzle_acc"] for run in runs]
    if not scores:
        return np.nan, "no result"
    mean, count = statistics.mean(scores), round(runs[0].figures.get("val/puzzles", 0))
    spread = f" ± {100 * statistics.stdev(scores):.1f} ({len(scores)} runs)" if len(scores) > 1 else ""
    interval = "\n{:.1%} to {:.1%}".format(*wilson_interval(round(mean * count), count)) if count else ""
    return mean, f"{mean:.1%}{spread}{interval}"


def _ordered(histories: list[History], key: str) -> list[str]:
    values = [history.differences[key] for history in histories]
    are_numbers = all(isinstance(value, int | float) for value in values)
    return list(dict.fromkeys(map(str, sorted(values, key=None if are_numbers else str))))


def heat_map(histories: list[History], keys: Sequence[str]) -> tuple[str, Figure]:
    """Its caption, and the figure."""
    histories = [history for history in histories if history.differences]
    rows, columns = (_ordered(histories, key) for key in keys)
    figure = Figure((11, 1.3 + 0.8 * len(rows)), layout="constrained")
    axes: Axes = figure.add_subplot(ylabel=keys[0], xlabel=keys[1], title="Best val/puzzle_acc")
    means, texts = np.full((len(rows), len(columns)), np.nan), {}
    has_repeats = False
    for y, x in np.ndindex(means.shape):
        here = [
            history for history in histories if [str(history.differences[key]) for key in keys] == [rows[y], columns[x]]
        ]
        scored = [history for history in here if "val/puzzle_acc" in history.figures and not history.is_stale]
        means[y, x], texts[y, x] = _describe(scored)
        has_repeats |= len(scored) > 1
    shades = axes.imshow(np.ma.masked_invalid(means), cmap="Blues", aspect="auto")
    for (y, x), text in texts.items():
        colour = "white" if np.asarray(shades.norm(means[y, x])) > 0.6 else "black"
        axes.text(x, y, text, ha="center", va="center", color=colour)
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    if best := best_of(histories):
        best_y, best_x = rows.index(str(best.differences[keys[0]])), columns.index(str(best.differences[keys[1]]))
        axes.add_patch(
            Rectangle((best_x - 0.49, best_y - 0.48), 0.98, 0.96, fill=False, edgecolor="darkorange", linewidth=3)
        )
    what = "Mean and deviation over the runs in each cell" if has_repeats else "One run in each cell"
    return f"{what}, with a 95% interval over the puzzles. The cell of the best setting is framed.", figure
