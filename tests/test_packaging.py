import graphlib
import importlib.util
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.commands import BRIEF, ROOT, TINY, figures, run
from tests.imports import MODULES, imports_of

LAYERS = {"system": 0, "files": 1, "tasks": 2, "data": 3, "models": 4, "losses": 4, "samplers": 4, "search": 4}
LAYERS |= {"report": 5, "training": 6, "web": 7, "cli": 8}
WITHOUT_TORCH = ("system", "files", "tasks")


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
    for kernel in ROOT.glob("enso/**/*.nb[ic]"):  # or they would be compiled again
        (copy := "site" / kernel.relative_to(ROOT)).parent.mkdir(exist_ok=True)
        copy.write_bytes(kernel.read_bytes())
    Path("site/enso/conf/experiment/smoke.yaml").rename("site/enso/conf/experiment/packed.yaml")
    run(
        "enso.train",
        "+experiment=packed",
        *TINY[1:],
        *BRIEF,
        "hydra.run.dir=run",
        env={"PYTHONPATH": "site"},
    ).succeeded()
    assert figures("run")["test/puzzles"] == 5


def test_the_makefile_keeps_a_torch_that_is_there(monkeypatch):
    spec = importlib.util.spec_from_file_location("install_torch", ROOT / "scripts/install_torch.py")
    script, calls = importlib.util.module_from_spec(spec), []
    spec.loader.exec_module(script)
    monkeypatch.setattr(script, "pip_install", lambda *arguments, **_: calls.append(arguments))
    assert script.main(["torch==9"])
    assert not calls


def part_of(module):
    return [*module.split("."), ""][1]


def test_the_framework_reaches_a_method_only_through_the_registry():
    for module in MODULES:
        methods = [name for name in imports_of(module) if name.startswith("enso.methods")]
        assert part_of(module) == "methods" or not methods, module


def test_imports_point_down_the_layers_and_hydra_stays_at_the_entry_points():
    for module in MODULES:
        part, imported = part_of(module), imports_of(module)
        libraries = {name.split(".")[0] for name in imported}
        assert part in ("cli", "train", "eval", "tune") or not libraries & {"hydra", "omegaconf"}, module
        assert part not in WITHOUT_TORCH or "torch" not in libraries, module
        heights = [LAYERS.get(part_of(name), 0) for name in imported & set(MODULES)]
        assert max(heights, default=0) <= LAYERS.get(part, LAYERS["cli"]), module


def test_there_is_no_import_cycle_even_through_late_imports():
    graph = {module: imports_of(module) & set(MODULES) for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_model_loss_sampler_or_data_code_falls_back_on_classic_sudoku():
    for name, path in MODULES.items():
        is_shared = part_of(name) in ("models", "losses", "samplers", "data", "methods")
        is_control = name in ("enso.methods.factor.peers", "enso.methods.general.tuning")  # written for 9 x 9
        assert not is_shared or is_control or "CLASSIC" not in path.read_text(), name
