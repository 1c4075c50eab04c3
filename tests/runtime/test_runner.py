"""Errors speak of the file's own nodes, and limits hold however the graph was optimized."""

import functools
import tracemalloc

import numpy as np
import pytest

import dotms
from support import Builder, assert_same
from support.layers import convolve
from support.trial import Trial


def test_a_fault_in_a_fused_sum_names_the_sum():
    g = Trial()
    x, other = g.input("x", (1, -1, -1, 4)), g.input("other", (1, -1, -1, 4))
    net = dotms.Interpreter(g.build(g.AddFusion(convolve(g, x, 4, 4), other, name="sum")), backend="native")
    with pytest.raises(dotms.Error, match=r"'sum' \(AddFusion\).*do not broadcast"):
        net.run([g.normal(1, 3, 3, 4), g.normal(1, 5, 3, 4)])


def test_a_fault_in_attention_names_the_product():
    g = Trial()
    q, k, v = (g.input(name, (2, -1, 4)) for name in "qkv")
    y = g.MatMulFusion(g.Softmax(g.MatMulFusion(q, k, transpose_b=True), axis=[-1]), v, name="mix")
    with pytest.raises(dotms.Error, match=r"'mix' \(MatMulFusion\)"):
        dotms.Interpreter(g.build(y), backend="native").run([g.normal(2, rows, 4) for rows in (3, 5, 6)])


def test_parts_of_a_constant_that_sizes_choose_are_not_kept():
    g = Trial()
    x, table = g.input("x", (-1, 64)), g.normal(300, 64)
    rows = g.SliceFusion(table, [0], g.Gather(g.Shape(x), [0], 0), axes=[0])
    net = dotms.Interpreter(g.build(g.MatMulFusion(x, rows, transpose_b=True)), backend="native", max_memory=2**20)
    for length in range(1, 300):
        given = g.normal(length, 64)
        assert_same(net.run([given])[0], given @ table[:length].T, atol=1e-4)


def test_weights_that_a_plan_makes_count_against_the_limit():
    g = Builder()
    y = x = g.input("x", (1, -1))
    size = g.Gather(g.Shape(x), [1], 0)
    for value in range(1, 25):
        y = g.MatMulFusion(y, g.Fill(value / 4096, g.Concat(size, size, axis=0)))
    net = dotms.Interpreter(g.build(y), backend="native", threads=1, max_memory=4 * 2**20)
    tracemalloc.start()
    try:
        net.run([np.ones((1, 512), np.float32)])
        assert tracemalloc.get_traced_memory()[1] < 12 * 2**20  # The weights are 1 MiB each.
    finally:
        tracemalloc.stop()


def test_a_timeout_ends_a_few_long_kernels_on_one_thread():
    g = Trial()
    y = g.input("x", (-1, 256))
    for _ in range(3):
        y = g.MatMulFusion(y, g.weights(256, 256))
    net = dotms.Interpreter(g.build(y), backend="native", threads=1, timeout=1e-4)
    for _ in range(2):  # The second run has no planning to blame.
        with pytest.raises(dotms.LimitError, match="timeout"):
            net.run([np.ones((20_000, 256), np.float32)])


def test_no_lazy_attribute_takes_a_lock_that_a_fork_could_leave_taken():
    classes = [dotms.Model, dotms.Interpreter]
    assert not [
        name for kind in classes for name, member in vars(kind).items() if isinstance(member, functools.cached_property)
    ]
