"""Cells of CSV files that people open in spreadsheets."""

import re

_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")


def as_text_cell(text: str) -> str:
    """A leading quote keeps a spreadsheet from running the text as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula and not _NUMBER.fullmatch(text) else text
