"""Saves and ranks checkpoints, stops on a signal, and finds where a run goes on from."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.plugins import CheckpointIO
from torch import Tensor

from enso.errors import CheckpointError, DataError, Interrupted, TrainingError, require
from enso.runs.folder import RunFolder, read_curves
from enso.runs.trained import CHECKPOINT_VERSION, load_trained, read_checkpoint
from enso.system.signals import StopRequest
from enso.system.writing import write_bytes
from enso.training.loggers import CurvesLogger
from enso.training.ranks import from_all_ranks, mean_over_ranks

_GPU_CHECK_EVERY = 10  # a check waits for the device
_RANKING_KEYS = ("val_puzzles", "batch_size")


class AtomicCheckpointIO(CheckpointIO):
    """A failed write is kept in `failure`, so that all ranks can stop together."""

    def __init__(self, about: dict[str, Any]) -> None:
        self.about = about
        self.failure: str | None = None

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch would turn a full disk into a RuntimeError with no cause
        torch.save(checkpoint | {"enso": {"version": CHECKPOINT_VERSION, **self.about}}, content)
        try:
            write_bytes(Path(path), content.getvalue())
        except OSError as error:
            self.failure = f"Cannot write {path}: {error.strerror}. Earlier checkpoints are whole."

    def load_checkpoint(
        self, path: str | Path, map_location: Callable[..., Any] | None = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        return read_checkpoint(Path(path))

    def remove_checkpoint(self, path: str | Path) -> None:
        Path(path).unlink(missing_ok=True)


def _rank(figures: dict[str, float]) -> tuple[float, ...]:
    return -figures["val/puzzle_acc"], -figures["val/cell_acc"], -figures["step"]


class Checkpointing(Callback):
    """`last.ckpt` never holds an update whose validation is still to come.

    It is saved one update before a validation and again after it, so a run that is stopped in
    between repeats that one update, and misses no validation.
    """

    def __init__(
        self, module: Any, folder: Path, writer: AtomicCheckpointIO, stop: StopRequest, every: int, keep: int
    ) -> None:
        self.module, self.folder, self.writer, self.stop = module, folder, writer, stop
        self.every, self.keep = every, keep
        self.ranking: list[dict[str, float]] = []  # validation figures, the best first
        self.ranked_with: dict[str, Any] | None = None  # the `eval` settings behind those figures
        self._is_finite: Tensor | bool = True

    def state_dict(self) -> dict[str, Any]:
        return {"ranking": self.ranking}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.ranking = state_dict["ranking"]

    def on_load_checkpoint(self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        self.ranked_with = checkpoint["enso"].get("config", {}).get("eval")

    def on_train_start(self, trainer: Trainer, *_: object, **__: object) -> None:
        self.stop.listen()  # Lightning has just put in its own handler, which saves nothing
        starts = from_all_ranks((trainer.global_step, self.writer.about["data_fingerprint"], self.module.schedule))
        if len(set(starts)) > 1:
            raise TrainingError(
                "The ranks differ in their data, schedule or last checkpoint. Give them one run folder."
            )
        if len(sizes := set(from_all_ranks(self.module.micro_batch_size))) > 1:
            raise TrainingError(
                f"The ranks have micro-batches of {' and '.join(map(str, sorted(sizes)))} boards, as on unlike GPUs, "
                "and would wait for each other. Give them all one data.micro_batch_size."
            )
        now = self.writer.about.get("config", {}).get("eval") or {}
        if self.ranked_with and any(self.ranked_with.get(key) != now.get(key) for key in _RANKING_KEYS):
            self._rank_again(trainer)

    def file_of(self, figures: dict[str, float]) -> Path:
        return self.folder / f"step-{figures['step']}.ckpt"

    def _rank_again(self, trainer: Trainer) -> None:
        """On today's validation puzzles, or a lucky score on a few would outrank a better checkpoint for ever."""
        model, scored = self.module.model, []
        latest = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        model.eval()
        for old in self.ranking:
            files = (self.file_of(old), self.folder / "best.ckpt") if old is self.ranking[0] else (self.file_of(old),)
            if file := next(filter(Path.exists, files), None):
                model.load_state_dict(load_trained(file).model.state_dict())
                scored.append(self.module.score(trainer.val_dataloaders or []) | {"step": old["step"]})
        model.train().load_state_dict(latest)
        self.ranking = sorted(scored, key=_rank)
        self.mend_best(trainer)

    def mend_best(self, trainer: Trainer) -> None:
        """Make `best.ckpt` the first of the ranking, where it is missing or another."""
        best = self.folder / "best.ckpt"
        can_mend = trainer.is_global_zero and self.ranking and self.file_of(self.ranking[0]).exists()
        if can_mend and not (best.exists() and read_checkpoint(best)["global_step"] == self.ranking[0]["step"]):
            write_bytes(best, self.file_of(self.ranking[0]).read_bytes())

    def on_train_end(self, trainer: Trainer, *_: object) -> None:
        if not self.ranking:  # no validation has saved it
            self._save_last(trainer)

    def on_test_start(self, *_: object, **__: object) -> None:
        self.stop.listen()

    def _must_stop(self, trainer: Trainer, check_weights: bool = False) -> bool:
        is_finite = torch.as_tensor(self._is_finite, device=self.module.device)
        if check_weights:
            is_finite = is_finite & torch.nn.utils.get_total_norm(list(self.module.parameters())).isfinite()
        flags = torch.stack([~is_finite, is_finite.new_tensor(self.stop.requested)]).float()
        has_diverged, must_stop = mean_over_ranks(flags).tolist()
        if has_diverged:
            last = self.folder / "last.ckpt"
            kept = f"The last good checkpoint is {last}." if last.exists() else "No checkpoint had been saved."
            raise TrainingError(
                f"The loss stopped being finite by update {trainer.global_step}. Try a lower optim.lr. {kept}"
            )
        return bool(must_stop)

    def _interrupt(self, trainer: Trainer) -> None:
        raise Interrupted(f"Stopped at update {trainer.global_step}. Continue with resume={self.folder.parent}")

    def _save(self, trainer: Trainer, name: str) -> None:
        self._must_stop(trainer, check_weights=True)
        trainer.save_checkpoint(self.folder / name, weights_only=False)
        if failure := from_all_ranks(self.writer.failure)[0]:
            raise TrainingError(failure)

    def _unwritten_row(self, trainer: Trainer) -> dict[str, float]:
        """Lightning gives loggers an update's row only after this callback, which may stop the run first."""
        latest = trainer.callback_metrics
        if not trainer.training or trainer.global_step % trainer.log_every_n_steps:  # type: ignore[attr-defined]
            return {}
        return {name: float(value) for name, value in latest.items() if name != "step" and not name.startswith("val/")}

    def _save_last(self, trainer: Trainer) -> None:
        for logger in trainer.loggers:
            if isinstance(logger, CurvesLogger):
                if row := self._unwritten_row(trainer):
                    logger.log_metrics(row, trainer.global_step)
                logger.flush()
        self._save(trainer, "last.ckpt")

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: object, **__: object) -> None:
        step, schedule = trainer.global_step, self.module.schedule
        self._is_finite = (outputs["loss"] + outputs["grad_norm"]).isfinite() & self._is_finite
        validates = trainer.enable_validation and (schedule.validates_after(step) or trainer.should_stop)
        is_due = step % self.every == 0 or schedule.validates_after(step + 1)
        if self.module.device.type != "cpu" and step % _GPU_CHECK_EVERY and not is_due and not validates:
            return
        must_stop = self._must_stop(trainer, check_weights=validates)
        if (is_due or must_stop) and not validates:
            self._save_last(trainer)
        if must_stop:
            self._interrupt(trainer)

    def on_validation_batch_end(self, trainer: Trainer, *_: object, **__: object) -> None:
        if self._must_stop(trainer):
            self._interrupt(trainer)

    on_test_batch_end = on_validation_batch_end

    def on_validation_end(self, trainer: Trainer, *_: object, **__: object) -> None:
        if trainer.sanity_checking:
            return
        latest = self.module.figures | {"step": trainer.global_step}
        ranked = sorted([*self.ranking, latest], key=_rank)
        self.ranking, dropped = ranked[: self.keep], ranked[self.keep :]
        if latest in self.ranking:
            self._save(trainer, f"step-{latest['step']}.ckpt")
        if latest is ranked[0]:
            self._save(trainer, "best.ckpt")
        self._save_last(trainer)
        for figures in dropped:
            trainer.strategy.remove_checkpoint(self.file_of(figures))


def _newest_checkpoint(folder: RunFolder) -> Path | None:
    """`last.ckpt` is saved just after the others, so it is still the one if it is one update behind."""
    last, numbered = folder.last_checkpoint, folder.numbered_checkpoints()
    named = filter(Path.exists, (last, folder.best_checkpoint))
    steps = {path: read_checkpoint(path)["global_step"] + (path == last) for path in named}
    steps |= {path: step for step, path in numbered.items()}
    return max(steps, key=steps.__getitem__, default=None)


def find_start(folder: RunFolder, fingerprint: str, total_steps: int) -> tuple[Path | None, int]:
    """The checkpoint, if there is one, and its update."""
    if not (path := _newest_checkpoint(folder)):
        if folder.has_work() or any("val/puzzle_acc" in row for row in read_curves(folder.curves)):
            raise CheckpointError(
                f"{folder.path} has results but no checkpoint, so it cannot go on. Start a run in another folder, "
                "with checkpoint=WEIGHTS if you have them."
            )
        return None, 0
    checkpoint = read_checkpoint(path)
    if checkpoint["enso"]["data_fingerprint"] != fingerprint:
        raise DataError(
            f"The data has changed since {folder.path} was trained. To go on from its weights, use checkpoint=."
        )
    step = int(checkpoint["global_step"])
    require(
        step <= total_steps, f"{folder.path} has already run {step} updates, more than the {total_steps} asked for."
    )
    return path, step


def stopping_rule(config: dict[str, Any]) -> dict[str, Any]:
    lengths = {key: config["trainer"].get(key) for key in ("max_steps", "max_epochs", "max_time", "min_steps")}
    return lengths | {"callbacks": config.get("callbacks") or {}}


def has_stopped_early(folder: RunFolder, config: dict[str, Any]) -> bool:
    """And under the rule that still holds. Before `stopped_early` was recorded, only the results show it."""
    rule = folder.record().get("stopped_early") or (folder.metrics.exists() and stopping_rule(folder.config()))
    return rule == stopping_rule(config)
