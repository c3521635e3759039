"""The tables that commands end with."""

from pathlib import Path
from typing import Any

from rich.console import Console
from rich.markup import escape
from rich.table import Table
from rich.text import Text

from enso.runs.comparison import CONTROLS, FIGURES, NOT_TRUSTED, wilson_interval
from enso.wording import Verdict, counted

_SHARES = {
    "test/cell_acc": "Asked cells right",
    "test/groups_satisfied": "Groups satisfied",
    "test/clue_acc_before_reasoning": "Clues right before reasoning",
    "test/clue_acc_after_reasoning": "Clues right after reasoning",
    "test/control_cnn_then_exact_solver/puzzle_acc": "Control: CNN, then the exact solver",
    "test/oracle_choice/puzzle_acc": "Oracle: the best of the chains",
}


def print_table(table: Table) -> None:
    console = Console()
    Console(width=console.width if console.is_terminal else 200).print(table)


def print_closing_table(
    figures: dict[str, float],
    verdict: Verdict | None,
    measure: str,
    data: str,
    checkpoint: Path | None,
    metrics: Path | None,
) -> None:
    right, count = int(figures["test/puzzles_right"]), int(figures["test/puzzles"])
    low, high = wilson_interval(right, count)
    table = Table("Test", "Result")
    table.add_row("Data", Text(data))
    steps, chains = int(figures["test/step_budget"]), int(figures["test/chains"])
    table.add_row("Budget", f"{counted(steps, 'step')}, {counted(chains, 'chain')}")
    table.add_row(
        ("Puzzles right" if measure == "Puzzles solved" else measure)
        + f" ({NOT_TRUSTED.lower()})" * bool(verdict and verdict.doubts),
        f"{right / count:.2%} ({right:,} of {count:,}; 95% interval {low:.1%} to {high:.1%})",
    )
    for name, label in CONTROLS.items():
        if (share := figures.get(f"test/{name}")) is not None:
            rate = f", at its tuned rate of {figures['test/no_model_rate']:g}" if "no_model" in name else ""
            table.add_row(label, f"{share:.2%} ({round(share * count):,} of {count:,}{rate})")
    for name, label in _SHARES.items():
        if name in figures:
            table.add_row(label, f"{figures[name]:.2%}")
    for name, value in figures.items():
        if name.startswith("test/by_") and name.endswith("/puzzle_acc"):
            cells = figures[name.replace("puzzle_acc", "cell_acc")]
            table.add_row(f"By {name.split('/')[1][3:]}", f"{value:.2%} of puzzles, {cells:.2%} of asked cells")
        elif name.startswith("test/family/") and name.endswith("/puzzle_acc"):
            table.add_row(Text(f"Family {name.split('/')[2]}"), f"{value:.1%}")
    if "test/within_steps/0" in figures:
        by_steps = sorted(
            (int(name.rpartition("/")[2]), figures[name]) for name in figures if "test/within_steps" in name
        )
        table.add_row("By thinking steps", ", ".join(f"{steps}: {share:.1%}" for steps, share in by_steps))
    if "test/clues_misread" in figures:
        table.add_row(
            "Misread clues corrected", f"{figures['test/clues_corrected']} of {figures['test/clues_misread']}"
        )
    if "test/steps" in figures:
        table.add_row("Mean steps used", f"{figures['test/steps']:,.1f}")
    print_table(table)
    if verdict:
        print(verdict)
    if checkpoint:
        print(f"Checkpoint: {checkpoint}\nAll figures: {metrics}")  # outside the table, which would fold a path


def print_ranking(ranking: list[dict[str, Any]], saved_as: Path) -> None:
    if not ranking:
        return
    keys = list(ranking[0])[: list(ranking[0]).index("seeds")]
    controls = [name for name in CONTROLS if f"test/{name}_mean" in ranking[0]]
    beside = [f"test, {CONTROLS[name].lower()}" for name in controls]
    headings = map(escape, (*keys, "seeds", *FIGURES, *beside, "seconds", "val at equal FLOPs", "jobs"))
    table = Table(*headings, title="Ranked on validation: mean ± deviation")
    for row in ranking:
        cells = [*map(row.get, keys), f"{row['seeds']}" + f" ({row['failed']} failed)" * bool(row["failed"])]
        for name in FIGURES:
            mean, spread = row[f"{name}_mean"], row[f"{name}_std"]
            cells.append("" if mean is None else f"{mean:.1%}" + ("" if spread is None else f" ± {100 * spread:.1f}"))
        cells += ["" if (mean := row[f"test/{name}_mean"]) is None else f"{mean:.1%}" for name in controls]
        seconds, at_equal = row.get("seconds"), row.get("val/puzzle_acc_at_equal_flops")
        cells += ["" if seconds is None else f"{seconds:,.0f}", "" if at_equal is None else f"{at_equal:.1%}"]
        table.add_row(
            *(
                Text(str(cell))
                for cell in (*cells, row["jobs"] + f" ({NOT_TRUSTED})" * (row.get("verdict") == NOT_TRUSTED))
            )
        )
    print_table(table)
    print(f"Saved as {saved_as}")
