"""Rules that keep data from deciding shapes, or put that off, so that more nodes run without a graph break."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from dotms._ir.dims import Dim, Shape, Undetermined, named
from dotms._ir.dtypes import FLOAT32, INT32, code_of
from dotms._ir.facts import Fact
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ops.array.gather import Gather
from dotms._ops.array.joining import Concat, Stack
from dotms._ops.array.masking import NonZero, Where
from dotms._ops.array.reshape import Reshape, Unsqueeze
from dotms._ops.array.slicing import SliceFusion
from dotms._ops.array.strided_slice import StridedSlice
from dotms._ops.array.transpose import Transpose
from dotms._ops.detection.boxes import NonMaxSuppression
from dotms._ops.fused import Overwrite, Padded, Window
from dotms._ops.math.cast import Cast
from dotms._ops.math.ranges import Range
from dotms._ops.math.unary import Clip
from dotms._simplify.rewriter import Declined, Rewriter, int32

_DEEPEST = 4  # Nodes between a slice and the data that its bounds come from.
_MOST_PARTS = 6
_LARGEST_INT32 = 2**31 - 1


def pad_rows(g: Rewriter, node: Node) -> Tensor | None:
    """Find rows in a kernel of fixed size, and cut them to their number afterwards."""
    op, inputs = node.op, node.inputs
    if isinstance(op, NonZero | Where) and len(inputs) == 1 and g.fact(inputs[0]).rank:
        rows = _found_rows(g, Padded(NonZero()), inputs)
        return rows if isinstance(op, Where) else g.add(Transpose(), rows, int32(1, 0))
    if not isinstance(op, NonMaxSuppression) or len(inputs) < 3 or g.fact(inputs[2]).size != 1:
        return None
    most = min(max(g.fact(inputs[2]).ints()[0], 0), _LARGEST_INT32) if inputs[2].is_constant else _LARGEST_INT32
    settings = [g.constants.tensor(int32(most)) if inputs[2].is_constant else inputs[2], *inputs[3:]]
    if g.fact(inputs[0]).rank == 3:
        return _found_rows(g, Padded(op, most), [*inputs[:2], *settings])
    batched = [g.add(Unsqueeze(axes), tensor) for axes, tensor in zip([(0,), (0, 1)], inputs, strict=False)]
    return g.add(Gather(), _found_rows(g, Padded(op, most), [*batched, *settings]), np.array(2, INT32), int32(1))


def _found_rows(g: Rewriter, op: Padded, inputs: Sequence[Tensor]) -> Tensor:
    rows, count = g.add_many(op, inputs, 2)
    return g.add(SliceFusion((0,)), rows, int32(0), count)


def count_in_integers(g: Rewriter, node: Node) -> Tensor | None:
    """A float range up to a size is an integer range, whose length a template can follow."""
    if not isinstance(node.op, Range) or list(map(g.scalar, node.inputs)) != [0, None, 1]:
        return None
    if not (cast := g.made_by(node.inputs[1], Cast, uses=None)) or g.fact(cast[1].inputs[0]).dtype != INT32:
        return None
    limit = g.add(Cast(), g.add(Clip(max=2.0**31 - 128), node.inputs[1]), int32(code_of(INT32)))
    return g.add(Cast(), g.add(Range(), int32(0), limit, int32(1)), int32(code_of(FLOAT32)))


def _elements(g: Rewriter, tensor: Tensor, depth: int = _DEEPEST) -> Shape:
    """Those of a small int32 tensor, as polynomials over the elements of the data that it is computed from."""
    fact, node = g.fact(tensor), g.producer(tensor)
    if fact.dtype != INT32:
        raise Undetermined
    if fact.value is not None:
        return fact.ints()
    if depth and node and len(node.outputs) == 1 and len(node.inputs) <= _MOST_PARTS and fact.dims():
        with suppress(Undetermined):
            dims = [np.array(_elements(g, t, depth - 1), object).reshape(g.fact(t).sizes) for t in node.inputs]
            made: Any = node.op.run_on_dims(*(Fact.of_dims(INT32, array) for array in dims))
            if made is not None:
                return tuple(np.asarray(made[0] if type(made) is tuple else made, object).flat)
    # The mark says that it may be negative.
    return tuple(named(f"?{id(tensor)}_{index}") for index in range(len(fact.dims())))


def _element(g: Rewriter, tensor: Tensor, index: int) -> Tensor:
    """Taken before a concatenation where it can be, so that the concatenation can go."""
    if (joined := g.producer(tensor)) and isinstance(joined.op, Concat | Stack) and g.fact(tensor).rank == 1:
        for part in joined.inputs:
            if index < (size := int(g.fact(part).size)):
                return _element(g, part, index)
            index -= size
    return g.add(Gather(), g.add(Reshape(), tensor, int32(-1)), int32(index), int32(0))


def slide_window(g: Rewriter, node: Node) -> Tensor | None:
    """A slice of a fixed size at a start that is data, such as a loop's counter."""
    op = node.op
    if not isinstance(op, SliceFusion | StridedSlice) or not g.fact(node.inputs[1]).is_bare:
        return None
    x, begin, *others = node.inputs
    starts = _elements(g, begin)
    moving = [index for index, start in enumerate(starts) if not isinstance(start, int)]
    fixed = int32(*(start if isinstance(start, int) else 0 for start in starts))
    if isinstance(op, SliceFusion):
        sizes = g.fact(others[0]).ints()
        if min((sizes[index] for index in moving), default=0) < 1:
            return None
        for index in moving:
            x = g.add(
                Window((op.axes[index] if op.axes else index) % g.fact(x).rank, sizes[index]),
                x,
                _element(g, begin, index),
            )
        return g.add(op, x, fixed, *others)
    picks = all((op.shrink_axis_mask & ~op.begin_mask) >> index & 1 for index in moving)
    if not moving or not picks or op.ellipsis_mask or op.new_axis_mask or len(others) > 2:
        return None
    ends = [1 if index in moving else int(end) for index, end in enumerate(_elements(g, others[0]))]
    for index in moving:
        x = g.add(Window(index, 1, wraps=True), x, _element(g, begin, index))
    return g.add(op, x, fixed, int32(*ends), *others[1:])


def overwrite(g: Rewriter, node: Node) -> Tensor | None:
    """`concat(x[:i], part, x[i + len(part):])`, which is how TensorFlow Lite writes to a slot of a list."""
    if not isinstance(node.op, Concat) or len(node.inputs) != 3:
        return None
    head, part, tail = g.producer(node.inputs[0]), node.inputs[1], g.producer(node.inputs[2])
    rank = g.fact(part).rank
    plain = (SliceFusion(), SliceFusion(tuple(range(rank))))
    if not (head and tail and head.op in plain and tail.op in plain and head.inputs[0] is tail.inputs[0]):
        return None
    axis = node.op.axis % rank
    if not g.fact(head.inputs[2]).is_bare or len(sizes := _elements(g, head.inputs[2])) != rank:
        return None

    def only(value: Dim, filler: int) -> Shape:
        return tuple(value if other == axis else filler for other in range(rank))

    start, length = sizes[axis], g.fact(part).shape[axis]
    bounds = [_elements(g, tensor) for tensor in (*head.inputs[1:], *tail.inputs[1:])]
    if bounds != [only(0, 0), only(start, -1), only(start + length, 0), only(-1, -1)] or not isinstance(length, int):
        raise Declined("not a write in place: its first and last parts are not all that lies around the middle one")
    return g.add(Overwrite(axis), head.inputs[0], part, _element(g, head.inputs[2], axis))
