"""What each released format version stored must open in every later release. Never regenerate these files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from enso.sudoku.rules import CLASSIC

import enso
from enso.data.store import PackedStore
from tests.commands import ROOT, checkpoint, enso_command, evaluate, figures, train
from tests.samples import made

VERSION_1 = ROOT / "tests/released/v1"


def test_a_run_folder_is_reported_and_resumed():
    shutil.copytree(VERSION_1 / "run", "run")
    enso_command("report", "run").succeeded()
    assert "Continuing from update 4" in train("resume=run", "trainer.max_steps=6").succeeded().err
    assert checkpoint("run")["global_step"] == 6


@pytest.mark.parametrize("file", ["checkpoints/best.ckpt", "weights.safetensors"])
def test_a_stored_model_gives_its_stored_figures(file):
    evaluate(f"checkpoint={VERSION_1 / 'run' / file}", "hydra.run.dir=again").succeeded()
    assert figures("again")["test/cell_acc"] == pytest.approx(figures(VERSION_1 / "run")["test/cell_acc"], abs=0.02)
    assert len(list(enso.load(VERSION_1 / "run" / file).trace(made()[0].puzzle, steps=2))) == 3


def test_a_packed_store_opens():
    puzzles, solutions = PackedStore(Path(VERSION_1, "puzzles.enso")).gather(np.arange(18))
    assert CLASSIC.is_solution(solutions, puzzles).all()
    assert (puzzles == 0).any(1).all()
