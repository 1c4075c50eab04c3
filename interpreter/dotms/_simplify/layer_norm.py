"""Recognise (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon). Its scale and shift are absorbed later."""

from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ops.math.arithmetic import AddFusion, DivFusion, MulFusion, SubFusion
from dotms._ops.math.reduction import ReduceFusion, ReduceMode
from dotms._ops.math.unary import Sqrt, Square
from dotms._ops.nn.normalization import LayerNormFusion
from dotms._simplify.rewriter import Declined, Rewriter

_LONGEST_ROW = 2**20


def recognise(g: Rewriter, node: Node) -> Tensor | None:
    if node.op != DivFusion() or not g.is_float(centred := node.inputs[0]):
        return None
    if not (difference := g.made_by(centred, SubFusion, uses=None)) or not (root := g.made_by(node.inputs[1], Sqrt)):
        return None
    x, mean = difference[1].inputs
    if _averaged(g, mean) is not x or not (total := g.made_by(root[1].inputs[0], AddFusion)):
        raise Declined("not a layer norm: it does not subtract the mean of the last axis, or add an epsilon")
    if difference[0].activation_type or total[0].activation_type:
        return None
    variance, epsilon = sorted(total[1].inputs, key=lambda tensor: tensor.value is not None)
    squaring = (squares := _averaged(g, variance)) and g.producer(squares)
    if not squaring or squaring.op not in (Square(), MulFusion()) or set(squaring.inputs) != {centred}:
        raise Declined("not a layer norm: it does not divide by the deviation along the last axis")
    shape, given = g.fact(x).shape, g.scalar(epsilon)
    if given is None or g.fact(epsilon).rank > len(shape) or not isinstance(shape[-1], int) or shape[-1] > _LONGEST_ROW:
        raise Declined("not a layer norm: that needs one constant epsilon, and a last axis of fixed size")
    op = LayerNormFusion(begin_norm_axis=-1, epsilon=given, begin_params_axis=-1)
    return g.add(op, x, g.constants.filled(1, shape[-1]), g.constants.filled(0, shape[-1]))


def _averaged(g: Rewriter, tensor: Tensor) -> Tensor | None:
    """What this is the mean of, if it is one along the last axis."""
    node = g.producer(tensor)
    if not node or not isinstance(op := node.op, ReduceFusion) or len(node.inputs) != 2 or node.inputs[1].value is None:
        return None
    if op.mode is not ReduceMode.ReduceMean or not op.keep_dims or op.reduce_to_end:
        return None
    return node.inputs[0] if g.fact(node.inputs[1]).ints() in ((-1,), (g.fact(tensor).rank - 1,)) else None
