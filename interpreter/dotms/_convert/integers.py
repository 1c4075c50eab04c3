"""The format computes in int32 where ONNX has int64. This refuses what that would change."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dotms._convert.emitter import Emitter, Value
from dotms._errors import UnsupportedError
from dotms._ir.dtypes import INT32, INT64, Array
from dotms._ir.facts import Fact
from dotms._ir.tensor import Tensor

_LIMITS = np.iinfo(INT32)
_MOVING = frozenset(["Concat", "Gather", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Cast", "CastLike"])
_BOUNDS = {"Slice": (1, 2, 4), "Clip": (1, 2), "Loop": (0,), "NonMaxSuppression": (2,)}  # Large only means "no limit".
_LARGEST_INPUT = 2**18  # Token ids reach about this.


class Integers:
    def __init__(self) -> None:
        self._saturated: dict[Tensor, int] = {}  # With one of the values that were lost.
        self.from_inputs: set[Tensor] = set()  # Computed from the elements of int64 inputs.

    def constant(self, g: Emitter, array: Array, name: str) -> Value:
        if array.dtype != INT64:
            return g.value(array, name=name)
        value = g.value(array.clip(_LIMITS.min + 1, _LIMITS.max), INT32, name)
        if (lost := array[(array < _LIMITS.min) | (array > _LIMITS.max)]).size:
            self._saturated[value.tensor] = int(lost[0])
        return value

    def require_exact(self, value: Value, role: str) -> None:
        if value.tensor in self._saturated:
            raise UnsupportedError(f"{role} holds {self._saturated[value.tensor]:,}, which does not fit int32")

    def check(self, op: str, inputs: Sequence[Any]) -> None:
        for position, value in enumerate(inputs):
            if isinstance(value, Value) and op not in _MOVING and position not in _BOUNDS.get(op, ()):
                self.require_exact(value, "an input")
        for x, factor in (inputs, inputs[::-1]) if op == "Mul" else ():
            if x.tensor in self.from_inputs and factor.is_constant:
                largest = int(np.abs(factor.array.astype(INT64)).max(initial=0))
                if largest * _LARGEST_INPUT > _LIMITS.max:
                    raise UnsupportedError(
                        f"it multiplies an int64 input by {largest:,}, which overflows int32 "
                        f"for inputs above {_LIMITS.max // largest:,}"
                    )
        if op in ("Add", "Sub", "Mul") and all(value.is_constant and value.dtype == INT32 for value in inputs):
            a, b = (value.array.astype(INT64) for value in inputs)
            if np.abs(a * b if op == "Mul" else a + b if op == "Add" else a - b).max(initial=0) > _LIMITS.max + 1:
                raise UnsupportedError("its result does not fit int32")

    def follow(self, op: str, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        given = [value for value in inputs if isinstance(value, Value)]
        lost = next((value for value in given if value.tensor in self._saturated), None) if op in _MOVING else None
        is_data = op not in ("Shape", "Size") and any(value.tensor in self.from_inputs for value in given)
        for result in (value for value in results if isinstance(value, Value)):
            is_integer = isinstance(result.known, Fact) and result.dtype == INT32
            if lost is not None and not is_integer:
                self.require_exact(lost, "an input")
            if lost is not None and not (result.is_constant and np.abs(result.array).max(initial=0) < _LIMITS.max):
                self._saturated[result.tensor] = self._saturated[lost.tensor]
            if is_data and is_integer:
                self.from_inputs.add(result.tensor)
