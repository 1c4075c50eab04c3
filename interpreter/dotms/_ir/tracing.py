"""Record a computation on sizes, so that it can be done again for other sizes without the code that made it.

A traced number can be used wherever a plain one can. Its arithmetic is recorded, and every comparison becomes a guard.
Every use that needs the plain number, such as indexing or hashing, specializes the record: the guard is then that the
number is the same. So a replay that passes the guards gives what the code itself would have given.
"""

import math
import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

_Number = TypeVar("_Number", bound=float)
_Function = Callable[[Any, Any], Any]
_MOST_SLOTS = 2**20
_ROUGH_FACTOR = 4


class TraceTooLong(Exception):
    """The record has outgrown its use. The caller does the work again with plain numbers."""


class Trace:
    """Records on the thread that made it, until it is closed. Elsewhere and later, its numbers are plain constants."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.thread: int | None = threading.get_ident()
        self._values: list[Any] = list(sizes)
        self._steps: list[tuple[int, _Function, int, int]] = []
        self._guards: list[tuple[int, bool]] = []
        self._constants: dict[tuple[float, type], int] = {}
        self._results: dict[Hashable, Any] = {}
        self.sizes = cast("list[int]", [Traced(self, slot, size) for slot, size in enumerate(sizes)])

    def __len__(self) -> int:
        return len(self._values)

    def apply(self, function: _Function, a: Any, b: Any) -> Any:
        """Equal expressions give one object, which is what lets a traced number serve in a `memo_key`."""
        key = (function, self.slot_of(a), self.slot_of(b))
        if (result := self._results.get(key)) is None:
            slot, value = len(self._values), function(self._values[key[1]], self._values[key[2]])
            if slot > _MOST_SLOTS:
                raise TraceTooLong
            self._values.append(value)
            self._steps.append((slot, *key))
            if type(value) is bool:
                self._guards.append((slot, value))
            result = self._results[key] = value if type(value) is bool else Traced(self, slot, value)
        return result

    def slot_of(self, number: Any) -> int:
        """Where a replay has this number."""
        if type(number) is Traced:
            if number.trace is self:
                return number.slot
            number = number.example
        if (slot := self._constants.get(key := (number, type(number)))) is None:
            slot = self._constants[key] = len(self._values)
            self._values.append(number)
        return slot

    def value_of(self, number: Any, values: Sequence[Any]) -> Any:
        """What a number became in the replay that gave these values."""
        return values[number.slot] if type(number) is Traced and number.trace is self else example(number)

    def close(self) -> None:
        self.thread = None
        self._results.clear()

    def replay(self, sizes: Sequence[int]) -> list[Any] | None:
        """Every slot's value for these sizes, or None if they would have taken the code another way."""
        values = [*sizes, *self._values[len(sizes) :]]
        try:
            for slot, function, a, b in self._steps:
                values[slot] = function(values[a], values[b])
        except (ArithmeticError, ValueError):  # Behind a guard that fails.
            return None
        return values if all(values[slot] is answer for slot, answer in self._guards) else None


class Traced:
    __slots__ = ("example", "slot", "trace")

    def __init__(self, trace: Trace, slot: int, example: Any) -> None:
        self.trace: Trace | None = trace
        self.slot, self.example = slot, example

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.example)

    def __hash__(self) -> int:
        return hash(specialize(self))

    def __getattr__(self, name: str) -> Any:
        """The other methods of a number, such as `bit_length`."""
        getattr(self.example, name)  # NumPy probes for attributes that numbers lack, which must not specialize.
        return getattr(specialize(self), name)

    def __repr__(self) -> str:
        return repr(self.example)

    def __format__(self, specification: str) -> str:
        return format(self.example, specification)

    def __bool__(self) -> bool:
        return self != 0

    def __eq__(self, other: object) -> bool:
        is_equal: bool = other is self or _apply(operator.eq, self, other)
        if is_equal is True and not is_traced(other) and is_traced(self):
            self.trace = None  # From here on it is a constant.
        return is_equal

    def __index__(self) -> int:
        return operator.index(specialize(self))

    def __int__(self) -> int:
        return int(specialize(self))

    def __float__(self) -> float:
        return float(specialize(self))

    def __round__(self, digits: int | None = None) -> Any:
        return round(specialize(self), digits)

    def __divmod__(self, other: Any) -> Any:
        return _apply(operator.floordiv, self, other), _apply(operator.mod, self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    __trunc__ = __int__

    def __invert__(self) -> Any:
        return _apply(operator.sub, -1, self)

    def __pos__(self) -> Any:
        return self

    def __neg__(self) -> Any:
        return _apply(operator.sub, 0, self)

    def __abs__(self) -> Any:
        return _apply(max, self, -self)

    def __floor__(self) -> Any:
        return _apply(_floor, self, 0)

    def __ceil__(self) -> Any:
        return -math.floor(-self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if dtype is None or not np.dtype(dtype).hasobject:
            return np.array(specialize(self), dtype)
        return np.fromiter([self], object).reshape(())

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(function, method)(*map(specialize, inputs), **options)


def is_traced(number: object) -> bool:
    """Whether it may be another number in a replay."""
    return type(number) is Traced and number.trace is not None and number.trace.thread == threading.get_ident()


def example(number: _Number) -> _Number:
    """Its value in this run, without a guard: for choices that are right whatever it is."""
    return cast("_Number", cast("Traced", number).example) if type(cast("object", number)) is Traced else number


def specialize(value: Any) -> Any:
    """With plain numbers for traced ones, also inside tuples. A replay must then have the same."""
    if type(value) is Traced:
        operator.eq(value, value.example)
        return value.example
    return tuple(map(specialize, value)) if type(value) is tuple else value


def memo_key(sizes: Sequence[int]) -> tuple[Hashable, ...]:
    """Stands for the sizes in the key of a memo, without guards. Sizes that only happen to be equal get other keys."""
    return tuple(
        [(cast("Traced", size).slot,) if type(size) is not int and is_traced(size) else example(size) for size in sizes]
    )


def lesser(a: _Number, b: _Number) -> _Number:
    """`min`, without a guard on which one it is."""
    return cast("_Number", _apply(min, a, b))


def greater(a: _Number, b: _Number) -> _Number:
    return cast("_Number", _apply(max, a, b))


def at_least(a: float, b: float) -> int:
    """1 if `a >= b`, else 0, without a guard. For `select`."""
    return cast("int", _apply(_at_least, a, b))


def select(condition: int, if_one: int, if_zero: int) -> int:
    return condition * (if_one - if_zero) + if_zero


def roughly(size: int) -> int:
    """Its value in this run, guarded only to stay near it: for choices that decide speed and nothing else."""
    value = example(size)
    if is_traced(size):
        operator.le(size, value * _ROUGH_FACTOR), operator.ge(size, value // _ROUGH_FACTOR)
    return value


def traced_call(function: Callable[[Any, Any], _Number], a: float, b: float) -> _Number:
    """Call a function that needs plain numbers. A replay calls it again. It must not return a bool."""
    return cast("_Number", _apply(function, a, b))


def _at_least(a: float, b: float) -> int:
    return int(a >= b)


def _floor(number: float, _: int) -> int:
    return math.floor(number)


_NEUTRAL: dict[_Function, int] = {operator.add: 0, operator.sub: 0, operator.mul: 1}
_COMMUTING = (operator.add, operator.mul)


def _is_number(value: object) -> bool:
    """NumPy's own come back through `__array_ufunc__`."""
    return type(value) in (int, Traced) or (isinstance(value, int | float) and not isinstance(value, np.generic))


def _apply(function: _Function, a: Any, b: Any) -> Any:
    if type(a) is not Traced and type(b) is not Traced:
        return function(a, b)
    if not (_is_number(a) and _is_number(b)):
        return NotImplemented
    if not is_traced(a):
        if not is_traced(b):
            return function(example(a), example(b))
        if function not in _COMMUTING:
            return cast("Any", b).trace.apply(function, a, b)
        a, b = b, a
    if type(b) is int and _NEUTRAL.get(function) == b:
        return a
    return cast("Any", a).trace.apply(function, a, b)


def _define(name: str, *, reflects: bool) -> None:
    function = getattr(operator, f"__{name}__")
    setattr(Traced, f"__{name}__", lambda a, b: _apply(function, a, b))
    if reflects:
        setattr(Traced, f"__r{name}__", lambda b, a: _apply(function, a, b))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    _define(_name, reflects=True)
for _name in ("lt", "le", "gt", "ge"):
    _define(_name, reflects=False)
