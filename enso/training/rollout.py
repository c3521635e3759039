"""How a batch becomes the outputs that the losses score."""

import inspect
from itertools import islice
from typing import Any

import numpy as np
from torch import Tensor

from enso.models.base import Batch, Outputs, ReasoningModel
from enso.samplers.base import Sampler
from enso.system.registry import Registry
from enso.tasks.problem import Array
from enso.training.settings import EpisodeSettings

ROLLOUTS: Registry[type["Rollout"]] = Registry("rollout")


@ROLLOUTS.register("forward")
class Rollout:
    """One forward pass."""

    def __init__(self, model: ReasoningModel) -> None:
        self.model = model

    @classmethod
    def for_run(cls, model: Any, episode: EpisodeSettings, solver: Sampler) -> "Rollout":
        """`episode` and `solver` are the run's sections of those names."""
        settings = inspect.signature(cls).parameters.get("settings")
        return cls(model, *[episode] * bool(settings and settings.annotation is EpisodeSettings))

    def __call__(self, batch: Batch, rows: slice) -> Outputs:
        """`rows` is the micro-batch."""
        return self.model({name: part[rows] for name, part in batch.items()})

    def oracle(self, batch: Batch) -> Outputs | None:
        return self.model.oracle(batch)

    def state(self) -> dict[str, Tensor]:
        """What is carried between updates, with one row for each of this rank's boards."""
        return {}

    def restore(self, state: dict[str, Tensor]) -> None:
        if state:
            raise ValueError("this model carries no chains")


class CarryingRollout(Rollout):
    """Each update offers every row a new puzzle, which it takes if its episode is over.

    So the loader's position follows from the step alone.
    """

    def __init__(self, model: ReasoningModel) -> None:
        super().__init__(model)
        self._chains: dict[str, Tensor] = {}

    def state(self) -> dict[str, Tensor]:
        return self._chains

    def restore(self, state: dict[str, Tensor]) -> None:
        self._chains = state

    def carry_on(self, fresh: dict[str, Tensor], rows: slice, boards: int) -> tuple[dict[str, Tensor], Tensor]:
        """Views of the carried `rows`, in which those whose `age` reached their `length` are `fresh`; and which."""
        if not self._chains:
            self._chains = {name: part.new_zeros(boards, *part.shape[1:]) for name, part in fresh.items()}
        self._chains = {name: part.to(self.model.device) for name, part in self._chains.items()}
        chains = {name: part[rows] for name, part in self._chains.items()}
        over = (chains["age"] >= chains["length"]).nonzero().squeeze(1)
        for name, part in fresh.items():
            chains[name][over] = part[over]
        return chains, over


def make_rollout(model: ReasoningModel, episode: EpisodeSettings, solver: Sampler) -> Rollout:
    return ROLLOUTS.find(model.rollout, "the model's rollout").for_run(model, episode, solver)


def rows_of(trainer: Any, split: str, most: int) -> tuple[Array, Array]:  # -> puzzles and solutions, [B, C] twice
    """The first rows of "train" or "val", for a callback that fits something to them. With no "val", it is "train"."""
    if hasattr(data := trainer.datamodule, "split"):
        split = split if data.size(split) else "train"
        return data.split(split).gather(np.arange(min(most, data.size(split))))
    batches = (split == "val" and trainer.val_dataloaders) or trainer.train_dataloader
    rows = (row for batch in batches for row in np.stack([batch["puzzles"].numpy(), batch["solutions"].numpy()], 1))
    pairs = np.unique(np.stack(list(islice(rows, most))), axis=0)
    return pairs[:, 0], pairs[:, 1]
