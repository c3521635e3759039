"""Reading the rules out: clashes from the JEPA's couplings, and then whatever counts its own rows still get wrong."""

from typing import Any

import numpy as np

from enso.learning._clashes import find_clashes
from enso.learning._cliques import gather
from enso.learning._count_search import CountSearch
from enso.learning._evidence import Evidence, tolerated
from enso.models._relations import Trust
from enso.problems._counts import Count, Counts, Rows

MOST_EXAMPLES = 20_000
_STRAY_GAP = 8
MOST_CANDIDATES_FOR_COUNTS, _COMPARED = 4096, 4096


def _absent(examples: Evidence, noise: float) -> list[Count]:
    """Symbols that a cell never holds. Where many others are rare, these may be only rarer.

    A few stray cells, far below all of the column's other symbols, are slips and no such tail.
    """
    seen, symbols = examples.seen, examples.symbols
    usual = (seen**2).sum(1, keepdims=True) / seen.sum(1, keepdims=True).clip(1)
    is_absent = (seen <= tolerated(noise * seen.sum(1, keepdims=True) / max(1, symbols - 1))) & (seen < 0.2 * usual)
    is_rare = ~is_absent & (seen < np.log(seen.size) + 4)
    rarest_usual = np.where(is_absent | is_rare, np.inf, seen).min(1, keepdims=True)
    strays = (seen * is_rare).sum(1, keepdims=True)
    is_rare &= (_STRAY_GAP * strays > rarest_usual) | np.isinf(rarest_usual)
    is_absent &= ~is_rare.any(1, keepdims=True) & (2 * is_rare.sum() < is_absent.sum())
    return [
        Count(tuple((cell * symbols + np.flatnonzero(some)).tolist()), 0, 0)
        for cell, some in enumerate(is_absent)
        if some.any()
    ]


def _clean_part(examples: Evidence, cliques: list[Count]) -> Evidence | None:
    """The examples that the surest sets accept, if that leaves no wrong one."""
    size = examples.cells, examples.symbols
    exact = [rule for rule in examples.tightened(cliques, examples.noise_under(Counts.of(*size, cliques))) if rule.low]
    sure = Counts.of(*size, exact or cliques[: 1 + len(cliques) // 4])
    is_clean, sees_all = (
        sure.accepts(examples.rows),
        exact and len(set(sure.members)) > 0.9 * np.count_nonzero(examples.seen),
    )
    return (
        Evidence(examples.rows[is_clean], examples.symbols)
        if cliques and is_clean.mean() >= 1 - 0.05 * bool(sees_all)
        else None
    )


def read_rules(rows: Rows, symbols: int, couplings: tuple[Any, Any], seed: int) -> tuple[Counts, Trust]:
    examples, random = Evidence(rows[:MOST_EXAMPLES].astype(np.int32), symbols), np.random.default_rng(seed)
    cliques, doubtful = gather(find_clashes(examples, couplings, random), symbols)
    if clean := _clean_part(examples, cliques):  # there, a pair that was seen is only rare
        cliques, doubtful = gather(find_clashes(clean, couplings, random, is_clean=True), symbols)
    noise = examples.noise_under(Counts.of(examples.cells, symbols, cliques))
    rules = examples.tightened(cliques, noise) + _absent(examples, noise)
    if symbols > 1 and examples.cells > 1 and examples.seen.size <= MOST_CANDIDATES_FOR_COUNTS:
        search = CountSearch(Evidence(examples.rows[:_COMPARED], symbols), rules, noise, random)
        table = -np.einsum("hij,hab->iajb", *couplings).reshape(examples.seen.size, -1) if search.is_small else None
        rules = search.run(table)
    learned = Counts.of(examples.cells, symbols, sorted(rules))
    plenty = len(examples.rows) * float(examples.is_known.mean()) ** 2 / max(40, 8 * symbols)
    return learned, Trust(examples.noise_under(learned), doubtful / (10 + doubtful + len(rules)), plenty)
