"""Evenly spaced numbers."""

import numpy as np

from dotms._errors import LimitError
from dotms._ir.dims import Dim, ceil_divide, differ, is_negative, maximum, unknown
from dotms._ir.dtypes import FLOAT32, FLOAT64, INT32, INT64, Array, DType
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Operator
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import FLOATS, INTEGERS, NUMBERS, require, require_kind, same_dim, same_dtype


@operator()
class Range(Operator):
    """From `start` to just before `limit`. These are three inputs or, beside one unused input, the attributes."""

    d_type: int = 0
    start: int = 0
    limit: int = 0
    delta: int = 1

    value_inputs = (0, 1, 2)

    def infer(self, *inputs: Fact) -> Fact:
        require(len(inputs) in (1, 3), f"it takes 1 or 3 inputs, but has {len(inputs)}")
        if len(inputs) == 1:
            inputs = tuple(Fact(INT32, (), bound) for bound in self.attribute_bounds())
        require(not any(differ(fact.size, 1) for fact in inputs), "start, limit and delta must be scalars")
        dtype = _element_type(*inputs)
        length: Dim
        if all(fact.symbols is None and fact.value is not None for fact in inputs):
            (length,) = _lengths(*(fact.array() for fact in inputs))
        elif dtype.kind in INTEGERS and all(fact.is_static for fact in inputs):
            length = _integer_length(*(fact.dims()[0] for fact in inputs))
        else:
            length = unknown()
        return Fact(dtype, (length,))

    def run(self, *inputs: Array) -> Array:
        start, limit, delta = inputs if len(inputs) == 3 else self.attribute_bounds()
        (length,) = _lengths(start, limit, delta)
        return _advance(start.ravel(), delta.ravel(), np.arange(length))

    def attribute_bounds(self) -> list[Array]:
        bounds = (self.start, self.limit, self.delta)
        require(all(-(2**31) <= bound < 2**31 for bound in bounds), "start, limit and delta must fit int32")
        return [np.array(bound, INT32) for bound in bounds]


@populates("v0", "Range", Range)
def _v0_range(source: Source) -> Operator | Recipe:
    op = source.build(Range)
    return op if len(source.inputs) == 3 else Recipe(op, op.attribute_bounds())


@operator()
class RaggedRange(Operator):
    """One range per row: the offsets at which rows start and end, and all their elements."""

    value_inputs = (0, 1, 2)

    def infer(self, starts: Fact, limits: Fact, deltas: Fact) -> tuple[Fact, Fact]:
        bounds = (starts, limits, deltas)
        require(all(fact.rank <= 1 for fact in bounds), "starts, limits and deltas must be scalars or vectors")
        dtype = _element_type(*bounds)
        rows, *others = [fact.shape[0] for fact in bounds if fact.rank] or [1]
        for other in others:
            rows = same_dim(rows, other, "the lengths of starts, limits and deltas")
        total = unknown()
        if all(fact.value is not None for fact in bounds):
            total = sum(_lengths(*(fact.array() for fact in bounds)))
            if total > np.iinfo(INT32).max:
                raise LimitError(f"int32 row splits cannot count its {total:,} elements")
        return Fact(INT32, (rows + 1,)), Fact(dtype, (total,))

    def run(self, starts: Array, limits: Array, deltas: Array) -> tuple[Array, Array]:
        starts, limits, deltas = np.broadcast_arrays(*np.atleast_1d(starts, limits, deltas))
        lengths = _lengths(starts, limits, deltas)
        splits = np.cumsum([0, *lengths], dtype=INT32)
        rows = np.repeat(np.arange(len(lengths)), lengths)
        return splits, _advance(starts[rows], deltas[rows], np.arange(len(rows)) - splits[rows])


@operator()
class LinSpace(Operator):
    """`count` numbers from `start` to `stop`, both included."""

    value_inputs = (2,)

    def infer(self, start: Fact, stop: Fact, count: Fact) -> Fact:
        require_kind(start, FLOATS, "start")
        require_kind(count, INTEGERS, "the count")
        require(not differ(start.size, 1) and not differ(stop.size, 1), "start and stop must be scalars")
        length = count.dim("the count")
        require(not is_negative(length), f"the count must not be negative, but is {length}")
        return Fact(same_dtype(start, stop), (length,))

    def run(self, start: Array, stop: Array, count: Array) -> Array:
        spaced: Array = np.linspace(start.item(), stop.item(), ints(count)[0], dtype=start.dtype)
        return spaced


def _element_type(start: Fact, limit: Fact, delta: Fact) -> DType:
    require_kind(start, NUMBERS, "the start")
    for fact in (limit, delta):
        require_kind(fact, FLOATS if start.dtype.kind == "f" else INTEGERS, "like the start, the limit and delta")
    return start.dtype


def _integer_length(start: Dim, limit: Dim, delta: Dim) -> Dim:
    require(delta != 0, "delta must not be 0")
    if not isinstance(delta, int):
        return unknown()
    return maximum(ceil_divide(limit - start, delta) if delta > 0 else ceil_divide(start - limit, -delta), 0)


def _lengths(starts: Array, limits: Array, deltas: Array) -> list[int]:
    """How many elements each range has."""
    require(deltas.all(), "delta must not be 0")
    if starts.dtype.kind == "f":
        # In the inputs' own precision: float64 would count four steps of 0.1 below a float32 0.3.
        with np.errstate(all="ignore"):
            steps = np.ceil(np.subtract(limits, starts, dtype=np.promote_types(starts.dtype, FLOAT32)) / deltas)
        require(np.isfinite(steps).all(), "the range has no finite length")
    else:
        require((limits.astype(starts.dtype) == limits).all(), f"the limit must fit {starts.dtype}, like the start")
        steps = -((starts.ravel().astype(object) - limits.ravel().astype(object)) // deltas.ravel().astype(object))
    return [max(int(step), 0) for step in steps.flat]


def _advance(starts: Array, deltas: Array, steps: Array) -> Array:
    """Multiplying, rather than adding repeatedly, keeps rounding errors from piling up."""
    wide = FLOAT64 if starts.dtype.kind == "f" else INT64
    reached: Array = starts.astype(wide) + steps * deltas.astype(wide)
    return reached.astype(starts.dtype)
