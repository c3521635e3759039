"""The frame of every learner: a callback that fits rules on the first rank, and hands them to all."""

from collections.abc import Callable
from typing import Any

from lightning import Callback, Trainer

from enso.training.ranks import from_all_ranks
from enso.training.rollout import rows_of

_MOST_ROWS, _HELD_OUT_ROWS = 20_000, 256


class Learner(Callback):
    """`state` outlasts a stop of the run."""

    def __init__(self, **state: Any) -> None:
        self.state: dict[str, Any] = {"finished_at": 0, **state}

    def state_dict(self) -> dict[str, Any]:
        return dict(self.state)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state |= state_dict

    def on_first_rank(self, trainer: Trainer, module: Any, fit: Callable[..., Any]) -> Any:
        """`fit(model, training, held_out, seed)` may change the model. Each part of the rows is questions and labels."""
        outcome = None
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
