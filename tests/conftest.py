import compileall
import os
import socket
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

from tests.shortcuts import once_for_all, take_shortcuts
from tests.warm_start import WarmPopen

# Set before torch is imported, and inherited by every process that a test starts.
for name in [name for name in os.environ if name.startswith(("WANDB_", "KAGGLE_", "SLURM_"))]:
    del os.environ[name]
_HOME = tempfile.TemporaryDirectory(prefix="enso-tests-")
_DEAD_PROXY = "http://127.0.0.1:9"
if not os.environ.get("ENSO_TEST_GPU"):
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
os.environ |= {
    "OMP_NUM_THREADS": "1",
    "ENSO_CACHE": f"{_HOME.name}/cache",
    "NETRC": f"{_HOME.name}/netrc",
    "KAGGLE_CONFIG_DIR": f"{_HOME.name}/kaggle",
    "WANDB_ERROR_REPORTING": "false",
    **{f"WANDB_{kind}_DIR": f"{_HOME.name}/wandb" for kind in ("CACHE", "CONFIG", "DATA")},
    **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), _DEAD_PROXY),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1,localhost"),
}

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    compileall.compile_dir(Path(__file__).parents[1] / "enso", quiet=2)
    subprocess.Popen = WarmPopen


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    connect = socket.socket.connect

    def guarded(self, address):
        assert isinstance(address, str) or address[0] in ("127.0.0.1", "::1", "localhost"), f"reached for {address}"
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", guarded)


@pytest.fixture(autouse=True, scope="session")
def warm_processes():
    compileall.compile_dir(Path(__file__).parents[1] / "enso", quiet=2)  # once, and not in each process
    take_shortcuts()
    with mock.patch.object(subprocess, "Popen", WarmPopen):
        yield


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shared(make):
    """A fixture for the session, made by whichever worker needs it first."""

    @pytest.fixture(scope="session", name=make.__name__)
    def made(tmp_path_factory):
        return once_for_all(make.__name__, lambda: make(tmp_path_factory))

    return made


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    from tests.commands import TINY, train

    folder = tmp_path_factory.mktemp("finished") / "run"
    train(*TINY, f"hydra.run.dir={folder}").succeeded()
    return folder


@pytest.fixture(scope="session")
def mnist_dir(tmp_path_factory):
    from tests.samples import write_drawn_digits

    return write_drawn_digits(tmp_path_factory.mktemp("digits"))


@shared
def colouring(tmp_path_factory):
    """The run of a model that has learned to colour graphs."""
    from tests.commands import train
    from tests.samples import PAIRS, graphs, pairs_csv

    folder = tmp_path_factory.mktemp("colouring")
    (folder / "pairs.csv").write_text(pairs_csv(graphs(1500)))
    train(*PAIRS, f"data.path={folder}/pairs.csv", f"hydra.run.dir={folder}/run").succeeded()
    return folder / "run"


@pytest.fixture(autouse=True, scope="session")
def flops_counted_once():
    """Hundreds of runs have the same tiny model."""
    import torch

    from enso.training import recipe

    count = recipe.count_flops

    def count_once(own, sample):
        key = str([own.config[part] for part in ("model", "task", "episode", "solver")]), torch.cuda.is_available()
        return once_for_all(str(key), lambda: count(own, sample))

    with mock.patch.object(recipe, "count_flops", count_once):
        yield


@pytest.fixture(autouse=True, scope="session")
def only_the_last_picture():
    """Each validation's picture replaces the one before. Runs in processes of their own still draw them all."""
    from enso.training.callbacks import ValidationPicture

    draw = ValidationPicture.after_run

    def draw_if_last(self, trainer, module):
        if not trainer.validating:
            draw(self, trainer, module)

    with mock.patch.object(ValidationPicture, "after_run", draw_if_last):
        yield


@shared
def lamps(tmp_path_factory):
    """The run of a model that has learned Akari from records."""
    from tests.commands import enso_command
    from tests.records import puzzles, written

    folder = tmp_path_factory.mktemp("lamps")
    source = written(puzzles(), folder / "solved.jsonl")
    enso_command("learn", source, "--unique", "--out", folder / "m.safetensors", "--run", folder / "run").succeeded()
    return folder / "run"


@shared
def graph_model(tmp_path_factory):
    import enso
    from tests.records import graphs

    enso.learn(graphs()).save(path := tmp_path_factory.mktemp("graphs") / "graphs.safetensors")
    return path
