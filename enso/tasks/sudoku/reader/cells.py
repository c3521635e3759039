"""What a cell looks like, and the entry that each puzzle in a file becomes."""

import re
from typing import NamedTuple

from enso.tasks.sudoku.rules import CLASSIC

CELLS, SIDE = CLASSIC.cells, CLASSIC.digits
BLANK_MARKS = "0._-*?xX·•–—"
CELL_CHARACTERS = frozenset("123456789" + BLANK_MARKS)
PUZZLE_NAMES = (
    "puzzle",
    "puzzles",
    "quiz",
    "quizzes",
    "question",
    "questions",
    "givens",
    "clues",
    "sudoku",
    "board",
    "grid",
    "problem",
)
SOLUTION_NAMES = ("solution", "solutions", "answer", "answers", "solved")

_TO_DIGITS = str.maketrans(dict.fromkeys(BLANK_MARKS, "0"))
_DECORATION = re.compile(r"""[\s,;|/'"=+\[\]]""")
SCIENTIFIC = re.compile(r"\d([.,]\d+)?[eE]\+?[5-8]\d")


class Entry(NamedTuple):
    """`puzzle` and `solution` are 81 digits, with 0 for a blank. With a `fault`, both are empty."""

    line: int
    puzzle: str = ""
    solution: str = ""
    fault: str = ""
    solution_fault: str = ""  # kept apart, since solving does not need the solution


def parse_cells(field: str) -> tuple[str, str]:
    """The 81 digits that one field holds, or else the reason why it does not."""
    if len(field) == CELLS and field.isascii() and field.isdigit():
        return field, ""
    if SCIENTIFIC.fullmatch(field.strip()):
        return "", f"a spreadsheet turned the cells into the number {field.strip()}; save that column as text"
    cells = _DECORATION.sub("", field.replace("…", "..."))
    if not CELL_CHARACTERS.issuperset(cells):
        place, character = next((i, c) for i, c in enumerate(cells) if c not in CELL_CHARACTERS)
        return "", f"{character!r} at cell {place + 1} is neither a digit nor a blank mark"
    if len(cells) != CELLS:
        return "", f"{len(cells)} cells, not {CELLS}"
    return cells.translate(_TO_DIGITS), ""


def make_entry(line: int, puzzle_field: str, solution_field: str = "") -> Entry:
    puzzle, fault = parse_cells(puzzle_field)
    if fault:
        return Entry(line, fault=fault)
    solution, solution_fault = parse_cells(solution_field) if solution_field.strip() else ("", "")
    return Entry(line, puzzle, solution, "", solution_fault)


def find_named(names: list[str], wanted: tuple[str, ...]) -> list[int]:
    """Where the most telling of the wanted column names stands, in any case or spacing."""
    plain = [re.sub(r"[^a-z]", "", name.lower()) for name in names]
    for name in wanted:
        if name in plain:
            return [place for place, found in enumerate(plain) if found == name]
    return []
