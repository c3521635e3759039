"""The lines and numbers of the problem formats, as editors and spreadsheets save them."""

import re
from collections.abc import Iterator
from itertools import takewhile

from enso.errors import DataError

_SEPARATORS = re.compile(r"""[\s,;"']+""")
_WHOLE_NUMBER = re.compile(r"([-+]?[0-9]{1,18})(\.0*)?")


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    return enumerate(re.split(r"\r\n?|\n", text.replace("\x1a", "")), 1)


def worded_lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each line that holds anything, split at spaces, tabs, commas and semicolons."""
    for number, line in numbered_lines(text):
        if words := _SEPARATORS.sub(" ", line.replace("\u2212", "-")).split():
            yield number, words


def is_whole_number(word: str) -> bool:
    return bool(_WHOLE_NUMBER.fullmatch(word))


def whole_numbers(line: int, words: list[str]) -> list[int]:
    numbers = []
    for word in words:
        if not (found := _WHOLE_NUMBER.fullmatch(word)):
            raise DataError(f"line {line}: {word[:30]!r} is not a whole number")
        numbers.append(int(found[1]))
    return numbers


def _without_comment(words: list[str]) -> list[str]:
    return list(takewhile(lambda word: not word.startswith(("c", "C", "#", "//")), words))


def dimacs_lines(text: str, formats: tuple[str, ...], header: str) -> Iterator[tuple[int, list[str]]]:
    """The two counts of the `p` line, then each line that is no comment. A title may stand above."""
    has_header = False
    for number, words in worded_lines(text):
        first = words[0].lower()
        if first == "p":
            words = words[:2] + _without_comment(words[2:])
            if has_header or len(words) != 4 or words[1].lower() not in formats:
                raise DataError(f"line {number}: expected one header, of the form `{header}`")
            if min(whole_numbers(number, words[2:])) < 0:
                raise DataError(f"line {number}: a count in the header is negative")
            has_header = True
            yield number, words[2:]
        elif not (words := _without_comment(words)):
            continue
        elif has_header:
            yield number, words
        elif all(map(is_whole_number, words[first == "e" :])) and len(words) > 1:
            raise DataError(f"line {number}: the header `{header}` must come first")
    if not has_header:
        raise DataError(f"there is no header `{header}`")
