"""GPUs, SLURM and `enso doctor`, with stand-ins."""

import atexit
import importlib.util
import os
import signal
import subprocess
import threading
from pathlib import Path

import hydra
import pytest
import torch

import enso.cli.sweep
from enso.cli.compose import compose
from enso.cli.doctor import loss_on
from enso.cli.hydra_app import CONF
from enso.runs.folder import RunFolder
from enso.system import slurm
from enso.training import hardware
from enso.training.recipe import build_recipe
from enso.training.settings import HardwareSettings
from tests.commands import ROOT, TINY, TINY_JEPA, checkpoint, enso_command, train
from tests.samples import batch
from tests.training.test_resume import train_until_signal

pytestmark = pytest.mark.slow

TASK = {"JOB_ID": "7", "STEP_ID": "0", "NTASKS": "1", "PROCID": "0", "LOCALID": "0", "NODEID": "0"}


def under_slurm(monkeypatch, **values):
    for name, value in (TASK | values).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


def stand_in(monkeypatch, name, script):
    Path(name).write_text(f"#!/bin/sh\n{script}\n")
    Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")


@pytest.mark.parametrize("sign", ["CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS", "nvidia-smi"])
def test_a_gpu_that_a_cpu_build_cannot_use_stops_the_run(monkeypatch, sign):
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    if sign == "nvidia-smi":
        stand_in(monkeypatch, sign, "echo 'GPU 0: Some card'")
    else:
        monkeypatch.setenv(sign, "0")
    train(*TINY).failed_with(sign, "built without CUDA", "pip uninstall torch", "trainer.accelerator=cpu")
    assert not hardware.Hardware(HardwareSettings("cpu")).on_gpu


@pytest.mark.parametrize("seen", [0, 1])
def test_a_build_too_new_for_the_driver_or_the_card_stops_it_too(monkeypatch, seen):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: seen)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    train(*TINY).failed_with("CUDA 13.0", "too new for the card or the driver")


def test_on_a_login_node_the_install_takes_the_cuda_build(monkeypatch):
    spec = importlib.util.spec_from_file_location("install_torch", ROOT / "scripts/install_torch.py")
    script, calls = importlib.util.module_from_spec(spec), []
    spec.loader.exec_module(script)
    stand_in(monkeypatch, "sbatch", "true")
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    monkeypatch.setattr(script, "pip_install", lambda *arguments, **_: calls.append(arguments) or True)
    script.main([])
    assert calls == [(script.TESTED,)]


def test_the_compile_probe_runs_on_the_training_device(monkeypatch, caplog):
    def compile_for_cpus(_):
        return lambda values: 1 / (values.device.type == "cpu")

    monkeypatch.setattr(torch, "compile", compile_for_cpus)
    hardware.compile_if_possible(None, "meta")
    assert "Triton" in caplog.text


def test_an_array_task_requeues_itself_alone_and_finds_its_folder_again(monkeypatch):
    stand_in(monkeypatch, "scontrol", 'echo "$@" > requeued')
    under_slurm(monkeypatch, ARRAY_JOB_ID=7, ARRAY_TASK_ID=2)
    train_until_signal(monkeypatch, 3, *TINY, number=signal.SIGUSR1)
    assert Path("requeued").read_text() == "requeue 7_2\n"
    assert "Continuing from update 3" in train(*TINY).succeeded().err


def test_with_no_scontrol_a_good_save_is_no_failure(monkeypatch):
    under_slurm(monkeypatch)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    train_until_signal(monkeypatch, 3, *TINY, "hydra.run.dir=run", number=signal.SIGUSR1)
    assert checkpoint("run")["global_step"] == 3
    assert "not requeued" in Path("run/train.log").read_text()


def test_other_tasks_stay_until_the_first_has_requeued(monkeypatch):
    under_slurm(monkeypatch, NTASKS=2, PROCID=1)
    other = threading.Thread(target=slurm.requeue, args=(Path(),))
    other.start()
    other.join(0.5)
    monkeypatch.setenv("SLURM_PROCID", "0")
    alive_when_asked = []
    slurm.requeue(Path(), lambda: alive_when_asked.append(other.is_alive()))
    other.join()
    assert alive_when_asked == [True]


@pytest.mark.parametrize(
    ("values", "is_task"),
    [
        ({"JOB_NAME": "zsh", "PTY_PORT": 4000, "TASK_PID": 1}, False),
        ({"JOB_NAME": "mine", "STEP_ID": 4294967290}, False),
        ({"JOB_NAME": "bash", "TASK_PID": 1}, False),
        ({"JOB_NAME": "interactive", "PTY_PORT": 4000, "TASK_PID": "own"}, True),
        ({"JOB_NAME": "mine"}, True),
    ],
)
def test_a_shell_in_an_allocation_is_not_a_task(monkeypatch, values, is_task):
    under_slurm(monkeypatch, **{name: os.getpid() if value == "own" else value for name, value in values.items()})
    assert slurm.is_task() == is_task


@pytest.mark.parametrize("role", ["crashes", "waits"])
def test_in_a_sweep_a_crashed_rank_fails_and_frees_the_others(monkeypatch, role):
    under_slurm(monkeypatch, NTASKS=2, PROCID=1)
    folder, at_exit, popen = RunFolder(Path("sweep/0")), [], subprocess.Popen
    config = {key: value for key, value in compose(TINY).items() if key != "resume"}
    folder.path.mkdir(parents=True)
    if role == "waits":
        slurm.announce(folder.path, "failed")
    monkeypatch.setattr(atexit, "register", lambda *call: at_exit.append(call[1:]))
    monkeypatch.setattr(
        subprocess, "Popen", lambda *_, **__: popen(["false"] if role == "crashes" else ["sleep", "200"])
    )
    enso.cli.sweep.run_sweep_job(config, folder, [])
    assert at_exit == [(1 if role == "crashes" else -signal.SIGKILL,)]
    assert slurm.marker(folder.path, "failed").exists()


@pytest.mark.parametrize(("gpus", "tasks"), [([], 1), (["hydra.launcher.gpus_per_node=4"], 4)])
def test_all_devices_under_the_slurm_launcher(monkeypatch, gpus, tasks):
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        launcher = hydra.compose("train", ["hydra/launcher=slurm", "trainer=ddp", *gpus], True).hydra.launcher
    assert (launcher.tasks_per_node, launcher.gpus_per_node) == (tasks, tasks)
    under_slurm(monkeypatch, NTASKS=tasks)
    assert hardware.Hardware(HardwareSettings(devices="auto")).ranks == tasks


def test_the_doctor_trains_and_resumes_on_every_rank_and_leaves_nothing(monkeypatch):
    monkeypatch.setattr("enso.cli.doctor._MOST_TIMED_UPDATES", 3)
    shown = (
        enso_command("doctor", *TINY_JEPA, "trainer.devices=2", "trainer.max_steps=1000", "trainer.compile=false")
        .succeeded()
        .out
    )
    for words in (
        "2 rank(s) on CPU",
        "80 for training",
        "went on from update 2",
        "updates/s",
        "GiB",
        "for 1,000 updates",
    ):
        assert words in shown
    assert not os.listdir()


def test_the_doctor_names_every_problem_and_its_cure(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    outcome = enso_command(
        "doctor", *TINY, "data=file", "data.path=absent.csv", "logger=wandb", "hydra.run.dir=/dev/null/run"
    )
    assert (outcome.status, outcome.out.count("PROBLEM")) == (1, 4)
    for cure in ("hydra.run.dir", "trainer.accelerator=cpu", "absent.csv", "wandb login"):
        assert cure in outcome.out


@pytest.mark.parametrize("overrides", [TINY, [*TINY_JEPA, "model.dropout=0.5"]], ids=["factor", "jepa"])
def test_the_loss_that_devices_are_compared_on_has_no_chance_in_it(overrides):
    recipe = build_recipe({key: value for key, value in compose(overrides).items() if key != "resume"})
    first = loss_on("cpu", recipe, batch())
    torch.manual_seed(5)
    assert loss_on("cpu", recipe, batch()) == first > 1
