"""Rules that let a kernel add a residual and apply an activation before it stores its result."""

from dataclasses import replace

from dotms._ir.graph import Node
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._ops.fused import Fused
from dotms._ops.math.activation import Activation, PReLUFusion
from dotms._ops.math.activation_type import ActivationType
from dotms._ops.math.arithmetic import AddFusion, FusedArithmetic
from dotms._ops.nn.convolution import Conv2DFusion, Conv2dTransposeFusion
from dotms._ops.nn.linear import FullConnection, MatMulFusion
from dotms._simplify.rewriter import Rewriter

_PRODUCTS = (Conv2DFusion, Conv2dTransposeFusion, FullConnection, MatMulFusion)
_COMMON = {"RELU", "RELU6", "HARD_TANH", "LEAKY_RELU", "ELU", "SIGMOID", "TANH", "SWISH", "HSIGMOID", "HSWISH", "GELU"}


def _open_end(g: Rewriter, tensor: Tensor) -> tuple[Fused, Node] | None:
    """The producer, as a Fused, if it has this one reader and no activation yet."""
    if not (found := g.made_by(tensor, Operator)) or not g.is_float(tensor):
        return None
    op, node = found
    if isinstance(op, Fused):
        return None if op.activation or op.has_slopes else (op, node)
    is_open = isinstance(op, (*_PRODUCTS, FusedArithmetic)) and op.activation_type is ActivationType.NO_ACTIVATION
    return (Fused(op), node) if is_open else None


def residual(g: Rewriter, node: Node) -> Tensor | None:
    if node.op != AddFusion():
        return None
    first, second = (g.fact(tensor).shape for tensor in node.inputs)
    # Two different expressions are nearly always equal when they meet; if not, the NumPy kernel broadcasts.
    if len(first) != len(second) or any(
        p != q and int in (type(p), type(q)) for p, q in zip(first, second, strict=True)
    ):
        return None
    later, earlier = sorted(node.inputs, key=g.age, reverse=True)
    for result, other in ((later, earlier), (earlier, later)):
        if (found := _open_end(g, result)) and not found[0].has_residual and _takes_residual(g, found[1]):
            return g.add(replace(found[0], has_residual=True), *found[1].inputs, other, name=found[1].name)
    return None


def _takes_residual(g: Rewriter, node: Node) -> bool:
    is_depthwise = isinstance(node.op, Conv2DFusion) and g.fact(node.inputs[1]).shape[3] == 1
    return isinstance(node.op, _PRODUCTS) and not is_depthwise


def activation(g: Rewriter, node: Node) -> Tensor | None:
    if not isinstance(node.op, Activation | PReLUFusion) or not (found := _open_end(g, node.inputs[0])):
        return None
    fused, layer = found
    if isinstance(node.op, Activation):
        is_common = node.op.activation_type.name in _COMMON
        return g.add(replace(fused, activation=node.op), *layer.inputs, name=layer.name) if is_common else None
    slopes = node.inputs[1]
    is_per_channel = (g.fact(slopes).size,) == g.fact(node.outputs[0]).shape[-1:]
    if not (is_per_channel and g.is_float(slopes) and isinstance(fused.op, _PRODUCTS)):
        return None
    return g.add(replace(fused, has_slopes=True), *layer.inputs, slopes, name=layer.name)
