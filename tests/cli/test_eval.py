import os
import shutil
from pathlib import Path

import pytest
import torch

from tests.commands import TINY_JEPA, checkpoint, enso_command, evaluate, figures, train
from tests.samples import kaggle_csv, texts


def test_the_checkpoint_alone_rebuilds_the_model_and_its_test(finished_run):
    shutil.copy(finished_run / "checkpoints/best.ckpt", "alone.ckpt")
    for folder, source in (("a", "alone.ckpt"), ("b", finished_run / "weights.safetensors"), ("c", finished_run)):
        evaluate(f"checkpoint={source}", f"hydra.run.dir={folder}").succeeded()
        assert figures(folder).items() <= figures(finished_run).items()


@pytest.mark.parametrize(
    ("keys", "rows"),
    [
        ([], "all rows"),
        (["data.offset=7"], "rows from 8"),
        (["data.offset=7", "data.limit=2"], "rows 8 to 9"),
        (["data.limit=50"], "all rows"),
    ],
)
def test_the_closing_table_names_the_rows_that_were_scored(keys, rows):
    Path("p.txt").write_text("\n".join(puzzle for puzzle, _ in texts(11)))
    shown = evaluate("checkpoint=shipped", "data=file", "data.path=p.txt", "solver.steps=4", *keys).succeeded().out
    assert f"p.txt, {rows}" in shown


def test_every_row_of_a_file_is_scored_unless_limited():
    Path("p.txt").write_text("\n".join(puzzle for puzzle, _ in texts(11)))
    common = ["checkpoint=shipped", "data=file", "data.path=p.txt", "solver.steps=100", "solver.chains=16"]
    assert "11 of 11" in evaluate(*common, "hydra.run.dir=all").succeeded().out
    evaluate(*common, "data.limit=4", "hydra.run.dir=few").succeeded()
    assert (figures("few")["test/puzzles"], figures("few")["test/step_budget"], figures("few")["test/chains"]) == (
        4,
        100,
        16,
    )


def test_the_jepa_solver_has_gradients_outside_training():
    Path("p.csv").write_text(kaggle_csv())
    train(*TINY_JEPA, "trainer.max_steps=4", "data=file", "data.path=p.csv", "hydra.run.dir=run").succeeded()
    for folder, step_size in (("still", 0), ("moved", 0.01)):
        outcome = evaluate(
            "checkpoint=run", "data=file", "data.path=p.csv", f"solver.step_size={step_size}", f"hydra.run.dir={folder}"
        )
        assert "may have been trained on" in outcome.succeeded().err
    assert figures("moved")["test/solver_energy"] < figures("still")["test/solver_energy"]
    assert enso_command("solve", texts()[0][0], "--checkpoint", "run", "--format", "line").out == "unsolved\n"
    assert enso_command("explain", texts()[0][0], "--checkpoint", "run", "--out", "a.png").status == 1
    assert Path("a.png").exists()


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("damage", ["cut", "flipped", "text", "pickle", "newer", "missing"])
def test_a_damaged_checkpoint_gets_one_clear_message(finished_run, damage):
    path, content = Path("bad.ckpt"), bytearray((finished_run / "checkpoints/last.ckpt").read_bytes())
    content[len(content) // 2] ^= 255
    if damage in ("cut", "flipped", "text"):
        path.write_bytes({"cut": content[:5000], "flipped": content, "text": b"hello"}[damage])
    elif damage != "missing":
        torch.save(checkpoint(finished_run) | {"enso": {"version": 99} if damage == "newer" else MakesAFolder()}, path)
    evaluate("checkpoint=bad.ckpt").failed_with("bad.ckpt", "Upgrade" if damage == "newer" else "")
    assert enso_command("solve", texts()[0][0], "--checkpoint", path).failed_with("bad.ckpt").status == 2
    assert not Path("unpickled").exists()


def test_evaluation_never_overwrites_a_run(finished_run):
    evaluate(f"checkpoint={finished_run}", f"hydra.run.dir={finished_run}").failed_with("holds a training run")
