"""Counts, written as OPB."""

from collections.abc import Iterable


def opb_text(variables: int, counts: Iterable[tuple[list[str], int, int]], comment: str = "", spare: str = "x1") -> str:
    """Each count has its literals' names, and the fewest and the most that may be true. OPB has only = and >=.

    A constraint needs a term, so an empty group that cannot be met asks too much of the variable `spare`.
    """
    lines: list[str] = []
    for names, low, high in counts:
        if not names:
            lines, variables = lines + [f"+1 {spare} >= 2 ;"] * (low > 0), max(variables, min(low, 1))
            continue
        plus, minus = (" ".join(f"{sign}1 {name}" for name in names) for sign in "+-")
        sides = [f"{plus} >= {low} ;"] * (low > 0) + [f"{minus} >= {-high} ;"] * (high < len(names))
        lines += [f"{plus} = {low} ;"] if low == high else sides
    return "\n".join([f"* #variable= {variables} #constraint= {len(lines)}", *[f"* {comment}"] * bool(comment), *lines])
