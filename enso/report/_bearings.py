"""What one cell has learned about the others, as training goes."""

import numpy as np
from matplotlib.figure import Figure

from enso.report.history import History

_ACROSS = 4


def draw_bearings(history: History) -> Figure | None:
    try:
        cell, columns = int(history.bearings["cell"]), int(history.bearings["columns"])
        steps, strengths = (
            list(history.bearings["by_update"]),
            np.array(list(history.bearings["by_update"].values()), float),
        )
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
