import numpy as np
import pytest

import dotms
from support import BACKENDS, Builder, assert_same, run_op


@pytest.mark.parametrize(
    ("seed", "seed2", "want"),
    [  # From TensorFlow's RandomUniform.
        (1, 2, [0.40639675, 0.8575996, 0.05539584, 0.08587229, 0.4121536, 0.03663087]),
        (7, 0, [0.7537285, 0.0779376, 0.45880914, 0.856827, 0.36372697, 0.18542707]),
        (2**40 + 3, -5, [0.4306656, 0.6565132, 0.6594732, 0.58753943, 0.2072022, 0.41906285]),
    ],
)
def test_uniform_real_is_tensorflows(seed, seed2, want):
    assert_same(
        run_op("UniformReal", [2, 3], seed=seed, seed2=seed2, unknown="fed sizes"), np.float32(want).reshape(2, 3)
    )


@pytest.mark.parametrize("primitive", ["UniformReal", "RandomStandardNormal"])
@pytest.mark.parametrize("shape", [(), (3, 0)])
def test_scalar_and_empty_draws(primitive, shape):
    got = run_op(primitive, np.int64(shape), seed=-1, unknown="fed sizes")
    assert (got.dtype, got.shape) == (np.float32, shape)


@pytest.mark.parametrize(("given", "made"), [(np.float32, np.float32), (np.float64, np.float64), (np.int8, np.float32)])
def test_random_normal_is_shaped_like_its_input(given, made):
    got = run_op("RandomNormal", np.zeros((50, 200), given), seed=0.5, mean=3, scale=2)
    assert (got.dtype, got.shape) == (made, (50, 200))
    assert (got.mean(), got.std()) == pytest.approx((3, 2), abs=0.1)


def test_standard_normal_prefers_the_second_seed():
    def draw(**seeds):
        return run_op("RandomStandardNormal", [10_000], unknown="fed sizes", **seeds)

    got = draw(seed=1, seed2=2)
    assert (got.mean(), got.std(), (abs(got) < 1).mean()) == pytest.approx((0, 1, 0.683), abs=0.04)
    assert_same(draw(seed=2), got)
    assert (draw(seed=1) != got).any()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("primitive", "argument", "attributes"),
    [("UniformReal", [8], {}), ("RandomStandardNormal", [8], {}), ("RandomNormal", [0.0] * 8, {"scale": 1})],
)
def test_without_a_seed_every_node_and_run_differs(backend, primitive, argument, attributes):
    g = Builder()
    shared = g.constant(argument)
    net = dotms.Interpreter(g.build(*(g.node(primitive, shared, **attributes) for _ in range(2))), backend=backend)
    assert len({output.tobytes() for _ in range(2) for output in net.run([])}) == 4
