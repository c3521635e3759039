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
MOST_CANDIDATES_FOR_COUNTS, _COMPARED = 4096, 4096


def _absent(examples: Evidence, noise: float) -> list[Count]:
    """Symbols that a cell never holds, though it would have shown any that is as common as its others."""
    rules = []
    for cell, seen in enumerate(examples.seen):
        usual = (seen**2).sum() / max(1, seen.sum())
        is_absent = (seen <= tolerated(noise * seen.sum() / max(1, len(seen) - 1))) & (seen < 0.2 * usual)
        if is_absent.any() and usual > np.log(examples.seen.size) + 6 and seen[~is_absent].min() > 1:
            rules.append(Count(tuple((cell * len(seen) + np.flatnonzero(is_absent)).tolist()), 0, 0))
    return rules


def read_rules(rows: Rows, symbols: int, couplings: tuple[Any, Any], seed: int) -> tuple[Counts, Trust]:
    examples, random = Evidence(rows[:MOST_EXAMPLES].astype(np.int32), symbols), np.random.default_rng(seed)
    cliques, doubtful = gather(find_clashes(examples, couplings, random), symbols)
    largest = Counts.of(examples.cells, symbols, cliques[: 1 + len(cliques) // 4])
    if not examples.noise_under(largest) and examples.noise_under(Counts.of(examples.cells, symbols, cliques)):
        # The surest sets show that no example is wrong, so a pair that was seen is only rare.
        cliques, doubtful = gather(find_clashes(examples, couplings, random, is_clean=True), symbols)
    noise = examples.noise_under(Counts.of(examples.cells, symbols, cliques))
    rules = examples.tightened(cliques, noise) + _absent(examples, noise)
    if symbols > 1 and examples.cells > 1 and examples.seen.size <= MOST_CANDIDATES_FOR_COUNTS:
        coupling = -np.einsum("hij,hab->iajb", *couplings).reshape(examples.seen.size, -1)
        rules += CountSearch(Evidence(examples.rows[:_COMPARED], symbols), rules, noise, random).run(coupling)
    learned = Counts.of(examples.cells, symbols, sorted(rules))
    plenty = len(examples.rows) * float(examples.is_known.mean()) ** 2 / max(40, 8 * symbols)
    return learned, Trust(examples.noise_under(learned), doubtful / (10 + doubtful + len(rules)), plenty)
