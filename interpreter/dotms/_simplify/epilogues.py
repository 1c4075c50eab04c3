"""Rules that let a kernel add a residual and apply an activation before it stores its result."""

from dataclasses import replace

from dotms._ir.graph import Node
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._ops.fused import Fused
from dotms._ops.math.activation import Activation, PReLUFusion
from dotms._ops.math.arithmetic import AddFusion
from dotms._ops.nn.convolution import Conv2DFusion
from dotms._simplify.rewriter import Declined, Rewriter

_COMMON = {"RELU", "RELU6", "HARD_TANH", "LEAKY_RELU", "ELU", "SIGMOID", "TANH", "SWISH", "HSIGMOID", "HSWISH", "GELU"}


def _open_end(g: Rewriter, tensor: Tensor) -> tuple[Fused, Node] | None:
    """The producer, as a Fused, if it has this one reader and no activation yet."""
    if not (found := g.made_by(tensor, Operator)) or not g.is_float(tensor):
        return None
    op, node = found
    if isinstance(op, Fused):
        return None if op.activation or op.has_slopes else (op, node)
    is_open = op.takes_epilogue and not vars(op)["activation_type"]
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
    if any((producer := g.producer(tensor)) and producer.op.inner.takes_epilogue for tensor in node.inputs):
        raise Declined("not a residual: the layer before it is depthwise, has another reader or already has an ending")
    return None


def _takes_residual(g: Rewriter, node: Node) -> bool:
    is_depthwise = isinstance(node.op, Conv2DFusion) and g.fact(node.inputs[1]).shape[3] == 1
    return node.op.takes_epilogue and not is_depthwise


def activation(g: Rewriter, node: Node) -> Tensor | None:
    if not isinstance(node.op, Activation | PReLUFusion):
        return None
    if not (found := _open_end(g, node.inputs[0])):
        if (producer := g.producer(node.inputs[0])) and producer.op.inner.takes_epilogue:
            raise Declined("not fused into the layer before it, which has another reader or an activation of its own")
        return None
    fused, layer = found
    if isinstance(node.op, Activation):
        if node.op.activation_type.name not in _COMMON:
            raise Declined(f"not fused into the layer before it: no kernel ends in {node.op.activation_type.name}")
        return g.add(replace(fused, activation=node.op), *layer.inputs, name=layer.name)
    slopes = node.inputs[1]
    is_per_channel = (g.fact(slopes).size,) == g.fact(node.outputs[0]).shape[-1:]
    if not (is_per_channel and g.is_float(slopes)):
        raise Declined("not fused: it needs one slope per channel")
    return g.add(replace(fused, has_slopes=True), *layer.inputs, slopes, name=layer.name)
