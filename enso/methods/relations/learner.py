"""The frame of every learner: a callback that fits rules on the first rank, and hands them to all."""

import copy
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, Trainer

from enso.data.splits import FEWEST_HELD_OUT
from enso.errors import optional
from enso.methods.relations.verdict import FOLDS
from enso.runs.folder import RunFolder
from enso.system.writing import write_json
from enso.tasks.problem import Array
from enso.training.ranks import from_all_ranks
from enso.training.rollout import rows_of

_MOST_ROWS, _HELD_OUT_ROWS, _FOLDS = 20_000, 256, 5
_EXAMPLES = 4  # that a report shows


class Learner(Callback):
    """Fits a model's rules during a run, and cross-validates them. Its `state` outlasts a stop."""

    def __init__(self, **state: Any) -> None:
        self.state: dict[str, Any] = {"finished_at": 0, **state}
        self._examples = list[dict[str, Any]]()

    def state_dict(self) -> dict[str, Any]:
        return dict(self.state)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state |= state_dict

    def on_first_rank(self, trainer: Trainer, module: Any, fit: Callable[..., Any]) -> Any:
        """Runs `fit(model, training, held_out, seed)`, and hands its result and the changed model to all ranks.

        The rows come as questions and labels.
        """
        outcome: Any = None
        if trainer.is_global_zero:
            rows = rows_of(trainer, "train", _MOST_ROWS), rows_of(trainer, "val", _HELD_OUT_ROWS)
            with module.solving():
                result = fit(module.model, *rows, module.seed)
            outcome = result, {name: part.cpu() for name, part in module.model.state_dict().items()}
        result, fitted = from_all_ranks(outcome)[0]
        module.model.load_state_dict(fitted)
        return result

    def finish(self, trainer: Trainer, module: Any) -> None:
        """Brings the energy up to date with the network, before it is used."""
        raise NotImplementedError

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and trainer.global_step != self.state["finished_at"]:
            self.finish(trainer, pl_module)
            self.state["finished_at"] = trainer.global_step

    on_train_end = on_validation_start

    def example(self, model: Any, question: Array, answer: Any, label: Array) -> dict[str, Any] | None:
        """A tested question for the report, with whether its answer and its label fit the rules."""
        return None

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, *_: object, **__: object
    ) -> None:
        questions, labels = (batch[name].cpu().numpy() for name in ("puzzles", "solutions"))
        rows = zip(questions, (outputs or {}).get("answer", ()), labels, strict=False)
        shown = (self.example(pl_module.model, *row) for row in islice(rows, _EXAMPLES * (not self._examples)))
        self._examples += list(filter(None, shown))

    def after_run(self, trainer: Trainer, module: Any) -> None:
        with optional("write the report's examples"):
            write_json(RunFolder(Path(trainer.default_root_dir)).examples, {"examples": self._examples})

    def refit(self, model: Any, training: Sequence[Array], held_out: Sequence[Array], seed: int) -> None:
        """Fits the rules again, to a part of the rows. The network stays as it is."""
        raise NotImplementedError

    def on_test_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int, *_: object) -> None:
        """Cross-validates the rules, where the test has few rows. It takes only as many folds as give enough."""
        has_few = hasattr(data := trainer.datamodule, "split") and data.size("test") < FEWEST_HELD_OUT
        if batch_idx or not trainer.is_global_zero or not has_few:
            return
        rows = np.unique(np.stack(rows_of(trainer, "train", _MOST_ROWS), 1), axis=0)
        folds, tested = np.random.default_rng(pl_module.seed).permutation(len(rows)) % _FOLDS, 0
        for fold in range(_FOLDS * (len(rows) >= 2 * _FOLDS)):
            if tested < 2 * FEWEST_HELD_OUT:
                model, held_out = copy.deepcopy(pl_module.model), rows[folds == fold][:_HELD_OUT_ROWS]
                with pl_module.solving():
                    training = rows[folds != fold].swapaxes(0, 1)
                    self.refit(model, training, rows_of(trainer, "val", _HELD_OUT_ROWS), pl_module.seed)
                pl_module.score_apart(model, *held_out.swapaxes(0, 1), FOLDS)
                tested += len(held_out)
