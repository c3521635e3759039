"""`enso.learn()` learns an energy, `enso.load()` solves, and `enso.build()` gives a LightningModule and its data."""

import importlib
import logging
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Unpack

if TYPE_CHECKING:
    from enso.api import Solver
    from enso.data.module import EnsoData
    from enso.files.tables import Reading
    from enso.tasks.problem import Problem
    from enso.training.module import EnsoModule
__all__ = ["EnsoModule", "Problem", "build", "learn", "load"]
__version__ = "0.4.0"
# Everything is imported late, so that `import enso` costs nothing.
_HOMES = {"Problem": "enso.tasks.problem", "EnsoModule": "enso.training.module"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'enso' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def load(checkpoint: str | Path | None = None, plugins: Iterable[str | ModuleType] = ()) -> "Solver":
    """The shipped 9 x 9 model, "general", or the model in a checkpoint, a weights file or a run folder."""
    from enso.api import Solver
    from enso.engine import open_engine
    from enso.system.registry import load_plugins

    load_plugins([plugins] if isinstance(plugins, str) else [one for one in plugins if isinstance(one, str)])
    model = Solver(open_engine(checkpoint or "shipped"))
    if model.warning:
        warnings.warn(model.warning, stacklevel=2)
    return model


def learn(
    rows: Any,
    *,
    blank: str | int | None = None,
    seed: int = 0,
    unique: bool = False,
    plugins: Iterable[str] = (),
    **reading: "Unpack[Reading]",
) -> "Solver":
    """A model of questions and their answers, or of valid rows. `rows` is a path, text, lists, an array or a DataFrame.

    A dot, a question mark, None, NaN or `blank` is a hidden cell. It warns if the model cannot be trusted.
    With `unique`, each question has one answer. `plugins` names a module with a checker of answers.
    `question`, `answer`, `columns`, `header` and `encoding` say how to read the table.
    """
    from enso.cli.learn import learned_run

    with learned_run(
        rows,
        {"blank": blank, **reading},
        seed,
        is_quiet=True,
        is_unique=unique,
        plugins=[plugins] if isinstance(plugins, str) else list(plugins),
    ) as folder:
        model = load(folder.weights)
        account = folder.record().get("account", "")
        model.file = folder.weights.read_bytes()
    logging.getLogger(__name__).log(logging.WARNING if ". " in account else logging.INFO, account)
    return model


def build(*overrides: str, config_dir: str | Path | None = None) -> "tuple[EnsoModule, EnsoData]":
    """What `python -m enso.train` would train, for a Trainer of your own. It makes no run folder."""
    from enso.cli.compose import build_pair

    return build_pair(overrides, config_dir)
