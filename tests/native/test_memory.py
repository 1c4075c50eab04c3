"""Which buffers may share memory, and which must not."""

import itertools

import numpy as np
import pytest

import dotms
from dotms._ir.tracing import Trace
from dotms._native.arena import Lifetime, place
from support.layers import convolve
from support.trial import Trial, assert_close


@pytest.mark.parametrize("seed", range(20))
def test_buffers_that_are_alive_together_do_not_overlap(seed):
    g = Trial(seed)
    births = g.between(-1, 40, 60)
    buffers = [Lifetime(64 * g.pick(1, 2, 3, 8, 50), first, first + g.pick(0, 1, 1, 2, 20)) for first in births]
    offsets, size = place(buffers)
    assert min(offsets) == 0
    assert size == max(offset + buffer.size for offset, buffer in zip(offsets, buffers, strict=True))
    for (a, a_start), (b, b_start) in itertools.combinations(zip(buffers, offsets, strict=True), 2):
        if a.first <= b.last and b.first <= a.last:
            assert a_start + a.size <= b_start or b_start + b.size <= a_start


@pytest.mark.parametrize("seed", range(10))
def test_a_traced_layout_holds_for_other_sizes(seed):
    g = Trial(seed)
    trace = Trace(g.between(1, 50, 3))
    buffers = [Lifetime(g.pick(*trace.sizes, 20), first, first + g.pick(0, 1, 2, 9)) for first in g.between(-1, 20, 40)]
    offsets, size = place(buffers)
    slots = [[trace.slot_of(n) for n in (start, buffer.size)] for start, buffer in zip(offsets, buffers, strict=True)]
    size_slot = trace.slot_of(size)
    values = trace.replay(g.between(1, 500, 3))
    spans = [range(values[start], values[start] + values[length]) for start, length in slots]
    assert max(span.stop for span in spans) == values[size_slot]
    for (a, a_span), (b, b_span) in itertools.combinations(zip(buffers, spans, strict=True), 2):
        assert a.last < b.first or b.last < a.first or not set(a_span) & set(b_span)


def test_a_chain_needs_two_buffers():
    assert place([Lifetime(64, time, time + 1) for time in range(100)])[1] == 128


def test_neighbouring_gaps_join():
    small = [Lifetime(64, 0, last) for last in (1, 3, 2, 9)]
    assert place([*small, Lifetime(192, 4, 5)]) == ([0, 64, 128, 192, 0], 256)


def test_outputs_that_are_inputs_constants_or_each_other_are_fresh():
    g = Trial()
    x, table = g.random(4, 50), g.constant(g.normal(4, 50))
    y = g.Neg(x)
    views = [g.Reshape(tensor, [-1]) for tensor in (x, y, table)] + [g.SliceFusion(y, [0], [2])]
    outputs = [x, table, y, y, g.Neg(x), *views]
    g.check(*outputs, tolerance=0)
    net = dotms.Interpreter(g.build(*outputs), backend="native")
    first = list(net.run(g.feeds))
    expected = [result.copy() for result in first]
    for result in first:
        result.fill(np.nan)
    for got, want in zip(net.run(g.feeds), expected, strict=True):
        assert_close(got, want, tolerance=0)


def test_a_chain_of_elementwise_steps_works_in_one_buffer():
    g = Trial()
    x = y = g.random(100_000)
    for _ in range(5):
        y = g.Maximum(g.Neg(y), x)
    y = g.ReduceFusion(y, mode=1)
    g.check(y, tolerance=0)
    room = int(2.5 * g.feeds[0].nbytes)  # For the input and one more.
    assert dotms.Interpreter(g.build(y), backend="native", threads=1, max_memory=room).run(g.feeds)[0] > 0


SHAPE = (1, 20, 20, 20)
READERS = {
    "elementwise": lambda g, t: g.Abs(t),
    "with its own transpose": lambda g, t: g.AddFusion(t, g.Transpose(t, [0, 2, 1, 3])),
    "with its own row": lambda g, t: g.AddFusion(t, g.SliceFusion(t, [0, 0], [1, 1])),
    "reversed": lambda g, t: g.Abs(g.ReverseV2(t, axis=[1])),
    "narrowing": lambda g, t: g.Cast(g.Less(t, 0.0), 43),
    "as a residual": lambda g, t: g.AddFusion(convolve(g, g.random(*SHAPE), 20, 20), t),
    "as a grouped residual": lambda g, t: g.AddFusion(convolve(g, g.random(*SHAPE), 20, 20, 1, 2), t),
    "as a 3x3 residual": lambda g, t: g.AddFusion(convolve(g, g.random(*SHAPE), 20, 20, 3), t),
    "as input and residual": lambda g, t: g.AddFusion(convolve(g, t, 20, 20, 3), t),
    "normalized": lambda g, t: g.LayerNormFusion(t, *g.normal(2, 20), begin_norm_axis=3, begin_params_axis=3),
}


@pytest.mark.parametrize("is_read_later", [False, True])
@pytest.mark.parametrize("reader", READERS)
def test_a_result_overwrites_only_what_is_no_longer_needed(reader, is_read_later):
    g = Trial()
    temporary = g.Neg(g.random(*SHAPE))
    view = g.Transpose(temporary, [0, 3, 2, 1])
    y = READERS[reader](g, temporary)
    g.check(g.SubFusion(y, view) if is_read_later else g.Softmax(y, axis=[1]))


def test_tensors_cross_numpy_steps_in_both_directions():
    g = Trial()
    early = g.Neg(g.random(30, 7))
    view = g.Transpose(early, [1, 0])
    y = g.MatMulFusion(g.LRN(view, bias=1, beta=1), g.LRN(early, bias=2, beta=1))
    g.check(g.MatMulFusion(y, view), ran=["NumPy", "Gemm"], allow_numpy=True)


def test_plans_of_different_sizes_share_weights_and_arenas():
    g = Trial()
    x = g.input("x", [-1, -1, -1, 16])
    data = g.build(convolve(g, convolve(g, convolve(g, x, 16, 24, 3), 24, 24, 3, 24), 24, 8))
    native, reference = (dotms.Interpreter(data, backend=name, threads=3) for name in ("native", "numpy"))
    for size in [(1, 2, 3), (2, 30, 30), (1, 8, 8), (1, 2, 3), (1, 60, 60), (0, 4, 4)]:
        image = g.normal(*size, 16)
        assert_close(native.run([image])[0], reference.run([image])[0])
