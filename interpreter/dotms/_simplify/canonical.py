"""Rules that give float operators of one meaning one form, so that later rules have fewer to know."""

import functools
import math

import numpy as np

from dotms._ir.dtypes import FLOAT32
from dotms._ir.graph import Node
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._ops.array.reshape import Reshape
from dotms._ops.math.activation import Activation, Elu, LeakyRelu, PReLUFusion
from dotms._ops.math.activation_type import ActivationType
from dotms._ops.math.arithmetic import (
    AddFusion,
    AddN,
    BiasAdd,
    DivFusion,
    Eltwise,
    EltwiseMode,
    FusedArithmetic,
    Maximum,
    Minimum,
    MulFusion,
    PowFusion,
    RealDiv,
    SubFusion,
)
from dotms._ops.math.unary import Clip, Reciprocal, Rsqrt, Sqrt, Square
from dotms._ops.nn.normalization import BatchNorm, FusedBatchNorm, ScaleFusion
from dotms._ops.rules import broadcast
from dotms._simplify.rewriter import Rewriter, int32

_ELTWISE: dict[EltwiseMode, Operator] = {
    EltwiseMode.SUM: AddFusion(),
    EltwiseMode.PROD: MulFusion(),
    EltwiseMode.MAXIMUM: Maximum(),
}
_POWERS: dict[float | None, Operator] = {2: Square(), 0.5: Sqrt()}  # Rsqrt is not -0.5 at -0 and -inf.
_SMALLEST_NORMAL = 2.0**-126


def arithmetic(g: Rewriter, node: Node) -> Tensor | None:
    if not node.inputs or not all(map(g.is_float, node.inputs)):
        return None
    match node.op:
        case FusedArithmetic() as op if op.activation_type:
            return g.add(Activation(op.activation_type), g.add(type(op)(), *node.inputs))
        case BiasAdd() if _fits(g, *node.inputs):
            return g.add(AddFusion(), *node.inputs)
        case DivFusion() | Reciprocal() if root := _inverted_root(g, node):
            return g.add(Rsqrt(), root)
        case RealDiv():
            return g.add(DivFusion(), *node.inputs)
        case AddN() | Eltwise():
            step = _ELTWISE[node.op.mode] if isinstance(node.op, Eltwise) else AddFusion()
            return functools.reduce(functools.partial(g.add, step), node.inputs)
        case PowFusion(scale=1, shift=0) if g.fact(node.inputs[1]).rank <= g.fact(node.inputs[0]).rank:
            return _power(g, node.inputs[0], g.scalar(node.inputs[1]))
    return None


def _inverted_root(g: Rewriter, node: Node) -> Tensor | None:
    """The x of `1 / sqrt(x)`."""
    *ones, divisor = node.inputs
    is_inverse = all(g.scalar(one) == 1 and g.fact(one).rank <= g.fact(divisor).rank for one in ones)
    return root[1].inputs[0] if is_inverse and (root := g.made_by(divisor, Sqrt)) else None


def _fits(g: Rewriter, x: Tensor, term: Tensor) -> bool:
    """Whether broadcasting can never stretch `x`. If it could, plain arithmetic would accept what should fail."""
    return broadcast(g.fact(x).shape, g.fact(term).shape) == g.fact(x).shape


def _power(g: Rewriter, x: Tensor, exponent: float | None) -> Tensor | None:
    if exponent in _POWERS:
        return g.add(_POWERS[exponent], x)
    return g.add(MulFusion(), g.add(Square(), x), x) if exponent == 3 else None


def activation(g: Rewriter, node: Node) -> Tensor | None:
    if not node.inputs or not g.is_float(x := node.inputs[0]):
        return None
    given = [value for tensor in node.inputs[1:] if (value := g.scalar(tensor)) is not None and not math.isnan(value)]
    if len(given) < len(node.inputs) - 1:
        return None
    match node.op:
        case Elu(alpha=alpha):
            return g.add(Activation(ActivationType.ELU, alpha), x)
        case LeakyRelu(negative_slope=slope):
            return g.add(Activation(ActivationType.LEAKY_RELU, slope), x)
        case PReLUFusion():
            return g.add(Activation(ActivationType.LEAKY_RELU, given[0]), x)
        case Clip() as clip:
            low, high = given + [clip.min, clip.max][len(given) :]
            hard_tanh = Activation(ActivationType.HARD_TANH, min_val=low, max_val=high)
            return None if low == _SMALLEST_NORMAL else g.add(hard_tanh, x)  # HARD_TANH reads that as no bound.
    return None


def parametric_relu(g: Rewriter, node: Node) -> Tensor | None:
    """`max(x, 0) + min(x, 0) * slopes`, with one slope per channel."""
    if node.op != AddFusion() or not (above := g.made_by(node.inputs[0], Maximum)):
        return None
    if not (product := g.made_by(node.inputs[1], MulFusion)) or product[0] != MulFusion():
        return None
    x, slopes = above[1].inputs[0], product[1].inputs[1]
    if not (below := g.made_by(product[1].inputs[0], Minimum)) or below[1].inputs[0] is not x:
        return None
    if any(g.scalar(side[1].inputs[1]) != 0 or g.fact(side[1].inputs[1]).rank for side in (above, below)):
        return None
    is_plain = isinstance(slopes.data, np.ndarray) and g.is_float(slopes) and np.isfinite(slopes.data).all()
    return g.add(PReLUFusion(), x, slopes) if is_plain and g.fact(slopes).shape == g.fact(x).shape[-1:] else None


def per_channel_affine(g: Rewriter, node: Node) -> Tensor | None:
    """Batch norms and scales as a product and a sum, which a convolution before them can absorb."""
    op = node.op
    if not isinstance(op, ScaleFusion | BatchNorm | FusedBatchNorm) or len(node.outputs) != 1:
        return None
    x, *terms = node.inputs
    if not all(map(g.is_float, node.inputs)) or not all(g.fact(term).is_static for term in terms):
        return None
    if isinstance(op, ScaleFusion):
        for step, term in zip((MulFusion(), AddFusion()), terms, strict=False):
            aligned = g.add(Reshape(), term, int32(*op.aligned_shape(g.fact(term).sizes, g.fact(x).rank)))
            if not _fits(g, x, aligned):
                return None
            x = g.add(step, x, aligned)
        return g.add(Activation(op.activation_type), x) if op.activation_type else x
    if not isinstance(g.fact(x).shape[-1], int):
        return None
    *affine, mean, variance = (g.add(Reshape(), term, int32(-1)) for term in terms)
    factor = g.add(Rsqrt(), g.add(AddFusion(), variance, np.array(op.epsilon, FLOAT32)))
    y = g.add(MulFusion(), g.add(SubFusion(), x, mean), g.add(MulFusion(), factor, affine[0]) if affine else factor)
    return g.add(AddFusion(), y, affine[1]) if affine else y
