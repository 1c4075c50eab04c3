"""Rules that let a convolution, matrix product or layer norm absorb the constant arithmetic around it."""

from dataclasses import replace

import numpy as np

from dotms._ir.dtypes import FLOAT32
from dotms._ir.graph import Node
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._ir.weights import Weight
from dotms._ops.array.padding import PadFusion
from dotms._ops.array.reshape import Reshape
from dotms._ops.fused import Regroup
from dotms._ops.math.arithmetic import AddFusion, DivFusion, MulFusion, SubFusion
from dotms._ops.nn.convolution import Conv2DFusion
from dotms._ops.nn.linear import MatMulFusion
from dotms._ops.nn.window import PadMode, paddings
from dotms._simplify.rewriter import Declined, Rewriter, int32

_SAFE_SIZES = (2.0**-40, 2.0**40)  # Factors that cannot make a sane weight overflow or vanish.


def _constant_operand(g: Rewriter, node: Node) -> tuple[Tensor, Tensor] | None:
    """For float `x op constant`, or `constant op x` where the order does not matter: x and the constant."""
    if node.op not in (AddFusion(), SubFusion(), MulFusion(), DivFusion()) or not g.is_float(node.outputs[0]):
        return None
    x, term = (
        node.inputs[::-1] if node.op in (AddFusion(), MulFusion()) and not node.inputs[1].is_constant else node.inputs
    )
    return (x, term) if term.is_constant and g.fact(term).rank <= g.fact(x).rank else None


def hoist_scalar(g: Rewriter, node: Node) -> Tensor | None:
    """Move a scalar factor above a reshape, to where a matrix product can absorb it."""
    if not (operands := _constant_operand(g, node)) or g.scalar(operands[1]) is None:
        return None
    if not (reshape := g.made_by(operands[0], Regroup)) or not g.made_by(source := reshape[1].inputs[0], MatMulFusion):
        return None
    return g.add(reshape[0], g.add(node.op, source, np.array(g.scalar(operands[1]), FLOAT32)))


def absorb_affine(g: Rewriter, node: Node) -> Tensor | None:
    """Per-channel arithmetic on a layer's result becomes arithmetic on its weight and bias, which then folds."""
    if not (operands := _constant_operand(g, node)) or not (found := g.made_by(operands[0], Operator)):
        return None
    (op, layer), term = found, operands[1]
    if len(layer.inputs) < 2 or (axis := op.weight_channel_axis(g.fact(layer.inputs[1]), g.fact(operands[0]))) is None:
        return None
    if any(not tensor.is_constant or not g.is_float(tensor) for tensor in layer.inputs[1:]):
        raise Declined("not folded into the layer before it, whose weight or bias is not a float32 constant")
    x, weight, *bias = layer.inputs
    channels, values = g.fact(weight).sizes[axis], g.fact(term).array()
    scales, sizes = node.op in (MulFusion(), DivFusion()), np.abs(values)
    if values.size != 1 and not values.size == values.shape[-1] == channels:
        raise Declined("not folded into the layer before it: its constant is not one number per channel")
    if not ((sizes < _SAFE_SIZES[1]) & ((sizes > _SAFE_SIZES[0]) | (not scales))).all():
        raise Declined("not folded into the layer before it: its constant could make the weights overflow or vanish")
    term = g.add(Reshape(), term, int32(-1))
    if scales:
        factors = values.astype(np.float64).ravel() ** (1 if node.op == MulFusion() else -1)
        kept = isinstance(weight.data, Weight) and g.constants.scaled(weight, factors, axis % g.fact(weight).rank)
        weight = kept or g.add(node.op, weight, g.add(Reshape(), term, int32(-1, *[1] * (-1 - axis))))
    if bias or not scales:
        bias = [g.add(node.op, g.add(Reshape(), bias[0], int32(-1)) if bias else g.constants.filled(0, channels), term)]
    return g.add(op, x, weight, *bias, name=layer.name)


def absorb_padding(g: Rewriter, node: Node) -> Tensor | None:
    op = node.op
    if (
        not isinstance(op, Conv2DFusion)
        or op.pad_mode is PadMode.SAME
        or not (pad := g.made_by(node.inputs[0], PadFusion))
    ):
        return None
    x, amounts, *value = pad[1].inputs
    is_zero = g.scalar(value[0]) == 0 if value else pad[0].constant_value == 0
    if (
        pad[0].padding_mode
        or not is_zero
        or not amounts.is_constant
        or any((sizes := g.fact(amounts).ints())[:2] + sizes[6:])
    ):
        raise Declined("the padding before it stays: it is not a constant amount of zeros around the image")
    total = tuple(a + b for a, b in zip(sizes[2:6], paddings(op.pad_list, 4, "pad_list"), strict=True))
    return g.add(replace(op, pad_mode=PadMode.PAD, pad_list=total), x, *node.inputs[1:])
