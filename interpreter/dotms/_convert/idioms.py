"""Rules for what exporters write at length: sizes passed round as scalars, idle operands, and guarded softmaxes."""

import numpy as np

from dotms._ir.dtypes import FLOAT32, code_of
from dotms._ir.graph import Node
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._ops.array.gather import Gather
from dotms._ops.array.masking import Where
from dotms._ops.array.repeating import BroadcastTo
from dotms._ops.array.reshape import Reshaping
from dotms._ops.math.arithmetic import AddFusion, DivFusion, Maximum, MulFusion
from dotms._ops.math.reduction import ReduceFusion, ReduceMode
from dotms._ops.nn.linear import MatMulFusion
from dotms._ops.nn.resize import Resize
from dotms._ops.nn.softmax import Softmax
from dotms._ops.registry import OPERATORS
from dotms._simplify.rewriter import Rewriter, Rule, int32

_Equal, _Greater, _Not, _And, _Cast = map(
    OPERATORS.__getitem__, ("Equal", "Greater", "LogicalNot", "LogicalAnd", "Cast")
)
_ZERO, _LOWEST = np.zeros((), FLOAT32), np.array(-np.inf, FLOAT32)


def _picked_sizes(g: Rewriter, node: Node) -> Tensor | None:
    """Picking from what was picked from a vector, or reshaping it, is picking once."""
    if not isinstance(node.op, Gather | Reshaping) or not (found := g.made_by(node.inputs[0], Gather, uses=None)):
        return None
    vector, indices, axis = found[1].inputs
    if g.fact(vector).rank != 1 or g.fact(node.outputs[0]).symbols is None:
        return None
    is_constant = all(tensor.is_constant for tensor in (indices, *node.inputs[1:]))
    return g.add(Gather(), vector, g.add(node.op, indices, *node.inputs[1:]), axis) if is_constant else None


def _idle(g: Rewriter, node: Node) -> Tensor | None:
    """A product with ones, a choice that is always the same, or a broadcast that stretches nothing."""
    kept: list[Tensor] = []
    if node.op in (MulFusion(), _And()):
        kept = [x for x, other in (node.inputs, node.inputs[::-1]) if _is_all(other, 1)]
    elif isinstance(node.op, Where):
        kept = [x for x, truth in zip(node.inputs[1:], (True, False), strict=False) if _is_all(node.inputs[0], truth)]
    elif isinstance(node.op, BroadcastTo):
        kept = [node.inputs[0]]
    result = g.fact(node.outputs[0])
    return next((x for x in kept if (g.fact(x).dtype, g.fact(x).shape) == (result.dtype, result.shape)), None)


def _is_all(tensor: Tensor, value: int) -> bool:
    return isinstance(tensor.data, np.ndarray) and bool((tensor.data == value).all())


def _whole_zoom(g: Rewriter, node: Node) -> Tensor | None:
    """A resize to multiples of the input's sizes needs no arithmetic on them."""
    if not isinstance(node.op, Resize) or node.inputs[1].is_constant:
        return None
    pairs = list(zip(g.fact(node.inputs[0]).shape[1:3], g.fact(node.inputs[1]).dims(), strict=True))
    zooms = [new // old if old != 0 else 0 for old, new in pairs]
    is_whole = all(
        isinstance(zoom, int) and zoom and zoom * old == new for zoom, (old, new) in zip(zooms, pairs, strict=True)
    )
    return g.add(node.op, node.inputs[0], np.array(zooms, FLOAT32)) if is_whole else None


def _guarded_attention(g: Rewriter, node: Node) -> Tensor | None:
    """Exporters zero the weights of a query that is masked from every key. Zeroing its result is far less work.

    It is the same for finite scores, and it leaves plain attention, in which no runtime meets a NaN.
    """
    if node.op != MatMulFusion() or len(node.inputs) != 2 or not (guard := g.made_by(node.inputs[0], Where)):
        return None
    condition, *choices = guard[1].inputs
    if not choices or g.scalar(choices[0]) != 0 or not (softmax := g.made_by(choices[1], Softmax, uses=None)):
        return None
    weights, total = g.fact(choices[1]), g.producer(softmax[1].inputs[0])
    if softmax[0].axis != (weights.rank - 1,) or g.fact(node.inputs[0]).rank != weights.rank:
        return None
    if not total or total.op != AddFusion():
        return None
    scores, mask = total.inputs
    if not (_is_product(g, scores) and g.fact(mask).rank and _finds_masked_rows(g, condition, choices[1], mask)):
        return None
    is_open = g.add(_Cast(), g.add(_Greater(), mask, _LOWEST), int32(code_of(FLOAT32)))
    any_open = g.add(ReduceFusion(keep_dims=True, mode=ReduceMode.ReduceMax), is_open, int32(g.fact(mask).rank - 1))
    floor = g.add(Where(), g.add(_Greater(), any_open, _ZERO), _LOWEST, _ZERO)
    masked = g.add(AddFusion(), scores, g.add(Maximum(), mask, floor), name=f"{total.name}/masked")
    plain = g.add(softmax[0], masked, name=f"{softmax[1].name}/unguarded")
    return g.add(MulFusion(), g.add(node.op, plain, node.inputs[1]), any_open)


def _is_product(g: Rewriter, scores: Tensor) -> bool:
    node = g.producer(scores)
    if node and node.op in (MulFusion(), DivFusion()) and g.scalar(node.inputs[1]):
        node = g.producer(node.inputs[0])
    return node is not None and isinstance(node.op, MatMulFusion)


def _finds_masked_rows(g: Rewriter, condition: Tensor, weights: Tensor, mask: Tensor) -> bool:
    """Whether the condition is `isnan(weights)`, or `max(mask) == -inf` along the rows."""

    def inputs(tensor: Tensor, kind: type[Operator]) -> tuple[Tensor, ...]:
        return found[1].inputs if (found := g.made_by(tensor, kind, uses=None)) else ()

    while stretched := inputs(condition, BroadcastTo):
        condition = stretched[0]
    if negated := inputs(condition, _Not):
        return inputs(negated[0], _Equal) == (weights, weights)
    if not (sides := inputs(condition, _Equal)) or g.scalar(sides[1]) != -np.inf:
        return False
    largest = g.producer(sides[0])
    if not largest or largest.op != ReduceFusion(keep_dims=True, mode=ReduceMode.ReduceMax):
        return False
    return largest.inputs[0] is mask and g.fact(largest.inputs[1]).ints() == (g.fact(mask).rank - 1,)


SIZE_RULES: list[Rule] = [_picked_sizes, _idle]
IDIOM_RULES: list[Rule] = [*SIZE_RULES, _whole_zoom, _guarded_attention]
