"""`+experiment=learn`, run from start to end for `enso learn` and `enso.learn`."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from enso.cli.jobs._compose import compose
from enso.errors import DataError, Interrupted, require
from enso.files._json_values import Broken
from enso.files.cells import symbol
from enso.files.columns import column_names
from enso.files.sheets import value_sheet
from enso.results.runs import RunFolder
from enso.system.imports import import_lightning
from enso.system.signals import StopRequest

log = logging.getLogger(__name__)


def _as_file(rows: Any, path: Path) -> Path:
    """Rows in memory are written as JSON Lines, so that they are packed as a file's are. A row's line is its place."""
    if isinstance(rows, Path) or (isinstance(rows, str) and "\n" not in rows):
        return Path(rows)
    if isinstance(rows, str | bytes):
        path.write_bytes(rows.encode("utf-8-sig", "backslashreplace") if isinstance(rows, str) else rows)
        return path
    sheet = value_sheet(rows)
    names = column_names(sheet.names or ())
    with path.open("w") as stream:
        for line, fields in sheet.records:
            for broken in (
                one for one in (fields if isinstance(fields, list) else [fields]) if isinstance(one, Broken)
            ):
                raise DataError(f"row {line}: {broken.fault}")
            print(json.dumps(dict(zip(names, fields, strict=True)) if names else fields, default=symbol), file=stream)
    return path


@contextmanager
def learned_run(
    rows: Any,
    reading: dict[str, Any],
    seed: int,
    kept_in: Path | None = None,
    is_quiet: bool = False,
    overrides: Sequence[str] = (),
) -> Iterator[tuple[RunFolder, dict[str, float]]]:
    """The finished run and its figures. Unless it is `kept_in` a folder, it lasts as long as the context.

    `reading` holds the keys `blank`, `header` and `columns` of `data=file`.
    """
    require(not (kept_in and RunFolder(kept_in).has_work()), f"{kept_in} already holds a run. Name another folder.")
    with TemporaryDirectory(prefix="enso-") as scratch, StopRequest() as stop:
        config, path = (
            compose(["+experiment=learn", *overrides]),
            _as_file(rows, Path(scratch, "examples")),
        )
        config["data"] |= reading | {"path": str(path), "cache_dir": None if kept_in else scratch}
        config["trainer"] |= {"enable_progress_bar": False} if is_quiet else {}
        config["seed"] = seed
        del config["resume"]
        import_lightning()
        from enso.cli.jobs._hydra_app import logging_to
        from enso.training.recipe import build_recipe
        from enso.training.run import train

        folder = RunFolder(kept_in or Path(scratch, "run"))
        try:
            with folder.claimed(), logging_to(folder.path, "train.log", not is_quiet):
                task: Any = (recipe := build_recipe(config)).source.task
                shown = " ".join(symbol[:12] for symbol in task.symbols[:20]) + " ..." * (len(task.symbols) > 20)
                log.info("The symbols are %s", shown)
                figures = train(recipe, folder, stop)
        except DataError as error:
            message = str(error).replace(f"{Path(scratch).resolve()}/examples", "the examples")
            raise DataError(
                message.replace("Mend it, or pass data.skip_bad_rows=true.", "Mend or remove it.")
            ) from None
        except Interrupted:
            raise (Interrupted if kept_in else KeyboardInterrupt)(
                f"Continue with python -m enso.train resume={kept_in}"
            ) from None
        yield folder, figures
