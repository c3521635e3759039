"""The raw figures and the tables of `jepa_study.sh`.

python benchmarks/jepa_tables.py FOLDER [--out benchmarks/jepa_study.csv]
"""

import argparse
import csv
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

from enso.runs.comparison import MEASURES, at_equal_compute
from enso.runs.folder import RunFolder, read_curves

KEPT = ("puzzles", "puzzle_acc", "cell_acc", "oracle_puzzle_acc", "oracle_cell_acc", "z_context_variance")
KEPT += tuple(f"within_steps/{steps}" for steps in (0, 4, 16, 64))


def spread(rows: list[dict[str, Any]], name: str, scale: float = 100, digits: int = 1) -> str:
    values = [scale * row[name] for row in rows if row.get(name) is not None]
    deviation = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.{digits}f}{deviation}" if values else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("jepa_study.csv"))
    options, groups = parser.parse_args(), defaultdict(list)
    for metrics in sorted(options.folder.rglob("metrics.json")):
        run, name = RunFolder(metrics.parent), metrics.parent.relative_to(options.folder)
        figures, config = run.figures(), run.config()
        row = {"run": str(name), "lambda_ic": config.get("loss", {}).get("lambda_ic")}
        row |= {"batch_size": config["data"]["batch_size"]}
        row |= {measure: run.record().get("compute", {}).get(measure) for measure in MEASURES}
        row |= {f"{stage}/{kept}": figures.get(f"{stage}/{kept}") for stage in ("val", "test") for kept in KEPT}
        groups[str(name if name.parts[0] == "sweep" else name.parent)].append(row)
    rows = [row for group in groups.values() for row in group]
    with options.out.open("w", newline="") as stream:
        writer = csv.DictWriter(
            stream, [name for name in rows[0] if any(row[name] is not None for row in rows)], extrasaction="ignore"
        )
        writer.writeheader()
        writer.writerows({k: f"{v:.4g}" if isinstance(v, float) else v for k, v in row.items()} for row in rows)

    shown = ["test/puzzle_acc", "test/cell_acc", "test/within_steps/4", "test/within_steps/16", "val/puzzle_acc"]
    print("Runs", *shown, "val/z_context_variance", sep=" | ")
    for name, group in groups.items():
        print(
            name, *(spread(group, figure) for figure in shown), spread(group, "val/z_context_variance", 1, 2), sep=" | "
        )
    models = sorted(options.folder.glob("models/*/0"))
    curves = [read_curves(RunFolder(model).curves) for model in models]
    with options.out.with_name(f"{options.out.stem}_compute.csv").open("w", newline="") as stream:
        columns = ["step", *(f"compute/{measure}" for measure in MEASURES), "val/puzzle_acc"]
        csv.writer(stream).writerows(
            [["model", *columns]]
            + [
                [model.parent.name, *(f"{row[column]:.4g}" for column in columns)]
                for model, course in zip(models, curves, strict=True)
                for row in course
                if "val/puzzle_acc" in row
            ]
        )
    for measure in MEASURES:
        budget, scores = at_equal_compute(curves, measure)
        print(
            f"Within {budget} {measure}:",
            {model.parent.name: score for model, score in zip(models, scores, strict=True)},
        )


if __name__ == "__main__":
    main()
