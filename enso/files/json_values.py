"""The values of a JSON or JSON Lines text, which may have remarks or Markdown fences around them."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from enso.errors import DataError

# A line of prose, a comment or a fence. One that holds a puzzle is no remark, unless it is marked as one.
_REMARK = r'[ \t]*(?:(?://|\#|```|~~~|/\*)[^\n]*|(?:(?![\d.]{16})[^"{}\[\]\n])*)'
_AT_THE_START = re.compile(r'\s*(\{|\[\s*([\[{"\]]|null|\d+\s*,))')
_AFTER_REMARKS = re.compile(r'[ \t]*(\{\s*"|\[\s*[\[{"]|\[(\s*\d+\s*,){26})')
_IS_REMARK = re.compile(_REMARK)
_NEXT = re.compile(r"[^\s,]")


class Broken(NamedTuple):
    fault: str
    shown: str = ""  # what a spreadsheet shows in such a cell


def _first_value(text: str) -> int:
    place = 0
    while (end := text.find("\n", place)) >= 0 and _IS_REMARK.fullmatch(text, place, end):
        place = end + 1
    return place


def is_json(head: str) -> bool:
    has_records = re.search(r'(?m)^\{".*\}$', head)  # JSON Lines, even if its first line is damaged
    return bool(_AT_THE_START.match(head) or _AFTER_REMARKS.match(head, _first_value(head)) or has_records)


def _is_json_lines(text: str) -> bool:
    lines = [line.rstrip() for line in text[_first_value(text) :][: 2**18].split("\n") if line.strip()]
    is_whole = (line[0] + line[-1] in ("{}", "[]") for line in lines)
    is_document = len(lines) < 2 or lines[0].strip() == "[" or (lines[0].strip() == "{" and lines[1][0] != "{")
    return not is_document and any(is_whole) and lines[-1].strip() != "]"


def json_values(
    text: str, skipped: list[int] | None = None, parse_int: Callable[[str], Any] = str
) -> Iterator[tuple[int, Any]]:
    """Each value with its line. In JSON Lines, a damaged line gives `Broken`. `skipped` gets the remarks' lines."""
    text = re.sub(r"\r\n?", "\n", text).rstrip("\x1a")
    # By default whole numbers stay text, since a puzzle may be written as one with 81 digits.
    decoder, is_lines, place, line = json.JSONDecoder(parse_int=parse_int), _is_json_lines(text), 0, 1
    while found := _NEXT.search(text, place):
        start = found.start()
        line += text.count("\n", place, start)
        place = text.find("\n", start) % (len(text) + 1)
        if _IS_REMARK.fullmatch(text, start, place) and not re.match(r"#[A-Z/0]+[!?]|#N/A", text[start : start + 9]):
            if skipped is not None:
                skipped.append(line)
            continue
        try:
            alone = text[start:place].rstrip(", \t") if is_lines else ""
            value, place = (decoder.decode(alone), place) if is_lines else decoder.raw_decode(text, start)
        except RecursionError:
            raise DataError(f"line {line}: the JSON is nested too deeply") from None
        except json.JSONDecodeError as error:
            if not is_lines:
                raise DataError(f"line {error.lineno}: broken JSON: {error.msg}") from None
            value = Broken(f"broken JSON: {error.msg}")
        yield line, value
        line += text.count("\n", start, place)
