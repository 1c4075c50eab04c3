"""Recognise `x / sqrt(mean(x^2) + epsilon)`: an RMS norm, or a layer norm if the mean was taken from x first.

A scale and a shift that follow are absorbed later.
"""

from dotms._ir.graph import Node
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._ops.fused import RmsNorm
from dotms._ops.math.arithmetic import AddFusion, DivFusion, MulFusion, PowFusion, SubFusion
from dotms._ops.math.reduction import ReduceFusion, ReduceMode
from dotms._ops.math.unary import Rsqrt, Sqrt, Square
from dotms._ops.nn.normalization import LayerNormFusion
from dotms._simplify.rewriter import Declined, Rewriter

_LONGEST_ROW = 2**20


def recognise_layer_norm(g: Rewriter, node: Node) -> Tensor | None:
    """The schema has no RMS norm."""
    return recognise(g, node, takes_rms=False)


def recognise(g: Rewriter, node: Node, *, takes_rms: bool = True) -> Tensor | None:
    if not (divides := node.op == DivFusion()) and node.op != MulFusion():
        return None
    for x, factor in [node.inputs] if divides else [node.inputs, node.inputs[::-1]]:
        root = g.made_by(factor, Sqrt) if divides else _inverse_root(g, factor)
        if root and g.is_float(x) and (total := g.producer(root[1].inputs[0])) and total.op == AddFusion():
            return _norm(g, x, *sorted(total.inputs, key=lambda tensor: tensor.is_constant), takes_rms=takes_rms)
    return None


def _inverse_root(g: Rewriter, tensor: Tensor) -> tuple[Operator, Node] | None:
    power = g.made_by(tensor, PowFusion)
    if not power or power[0] != PowFusion() or g.scalar(power[1].inputs[1]) != -0.5:
        return g.made_by(tensor, Rsqrt)
    return power if g.fact(tensor).rank == g.fact(power[1].inputs[0]).rank else None


def _norm(g: Rewriter, x: Tensor, variance: Tensor, epsilon: Tensor, *, takes_rms: bool) -> Tensor | None:
    squaring = (squares := _averaged(g, variance)) and g.producer(squares)
    if not squaring or squaring.op not in (Square(), MulFusion()) or set(squaring.inputs) != {x}:
        raise Declined("not a norm: it does not divide by the root of its own mean square along the last axis")
    shape, given = g.fact(x).shape, g.scalar(epsilon)
    if given is None or g.fact(epsilon).rank > len(shape) or not isinstance(shape[-1], int) or shape[-1] > _LONGEST_ROW:
        raise Declined("not a norm: that needs one constant epsilon, and a last axis of fixed size")
    kind: type[LayerNormFusion] = RmsNorm
    centring = g.producer(x)
    if centring and centring.op == SubFusion() and _averaged(g, centring.inputs[1]) is centring.inputs[0]:
        kind, x = LayerNormFusion, centring.inputs[0]
    elif not takes_rms:
        return None
    op = kind(begin_norm_axis=-1, epsilon=given, begin_params_axis=-1)
    return g.add(op, x, g.constants.filled(1, shape[-1]), g.constants.filled(0, shape[-1]))


def _averaged(g: Rewriter, tensor: Tensor) -> Tensor | None:
    """What this is the mean of, if it is one along the last axis."""
    node = g.producer(tensor)
    if (
        not node
        or not isinstance(op := node.op, ReduceFusion)
        or len(node.inputs) != 2
        or not node.inputs[1].is_constant
    ):
        return None
    if op.mode is not ReduceMode.ReduceMean or not op.keep_dims or op.reduce_to_end:
        return None
    return node.inputs[0] if g.fact(node.inputs[1]).ints() in ((-1,), (g.fact(tensor).rank - 1,)) else None
