"""Rules from examples, through `enso learn`, `enso.learn` and `+experiment=learn`."""

import json
import re
from itertools import permutations
from pathlib import Path

import lightning
import numpy as np
import pytest
from PIL import Image

import enso
from enso.errors import ConfigError, DataError
from enso.tasks.grid import Sudoku
from enso.tasks.sudoku.generator import random_full_grid
from enso.tasks.sudoku.rules import CLASSIC, from_text
from tests.commands import code_blocks, enso_command, evaluate, figures, run, same_weights, train
from tests.imports import MODULES, imports_of
from tests.training.test_lightning import QUIET
from tests.training.test_resume import train_until_signal

HARD = "8..........36......7..9.2...5...7.......457.....1...3...1....68..85...1..9....4.."
DAYS, NURSES = ["Mon", "Tue", "Wed", "Thu", "Fri"], ["Ann", "Bo", "Cy", "Di", "Ed", "=Flo"]
# Nobody works twice, and Ann never on Monday.
ROTAS = [rota for rota in permutations(NURSES, 5) if rota[0] != "Ann"]
SHORT = ["+experiment=learn", "data.path=rotas.csv", "trainer.max_steps=60", "trainer.val_check_interval=30"]
SIX = Sudoku.of_side(6).rules


def rota_file(rotas=ROTAS):
    return "".join(",".join(row) + "\n" for row in (DAYS, *rotas))


def grids(count, seed=0):
    random = np.random.default_rng(seed)
    return np.stack([random_full_grid(2, 3, random) for _ in range(count)]).astype(int)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learned")
    (folder / "rotas.csv").write_text(rota_file())
    said = enso_command(
        "learn", f"{folder}/rotas.csv", "--out", f"{folder}/rota.safetensors", "--run", f"{folder}/run"
    ).succeeded()
    return folder, said.out


@pytest.fixture
def rota(learned):
    return str(learned[0] / "rota.safetensors")


@pytest.mark.slow
def test_it_ends_by_saying_how_it_does_on_held_out_examples(learned):
    out = learned[1]
    assert ("accepts 45 of 45" in out, "completes 45 of 45" in out, "trusted" in out) == (True, True, False)
    assert 30 < int(re.search(r"catches (\d+) of 45", out)[1]) < 45  # one change in five brings in the sixth nurse


def test_check_names_the_cells_at_fault(rota):
    rows = ["Bo,Ann,Cy,Di,Ed", "Bo,Ann,Cy,Bo,Ed", "Ann,Bo,Cy,Di,Ed", "Bo,,?,.,Ed", "Bo,Zed,Cy,Di,Ed", "Bo,Ann"]
    Path("rows.csv").write_text(rota_file([row.split(",") for row in rows]))
    said = enso_command("check", "rows.csv", "--checkpoint", rota)
    assert said.status == 1
    assert said.out.splitlines() == [
        "valid",
        "broken at cells Mon, Thu, against the rule: Of these, at most 1 may be true: "
        + "; ".join(f"{day} is Bo" for day in DAYS),
        "broken at cell Mon, against the rule: Mon is =Flo, Bo, Cy, Di or Ed",
        "valid",
        "broken at cell Tue: no example has the symbol 'Zed'",
        "invalid line 7: the row has 2 cells, not 5",
    ]
    assert enso_command("check", rows[0], "--checkpoint", rota).succeeded().out == "valid\n"
    checks = enso.load(rota).check([row.split(",") for row in rows[:2]])
    assert ([bool(one) for one in checks], checks[1].cells) == ([True, False], ("Mon", "Thu"))


@pytest.mark.parametrize(
    "saved",
    [
        "Our rota,,,,\n,,,,\n{}",
        "sep=,\n{}",
        "```csv\n{}```\n",
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace(",", ";").replace("\n", "\r\n"),
    ],
)
def test_examples_as_people_save_them_read_as_clean_ones(saved, rota):
    text = rota_file(ROTAS[:40]).replace("Bo", "Zoë")
    Path("clean.csv").write_text(text)
    Path("saved.csv").write_text((saved(text) if callable(saved) else saved.format(text)).replace("ë", "e\u0308"))
    clean, other = (enso.build(*SHORT, f"data.path={name}.csv")[1] for name in ("clean", "saved"))
    assert (other.source.task, other.fingerprint) == (clean.source.task, clean.fingerprint)
    assert (clean.source.task.symbols[-1], clean.source.task.names) == ("Zoë", tuple(DAYS))
    text = rota_file([ROTAS[0], ["Ann"] * 5])
    assert list(map(bool, enso.load(rota).check(saved(text) if callable(saved) else saved.format(text)))) == [
        True,
        False,
    ]


def test_a_few_accents_in_utf8_are_not_taken_for_another_encoding(rota):
    (check,) = enso.load(rota).check("Mon,Tue,Wed,Thu,Fri\nBo,Baë Vénî-Giçnäbâ,Cy,Di,Ed\n".encode())
    assert "'Baë Vénî-Giçnäbâ'" in check.reason


def test_columns_go_by_their_names(rota):
    model, swapped = enso.load(rota), "tue,MON,Wed,Thu,Fri\nAnn,Bo,Cy,Di,Ed\nBo,Ann,Cy,Di,Ed\n"
    assert [one.cells for one in model.check(swapped)] == [(), ("Mon",)]
    assert (
        model.solve([{"Fri": "Ed", "Mon": None, "Tue": "Bo", "Wed": "Cy", "Thu": "Di"}])[0].solution
        == "=Flo Bo Cy Di Ed"
    )
    with pytest.raises(DataError, match="lacks the model's Fri"):
        model.check(swapped.replace("Fri", "Sat"))


def test_solve_answers_in_the_inputs_own_words_and_says_whose_rules_they_fit(rota):
    Path("partial.txt").write_text("?;Bo;Cy;Di;Ed\nBo;Bo;?;?;?\n")
    said = enso_command("solve", "partial.txt", "--checkpoint", rota, "--format", "line")
    solved, best = said.out.splitlines()
    assert (solved, best[:21], len({*best.split(";")[1:]})) == ("=Flo;Bo;Cy;Di;Ed", "unsolved best: Bo;Bo;", 4)
    reason = enso.load(rota).solve("Bo;Bo;?;?;?")[0].reason
    assert reason.startswith(
        "its known cells break a learned rule at cells Mon, Tue, against the rule: Of these, at most 1 may be true"
    )
    assert "fits the learned rules" in said.err
    assert "fits the learned rules" in enso_command("solve", "?,?,?,?,Ed", "--checkpoint", rota).succeeded().out
    assert ",'=Flo;" in enso_command("solve", "partial.txt", "--checkpoint", rota, "--format", "csv").out


def test_a_blank_row_gives_a_new_grid_for_each_seed_and_the_same_for_the_same():
    answers = [enso.load("learned").solve("." * 81, seed=seed)[0].solution for seed in (0, 1, 2, 3, 0)]
    assert (len(set(answers)), answers[0]) == (4, answers[-1])
    assert all(CLASSIC.satisfied_groups(from_text(answer)).all() for answer in answers)


def test_a_row_with_no_solution_is_unsolved_and_a_rule_is_named():
    (result,) = enso.load("learned").solve("12345678." + "........9" + "." * 63, steps=50)
    assert (result.status, result.impossible, result.answer[:8]) == ("unsolved", True, list(range(1, 9)))
    assert result.reason.startswith("no answer fits the learned rules; the best answer breaks a learned rule: Of these")


def test_the_shipped_rules_are_exactly_the_324_groups():
    written = json.loads(enso_command("rules", "learned", "--format", "json").succeeded().out)
    groups = {frozenset(map(tuple, group)) for group in written["exactly_one"]}
    lines = {frozenset((int(cell) + 1, digit) for cell in group) for group in CLASSIC.groups for digit in "123456789"}
    assert groups == lines | {frozenset((cell, digit) for digit in "123456789") for cell in range(1, 82)}
    assert (len(written["exactly_one"]), written["at_most_one"], written["counts"]) == (324, [], [])


def test_the_rules_mean_the_same_as_text_opb_and_a_problem(rota):
    text = enso_command("rules", rota).succeeded().out
    assert "Mon: =Flo, Bo, Cy, Di or Ed." in text
    assert "Cells Mon, Tue, Wed, Thu, Fri: at most 1 of each of: =Flo; Bo; Cy; Di; Ed. (5 rules, " in text
    enso_command("rules", rota, "--out", "rota.opb").succeeded()
    head, _, *lines = Path("rota.opb").read_text().splitlines()
    assert head == f"* #variable= 30 #constraint= {len(lines)}"
    problem, symbols = enso.load(rota).rules(), sorted(NURSES)

    def holds(line, chosen):
        *terms, relation, bound, _ = line.split()
        total = sum(int(weight) for weight, name in zip(terms[::2], terms[1::2], strict=True) if name in chosen)
        return total == int(bound) if relation == "=" else total >= int(bound)

    for row in np.random.default_rng(0).choice(NURSES, (300, 5)).tolist():
        chosen = {f"x{6 * day + symbols.index(nurse) + 1}" for day, nurse in enumerate(row)}
        assert (
            all(holds(line, chosen) for line in lines)
            == (tuple(row) in ROTAS)
            == problem.is_solution(zip(DAYS, row, strict=True))
        )
    chosen = dict(enso.load("general").solve_problem(problem).chosen)
    assert tuple(chosen[day] for day in DAYS) in ROTAS


@pytest.mark.slow
def test_shuffled_cells_and_renamed_symbols_leave_the_result_as_good():
    random, rows = np.random.default_rng(1), grids(900)
    order = random.permutation(36)
    names = np.array(["?", *random.permutation(list("uvwxyz"))])
    rows = (rows - 1 + random.integers(1, 6, rows.shape) * (random.random(rows.shape) < 0.03)) % 6 + 1
    model = enso.learn(names[rows * (random.random(rows.shape) < 0.5)][:, order])
    assert 0.02 < model.figures["test/noise"] < 0.04
    place, problem = order.argsort() + 1, model.rules()
    found = {
        frozenset(problem.names[at] for at in group)
        for group in np.split(problem.members, problem.sizes.cumsum())[36:-1]
    }
    assert found == {frozenset((place[cell], name) for cell in group) for group in SIX.groups for name in names[1:]}
    puzzles = grids(20, seed=2) * (random.random((20, 36)) < 0.3)
    for puzzle, result in zip(puzzles, model.solve(names[puzzles][:, order]), strict=True):
        answer = np.array([names.tolist().index(name) for name in result.solution.split()])[order.argsort()]
        assert SIX.is_solution(answer, puzzle)


def test_the_learner_and_its_sampler_import_no_tasks_rules():
    own = [module for module in MODULES if module.startswith("enso.methods.relations")]
    assert len(own) > 10
    told = {name for module in own for name in imports_of(module) if name.startswith("enso.tasks")}
    assert told <= {
        "enso.tasks.base",
        "enso.tasks.diagrams",
        "enso.tasks.factors",
        "enso.tasks.parts",
        "enso.tasks.problem",
        "enso.tasks.records",
        "enso.tasks.table",
        "enso.tasks.sudoku.rules",
    }
    source = "".join(MODULES[module].read_text() for module in own)
    assert set(", ".join(re.findall(r"sudoku.rules import (.*)", source)).split(", ")) <= {"Grids", "Rules"}  # types
    assert not re.search(r"CLASSIC|Rules.standard|rules\.(groups|peers|families)", source)
    assert not enso.load("learned").task.rules


@pytest.mark.slow
def test_rules_that_tie_more_than_two_cells():
    """Two lines of eight: four of each symbol, and no three alike. And at most three ones in five odd places."""
    words = (np.arange(2**16)[:, None] >> np.arange(16)) & 1
    lines = words.reshape(-1, 2, 8)
    threes = lines[..., :-2] + lines[..., 1:-1] + lines[..., 2:]
    is_valid = (lines.sum(2) == 4).all(1) & (threes % 3 > 0).all((1, 2)) & (words[:, [0, 3, 7, 8, 12]].sum(1) <= 3)
    model = enso.learn(np.random.default_rng(0).permutation(words[is_valid])[:700])
    assert (model.task.learned.accepts(words + 1) == is_valid).all()
    model.save("mine.safetensors")
    chosen = dict(enso.load("general").solve_problem(enso.load("mine.safetensors").rules()).chosen)
    assert is_valid[sum(int(chosen[cell + 1]) << cell for cell in range(16))]


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (np.random.default_rng(0).integers(0, 4, (400, 12)), "no rule was found"),
        (grids(12)[:, :12], "too few examples"),
    ],
)
@pytest.mark.slow
def test_random_or_few_examples_cannot_be_trusted_in_the_file_and_in_the_report(rows, reason):
    np.savetxt("rows.csv", rows, "%d", ",")
    assert reason in enso_command("learn", "rows.csv", "--run", "run").succeeded().out
    with pytest.warns(UserWarning, match=f"cannot be trusted.*{reason}"):
        enso.load("rules.safetensors")
    if len(rows) > 100:
        enso_command("report", "run").succeeded()
        assert all(words in Path("run/report.html").read_text() for words in (reason, "Not trusted: "))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (rota_file([*ROTAS[:50], ("Bo", "Cy")]), "line 52: the row has 2 cells, not 5"),
        ("aaa\n" * 9, "two symbols or more"),
        ("", "no row"),
        ("ab\nba\n", "leave none for training"),
        (
            "".join(" ".join(map(str, np.roll(range(200), at))) + "\n" for at in range(9)),
            "200 cells times 200 symbols is past the limit",
        ),
    ],
    ids=range(5),
)
def test_bad_examples_get_their_cause_and_leave_earlier_rules_alone(content, cause):
    Path("bad.csv").write_text(content)
    Path("rules.safetensors").write_text("earlier")
    said = enso_command("learn", "bad.csv")
    assert (said.status, cause in said.err, Path("rules.safetensors").read_text()) == (2, True, "earlier"), said.err


def test_other_models_and_marks_are_refused_by_name(rota):
    assert "did not learn its rules" in enso_command("rules", "shipped").err
    assert "--blank 0" in enso_command("solve", HARD.replace(".", "0"), "--checkpoint", "learned").err
    assert enso_command("solve", HARD.replace(".", "0"), "--checkpoint", "learned", "--blank", "0").status == 0
    assert "one of this model's symbols" in enso_command("check", "-", "--checkpoint", rota, "--blank", "Bo").err
    Path("rotas.csv").write_text(rota_file())
    for overrides in (["model=relations"], [*SHORT, "model=recursive"]):
        with pytest.raises(ConfigError, match=r"needs (task=examples|model=relations)"):
            enso.build(*overrides)
    with pytest.raises(DataError, match="the examples: line 3: the row has 1 cells"):
        enso.learn([[1, 2], [2, 1], [1]])


def test_the_report_and_explain_draw_a_learned_model(learned, rota):
    enso_command("report", str(learned[0] / "run"), "--out", "report.html").succeeded()
    assert "What one cell has learned" in Path("report.html").read_text()
    first, *_, last = json.loads((learned[0] / "run/bearings.json").read_text())["by_update"].values()
    assert min(np.delete(last, 2)) > 1 + max(first)
    assert (
        "Fits learned rules"
        in enso_command("explain", HARD, "--checkpoint", "learned", "--out", "a.png").succeeded().err
    )
    assert Image.open("a.png").width > 800
    assert all(words in Path("report.html").read_text() for words in ("accepts 45 of 45", "at most 1 of", "caught"))


def test_a_stopped_run_ends_with_the_same_weights_and_rules(monkeypatch):
    Path("rotas.csv").write_text(rota_file())
    train(*SHORT, "hydra.run.dir=whole").succeeded()
    train_until_signal(monkeypatch, 40, *SHORT, "hydra.run.dir=cut")
    assert "accepts 45 of 45" in train("resume=cut").succeeded().out
    assert same_weights("whole", "cut")
    assert Path("whole/bearings.json").read_text() == Path("cut/bearings.json").read_text()
    evaluate("checkpoint=cut", "hydra.run.dir=again").succeeded()
    assert figures("again")["test/caught"] == figures("cut")["test/caught"] > 0.5


@pytest.mark.slow
def test_it_learns_on_two_ranks_and_with_no_predictor():
    Path("rotas.csv").write_text(rota_file())
    run("enso.train", *SHORT, "model.heads=2", "trainer.devices=2", "hydra.run.dir=two").succeeded()
    train(*SHORT, "model.heads=0", "hydra.run.dir=none").succeeded()
    assert (figures("two")["test/accepted"], figures("none")["test/accepted"], figures("two")["test/rules"]) == (
        1,
        1,
        7,
    )


def test_a_stock_trainer_reads_the_rules_out_even_with_no_validation():
    Path("rotas.csv").write_text(rota_file())
    module, data = enso.build(*SHORT)
    trainer = lightning.Trainer(max_steps=60, limit_val_batches=0, **QUIET)
    trainer.fit(module, data.train_dataloader())
    trainer.save_checkpoint("mine.ckpt")
    assert [bool(one) for one in enso.load("mine.ckpt").check([ROTAS[0], ["Bo"] * 5])] == [True, False]


@pytest.mark.slow
def test_the_docs_python_example(capsys):
    exec(code_blocks("learning.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("fbcdea at cell 1, against the rule: cell 1 is b, c, d, e or f Learned")
    assert not enso.load("mine.safetensors").check("abcdef")[0]
