"""Questions laid over their grids, as flat arrays. Each grid has a ring of outside cells, and A counts all places."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from enso.methods.relations.lifted.layout import SIDES, Layer, Layout, Question, is_number, parsed, tokens_of
from enso.tasks.factors import Array, Numbers, starts_of

NO_NUMBER = -(2**40)


class Tokens(NamedTuple):
    """Of one layer. W counts its different tokens, of which the first stands for none."""

    at: Numbers  # [A]
    words: list[str]  # [W]
    kinds: Array  # [W], as text
    numbers: Array  # [W, 2 or more], padded with `NO_NUMBER`

    def number(self, which: int = 0) -> Array:  # -> [A]
        return self.numbers[self.at, which]


class Boards:
    def __init__(self, layout: Layout, questions: Sequence[Question]) -> None:
        self.layout, self.questions, self.shapes = layout, questions, np.array(list(map(layout.shape, questions)))
        self.starts = starts_of((self.shapes + 2).prod(1))
        self.board = np.arange(len(questions), dtype=np.int32).repeat(np.diff(self.starts))  # [A]
        self.height, self.width = self.shapes[self.board].T.astype(np.int32)  # without the ring
        self.row, self.column = (part - 1 for part in np.divmod(np.arange(self.starts[-1]) - self.starts[self.board], self.width + 2))
        self.is_inside = (self.row >= 0) & (self.row < self.height) & (self.column >= 0) & (self.column < self.width)
        self.layers = list(map(self._tokens, layout.layers))
        self.scopes: dict[Any, Any] = {}

    def _tokens(self, layer: Layer) -> Tokens:
        is_held = np.ones(len(self.board), bool)
        for extra, place, size in zip(layer.extra, (self.row, self.column), (self.height, self.width), strict=True):
            is_held &= place == -1 if extra is None else (place >= (extra < 0)) & (place < size + (extra > 0))
        numbers, at = dict[str | None, int]({None: 0}), np.zeros(len(is_held), np.int32)
        at[is_held] = [numbers.setdefault(token, len(numbers)) for one in self.questions for token in tokens_of(layer, one)]
        words = [word or "" for word in numbers]
        kinds, lists = zip(*map(parsed, words), strict=True)
        width = max(2, *map(len, lists)) + 1
        return Tokens(at, words, np.array(["\0none", *kinds[1:]]), np.array([[*own, *[NO_NUMBER] * (width - len(own))] for own in lists]))

    @cached_property
    def values(self) -> Array:  # [fields, A]
        own = [[int(one[field]) if is_number(str(one[field])) else NO_NUMBER for one in self.questions] for field in self.layout.values]
        return np.array(own, np.int64).reshape(-1, len(self.questions))[:, self.board].copy()

    @cached_property
    def neighbours(self) -> Numbers:  # [A, 4], and -1 where either is outside
        others = np.arange(len(self.board))[:, None] + np.outer(self.width + 2, np.array(SIDES)[:, 0]) + np.array(SIDES)[:, 1]
        return np.where(self.is_inside[:, None] & self.is_inside.take(others, mode="clip"), others, -1).astype(np.int32)

    def filled(self, answers: Sequence[Array]) -> Numbers:  # each [H, W] -> [A], with -1 outside
        symbols = np.full(len(self.board), -1, np.int32)
        symbols[self.is_inside] = np.concatenate(answers, axis=None)
        return symbols
