import numpy as np
import pytest

import dotms
from support.builder import as_array
from support.trial import Trial

DTYPES = [np.float32, np.int32, np.int8, np.bool_, np.float16, np.int64]
LANE_DTYPES = [np.float32, np.int32, np.int8, np.uint8, np.bool_]
INT_MIN, INT_MAX = -(2**31), 2**31 - 1


def indices(g, size, *shape):
    return g.rng.integers(-size, size, shape, np.int32)


def coordinates(g, sizes, *shape):
    return np.stack([indices(g, size, *shape) for size in sizes], -1)


def transposed(g, shape, dtype):
    return g.Transpose(g.feed(g.array(shape[::-1], dtype)), list(range(len(shape)))[::-1])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("depth", [1, 2, 4])
def test_reading_and_writing_by_coordinates(depth, dtype):
    g, shape = Trial(), (3, 4, 2, 5)
    x, places = g.pick(transposed(g, shape, dtype), g.feed(g.array(shape, dtype))), (7, 3)[: depth % 3]
    where, updates = g.feed(coordinates(g, shape[:depth], *places)), transposed(g, (*places, *shape[depth:]), dtype)
    results = [g.GatherNd(x, where), g.ScatterNdUpdate(x, where, updates), g.ScatterNd(where, updates, shape)]
    if dtype in (np.float32, np.int32):
        results.append(g.TensorScatterAdd(x, where, updates))
    g.check(*results, ran=["Gather", "Scatter"], tolerance=0)


@pytest.mark.parametrize("shape", [(9,), (4, 5, 19), (3,) * 8])
@pytest.mark.parametrize("axis", [0, -1])
def test_reading_and_writing_elements(shape, axis):
    g = Trial()
    smaller = [size - 1 for size in shape]
    smaller[axis] += 3
    x, where = transposed(g, shape, np.float32), g.feed(indices(g, shape[axis], *smaller))
    results = g.GatherD(x, axis, where), g.ScatterElements(x, where, g.random(*smaller), axis=axis)
    g.check(*results, ran=["Gather", "Scatter"], tolerance=0)


def test_a_scatter_spares_what_is_still_to_be_read():
    g = Trial()
    a, b, c = (g.Neg(g.random(4, 4)) for _ in range(3))
    where = g.feed([[3], [2], [0], [1]])
    results = [g.ScatterNdUpdate(a, where, a), g.Abs(g.TensorScatterAdd(g.Transpose(c, [1, 0]), where, b))]
    g.check(*results, g.SubFusion(g.ScatterNdUpdate(b, where, g.random(4, 4)), b), ran=["Scatter"], tolerance=0)


def test_many_additions_to_one_place_keep_their_precision():
    g = Trial()
    y = g.TensorScatterAdd(g.feed([1e8, 1]), np.zeros((1000, 1), np.int32), g.feed(np.ones(1000, np.float32)))
    g.check(y, ran=["Scatter"], tolerance=0)


@pytest.mark.parametrize("dtype", [np.int32, np.int8, np.uint8, np.bool_])
def test_gather_gives_zeros_out_of_range(dtype):
    g = Trial()
    where = g.feed(np.array([0, 4, 5, -5, -6, INT_MIN, INT_MAX]).astype(dtype))
    g.check(g.Gather(g.random(2, 5, 3), where, 1), ran=["Gather"], tolerance=0)


@pytest.mark.parametrize("dtype", LANE_DTYPES)
def test_one_hot(dtype):
    g = Trial()
    given = g.feed([[0, 18, 19, -1], [-19, -20, INT_MIN, INT_MAX]])
    on, off = dtype(7), dtype(0 if dtype is np.bool_ else 2)
    forms = [(g.feed(on), off), (g.feed(np.array([off, on])),)]
    g.check(*(g.OneHot(given, 19, *form, axis=axis) for axis in (0, 1, -1) for form in forms), tolerance=0)


@pytest.mark.parametrize("dtype", LANE_DTYPES)
def test_triangles(dtype):
    g = Trial()
    inputs = g.feed(g.array((2, 5, 37), dtype)), transposed(g, (40, 3), dtype), g.feed(g.array((1, 1), dtype))
    offsets = [[], *([g.feed(k)] for k in (-2, 3, INT_MIN, INT_MAX))]
    g.check(*(g.node(name, x, *k) for name in ("Triu", "Tril") for x in inputs for k in offsets), tolerance=0)


@pytest.mark.parametrize("bounds", [(5, 2000, 3), (7, -900, -1), (INT_MIN, INT_MAX, 2**22 + 1), (0.5, -300.0, -0.1)])
def test_ranges(bounds):
    g = Trial()
    g.check(g.Range(*map(g.feed, bounds)), ran=["Pointwise"], tolerance=2e-7)


@pytest.mark.parametrize("dtype", LANE_DTYPES)
@pytest.mark.parametrize("shape", [(70,), (3, 1, 17), (5, 1), (2,) * 8])
def test_finding_what_is_not_zero(shape, dtype):
    g = Trial()
    values = g.array(shape, dtype) * (g.rng.random(shape) < 0.6)
    if dtype is np.float32:
        values.flat[:2] = np.nan, -0.0
    x = g.feed(values)
    g.check(g.NonZero(x), g.Where(g.Transpose(x, list(range(len(shape)))[::-1])), ran=["Find"])


@pytest.mark.parametrize("shape", [(3, 19), (0, 4), (), (2,) * 9, (1,) * 20])
@pytest.mark.parametrize("value", [False, True])
def test_finding_all_or_nothing(shape, value):
    g = Trial()
    g.check(g.NonZero(g.feed(np.full(shape, value))), allow_numpy=True)


def among(good, bad):
    """The bad value is in the last lane of a vector that is not full."""
    return as_array([*[good] * 18, bad])


FAULTS = {
    "GatherNd": (lambda g, i: g.GatherNd(g.random(4, 5), g.Stack(g.Neg(g.Abs(i)), i, axis=1)), 1, [5, -6, INT_MIN]),
    "into the next row": (lambda g, i: g.GatherNd(g.random(4, 5), g.Stack([1] * 19, i, axis=1)), 1, [5, -6]),
    "GatherD": (lambda g, i: g.GatherD(g.random(4), 0, i), 1, [4, -5, INT_MAX]),
    "ScatterElements": (lambda g, i: g.ScatterElements(g.random(4), i, g.random(19)), 1, [4, -5]),
    "ScatterNd": (lambda g, i: g.ScatterNd(g.Reshape(i, [19, 1]), g.random(19), [4]), 1, [4, INT_MIN]),
    "TensorScatterAdd": (lambda g, i: g.TensorScatterAdd(g.random(4), g.Reshape(i, [19, 1]), g.random(19)), 1, [4]),
    "Clip": (lambda g, v: g.Clip(g.random(40), g.Gather(v, 18, 0), 3.0), 1.0, [np.nan]),
    "Clip from above": (lambda g, v: g.Clip(g.random(40), -3.0, g.Gather(v, 18, 0)), 1.0, [np.nan]),
    "one divisor": (lambda g, i: g.DivFusion(i, g.Gather(i, 18, 0)), 2, [0]),
    "in a chain": (lambda g, i: g.Neg(g.Mod(7, g.SubFusion(i, 1))), 3, [1]),
    **{
        name: (lambda g, i, name=name: g.node(name, 7, i), 2, [0])
        for name in ("DivFusion", "RealDiv", "FloorDiv", "FloorMod", "Mod")
    },
}


@pytest.mark.parametrize("name", FAULTS)
def test_bad_data_gives_the_error_of_the_numpy_backend(name):
    g, (build, good, bad_values) = Trial(), FAULTS[name]
    y = build(g, g.feed(among(good, good)))
    g.check(y)
    native, reference = (dotms.Interpreter(g.build(y), backend=backend) for backend in ("native", "numpy"))
    for bad in bad_values:
        errors = []
        for net in (native, reference):
            with pytest.raises(dotms.Error, match=r"out of range|division by zero|NaN") as raised:
                net.run([among(good, bad), *g.feeds[1:]])
            errors.append((raised.type, str(raised.value)))
        assert errors[0] == errors[1]
    np.testing.assert_array_equal(native.run(g.feeds)[0], reference.run(g.feeds)[0])
