"""More nodes that a transpose can sink through. To dotms it is only a view, but on a device it is a copy."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dotms._ir.dims import Dim, product
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ops.array.gather import Gather
from dotms._ops.array.queries import Shape
from dotms._ops.array.splitting import Split
from dotms._ops.array.strided_slice import StridedSlice
from dotms._ops.array.transpose import Transpose
from dotms._ops.fused import Regroup
from dotms._ops.math.ranking import ArgMaxFusion, ArgMinFusion
from dotms._ops.nn.convolution import Conv2DFusion
from dotms._ops.nn.linear import MatMulFusion
from dotms._simplify.rewriter import Rewriter, Rule, int32
from dotms._simplify.transposes import perm_of, sink, sink_squeeze, swap_in_place

_CHANNELS_FIRST = (0, 3, 1, 2)


def _sink(g: Rewriter, node: Node) -> Sequence[Tensor] | None:
    if not node.inputs or not (producer := g.producer(node.inputs[0])) or not (perm := perm_of(g, producer)):
        return None
    op, x, others = node.op, producer.inputs[0], node.inputs[1:]
    if isinstance(op, Shape):
        return [g.add(Gather(), g.add(op, x), int32(*perm), int32(0))]
    if perm != _CHANNELS_FIRST:  # No convolution waits to cancel another.
        return None
    if isinstance(op, Split) or (isinstance(op, ArgMaxFusion | ArgMinFusion) and op.keep_dims):
        made = g.add_many(replace(op, axis=perm[op.axis]), [x, *others], len(node.outputs))
    elif isinstance(op, StridedSlice) and len(others) == 4:
        axes = int32(*(perm[axis] for axis in g.fact(others[2]).ints()))
        made = (g.add(op, x, *others[:2], axes, others[3]),)
    elif isinstance(op, Gather) and g.fact(others[0]).rank == 1:
        made = (g.add(op, x, others[0], int32(perm[g.fact(others[1]).ints()[0]])),)
    else:
        return None
    return [g.add(Transpose(), tensor, int32(*perm)) for tensor in made]


def _transposed_operand(g: Rewriter, node: Node) -> Tensor | None:
    """A product can read its second operand transposed, as attention's keys are."""
    if not isinstance(op := node.op, MatMulFusion) or not (found := g.made_by(node.inputs[1], Transpose)):
        return None
    perm = perm_of(g, found[1]) or ()
    if op.transpose_b or len(perm) < 2 or perm[-2] != len(perm) - 1:
        return None
    source = g.add(Transpose(), found[1].inputs[0], int32(*perm[:-2], perm[-1], perm[-2]), name=found[1].name)
    return g.add(replace(op, transpose_b=True), node.inputs[0], source, *node.inputs[2:])


def _sink_unless_shared(g: Rewriter, node: Node) -> Tensor | None:
    """A transpose with other readers would be done twice, which pays only if a convolution's cancels it."""
    for tensor in node.inputs:
        perm = perm_of(g, g.producer(tensor))
        if perm not in (None, _CHANNELS_FIRST, (0, 2, 1)) and not g.made_by(tensor, Transpose):
            return None
    return sink(g, node)


def _reshape_first(g: Rewriter, node: Node) -> Tensor | None:
    """A transpose that undoes an earlier one across a reshape goes, and a sequence that becomes an image is NHWC."""
    if undoing := perm_of(g, node):
        found, wanted = g.made_by(node.inputs[0], Regroup, uses=None), undoing
    elif isinstance(node.op, Regroup) and (g.fact(node.inputs[0]).rank, len(node.op.entries)) == (3, 4):
        found, wanted = (node.op, node), (0, 2, 3, 1)
    else:
        return None
    if not found or not (earlier := g.producer(found[1].inputs[0])) or not (perm := perm_of(g, earlier)):
        return None
    before, after = g.fact(found[1].inputs[0]).shape, g.fact(found[1].outputs[0]).shape
    if not (undoing or perm == (0, 2, 1)) or _stored_order(perm, before, after) != [a for a in wanted if after[a] != 1]:
        return None
    entries = [(factor, tuple(perm[axis] for axis in axes)) for factor, axes in found[0].entries]
    y = g.add(Regroup(tuple(entries[axis] for axis in wanted)), earlier.inputs[0])
    return y if undoing else g.add(Transpose(), y, int32(*_CHANNELS_FIRST))


def _stored_order(perm: Sequence[int], before: Sequence[Dim], after: Sequence[Dim]) -> list[int] | None:
    """After a transpose to `before` and a reshape to `after`: the long axes, as they lie in the first tensor."""
    old, new = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (before, after))
    places, groups = sorted(perm[axis] for axis in old), []
    while old and new:
        pairs = itertools.product(range(1, len(old) + 1), range(1, len(new) + 1))
        equal = ((i, j) for i, j in pairs if product(before[a] for a in old[:i]) == product(after[a] for a in new[:j]))
        i, j = next(equal, (len(old), len(new)))
        merged = [places.index(perm[axis]) for axis in old[:i]]
        if merged != list(range(merged[0], merged[0] + i)):
            return None
        groups.append((merged[0], new[:j]))
        old, new = old[i:], new[j:]
    return None if old or new else [axis for _, axes in sorted(groups) for axis in axes]


def _shuffled_filters(g: Rewriter, node: Node) -> Tensor | None:
    """Picking among a convolution's channels, as a pixel shuffle does, is picking among its filters."""
    if not isinstance(node.op, Gather) or not (found := g.made_by(node.inputs[0], Conv2DFusion)):
        return None
    (op, layer), order, channels = found, g.fact(node.inputs[1]).array(), g.fact(node.inputs[0]).shape[-1]
    if op.group != 1 or g.fact(node.inputs[2]).ints() != (3,) or order.shape != (channels,):
        return None
    if not np.array_equal(np.sort(order), np.arange(len(order))):
        return None
    return g.add(op, layer.inputs[0], *(g.add(Gather(), tensor, order, int32(0)) for tensor in layer.inputs[1:]))


LAYOUT_RULES: list[Rule] = [
    swap_in_place,
    _reshape_first,
    _sink_unless_shared,
    sink_squeeze,
    _sink,
    _transposed_operand,
    _shuffled_filters,
]
