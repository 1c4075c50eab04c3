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
    if not isinstance(node.inputs[1].data, Scaled) or not (found := g.made_by(node.inputs[0], Rounded, uses=None)):
        return None
    return g.add(OnRounded(node.op, found[0].quant), *found[1].inputs, *node.inputs[1:])
