import numpy as np
import pytest

from support.layers import CHANNELS, FUSED_ACTIVATIONS, SAME
from support.trial import Trial

MEAN, MAXIMUM, SUM = 0, 1, 4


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
