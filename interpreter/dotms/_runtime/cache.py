"""A cache with a bound on its total cost, which threads can share without a lock."""

from collections.abc import Hashable
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class BoundedCache(Generic[_Value]):
    """Forgets its oldest entries first, so that a hit is one plain `get`. The newest stays, whatever it costs."""

    def __init__(self, budget: int) -> None:
        self._budget, self._spent = budget, 0
        self._values: dict[Hashable, _Value] = {}
        self._costs: dict[Hashable, int] = {}
        self.get = self._values.get

    def __len__(self) -> int:
        return len(self._values)

    def add(self, key: Hashable, value: _Value, cost: int = 1) -> _Value:
        self._costs.pop(key, None)
        self._costs[key], self._values[key] = cost, value
        self._spent += cost
        if self._spent > self._budget:
            self._trim()
        return value

    def _trim(self) -> None:
        """Count afresh, since entries get replaced and threads race. Leave some room, so that this is rare."""
        costs = self._costs.copy()
        spent = sum(costs.values())
        for key in list(costs)[:-1]:
            if 8 * spent <= 7 * self._budget:
                break
            spent -= costs[key]
            self._costs.pop(key, None)
            self._values.pop(key, None)
        self._spent = spent
