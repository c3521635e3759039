"""The report: one HTML file that needs no other, with its table of settings also as Markdown, LaTeX and CSV."""

import base64
import io
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from jinja2 import Environment, PackageLoader

from enso.errors import require
from enso.report.history import History, best_of
from enso.report.plots import make_plots
from enso.runs.comparison import CONTROLS, MEASURES, NOT_TRUSTED, Z_95, at_equal_compute
from enso.system.writing import as_text_cell, write_bytes, write_csv, write_text

_SHARES = {
    "val/puzzle_acc": "Validation, %",
    "test/puzzle_acc": "Test, %",
    "test/learned_energy_puzzle_acc": "Learned energy alone, %",
    "test/no_model_puzzle_acc": "No model, %",
}
_OF_LEARNED = {"test/accepted": "Labels accepted, %", "test/answer_fits": "Answers that fit the rules, %"}
_MOST_KEYS = 4  # in which runs differ. With more, they go by their names
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "|": r"\textbar{}",
}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "\n": " "} | {mark: f"\\{mark}" for mark in "&%$#_{}"}
_LATEX |= {mark: f"{{{mark}}}" for mark in "[*"}  # at a row's start, they would belong to the line break before


class Cell(NamedTuple):
    text: str
    values: dict[str, Any]  # for the CSV, by column


def _over_seeds(name: str, shares: list[float | None]) -> Cell:
    known = [share for share in shares if share is not None]
    mean, spread = statistics.mean(known) if known else None, statistics.stdev(known) if len(known) > 1 else None
    text = "" if mean is None else f"{100 * mean:.1f}" + ("" if spread is None else f" ± {100 * spread:.1f}")
    return Cell(text, {f"{name}_mean": mean, f"{name}_std": spread})


def _why_absent(runs: list[History]) -> str:
    return "; ".join(dict.fromkeys(run.why_no_control for run in runs))


def _share(name: str, runs: list[History]) -> Cell:
    """The mean over seeds. A lone run gets its interval over the puzzles, and a missing control its reason."""
    (stage, figure), (text, values) = name.split("/"), _over_seeds(name, [run.figures.get(name) for run in runs])
    intervals = [interval for run in runs if (interval := run.interval(stage, figure))]
    low, high = intervals[0] if len(intervals) == 1 else (None, None)
    if low is not None and high is not None:
        text += f" ({100 * low:.1f} to {100 * high:.1f})"
    values = values | {f"{name}_low": low, f"{name}_high": high}
    if figure not in CONTROLS:
        return Cell(text, values)
    why = "" if text else _why_absent(runs)
    return Cell(text or f"none: {why}", values | {f"{name}_absent": why})


def _solved(runs: list[History]) -> dict[str, float]:
    """For each puzzle that all were tested on, the share of the runs that solved it."""
    marks = [run.marks for run in runs if run.marks]
    shared = set.intersection(*map(set, marks)) if marks else set()
    return {puzzle: statistics.fmean(own[puzzle] for own in marks) for puzzle in sorted(shared)}


def _paired(runs: list[History], best: list[History]) -> Cell:
    ours, theirs = _solved(runs), _solved(best)
    gaps = [ours[puzzle] - theirs[puzzle] for puzzle in ours if puzzle in theirs]
    names = ("paired_difference", "paired_low", "paired_high", "paired_puzzles")
    if runs is best or len(gaps) < 2:
        return Cell("best" if runs is best else "", dict.fromkeys(names))
    mean, half = statistics.fmean(gaps), Z_95 * statistics.stdev(gaps) / len(gaps) ** 0.5
    half = half or 3 / len(gaps)  # where all gaps are alike, by the rule of three
    low, high = max(-1, mean - half), min(1, mean + half)
    text = f"{100 * mean:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"
    return Cell(text, dict(zip(names, (mean, low, high, len(gaps)), strict=True)))


def _fact(name: str, values: list[Any]) -> Cell:
    distinct = [value for value in dict.fromkeys(values) if isinstance(value, int | float)]
    return Cell(" or ".join(f"{value:,.0f}" for value in distinct), {name: " ".join(f"{one:.0f}" for one in distinct)})


@dataclass(frozen=True)
class Summary:
    """The table for a paper: a row for each setting, over its seeds."""

    headings: list[str]
    rows: list[list[Cell]]
    caption: str

    @classmethod
    def of(cls, histories: list[History]) -> "Summary":
        """Of the finished runs, in the order of their folders."""
        finished = [history for history in histories if history.status == "finished"]
        settings = {one.setting: [run for run in finished if run.setting == one.setting] for one in finished}
        best = settings[winner.setting] if len(settings) > 1 and (winner := best_of(finished)) else None
        budget, scores = at_equal_compute([run.curves for run in finished], "flops")
        at_equal = {run.name: score for run, score in zip(finished, scores, strict=True)}
        rows, measures = [], list(dict.fromkeys(run.measure for run in finished))
        is_learned = any("summary" in run.learned for run in finished)
        for runs in settings.values():
            swept = {key: value for key, value in runs[0].differences.items() if key != "seed"} or {"run": runs[0].name}
            swept = swept if len(swept) <= _MOST_KEYS else {"run": ", ".join(run.name for run in runs)}
            row = {key: Cell(str(value), {key: value}) for key, value in swept.items()}
            verdict = (
                NOT_TRUSTED if any(run.is_distrusted for run in runs) else "Trusted" * ("is_trusted" in runs[0].learned)
            )
            row["Verdict"] = Cell(verdict, {"verdict": verdict})
            if is_learned or len(measures) > 1:
                row |= {label: _share(name, runs) for name, label in _OF_LEARNED.items()}
                row["Validation and test count"] = Cell(runs[0].measure, {"measure": runs[0].measure})
            row["Parameters"] = _fact("parameters", [run.parameters for run in runs])
            row["Seeds"] = _fact("seeds", [len(runs)])
            for name, heading in (("puzzles", "Puzzles"), ("step_budget", "Steps"), ("chains", "Chains")):
                row[heading] = _fact(f"test/{name}", [run.figures.get(f"test/{name}") for run in runs])
            row |= {label: _share(name, runs) for name, label in _SHARES.items()}
            if best:
                row["Test less the best's"] = _paired(runs, best)
                row["Validation at equal FLOPs, %"] = _over_seeds(
                    "val/puzzle_acc_at_equal_flops", [at_equal[run.name] for run in runs]
                )
            rows.append(row)
        headings = [heading for heading in (rows[0] if rows else ()) if any(row[heading].text for row in rows)]
        caption = (
            (measures[0] if len(measures) == 1 else "Held-out figures")
            + ", as mean ± deviation over seeds" * (len(finished) > len(settings))
            + "."
        )
        if "Answers that match their label" in measures:
            caption += " Where a question has several right answers, few match the label."
        if finished and not any(f"test/{name}" in run.figures for name in CONTROLS for run in finished):
            headings = [
                heading for heading in headings if heading not in [_SHARES[f"test/{name}"] for name in CONTROLS]
            ]
            caption += f" There are no controls: {_why_absent(finished)}."
        caption += " One seed has a 95% interval over its puzzles." * any(len(runs) == 1 for runs in settings.values())
        if best:
            caption += (
                " The difference is from the setting that was best on validation, in points, on the same puzzles."
            )
            caption += " Its 95% interval covers the puzzles, and not the seeds."
            caption += f" Equal FLOPs are at most {budget:.2g}, for training." if budget else ""
        return cls(headings, [[row.get(heading, Cell("", {})) for heading in headings] for row in rows], caption)

    def _lines(self) -> list[list[str]]:
        return [self.headings, *([cell.text for cell in row] for row in self.rows)]

    def markdown(self) -> str:
        special = r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])"
        head, *body = (
            "| " + " | ".join(re.sub(special, r"\\\g<0>", " ".join(text.split())) for text in line) + " |"
            for line in self._lines()
        )
        return "\n".join([head, "|" + "---|" * len(self.headings), *body, "", self.caption, ""])

    def latex(self) -> str:
        """It needs the package booktabs."""
        escapes = str.maketrans(_LATEX)
        head, *body = (" & ".join(text.translate(escapes) for text in line) + r" \\" for line in self._lines())
        opening = [r"\begin{table}", r"\centering", rf"\caption{{{self.caption.translate(escapes)}}}"]
        table = [rf"\begin{{tabular}}{{l{'r' * (len(self.headings) - 1)}}}", r"\toprule", head, r"\midrule", *body]
        return "\n".join([*opening, *table, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])

    def save(self, stem: Path) -> None:
        flat = [{name: value for cell in row for name, value in cell.values.items()} for row in self.rows]
        lines: list[list[Any]] = [list(flat[0]), *([row.get(name) for name in flat[0]] for row in flat)]
        safe = ([as_text_cell(cell) if isinstance(cell, str) else cell for cell in line] for line in lines)
        write_csv(Path(f"{stem}.csv"), safe)
        write_text(Path(f"{stem}.md"), self.markdown())
        write_text(Path(f"{stem}.tex"), self.latex())


def write_report(histories: list[History], out: Path, heat_map_keys: Sequence[str] | None = None) -> Path:
    """Gives the folder that the plots were also saved in. The table of settings is saved beside it."""
    keys = list({key: None for history in histories for key in history.differences})
    for key in heat_map_keys or []:
        require(key in keys, f"The runs do not differ in {key}. They differ in: {', '.join(keys) or 'nothing'}.")
    folder, plots = out.with_name(f"{out.stem}_plots"), []
    with matplotlib.rc_context({"text.parse_math": False, "axes.formatter.use_mathtext": False}):  # a user's $ is text
        for plot in make_plots(histories, heat_map_keys or [key for key in keys if key != "seed"][:2]):
            png = io.BytesIO()
            plot.figure.savefig(png, format="png", dpi=110)
            write_bytes(folder / f"{plot.name}.png", png.getvalue())
            plots.append((plot, base64.b64encode(png.getvalue()).decode()))
    equal = {measure: at_equal_compute([history.curves for history in histories], measure) for measure in MEASURES}
    template = Environment(loader=PackageLoader("enso.report"), autoescape=True).get_template("report.html")
    if (summary := Summary.of(histories)).rows:
        summary.save(out.with_name(f"{out.stem}_table"))
    parts = {"keys": keys, "plots": plots, "best": best_of(histories), "equal": equal, "summary": summary}
    write_text(out, template.render(histories=histories, **parts))
    return folder
