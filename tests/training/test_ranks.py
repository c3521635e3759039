import csv
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

from enso.runs.folder import read_curves
from tests.commands import (
    BRIEF,
    ROOT,
    TINY,
    TINY_JEPA,
    checkpoint,
    evaluate,
    figures,
    finish,
    free_port,
    run,
    same_weights,
    start,
    train,
    wait_for,
)
from tests.samples import texts

pytestmark = pytest.mark.slow

LONGER = [*TINY, "trainer.max_steps=24", "trainer.val_check_interval=12", "trainer.checkpoint_every_n_steps=3"]


def test_two_ranks_stopped_by_sigterm_end_as_if_never_stopped():
    two = [*LONGER, "trainer.devices=2"]
    run("enso.train", *two, "hydra.run.dir=whole").succeeded()
    process = start("enso.train", *two, "hydra.run.dir=run")
    wait_for("run/checkpoints/last.ckpt", process)
    process.send_signal(signal.SIGTERM)
    assert finish(process).status == 143
    assert checkpoint("run")["global_step"] < 24
    subprocess.run(["cp", "-r", "run", "on_one"], check=True)
    run("enso.train", "resume=run").succeeded()
    assert same_weights("run", "whole")
    train("resume=on_one", "trainer.devices=1").succeeded()
    assert len(checkpoint("on_one")["carried"]["latents"]) == 4


def test_torchrun_matches_one_rank_with_vicreg_gathered():
    """Each rank also checks that its target encoder equals the others'."""
    recipe = [*TINY_JEPA, "model.latent_noise=0", "data.augment=false", "loss.lambda_blank=0", "trainer.max_steps=4"]
    train(*recipe, "hydra.run.dir=one").succeeded()
    Path("checked.py").write_text(
        "from enso import train\n"
        "from enso.training.module import EnsoModule\n"
        "from enso.training.ranks import from_all_ranks\n"
        "def compare(self):\n"
        "    first, second = from_all_ranks([p.tolist() for p in self.model.target_encoder.parameters()])\n"
        "    print('identical', first == second)\n"
        "EnsoModule.on_train_end = compare\n"
        "train.main()\n"
    )
    torchrun = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    outcome = run(*torchrun, "--module", "checked", *recipe, "hydra.run.dir=two").succeeded()
    assert (outcome.out.count("identical"), outcome.out.count("True")) == (2, 2)
    for name in ("loss_raw/vicreg", "train/loss", "train/grad_norm"):
        one, two = ([row[name] for row in read_curves(Path(folder, "metrics.csv"))] for folder in ("one", "two"))
        assert two == pytest.approx(one, rel=1e-3)


def test_one_rank_and_two_get_the_same_counts_on_an_odd_set():
    Path("odd.txt").write_text("\n".join(puzzle for puzzle, _ in texts(13, "minimal")))
    common = ["checkpoint=shipped", "data=file", "data.path=odd.txt", "solver.steps=32", "eval.batch_size=3"]
    evaluate(*common, "hydra.run.dir=one").succeeded()
    run("enso.eval", *common, "trainer.devices=2", "hydra.run.dir=two").succeeded()
    assert 0 < figures("two")["test/puzzles_right"] < figures("two")["test/puzzles"] == 13
    assert figures("two") == pytest.approx(figures("one"))


def test_a_sweep_on_two_ranks():
    grid = ["loss.lambda_ic=0,0.5", "data.batch_size=2", "trainer.devices=2", "trainer.max_steps=3"]
    fixed = [override for override in TINY if not override.startswith(("data.batch_size", "trainer.max_steps", "loss"))]
    outcome = train("-m", *fixed, *grid, "hydra.sweep.dir=sweep").succeeded()
    assert "Ranked on validation" in outcome.out
    for job, (weight, size) in enumerate([(0, 2), (0.5, 2)]):
        folder = Path("sweep", str(job))
        config, saved = yaml.safe_load((folder / "config.yaml").read_text()), checkpoint(folder)
        (row,) = [row for row in read_curves(folder / "metrics.csv") if row["step"] == 3]
        assert (config["loss"]["lambda_ic"], config["data"]["batch_size"]) == (weight, size)
        assert len(saved["carried"]["latents"]) == size
        assert row["loss_weighted/constraint"] == pytest.approx(
            weight * row["curriculum/ramp"] * row["loss_raw/constraint"], rel=1e-3
        )
    with Path("sweep/sweep.csv").open() as stream:
        assert len(list(csv.DictReader(stream))) == 2


def test_a_visual_model_trains_on_two_ranks(mnist_dir):
    small = [
        "model.channels=4",
        "data=visual",
        f"data.mnist_dir={mnist_dir}",
        "trainer.max_steps=3",
        "data.micro_batch_size=1",
    ]
    run("enso.train", *TINY, "model=visual_factor", *small, "trainer.devices=2", "hydra.run.dir=run").succeeded()
    assert figures("run")["test/puzzles"] == 5
    assert torch.isfinite(checkpoint("run")["carried"]["features"]).all()


def _can_make_namespaces():
    return (
        subprocess.run(
            "unshare --net --mount ip link add one type veth peer name two",
            shell=True,
            capture_output=True,
            check=False,
        ).returncode
        == 0
    )


def test_two_hosts_train_one_model():
    if not _can_make_namespaces():
        pytest.skip("needs root and iproute2, to make network namespaces")
    script = [ROOT / "benchmarks/two_hosts.sh", "run", *TINY, *BRIEF]
    done = subprocess.run(
        script, env=os.environ | {"PYTHON": sys.executable}, capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr
    assert "on 2 CPU rank(s)" in done.stderr
    assert len(checkpoint("run")["carried"]["latents"]) == 4


def test_ranks_with_different_micro_batches_are_caught():
    """With VICReg they would wait for each other's sums until the time-out."""
    Path("uneven.py").write_text(
        "import os, sys\nfrom enso import train\n"
        "sys.argv.append(f\"data.micro_batch_size={1 + int(os.environ.get('LOCAL_RANK', 0))}\")\ntrain.main()\n"
    )
    run("uneven", *TINY, "trainer.devices=2").failed_with("data.micro_batch_size")
