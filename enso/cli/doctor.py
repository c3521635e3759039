"""`enso doctor`. Its short run is the real entry point, in a folder that is removed afterwards."""

import copy
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from dotenv import load_dotenv
from lightning.pytorch.utilities import move_data_to_device
from torch.overrides import TorchFunctionMode

from enso.cli.compose import compose, fitted_config
from enso.cli.hydra_app import explain_failure, logging_to, quoted
from enso.data.module import SplitName
from enso.errors import EnsoError, describe, require
from enso.models.base import Batch
from enso.runs.folder import RunFolder, read_curves
from enso.system import slurm
from enso.system.signals import STOPPED_STATUS
from enso.training.hardware import Hardware
from enso.training.loggers import why_offline
from enso.training.recipe import SAMPLE_BOARDS, Recipe, assemble, build_recipe
from enso.training.rollout import make_rollout
from enso.training.run import should_compile
from enso.training.settings import HardwareSettings
from enso.wording import describe_duration

_SHAPED_DRAWS = (torch.rand_like, torch.randn_like, torch.randint_like)
_DRAWS = (torch.rand, torch.randn, torch.randint, torch.randperm)
_DRAWS_IN_PLACE = ("uniform_", "normal_", "exponential_", "bernoulli_", "random_")
_FEW_STEPS = 2  # a long chain would magnify rounding, and end on another grid
_FIRST_UPDATES = 2
_TIMED_SECONDS = 15
_MOST_TIMED_UPDATES = 50
_AGREEMENT = 0.01
_USES: dict[SplitName, str] = {"train": "training", "val": "validation", "test": "the test"}


class _DrawsOnTheCpu(TorchFunctionMode):
    """Each device has a generator of its own, so a seed alone would not give both the same noise."""

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _SHAPED_DRAWS:
            return function(torch.empty_like(args[0], device="cpu"), *args[1:], **kwargs).to(args[0].device)
        if function.__name__ in _DRAWS_IN_PLACE:
            return args[0].copy_(function(torch.empty_like(args[0], device="cpu"), *args[1:], **kwargs))
        if function in _DRAWS and kwargs.get("device"):
            return function(*args, **kwargs | {"device": "cpu", "generator": None}).to(kwargs["device"])
        return function(*args, **kwargs)


def loss_on(device: str, recipe: Recipe, sample: Batch) -> float:
    """Of a copy of the model, in float32, with no dropout and no misreading."""
    model = copy.deepcopy(recipe.model).to(device).eval()
    solver: Any = recipe.solver
    if hasattr(solver, "backend"):  # the selector trains on chains, and the CPU's kernel has noise of its own
        solver = replace(solver, backend="torch", steps=_FEW_STEPS)
    rollout = make_rollout(model, replace(recipe.episode, misread_rate=0.0), solver)
    with torch.random.fork_rng([]), _DrawsOnTheCpu():
        torch.default_generator.manual_seed(recipe.seed)
        outputs = rollout(move_data_to_device(sample, torch.device(device)), slice(None))
    outputs.rules = model.rules
    return float(recipe.objective(outputs, 0)[0].detach())


class Checkup:
    def __init__(self, overrides: list[str], config_dir: str | None) -> None:
        self.config_dir, self.overrides = config_dir, [one for one in overrides if not one.startswith("hydra.run.dir=")]
        chosen = [one.partition("=")[2].strip("'\"") for one in overrides if one not in self.overrides]
        self.place = Path(chosen[-1] if chosen else "outputs").expanduser().absolute()

    def _check(self, name: str, check: Callable[[], str]) -> bool:
        try:
            verdict, passed = check(), True
        except (EnsoError, OSError) as error:
            verdict, passed = describe(error), False
        except (RuntimeError, MemoryError) as error:
            verdict, passed = explain_failure(error) or f"{type(error).__name__}: {error}", False
        if slurm.is_first_task() or not passed:
            print(f"{'ok' if passed else 'PROBLEM':8}{name}: {verdict}", flush=True)
        return passed

    def _config(self) -> str:
        config = compose(self.overrides, self.config_dir)
        require(config.pop("resume") is None, "Give the overrides that began the run, in place of resume=.")
        self.recipe = build_recipe(config := fitted_config(config, self.overrides, self.config_dir))
        return f"model {config['model']['name']}, data {config['data']['name']}"

    def _devices(self) -> str:
        import torch

        self.hardware = hardware = Hardware(self.recipe.trainer)
        kind = torch.cuda.get_device_name(hardware.device) if hardware.on_gpu else "CPU"
        return f"torch {torch.__version__}, {hardware.ranks} rank(s) on {kind}, {hardware.precision(self.recipe.model)}"

    def _data(self) -> str:
        """With unusable devices, the data is still checked."""
        hardware = getattr(self, "hardware", None) or Hardware(HardwareSettings("cpu"), launches=False)
        self.module, self.data = assemble(self.recipe, hardware)
        return ", ".join(f"{self.data.size(name):,} for {use}" for name, use in _USES.items())

    def _wandb(self) -> str:
        is_offline = self.recipe.logger.offline or os.environ.get("WANDB_MODE", "online") != "online"
        reason = None if is_offline else why_offline(self.recipe.logger.timeout)
        require(not reason, f"It would log offline, because {reason}. Run `wandb login`, or pass logger.offline=true.")
        return "offline, as asked" if is_offline else "there is a key, and the server answers"

    def _folder(self) -> str:
        parent = next(folder for folder in (self.place, *self.place.parents) if folder.exists())
        try:
            if slurm.tasks() > 1:
                (scratch := slurm.marker(parent, "enso-doctor")).mkdir(exist_ok=True)
            else:
                scratch = Path(tempfile.mkdtemp(prefix=".enso-doctor-", dir=parent))
        except OSError as error:
            raise EnsoError(f"Cannot write in {parent}: {error.strerror}. Choose another hydra.run.dir.") from None
        self.folder = RunFolder(scratch)
        return f"{parent} can be written, with {shutil.disk_usage(parent).free / 1e9:,.1f} GB free"

    def _train(self, *overrides: str) -> None:
        search = ["--config-dir", self.config_dir] if self.config_dir else []
        command = [sys.executable, "-m", "enso.train", *search, *self.overrides, *overrides]
        own = {slurm.TASK_PID: str(os.getpid()), "WANDB_MODE": "disabled"}
        done = subprocess.run(command, env=os.environ | own, capture_output=True, text=True, check=False)
        if done.returncode:
            _, found, message = done.stderr.rpartition("Error: ")
            reason = message if found and "Traceback" not in done.stderr else done.stderr[-2000:]
            is_killed = done.returncode < 0 or done.returncode == STOPPED_STATUS
            require(not is_killed, "It was killed, perhaps for lack of memory. Lower data.micro_batch_size.")
            raise EnsoError(reason.strip())

    def _short_run(self, updates: int) -> list[dict[str, float]]:
        evaluation, compiles = self.recipe.evaluation, should_compile(self.recipe, self.module.schedule.total_steps)
        self.few = min(evaluation.val_puzzles or evaluation.batch_size, evaluation.batch_size, self.data.size("val"))
        self._train(
            f"hydra.run.dir={quoted(self.folder.path)}",
            *([f"resume={quoted(self.folder.path)}"] if self.folder.has_work() and updates > _FIRST_UPDATES else []),
            *(f"trainer.max_steps={updates}", "trainer.val_check_interval=1000000", "trainer.log_every_n_steps=1"),
            *(f"trainer.compile={str(compiles).lower()}", "trainer.num_sanity_val_steps=0"),
            *(f"eval.val_puzzles={self.few * self.hardware.ranks}", "eval.test_puzzles=1", "eval.oracle_puzzles=null"),
        )
        slurm.wait_until(self.folder.metrics.exists)
        return read_curves(self.folder.curves)

    def _first_run(self) -> str:
        self.curves = self._short_run(_FIRST_UPDATES)
        loss = self.curves[-1]["train/loss"]
        return f"{_FIRST_UPDATES} updates, a validation, a save and a test on every rank; loss {loss:.4g}"

    def _resume(self) -> str:
        more = min(_MOST_TIMED_UPDATES, max(1, round(_TIMED_SECONDS * self.curves[-1]["train/updates_per_second"])))
        self.curves = self._short_run(_FIRST_UPDATES + (more if self.hardware.ranks == 1 or not slurm.is_task() else 5))
        return f"went on from update {_FIRST_UPDATES} to {self.curves[-1]['step']:.0f}"

    def _forecast(self) -> str:
        """The first update of each process compiles, so it is left out."""
        timed = (row for row in self.curves if row["step"] not in (0, 1, _FIRST_UPDATES + 1))
        speeds = [row["train/updates_per_second"] for row in timed if "train/updates_per_second" in row]
        speed, schedule, used = statistics.median(speeds), self.module.schedule, self.folder.record()["compute"]
        each = used["validation_seconds"] / (self.few * self.hardware.ranks)
        val = min(self.data.size("val"), self.recipe.evaluation.val_puzzles or 2**62)
        test = min(self.data.size("test"), self.recipe.evaluation.test_puzzles or 2**62)
        scoring = each * (val * -(-schedule.total_steps // schedule.validate_every) + test)
        return (
            f"{speed:.3g} updates/s ({speed * schedule.batch_size:,.0f} boards/s); "
            f"peak memory {used.get('peak_bytes', 0) / 2**30:.2f} GiB on the first rank; "
            f"expect {describe_duration(schedule.total_steps / speed)} for {schedule.total_steps:,} updates, "
            f"and {describe_duration(scoring)} to validate and test"
        )

    def _agreement(self) -> str:
        sample = self.data.training_batches(SAMPLE_BOARDS)[0]
        on_cpu, on_gpu = (loss_on(device, self.recipe, sample) for device in ("cpu", self.hardware.device))
        message = f"{on_gpu:.5g} on the GPU and {on_cpu:.5g} on the CPU"
        require(
            abs(on_gpu - on_cpu) <= _AGREEMENT * abs(on_cpu), f"{message}. Try another build of torch, or another GPU."
        )
        return message

    def run(self) -> bool:
        load_dotenv(Path.cwd() / ".env")
        with tempfile.TemporaryDirectory() as logs, logging_to(Path(logs, "logs"), os.devnull, slurm.is_first_task()):
            has_config, has_folder = self._check("Config", self._config), self._check("Folder", self._folder)
            try:
                return has_config and self._run_checks(has_folder)
            finally:
                if has_folder and slurm.is_first_task():
                    shutil.rmtree(self.folder.path, ignore_errors=True)

    def _run_checks(self, has_folder: bool) -> bool:
        can_train = all([self._check("Devices", self._devices), self._check("Data", self._data), has_folder])
        results = [can_train, not self.recipe.logger.wandb or self._check("W&B", self._wandb)]
        if can_train:
            results.append(self._check("Training", self._first_run) and self._check("Resume", self._resume))
            if results[-1] and slurm.is_first_task():
                self._check("Speed", self._forecast)
            results.append(not self.hardware.on_gpu or self._check("Loss", self._agreement))
        return all(results)
