"""Which callbacks a fit or a test gets, and in which order."""

from collections.abc import Sequence
from typing import Any

from lightning import Callback

from enso.models._relations import RelationJepa
from enso.results.runs import MARKS, RunFolder
from enso.training.callbacks._marks import Marks
from enso.training.callbacks._rule_reading import RuleReading
from enso.training.callbacks.answer_rows import AnswerRows
from enso.training.callbacks.curves import Curves
from enso.training.callbacks.ema import TargetEma
from enso.training.callbacks.progress_log import ProgressLog


def _missing(wanted: Sequence[Callback], given: Sequence[Callback]) -> list[Callback]:
    return [new for new in wanted if not any(isinstance(old, type(new)) for old in given)]


def for_any_trainer(module: Any, log_every: int, given: Sequence[Callback]) -> list[Callback]:
    reading = [RuleReading()] if isinstance(module.model, RelationJepa) else []
    return _missing([TargetEma(module.model, module.schedule), Curves(module, log_every), *reading], given)


def for_a_test(folder: RunFolder, write_answers: bool) -> list[Callback]:
    return [Marks(folder.path / MARKS), *[AnswerRows(folder.answers)] * write_answers]


def for_a_run(
    module: Any, log_every: int, folder: RunFolder, given: Sequence[Callback], keeping: Sequence[Callback]
) -> list[Callback]:
    """Those `keeping` files come last, so that a checkpoint holds what all the others have done."""
    from enso.training.callbacks._picture import ValidationPicture  # a stock Trainer draws nothing

    own = _missing([ValidationPicture(folder.path / "trajectory.png"), ProgressLog()], given)
    return [*for_any_trainer(module, log_every, given), *given, *own, *keeping]
