"""The rollout and the loss terms of `pair_relations`, and what is fitted beside the gradient steps."""

import logging
from pathlib import Path
from typing import Any, cast

import torch
from lightning import Callback, Trainer
from torch import Tensor

from enso.errors import optional
from enso.losses.objective import LOSS_TERMS
from enso.losses.reduction import Reduction
from enso.methods.relations.pairs.calibration import Calibrator
from enso.models.base import Batch, Outputs
from enso.runs.folder import RunFolder
from enso.system.writing import write_json
from enso.training.ranks import copy_from_first_rank, from_all_ranks
from enso.training.rollout import ROLLOUTS, CarryingRollout, rows_of

log = logging.getLogger(__name__)
_FITTED_ROWS, _HELD_OUT_ROWS = 20_000, 256
_EXAMPLES = 4  # that a report shows


@ROLLOUTS.register("pair_episodes")
class PairEpisodes(CarryingRollout):
    """The encoder works on a question for several updates. The firm couplings see new pairs in each."""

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
        outputs.extras |= model.contrast(puzzles, labels)
        return outputs


@LOSS_TERMS.register("firm_paid")
def firm_paid_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """What true pairs pay. As its weight grows, only the couplings that they never pay for are left."""
    return outputs.extras.get("paid")


@LOSS_TERMS.register("firm_mismatch")
def firm_mismatch_loss(outputs: Outputs, reduction: Reduction) -> Tensor | None:
    """Minus what mismatched pairs pay."""
    return -outputs.extras["mismatched"] if "mismatched" in outputs.extras else None


class Calibration(Callback):
    def __init__(self) -> None:
        self._fitted_at, self._examples = 0, list[dict[str, Any]]()

    def state_dict(self) -> dict[str, Any]:
        return {"fitted_at": self._fitted_at}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._fitted_at = state_dict["fitted_at"]

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        model = pl_module.model
        model.is_firm_fixed = 0 < model.firm_updates <= trainer.global_step
        if not model.firm.ends.any():
            questions, answers = (
                model.symbols.new_tensor(part.astype(int)) for part in rows_of(trainer, "train", _FITTED_ROWS)
            )
            model.firm.choose_ends(questions[:, : model.question_cells], model.held(answers)[1])
            copy_from_first_rank(model.firm.ends)

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, *_: object, **__: object) -> None:
        model = pl_module.model
        model.is_firm_fixed = 0 < model.firm_updates <= trainer.global_step
        if not model.is_firm_fixed:
            model.firm.project()

    def _fit(self, trainer: Trainer, module: Any, may_go_on: bool) -> bool:
        """On the first rank, for all. If training may go on and should, it fits no search and gives False."""
        model, outcome = module.model, cast(Any, None)
        if trainer.is_global_zero:
            log.info("Fitting the parts that need no gradients")
            rows = rows_of(trainer, "train", _FITTED_ROWS), rows_of(trainer, "val", _HELD_OUT_ROWS)
            with module.solving():
                calibrator = Calibrator(model, *rows, module.seed)
                if not model.is_firm_fixed:
                    calibrator.fit_rules()
                is_last = not (may_go_on and calibrator.needs_soft())
                if not may_go_on:
                    calibrator.fit_pair_scale()
                if is_last:
                    calibrator.fit_search()
            outcome = is_last, {name: part.cpu() for name, part in model.state_dict().items()}
        is_last, fitted = from_all_ranks(outcome)[0]
        model.load_state_dict(fitted)
        self._fitted_at = trainer.global_step if is_last else self._fitted_at
        return bool(is_last)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: object, **__: object) -> None:
        if trainer.global_step == pl_module.model.firm_updates and not trainer.should_stop:
            trainer.should_stop = self._fit(trainer, pl_module, may_go_on=True)
            log.info("The soft couplings have %s to add", "nothing" if trainer.should_stop else "more")

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and trainer.global_step != self._fitted_at:
            self._fit(trainer, pl_module, may_go_on=False)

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
