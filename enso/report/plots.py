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
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, PercentFormatter

from enso.report.history import COLLAPSED_BELOW, VARIANCES, History, best_of
from enso.runs.comparison import CONTROLS, MEASURES, validations, wilson_interval

_ACROSS = 4
Series = Callable[[History], tuple[Sequence[Any], Sequence[float]]]
_COLUMNS, _NARROWEST_AXIS = 3, 0.05
_MOST_KEYS_IN_A_LABEL = 3
_CAPTIONS = {
    "accuracy": ("Accuracy", "The oracle is given the solution, so it does not measure solving."),
    "bearings": (
        "What one cell has learned",
        "How strongly each cell's symbol rules some symbol out of the dotted cell.",
    ),
    "steps": ("Accuracy against Langevin steps", "From the test, or from validation if there was none."),
    "compute": ("Validation against compute", "Seconds of training, boards seen, and FLOPs of matrix products."),
    "difficulty": ("Accuracy against difficulty", "From the test. Some groups hold few puzzles."),
    "loss_raw": ("Loss terms", "Before weights and curricula."),
    "loss_weighted": ("Weighted loss terms", "Terms with weight 0 are left out."),
    "schedules": ("Curricula and learning rate", ""),
    "variance": ("Latent variance", "Below the dashed line, a representation counts as collapsed."),
}


def draw_couplings(history: History) -> Figure | None:
    try:
        cell, columns = int(history.couplings["cell"]), int(history.couplings["columns"])
        steps = list(history.couplings["by_update"])
        strengths = np.array(list(history.couplings["by_update"].values()), float)
        grids = np.pad(strengths, ((0, 0), (0, -strengths.shape[1] % columns)), constant_values=np.nan).reshape(
            len(steps), -1, columns
        )
    except (LookupError, TypeError, ValueError, AttributeError, ZeroDivisionError):
        return None
    rows = -(-len(steps) // _ACROSS)
    figure = Figure((11, 0.4 + rows * (0.5 + 2.3 * min(1, grids.shape[1] / columns))), layout="constrained")
    for place, (step, grid) in enumerate(zip(steps, grids, strict=True), 1):
        axes = figure.add_subplot(rows, _ACROSS, place, xticks=[], yticks=[], title=f"Update {step}")
        shades = axes.imshow(grid, cmap="Blues", vmin=0, vmax=max(1, strengths.max()))
        axes.plot(cell % columns, cell // columns, "o", color="darkorange")
    figure.colorbar(shades, ax=figure.axes, shrink=0.8)
    figure.suptitle(f"{history.name}: cell {cell + 1}")
    return figure


def _describe(runs: list[History]) -> tuple[float, str]:
    """Seeds share their puzzles, so more seeds do not narrow the interval."""
    scores = [run.figures["val/puzzle_acc"] for run in runs]
    if not scores:
        return np.nan, "no result"
    mean, count = statistics.mean(scores), round(runs[0].figures.get("val/puzzles", 0))
    spread = f" ± {100 * statistics.stdev(scores):.1f} ({len(scores)} runs)" if len(scores) > 1 else ""
    interval = "\n{:.1%} to {:.1%}".format(*wilson_interval(round(mean * count), count)) if count else ""
    return mean, f"{mean:.1%}{spread}{interval}" + "\nNot trusted" * any(run.is_distrusted for run in runs)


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


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    note: str
    figure: Figure


def _short(key: str) -> str:
    return key.removesuffix(".name").rpartition(".")[2]


def _label(history: History) -> str:
    """Runs that differ only in their seed share a label, and so a colour."""
    keys = {key: value for key, value in history.differences.items() if key != "seed"}
    label = ", ".join(f"{_short(key)}={str(value)[-30:]}" for key, value in keys.items())
    return (
        label if 0 < len(keys) <= _MOST_KEYS_IN_A_LABEL else history.name
    ) + " (not trusted)" * history.is_distrusted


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
    figure = Figure((11, height := 2.9 * rows + 0.25 * legend_rows))
    # A layout engine would draw each panel twice.
    figure.subplots_adjust(0.07, (0.7 + 0.25 * legend_rows) / height, 0.98, 1 - 0.35 / height, 0.27, 0.5)
    for place, (title, series) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place, xlabel=x_label)
        axes.set_title(title, fontsize=11, y=1)  # or it measures every tick to place it
        curves = [tuple(map(tuple, series(history))) for history in histories]
        for at, (history, (x, y)) in enumerate(zip(histories, curves, strict=True)):
            # Identical curves take turns in one dashed line, so that none hides another.
            alike, earlier = curves.count((x, y)), curves[:at].count((x, y))
            dashes = (-4 * earlier, (4, 4 * (alike - 1))) if alike > 1 else "-"
            marker: Any = {"marker": "o" * (len(x) < 25), "markersize": 3 + min(9, 2.5 * (alike - 1 - earlier))}
            axes.plot(
                x, y, color=colours[_label(history)], linewidth=1.2 + 0.6 * (alike > 1), linestyle=dashes, **marker
            )
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        if are_shares:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            low, high = axes.get_ylim()
            margin = max(0, _NARROWEST_AXIS - (high - low))  # or a flat curve's ticks would all read the same
            axes.set_ylim(max(0, low - margin), min(1.005, high + margin))
            for line in axes.lines:
                line.set_clip_on(False)
        if x_label == "update":
            axes.set_xlim(left=0)
    handles = [Line2D([], [], color=colour) for colour in colours.values()]
    figure.legend(handles, labels, loc="lower center", ncols=3, frameon=False, fontsize=9)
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


def _log_ticks(axes: Axes, labels: dict[int, str]) -> None:
    """The scale is logarithmic, and has room for 0."""
    axes.set_xscale("symlog", linthresh=1)
    axes.set_xticks(list(labels), list(labels.values()))
    axes.set_xlim(0.8 * min(labels, default=0) - 0.1, 1.25 * max(labels, default=0) + 0.1)
    axes.minorticks_off()


def _against_steps(histories: list[History]) -> Figure | None:
    measures = {history.measure for history in histories}
    figure = _panels(
        histories,
        {measures.pop() if len(measures) == 1 else "Accuracy": _by_number("within_steps")},
        "step budget",
        are_shares=True,
    )
    if figure:
        budgets = sorted({int(steps) for history in histories for steps in history.breakdown("within_steps")})
        _log_ticks(figure.axes[0], {steps: f"{steps:,}" for steps in budgets})
    return figure


def _differ_in_cost(histories: list[History]) -> bool:
    """Otherwise accuracy against updates says it all."""
    return len({tuple(flops for flops, _ in validations(history.curves, "flops")) for history in histories} - {()}) > 1


def _against_compute(histories: list[History]) -> Figure | None:
    def of(measure: str) -> Series:
        return lambda history: tuple(zip(*validations(history.curves, measure), strict=True)) or ([], [])  # type: ignore[return-value]

    figure = _panels(histories, {f"By {measure}": of(measure) for measure in MEASURES}, "", are_shares=True)
    for axes in figure.axes if figure else []:
        for history, line in zip(histories, axes.lines, strict=True):
            for end in np.asarray(line.get_xydata())[-1:]:
                axes.annotate(history.name[-20:], end, (0, 5), textcoords="offset points", ha="right", fontsize=8)
        axes.set_xscale("log")
        low, high = axes.get_xlim()
        axes.xaxis.set_major_locator(
            LogLocator(subs=(1, 3) if high < 300 * low else (1,), numticks=6) if high > 10 * low else MaxNLocator(4)
        )
        axes.xaxis.set_major_formatter(EngFormatter(sep="", usetex=False, useMathText=False))  # the default is TeX
        axes.minorticks_off()
    return figure


def _against_difficulty(histories: list[History]) -> Figure | None:
    panels = {"By guesses that an exact solver needs": _by_number("acc_by_nodes")}
    panels["By clues"] = _by_number("acc_by_clues")
    figure = _panels(histories, panels, "clues", are_shares=True)
    if figure:
        names = [band for history in histories for band in history.breakdown("acc_by_nodes")]
        bands = {int(band.rstrip("+").partition("-")[0]): band for band in names}
        _log_ticks(figure.axes[0], bands)
        figure.axes[0].set_xlabel("guesses")
    return figure


def make_plots(histories: list[History], heat_map_keys: Sequence[str]) -> Iterator[Plot]:
    accuracies = ["val/puzzle_acc", "val/cell_acc", "val/oracle_cell_acc", *(f"val/{name}" for name in CONTROLS)]
    accuracies += [name for kind in ("clue", "blank") for name in _logged(histories, f"val/{kind}_acc_")]
    accuracies += [name for name in _logged(histories, "val/family/") if name.endswith("/puzzle_acc")]
    weighted = [name for name in _logged(histories, "loss_weighted/") if any(any(h.series(name)[1]) for h in histories)]
    caption, sweep = heat_map(histories, heat_map_keys) if len(heat_map_keys) == 2 else ("", None)
    figures = {
        "sweep": sweep,
        "accuracy": _curves(histories, accuracies, True),
        "bearings": draw_couplings(best_of(histories) or histories[0]),
        "steps": _against_steps(histories),
        "compute": _against_compute(histories) if _differ_in_cost(histories) else None,
        "difficulty": _against_difficulty(histories),
        "loss_raw": _curves(histories, _logged(histories, "loss_raw/")),
        "loss_weighted": _curves(histories, ["train/loss", *weighted]),
        "schedules": _curves(histories, [*_logged(histories, "curriculum/"), "train/lr"]),
        "variance": _variance(histories),
    }
    captions = _CAPTIONS | {"sweep": ("Sweep", caption)}
    captions |= {} if _logged(histories, "val/oracle") else {"accuracy": ("Accuracy", "")}
    return (Plot(name, captions[name][0], captions[name][1], figure) for name, figure in figures.items() if figure)
