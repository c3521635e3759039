"""Counts of candidates that the question makes odd or even, such as a check bit, or the presses around a light.

They are linear equalities modulo 2, and are found by elimination. Each becomes nogoods: the patterns of its cells
that are even, which hold if the question asks for odd, and the other way round. K counts the parities.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from enso.methods.relations.pairs.nogoods import as_bits
from enso.methods.relations.pairs.sums import can_eliminate
from enso.tasks.problem import Array

MOST_CELLS = 8
_MOST_PATTERNS = 256
_BROKEN = 0.1  # of the counterexamples. A parity that fewer break may hold only because its features are rare


def _even_sets(bits: Array) -> Iterator[Array]:  # [D, words] -> each [D], flags
    """Of features, of which each row holds an even number. Each is one feature, with independent ones before it."""
    independent: dict[int, tuple[int, int]] = {}
    for at, words in enumerate(bits):
        rows, members = int.from_bytes(words.tobytes()), 1 << at
        while known := independent.get(rows.bit_length()):
            rows, members = rows ^ known[0], members ^ known[1]
        if rows:
            independent[rows.bit_length()] = rows, members
        else:
            yield np.array(list(f"{members:0{len(bits)}b}"[::-1])) == "1"


def fit_parities(
    labels: tuple[Array, Array], others: tuple[Array, Array], sizes: tuple[int, int]
) -> tuple[Array, Array]:
    """Those that many counterexamples break: what each asks, [K, Q, S], and their nogoods, [G, 2 + 8].

    The `sizes` are S and V. A nogood's row has the parity's number, the remainder for which it holds,
    and candidates padded with -1.
    """
    bits, first = as_bits(labels, sizes), labels[0].shape[1] * sizes[0]
    used, asked, nogoods = np.flatnonzero(bits.any(1)), list[Array](), []
    if can_eliminate(len(used), len(labels[0])):
        theirs = as_bits(others, sizes)
        for members in (used[flags] for flags in _even_sets(bits[used])):
            broken = np.unpackbits(np.bitwise_xor.reduce(theirs[members]).view(np.uint8)).sum()
            held = members[members >= first] - first
            cells = np.unique(held // sizes[1])
            if broken > _BROKEN * len(others[0]) and 0 < len(cells) <= np.emath.logn(sizes[1], _MOST_PATTERNS + 0.5):
                for pattern in product(range(sizes[1]), repeat=len(cells)):
                    chosen = np.pad(cells * sizes[1] + pattern, (0, MOST_CELLS - len(cells)), constant_values=-1)
                    nogoods.append([len(asked), 1 - np.isin(chosen, held).sum() % 2, *chosen])
                asked.append(np.isin(np.arange(first), members))
    wanted = np.array(asked, bool).reshape(-1, first // sizes[0], sizes[0])
    return wanted, np.array(nogoods, int).reshape(-1, 2 + MOST_CELLS)


def nogoods_for(asked: Array, nogoods: Array, question: Array) -> Array:  # [K, Q, S], [G, 2 + 8], [Q] -> [G', 8]
    remainders = asked[:, np.arange(len(question)), question].sum(1) % 2
    return nogoods[remainders[nogoods[:, 0]] == nogoods[:, 1], 2:]
