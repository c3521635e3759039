"""`enso.learn()` finds rules, `enso.load()` solves, and `enso.build()` gives a LightningModule and its data."""

import importlib
import logging
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from enso import compat as compat

if TYPE_CHECKING:
    from enso.api import Solver
    from enso.data.module import EnsoData
    from enso.problems.problem import Problem as Problem
    from enso.training.module import EnsoModule as EnsoModule

__version__ = "0.2.0"

# Everything is imported late, so that `import enso` costs nothing.
_HOMES = {"Problem": "enso.problems.problem", "EnsoModule": "enso.training.module"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'enso' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def load(checkpoint: str | Path | None = None, plugins: Iterable[str | ModuleType] = ()) -> "Solver":
    """The shipped 9 x 9 model, "general", or the model in a checkpoint, a weights file or a run folder."""
    from enso.api import Solver
    from enso.inference.engines import open_engine
    from enso.parts.registry import load_plugins

    load_plugins([plugins] if isinstance(plugins, str) else [one for one in plugins if isinstance(one, str)])
    return Solver(open_engine(checkpoint or "shipped"))


def learn(
    rows: Any,
    *,
    blank: str | int | None = None,
    seed: int = 0,
    header: bool | None = None,
    columns: Sequence[str | int] = (),
) -> "Solver":
    """A model of the rules that these valid rows share. `rows` is a path, text, lists, an array or a DataFrame.

    A dot, a question mark, None, NaN or `blank` is a hidden cell. It warns if the rules cannot be trusted.
    """
    from enso.cli.jobs._learn import learned_run
    from enso.results._verdict import doubts

    reading = {
        "blank": blank,
        "header": header,
        "columns": columns if isinstance(columns, str) else list(columns) or None,
    }
    with learned_run(rows, reading, seed, is_quiet=True) as (folder, figures):
        model = load(folder.weights)
        account = folder.record().get("account", "")
        model.figures, model._file = figures, folder.weights.read_bytes()
    logging.getLogger(__name__).log(logging.WARNING if ". " in account else logging.INFO, account)
    if reasons := doubts(figures):
        warnings.warn(f"The learned rules cannot be trusted: {'; '.join(reasons)}.", stacklevel=2)
    return model


def build(*overrides: str, config_dir: str | Path | None = None) -> "tuple[EnsoModule, EnsoData]":
    """What `python -m enso.train` would train, for a Trainer of your own. It makes no run folder."""
    from enso.cli.jobs._compose import build_pair

    return build_pair(overrides, config_dir)
