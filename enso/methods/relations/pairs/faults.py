"""Says which learned rule an answer breaks, and proves where it can that no answer fits."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from enso.methods.relations.pairs.landscape import ROUNDING, TOLERANCE, Graph, Landscape
from enso.tasks.problem import Array, Problem
from enso.wording import listed


class Names(NamedTuple):
    """The user's words for the answer's cells, and for its symbols from 0."""

    cells: Sequence[int | str]
    symbols: Sequence[str]

    def cell(self, cell: int) -> str:
        return f"cell {name}" if isinstance(name := self.cells[cell], int) else name

    def never(self, cells: Sequence[int], answer: Array) -> str:
        first, *others = (f"{self.cell(cell)} is {self.symbols[answer[cell]]}" for cell in cells)
        return f"never {first}" + f" with {' and '.join(others)}" * bool(others) + ", for this question"


def _sum_sentence(landscape: Landscape, errors: Array, names: Names) -> str:
    """A bound comes first, since it is one rule and a balance may be a mix of several."""
    exact = len(errors) - landscape.bounds
    at = exact + errors[exact:].argmax() if (errors[exact:] ** 2).sum(where=errors[exact:] > 0) > ROUNDING else None
    weights = landscape.balance_weights[abs(errors[:exact]).argmax() if at is None else at]
    cells = np.flatnonzero(np.ptp(weights, axis=1) > TOLERANCE * np.ptp(weights, axis=1).max())
    over = (
        "all cells"
        if len(cells) in (0, len(weights))
        else listed([names.cells[cell] for cell in cells.tolist()], "cell")
    )
    return f"a sum over {over} must " + ("meet the question's total" if at is None else "stay within its limit")


def broken_rules(landscape: Landscape, answer: Array, names: Names) -> Iterator[str]:  # [C], with -1 for a hidden cell
    """Sentences for the hard rules that the answer breaks, the simplest first."""
    firm, is_shown = landscape.firm, answer >= 0
    for cell in np.flatnonzero(is_shown & (firm.own[np.arange(len(answer)), answer] > 0)).tolist():
        yield names.never([cell], answer)
    clashes = firm.tables[np.arange(len(firm.cells)), answer[firm.cells], answer[firm.others]] > 0
    for edge in np.flatnonzero(clashes & is_shown[firm.cells] & is_shown[firm.others] & (firm.cells < firm.others)):
        yield names.never([firm.cells[edge], firm.others[edge]], answer)
    for members in landscape.forbidden.held(answer) if landscape.forbidden else ():
        yield names.never(sorted(members[members >= 0] // len(names.symbols)), answer)
    for cell in np.flatnonzero(landscape.windows.paid(answer)).tolist() if landscape.windows else ():
        yield f"the cells around {names.cell(cell)} must keep the sums that every label keeps"
    if landscape.imbalance(errors := landscape.errors(answer)) > ROUNDING:
        yield _sum_sentence(landscape, errors, names)


def without_sums(graph: Graph) -> Problem:
    """The hard rules but for the balances and bounds, over the open candidates. If it has no solution, nothing fits."""
    cells = np.split(np.arange(len(graph.symbols)), graph.first_of_cell[1:-1])
    edges = np.column_stack([graph.firm.heads, graph.firm.neighbours])
    sets = [*np.flatnonzero(graph.firm.own)[:, None], *(row[row >= 0] for row in graph.nogoods.members)]
    return Problem(
        [cell.tolist() for cell in cells],
        edges[edges[:, 0] < edges[:, 1]].tolist(),
        counts=[(members.tolist(), 0, len(members) - 1) for members in sets],
    )
