"""Operators that make a tensor from sizes alone. Each is a view of a constant that does not depend on them."""

import numpy as np

from dotms._ir.dtypes import INT32
from dotms._native.assembler import Assembler
from dotms._native.lowerings.registry import lowers
from dotms._native.views import View
from dotms._ops.array.generators import ConstantOfShape, Fill, FillV2, OnesLike, ZerosLike
from dotms._ops.math.ranges import Range

_SHORTEST_RANGE = 512
_LONGEST_RANGE = 2**15  # Every plan keeps its numbers.
_NO_AXES = np.zeros(0, INT32)


@lowers(Fill, FillV2)
def _fill(asm: Assembler, op: Fill | FillV2, *inputs: View) -> View:
    (value,) = inputs[op.data_inputs]
    return asm.reshape(value).broadcast(asm.output_shapes[0])


@lowers(ConstantOfShape)
def _constant_of_shape(asm: Assembler, op: ConstantOfShape, shape: View) -> View:
    with np.errstate(all="ignore"):
        return View.of(op.run(_NO_AXES)).broadcast(asm.output_shapes[0])


@lowers(ZerosLike, OnesLike)
def _filled_like(asm: Assembler, op: ZerosLike | OnesLike, x: View) -> View:
    return View.of(op.run(np.empty((), x.dtype))).broadcast(x.shape)


@lowers(Range, dtypes=[INT32])
def _range(asm: Assembler, op: Range, *bounds: View) -> View | None:
    ((length,),), capacity = asm.output_shapes, _SHORTEST_RANGE
    if len(bounds) != 3 or any(bound.dtype != INT32 for bound in bounds) or length > _LONGEST_RANGE:
        return None
    while capacity < length:
        capacity *= 2
    start, _, delta = asm.input_facts
    numbers = np.arange(capacity, dtype=INT32) * delta.array().ravel() + start.array().ravel()
    return View.of(numbers).sliced(0, 0, length)
