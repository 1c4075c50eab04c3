import statistics

import numpy as np
import pytest

import dotms
from support import BACKENDS, Builder, assert_same, run_op

X = np.random.default_rng(0).normal(size=(2, 4, 3, 2)).astype(np.float32)
GAMMA, BETA = np.float32([1, 2, -1, 0.5]), np.float32([0, 1, 2, 3])
EPSILON = 0.25


def standardized(group_size):
    """X with each run of consecutive elements normalised."""
    groups = X.reshape(-1, group_size).tolist()
    rows = [[(x - statistics.mean(g)) / (statistics.pvariance(g) + EPSILON) ** 0.5 for x in g] for g in groups]
    return np.float32(rows).reshape(X.shape)


def per_channel(y):
    return y * GAMMA[:, None, None] + BETA[:, None, None]


@pytest.mark.parametrize(("primitive", "layout"), [("ScaleFusion", "current"), ("Scale", "1.1")])
def test_scale_lines_up_from_its_axis(primitive, layout):
    assert_same(run_op(primitive, X, GAMMA, BETA, layout=layout, axis=1), per_channel(X))
    got = run_op(primitive, [[1, -2], [3, 4]], [10, 1], layout=layout, axis=-2, activation_type=1)
    assert_same(got, [[10, 0], [3, 4]])
    assert_same(run_op(primitive, 2.0, [3.0], 1.0, layout=layout), 7.0)


@pytest.mark.parametrize("layout", ["current", "1.0"])
def test_batch_norms(layout):
    x, mean, variance = [[3.0, 8.0], [1.0, -1.0]], [1.0, 2.0], [3.0, 8.0]
    assert_same(run_op("BatchNorm", x, mean, variance, layout=layout, epsilon=1.0), [[1.0, 2.0], [0.0, -1.0]])
    got = run_op("FusedBatchNorm", x, [2.0, 3.0], [10.0, 20.0], mean, variance, layout=layout, epsilon=1.0)
    assert_same(got, [[12.0, 26.0], [10.0, 17.0]])


def test_default_epsilons():
    assert_same(run_op("FusedBatchNorm", [1.0], [1.0], [0.0], [0.0], [0.0], outputs=3)[0], [100.0])
    assert_same(run_op("BatchNorm", [1.0], [0.0], [0.0], layout="1.0"), [1e-5**-0.5])


@pytest.mark.parametrize(
    ("primitive", "layout"), [("InstanceNorm", "current"), ("InstanceNorm", "1.1"), ("LayerNorm", "1.1")]
)
def test_instance_norm_follows_the_label_of_its_input(primitive, layout):
    want = per_channel(standardized(6))
    got = run_op(primitive, X.transpose(0, 2, 3, 1), GAMMA, BETA, layout=layout, epsilon=EPSILON)
    assert_same(got, want.transpose(0, 2, 3, 1))
    g = Builder(layout)
    model = g.build(g.node(primitive, g.input("x", X.shape, format=0), GAMMA, BETA, epsilon=EPSILON))
    for backend in BACKENDS:
        assert_same(dotms.Interpreter(model, backend=backend).run([X])[0], want)


def test_instance_norm_of_rank_3_has_channels_first():
    got = run_op("InstanceNorm", X.reshape(2, 4, 6), GAMMA, BETA, epsilon=EPSILON)
    assert_same(got, per_channel(standardized(6)).reshape(2, 4, 6))


def test_group_norm():
    got = run_op("GroupNormFusion", X, GAMMA, BETA, num_groups=2, epsilon=EPSILON)
    assert_same(got, per_channel(standardized(12)))


@pytest.mark.parametrize(("norm_axis", "params_axis"), [(-1, -1), (1, 3), (2, 1)])
def test_layer_norm(norm_axis, params_axis):
    gamma, beta = np.random.default_rng(1).normal(size=(2, *X.shape[params_axis:])).astype(np.float32)
    got = run_op(
        "LayerNormFusion", X, gamma, beta, begin_norm_axis=norm_axis, begin_params_axis=params_axis, epsilon=EPSILON
    )
    assert_same(got, standardized(np.prod(X.shape[norm_axis:])) * gamma + beta)


def test_layer_norm_statistics_survive_a_large_mean():
    x = np.float32([[9998, 10002]])
    axes = {"begin_norm_axis": 1, "begin_params_axis": 1}
    y, mean, variance = run_op("LayerNormFusion", x, [1.0, 1.0], [0.0, 0.0], outputs=3, **axes)
    assert_same(y, [[-1.0, 1.0]])
    assert_same(mean, [10000.0])
    assert_same(variance, [4.0])
    assert_same(run_op("LayerNormFusion", x, [1.0, 1.0], [0.0, 0.0], **axes), y)


def test_v0_layer_norm():
    attributes = {"layout": "1.1", "normalized_shape": [3, 2], "epsilon": EPSILON}
    assert_same(run_op("LayerNorm", X, **attributes), standardized(6))
    assert_same(run_op("LayerNorm", X, X[0, 0], X[0, 1], **attributes), standardized(6) * X[0, 0] + X[0, 1])
    with pytest.raises(dotms.UnsupportedError, match="normalizedShape"):
        run_op("LayerNorm", X, layout="1.1", normalized_shape=[2**30, 2**30])


@pytest.mark.parametrize(
    ("primitive", "arguments", "attributes", "message"),
    [
        ("ScaleFusion", (GAMMA,), {"axis": 2}, "does not match the input from axis 2"),
        ("ScaleFusion", (X,), {"axis": 1}, "does not match"),
        ("BatchNorm", (GAMMA, BETA), {}, "sizes of mean"),
        ("GroupNormFusion", (GAMMA, BETA), {"num_groups": 3}, "do not make 3 groups"),
        ("GroupNormFusion", (GAMMA, BETA), {}, "do not make 0 groups"),
        ("LayerNormFusion", (GAMMA, BETA), {"begin_params_axis": -1}, "sizes of gamma"),
    ],
)
def test_invalid(primitive, arguments, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, X, *arguments, **attributes)
