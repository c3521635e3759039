"""The names of columns: how they are matched, and what they hint at."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

from enso.errors import DataError
from enso.files.cells import Words, symbol
from enso.wording import listed

Role = Literal["question", "answer", "id"]
Columns = str | int | Sequence[str | int]  # as a user gives them: names, patterns, numbers from 1, or ranges
QUESTION = re.compile(r"(?i)\W*(question|puzzle|quiz|quizze|input|problem)s?\W*")
ANSWER = re.compile(r"(?i)\W*(answer|solution|output|target|label)s?\W*")
# In order of precedence, since `puzzle_id` is an id and `puzzle_solution` an answer.
_HINTS: dict[Role, re.Pattern[str]] = {
    "id": re.compile(r"(id|idx|index|uuid|guid|hash|ref|date|time|timestamp|url|filename|name|title)s?"),
    "answer": re.compile(r"(answer|solution|output|target|label|solved|completion|response|result|final|end)s?|y"),
    "question": re.compile(
        r"(question|puzzle|quiz|quizze|input|problem|prompt|given|clue|initial|start|unsolved)s?|q|x"
    ),
}


def words_in(name: str) -> list[str]:
    """The words of `initial_board`, `initialBoard` or `Initial Board 2`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def hinted_role(name: str) -> Role | None:
    """What a name suggests. Only its last word makes an id, since `time_slots` is none."""
    words = words_in(name)
    hinted = (role for role, hint in _HINTS.items() if any(map(hint.fullmatch, words[-1:] if role == "id" else words)))
    return next(hinted, None)


def names_a_whole_row(name: str) -> bool:
    return bool(QUESTION.fullmatch(name) or ANSWER.fullmatch(name))


def column_names(fields: Sequence[object]) -> list[str]:
    """A name that repeats gets a suffix, as pandas gives it: T, T.1."""
    names, times = [], Counter[str]()
    for place, field in enumerate(fields):
        name = symbol(field) if place else re.sub(r"^#+ ?(?=.)", "", symbol(field))
        names.append(f"{name}.{times[name]}" if times[name] and name else name)
        times[name] += 1
    return names


def are_numbered(names: Words) -> bool:
    """Whether they only count the columns, from 0 or 1."""
    return any(list(names) == [str(first + at) for at in range(len(names))] for first in (0, 1))


def places_of(wanted: Words, names: Words) -> list[int | None]:
    """Where each wanted name stands among the names. Another letter case will do."""
    folded = {name.casefold(): at for at, name in reversed(list(enumerate(column_names([*map(str.casefold, names)]))))}
    exact = {name: at for at, name in enumerate(names)}
    return [exact.get(name, folded.get(name.casefold())) if name else None for name in wanted]


def as_list(asked: Columns | None) -> list[str]:
    """Columns as a list of text. One string may name several, between commas."""
    if isinstance(asked, str):
        return [name.strip() for name in next(csv.reader([asked], skipinitialspace=True), [])]
    return [] if asked is None else [str(asked)] if isinstance(asked, int) else list(map(str, asked))


def _matching(asked: str, names: Words, width: int) -> list[int]:
    if (place := places_of([asked], names)[0]) is not None:
        return [place]
    if numbers := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", asked):
        first, last = int(numbers[1]), int(numbers[2] or numbers[1])
        return list(range(first - 1, last)) if first >= 1 and last <= width else []
    return [at for at, name in enumerate(names) if name and fnmatchcase(name.casefold(), asked.casefold())]


def select(asked: Columns, names: Words, width: int) -> list[int]:
    """The places of the columns that a user asks for, in that order. A pattern's are in the file's order."""
    places = []
    for one in [asked] if asked in names else as_list(asked):
        if not (found := _matching(str(one), names, width)):
            raise DataError(f"there is no column {one!r}, only {listed(names or range(1, width + 1))}")
        places += found
    return list(dict.fromkeys(places))
