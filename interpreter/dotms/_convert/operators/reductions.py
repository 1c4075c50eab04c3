"""Reducing, ranking and scanning along axes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dotms._convert import flow
from dotms._convert.emitter import Emitter, Value, product
from dotms._convert.operators.arrays import marks
from dotms._convert.operators.registry import translates
from dotms._ir.dtypes import BOOL, FLOAT64, INT32

_Reducer = Callable[[str, Value], Value]


def _log_sum_exp(g: Emitter, x: Value, reduce: _Reducer, keeping: _Reducer) -> Any:
    peak = keeping("Max", x).clip(np.finfo(x.dtype).min, np.finfo(x.dtype).max)
    return g.Log(reduce("Sum", g.ExpFusion(x - peak))) + reduce("Max", peak)


# The format's own sums of squares and of sizes overwrite their input in the official runtime.
_REDUCTIONS: dict[str, Callable[[Emitter, Value, _Reducer, _Reducer], Value]] = {
    "Sum": lambda g, x, reduce, _: reduce("Sum", x),
    "Mean": lambda g, x, reduce, _: reduce("Mean", x),
    "Prod": lambda g, x, reduce, _: reduce("Prod", x),
    "Max": lambda g, x, reduce, _: reduce("Max", x),
    "Min": lambda g, x, reduce, _: reduce("Min", x),
    "L1": lambda g, x, reduce, _: reduce("Sum", g.Abs(x)),
    "L2": lambda g, x, reduce, _: g.Sqrt(reduce("Sum", x * x)),
    "SumSquare": lambda g, x, reduce, _: reduce("Sum", x * x),
    "LogSum": lambda g, x, reduce, _: g.Log(reduce("Sum", x)),
    "LogSumExp": _log_sum_exp,
}


def _reduce(
    kind: str, g: Emitter, x: Value, axes: Any = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Value:
    axes = g.value(() if axes is None else axes).reshape(-1)
    if not axes.length() and not noop_with_empty_axes:
        axes = g.vector(*range(x.rank))

    def reduce(keeps: bool, mode: str, terms: Value) -> Any:
        if axes.is_constant or not axes.length():
            return terms.reduce(mode, *(g.ints(axes) if axes.length() else ()), keeps=keeps)
        return g.ReduceFusion(terms, axes, mode=f"Reduce{mode}", keep_dims=keeps)

    if not axes.is_constant and axes.length() and not keepdims:  # So that the rank is known.
        if axes.length() == x.rank:
            return _reduce(kind, g, x, axes, keepdims=1).reshape()
        is_kept = 1 - marks(g, axes, x.rank).reduce("Sum", 0, keeps=False)
        order = g.TopKFusion(is_kept, [x.rank - axes.length()], axis=-1, outputs=2)[1]
        made: Value = g.Reshape(_reduce(kind, g, x, axes, keepdims=1), g.Shape(x).take(order))
        return made
    needs_floats = x.dtype.kind != "f" and kind in ("L2", "LogSum", "LogSumExp")
    terms = x.cast(FLOAT64 if needs_floats else INT32 if x.dtype == BOOL else x.dtype)
    y = _REDUCTIONS[kind](g, terms, functools.partial(reduce, bool(keepdims)), functools.partial(reduce, True))
    return y > 0 if x.dtype == BOOL and kind == "Max" else y.cast(x.dtype)


for _kind in _REDUCTIONS:
    translates(f"Reduce{_kind}")(functools.partial(_reduce, _kind))


def _arg(name: str, g: Emitter, x: Value, *, axis: int, keepdims: int, select_last_index: int = 0) -> Any:
    found = getattr(g, name)(x.flip(axis) if select_last_index else x, axis=x.axis(axis), top_k=1, keep_dims=True)
    found = x.size(axis) - 1 - found if select_last_index else found
    return found if keepdims else found.squeeze(axis)


translates("ArgMax")(functools.partial(_arg, "ArgMaxFusion"))
translates("ArgMin")(functools.partial(_arg, "ArgMinFusion"))


@translates("TopK")
def top_k(g: Emitter, x: Value, k: Any, *, axis: int, largest: int = 1, sorted: int = 1) -> Any:
    def ranked(values: Value) -> Value:  # The format takes only the largest. For integers, this never overflows.
        return values if largest else -values if x.dtype.kind == "f" else np.array(-1).astype(x.dtype) - values

    values, indices = g.TopKFusion(ranked(x.move_axis(axis, -1)), g.value(k).reshape(1), axis=-1, largest=1, outputs=2)
    return ranked(values).move_axis(-1, axis), indices.move_axis(-1, axis)


@translates("CumSum")
def cumulative_sum(g: Emitter, x: Value, axis: Value, *, exclusive: int, reverse: int) -> Any:
    return g.CumSum(x, (axis.reshape(1) + x.rank) % x.rank, exclusive=exclusive, reverse=reverse)


@translates("CumProd")
def cumulative_product(g: Emitter, x: Value, axis: Value, *, exclusive: int, reverse: int) -> Value:
    def along(place: int) -> Value:
        y = _running_products(g, x.flip(place) if reverse else x, place, exclusive)
        return y.flip(place) if reverse else y

    return flow.choose(g, (axis + x.rank) % x.rank, range(x.rank), along)


def _running_products(g: Emitter, x: Value, axis: int, exclusive: int) -> Value:
    """Each step doubles the number of factors that an element holds."""
    size = x.size(axis)
    positions = g.range(size)

    def shifted(y: Value, distance: Any) -> Value:
        is_inside = (positions >= distance).along(axis, y.rank)
        return g.where(is_inside, y.take((positions - distance).at_least(0), axis), 1)

    def step(state: Sequence[Value]) -> Sequence[Value]:
        distance, y = state
        return [distance * 2, y * shifted(y, distance)]

    state: Sequence[Value] = [g.value([1]), shifted(x, 1) if exclusive else x]
    if not isinstance(size, int):
        return flow.loop(g, state, lambda values: values[0] < size, step)[1]
    for _ in range((size - 1).bit_length()):
        state = step(state)
    return state[1]


def _along_one_axis(
    function: Callable[[Emitter, Value, int], Value], g: Emitter, x: Value, *, axis: int, opset: int
) -> Any:
    """Before opset 13, all the axes from `axis` on count as one."""
    if opset >= 13 or all(size == 1 for size in x.shape[x.axis(axis) + 1 :]):
        return function(g, x, x.axis(axis))
    return g.Reshape(function(g, x.reshape(product(x.sizes()[:axis]), product(x.sizes()[axis:])), 1), g.Shape(x))


def _hardmax(g: Emitter, x: Value, axis: int) -> Any:
    best = _arg("ArgMaxFusion", g, x, axis=axis, keepdims=1)
    return best.equals(g.range(x.size(axis)).along(axis, x.rank)).cast(x.dtype)


translates("Softmax")(functools.partial(_along_one_axis, lambda g, x, axis: g.Softmax(x, axis=[axis])))
translates("LogSoftmax")(functools.partial(_along_one_axis, lambda g, x, axis: g.LogSoftmax(x, axis=axis)))
translates("Hardmax")(functools.partial(_along_one_axis, _hardmax))
