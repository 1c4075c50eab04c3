"""Custom, whose `type` names a plug-in's operator. The few types that need no plug-in run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dotms._errors import UnsupportedError
from dotms._ir.dims import Dim, differ
from dotms._ir.dtypes import BOOL, Array
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator
from dotms._ops.array.scatter import TensorScatterAdd
from dotms._ops.nn.recurrent import CustomGRU
from dotms._ops.registry import Source, operator, populates
from dotms._ops.rules import FLOATS, broadcast, require, require_kind, same_dtype


class IsInf(Operator):
    def infer(self, x: Fact) -> Fact:
        require_kind(x, FLOATS)
        return x.like(dtype=BOOL)

    def run(self, x: Array) -> Array:
        return np.asarray(np.isinf(x))


class MaskedFill(Operator):
    def infer(self, x: Fact, mask: Fact, value: Fact) -> Fact:
        require_kind(mask, "b", "the mask")
        require(not differ(value.size, 1), "the value must be a scalar")
        return Fact(same_dtype(x, value), broadcast(x.shape, mask.shape))

    def run(self, x: Array, mask: Array, value: Array) -> Array:
        return np.where(mask, value.reshape(()), x)


class TensorScatterMax(TensorScatterAdd):
    def write_rows(self, x: Array, positions: Array, rows: Array) -> Array:
        result = x.copy()
        np.maximum.at(result, positions, rows)
        return result


_BUILT_IN: dict[str, Operator] = {op.name: op for op in (IsInf(), MaskedFill(), TensorScatterMax(), CustomGRU())}


@operator()
class Custom(Operator):
    type: str = ""

    @property
    def arity(self) -> range:
        return _BUILT_IN[self.type].arity

    def infer(self, *inputs: Fact) -> Any:
        return _BUILT_IN[self.type].infer(*inputs)

    def run(self, *inputs: Array) -> Any:
        return _BUILT_IN[self.type].run(*inputs)

    def scratch_bytes(self, *inputs: Fact) -> int:
        return _BUILT_IN[self.type].scratch_bytes(*inputs)

    def multiply_adds(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Dim:
        return _BUILT_IN[self.type].multiply_adds(inputs, outputs)


@populates("current", "Custom", Custom)
def _custom(source: Source) -> Operator:
    op = source.build(Custom)
    if op.type not in _BUILT_IN:
        raise UnsupportedError(f"its type {op.type!r} belongs to a plug-in or an accelerator; `custom=` can supply it")
    return op


@populates("v0", "Custom")
def _v0_custom(source: Source) -> Operator:
    raise UnsupportedError("it holds opaque bytes that belong to a plug-in or an accelerator")
