import ast
import importlib.util
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.commands import ROOT, TINY, figures, run

LAYERS = ["system", "parts", "results", "problems", "tasks", "data", "models", "losses", "solvers", "inference"]
LAYERS += ["training", "report", "web", "cli"]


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
    run("enso.train", "+experiment=packed", *TINY[1:], "hydra.run.dir=run", env={"PYTHONPATH": "site"}).succeeded()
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
