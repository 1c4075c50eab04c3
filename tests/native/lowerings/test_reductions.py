import itertools

import numpy as np
import pytest

from support.layers import CHANNELS, FUSED_ACTIVATIONS, SAME
from support.trial import SETUPS, Trial

MEAN, MAXIMUM, MINIMUM, PRODUCT, SUM, ALL, L2 = 0, 1, 2, 3, 4, 7, 8


@pytest.mark.parametrize("primitive", ["MaxPoolFusion", "AvgPoolFusion"])
@pytest.mark.parametrize("seed", range(12))
def test_pooling(seed, primitive):
    g = Trial(seed)
    kernel = g.between(1, 5, 2)
    if primitive == "MaxPoolFusion":  # Only a maximum may have windows of nothing but padding.
        padding = {"pad": g.between(0, 6, 4), "round_mode": g.pick(0, 1)}
    else:
        padding = {"pad": [g.between(0, kernel[side // 2] - 1) for side in range(4)]}
    attributes = g.pick(padding, padding, {"pad_mode": SAME}, {"global_": True})
    attributes |= {"kernel_size": kernel, "strides": g.between(1, 3, 2), "activation_type": g.pick(*FUSED_ACTIVATIONS)}
    y = g.node(primitive, g.random(g.pick(1, 2), *g.between(2, 25, 2), g.pick(*CHANNELS, 300)), **attributes)
    g.check(y, only=["Pooling"], tolerance=0 if primitive == "MaxPoolFusion" else 1e-6)


@pytest.mark.parametrize("seed", range(24))
def test_reductions(seed):
    g = Trial(seed)
    shape = [g.pick(1, 2, 3, 7, 18, 35) for _ in range(g.between(1, 4))]
    axes = g.rng.permutation(len(shape))[: g.between(1, len(shape))] - g.pick(0, len(shape))
    y = g.ReduceFusion(g.random(*shape), axes.tolist(), mode=g.pick(MEAN, MAXIMUM, SUM), keep_dims=g.chance())
    assert g.check(y) & {"ReduceRows", "Pooling"}


@pytest.mark.parametrize("seed", range(12))
def test_softmax(seed):
    g = Trial(seed)
    shape = [*g.between(1, 12, g.between(0, 2)), g.pick(*CHANNELS, 1100)]
    x = g.feed(g.normal(*shape) * g.pick(1, 10, 1000))
    g.check(g.Softmax(x, axis=[g.between(-1, len(shape) - 1)]), g.LogSoftmax(x, axis=-1), only=["Softmax"] * 2)


@pytest.mark.parametrize("seed", range(8))
def test_normalizations(seed):
    g = Trial(seed)
    shape, axis = [g.between(1, 3), 6, g.between(3, 12), g.pick(*CHANNELS[2:])], g.between(1, 3)
    values = g.normal(*shape) + 3
    first, last = g.feed(values, format=0), g.feed(values, format=1)

    def affine(*shape):
        return g.sometimes_fed(g.normal(*shape)), g.sometimes_fed(g.normal(*shape))

    results = [
        g.LayerNormFusion(last, *affine(*shape[axis:]), begin_norm_axis=axis, begin_params_axis=axis),
        g.InstanceNorm(first, *affine(6), epsilon=1e-3),
        g.InstanceNorm(last, *affine(shape[3]), epsilon=1e-3),
        g.GroupNormFusion(first, *affine(6), num_groups=g.pick(1, 2, 6)),
    ]
    g.check(*results, ran=["LayerNorm"])


def test_long_rows_keep_their_precision():
    g = Trial()
    x = g.feed(g.normal(2, 100_003) + 10)
    ones = np.ones(100_003, np.float32)
    normalized = g.LayerNormFusion(x, ones, ones, begin_norm_axis=1, begin_params_axis=1)
    g.check(g.ReduceFusion(x, [1], mode=SUM), normalized, ran=["ReduceRows", "LayerNorm"], tolerance=1e-6)


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_special_values_in_every_lane(special):
    g = Trial()
    values = g.normal(1, 1, 38, 37)
    values[0, 0, range(37), range(37)] = values[0, 0, 37] = special
    x, transposed = g.feed(values), g.feed(values.swapaxes(2, 3).copy())
    results = [g.LogSoftmax(x, axis=-1), g.MaxPoolFusion(x, kernel_size=[1, 2]), g.AvgPoolFusion(x, kernel_size=[1, 2])]
    for tensor, axis in ((x, 3), (transposed, 2)):
        results += [g.Softmax(tensor, axis=[axis]), *(g.ReduceFusion(tensor, [axis], mode=m) for m in (MAXIMUM, SUM))]
    g.check(*results, ran=["Softmax", "Pooling", "ReduceRows"])


def permuted(g, values):
    """An input with these values, whose axes lie in memory in a random order."""
    order = g.rng.permutation(values.ndim)
    return g.Transpose(g.feed(values.transpose(order).copy()), np.argsort(order).tolist())


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int8, np.uint8, np.bool_])
@pytest.mark.parametrize("axes", [[0], [-1], [0, 2], [1, 2], []])
def test_every_mode_on_every_dtype(dtype, axes):
    g = Trial(len(axes))
    values = g.array((3, 2, 67), dtype)
    if dtype is np.float32:
        values = np.sign(values) + values / 10  # Products stay near 1.
    elif dtype is not np.bool_:
        values |= 1  # Products that wrap do not end at 0.
    values[0, 0, 5] = 0
    x = permuted(g, values)
    modes = {np.float32: range(9), np.bool_: (MAXIMUM, MINIMUM, PRODUCT, ALL)}.get(dtype, range(8))
    for mode in modes:
        y = g.ReduceFusion(x, axes, mode=mode, keep_dims=g.chance())
        g.check(y, setups=[g.pick(*SETUPS)])


def test_all_and_coefficients():
    g = Trial()
    values = g.normal(3, 4, 5)
    x, truths = g.feed(values), g.feed(values > -1)
    scaled = [g.ReduceFusion(x, [1], mode=mode, reduce_to_end=True, coeff=-2.5) for mode in (MEAN, MINIMUM, L2)]
    g.check(*scaled, g.All(truths, [1], keep_dims=1), g.All(truths, [-1]), ran=["Scan"])


def test_the_smallest_of_special_values():
    g = Trial()
    x = g.feed(np.float32([[1, np.nan, -2], [np.inf, np.inf, np.inf], [3, -np.inf, 0]]))
    g.check(*(g.ReduceFusion(x, [axis], mode=mode) for axis in (0, 1) for mode in (MINIMUM, PRODUCT, ALL)), tolerance=0)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("shape", [(1,), (5, 3, 130), (90, 300)])
def test_running_sums(shape, dtype):
    g = Trial()
    x = permuted(g, g.array(shape, dtype))
    options = itertools.product(range(-1, len(shape) - 1), (False, True), (False, True))
    g.check(*(g.CumSum(x, axis, exclusive=a, reverse=b) for axis, a, b in options), ran=["Scan"], tolerance=1e-6)


def test_a_long_running_sum_keeps_its_precision():
    g = Trial()
    g.check(g.CumSum(g.feed(np.full(100_000, 0.1, np.float32)), 0), only=["Scan"], tolerance=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_unit_norms(seed):
    g = Trial(seed)
    values = g.normal(3, 5, 19)
    values[1], values[2, 2] = 0, 1e-5
    x = permuted(g, values)
    results = [g.L2NormalizeFusion(x, axis=axes) for axes in ([], [-1], [1], [2, 0])]
    results.append(g.L2NormalizeFusion(x, axis=[2], epsilon=30.0, activation_type=1))
    g.check(*results, *(g.LpNormalization(x, axis=axis, p=p) for axis in (0, -1) for p in (1, 2)), tolerance=1e-6)
