"""The sources' keywords in their released order. All are keyword-only, so only the signature reads otherwise."""

import inspect
from typing import Any


class _ReleasedOrder:
    def __get__(self, _: Any, source: Any) -> inspect.Signature:
        _, *keywords = inspect.signature(source.__init__).parameters.values()
        later = ("task", "val_path", "blank")
        return inspect.Signature(sorted(keywords, key=lambda keyword: keyword.name in later))


__signature__ = _ReleasedOrder()
