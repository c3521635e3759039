import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from enso.cli.compose import compose
from tests.commands import ROOT, code_blocks, enso_command, train

FEW = ["trainer.max_steps=2", "eval.val_puzzles=1", "eval.test_puzzles=1", "solver.steps=2", "eval.controls=false"]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("enso/**/*.md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.+)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_in_the_manual_leads_somewhere(page):
    dead = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            dead.append(link)
    assert dead == []


def run_block(block):
    """Gives what the last command printed. Training is cut to a few updates."""
    for line in block.replace("\\\n", " ").splitlines():
        command, _, target = line.split(" #")[0].partition(" > ")
        program, *arguments = shlex.split(command)
        if program == "enso":
            said = enso_command(*arguments).succeeded().out
        elif arguments[:2] == ["-m", "enso.train"]:
            said = (
                train(*arguments[2:], *FEW, *["data.batch_size=2"] * ("+experiment=run4" in arguments)).succeeded().out
            )
        elif program == "python":
            said = subprocess.run(
                [sys.executable, ROOT / arguments[0], *arguments[1:]], check=True, capture_output=True, text=True
            ).stdout
        if target:
            Path(target.strip()).write_text(said)
    return said


@pytest.mark.slow
def test_the_readmes_example_prints_its_rules_and_solves_a_larger_puzzle():
    assert run_block(code_blocks("../README.md", "bash")[1]).startswith("1 of 1 answers obey")
    printed = enso_command("rules", "akari.safetensors").succeeded().out.splitlines()[1:]
    assert sorted(printed) == sorted(code_blocks("../README.md", "text")[0].splitlines())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "last", "printed"),
    [("pairs.md", "20 of 20", "held-out questions"), ("records.md", "enso-lifted-rules", "['-', 'o', '-']] True 1.0")],
)
def test_a_learners_page_runs_as_written(page, last, printed, capsys):
    assert last in run_block(code_blocks(page, "bash")[0])
    exec(code_blocks(page, "python")[0], {})
    assert printed in capsys.readouterr().out


def test_the_manual_is_short():
    assert sum(len(page.read_text().split()) for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]) <= 15_000


@pytest.mark.slow
@pytest.mark.parametrize("page", ["commands.md", "learning.md", "jepa.md", "data.md"])
def test_a_pages_commands_run_as_written(page, capsys):
    for block in code_blocks(page, "bash"):
        run_block(block)
    assert list(Path().iterdir())
    if page == "commands.md":
        exec(code_blocks(page, "python")[0], {})
        assert capsys.readouterr().out.startswith("solved 812753649")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_config_of_every_training_command_composes(page):
    for line in re.findall(
        r"^(?:python -m enso.train|enso doctor) ([^#\n]*)", page.read_text().replace("\\\n", " "), re.MULTILINE
    ):
        words = [word for word in shlex.split(line) if "=" in word and not word.startswith(("hydra", "+callbacks"))]
        if "--config-dir" not in line:
            assert compose([word if "{" in word else word.split(",")[0] for word in words])["model"]["name"]
