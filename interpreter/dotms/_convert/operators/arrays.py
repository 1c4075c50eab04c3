"""Constants, shapes, and operators that only move elements."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from dotms._convert.emitter import END, Emitter, Size, Value, larger, product
from dotms._convert.operators.registry import translates
from dotms._convert.source import stored_dtype
from dotms._errors import UnsupportedError
from dotms._ir.dtypes import BOOL, FLOAT32, INT32, STRING
from dotms._ir.facts import Fact


@translates("Constant")
def constant(
    g: Emitter, *, value: Any = None, sparse_value: Any = None, value_float: Any = None, value_floats: Any = None,
    value_int: Any = None, value_ints: Any = None, value_string: Any = None, value_strings: Any = None,
) -> Any:  # fmt: skip
    if value is not None or sparse_value is not None:
        return sparse_value if value is None else value
    if value_float is not None or value_floats is not None:
        return g.value(value_floats if value_float is None else value_float, FLOAT32)
    if value_string is not None or value_strings is not None:
        return np.array(
            value_string.encode() if value_strings is None else list(map(str.encode, value_strings)), STRING
        )
    return np.array(value_ints if value_int is None else value_int, np.int64)


@translates("Identity")
def identity(g: Emitter, x: Any) -> Any:
    return x


@translates("Dropout")
def dropout(g: Emitter, x: Value, ratio: Any = 0, training: Value | None = None, *, seed: int = 0, outputs: int) -> Any:
    """Not in training mode."""
    is_off = any(isinstance(each, Value) and each.is_constant and not each.array.any() for each in (ratio, training))
    if training is not None and not is_off:
        raise UnsupportedError("it may be in training mode; export the model for inference")
    return (x, g.full(x.sizes(), True, BOOL)) if outputs > 1 else x


@translates("Shape")
def shape(g: Emitter, x: Value, *, start: int = 0, end: int | None = None) -> Any:
    return g.Shape(x) if (start, end) == (0, None) else g.vector(*x.sizes()[start:end])


@translates("Size")
def size(g: Emitter, x: Value) -> Value:
    return g.value(product(x.sizes())).reshape()


@translates("ConstantOfShape")
def constant_of_shape(g: Emitter, shape: Value, *, value: Value | None = None) -> Value:
    return (g.value(0.0) if value is None else value.reshape()).expand(shape)


@translates("Range")
def range_(g: Emitter, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Any:
    return g.Range(start, limit, delta)


@translates("EyeLike")
def eye_like(g: Emitter, x: Value, *, k: int, dtype: int | None = None) -> Value:
    ones = (g.range(x.size(0)) + k).unsqueeze(1).equals(g.range(x.size(1)))
    return ones.cast(x.dtype if dtype is None else stored_dtype(dtype))


@translates("RandomNormal", "RandomNormalLike")
def random_normal(
    g: Emitter,
    like: Value | None = None,
    *,
    mean: float,
    scale: float,
    shape: Any = (),
    dtype: Any = None,
    seed: float = 0,
) -> Any:
    """The numbers are not those that onnxruntime draws."""
    like = g.full(shape, 0, FLOAT32) if like is None else like
    drawn = g.RandomNormal(like.cast(FLOAT32), seed=seed, mean=mean, scale=scale)
    return drawn.cast(like.dtype if dtype is None else stored_dtype(dtype))


@translates("RandomUniform", "RandomUniformLike")
def random_uniform(
    g: Emitter,
    like: Value | None = None,
    *,
    low: float,
    high: float,
    shape: Any = (),
    dtype: Any = None,
    seed: float = 0,
) -> Any:
    """The numbers are not those that onnxruntime draws."""
    drawn = g.UniformReal(g.vector(*shape) if like is None else g.Shape(like), seed=int(seed), seed2=int(seed))
    return (drawn * (high - low) + low).cast(like.dtype if like is not None and dtype is None else stored_dtype(dtype))


@translates("Reshape")
def reshape(g: Emitter, x: Value, shape: Value, *, allowzero: int = 0) -> Any:
    # The format takes a 0 as it stands just when the tensor is empty, and otherwise copies the size.
    if not allowzero and isinstance(x.known, Fact) and shape.is_constant and not shape.array.all():
        sizes = [x.size(axis) if size == 0 else size for axis, size in enumerate(g.ints(shape))]
        return x.reshape(*sizes)
    if not allowzero and isinstance(x.known, Fact) and 0 in x.shape and not shape.is_constant:
        own = g.vector(*[*x.sizes(), *[0] * shape.length()][: shape.length()])
        shape = g.where(shape.equals(0), own, shape)
    return g.Reshape(x, shape)


@translates("Flatten")
def flatten(g: Emitter, x: Value, *, axis: int) -> Value:
    return x.reshape(product(x.sizes()[:axis]), product(x.sizes()[axis:]))


@translates("Squeeze")
def squeeze(g: Emitter, x: Value, axes: Any = None) -> Any:
    if axes is None:
        ones = (axis for axis, size in enumerate(x.shape) if size == 1)
        return x.squeeze(*ones) if x.fact.is_static else g.Squeeze(x)
    return g.Squeeze(x, axes) if isinstance(axes, Value) and not axes.is_constant else x.squeeze(*g.ints(axes))


@translates("Unsqueeze")
def unsqueeze(g: Emitter, x: Value, axes: Any) -> Any:
    if not isinstance(axes, Value) or axes.is_constant:
        return x.unsqueeze(*g.ints(axes))
    rank = x.rank + axes.reshape(-1).length()
    is_old = 1 - marks(g, axes, rank).reduce("Sum", 0, keeps=False)
    return g.Reshape(x, g.vector(1, *x.sizes()).take(g.CumSum(is_old, [0]) * is_old))


def marks(g: Emitter, axes: Value, rank: int) -> Value:
    """For each of the axes, a row with a 1 in its place."""
    return ((axes.reshape(-1, 1) + rank) % rank).equals(g.range(rank)).cast(INT32)


def per_axis(g: Emitter, values: Value, axes: Any, defaults: Value) -> Value:
    """The defaults, with the values in the places of their axes."""
    if axes is None:
        return values
    chosen = marks(g, g.value(axes), defaults.length())
    places = (chosen * g.range(values.length()).unsqueeze(1)).reduce("Sum", 0, keeps=False)
    return g.where(chosen.reduce("Sum", 0, keeps=False) > 0, values.take(places), defaults)


@translates("Transpose")
def transpose(g: Emitter, x: Value, *, perm: Sequence[int] | None = None) -> Value:
    if perm is not None and sorted(map(x.axis, perm)) != list(range(x.rank)):  # The format would mend it in silence.
        raise ValueError(f"{perm} is not an order of {x.rank} axes")
    return x.transpose(*(reversed(range(x.rank)) if perm is None else map(x.axis, perm)))


@translates("Expand")
def expand(g: Emitter, x: Value, shape: Value) -> Value:
    return x.expand(shape)


@translates("Tile")
def tile(g: Emitter, x: Value, repeats: Value) -> Any:
    return g.TileFusion(x, repeats, dims=list(range(x.rank))) if x.rank else x


@translates("Concat")
def concat(g: Emitter, *parts: Value, axis: int) -> Value:
    return g.concat([part for part in parts if part.shape[axis] != 0] or parts[:1], axis)


@translates("Split")
def split(
    g: Emitter, x: Value, split: Any = None, *, axis: int, num_outputs: int = 0, declared: int
) -> Sequence[Value]:
    if split is None:
        count = num_outputs or declared
        each = (x.size(axis) + (count - 1)) // count
        sizes = [*[each] * (count - 1), x.size(axis) - each * (count - 1)]
    else:
        sizes = g.value(split).items()
    if len(fixed := [size for size in sizes if isinstance(size, int) and size > 0]) == len(sizes):
        return tuple(x.split(axis, fixed))
    return tuple(x.slice(axis, *bounds) for bounds in itertools.pairwise(itertools.accumulate(sizes, initial=0)))


@translates("Slice")
def slice_(g: Emitter, x: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    starts, ends = (np.clip(each, -END, END).tolist() if isinstance(each, list) else each for each in (starts, ends))
    count = g.value(starts).length()
    axes, steps = range(count) if axes is None else axes, [1] * count if steps is None else steps
    given = list(map(g.value, (starts, ends, axes, steps)))
    if not (given[2].is_constant and given[3].is_constant):
        return g.StridedSlice(x, *given)
    for start, end, axis, step in zip(*(each.items() for each in given[:2]), *map(g.ints, given[2:]), strict=True):
        if step < 0 and x.dtype in (FLOAT32, INT32):  # The official runtime can lose a reversal.
            x, start, end, step = x.flip(axis), _mirrored(start, x.size(axis)), -1 - end, -step
        if g.loop_depth and step > 0 and any(isinstance(each, Value) and each.fact.is_bare for each in (start, end)):
            first, last = (_inside(g.value(each), x.size(axis)) for each in (start, end))
            x = x.take(g.range(last.at_least(first), first, step), axis)  # The official slice keeps its first bounds.
        elif (start, end, step) != (0, END, 1):
            x = x.slice(axis, start, end, step)
    return x


def _inside(bound: Value, size: Size) -> Value:
    return (bound + (bound < 0).cast(INT32) * size).clip(0, size)


def _mirrored(start: Size, size: Size) -> Size:
    """A backward slice that starts before the first element still takes it."""
    if isinstance(start, int) and start >= -1:
        return -1 - start
    return -1 - (start.at_least(-size) if isinstance(start, Value) else larger(-size, start))


@translates("Pad")
def pad(g: Emitter, x: Value, pads: Any, value: Any = None, axes: Value | None = None, *, mode: str) -> Value:
    pads, zeros = g.value(pads), g.vector(*[0] * x.rank)
    before, after = (per_axis(g, half, axes, zeros).items() for half in pads.split(0, [pads.length() // 2] * 2))
    amounts = list(zip(before, after, strict=True))
    is_fixed = all(isinstance(amount, int) for amount in (*before, *after))
    if mode == "constant" or (mode == "reflect" and is_fixed and _reflects_once(x, amounts)):
        filler = 0 if value is None or g.value(value).fact.size == 0 else value
        x = x.pad([(larger(b, 0), larger(a, 0)) for b, a in amounts], filler, mode.upper())
        return _cropped(x, amounts)
    x = _cropped(x, amounts)
    for axis, (b, a) in enumerate(amounts):
        if (b, a) != (0, 0):
            positions = g.range(x.size(axis) + larger(a, 0), -larger(b, 0))
            x = x.take(_sources(positions, g.value(x.size(axis)), mode), axis)
    return x


def _cropped(x: Value, amounts: Sequence[tuple[Size, Size]]) -> Value:
    """By the amounts that are negative."""
    for axis, (before, after) in enumerate(amounts):
        if not (isinstance(before, int) and isinstance(after, int) and min(before, after) >= 0):
            x = x.slice(axis, larger(-before, 0), x.size(axis) - larger(-after, 0))
    return x


def _reflects_once(x: Value, amounts: Sequence[tuple[Any, Any]]) -> bool:
    return all(
        min(pair) >= 0 and not (isinstance(n, int) and max(pair) >= n) for n, pair in zip(x.shape, amounts, strict=True)
    )


def _sources(positions: Value, size: Value, mode: str) -> Value:
    if mode == "edge":
        return positions.clip(0, size - 1)
    if mode == "wrap":
        return positions % size
    period = {"reflect": (2 * size - 2).at_least(1)}[mode]
    return (positions % period).at_most(period - positions % period)


@translates("DepthToSpace")
def depth_to_space(g: Emitter, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    if mode == "CRD":  # The official runtime has only the other order.
        order = g.range(x.size(1)).reshape(-1, blocksize**2).transpose(1, 0).reshape(-1)
        x = x.take(order, 1)
    made: Value = g.DepthToSpace(x.move_axis(1, -1), block_size=blocksize)
    return made.move_axis(-1, 1)


@translates("SpaceToDepth")
def space_to_depth(g: Emitter, x: Value, *, blocksize: int, mode: str = "DCR") -> Any:
    y = g.SpaceToDepth(x.move_axis(1, -1), block_size=blocksize).move_axis(-1, 1)
    return y.take(g.range(y.size(1)).reshape(blocksize**2, -1).transpose(1, 0).reshape(-1), 1) if mode == "CRD" else y


@translates("Trilu")
def trilu(g: Emitter, x: Value, k: Value | None = None, *, upper: int) -> Value:
    rows, columns = g.range(x.size(-2)).unsqueeze(1), g.range(x.size(-1))  # Release 2.0.0 has no Tril.
    edge = rows if k is None else rows + k
    return g.where(columns >= edge if upper else columns <= edge, x, 0)


@translates("ReverseSequence")
def reverse_sequence(g: Emitter, x: Value, lengths: Value, *, batch_axis: int, time_axis: int) -> Any:
    return g.ReverseSequence(x, lengths, seq_dim=time_axis, batch_dim=batch_axis)
