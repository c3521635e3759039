"""Rich progress, on standard error."""

from typing import Any

from lightning.pytorch.callbacks import RichProgressBar


class UpdatesBar(RichProgressBar):
    def __init__(self) -> None:
        super().__init__(refresh_rate=1, console_kwargs={"stderr": True})

    def _get_train_description(self, current_epoch: int) -> str:
        return f"Epoch {current_epoch + 1}"

    def get_metrics(self, *arguments: Any, **named: Any) -> dict[str, Any]:
        return {name: value for name, value in super().get_metrics(*arguments, **named).items() if name != "v_num"}
