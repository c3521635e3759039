"""No command costs the user a file, runs stale code, or gives a wrong result with exit status 0."""

import csv
import json
import pickle
import re
import shutil
import tomllib
from itertools import permutations
from pathlib import Path

import numba
import numpy as np
import pytest
import torch
from numba.experimental import jitclass

import enso
import enso.tune
from enso.runs.folder import SHIPPED
from enso.system.writing import as_text_cell, from_text_cell
from enso.training.hardware import Hardware
from enso.training.settings import HardwareSettings
from tests.commands import ROOT, TINY, _call, enso_command, evaluate, figures, run, train
from tests.samples import kaggle_csv, texts


@pytest.mark.parametrize(
    "command",
    [
        "rules m.safetensors --out m.safetensors",
        "rules m.safetensors --out link",
        "rules run --out run/config.yaml",
        "explain p.png --out ./p.png",
        "benchmark p.png --out p.png",
        "benchmark p.png --checkpoint m.safetensors --out m.safetensors",
        "learn m.safetensors --out m.safetensors",
        "learn data/metrics.csv --run data",
    ],
)
def test_no_command_writes_over_its_own_input(command, finished_run):
    shutil.copy(SHIPPED["learned"], "m.safetensors")
    shutil.copytree(finished_run, "run")
    Path("link").symlink_to("m.safetensors")
    Path("data").mkdir()
    for name in ("p.png", "data/metrics.csv"):
        Path(name).write_text(texts()[0][0])
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert enso_command(*command.split()).failed_with("is an input of this command").status == 2
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_no_job_writes_over_its_own_input():
    shutil.copy(SHIPPED["general"], "m.safetensors")
    Path("answers.csv").write_text(kaggle_csv())
    data = ["data=file", "data.path=answers.csv", "eval.write_answers=true", "hydra.run.dir=."]
    train(*TINY, *data).failed_with("is an input")
    evaluate("checkpoint=shipped", *data).failed_with("is an input")
    _call(enso.tune.main, ["checkpoint=m.safetensors", "out=m.safetensors"]).failed_with("is an input")
    assert Path("answers.csv").read_text() == kaggle_csv()


def test_a_kernel_is_compiled_anew_if_a_callee_changes_or_its_cache_is_unreadable():
    Path("enso/system").mkdir(parents=True)
    shutil.copy(ROOT / "enso/system/compiled.py", "enso/system")
    Path("enso/__init__.py").touch()
    head = "from enso.system.compiled import compiled\n"
    Path("enso/outer.py").write_text(f"{head}from enso.inner import inner\n@compiled\ndef outer():\n    return inner()")

    def result(number, before=""):
        Path("enso/inner.py").write_text(f"{head}@compiled\ndef inner():\n    return {number}")
        code = "from enso.outer import outer; print(outer(), sum(outer.stats.cache_hits.values()))"
        Path("probe.py").write_text(f"import sys; sys.dont_write_bytecode = True; {before}{code}")
        return run("probe").succeeded().out.split()

    assert [result(1), result(2)] == [["1", "0"], ["2", "0"]]
    for index in Path().rglob("*.nbi"):
        index.write_bytes(b"")
    assert [result(2), result(2)] == [["2", "0"], ["2", "1"]]
    for index in Path().rglob("*.nbi"):
        index.write_bytes(pickle.dumps(numba.__version__) + b"censo.moved\nState\n.")
    assert result(2) == ["2", "0"]
    full_disk = "import numba.core.caching as c; c.IndexDataCacheFile._save_data = lambda *_: open('/no/such', 'w'); "
    assert [result(3, full_disk), result(3), result(3)] == [["3", "0"], ["3", "0"], ["3", "1"]]


def test_another_librarys_jitclass_compiles_after_a_model_is_loaded():
    enso.load().solve(texts()[0][0])

    @jitclass([("size", numba.int64)])
    class Bag:
        def __init__(self, size):
            self.size = size

    assert Bag(3).size == 3


def test_no_urllib3_is_allowed_that_takes_a_cut_download_for_whole():
    assert "urllib3>=2" in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


@pytest.mark.parametrize(
    ("text", "cell"),
    [("x;=1+1", "x;'=1+1"), ("=a\t@b;+c", "'=a\t'@b;'+c"), ("x;-1;-;y", "x;-1;-;y"), ('x;"=1,2"', 'x;\'"=1,2"')],
)
def test_text_stays_text_under_any_list_separator(text, cell):
    assert (as_text_cell(text), from_text_cell(cell)) == (cell, text)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("1 pA 1 spare >= 2 ;\n1 ~Pa 1 ~spare >= 1 ;", "pA spare -Pa"),
        ("+1 day-1 +1 x1-b >= 2 ;\n-1 day >= 0 ;", "day-1 x1-b -day"),
        ("My problem\n1 x1 1 x2\n1 x3\n>=\n2\n;\n1 ~x2 >= 1 ;", "x1 -x2 x3"),
        ("* #variable= 2 #constraint= 1\nmin: ;\n+1 x1 +1 ~x2 = 2 ;", "x1 -x2"),
    ],
)
def test_opb_keeps_its_names_and_its_wrapped_constraints(text, answer):
    assert (
        enso_command("solve", "--task", "opb", "--format", "line", stdin=text.encode()).succeeded().out == answer + "\n"
    )


def test_an_empty_group_is_written_as_valid_opb():
    head, *lines = enso.Problem(exactly_one=[[]], at_most_one=[[]], counts=[([], 0, 0)]).to_opb().splitlines()
    assert (head, len(lines)) == ("* #variable= 1 #constraint= 1", 1)
    assert re.fullmatch(r"([-+]\d+ x\d+ )+>?= -?\d+ ;", lines[0])
    assert "s UNSATISFIABLE" in enso_command("solve", stdin="\n".join([head, *lines]).encode()).out


def hrm_folder(puzzles=40, augmentations=4):
    """A puzzle's first cell is its number. Its last two cells are padding, and one label is ignored."""
    inputs = np.random.default_rng(0).integers(1, 6, (puzzles * augmentations, 12))
    inputs[:, 0], inputs[:, -2:] = 10 + np.arange(puzzles).repeat(augmentations), 0
    labels = np.where(np.arange(12) == 3, -100, inputs)
    indices = {"puzzle_indices": np.arange(len(inputs) + 1), "group_indices": augmentations * np.arange(puzzles + 1)}
    Path("hrm").mkdir()
    for name, array in ({"inputs": inputs, "labels": labels} | indices).items():
        np.save(f"hrm/all__{name}.npy", array)
    Path("hrm/dataset.json").write_text(json.dumps({"pad_id": 0, "ignore_label_id": 0}))
    return ["task=table", "data=file", "data.path=hrm", "model=recursive"]


def test_augmentations_of_one_puzzle_share_a_split():
    _, data = enso.build(*hrm_folder())
    splits = [data.split(name) for name in ("train", "val", "test")]
    puzzles = [set(split.gather(np.arange(split.size))[0][:, 0]) for split in splits]
    assert (list(map(len, puzzles)), len(set.union(*puzzles))) == ([36, 2, 2], 40)
    assert [split.size for split in splits] == [144, 8, 8]


@pytest.mark.parametrize("model", ["recursive", "jepa_tiny"])
def test_ignored_labels_and_padding_are_not_trained_on_scored_or_printed(model):
    command = [*hrm_folder(), f"model={model}", "solver.steps=1", "data.batch_size=4"]
    module, data = enso.build(*command)
    task, batch = data.source.task, data.training_batches(4)[0]
    assert not {"0", "-100"} & set(task.symbols)
    (outputs := module.rollout(batch, slice(None))).rules = task.rules
    (gradient,) = torch.autograd.grad(module.objective(outputs, 0)[0], outputs.logits)
    assert (gradient.abs().sum((0, 2)) == 0).nonzero().ravel().tolist() == [3, 10, 11]
    labels = batch["solutions"].numpy()
    scores = task.scores(labels.clip(1), batch["puzzles"].numpy(), labels)
    assert (scores["puzzle_acc"].all(), scores["cell_acc"].sum()) == (True, 4 * 9)
    train(*command, "trainer.max_steps=1", "eval.write_answers=true", "hydra.run.dir=run").succeeded()
    printed = enso_command("solve", "hrm", "--checkpoint", "run", "--format", "line").succeeded().out.splitlines()
    printed += [row["answer"] for row in csv.DictReader(Path("run/answers.csv").read_text().splitlines())]
    assert {(len(line.split()), line.split()[3]) for line in printed} == {(10, ".")}


@pytest.mark.slow
@pytest.mark.parametrize("slip", ["Annn", "Bo"])
def test_one_mistyped_cell_deletes_no_rule_and_eval_matches_columns_by_name(slip):
    rows = [list(row) for row in permutations(["Ann", "Bo", "Cy", "Di", "Ed", "Flo"]) if row[0] not in ("Ann", "Bo")]
    days = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat"]
    Path("reversed.csv").write_text("\n".join(",".join(row[::-1]) for row in [days, *rows[::7]]))
    Path("rota.csv").write_text("\n".join(map(",".join, [days, [slip, "", "", "", "", ""], *rows])))
    train("+experiment=learn", "data.path=rota.csv", "trainer.max_steps=60", "hydra.run.dir=run").succeeded()
    assert enso.load("run").check("Ann,Bo,Cy,Di,Ed,Flo")[0].cells == ("Mon",)
    evaluate("checkpoint=run", "data=file", "data.path=reversed.csv", "hydra.run.dir=again").succeeded()
    assert figures("again")["test/accepted"] == 1


def test_eval_warns_only_if_its_rows_overlap_those_trained_on():
    Path("few.csv").write_text(kaggle_csv(60))
    data = ["data=file", "data.path=few.csv"]
    train(*TINY, *data, "data.limit=40", "trainer.max_steps=1", "hydra.run.dir=run").succeeded()
    for offset, overlaps in ((39, True), (40, False)):
        said = evaluate("checkpoint=run", *data, f"data.offset={offset}", f"hydra.run.dir={offset}").succeeded().err
        assert ("may have been trained on" in said) == overlaps


@pytest.mark.filterwarnings("error::FutureWarning")
def test_ddp_takes_our_arguments_with_no_warning():
    model = enso.build("+experiment=smoke", "data.limit=90")[0].model
    strategy = Hardware(HardwareSettings(strategy="ddp")).trainer_arguments(model)["strategy"]
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        assert not torch.nn.parallel.DistributedDataParallel(model, **strategy._ddp_kwargs).will_sync_module_buffers()
    finally:
        torch.distributed.destroy_process_group()
