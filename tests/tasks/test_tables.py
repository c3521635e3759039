"""Questions and answers with no rules."""

import csv
import gzip
import json
import signal
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

import enso
import enso.plugins
from enso.data.store import PackedStore, write_store
from enso.errors import ConfigError, DataError
from enso.tasks.sudoku.rules import Rules
from enso.web.table import create_table_app
from tests.commands import TINY, code_blocks, enso_command, evaluate, figures, run, same_weights, train
from tests.samples import texts
from tests.stand_in import stand_in_gpu
from tests.training.test_resume import train_until_signal

TABLE = ["task=table", "data=file", "data.path=pairs.csv"]
SHORT = ["trainer.max_steps=4", "trainer.val_check_interval=2", "data.batch_size=4", "solver.steps=2"]
SHORT += ["eval.val_puzzles=4", "eval.test_puzzles=4"]
QUESTIONS = ["".join(row) for row in np.random.default_rng(0).choice(list("abc"), (400, 6))]
PAIRS = [(question, question[::-1].translate(str.maketrans("abc", "xyz"))) for question in QUESTIONS]


def table(pairs=PAIRS, header="question,answer", between=","):
    return f"{header}\n" + "".join(f"{question}{between}{answer}\n" for question, answer in pairs)


def packed(content, *overrides, name="pairs.csv"):
    """The rows of the store, in the table's own words."""
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    _, data = enso.build(*TABLE, f"data.path={name}", "model=recursive", *overrides)
    task, store = data.source.task, data.everything.store
    rows = zip(*store.gather(np.arange(len(store))), strict=True)
    return [
        ("".join(task.words(q[: task.question_cells])), "".join(task.words(a[: task.answer_cells]))) for q, a in rows
    ]


@pytest.fixture(scope="module")
def reverser(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    (folder / "pairs.csv").write_text(table())
    quick = ["model=recursive", "trainer.max_steps=150", "trainer.val_check_interval=150", "solver.steps=2"]
    said = train(
        *TABLE, f"data.path={folder}/pairs.csv", *quick, "eval.write_answers=true", f"hydra.run.dir={folder}/run"
    )
    assert "no rules, so the terms and energies that need them are off" in said.succeeded().err
    return folder / "run"


@pytest.mark.slow
def test_answers_share_no_symbol_with_their_questions(reverser):
    assert figures(reverser)["test/puzzle_acc"] > 0.9
    assert "test/groups_satisfied" not in figures(reverser)
    rows = list(csv.DictReader((reverser / "answers.csv").read_text().splitlines()))
    assert all((dict(PAIRS)[row["puzzle"]] == row["answer"]) == (row["solved"] == "True") for row in rows)
    assert Image.open(reverser / "trajectory.png").width > 1000


def test_solve_answers_in_the_inputs_own_form_and_names_bad_rows(reverser):
    def solve(text, *flags):
        return enso_command("solve", "-", "--checkpoint", reverser, "--format", "line", *flags, stdin=text.encode())

    assert solve("aabbcc\nABCABC\n").succeeded().out == "zzyyxx\nzyxzyx\n"
    assert solve("My rows\n\nc1;c2;c3;c4;c5;c6\na;a;b;b;c;c\n").succeeded().out == "z;z;y;y;x;x\n"
    assert solve(";;;;;\na;a;b;b;c;c\n").succeeded().out.splitlines()[1:] == ["z;z;y;y;x;x"]
    assert solve(table(PAIRS[:1])).succeeded().out == f"{PAIRS[0][1]}\n"
    assert enso_command("solve", "aabbcc", "--checkpoint", reverser).succeeded().out.endswith("2 steps\nzzyyxx\n")
    outcome = solve("aabbcc\naabbc\naabbcq\naabbcc\n")
    assert (outcome.status, outcome.out.splitlines()[1:]) == (
        1,
        [
            "invalid line 2: the row has 5 cells, not 6",
            "invalid line 3: the row has the symbol 'q', which training never saw",
            "zzyyxx",
        ],
    )
    assert json.loads(solve("aabbcc", "--format", "json").out)[0]["status"] == "answered"
    solve("aabbcc", "--fallback", "exact").failed_with("needs rules")
    enso_command("solve", "--task", "table", stdin=b"abc").failed_with("--checkpoint")


def test_python_takes_text_lists_and_arrays_and_traces_the_baseline(reverser):
    model, row = enso.load(reverser), list("aabbcc")
    for given in ("aabbcc", ["aabbcc"], row, [row], np.array([row]), [{"question": "aabbcc"}]):
        assert [result.solution.replace(" ", "") for result in model.solve(given)] == ["zzyyxx"]
    *_, last = model.trace("aabbcc", internals=True)
    assert (model.task.words(last.grid), last.latent_cells.tolist()) == (list("zzyyxx"), list(range(6)))
    assert (
        "Answered in" in enso_command("explain", "aabbcc", "--checkpoint", reverser, "--out", "a.gif").succeeded().err
    )
    response = create_table_app(model, "mine").test_client().post("/api/solve", json={"question": row, "steps": 2})
    last = json.loads(response.text.splitlines()[-1])
    assert (last["said"], last["answer"]) == ("Answered in 2 steps.", list("zzyyxx"))


def test_a_new_process_loads_the_baseline_and_a_named_plugin(reverser):
    Path("mine.py").write_text("print('imported')\n")
    Path("notebook.py").write_text(
        f"import enso\nprint(enso.load({str(reverser)!r}, plugins=['mine']).solve('aabbcc')[0].solution)\n"
    )
    assert run("notebook").succeeded().out == "imported\nzzyyxx\n"


@pytest.mark.parametrize("model", ["recursive", "jepa_tiny"])
@pytest.mark.slow
def test_it_resumes_exactly_evaluates_and_runs_on_the_stand_in(model, monkeypatch):
    Path("pairs.csv").write_text(table([(question, answer[:4]) for question, answer in PAIRS]))
    command = [*TABLE, f"model={model}", *SHORT]
    train(*command, "hydra.run.dir=whole").succeeded()
    train_until_signal(monkeypatch, 3, *command, "hydra.run.dir=run", number=signal.SIGUSR1)
    assert "Continuing from update" in train(*command, "hydra.run.dir=run").succeeded().err
    assert same_weights("run", "whole")
    evaluate("checkpoint=run", "eval.test_puzzles=4", "hydra.run.dir=again").succeeded()
    assert figures("again").items() <= figures("run").items()
    assert len(enso.load("run").solve("aabbcc")[0].solution) == 4
    with stand_in_gpu():
        assert "Could not" not in train(*command, "hydra.run.dir=gpu").succeeded().err


def test_the_model_and_checker_in_the_docs_train_on_a_table():
    Path("my_tables.py").write_text(next(code for code in code_blocks("tables.md", "python") if "@plugins" in code))
    Path("pairs.csv").write_text(table([(question, "".join(sorted(question))) for question in QUESTIONS]))
    mine = ["plugins=[my_tables]", "task.name=rising"]
    Path("my_conf/model").mkdir(parents=True)
    Path("my_conf/model/dense.yaml").write_text(code_blocks("tables.md", "yaml")[0])
    command = ["--config-dir", "my_conf", *TABLE, *mine, "model=dense", "trainer.max_steps=250", "hydra.run.dir=run"]
    run("enso.train", *command).succeeded()
    assert figures("run")["test/puzzle_acc"] > 0.5
    solved = run("enso", "solve", "aaaaab", "--checkpoint", "run", "--plugin", "my_tables", "--format", "json")
    assert json.loads(solved.out)[0]["status"] in ("solved", "unsolved")


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("model=factor", "model=factor needs rules"),
        ("model=general data=file", "model=general needs rules"),
        ("model=jepa_tiny loss.lambda_ic=0.1", "'constraint' needs rules"),
        ("model=recursive +loss.terms.tp={weight:1,reduction:mean}", "'tp' needs rules"),
        ("model=jepa_tiny solver.constraint_weight=1", "solver.constraint_weight"),
    ],
)
def test_what_needs_rules_is_refused_by_name_before_anything_is_packed(overrides, words):
    Path("pairs.csv").write_text(table())
    train(*TABLE, *overrides.split(), "data.cache_dir=cache").failed_with(words)
    assert not list(Path().rglob("*.enso"))


def test_rules_with_no_families_say_so():
    with pytest.raises(ConfigError, match="task=table"):
        Rules(6, ()).describe_clash(np.ones(36, np.uint8))
    train("task=table", "model=recursive").failed_with("data=file")


def test_a_model_that_would_copy_the_question_is_refused(monkeypatch):
    force = enso.plugins.force_clues
    monkeypatch.setattr(enso.plugins, "force_clues", lambda logits, puzzles, _: force(logits, puzzles))
    with pytest.raises(ConfigError, match="copies"):
        packed(table())


def workbook():
    book = openpyxl.Workbook()
    for row in [["Mine"], [], ["Question", "Answer"], *PAIRS[:40]]:
        book.active.append(row)
    book.save("saved.xlsx")
    return Path("saved.xlsx").read_bytes()


def parquet():
    pyarrow.parquet.write_table(
        pyarrow.Table.from_pylist([{"question": q, "answer": list(a)} for q, a in PAIRS[:40]]), "p"
    )
    return Path("p").read_bytes()


FORMS = {
    "semicolons and a title": lambda: "My data;\n\n" + table(PAIRS[:40], "QUESTION;Answer", ";") + ";\n",
    "reordered": lambda: "id\tanswer\tquestion\n" + "".join(f"{n}\t{a}\t{q}\n" for n, (q, a) in enumerate(PAIRS[:40])),
    "spaces": lambda: table([(" ".join(q), " ".join(a)) for q, a in PAIRS[:40]], "question, answer", ", "),
    "quoted words": lambda: table([(f'"{",".join(q)}"', "|".join(a)) for q, a in PAIRS[:40]]),
    "drawn in a cell": lambda: table([(f'"{q[:3]}\n{q[3:]}"', a) for q, a in PAIRS[:40]]),
    "utf-16": lambda: table(PAIRS[:40]).replace("\n", " \r\n").encode("utf-16"),
    "gzip": lambda: gzip.compress(table(PAIRS[:40]).encode()),
    "json lines": lambda: "\n".join(json.dumps({"question": q, "answer": list(a)}) for q, a in PAIRS[:40]),
    "workbook": workbook,
    "parquet": parquet,
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(form):
    assert packed(FORMS[form]()) == PAIRS[:40]


def test_a_mazes_walls_spaces_and_dots_are_symbols():
    mazes = ["".join(row) for row in np.random.default_rng(0).choice(list("# ."), (40, 25))]
    pairs = [(maze, maze.replace(" ", "o", 2)) for maze in mazes]
    assert packed(table(pairs)) == pairs


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("abc,xyzxyz", "line 42: the question has 3 cells, not 6"),
        ("abcabc,", "line 42: the answer has 0 cells, not 6"),
        ("abcabc", "line 42: the row has 1 columns"),
        ("abcabc,xyzxyz,more", "line 42: the row has 3 columns"),
    ],
)
def test_a_bad_row_is_named_or_skipped_and_counted(row, words, caplog):
    with pytest.raises(DataError, match=words):
        packed(table(PAIRS[:40]) + row)
    assert packed(table(PAIRS[:40]) + row, "data.skip_bad_rows=true") == PAIRS[:40]
    assert "bad rows skipped: 1" in caplog.text


def test_bad_files_and_splits_get_their_cause():
    Path("unseen.csv").write_text(table([*PAIRS[:2], ("abcabq", "xyzxyz")]))
    Path("empty.csv").write_text(table([]))
    Path("same.csv").write_text(table())
    for content, more, words in (
        (
            table(),
            ["data.test_path=unseen.csv"],
            "unseen.csv: line 4: the question has the symbol 'q', which training never",
        ),
        (table(), ["data.val_path=empty.csv"], "empty.csv holds no usable"),
        (table(), ["data.test_path=same.csv"], "leaves none for training"),
        ("\n".join(QUESTIONS), [], "enso learn"),
        (table([("a" * 5000, "b")]), [], "5,000 cells in a row, and the limit is 4,096"),
        (
            table([(f"a{n} b{n}", "c d") for n in range(10**5)]),
            [],
            r"by line 2,?\d\d\d, it has .* symbols, and the limit",
        ),
    ):
        with pytest.raises(DataError, match=words):
            packed(content, *more)


def test_solved_grids_point_to_learning_from_examples():
    Path("solved.txt").write_text("\n".join(solution for _, solution in texts(40)))
    train(*TINY, "data=file", "data.path=solved.txt").failed_with("no blanks", "enso learn")


def test_a_folder_of_hrms_arrays_brings_its_own_splits():
    random = np.random.default_rng(0)
    for split, count in (("train", 40), ("test", 3)):
        Path("mazes", split).mkdir(parents=True)
        for name in ("inputs", "labels"):
            np.save(f"mazes/{split}/all__{name}.npy", random.integers(1, 6, (count, 36), np.uint8))
    train("+experiment=maze", "data.path=mazes", *SHORT, "model.width=8", "hydra.run.dir=run").succeeded()
    assert "on 38 puzzles" in Path("run/train.log").read_text()
    evaluate("checkpoint=run", "data=file", "data.path=mazes", "hydra.run.dir=again").succeeded()
    assert figures("run")["test/puzzles"] == figures("again")["test/puzzles"] == 3


@pytest.mark.parametrize(("symbols", "cell_bytes"), [(15, 1), (16, 2), (255, 2), (300, 4), (4000, 4)])
def test_a_store_is_sized_by_its_alphabet_and_round_trips(symbols, cell_bytes):
    words = np.random.default_rng(0).permutation(np.arange(8000) % symbols).reshape(-1, 2, 5).astype(str)
    pairs = [tuple(" ".join(f"word{word}" for word in part) for part in pair) for pair in words]
    assert packed(table(pairs), "data.cache_dir=cache", "model.width=4") == [
        (q.replace(" ", ""), a.replace(" ", "")) for q, a in pairs
    ]
    assert PackedStore(next(Path("cache").rglob("*.enso"))).header["cell_bytes"] == cell_bytes
    if symbols == 300:
        train(*TABLE, "model=jepa_tiny", *SHORT, "hydra.run.dir=run").succeeded()
        assert len(enso.load("run").solve(pairs[0][0])[0].solution.split()) == 5


def test_a_store_that_is_told_no_alphabet_never_corrupts_one():
    wide, narrow = np.full((2, 3), 300, np.uint16), np.ones((2, 3), np.uint8)
    write_store(Path("store"), [(wide, wide - 1)], {})
    np.testing.assert_array_equal(PackedStore(Path("store")).gather(np.arange(2)), (wide, wide - 1))
    with pytest.raises(DataError, match="does not fit"):
        write_store(Path("store"), [(narrow, narrow), (narrow, 99 * narrow)], {})


def test_build_takes_its_architecture_from_the_checkpoint(reverser):
    module, _ = enso.build("checkpoint=shipped", "data=smoke", "data.limit=90", "model.noise=0.01")
    assert (module.model.energy.lift.shape, module.model.noise) == ((16, 16), 0.01)
    module, data = enso.build(f"checkpoint={reverser}", "data=file", f"data.path={reverser.parent}/pairs.csv")
    assert module.score(data.val_dataloader())["val/puzzle_acc"] > 0.9
    with pytest.raises(ConfigError, match="do not fit"):
        enso.build("checkpoint=shipped", "model=factor", "data=smoke")


@pytest.mark.parametrize("name", ["shipped", "general"])
def test_a_traced_latents_rows_map_to_cells_and_symbols(name):
    puzzle, solution = texts(2, "minimal")[0]
    *_, last = enso.load(name).trace(puzzle, internals=True)
    assert len(last.latent_cells) == len(last.latent_symbols) == len(last.latents)
    is_open = np.zeros((81, 9), bool)
    is_open[last.latent_cells, last.latent_symbols - 1] = True
    np.testing.assert_array_equal(is_open, (last.logits > -1e3) & (np.array(list(puzzle)) == "0")[:, None])
    assert "".join(map(str, last.grid)) == solution
