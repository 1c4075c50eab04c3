"""Recognise attention, and compute its queries, keys and values with one matrix product."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dotms._ir.dims import Shape
from dotms._ir.dtypes import BOOL
from dotms._ir.graph import Node
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._ops.array.joining import Concat
from dotms._ops.array.masking import Where
from dotms._ops.array.repeating import BroadcastTo, TileFusion
from dotms._ops.array.reshape import Reshape, Reshaping, Squeeze
from dotms._ops.array.splitting import Split
from dotms._ops.array.transpose import Transpose
from dotms._ops.fused import HEADS_AFTER_ROWS, Mask, Regroup, ScaledAttention, SelfAttention
from dotms._ops.math.arithmetic import AddFusion, DivFusion, MulFusion
from dotms._ops.nn.linear import MatMulFusion
from dotms._ops.nn.softmax import Softmax
from dotms._simplify.rewriter import Declined, Rewriter, int32
from dotms._simplify.transposes import perm_of

_HEAD_ORDERS = (HEADS_AFTER_ROWS, (0, 2, 3, 1), HEADS_AFTER_ROWS)  # Of queries, keys and values.
_SCALES = (2.0**-20, 2.0**20)
_MOST_MASKS = 3  # As in steps.def.


def recognise(g: Rewriter, node: Node) -> Tensor | None:
    if node.op != MatMulFusion() or len(node.inputs) != 2 or not (softmax := g.made_by(node.inputs[0], Softmax)):
        return None
    scores, values = softmax[1].inputs[0], node.inputs[1]
    if softmax[0].axis not in ((-1,), (g.fact(scores).rank - 1,)):
        raise Declined("not attention: the softmax before it is not along the last axis")
    for unmasked, masks in _ways_to_unmask(g, scores, _MOST_MASKS):
        unscaled, scale = _unscaled(g, unmasked)
        if not (found := g.made_by(unscaled, MatMulFusion)) or found[0].transpose_a or found[0].activation_type:
            continue
        operands = [*found[1].inputs, values]
        if len(operands) == 3 and all(g.is_float(tensor) and g.fact(tensor).rank >= 2 for tensor in operands):
            (q, q_scale), (keys, key_scale) = (_unscaled(g, tensor) for tensor in operands[:2])
            q, keys, v = _with_one_projection(g, [q, keys, values])
            if found[0].transpose_b:
                keys = g.add(Transpose(), keys, int32(*_swapping(g.fact(keys).rank)))
            op = ScaledAttention(scale * q_scale * key_scale, tuple(how for how, _ in masks))
            return g.add(op, q, keys, v, *(mask for _, mask in masks), name=softmax[1].name)
    raise Declined("not attention: the scores are not one product with a positive scale and masks, read only here")


def _swapping(rank: int) -> tuple[int, ...]:
    return *range(rank - 2), rank - 1, rank - 2


def _ways_to_unmask(g: Rewriter, scores: Tensor, most: int) -> Iterator[tuple[Tensor, list[tuple[Mask, Tensor]]]]:
    """Readings of the scores as something to which masks were applied in turn."""
    yield scores, []
    ways: list[tuple[Tensor, Mask, Tensor]] = []
    if (total := g.made_by(scores, AddFusion)) and not total[0].activation_type:
        ways = [(kept, Mask("ADDED"), mask) for kept, mask in (total[1].inputs, total[1].inputs[::-1])]
    elif (choice := g.made_by(scores, Where)) and len(choice[1].inputs) == 3:
        condition, if_true, if_false = choice[1].inputs
        for kept, filler, how in ((if_true, if_false, Mask("KEEPING")), (if_false, if_true, Mask("DROPPING"))):
            is_plain = g.fact(condition).dtype == BOOL and g.fact(filler).rank <= g.fact(kept).rank
            if is_plain and (value := g.scalar(filler)) is not None:
                ways.append((kept, how._replace(filler=value), condition))
    for kept, how, mask in ways if most else ():
        for unmasked, masks in _ways_to_unmask(g, kept, most - 1):
            yield unmasked, [*masks, (how, mask)]


def _unscaled(g: Rewriter, scores: Tensor) -> tuple[Tensor, float]:
    """The tensor without a positive constant factor, and that factor."""
    found = g.made_by(scores, Operator)
    if found and isinstance(found[0], Transpose) and (inner := _unscaled(g, found[1].inputs[0]))[1] != 1:
        return g.add(found[0], inner[0], found[1].inputs[1], name=found[1].name), inner[1]
    if found and found[0] in (MulFusion(), DivFusion()):
        x, factor = found[1].inputs[:: -1 if found[0] == MulFusion() and not found[1].inputs[1].is_constant else 1]
        if _SCALES[0] < (value := g.scalar(factor) or 0) < _SCALES[1] and g.fact(factor).rank <= g.fact(x).rank:
            return x, value if found[0] == MulFusion() else 1 / value
    return scores, 1.0


def _with_one_projection(g: Rewriter, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    """If all come, through reshapes and transposes, from products of one tensor: rebuild them on a joint product."""
    chains = [_chain(g, tensor) for tensor in operands]
    layers = [chain[0] for chain in chains if chain and _is_projection(g, chain[0])]
    if len(layers) < len(operands) or len({(layer.op, layer.inputs[0]) for layer in layers}) > 1:
        return operands
    op, x = layers[0].op, layers[0].inputs[0]
    assert isinstance(op, MatMulFusion)
    axis = 0 if op.transpose_b else 1
    widths = tuple(g.fact(layer.inputs[1]).sizes[axis] for layer in layers)
    biases = [
        g.add(Reshape(), layer.inputs[2], int32(-1)) if len(layer.inputs) > 2 else g.constants.filled(0, width)
        for layer, width in zip(layers, widths, strict=True)
    ]
    weight = g.add(Concat(axis), *(layer.inputs[1] for layer in layers))
    joint = g.add(op, x, weight, g.add(Concat(0), *biases), name=layers[0].name)
    split = Split(output_num=len(widths), size_splits=widths, axis=-1, output_count=len(widths))
    results = []
    for part, chain in zip(g.add_many(split, [joint], len(widths)), chains, strict=True):
        for link in chain[1:]:
            part = g.add(link.op, part, *link.inputs[1:], name=link.name)
        results.append(part)
    return results


def _chain(g: Rewriter, tensor: Tensor) -> list[Node]:
    """The reshapes and transposes that lead only to this tensor, after the node that starts them."""
    chain: list[Node] = []
    while found := g.made_by(tensor, Operator):
        chain.insert(0, found[1])
        if not isinstance(found[0], Reshaping | Transpose):
            break
        tensor = found[1].inputs[0]
    return chain


def _is_projection(g: Rewriter, node: Node) -> bool:
    """Large weights stay apart: a joint copy would hold them twice, and their products are long enough alone."""
    is_small = all(isinstance(tensor.data, np.ndarray) and g.is_float(tensor) for tensor in node.inputs[1:])
    return isinstance(node.op, MatMulFusion) and is_small and g.fact(node.inputs[1]).rank == 2


def share_heads(g: Rewriter, node: Node) -> Tensor | None:
    """Drop the nodes that repeat each head of the keys or values for several heads of the queries."""
    if not isinstance(node.op, ScaledAttention):
        return None
    q, *operands = node.inputs[:3]
    keys, values = (_before_repeating(g, tensor, g.fact(q).shape[-3:-2]) for tensor in operands)
    return g.add(node.op, q, keys, values, *node.inputs[3:]) if keys and values else None  # The kernel needs both.


def _before_repeating(g: Rewriter, tensor: Tensor, heads: Shape) -> Tensor | None:
    """For [..., shared, 1, a, b], stretched to [..., shared, group, a, b] and reshaped to [..., heads, a, b]."""
    shape, producer = g.fact(tensor).shape, g.producer(tensor)
    if producer and perm_of(g, producer) == _swapping(len(shape)):
        source = _before_repeating(g, producer.inputs[0], heads)
        return source and g.add(Transpose(), source, producer.inputs[1], name=producer.name)
    if not (producer and isinstance(producer.op, Reshaping)) or shape[-3:-2] != heads:
        return None
    if not (repeat := g.made_by(producer.inputs[0], Operator, uses=None)) or not isinstance(
        repeat[0], BroadcastTo | TileFusion
    ):
        return None
    source, repeated = repeat[1].inputs[0], g.fact(producer.inputs[0]).shape
    if (
        len(repeated) != len(shape) + 1
        or len(shape) < 3
        or not all(isinstance(size, int) and size for size in repeated[-4:-2])
    ):
        return None
    if (
        g.fact(source).shape != (*repeated[:-3], 1, *repeated[-2:])
        or repeated[:-4] + repeated[-2:] != shape[:-3] + shape[-2:]
    ):
        return None
    return g.add(Squeeze((-3,)), source, name=producer.name) if (repeated[-4] * repeated[-3],) == heads else None


def absorb_transpose(g: Rewriter, node: Node) -> Tensor | None:
    if perm_of(g, node) != HEADS_AFTER_ROWS or not (found := g.made_by(node.inputs[0], ScaledAttention)):
        return None
    op, attention = found
    return g.add(replace(op, heads_after_rows=not op.heads_after_rows), *attention.inputs, name=attention.name)


def join_heads(g: Rewriter, node: Node) -> Tensor | None:
    """Take in the nodes that cut one projection into heads, and the one that joins the heads again."""
    if not isinstance(node.op, Regroup) or not (found := g.made_by(node.inputs[0], ScaledAttention)):
        return None
    (op, attention), by_head = found, g.fact(node.inputs[0]).shape
    parts = [_before_heads(g, *pair, by_head) for pair in zip(attention.inputs, _HEAD_ORDERS, strict=False)]
    if not op.heads_after_rows or not parts[0] or not (split := g.made_by(parts[0], Split)):
        return None
    (batch, rows, heads, size), joint = by_head, split[1].inputs[0]
    if list(split[1].outputs) != parts or not isinstance(heads, int) or not isinstance(size, int) or not heads * size:
        return None
    shapes = [g.fact(tensor).shape for tensor in (joint, *split[1].outputs, *node.outputs)]
    if shapes != [(batch, rows, 3 * heads * size), *[(batch, rows, heads * size)] * 4]:
        return None
    return g.add(SelfAttention(op, heads), joint, *attention.inputs[3:], name=attention.name)


def _before_heads(g: Rewriter, tensor: Tensor, order: tuple[int, ...], by_head: Shape) -> Tensor | None:
    """What was reshaped to `by_head` and then transposed in this order, for this one reader."""
    if not (transpose := g.made_by(tensor, Transpose)) or perm_of(g, transpose[1]) != order:
        return None
    reshape = g.made_by(transpose[1].inputs[0], Regroup)
    return reshape[1].inputs[0] if reshape and g.fact(reshape[1].outputs[0]).shape == by_head else None
