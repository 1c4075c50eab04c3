"""Converters put transposes round every convolution. Sinking them through what lies between lets them cancel."""

from collections.abc import Sequence

import numpy as np

from dotms._ir.dims import product
from dotms._ir.facts import ints
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ops.array.joining import Concat
from dotms._ops.array.padding import PadFusion
from dotms._ops.array.reshape import Reshaping, Squeeze, Unsqueeze
from dotms._ops.array.transpose import Transpose, permutation
from dotms._ops.fused import Regroup
from dotms._ops.math.reduction import ReduceFusion
from dotms._ops.nn.softmax import Softmax
from dotms._ops.quantized import Quantized
from dotms._ops.rules import with_dim
from dotms._simplify.folding import regrouping
from dotms._simplify.rewriter import Declined, Rewriter, int32

_Perm = tuple[int, ...]


def perm_of(g: Rewriter, node: Node | None) -> _Perm | None:
    if node is None or not isinstance(node.op, Transpose) or (given := g.fact(node.inputs[1]).value) is None:
        return None
    g.fact(node.outputs[0])  # Inference accepted it.
    return permutation(ints(given), g.fact(node.inputs[0]).rank)


def merge(g: Rewriter, node: Node) -> Tensor | None:
    if (perm := perm_of(g, node)) is None:
        return None
    if perm == tuple(range(len(perm))):
        return node.inputs[0]
    if (earlier := g.producer(node.inputs[0])) and (first := perm_of(g, earlier)):
        return g.add(Transpose(), earlier.inputs[0], int32(*(first[axis] for axis in perm)))
    return None


def swap_in_place(g: Rewriter, node: Node) -> Tensor | None:
    """PyTorch transposes attention's keys by joining their leading axes, swapping, and parting those again."""
    if not isinstance(node.op, Reshaping) or not (swap := g.made_by(node.inputs[0], Transpose)):
        return None
    if perm_of(g, swap[1]) != (0, 2, 1) or not (joined := g.made_by(swap[1].inputs[0], Regroup)):
        return None
    source, shape = joined[1].inputs[0], g.fact(node.outputs[0]).shape
    if len(shape) < 4 or shape[-2:] != g.fact(node.inputs[0]).shape[1:] or product(shape) != g.fact(source).size:
        return None
    order = (*range(len(shape) - 2), len(shape) - 1, len(shape) - 2)
    if not (regroup := regrouping(g.fact(source).shape, tuple(shape[axis] for axis in order))):
        return None
    return g.add(Transpose(), g.add(regroup, source), int32(*order))


def sink(g: Rewriter, node: Node) -> Tensor | None:
    """op(transpose(x)) becomes transpose(op(x))."""
    op, inner = node.op, node.op.inner
    count = op.elementwise_inputs(len(node.inputs))
    if not count and isinstance(inner, Concat | Softmax | PadFusion | ReduceFusion):
        count = (
            0 if isinstance(op, Quantized) and op.has_channels else len(node.inputs) if isinstance(inner, Concat) else 1
        )
    if not (data := node.inputs[:count]):
        return None
    lead = max(data, key=lambda tensor: (perm_of(g, g.producer(tensor)) is not None, _long_axes(g, tensor)))
    if not (perm := perm_of(g, g.producer(lead))) or max(g.fact(tensor).rank for tensor in data) > len(perm):
        return None
    others = node.inputs[len(data) :]
    if any(not tensor.is_constant for tensor in others) or not (sources := _untransposed(g, data, lead, perm)):
        raise Declined("the transpose before it stays: its other inputs are computed, in another order of axes")
    if isinstance(inner, ReduceFusion):
        return None if inner.reduce_to_end or op is not inner else _sink_reduction(g, inner, sources[0], others, perm)
    if isinstance(inner, PadFusion):
        y = g.add(op, *sources, g.fact(others[0]).array().reshape(-1, 2)[np.argsort(perm)], *others[1:])
    elif isinstance(inner, Softmax):
        y = g.add(op.with_inner(Softmax((perm[inner.axis[0]],))), *sources)
    else:
        y = g.add(op.with_inner(Concat(perm[inner.axis])) if isinstance(inner, Concat) else op, *sources, *others)
    return g.add(Transpose(), y, int32(*perm))


def sink_squeeze(g: Rewriter, node: Node) -> Tensor | None:
    """op(squeeze(transpose(x))) becomes squeeze(op(transpose(x))). Converters write 1-D convolutions that way."""
    data = node.inputs[: node.op.elementwise_inputs(len(node.inputs))]
    rank = g.fact(node.outputs[0]).rank
    for tensor in data:
        if (axis := _squeezed_axis(g, tensor)) is not None and g.fact(tensor).rank == rank:
            shapes = [g.fact(operand).shape for operand in data]
            if all(len(shape) in (0, rank) for shape in shapes):
                operands = [g.add(Unsqueeze((axis,)), t) if shape else t for t, shape in zip(data, shapes, strict=True)]
                return g.add(Squeeze((axis,)), g.add(node.op, *operands, *node.inputs[len(data) :]))
    return None


def _squeezed_axis(g: Rewriter, tensor: Tensor) -> int | None:
    """The one axis that a reshape dropped from the result of a transpose."""
    if not (reshape := g.made_by(tensor, Regroup, uses=None)) or not perm_of(g, g.producer(reshape[1].inputs[0])):
        return None
    before, after = g.fact(reshape[1].inputs[0]).shape, g.fact(tensor).shape
    axes = (axis for axis, size in enumerate(before) if size == 1 and with_dim(before, axis) == after)
    return max(axes, default=None)


def _long_axes(g: Rewriter, tensor: Tensor) -> int:
    return sum(dim != 1 for dim in g.fact(tensor).shape)


def _is_slight(g: Rewriter, tensor: Tensor, lead: Tensor, perm: _Perm) -> bool:
    """Whether it is far smaller than `lead`, or smaller and in the same order either way, as a sequence's mask is."""
    shape, fewer = g.fact(tensor).shape, _long_axes(g, lead) - _long_axes(g, tensor)
    places = [place for place, size in zip(perm[len(perm) - len(shape) :], shape, strict=True) if size != 1]
    return fewer > 1 or (fewer == 1 and places == sorted(places))


def _untransposed(g: Rewriter, data: Sequence[Tensor], lead: Tensor, perm: _Perm) -> list[Tensor] | None:
    """Each tensor as it would be before the transpose, if that costs next to nothing."""
    sources = []
    for tensor in data:
        producer, missing = g.producer(tensor), len(perm) - g.fact(tensor).rank
        if producer and perm_of(g, producer) == perm:
            sources.append(producer.inputs[0])
        elif tensor.is_constant or _is_slight(g, tensor, lead, perm):
            padded = g.add(Unsqueeze(tuple(range(missing))), tensor) if missing else tensor
            sources.append(g.add(Transpose(), padded, int32(*np.argsort(perm))))
        else:
            return None
    return sources


def _sink_reduction(g: Rewriter, op: ReduceFusion, x: Tensor, given: Sequence[Tensor], perm: _Perm) -> Tensor:
    axes = op.reduced_axes(g.fact(given[0]).ints() if given and g.fact(given[0]).size else (), len(perm))
    reduced = g.add(ReduceFusion(keep_dims=True, mode=op.mode), x, int32(*(perm[axis] for axis in axes)))
    y = g.add(Transpose(), reduced, int32(*perm))
    return y if op.keep_dims else g.add(Squeeze(axes), y)
