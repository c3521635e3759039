"""`enso learn`, `check` and `rules`, and the run behind `enso.learn`."""

import argparse
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from enso.cli import flags
from enso.errors import DataError, Interrupted, require
from enso.files.names import as_list
from enso.runs.folder import RunFolder
from enso.system.machine import import_lightning
from enso.system.signals import StopRequest
from enso.system.writing import write_bytes, write_text

log = logging.getLogger(__name__)
_FOR_PAIRS = ("task=table", "data=file", "model=relations")
_FOR_RECORDS = ("task=records", "data=file", "model=lifted")
_DEFAULT_OUT = Path("rules.safetensors")
_PARTS = ("columns", "question", "answer")
_FORMS = ("text", "json", "opb")


def _holds_questions(path: Path, reading: dict[str, Any]) -> bool:
    from enso.data.sources import FileSource

    try:
        return FileSource(path=path, **reading).holds_questions(path.parent)
    except (DataError, OSError):
        return False  # the run says what is wrong


def _checker_in(plugins: Sequence[str]) -> str:
    """The name of the one task with a `check` that these modules register."""
    from enso.system.registry import load_plugins
    from enso.tasks.base import TASKS

    load_plugins(plugins)
    names = [name for name, kind in TASKS.items() if getattr(kind, "check", None) and kind.__module__ in plugins]
    require(len(names) == 1, f"--plugin must register one table with a `check`, and has {', '.join(names) or 'none'}.")
    return names[0]


def _configured(
    path: Path,
    reading: dict[str, Any],
    as_records: bool,
    is_unique: bool,
    plugins: Sequence[str],
    overrides: Sequence[str],
) -> dict[str, Any]:
    from enso.cli.compose import compose

    has_questions = as_records or is_unique or _holds_questions(path, reading)
    groups = _FOR_RECORDS if as_records else _FOR_PAIRS if has_questions else ["+experiment=learn"]
    config = compose([*groups, *["model.unique=true"] * is_unique, *overrides])
    if plugins:
        require(has_questions, "A checker judges answers to questions. Name those with --question and --answer.")
        config["plugins"], config["task"]["checker" if as_records else "name"] = list(plugins), _checker_in(plugins)
    config["data"] |= reading | {"path": str(path)}
    del config["resume"]
    return config


def _train(config: dict[str, Any], folder: RunFolder, stop: StopRequest, is_quiet: bool) -> None:
    import_lightning()
    from enso.cli.hydra_app import logging_to
    from enso.training.recipe import build_recipe
    from enso.training.run import train

    config["trainer"] |= {"enable_progress_bar": False} if is_quiet or config["task"]["name"] == "records" else {}
    with folder.claimed(), logging_to(folder.path, "train.log", not is_quiet):
        task: Any = (recipe := build_recipe(config)).source.task
        if shown := " ".join(symbol[:12] for symbol in task.symbols[:20]) + " ..." * (len(task.symbols) > 20):
            log.info("The symbols are %s", shown)
        train(recipe, folder, stop)


@contextmanager
def learned_run(
    rows: Any,
    reading: dict[str, Any],
    seed: int,
    kept_in: Path | None = None,
    is_quiet: bool = False,
    overrides: Sequence[str] = (),
    is_unique: bool = False,
    plugins: Sequence[str] = (),
) -> Iterator[RunFolder]:
    """The finished run. Unless it is `kept_in` a folder, it lasts as long as the context.

    `reading` holds `blank` and the keys of `Reading`, as `data=file` has them. Rows that could be records or a table
    are tried as records, and learned as a table if those rules cannot be trusted.
    """
    from enso.cli.routes import in_a_file, route_of
    from enso.runs.weights import stored_verdict

    require(not (kept_in and RunFolder(kept_in).has_work()), f"{kept_in} already holds a run. Name another folder.")
    with TemporaryDirectory(prefix="enso-") as scratch, StopRequest() as stop:
        named = {key: value if isinstance(value := reading.get(key), str) else as_list(value) or None for key in _PARTS}
        reading, file = reading | named, Path(scratch, "examples")

        def run(as_records: bool, path: Path, folder: Path | None) -> RunFolder:
            config = _configured(path, reading, as_records, is_unique, plugins, overrides)
            config["seed"] = seed
            config["data"]["cache_dir"] = None if folder else scratch
            _train(config, done := RunFolder(folder or Path(scratch, f"run{as_records:d}")), stop, is_quiet)
            return done

        try:
            rows = rows if isinstance(rows, Sized | Path) else list(rows)
            route = route_of(
                rows := Path(rows) if isinstance(rows, str) and "\n" not in rows else rows,
                reading,
                is_unique,
                bool(plugins),
            )
            as_records, folder = route != "table", None
            if route == "either":
                folder = run(True, in_a_file(rows, file, reading, True), None)
                as_records = not getattr(stored_verdict(folder.weights), "doubts", True)
            if not folder or kept_in or not as_records:
                folder = run(as_records, in_a_file(rows, file, reading, as_records), kept_in)
        except DataError as error:
            message = str(error).replace(f"{Path(scratch).resolve()}/examples", "the examples")
            raise DataError(
                message.replace("Mend it, or pass data.skip_bad_rows=true.", "Mend or remove it.")
            ) from None
        except Interrupted:
            if not kept_in:
                raise KeyboardInterrupt from None
            raise Interrupted(f"Continue with python -m enso.train resume={kept_in}") from None
        yield folder


def add_learn_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="FILE|-", help="questions with their answers; or valid rows, with . for a hidden cell"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help=f"default: {_DEFAULT_OUT}, and a model that is there gets a number"
    )
    flags.add_table_flags(parser)
    flags.add_seed(parser)
    parser.add_argument(
        "--unique", action="store_true", help="each question has one answer, so any other shows a missing rule"
    )
    flags.add_plugin(parser)
    parser.add_argument(
        "--run", dest="folder", type=Path, metavar="FOLDER", help="keep the run there, for `enso report`"
    )
    parser.epilog = (
        f"For other settings: python -m enso.train data.path=FILE, with {' '.join(_FOR_RECORDS)}, "
        f"{' '.join(_FOR_PAIRS)} or +experiment=learn"
    )


def _keep_earlier(out: Path, content: bytes) -> None:
    """Copies the model at `out` to the first free numbered name, unless the new one is the same."""
    if out.exists() and (earlier := out.read_bytes()) != content:
        names = (out.with_suffix(f".{number}{out.suffix}") for number in count(1))
        write_bytes(kept := next(name for name in names if not os.path.lexists(name)), earlier)
        print(f"The model that was in {out} is now in {kept}.", file=sys.stderr)


def run_learn(options: argparse.Namespace) -> int:
    """Learn an energy from questions and their answers, or rules from valid rows."""
    from enso.engine import open_engine

    out = (options.out or _DEFAULT_OUT).expanduser()
    require(out.suffix == ".safetensors", "--out must end in .safetensors")
    nearest = next(filter(Path.exists, out.absolute().parents))
    require(nearest.is_dir() and os.access(nearest, os.W_OK) and not out.is_dir(), f"Cannot write {out}.")
    rows = flags.standard_input() if options.source == "-" else Path(options.source)
    reading = {"blank": options.blank, **flags.reading(options)}
    with learned_run(
        rows, reading, options.seed, options.folder, is_unique=options.unique, plugins=options.plugin
    ) as folder:
        weights = folder.weights.read_bytes()
    if not options.out:
        _keep_earlier(out, weights)
    write_bytes(out, weights)
    if (engine := open_engine(out)).task.spec["name"] == "records":
        print(engine.write_rules("text"), end="\n\n")
    print(engine.verdict)
    if engine.verdict and engine.verdict.warning and getattr(engine.task, "names", None):
        print("If some columns are given and others sought, name them with --question and --answer.", file=sys.stderr)
    print(f"Wrote {out}. Use it with `enso solve`, `enso check` and `enso serve`.", file=sys.stderr)
    return 0


def add_check_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", default="-", metavar="FILE|ROW|-", help="default: standard input")
    parser.add_argument("--checkpoint", required=True, metavar="P", help="what `enso learn` wrote, or `learned`")
    flags.add_plugin(parser)
    flags.add_table_flags(parser)
    parser.epilog = "Exit status 0: all valid. 1: some were not. 2: wrong usage, or no row could be read."


def run_check(options: argparse.Namespace) -> int:
    """Say of each row or pair whether it fits what was learned, and if not, which cells are at fault."""
    task = (model := flags.load_model(options.checkpoint)).table.with_blank(options.blank)
    checks = list(model.engine.check(flags.read_rows(options.source, task, options), task))
    flags.require_a_readable(
        options.source, [(one.line, one.reason if one.status == "invalid" else None) for one in checks]
    )
    tally = Counter(one.status for one in checks)
    for one in checks:
        print(
            f"invalid line {one.line}: {one.reason}"
            if one.status == "invalid"
            else f"{one.status} {one.reason or ''}".strip()
        )
    print(
        ", ".join(f"{count:,} {status}" for status, count in tally.items()) + ", by what was learned", file=sys.stderr
    )
    return int(not all(checks))


def add_rules_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="P", help="what `enso learn` wrote, a run folder, or `learned`")
    flags.add_plugin(parser)
    parser.add_argument("--format", choices=_FORMS, help="default: text, or --out's suffix")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")


def run_rules(options: argparse.Namespace) -> int:
    """Write the rules that a model learned, for people or for other solvers."""
    suffix = options.out.suffix.removeprefix(".").lower() if options.out else ""
    text = flags.load_model(options.checkpoint).engine.write_rules(
        options.format or (suffix if suffix in _FORMS else "text")
    )
    if options.out:
        write_text(options.out, text + "\n")
    else:
        sys.stdout.write(text + "\n")
    return 0
