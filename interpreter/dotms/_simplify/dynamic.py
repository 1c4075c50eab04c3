"""Rules for dynamic quantization."""

from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ir.weights import Scaled
from dotms._ops.dynamic_quant import DynamicDequantize, DynamicQuant, OnRounded, Rounded
from dotms._ops.nn.linear import FullConnection, MatMulFusion
from dotms._simplify.rewriter import Rewriter


def round_trip(g: Rewriter, node: Node) -> Tensor | None:
    if not isinstance(node.op, DynamicDequantize) or not (found := g.made_by(node.inputs[0], DynamicQuant, uses=None)):
        return None
    return g.add(Rounded(found[0]), *found[1].inputs, name=found[1].name) if node.inputs == found[1].outputs else None


def integer_product(g: Rewriter, node: Node) -> Tensor | None:
    if isinstance(node.op, OnRounded) or not isinstance(node.op.inner, MatMulFusion | FullConnection):
        return None
    first, second = (g.made_by(tensor, Rounded, uses=None) for tensor in node.inputs[:2])
    if not first or not (second or isinstance(node.inputs[1].data, Scaled)):
        return None
    found = [first, second] if second else [first]
    op = OnRounded(node.op, tuple(rounded.quant for rounded, _ in found))
    return g.add(op, *(maker.inputs[0] for _, maker in found), *node.inputs[len(found) :])
