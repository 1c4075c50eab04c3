import numpy as np
import pytest

from support.layers import activate

BY_HEAD = [0, 2, 1, 3]
LOWEST = float(np.finfo(np.float32).min)
CAUSAL = np.tri(5, dtype=bool)


def heads(g):
    return g.flexible(2, 3, 5, 4, axes=(0, 2))


def attend(g, adjust, axis=-1, **product):
    scores = g.MatMulFusion(heads(g), heads(g), transpose_b=True, **product)
    return g.MatMulFusion(g.Softmax(adjust(g, scores), axis=[axis]), heads(g))


@pytest.mark.parametrize(
    "adjust",
    [
        lambda g, s: s,
        lambda g, s: g.MulFusion(s, [0.5]),
        lambda g, s: g.MulFusion(0.5, s),
        lambda g, s: g.RealDiv(s, 2.0),
        lambda g, s: g.AddFusion(g.DivFusion(s, 2.0), g.flexible(2, 1, 1, 5)),
        lambda g, s: g.AddFusion(g.normal(5, 5), g.MulFusion(s, 0.5)),
        lambda g, s: g.AddFusion(s, g.flexible(2, 3, 5, 5)),
        lambda g, s: g.Where(CAUSAL, g.MulFusion(s, 0.5), LOWEST),
        lambda g, s: g.Where(~CAUSAL, -np.inf, s),
        lambda g, s: g.Where(CAUSAL, s, -3.0),
        lambda g, s: g.Where(np.tri(5, k=-1, dtype=bool), s, -1e9),  # The first row sees no key.
        lambda g, s: g.AddFusion(g.Where(CAUSAL, g.DivFusion(s, 2.0), -1e4), g.flexible(2, 1, 1, 5)),
        lambda g, s: g.Where(CAUSAL[:, 1:2], 0.5, g.AddFusion(g.AddFusion(s, g.normal(5)), g.normal(3, 5, 5))),
    ],
)
def test_scales_and_masks(g, adjust):
    assert g.simplified(g.Transpose(attend(g, adjust), BY_HEAD)) == ["Transpose", "ScaledAttention"]


def test_a_mask_of_the_scores_own_shape_is_not_taken_for_a_residual(g):
    mask = g.flexible(2, 3, 5, 5, axes=(0, 2, 3))
    y = attend(g, lambda g, scores: g.AddFusion(scores, mask))
    assert g.simplified(y) == ["Transpose", "ScaledAttention"]


@pytest.mark.parametrize(
    ("adjust", "options"),
    [
        (lambda g, s: s, {"axis": 2}),
        (lambda g, s: s, {"activation_type": 1}),
        (lambda g, s: g.MulFusion(s, -0.5), {}),
        (lambda g, s: g.MulFusion(s, 0.0), {}),
        (lambda g, s: g.MulFusion(s, g.normal(3, 1, 1)), {}),
        (lambda g, s: g.DivFusion(1e-3, s), {}),
        (lambda g, s: g.AddFusion(s, g.normal(5), activation_type=1), {}),
        (lambda g, s: g.MulFusion(g.AddFusion(s, g.normal(5)), 0.5), {}),
        (lambda g, s: g.Where(CAUSAL, s, g.normal(5)), {}),
        (lambda g, s: activate(g, s, "TANH"), {}),
    ],
)
def test_near_misses_stay(g, adjust, options):
    assert "Softmax" in g.simplified(attend(g, adjust, **options))


def test_weights_that_are_also_an_output_stay(g):
    weights = g.Softmax(g.MatMulFusion(heads(g), heads(g), transpose_b=True), axis=[3])
    assert g.simplified(g.MatMulFusion(weights, heads(g)), weights) == ["MatMul", "Softmax", "MatMul"]


def exported_layer(g, x, memory, flipped=False, mask=None):
    """Multi-head attention as exporters write it, with its sizes taken from Shape."""

    def project(source, perm, has_bias=True):
        weight, bias = g.weights(12, 12), [g.normal(12)] * has_bias
        sizes = g.Concat(g.SliceFusion(g.Shape(source), [0], [2]), [-1, 4])
        return g.Transpose(g.Reshape(g.MatMulFusion(source, weight, *bias, transpose_b=flipped), sizes), perm)

    q, keys = g.MulFusion(project(x, BY_HEAD), 0.7), g.MulFusion(project(memory, [0, 2, 3, 1], False), 0.7)
    scores = g.AddFusion(g.MatMulFusion(q, keys), mask) if mask else g.MatMulFusion(q, keys)
    y = g.MatMulFusion(g.Softmax(scores, axis=[-1]), project(memory, BY_HEAD))
    y = g.Reshape(g.Transpose(y, BY_HEAD), g.Shape(x))
    return g.AddFusion(g.MatMulFusion(y, g.weights(12, 12), g.normal(12)), x)


@pytest.mark.parametrize("flipped", [False, True])
def test_self_attention_has_one_projection(g, flipped):
    x = g.flexible(2, 5, 12, axes=(0, 1))
    nodes = g.simplified(exported_layer(g, x, x, flipped))
    assert nodes == ["MatMul", "ScaledAttention", "MatMul+residual"]


def test_self_attention_with_a_mask(g):
    x, mask = g.flexible(2, 5, 12), g.flexible(2, 1, 1, 5)
    assert g.simplified(exported_layer(g, x, x, mask=mask)) == ["MatMul", "ScaledAttention", "MatMul+residual"]


def test_a_projection_that_is_cut_in_another_order_keeps_its_nodes(g):
    keys, q, v = (
        g.Reshape(part, [2, 5, 3, 4])
        for part in g.Split(g.flexible(2, 5, 36, axes=()), outputs=3, output_num=3, axis=2)
    )
    scores = g.MatMulFusion(g.Transpose(q, BY_HEAD), g.Transpose(keys, [0, 2, 3, 1]))
    y = g.MatMulFusion(g.Softmax(scores, axis=[-1]), g.Transpose(v, BY_HEAD))
    assert {"Split", "ScaledAttention"} <= set(g.simplified(g.Reshape(g.Transpose(y, BY_HEAD), [2, 5, 12])))


def test_cross_attention_keeps_its_projections(g):
    nodes = g.simplified(exported_layer(g, g.flexible(2, 5, 12, axes=(0, 1)), g.flexible(2, 7, 12, axes=(0, 1))))
    assert (nodes.count("MatMul"), nodes.count("ScaledAttention")) == (3, 1)


def test_a_condition_hides_a_key_that_is_not_finite(g):
    keys = g.normal(2, 5, 4)
    keys[:, 4] = np.nan
    scores = g.Where(np.arange(5) < 4, g.MatMulFusion(g.flexible(2, 3, 4), g.feed(keys), transpose_b=True), -np.inf)
    assert "ScaledAttention" in g.simplified(g.MatMulFusion(g.Softmax(scores, axis=[-1]), g.flexible(2, 5, 4)))


def repeated(g, x, axis=2):
    """Two heads become six, in turn if `axis` is 2 and interleaved if it is 1."""
    return g.Reshape(
        g.TileFusion(g.Unsqueeze(x, axis=[axis]), [1, *([1, 3] if axis == 2 else [3, 1]), 1, 1]), [1, 6, -1, 4]
    )


@pytest.mark.parametrize(("axis", "tiles"), [(2, 0), (1, 2)])
def test_shared_heads_are_not_copied(g, axis, tiles):
    keys, values = (repeated(g, g.flexible(1, 2, 7, 4, axes=(2,)), axis) for _ in range(2))
    scores = g.MatMulFusion(g.flexible(1, 6, 3, 4, axes=(2,)), g.MulFusion(g.Transpose(keys, [0, 1, 3, 2]), 0.5))
    nodes = g.simplified(g.MatMulFusion(g.Softmax(scores, axis=[-1]), values))
    assert (nodes.count("ScaledAttention"), nodes.count("Tile")) == (1, tiles)
