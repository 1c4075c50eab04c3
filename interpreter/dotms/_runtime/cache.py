"""A small cache that threads can share without a lock."""

from collections import OrderedDict
from contextlib import suppress
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class BoundedCache(OrderedDict[_Key, _Value]):
    """Forgets its oldest entries first, so that a hit is one plain `get`."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self._capacity = capacity

    def add(self, key: _Key, value: _Value) -> _Value:
        self[key] = value
        if len(self) > self._capacity:
            with suppress(KeyError):
                self.popitem(last=False)
        return value
