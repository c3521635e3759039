"""The report: one HTML file that needs no other."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from jinja2 import Environment, PackageLoader

from enso.errors import require
from enso.report.history import History, best_of
from enso.report.plots import make_plots
from enso.report.summary import Summary
from enso.runs.comparison import MEASURES, at_equal_compute
from enso.system.writing import write_bytes, write_text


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
