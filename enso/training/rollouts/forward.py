"""How a batch becomes the outputs that the losses score."""

from torch import Tensor

from enso.models.base import Batch, JointEmbeddingModel, Outputs, ReasoningModel


class Rollout:
    """One forward pass."""

    def __init__(self, model: ReasoningModel) -> None:
        self.model = model

    def __call__(self, batch: Batch, rows: slice) -> Outputs:
        """`rows` is the micro-batch."""
        return self.model({name: part[rows] for name, part in batch.items()})

    def oracle(self, batch: Batch) -> Outputs | None:
        """A pass whose latent is given the solution. It shows what the decoder can do, and solves nothing."""
        return self.model(batch) if isinstance(self.model, JointEmbeddingModel) else None

    def state(self) -> dict[str, Tensor]:
        """What is carried between updates, with one row for each of this rank's boards."""
        return {}

    def restore(self, state: dict[str, Tensor]) -> None:
        if state:
            raise ValueError("this model carries no chains")
