"""Count a node's multiply-adds."""

from collections.abc import Sequence
from typing import cast

from dotms._ir.dims import Dim, product, unknown
from dotms._ir.facts import AnyFact, Fact
from dotms._ir.operator import Operator
from dotms._ops.fused import Fused, ScaledAttention, SelfAttention
from dotms._ops.nn.convolution import Conv2dTransposeFusion, Convolution
from dotms._ops.nn.linear import FullConnection, MatMulFusion
from dotms._ops.nn.recurrent import LSTM, Recurrent
from dotms._ops.nn.splice import Affine
from dotms._ops.quantized import Quantized

_COUNTED = (Convolution, MatMulFusion, FullConnection, Affine, Recurrent, ScaledAttention, SelfAttention)


def multiply_adds(op: Operator, inputs: Sequence[AnyFact], outputs: Sequence[AnyFact]) -> Dim:
    """Those of its convolutions and matrix products, by their definitions. Element-wise work counts for nothing."""
    while isinstance(op, Fused | Quantized):
        op = op.op
    if not isinstance(op, _COUNTED):
        return 0
    if not outputs or not all(isinstance(fact, Fact) for fact in (*inputs, *outputs)):
        return unknown()
    return _count(op, cast(Sequence[Fact], inputs), cast(Sequence[Fact], outputs))


def _count(op: Operator, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Dim:
    x, y = inputs[0], outputs[0]
    if isinstance(op, SelfAttention):
        return 2 * y.size * y.shape[1]
    weight = inputs[1]
    match op:
        case Conv2dTransposeFusion():
            return x.size * product(weight.shape[1:])
        case Convolution() | FullConnection():
            return y.size * product(weight.shape[1:])
        case MatMulFusion():
            return y.size * x.shape[-2 if op.transpose_a and x.rank > 1 else -1]
        case Affine():
            return y.size * weight.shape[1 if op.transpose_b else 0]
        case ScaledAttention():
            return product(y.shape[:-1]) * weight.shape[-1] * (x.shape[-1] + y.shape[-1])
        case _:
            return _recurrent(op, x, outputs)


def _recurrent(op: Operator, x: Fact, outputs: Sequence[Fact]) -> Dim:
    length, batch, size = x.shape
    directions, _, width = outputs[1].shape
    gates, hidden = (4, outputs[2].shape[2]) if isinstance(op, LSTM) else (3, width)
    projection = 0 if hidden == width else hidden * width
    return length * batch * directions * (gates * hidden * (size + width) + projection)
