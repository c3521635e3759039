"""Models by name. A checkpoint stores a name and plain values, never code to run."""

from collections.abc import Mapping
from typing import Any

from enso.errors import NoRulesError, require
from enso.models import _cell_jepa, _relations, as2, chain_selector, general, jepa, visual_factor  # noqa: F401 (they register themselves)
from enso.models.base import MODELS, ReasoningModel
from enso.tasks.base import Task
from enso.tasks.examples import Examples
from enso.tasks.sudoku_boards import SUDOKU


def build_model(spec: Mapping[str, Any], task: Task = SUDOKU) -> ReasoningModel:
    """`spec` is the `model` section of a config."""
    values = dict(spec)
    kind = MODELS.find(name := values.pop("name", None), "model.name")
    is_for_examples = issubclass(kind, _relations.RelationJepa)
    require(
        is_for_examples == isinstance(task, Examples),
        "model=relations and task=examples go together. Try +experiment=learn.",
    )
    try:
        model = kind.from_settings(values, getattr(task, "rules", None))
    except NoRulesError:
        raise NoRulesError(
            f"model={name} needs rules, and this task has none. With task=table, use model=recursive or model=jepa."
        ) from None
    model._task = task
    return model
