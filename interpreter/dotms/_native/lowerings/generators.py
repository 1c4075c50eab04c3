"""Operators that make a tensor from sizes alone. Nothing that they keep depends on those sizes."""

import numpy as np

from dotms._ir.dtypes import FLOAT32, INT32
from dotms._native.assembler import Assembler
from dotms._native.lowerings.registry import lowers
from dotms._native.lowerings.terms import Term, evaluate
from dotms._native.views import View
from dotms._ops.array.generators import ConstantOfShape, Fill, FillV2, OnesLike, ZerosLike
from dotms._ops.math.ranges import Range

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


@lowers(Range, dtypes=[INT32, FLOAT32])
def _range(asm: Assembler, op: Range, *bounds: View) -> View | None:
    (shape,) = asm.output_shapes
    if len(bounds) != 3 or any(bound.dtype != bounds[0].dtype for bound in bounds) or shape[0] >= 2**31:
        return None
    start, _, delta = (Term.of(asm.reshape(bound)) for bound in bounds)
    return evaluate(asm, Term.positions(shape, (1,)).cast(start.dtype) * delta + start)
