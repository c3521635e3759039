"""What a cell looks like, and the entry that each puzzle in a file becomes."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from string import ascii_uppercase
from typing import NamedTuple

from enso.tasks.sudoku.rules import CLASSIC, SYMBOLS

CELLS, SIDE = CLASSIC.cells, CLASSIC.digits
BLANK_MARKS = "0._-*?xXoO·•–—\uff77"  # the last is a Windows middle dot, read as Shift-JIS
PUZZLE_NAMES = (
    *("puzzle", "puzzles", "quiz", "quizzes", "question", "questions", "givens", "clues", "sudoku", "board", "grid"),
    *("problem", "unsolved", "input", "inputs", "q"),
)
SOLUTION_NAMES = ("solution", "solutions", "answer", "answers", "solved", "output", "target", "labels", "a")
SCIENTIFIC = re.compile(r"\d([.,]\d+)?[eE]\+?([1-9]\d)")
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0_]{3,}[!?])|Err:\d+")
_DECORATION = re.compile(r"""[\s,;|/'"=+\[\]]+""")


@cache
def symbols_of(side: int) -> dict[str, str]:
    """Each way to write a cell, and its symbol: a blank mark, a digit, a letter in either case, or a number."""
    digits = {
        text: SYMBOLS[n] for n in range(1, side + 1) for text in (SYMBOLS[n], SYMBOLS[n].lower(), str(n), f"{n:02}")
    }
    return dict.fromkeys([*BLANK_MARKS, "00", "..", "__", "--"], "0") | digits


@cache
def any_symbols(side: int) -> frozenset[str]:
    """With those of the other alphabets that a large board may be written in."""
    letters = ascii_uppercase[:side] if side > SIDE else ""
    return frozenset([*symbols_of(side), *letters, *letters.lower()])


class _Spelled(str):
    """Cells in Enso's symbols, which the file wrote in another `alphabet`."""

    alphabet: str


def spelled(cells: str, alphabet: str) -> str:
    (text := _Spelled(cells)).alphabet = alphabet
    return text


def _alphabet_of(cells: Sequence[str], side: int) -> str | None:
    """Of a large board: letters from A, or digits from 0, as in hexadecimal. None is the usual one, from 1."""
    marks = Counter(cell.upper() for cell in cells)
    letters, from_zero = ascii_uppercase[:side], SYMBOLS[:side]
    has_digits = any(mark.strip("0")[:1].isdigit() for mark in marks)
    if not has_digits and any(mark in letters and mark not in "OX" for mark in marks):
        alphabet = letters
    else:
        zeros, blanks = marks["0"] + marks["00"], sum(symbols_of(side).get(cell) == "0" for cell in cells)
        lacks_top = not marks[SYMBOLS[side]] and not marks[str(side)]
        if not (0 < zeros <= side and lacks_top and (blanks > zeros or zeros == side)):
            return None
        alphabet = from_zero
    return (
        alphabet.lower()
        if not any(cell.isupper() and cell != "X" for cell in cells)
        and any(cell.islower() and cell != "x" for cell in cells)
        else alphabet
    )


@cache
def _meanings(alphabet: str) -> dict[str, str]:
    """As `symbols_of`, for another alphabet."""
    meanings = {mark: symbol for mark, symbol in symbols_of(len(alphabet)).items() if symbol == "0"}
    for place, mark in enumerate(alphabet):
        numbers = (str(place), f"{place:02}") if alphabet[0] == "0" else ()
        meanings |= dict.fromkeys((mark.upper(), mark.lower(), *numbers), SYMBOLS[place + 1])
    return meanings


@cache
def _to_symbols(side: int) -> dict[int, str]:
    """Anything else is left as it is."""
    return {ord(text): symbol for text, symbol in symbols_of(side).items() if len(text) == 1}


class Entry(NamedTuple):
    """`puzzle` and `solution` have a symbol for each cell, with 0 for a blank. With a `fault`, both are empty."""

    line: int
    puzzle: str = ""
    solution: str = ""
    fault: str = ""
    solution_fault: str = ""  # kept apart, since solving does not need the solution

    @property
    def alphabet(self) -> str | None:
        return getattr(self.puzzle, "alphabet", None)


def parse_cells(field: str, side: int = SIDE) -> tuple[str, str]:
    """The symbols that one field holds, or else the reason why it does not."""
    if side == SIDE and len(field) == CELLS and field.isascii() and field.isdigit():
        return field, ""
    count, symbols = side * side, symbols_of(side)
    if SCIENTIFIC.fullmatch(field.strip()):
        return "", f"a spreadsheet turned the cells into the number {field.strip()}; save that column as text"
    if SPREADSHEET_ERROR.fullmatch(field.strip()):
        return "", f"the spreadsheet's error {field.strip()} stands in place of the cells"
    words = _DECORATION.sub(" ", field.replace("…", "...")).split()
    cells = words if side > SIDE and words and max(map(len, words)) <= 2 else "".join(words)
    if alphabet := _alphabet_of(cells, side) if side > SIDE else None:
        symbols = _meanings(alphabet)
    text = cells.translate(_to_symbols(side)) if isinstance(cells, str) and not alphabet else ""
    if not text or not set(text) <= set(SYMBOLS[: side + 1]):
        for place, cell in enumerate(cells, 1):
            if cell not in symbols:
                digits = (
                    "a digit"
                    if side == SIDE
                    else "among {} to {}".format(*(alphabet or SYMBOLS[1 : side + 1])[:: side - 1])
                )
                return "", f"{cell!r} at cell {place} is neither {digits} nor a blank mark"
        text = "".join(map(symbols.__getitem__, cells))
    if len(text) != count:
        return "", f"{len(text)} cells, not {count}"
    if alphabet:
        return spelled(text, alphabet), ""
    if side > SIDE and 0 < (zeros := cells.count("0")) <= side and zeros < text.count("0"):
        advice = f"write the digits from 1 to {SYMBOLS[side]}, or from 0 to {SYMBOLS[side - 1]}"
        return "", f"there are both 0 and {SYMBOLS[side]} among the cells, and another mark for blanks; {advice}"
    return text, ""


def make_entry(line: int, puzzle_field: str, solution_field: str = "", side: int = SIDE) -> Entry:
    puzzle, fault = parse_cells(puzzle_field, side)
    if fault:
        return Entry(line, fault=fault)
    solution, solution_fault = parse_cells(solution_field, side) if solution_field.strip() else ("", "")
    return Entry(line, puzzle, solution, "", solution_fault)


def is_attempt(word: str, side: int = SIDE, shortest: int = 30) -> bool:
    """Whether a word was meant as a puzzle, even if it is damaged. A shorter run of digits is an id or a rating."""
    word, symbols = word.replace("+", "") if word.count("+") > 1 else word, any_symbols(side)
    if len(word) < min(shortest, 3 * side * side // 4):
        return bool(SCIENTIFIC.fullmatch(word))
    is_underline = len(set(word)) == 1 and word[0] != "0" and len(word) != side * side
    return not is_underline and sum(mark in symbols or mark.isdigit() for mark in word) > 0.8 * len(word)


def find_named(names: list[str], wanted: tuple[str, ...]) -> list[int]:
    """Where the most telling of the wanted column names stands, in any case or spacing."""
    plain = [re.sub(r"[^a-z]", "", name.lower()) for name in names]
    for name in wanted:
        if name in plain:
            return [place for place, found in enumerate(plain) if found == name]
    return []
