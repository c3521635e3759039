"""Parts from outside the package. Each command is a new process, which has registered nothing."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from enso import plugins
from enso.errors import ConfigError
from enso.runs.folder import read_curves
from tests.commands import TINY, code_blocks, curve, enso_command, evaluate, figures, run, train

OTHER_PARTS = """
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from enso import plugins


@plugins.task("plain_latin")
@dataclass(frozen=True)
class PlainLatin(plugins.GridTask):
    side: plugins.Count = 5

    @cached_property
    def rules(self):
        cells = np.arange(self.side**2).reshape(self.side, -1)
        lines = plugins.Family("row", "line", cells), plugins.Family("column", "line", cells.T)
        return plugins.Rules(self.side, lines)


@plugins.source("shifts")
@dataclass(frozen=True, kw_only=True)
class Shifts(plugins.Source):
    rows: plugins.Count = 60

    def open(self, cache):
        side, random = self.rules.digits, np.random.default_rng(0)
        orders = random.permuted([[range(side)] * 2] * self.rows, axis=-1)
        squares = np.stack([np.add.outer(*pair) % side + 1 for pair in orders])
        return self.pack(cache, lambda: [(squares * (1 - np.eye(side, dtype=int)), squares)])


@plugins.sampler("what_is_missing")
@dataclass(frozen=True)
class WhatIsMissing(plugins.Sampler):
    effort: plugins.Count = 1

    def solve(self, model, puzzles, seed):
        return plugins.answers_from(plugins.force_clues(model.observe(puzzles).is_open.float(), puzzles), self.effort)
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.slow
def test_the_plugin_in_the_docs_goes_through_a_sweep_eval_solve_and_report():
    plugin, config, commands = (code_blocks("extending.md", language)[0] for language in ("python", "yaml", "bash"))
    write({"my_lab.py": plugin, "my_conf/model/mine.yaml": config})
    outputs = []
    for program, *arguments in map(shlex.split, commands.replace("\\\n", " ").splitlines()):
        flags = ["-P"] * (arguments[0] == "solve")  # as from the installed script, whose path lacks this folder
        command = [sys.executable, *flags, *["-m", "enso"] * (program == "enso"), *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        outputs.append(done.stdout)
    assert "1 2 | 3 4" in outputs[2]
    for job in ("outputs/mine/0", "outputs/mine/1"):
        assert curve(job, "loss_weighted/lead")[0] > 0
        assert curve(job, "probe/weight_norm")[0] > 0
        assert figures(job)["test/cell_acc"] > 0.5
    (scored,) = Path("outputs/eval").glob("*/*")
    assert figures(scored).items() <= figures("outputs/mine/1").items()

    evaluate("checkpoint=outputs/mine/1").failed_with("'mine'", "plugins=[MODULE]")
    enso_command("solve", "1.34341.2.434.21", "--checkpoint", "outputs/mine/1").failed_with("--plugin MODULE")
    train("resume=outputs/mine/1").failed_with("my_lab.Probe", "plugins=[my_lab]")


@pytest.mark.slow
def test_a_task_source_and_sampler_work_on_two_ranks_and_resume_from_an_installed_plugin():
    data = "defaults: [_common, _self_]\nname: shifts\nrows: 90\n"
    write({"other_lab.py": OTHER_PARTS, "mine/task/plain.yaml": "name: plain_latin\n", "mine/data/shifts.yaml": data})
    parts = ["task=plain", "data=shifts", "+solver.name=what_is_missing", "+solver.effort=7", "trainer.devices=2"]
    run("enso.train", "--config-dir", "mine", "plugins=[other_lab]", *TINY, *parts, "hydra.run.dir=run").succeeded()
    assert (figures("run")["test/puzzle_acc"], figures("run")["test/steps"]) == (1, 7)
    assert yaml.safe_load(Path("run/config.yaml").read_text())["task"] == {"name": "plain_latin", "side": 5}

    metadata, entry = "Name: other-lab\nVersion: 1\n", "[enso.plugins]\nlab = other_lab\n"
    write({"site/other_lab-1.dist-info/METADATA": metadata, "site/other_lab-1.dist-info/entry_points.txt": entry})
    installed = {"PYTHONPATH": os.path.abspath("site")}
    assert (
        "from update 12"
        in run("enso.train", "resume=run", "trainer.max_steps=13", "trainer.devices=1", env=installed).succeeded().err
    )
    Path("square.txt").write_text(".2345\n2.451\n34.12\n451.3\n5123.\n")
    solved = run("enso", "solve", "square.txt", "--checkpoint", "run", "--format", "line", env=installed)
    assert solved.succeeded().out == "1234523451345124512351234\n"


@pytest.mark.parametrize("target", ["os.mkdir", "lightning.pytorch.callbacks.model_checkpoint.os.mkdir"])
def test_resuming_builds_no_target_that_only_the_folder_names(finished_run, target):
    subprocess.run(["cp", "-r", finished_run, "run"], check=True)
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    config["callbacks"] = {"planted": {"_target_": target, "path": "ran"}}
    Path("run/config.yaml").write_text(yaml.safe_dump(config))
    train("resume=run").failed_with(target)
    assert not Path("ran").exists()


def test_a_missing_plugin_and_a_taken_name_are_clear_errors():
    train(*TINY, "plugins=[absent_lab]").failed_with("absent_lab", "cannot be imported")
    with pytest.raises(ConfigError, match="already registered"):
        plugins.model("jepa")(type("Mine", (), {}))


@pytest.mark.slow
def test_the_recursive_baseline_learns_and_is_compared_at_equal_compute(finished_run):
    small = [
        "task=sudoku4",
        "data.limit=2000",
        "trainer.max_steps=200",
        "trainer.val_check_interval=10",
        "eval.val_puzzles=8",
    ]
    quick = ["data.batch_size=32", "optim.lr=0.02", "model.episode=2"]
    train("+experiment=recursive6", *small, *quick, "hydra.run.dir=run").succeeded()
    assert figures("run")["test/cell_acc"] > 0.8
    enso_command("report", "run", finished_run, "--out", "r.html").succeeded()
    first_validation = next(row for row in read_curves(Path("run/metrics.csv")) if "val/puzzle_acc" in row)
    assert curve(finished_run, "compute/flops")[-1] < (budget := first_validation["compute/flops"])
    assert f"Within {budget:.3g} FLOPs" in Path("r.html").read_text()
    assert Path("r_plots/compute.png").exists()
