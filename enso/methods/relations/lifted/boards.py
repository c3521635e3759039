"""Questions laid over their grids, as flat arrays. Each grid has a ring of outside cells, and A counts all places."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from enso.methods.relations.lifted.layout import NO_NUMBER, SIDES, Layer, Layout, Question, number_in, parsed
from enso.tasks.factors import Array, Numbers, starts_of


class Tokens(NamedTuple):
    """Of one layer. W counts its different tokens, of which the first stands for none."""

    at: Numbers  # [A]
    spread: Numbers  # [A], with a list's tokens all along their rows or columns
    words: list[str]  # [W]
    kinds: Array  # [W], as text
    numbers: Array  # [W, 3 or more], padded with `NO_NUMBER`

    def number(self, which: int = 0) -> Array:  # -> [A]
        return self.numbers[self.at, which]


class Boards:
    def __init__(self, layout: Layout, questions: Sequence[Question]) -> None:
        self.layout, self.questions, self.shapes = layout, questions, np.array(list(map(layout.shape, questions)))
        self.starts = starts_of((self.shapes + 2).prod(1))
        self.board = np.arange(len(questions), dtype=np.int32).repeat(np.diff(self.starts))  # [A]
        self.height, self.width = self.shapes[self.board].T.astype(np.int32)  # without the ring
        places = np.divmod(np.arange(self.starts[-1]) - self.starts[self.board], self.width + 2)
        self.row, self.column = (part - 1 for part in places)
        self.is_inside = (self.row >= 0) & (self.row < self.height) & (self.column >= 0) & (self.column < self.width)
        self.symbols = list(map(layout.symbols, questions))
        self.counts = np.array(list(map(len, self.symbols)))[self.board]  # [A], of the symbols
        self.layers = list(map(self._tokens, layout.layers))
        self.known: dict[Any, Any] = {}  # scopes and the like, once they are worked out

    def _tokens(self, layer: Layer) -> Tokens:
        is_held, source = np.ones(len(self.board), bool), np.arange(len(self.board))
        axes = (self.row, self.height, self.width + 2), (self.column, self.width, 1)
        for extra, (place, size, stride) in zip(layer.extra, axes, strict=True):
            is_held &= place == -1 if extra is None else (place >= (extra < 0)) & (place < size + (extra > 0))
            source -= (place + 1) * stride * (extra is None)
        numbers, at = dict[str | None, int]({None: 0}), np.zeros(len(is_held), np.int32)
        at[is_held] = [numbers.setdefault(token, len(numbers)) for one in self.questions for token in layer.tokens(one)]
        words = [word or "" for word in numbers]
        kinds, lists = zip(*map(parsed, words), strict=True)
        table = np.full((len(words), max(2, *map(len, lists)) + 1), NO_NUMBER)
        for row, own in zip(table, lists, strict=True):
            row[: len(own)] = own
        spread = at[source] * (self.is_inside | (is_held & (not self.layout.is_flat)))
        return Tokens(spread if layer.is_spread else at, spread, words, np.array(["\0none", *kinds[1:]]), table)

    def rank(self, symbol: int) -> int:
        """Its place in a list that has an item for each symbol."""
        words = self.layout.words
        return sorted(words).index(words[symbol]) if 0 <= symbol < len(words) else symbol

    def values(self, symbol: int = -1) -> Array:  # -> [fields, A]
        """Of a field that has a number for each symbol, it is this one's."""

        def number(value: Any) -> int:
            is_listed = isinstance(value, list) and 0 <= symbol < len(value)
            return number_in(value[self.rank(symbol)] if is_listed else value)

        own = [[number(one[field]) for one in self.questions] for field in self.layout.values]
        return np.array(own, np.int64).reshape(-1, len(self.questions))[:, self.board].copy()

    @cached_property
    def neighbours(self) -> Numbers:  # [A, 4], and -1 where either is outside
        down, right = np.array(SIDES[:4]).T
        others = np.arange(len(self.board))[:, None] + np.outer(self.width + 2, down) + right
        return np.where(self.is_inside[:, None] & self.is_inside.take(others, mode="clip"), others, -1).astype(np.int32)

    def filled(self, answers: Sequence[Array]) -> Numbers:  # each [H, W] -> [A], with -1 outside
        symbols = np.full(len(self.board), -1, np.int32)
        symbols[self.is_inside] = np.concatenate(answers, axis=None)
        return symbols
