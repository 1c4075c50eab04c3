"""Rules that keep data from deciding shapes."""

import numpy as np
import pytest

import dotms
from dotms._ir.dtypes import code_of

STARTS = [*range(-7, 8), -(2**31), 2**31 - 1]


def outcome(net, feeds):
    try:
        return list(net.run(feeds))
    except dotms.Error as error:
        return type(error), str(error)


def assert_agree_at_every_start(g, y):
    """The start is the first input. Some starts fail, and some give another shape."""
    native, reference = (dotms.Interpreter(g.build(y), backend=backend) for backend in ("native", "numpy"))
    for start in STARTS:
        feeds = [np.full_like(g.feeds[0], start), *g.feeds[1:]]
        np.testing.assert_equal(outcome(native, feeds), outcome(reference, feeds), f"start {start}")


def vector(g, *entries):
    return g.Concat(*([entry] if isinstance(entry, int) else entry for entry in entries), axis=0)


def strided(g, x, i, end=None, strides=(1, 1), **masks):
    return g.StridedSlice(x, vector(g, 1, i), vector(g, end or 3, g.AddFusion(i, 1)), list(strides), **masks)


WINDOWS = {
    "one axis": lambda g, x, i: g.SliceFusion(x, vector(g, 1, i, 0), [2, 2, -1], axes=[0, 1, 2]),
    "two axes": lambda g, x, i: g.SliceFusion(x, vector(g, i, 0, g.SubFusion(i, 1)), [1, -1, 2], axes=[0, 1, 2]),
    "named axes": lambda g, x, i: g.SliceFusion(x, vector(g, i, 1), [2, 3], axes=[-1, 1]),
    "stacked": lambda g, x, i: g.SliceFusion(x, g.Stack(0, g.Reshape(i, []), 0, axis=0), [-1, 3, -1], axes=[0, 1, 2]),
    "shrunk": lambda g, x, i: strided(g, x, i, shrink_axis_mask=2),
    "shrunk backwards": lambda g, x, i: strided(g, x, i, strides=(1, -1), shrink_axis_mask=2),
    "shrunk beside masks": lambda g, x, i: strided(g, x, i, shrink_axis_mask=2, begin_mask=1, end_mask=3),
}
NOT_WINDOWS = {
    "to the end": lambda g, x, i: g.SliceFusion(x, vector(g, 0, i, 0), [-1, -1, -1], axes=[0, 1, 2]),
    "size from data": lambda g, x, i: g.SliceFusion(x, vector(g, 0, i, 0), vector(g, i, 1, 1), axes=[0, 1, 2]),
    "not shrunk": strided,
    "masked start": lambda g, x, i: strided(g, x, i, shrink_axis_mask=2, begin_mask=2),
    "new axis": lambda g, x, i: strided(g, x, i, shrink_axis_mask=2, new_axis_mask=1),
    "ellipsis": lambda g, x, i: strided(g, x, i, shrink_axis_mask=2, ellipsis_mask=1),
    "another end from data": lambda g, x, i: strided(g, x, i, end=i, shrink_axis_mask=2),
    "int64": lambda g, x, i: g.SliceFusion(x, g.Cast(i, 35), [1], axes=[1]),
}


@pytest.mark.parametrize("name", [*WINDOWS, *NOT_WINDOWS])
def test_slices_at_a_start_that_is_data(g, name):
    i, x = g.feed([2]), g.flexible(4, 6, 5)
    y = (WINDOWS | NOT_WINDOWS)[name](g, x, i)
    assert ("Window" in g.simplified(y)) == (name in WINDOWS)
    assert_agree_at_every_start(g, y)


def spliced(g, i, x, part, *, skip=2, first=0, other=None, width=-1):
    """`concat(x[:, :i], part, x[:, i + skip:])`."""
    head = g.SliceFusion(x, [0, first, 0], vector(g, -1, i, width), axes=[0, 1, 2])
    tail = g.SliceFusion(other or x, vector(g, 0, g.AddFusion(i, skip), 0), [-1, -1, width], axes=[0, 1, 2])
    return g.Concat(head, part, tail, axis=-2)


def test_a_splice_becomes_a_write(g):
    y = spliced(g, g.feed([2]), g.flexible(3, 6, 5), g.flexible(3, 2, 5))
    assert "Overwrite" in g.simplified(y)
    g.check(y, ran=["Scatter"], tolerance=0)
    assert_agree_at_every_start(g, y)


def test_a_splice_at_minus_one_keeps_all_before_it(g):
    """As a size, -1 means all."""
    y = spliced(g, g.feed([-1]), g.flexible(3, 6, 5), g.flexible(3, 2, 5))
    _, x, part = g.feeds
    (got,) = dotms.Interpreter(g.build(y), backend="native").run(g.feeds)
    np.testing.assert_array_equal(got, np.concatenate([x, part, x[:, 1:]], 1))


@pytest.mark.parametrize("miss", ["skip less", "skip more", "first", "other", "width"])
def test_near_misses_of_a_splice_stay(g, miss):
    i, x, other = g.feed([2]), g.flexible(3, 6, 5), g.flexible(3, 6, 5)
    options = {"skip less": {"skip": 1}, "skip more": {"skip": 3}, "first": {"first": 1}, "other": {"other": other}}
    y = spliced(g, i, x, g.flexible(3, 2, 4 if miss == "width" else 5), **options.get(miss, {"width": 4}))
    assert "Overwrite" not in g.simplified(y)


@pytest.mark.parametrize("part", [np.zeros((3, 2, 5), np.int8), np.zeros((3, 2, 1), np.float32), np.float32([[1, 2]])])
def test_a_part_that_does_not_fit_is_refused(g, part):
    g.assert_refused(spliced(g, g.feed([2]), g.flexible(3, 6, 5), g.feed(part)))


def counting(g, size, dtype=np.float32, start=0, delta=1):
    return g.Range(dtype(start), g.Cast(size, code_of(np.dtype(dtype))), dtype(delta))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int32, np.int64])
def test_only_a_float32_range_is_counted_in_integers(g, dtype):
    y = counting(g, g.feed(4), dtype)
    assert ("HARD_TANH" in g.simplified(y)) == (dtype is np.float32)  # The rule clamps the limit.
    native = dotms.Interpreter(g.build(y), backend="native")
    for size in (-3, 0, 1, 70):
        np.testing.assert_array_equal(native.run([np.int32(size)])[0], np.arange(size, dtype=dtype), strict=True)


def test_other_ranges_stay(g):
    size = g.feed(4)
    ranges = counting(g, size, start=1), counting(g, size, delta=0.5), counting(g, g.feed(np.float64(4.5)))
    assert "HARD_TANH" not in g.simplified(*ranges)


@pytest.mark.parametrize("most", [np.int64(2**62), np.int32([-1]), np.float32(2), np.uint8(0), np.int32([])])
def test_any_limit_on_boxes(g, most):
    boxes, scores = g.flexible(2, 9, 4), g.flexible(2, 3, 9)
    g.simplified(g.NonMaxSuppression(boxes, scores, most, 0.5), g.NonMaxSuppression(boxes, scores, g.feed(most), 0.5))
