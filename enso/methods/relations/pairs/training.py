"""The rollout of `pair_relations`, and what is fitted beside the gradient steps."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import torch
from lightning import Callback, Trainer

from enso.errors import optional
from enso.methods.relations.pairs.calibration import Calibrator
from enso.models.base import Batch, Outputs
from enso.runs.folder import RunFolder
from enso.system.writing import write_json
from enso.training.ranks import from_all_ranks
from enso.training.rollout import ROLLOUTS, CarryingRollout, rows_of

log = logging.getLogger(__name__)
_FITTED_ROWS, _HELD_OUT_ROWS = 20_000, 256
_EXAMPLES = 4  # that a report shows


@ROLLOUTS.register("pair_episodes")
class PairEpisodes(CarryingRollout):
    """The encoder works on a question for several updates."""

    model: Any

    def __call__(self, batch: Batch, rows: slice) -> Outputs:
        model, puzzles, labels = self.model, batch["puzzles"][rows], batch["solutions"][rows]
        age, length = torch.zeros_like(puzzles[:, 0]), torch.full_like(puzzles[:, 0], model.episode)
        length -= torch.randint_like(length, min(2, model.episode))  # so that the episodes fall out of step
        fresh = {"puzzles": puzzles, "solutions": labels, "state": model.blank_state(len(puzzles))}
        carried, _ = self.carry_on(fresh | {"age": age, "length": length}, rows, len(batch["puzzles"]))
        outputs: Outputs = model.predict(carried["puzzles"], carried["solutions"], carried["state"].clone())
        carried["state"].copy_(outputs.extras.pop("state").detach())
        carried["age"] += 1
        return outputs


class Calibration(Callback):
    def __init__(self) -> None:
        self._fitted_at, self._examples = 0, list[dict[str, Any]]()

    def state_dict(self) -> dict[str, Any]:
        return {"fitted_at": self._fitted_at}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._fitted_at = state_dict["fitted_at"]

    def _fit(self, trainer: Trainer, module: Any, stage: Callable[[Calibrator], bool]) -> bool:
        """On the first rank, for all. If the `stage` says that the energy is final, the search is fitted too."""
        model, outcome = module.model, cast(Any, None)
        if trainer.is_global_zero:
            rows = rows_of(trainer, "train", _FITTED_ROWS), rows_of(trainer, "val", _HELD_OUT_ROWS)
            with module.solving():
                calibrator = Calibrator(model, *rows, module.seed)
                if is_final := stage(calibrator):
                    calibrator.fit_search()
            outcome = is_final, {name: part.cpu() for name, part in model.state_dict().items()}
        is_final, fitted = from_all_ranks(outcome)[0]
        model.load_state_dict(fitted)
        self._fitted_at = trainer.global_step if is_final else self._fitted_at
        return bool(is_final)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: object, **__: object) -> None:
        if trainer.global_step == 1:
            log.info("Fitting the parts that need no gradients")
            if self._fit(trainer, pl_module, Calibrator.fit_rules):
                log.info("The objective breaks ties as the labels do, so the soft couplings are left out")
                trainer.should_stop = True
        if trainer.global_step == pl_module.model.trial_updates and not trainer.should_stop:
            trainer.should_stop = self._fit(trainer, pl_module, Calibrator.has_idle_soft)
            log.info("The soft couplings have %s to add", "nothing" if trainer.should_stop else "more")

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and trainer.global_step != self._fitted_at:
            self._fit(trainer, pl_module, Calibrator.fit_pair_scale)

    on_train_end = on_validation_start

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Batch, *_: object, **__: object
    ) -> None:
        model, task = pl_module.model, pl_module.model.task
        for at in range(min(_EXAMPLES, len(batch["puzzles"])) * (not self._examples)):
            rows = (batch["puzzles"][at, : model.question_cells], outputs["answer"][at], batch["solutions"][at])
            question, answer, label = (task.words(row.tolist()) for row in rows)
            shown = {"question": question, "answer": answer[: model.cells], "label": label[: model.cells]}
            self._examples.append(shown | {"columns": model.question_encoder.columns})

    def after_run(self, trainer: Trainer, module: Any) -> None:
        with optional("write the report's examples"):
            write_json(RunFolder(Path(trainer.default_root_dir)).examples, {"examples": self._examples})
