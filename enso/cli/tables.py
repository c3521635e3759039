"""The tables that commands end with."""

from pathlib import Path
from typing import Any

from rich.console import Console
from rich.markup import escape
from rich.table import Table
from rich.text import Text

from enso.results.intervals import wilson_interval
from enso.results.sweeps import FIGURES

_SHARES = {
    "test/cell_acc": "Blank cells right",
    "test/groups_satisfied": "Groups satisfied",
    "test/clue_acc_before_reasoning": "Clues right before reasoning",
    "test/clue_acc_after_reasoning": "Clues right after reasoning",
    "test/control_cnn_then_exact_solver/puzzle_acc": "Control: CNN, then the exact solver",
    "test/oracle_choice/puzzle_acc": "Oracle: the best of the chains",
}


def print_table(table: Table) -> None:
    console = Console()
    Console(width=console.width if console.is_terminal else 200).print(table)


def print_closing_table(figures: dict[str, float], data: str, checkpoint: Path, metrics: Path) -> None:
    right, count = int(figures["test/puzzles_right"]), int(figures["test/puzzles"])
    low, high = wilson_interval(right, count)
    table = Table("Test", "Result")
    table.add_row("Data", Text(data))
    table.add_row("Budget", f"{figures['test/step_budget']:,} steps, {figures['test/chains']} chain(s)")
    table.add_row(
        "Puzzles right", f"{right / count:.2%} ({right:,} of {count:,}; 95% interval {low:.1%} to {high:.1%})"
    )
    for name, label in _SHARES.items():
        if name in figures:
            table.add_row(label, f"{figures[name]:.2%}")
    for name, value in figures.items():
        if name.startswith("test/by_") and name.endswith("/puzzle_acc"):
            cells = figures[name.replace("puzzle_acc", "cell_acc")]
            table.add_row(f"By {name.split('/')[1][3:]}", f"{value:.2%} of puzzles, {cells:.2%} of blank cells")
    if "test/clues_misread" in figures:
        table.add_row(
            "Misread clues corrected", f"{figures['test/clues_corrected']} of {figures['test/clues_misread']}"
        )
    if "test/steps" in figures:
        table.add_row("Mean steps used", f"{figures['test/steps']:,.1f}")
    print_table(table)
    print(f"Checkpoint: {checkpoint}\nAll figures: {metrics}")  # outside the table, which would fold a path


def print_ranking(ranking: list[dict[str, Any]], saved_as: Path) -> None:
    if not ranking:
        return
    keys = list(ranking[0])[: list(ranking[0]).index("seeds")]
    table = Table(*map(escape, (*keys, "seeds", *FIGURES, "jobs")), title="Ranked on validation: mean ± deviation")
    for row in ranking:
        cells = [
            *(row[key] for key in keys),
            f"{row['seeds']}" + (f" ({row['failed']} failed)" if row["failed"] else ""),
        ]
        for name in FIGURES:
            mean, spread = row[f"{name}_mean"], row[f"{name}_std"]
            cells.append("" if mean is None else f"{mean:.1%}" + ("" if spread is None else f" ± {100 * spread:.1f}"))
        table.add_row(*(Text(str(cell)) for cell in (*cells, row["jobs"])))
    print_table(table)
    print(f"Saved as {saved_as}")
