"""Cells of CSV files that people open in spreadsheets."""

import re

_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")


def _is_formula(text: str) -> bool:
    return text.lstrip(' "').startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)


def as_text_cell(text: str) -> str:
    """A leading quote keeps a spreadsheet from running the text as a formula.

    Where the list separator is a semicolon or a tab, a cell begins after each of those too.
    """
    first, *rest = re.split(r"(?<=[;\t\r\n])", text)
    parts = (
        f"'{part}" if _is_formula(own := part.rstrip(";\t\r\n")) and own.strip() not in "+-" else part for part in rest
    )
    return "'" * (_is_formula(first.rstrip(";")) or text.startswith(("\t", "\r"))) + first + "".join(parts)
