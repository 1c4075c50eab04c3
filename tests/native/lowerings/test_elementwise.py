"""Every elementwise definition on special values, and the ways in which operands can lie in memory."""

import itertools

import numpy as np
import pytest

import dotms
from dotms._ir.dtypes import code_of
from dotms._ops.math.activation_type import ActivationType
from support.trial import INSTRUCTION_SETS, Trial, run_natively

INTEGERS = [np.int32, np.int8, np.uint8]
NUMBERS = [np.float32, *INTEGERS]
DTYPES = [*NUMBERS, np.bool_]
FLOATS = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, -0.5, 2, 2.5, -1.5, 3, -3, -7, 1e15, -1e15])
FOR_BOOL = ["AddFusion", "MulFusion", "Maximum", "Minimum", "LogicalAnd", "LogicalOr", "Equal", "NotEqual"]
FOR_BOOL += ["Less", "LessEqual", "Greater", "GreaterEqual"]
DIVISIONS = ["DivFusion", "RealDiv", "FloorDiv", "FloorMod", "Mod"]
ACTIVATIONS_OF_INTEGERS = ["NO_ACTIVATION", "LINEAR", "RELU", "RELU6", "RELU1", "HARD_TANH", "ABS", "SIGN"]


def special(dtype):
    if dtype is np.float32:
        return FLOATS
    if dtype is np.bool_:
        return np.array([False, True])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([low, low + 1, high, high - 1, 0, 1, -1, 2, -2, 3, -3, 7, -7, 100]).astype(dtype)


def compare(g, *outputs, rtol=0, atol=0, zero_signs=False):
    """Element by element, so that a huge result does not hide the error of a small one."""
    model = dotms.load(g.build(*outputs))
    expected = list(dotms.Interpreter(model, backend="numpy").run(g.feeds))
    for isa in INSTRUCTION_SETS:
        results, kernels = run_natively(model, g.feeds, isa)
        assert "NumPy" not in kernels
        for output, got, want in zip(outputs, results, expected, strict=True):
            where = f"{g.tensors[output.index].fields['name']} on {isa}"
            np.testing.assert_allclose(got, want, rtol, atol, err_msg=where, strict=True)
            if zero_signs:
                np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]), where)


def pairs(g, dtype, *, divides=False):
    values = special(dtype)
    return g.feed(values[:, np.newaxis]), g.feed(values[values != 0] if divides and dtype in INTEGERS else values)


@pytest.mark.parametrize("dtype", DTYPES)
def test_operators_of_two_inputs(dtype):
    g = Trial()
    a, b = pairs(g, dtype)
    results = [g.node(name, a, b) for name in FOR_BOOL]
    if dtype is not np.bool_:
        results += [g.SubFusion(a, b), g.SquaredDifference(a, b), g.AddN(a, b, a), g.BiasAdd(g.Maximum(a, b), b)]
        results += [g.Eltwise(a, b, a, mode=mode) for mode in range(3)]
        for name, kind in itertools.product(["AddFusion", "SubFusion", "MulFusion"], [1, 3]):
            results.append(g.node(name, a, b, activation_type=kind))
    compare(g, *results)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_divisions(dtype):
    g = Trial()
    a, b = pairs(g, dtype, divides=True)
    compare(g, *(g.node(name, a, b) for name in DIVISIONS), zero_signs=True)


def test_large_integer_quotients_are_exact():
    g = Trial()
    divisors = g.array([3000], np.int32) >> g.rng.integers(0, 31, 3000, np.int32) | 1
    a, b = g.feed(g.array([3000], np.int32)), g.feed(divisors)
    compare(g, *(g.node(name, a, b) for name in DIVISIONS))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_exact_operators_of_one_input(dtype):
    g = Trial()
    x = g.feed(special(dtype))
    names = ["Abs", "Neg", "Square", "Floor", "Ceil", "Round", "IsFinite", "LogicalNot"]
    compare(
        g, *(g.node(name, x) for name in names), g.Activation(x, activation_type=ActivationType.SIGN), zero_signs=True
    )


@pytest.mark.parametrize("dtype", NUMBERS)
def test_activations(dtype):
    g = Trial()
    x = g.feed(special(dtype))
    names = [kind.name for kind in ActivationType] if dtype is np.float32 else ACTIVATIONS_OF_INTEGERS
    names = [name for name in names if "GELU" not in name and name != "SWISH"]  # See the next test.
    settings = {"alpha": 0.5, "min_val": -2.5, "max_val": 1000.0}
    results = [g.Activation(x, activation_type=ActivationType[name], name=name, **settings) for name in names]
    compare(g, *results, rtol=1e-6 * (dtype is np.float32), atol=1e-30)


def test_functions_with_attributes():
    g = Trial()
    x, finite = g.feed(FLOATS), g.feed(FLOATS[3:-2])
    results = [g.Elu(x, alpha=0.3), g.LeakyRelu(x, negative_slope=0.3), g.PowFusion(x, 1.5, scale=0.5, shift=2.0)]
    results += [g.ExpFusion(x, base=base, scale=0.5, shift=-1.0) for base in (-1.0, 0.5, 1.0, 10.0)]
    compare(g, *results, g.Activation(finite, activation_type=ActivationType.FAST_GELU), rtol=2e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_operators_that_only_v0_has(dtype):
    g = Trial()
    g.layout, g.schema = "1.1", "v0"
    a, b = pairs(g, dtype)
    functions = ["Tan", "Asin", "Atan"] if dtype is np.float32 else []
    compare(g, g.LogicalXor(a, b), *(g.node(name, b) for name in functions), rtol=4e-7)


@pytest.mark.parametrize("exponents", [FLOATS, np.int32([-3, -2, -1, 0, 1, 2, 3, 2**31 - 1])])
def test_the_special_cases_of_powers(exponents):
    g = Trial()
    bases = g.feed(FLOATS[:, np.newaxis])
    compare(g, g.PowFusion(bases, g.feed(exponents)), rtol=2e-6, atol=1e-37, zero_signs=True)


def test_constant_exponents_keep_the_special_cases():
    g = Trial()
    x = g.feed(FLOATS)
    compare(g, *(g.PowFusion(x, exponent) for exponent in (-1.0, -0.5, 0.0, 0.5, 2.0, 3.0)), rtol=2e-6)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_clips(dtype):
    g = Trial()
    x = g.feed(special(dtype))
    results = [g.Clip(x, min=low, max=high) for low, high in [(-2.5, 2.5), (5.0, 1.0), (-1e20, 1e20), (1e20, np.inf)]]
    results += [g.Clip(x, g.feed(dtype(low)), g.feed(dtype([[high]]))) for low, high in [(1, 3), (3, 1)]]
    if dtype is np.float32:
        results.append(g.Clip(x, g.feed(-1.0), max=2.0))
    compare(g, *results)


@pytest.mark.parametrize("dtype", DTYPES)
def test_casts_and_choices(dtype):
    g = Trial()
    a, b = pairs(g, dtype)
    x = g.feed(np.float32([0, -0.0, 0.99, -0.99, 1.5, 100.5, 127])) if dtype is np.float32 else b
    compare(g, *(g.Cast(x, code_of(np.dtype(target))) for target in DTYPES), g.Where(a, b, a), g.Where(b, 1.0, 2.0))


def test_any_byte_but_zero_is_true():
    g, bytes_ = Trial(), np.uint8([0, 1, 2, 128, 255])
    a, b = g.feed(bytes_.view(bool)[:, np.newaxis]), g.feed(bytes_.view(bool))
    x, y = bytes_[:, np.newaxis] != 0, bytes_ != 0
    cases = [(g.LogicalAnd(a, b), x & y), (g.Equal(a, b), x == y), (g.Less(a, b), x < y), (g.LogicalNot(b), ~y)]
    cases += [(g.Cast(b, 34), y), (g.Cast(g.Where(a, b, a), 34), x & y), (g.LogicalAnd(g.Where(b, a, b), b), x & y)]
    outputs, expected = zip(*cases, strict=True)
    for got, want in zip(run_natively(g.build(*outputs), g.feeds, INSTRUCTION_SETS[0])[0], expected, strict=True):
        np.testing.assert_array_equal(got, want)


def scattered(g, shape, dtype):
    """An operand of this shape that is transposed, and stretched, strided or reversed along some axes."""
    sizes = [g.pick(size, size, size, 1) for size in shape]
    steps, order = [g.pick(1, 1, 1, 2, -1, -3) for _ in shape], g.rng.permutation(len(shape))
    stored = [sizes[axis] * abs(steps[axis]) for axis in order]
    x = g.Transpose(g.feed(g.array(stored, dtype)), np.argsort(order).tolist())
    begins, ends = [0 if step > 0 else -1 for step in steps], [10**6 if step > 0 else -(10**6) for step in steps]
    return g.StridedSlice(x, begins, ends, steps)


@pytest.mark.parametrize("seed", range(20))
def test_operands_in_any_layout(seed):
    g = Trial(seed)
    shape = [[700, 3], [5, 171, 3], [3, 4, 33], [2, 3, 2, 3, 2, 3, 2], [40, 257]][seed % 5]
    a, b = (scattered(g, shape, dtype) for dtype in [g.pick(*NUMBERS)] * 2)
    g.check(g.Where(scattered(g, shape, bool), g.SubFusion(a, b), b), ran=["Pointwise"], tolerance=0)


@pytest.mark.parametrize("width", [2, 15, 17, 255, 256, 257, 511, 512, 513, 1025])
def test_rows_around_the_size_of_a_tile(width):
    """Long enough for threads, whose shares begin in the middle of a row."""
    g, rows = Trial(), 30_000 // width
    x, by_row, by_column = g.random(3, rows, width), g.random(3, rows, 1), g.random(3, 1, width)
    g.check(g.Less(x, by_column), g.Maximum(g.SubFusion(x, by_row), by_column), only=["Pointwise"] * 2, tolerance=0)


def test_a_chain_that_holds_many_values_at_once():
    g = Trial()
    y = g.AddN(*(g.random(700) for _ in range(2)))
    for _ in range(10):
        y = g.Reciprocal(g.Maximum(g.Abs(g.random(700)), y))
    g.check(y, ran=["Pointwise"], tolerance=0)


def test_a_chain_through_every_kind_of_lane():
    g = Trial()
    x, n = g.random(9, 70), g.feed(g.array((9, 70), np.int32))
    is_odd = g.Cast(g.FloorMod(g.AddFusion(g.Cast(g.MulFusion(x, 100.0), 34), n), 2), 30)
    g.check(g.Where(g.LogicalOr(is_odd, g.Less(x, -1.0)), g.Cast(n, 43), x), only=["Pointwise"], tolerance=0)
