"""The report's plots."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from enso.report.history import COLLAPSED_BELOW, VARIANCES, History

Series = Callable[[History], tuple[Sequence[Any], Sequence[float]]]
_COLUMNS = 3
_MOST_KEYS_IN_A_LABEL = 3


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    note: str
    figure: Figure


def _label(history: History) -> str:
    """Runs that differ only in their seed share a label, and so a colour."""
    keys = {key: value for key, value in history.differences.items() if key != "seed"}
    if not keys or len(keys) > _MOST_KEYS_IN_A_LABEL:
        return history.name
    return ", ".join(f"{key.rpartition('.')[2]}={str(value)[-30:]}" for key, value in keys.items())


def _panels(
    histories: list[History], panels: dict[str, Series], x_label: str, are_shares: bool = False
) -> Figure | None:
    panels = {
        title: series for title, series in panels.items() if any(len(series(history)[0]) for history in histories)
    }
    if not panels:
        return None
    labels = list(dict.fromkeys(map(_label, histories)))
    palette = colormaps["tab10" if len(labels) <= 10 else "tab20"]
    colours = {label: palette(place % palette.N) for place, label in enumerate(labels)}
    columns = min(_COLUMNS, len(panels))
    rows, legend_rows = -(-len(panels) // columns), -(-len(labels) // 3)
    figure = Figure((11, 2.9 * rows + 0.25 * legend_rows), layout="constrained")
    for place, (title, series) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place, xlabel=x_label)
        axes.set_title(title, fontsize=11)
        for history in histories:
            x, y = series(history)
            axes.plot(
                x, y, color=colours[_label(history)], linewidth=1.2, marker="o" if len(x) < 25 else "", markersize=3
            )
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        if are_shares:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.set_ylim(max(-0.01, axes.get_ylim()[0]), min(1.005, axes.get_ylim()[1]))
        if x_label == "update":
            axes.set_xlim(left=0)
    handles = [Line2D([], [], color=colour) for colour in colours.values()]
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def _curves(histories: list[History], names: Sequence[str], are_shares: bool = False) -> Figure | None:
    def of(name: str) -> Series:
        return lambda history: history.series(name)

    return _panels(histories, {name: of(name) for name in names}, "update", are_shares)


def _logged(histories: list[History], prefix: str) -> list[str]:
    return sorted({name for history in histories for row in history.curves for name in row if name.startswith(prefix)})


def _by_number(prefix: str) -> Series:
    """A band such as `10-99` stands at its lower end."""

    def series(history: History) -> tuple[list[int], list[float]]:
        points = sorted(
            (int(key.rstrip("+").partition("-")[0]), value) for key, value in history.breakdown(prefix).items()
        )
        return [x for x, _ in points], [y for _, y in points]

    return series


def _variance(histories: list[History]) -> Figure | None:
    figure = _curves(histories, VARIANCES)
    for axes in figure.axes if figure else []:
        axes.axhline(COLLAPSED_BELOW, color="firebrick", linestyle="--", linewidth=1)
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    return figure


def _against_steps(histories: list[History]) -> Figure | None:
    figure = _panels(histories, {"Puzzles solved": _by_number("within_steps")}, "step budget", are_shares=True)
    if figure:
        budgets = sorted({int(steps) for history in histories for steps in history.breakdown("within_steps")})
        figure.axes[0].set_xscale("log")
        figure.axes[0].set_xticks(budgets, [f"{steps:,}" for steps in budgets])
        figure.axes[0].minorticks_off()
    return figure


def _against_difficulty(histories: list[History]) -> Figure | None:
    panels = {
        "By guesses that an exact solver needs": _by_number("acc_by_nodes"),
        "By clues": _by_number("acc_by_clues"),
    }
    figure = _panels(histories, panels, "clues", are_shares=True)
    if figure:
        bands = {
            int(band.rstrip("+").partition("-")[0]): band
            for history in histories
            for band in history.breakdown("acc_by_nodes")
        }
        figure.axes[0].set_xscale("symlog", linthresh=1)
        figure.axes[0].set_xticks(list(bands), list(bands.values()))
        figure.axes[0].set_xlabel("guesses")
        figure.axes[0].minorticks_off()
    return figure


def _ordered(histories: list[History], key: str) -> list[str]:
    values = [history.differences[key] for history in histories]
    are_numbers = all(isinstance(value, int | float) for value in values)
    return list(dict.fromkeys(map(str, sorted(values, key=None if are_numbers else str))))


def _heat_map(histories: list[History], keys: Sequence[str]) -> Figure:
    histories = [history for history in histories if history.differences]
    rows, columns = (_ordered(histories, key) for key in keys)
    figure = Figure((11, 1.3 + 0.7 * len(rows)), layout="constrained")
    axes: Axes = figure.add_subplot(ylabel=keys[0], xlabel=keys[1], title="Best val/puzzle_acc")
    means, texts = np.full((len(rows), len(columns)), np.nan), {}
    for y, x in np.ndindex(means.shape):
        here = [
            history for history in histories if [str(history.differences[key]) for key in keys] == [rows[y], columns[x]]
        ]
        scores = [history.figures["val/puzzle_acc"] for history in here if "val/puzzle_acc" in history.figures]
        means[y, x] = statistics.mean(scores) if scores else np.nan
        spread = f" ± {100 * statistics.stdev(scores):.1f} ({len(scores)} runs)" if len(scores) > 1 else ""
        texts[y, x] = f"{means[y, x]:.1%}{spread}" if scores else "no result"
    shades = axes.imshow(np.ma.masked_invalid(means), cmap="Blues", aspect="auto")
    for (y, x), text in texts.items():
        axes.text(
            x,
            y,
            text,
            ha="center",
            va="center",
            color="white" if np.asarray(shades.norm(means[y, x])) > 0.6 else "black",
        )
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    return figure


def make_plots(histories: list[History], heat_map_keys: Sequence[str]) -> Iterator[Plot]:
    accuracies = ["val/puzzle_acc", "val/cell_acc", "val/oracle_cell_acc"]
    accuracies += [name for kind in ("clue", "blank") for name in _logged(histories, f"val/{kind}_acc_")]
    weighted = [name for name in _logged(histories, "loss_weighted/") if any(any(h.series(name)[1]) for h in histories)]
    plots = [
        (
            "sweep",
            "Sweep",
            "Mean and deviation over the runs in each cell.",
            _heat_map(histories, heat_map_keys) if len(heat_map_keys) == 2 else None,
        ),
        (
            "accuracy",
            "Accuracy",
            "The oracle is given the solution, so it does not measure solving.",
            _curves(histories, accuracies, True),
        ),
        (
            "steps",
            "Accuracy against Langevin steps",
            "From the test, or from validation if there was none.",
            _against_steps(histories),
        ),
        (
            "difficulty",
            "Accuracy against difficulty",
            "From the test. Some groups hold few puzzles.",
            _against_difficulty(histories),
        ),
        (
            "loss_raw",
            "Loss terms",
            "Before weights and curricula.",
            _curves(histories, _logged(histories, "loss_raw/")),
        ),
        (
            "loss_weighted",
            "Weighted loss terms",
            "Terms with weight 0 are left out.",
            _curves(histories, ["train/loss", *weighted]),
        ),
        (
            "schedules",
            "Curricula and learning rate",
            "",
            _curves(histories, [*_logged(histories, "curriculum/"), "train/lr"]),
        ),
        (
            "variance",
            "Latent variance",
            "Below the dashed line, a representation counts as collapsed.",
            _variance(histories),
        ),
    ]
    return (Plot(name, title, note, figure) for name, title, note, figure in plots if figure)
