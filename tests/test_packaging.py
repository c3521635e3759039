import ast
import graphlib
import importlib.util
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.commands import ROOT, TINY, figures, run
from tests.imports import MODULES, imports_of

LAYERS = ["system", "parts", "files", "results", "problems", "tasks", "data", "models", "losses", "solvers"]
LAYERS += ["learning", "inference", "benchmarking", "report", "training", "web", "cli"]


@pytest.mark.slow
def test_a_wheel_holds_the_configs_and_trains_from_another_folder():
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()],
        cwd=ROOT,
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall("site")
        assert {"enso/weights/hard.safetensors", "enso/web/static/page.js", "enso/report/templates/report.html"} <= set(
            wheel.namelist()
        )
    Path("site/enso/conf/experiment/smoke.yaml").rename("site/enso/conf/experiment/packed.yaml")
    run(
        "enso.train", "+experiment=packed", *TINY[1:], "hydra.run.dir=run", env={"PYTHONPATH": "site"}, is_cold=True
    ).succeeded()
    assert figures("run")["test/puzzles"] == 5


def test_the_makefile_keeps_a_torch_that_is_there(monkeypatch):
    spec = importlib.util.spec_from_file_location("install_torch", ROOT / "scripts/install_torch.py")
    script, calls = importlib.util.module_from_spec(spec), []
    spec.loader.exec_module(script)
    monkeypatch.setattr(script, "pip_install", lambda *arguments, **_: calls.append(arguments))
    assert script.main(["torch==9"])
    assert not calls


def test_imports_point_down_the_layers_and_hydra_stays_at_the_top():
    for height, layer in enumerate(LAYERS[:-1]):
        barred = (
            "hydra",
            "omegaconf",
            "enso.compat",
            *(f"enso.{name}" for name in LAYERS[height + 1 :]),
            *(["torch"] if height < LAYERS.index("data") else []),
        )
        for path in (ROOT / "enso" / layer).rglob("*.py"):
            nodes = [
                node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Import | ast.ImportFrom)
            ]
            names = [getattr(node, "module", None) or node.names[0].name for node in nodes]
            assert not [name for name in names if name.startswith(barred)], path


def test_there_is_no_import_cycle_even_through_late_imports():
    graph = {module: imports_of(module) & set(MODULES) for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_only_the_package_itself_imports_compat():
    users = [name for name in MODULES if any(one.startswith("enso.compat") for one in imports_of(name))]
    assert [name for name in users if not name.startswith("enso.compat")] == ["enso"]


def test_no_model_loss_sampler_or_data_code_falls_back_on_classic_sudoku():
    """It may stand only as the default of an argument or a field, as released signatures have it."""
    for name, path in MODULES.items():
        if name.startswith(("enso.models", "enso.losses", "enso.solvers", "enso.data", "enso.baselines")):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            defaults = [one for node in nodes if isinstance(node, ast.arguments) for one in node.defaults]
            classes = [node for node in nodes if isinstance(node, ast.ClassDef) and node.decorator_list]
            defaults += [getattr(field, "value", None) for node in classes for field in node.body]
            uses = [node for node in nodes if getattr(node, "id", None) == "CLASSIC" and node not in defaults]
            assert not uses or name == "enso.solvers.gibbs", name  # a control that is written for 9 x 9
