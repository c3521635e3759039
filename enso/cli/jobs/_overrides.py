"""Overrides as people type them. A bare Hydra value cannot hold spaces, brackets, `=`, `~` or most of Unicode."""

import os
import re
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from enso.errors import require
from enso.results.runs import RunFolder

_OVERRIDE = re.compile(r"(\+{0,2}[\w.]+)=(.+)", re.DOTALL)
_PATH_KEY = re.compile(r"(.*[._+])?(path|dir|dirpath|resume|checkpoint|out)")


def quoted(text: str | Path) -> str:
    return QuotedString(str(text), Quote.single).with_quotes()


def _parses(argument: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([argument])
    except HydraException:
        return False
    return True


def _run_folder_of(value: str) -> str:
    """`resume=` may name the checkpoint that the run would go on from."""
    path = Path(value)
    if path.suffix != ".ckpt" or path.is_dir():
        require(
            not path.is_file(), f"resume= takes a run folder. To start from the weights in {path}, use checkpoint=."
        )
        return value
    folder = RunFolder(path.absolute().parents[1])
    require(folder.config_file.exists(), f"{path} is not in a run folder. To start from its weights, use checkpoint=.")
    require(
        path.name == folder.last_checkpoint.name or not folder.last_checkpoint.exists(),
        f"A run goes on from its newest checkpoint: resume={folder.path}. To start from {path.name}, use checkpoint=.",
    )
    return str(folder.path)


def _as_path(key: str, value: str) -> str:
    path = os.path.expanduser(value)
    return quoted(_run_folder_of(path) if key == "resume" else path)


def tidy(argument: str, in_sweep: bool = False) -> str:
    if not (found := _OVERRIDE.fullmatch(argument)):
        return argument
    key, value = found.groups()
    is_path, parses = _PATH_KEY.fullmatch(key) and value != "null" and "${" not in value, _parses(argument)
    if not is_path:
        if parses or value[0] in "[{'\"":
            return argument
        return f"{key}=" + ",".join(map(quoted, value.split(",") if in_sweep else [value]))
    if parses and (value[0] in "'\"" or (in_sweep and re.match(r"(choice|glob)\(", value))):
        parsed = OverridesParser.create().parse_overrides([argument])[0]
        return argument if parsed.is_sweep_override() else f"{key}={_as_path(key, str(parsed.value()))}"
    is_list = in_sweep and not key.startswith("hydra") and not os.path.exists(value)
    return f"{key}=" + ",".join(_as_path(key, part) for part in (value.split(",") if is_list else [value]))
