import numpy as np
import pytest

from support.layers import CHANNELS, ENDINGS, FUSED_ACTIVATIONS, finish, finish_randomly, shape_of
from support.trial import Trial


@pytest.mark.parametrize("seed", range(30))
def test_matmul(seed):
    g = Trial(seed)
    rows, depth, columns = g.between(1, 60), g.pick(*CHANNELS), g.pick(*CHANNELS)
    batch, flips = g.between(2, 3, g.between(0, 2)), {"transpose_a": g.chance(0.3), "transpose_b": g.chance()}
    a, b = (
        g.normal(*[g.pick(1, size, size) for size in batch[g.between(0, len(batch)) :]], *matrix[:: -1 if flip else 1])
        for matrix, flip in zip([(rows, depth), (depth, columns)], flips.values(), strict=True)
    )
    operands = g.pick((g.feed, g.feed), (g.feed, g.constant), (g.constant, g.feed))
    bias = [g.sometimes_fed(g.normal(columns))] if g.chance() else []
    b /= np.float32(np.sqrt(depth))
    y = g.MatMulFusion(operands[0](a), operands[1](b), *bias, activation_type=g.pick(*FUSED_ACTIVATIONS), **flips)
    g.check(finish_randomly(g, y, shape_of(g, y)), ran=["Gemm"])


@pytest.mark.parametrize("seed", range(8))
def test_full_connection(seed):
    g = Trial(seed)
    shape, axis, columns = g.between(1, 9, 3), g.between(1, 3), g.pick(*CHANNELS)
    weight = g.sometimes_fed(g.weights(columns, int(np.prod(shape[axis:]))))
    y = g.FullConnection(g.random(*shape), weight, g.normal(columns), use_axis=g.chance(), axis=axis)
    g.check(finish_randomly(g, y, shape_of(g, y)), ran=["Gemm"])


@pytest.mark.parametrize("columns", [3, 4, 8, 15, 16, 24, 32, 41, 48, 64, 80])
def test_every_size_of_tile(columns):
    g = Trial()
    weight, bias = g.constant(g.normal(5, columns)), g.constant(g.normal(columns))
    g.check(*(g.MatMulFusion(g.random(rows, 5), weight, bias) for rows in range(1, 10)), only=["Gemm"] * 9)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 700, 500), (9, 2501, 37), (130, 1100, 70), (900, 9, 20)])
def test_products_that_are_cut_into_slices_blocks_and_tasks(rows, depth, columns):
    g = Trial()
    y = g.MatMulFusion(g.random(rows, depth), g.feed(g.weights(columns, depth)), g.normal(columns), transpose_b=True)
    residual = g.Neg(g.random(rows, columns))  # It dies here, so the product may overwrite it.
    g.check(finish(g, g.AddFusion(residual, y), [columns], "RELU6"), ran=["Pack", "Gemm"])


@pytest.mark.parametrize("ending", ENDINGS)
def test_one_kernel_applies_the_whole_epilogue(ending):
    g = Trial()
    y = g.MatMulFusion(g.random(2, 11, 7), g.normal(2, 7, 37), g.normal(37))
    g.check(finish(g, y, (2, 11, 37), ending, residual=True), only=["Gemm"])


@pytest.mark.parametrize(("a", "b"), [((5,), (5, 3)), ((2, 5), (5,)), ((4, 2, 5), (2, 5, 3))])
def test_vectors_and_repeated_batches_are_left_to_numpy(a, b):
    g = Trial()
    y = g.MatMulFusion(g.random(*a), g.normal(*b))
    g.check(finish(g, y, shape_of(g, y), "PRELU", residual=True), ran=["NumPy"], allow_numpy=True)


def test_one_constant_is_packed_in_several_ways():
    g = Trial()
    x, weight = g.random(12, 12), g.constant(g.normal(12, 12))
    products = [g.MatMulFusion(x, weight, transpose_b=flip) for flip in (False, True)]
    g.check(*products, g.MatMulFusion(weight, x), g.FullConnection(x, weight), ran=["Gemm"])
