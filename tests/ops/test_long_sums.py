"""Sums of so many equal terms that adding them one by one in float32 goes wrong in the third digit."""

import math
import tracemalloc

import numpy as np
import pytest

import dotms
from dotms._ops.numerics import add_rows, long_sum, running_sum
from support import BACKENDS, Builder

SIDE = 1024
N = SIDE * SIDE
TERM = float(np.float32(0.1))
MEAN, SUM, SUM_SQUARE, ABSOLUTE_SUM, L2 = 0, 4, 5, 6, 8


@pytest.fixture(params=BACKENDS)
def run(request):
    def run_node(primitive, x, *constants, channels_first=False, transposed=False, **attributes):
        """With `transposed`, the node gets `x` as a view whose last axis has the longest stride."""
        g = Builder()
        fed = np.ascontiguousarray(np.moveaxis(x, -1, 0)) if transposed else x
        source = g.input("x", fed.shape, x.dtype, format=0 if channels_first else 1)
        if transposed:
            source = g.Transpose(source, [*range(1, x.ndim), 0])
        made = g.node(primitive, source, *constants, **attributes)
        model = g.build(*(made if isinstance(made, list) else [made]))
        outputs = dotms.Interpreter(model, backend=request.param).run([fed])
        return outputs[0] if len(outputs) == 1 else outputs

    return run_node


def terms(*shape):
    return np.full(shape, TERM, np.float32)


def zero_or_term(*shape, axis):
    """Alternating along the axis, so that the mean and the standard deviation are both half a term."""
    x = terms(*shape)
    np.moveaxis(x, axis, 0)[::2] = 0
    return x


def assert_close(got, want):
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, np.broadcast_to(want, got.shape), rtol=1e-5)


@pytest.mark.parametrize(
    ("mode", "want"),
    [(MEAN, TERM), (SUM, N * TERM), (SUM_SQUARE, N * TERM**2), (ABSOLUTE_SUM, N * TERM), (L2, SIDE * TERM)],
)
@pytest.mark.parametrize(
    ("shape", "axes"), [((N, 2), [0]), ((2, N), [1]), ((1, SIDE, SIDE, 2), [1, 2]), ((N // 2, 2, 2), [0, 2])]
)
def test_reductions(run, shape, axes, mode, want):
    assert_close(run("ReduceFusion", terms(*shape), axes, mode=mode), want)


@pytest.mark.parametrize(("shape", "axis", "transposed"), [((N, 2), 0, False), ((2, N), 1, False), ((2, N), 1, True)])
class TestAlongOneAxis:
    def test_l2_norm(self, run, shape, axis, transposed):
        assert_close(run("L2NormalizeFusion", terms(*shape), axis=[axis], transposed=transposed), 1 / SIDE)

    @pytest.mark.parametrize(("p", "want"), [(1, 1 / N), (2, 1 / SIDE)])
    def test_lp_norm(self, run, shape, axis, transposed, p, want):
        assert_close(run("LpNormalization", terms(*shape), axis=axis, p=p, transposed=transposed), want)

    def test_softmax_and_its_logarithm(self, run, shape, axis, transposed):
        x = zero_or_term(*shape, axis=axis)
        want = x.astype(np.float64) - math.log(N / 2 * (1 + math.exp(TERM)))
        assert_close(run("Softmax", x, axis=[axis], transposed=transposed), np.exp(want))
        assert_close(run("LogSoftmax", x, axis=axis, transposed=transposed), want)

    @pytest.mark.parametrize("backwards", [False, True])
    def test_cumulative_sum(self, run, shape, axis, transposed, backwards):
        flags = {"exclusive": backwards, "reverse": backwards}
        counts = np.arange(N)[::-1] if backwards else np.arange(1, N + 1)
        got = run("CumSum", terms(*shape), axis, transposed=transposed, **flags)
        assert_close(np.moveaxis(got, axis, -1), counts * TERM)


@pytest.mark.parametrize("transposed", [False, True])
class TestStandardizing:
    def test_layer_norm(self, run, transposed):
        x, axes = zero_or_term(2, N, axis=1), {"begin_norm_axis": 1, "begin_params_axis": 1}
        gamma, beta = np.ones(N, np.float32), np.zeros(N, np.float32)
        got = run("LayerNormFusion", x, gamma, beta, epsilon=0, transposed=transposed, **axes)
        assert_close(got, np.where(x, 1, -1))

    @pytest.mark.parametrize(("shape", "channels_first"), [((1, SIDE, SIDE, 2), False), ((1, 2, N), True)])
    def test_instance_norm(self, run, transposed, shape, channels_first):
        x = zero_or_term(*shape, axis=2)
        got = run("InstanceNorm", x, [1.0, 1.0], [0.0, 0.0], channels_first=channels_first, transposed=transposed)
        assert_close(got, np.where(x, 1, -1))

    def test_group_norm(self, run, transposed):
        x = zero_or_term(1, 2, N, axis=2)
        got = run("GroupNormFusion", x, [1.0, 1.0], [0.0, 0.0], num_groups=2, epsilon=0, transposed=transposed)
        assert_close(got, np.where(x, 1, -1))


@pytest.mark.parametrize("window", [{"global_": True}, {"kernel_size": [N // 2, 2], "strides": [1, 1]}])
def test_average_pooling(run, window):
    assert_close(run("AvgPoolFusion", terms(1, N // 2, 2, 2), **window), TERM)


def test_segment_sums(run):
    ids = np.ones(N, np.int32)
    assert_close(run("UnsortedSegmentSum", terms(N, 2), ids, 2), [[0], [N * TERM]])
    assert_close(run("SparseSegmentSum", terms(2, 2), ids, ids), [[0], [N * TERM]])


def test_scatter_add(run):
    last_row = np.tile(np.int32([[1], [-1]]), (N // 2, 1))
    assert_close(run("TensorScatterAdd", terms(2, 2), last_row, terms(N, 2)), [[TERM], [(N + 1) * TERM]])


@pytest.mark.parametrize(("reduction", "want"), [(0, N * TERM**2), (1, TERM)])
def test_nll_loss(run, reduction, want):
    loss, weight = run("NLLLoss", -terms(N, 2), np.ones(N, np.int32), terms(2), reduction=reduction, outputs=2)
    assert_close(loss, want)
    assert_close(weight, N * TERM)


def test_the_terms_are_not_copied_to_float64():
    x, out, positions = terms(N // 4, 16), terms(N // 4, 16), np.zeros(N // 4, np.int64)
    tracemalloc.start()
    try:
        long_sum(x, 0)
        running_sum(x, out)
        add_rows(x[:1], positions, x)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 2


@pytest.mark.parametrize("rows", [1, 3])
def test_a_deep_native_product(rows):
    g = Builder()
    model = g.build(g.MatMulFusion(g.input("x", (rows, N)), np.ones((N, 2), np.float32)))
    (y,) = dotms.Interpreter(model, backend="native").run([terms(rows, N)])
    np.testing.assert_allclose(y, N * TERM, rtol=1e-4)
