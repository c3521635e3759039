"""The report's plots."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, PercentFormatter

from enso.report._bearings import draw_bearings
from enso.report.heat_map import heat_map
from enso.report.history import COLLAPSED_BELOW, VARIANCES, History, best_of
from enso.results.compute import MEASURES, validations
from enso.results.sweeps import CONTROLS

Series = Callable[[History], tuple[Sequence[Any], Sequence[float]]]
_COLUMNS = 3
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
        figure.axes[0].set_xscale("symlog", linthresh=1)
        figure.axes[0].set_xticks(budgets, [f"{steps:,}" for steps in budgets])
        figure.axes[0].minorticks_off()
    return figure


def _differ_in_cost(histories: list[History]) -> bool:
    """Otherwise accuracy against updates says it all."""
    return len({tuple(flops for flops, _ in validations(history.curves, "flops")) for history in histories} - {()}) > 1


def _against_compute(histories: list[History]) -> Figure | None:
    def of(measure: str) -> Series:
        return lambda history: tuple(zip(*validations(history.curves, measure), strict=True)) or ([], [])  # type: ignore[return-value]

    figure = _panels(histories, {f"By {measure}": of(measure) for measure in MEASURES}, "", are_shares=True)
    for axes in figure.axes if figure else []:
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
        figure.axes[0].set_xscale("symlog", linthresh=1)
        figure.axes[0].set_xticks(list(bands), list(bands.values()))
        figure.axes[0].set_xlabel("guesses")
        figure.axes[0].minorticks_off()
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
        "bearings": draw_bearings(best_of(histories) or histories[0]),
        "steps": _against_steps(histories),
        "compute": _against_compute(histories) if _differ_in_cost(histories) else None,
        "difficulty": _against_difficulty(histories),
        "loss_raw": _curves(histories, _logged(histories, "loss_raw/")),
        "loss_weighted": _curves(histories, ["train/loss", *weighted]),
        "schedules": _curves(histories, [*_logged(histories, "curriculum/"), "train/lr"]),
        "variance": _variance(histories),
    }
    captions = _CAPTIONS | {"sweep": ("Sweep", caption)}
    return (Plot(name, captions[name][0], captions[name][1], figure) for name, figure in figures.items() if figure)
