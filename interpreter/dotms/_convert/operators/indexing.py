"""Gathering, scattering and selecting."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dotms._convert import flow
from dotms._convert.emitter import Emitter, Value, product
from dotms._convert.operators.reductions import top_k
from dotms._convert.operators.registry import translates
from dotms._ir.dtypes import BOOL, FLOAT64, INT32

_COMBINING: dict[str, Callable[[Value, Value], Value]] = {
    "mul": operator.mul,
    "max": Value.at_least,
    "min": Value.at_most,
}


@translates("Gather")
def gather(g: Emitter, x: Value, indices: Value, *, axis: int) -> Value:
    """An index out of range gives zeros, where onnxruntime stops."""
    return x.take(indices, axis)


@translates("GatherElements")
def gather_elements(g: Emitter, x: Value, indices: Value, *, axis: int) -> Any:
    return g.GatherD(x, [x.axis(axis)], _wrapped(indices, g.value(x.size(axis))))


@translates("GatherND")
def gather_nd(g: Emitter, x: Value, indices: Value, *, batch_dims: int = 0) -> Any:
    rows, depth = _wrapped(indices, g.vector(*x.sizes()[batch_dims:][: indices.length(-1)])), indices.rank - 1
    zeros = rows.slice(-1, 0, 1) * 0 if batch_dims else rows
    batches = [zeros + g.range(x.size(axis)).along(axis, depth + 1) for axis in range(batch_dims)]
    return g.GatherNd(x, g.concat([*batches, rows], -1))


def _wrapped(indices: Value, sizes: Value) -> Value:
    """The official runtime takes no negative index here."""
    return indices + (indices < 0).cast(INT32) * sizes


@translates("ScatterND")
def scatter_nd(g: Emitter, x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Any:
    depth = indices.length(-1)
    rows = _wrapped(indices, g.vector(*x.sizes()[:depth])).reshape(-1, depth)
    updates = updates.reshape(rows.size(0), *x.sizes()[depth:])
    if reduction in ("none", "add"):
        return (g.TensorScatterAdd if reduction == "add" else g.ScatterNdUpdate)(x, rows, updates)
    if reduction == "mean":  # Of the updates and the old element.
        wide = x.dtype if x.dtype.kind == "f" else FLOAT64
        total = g.TensorScatterAdd(x.cast(wide), rows, updates.cast(wide))
        mean = total / g.TensorScatterAdd(g.full(x.sizes(), 1, wide), rows, g.full(updates.sizes(), 1, wide))
        return mean if x.dtype == wide else g.Floor(mean).cast(x.dtype)

    def combine(index: Value, state: Sequence[Value]) -> list[Value]:
        row, update = rows.take(index.reshape(1)), updates.take(index.reshape(1))
        return [g.ScatterNdUpdate(*state, row, _COMBINING[reduction](g.GatherNd(*state, row), update))]

    return flow.scan(g, rows.size(0), [x], 0, combine)[0]


@translates("ScatterElements", "Scatter")
def scatter_elements(
    g: Emitter, x: Value, indices: Value, updates: Value, *, axis: int, reduction: str = "none"
) -> Any:
    own = (indices * 0 + g.range(indices.size(other)).along(other, x.rank) for other in range(x.rank))
    coordinates = [indices if other == x.axis(axis) else places for other, places in enumerate(own)]
    return scatter_nd(g, x, g.stack(coordinates, -1), updates, reduction=reduction)


@translates("TensorScatter")
def tensor_scatter(g: Emitter, cache: Value, update: Value, starts: Any = None, *, axis: int, mode: str) -> Any:
    starts = g.full([cache.size(0)], 0, INT32) if starts is None else starts
    places = starts.unsqueeze(1) + g.range(update.size(axis))
    places = {"linear": places, "circular": places % cache.size(axis)}[mode]
    rows = g.stack([places * 0 + g.range(cache.size(0)).unsqueeze(1), places], 2)
    return scatter_nd(g, cache.move_axis(axis, 1), rows, update.move_axis(axis, 1)).move_axis(1, axis)


@translates("Unique")
def unique(g: Emitter, x: Value, *, sorted: int, axis: int | None = None) -> Any:
    """Along an axis, it compares every slice with every other."""
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    keys, groups = g.Unique(x if x.rank == 1 else _row_ranks(g, x.move_axis(axis, 0)), outputs=2)
    count = g.concat([groups + 1, g.vector(0)], 0).reduce("Max", 0)  # The official runtime never shortens `keys`.
    rows, positions, zeros = groups.unsqueeze(1), g.range(groups.size(0)), g.full([count], 0, INT32)
    # The last write stays. The official ScatterNdUpdate writes over its input, so it must not get `zeros`.
    firsts = g.ScatterNdUpdate(g.full([count], -1, INT32), rows.flip(0), positions.flip(0))
    counts = g.TensorScatterAdd(zeros, rows, groups * 0 + 1)
    if sorted:
        order = top_k(g, keys.slice(0, 0, count), count, axis=0, largest=0)[1]
        places = g.TensorScatterAdd(zeros, order.unsqueeze(1), g.range(count))
        firsts, groups, counts = firsts.take(order), places.take(groups), counts.take(order)
    return x.take(firsts, axis), firsts, groups, counts


def _row_ranks(g: Emitter, x: Value) -> Value:
    """For each row, how many come before it in a dictionary's order."""
    rows = x.reshape(x.size(0), product(x.sizes()[1:]))
    signs = (rows.unsqueeze(1) > rows).cast(INT32) - (rows.unsqueeze(1) < rows).cast(INT32)
    deciding = g.ArgMaxFusion(g.Abs(signs), axis=2, top_k=1, keep_dims=True)
    made: Value = g.GatherD(signs, [2], deciding).at_least(0).reduce("Sum", 1, 2, keeps=False)
    return made


@translates("OneHot")
def one_hot(g: Emitter, indices: Value, depth: Value, values: Value, *, axis: int, opset: int) -> Value:
    count, indices = depth.cast(INT32).reshape(), indices.cast(INT32)
    places = (_wrapped(indices, count) if opset >= 11 else indices).unsqueeze(axis)
    is_on = places.equals(g.range(count).along(places.axis(axis), places.rank))
    return values.take(is_on.cast(INT32))


@translates("NonZero")
def non_zero(g: Emitter, x: Value) -> Any:
    return g.Where((x if x.rank else x.reshape(1)).cast(BOOL)).transpose(1, 0)


@translates("Compress")
def compress(g: Emitter, x: Value, condition: Value, *, axis: int | None = None) -> Value:
    return (x.reshape(-1) if axis is None else x).take(g.Where(condition).squeeze(1), axis or 0)


@translates("NonMaxSuppression")
def non_max_suppression(
    g: Emitter, boxes: Value, scores: Value, most: Any = None, overlap: Any = None, threshold: Any = None, *,
    center_point_box: int,
) -> Any:  # fmt: skip
    if center_point_box:  # The official runtime misreads centres.
        centres, sizes = boxes.split(2, [2, 2])
        halves = sizes.at_least(0) * 0.5
        boxes = g.concat([centres - halves, centres + halves], 2)
    defaults = zip((most, overlap, threshold), (0, 0.0, -np.inf), strict=True)
    return g.NonMaxSuppression(
        boxes, scores, *(g.value(default if x is None else x).reshape(1) for x, default in defaults)
    )
