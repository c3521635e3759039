"""The rollout of `pair_relations`, and what is fitted beside the gradient steps."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from lightning import Trainer

from enso.methods.relations.answers import breaches
from enso.methods.relations.learner import Learner
from enso.methods.relations.pairs.calibration import Calibrator
from enso.models.base import Batch, Outputs
from enso.tasks.problem import Array
from enso.training.rollout import ROLLOUTS, CarryingRollout

log = logging.getLogger(__name__)
_LEAST_GAIN = 0.02  # of the held-out loss, in `trial_updates`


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


class Calibration(Learner):
    """The rules come after the first update. The network is then trained only while it helps."""

    def __init__(self) -> None:
        super().__init__(loss=math.inf)

    def _stage(self, trainer: Trainer, module: Any, stage: Callable[[Calibrator], Any]) -> Any:
        return self.on_first_rank(trainer, module, lambda *given: stage(Calibrator(*given)))

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: object, **__: object) -> None:
        trial, step = pl_module.model.trial_updates, trainer.global_step
        if step == 1:
            log.info("Finding the rules")
            trainer.should_stop |= self._stage(trainer, pl_module, Calibrator.fit_rules)
        if step == trial and not trainer.should_stop:
            trainer.should_stop = self._stage(trainer, pl_module, Calibrator.drop_idle_network)
        if trial and not step % trial and not trainer.should_stop:
            before, self.state["loss"] = self.state["loss"], self._stage(trainer, pl_module, Calibrator.held_out_loss)
            trainer.should_stop = self.state["loss"] > (1 - _LEAST_GAIN) * before
        if trainer.should_stop and trial and (step == 1 or not step % trial):
            log.info("The network has nothing more to add")

    def finish(self, trainer: Trainer, module: Any) -> None:
        if module.model.has_network:
            self._stage(trainer, module, Calibrator.fit_network)

    def refit(self, model: Any, training: Sequence[Array], held_out: Sequence[Array], seed: int) -> None:
        Calibrator(model, training, held_out, seed).fit_rules()
        model.has_network.zero_()  # it has seen every fold

    def example(self, model: Any, question: Array, answer: Any, label: Array) -> dict[str, Any]:
        energy, words = model.learned_energy(), model.task.words
        problem, shown = next(energy.problems(question[None])), {"question": words(question[: model.question_cells])}
        for name, row in (("answer", answer), ("label", label)):
            shown |= {name: words(row[: model.cells]), f"{name}_fits": not breaches(problem, energy.places(row))}
        return shown | {"columns": model.question_encoder.columns}
