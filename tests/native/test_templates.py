"""A graph gets its plans for new sizes from templates, without planning."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dotms
from dotms._interpreter import runner_of
from dotms._ir import tracing
from dotms._runtime.planner import Planner
from support.control import while_model
from support.layers import convolve
from support.trial import Trial, assert_close, poisoned_arenas

FLOAT32, INT32, SUM = 43, 34, 4
WIDTH, HEADS, POSITIONS = 24, 2, 64


def size_of(g, x, axis):
    return g.Gather(g.Shape(x), [axis], 0)


def encoder(g):
    """As exporters write one: positions cut to the length, and heads reshaped by computed shapes."""
    ids, mask = g.input("ids", [-1, -1], np.int32), g.input("mask", [-1, -1], np.int32)
    batch, length = size_of(g, ids, 0), size_of(g, ids, 1)
    positions = g.StridedSlice(g.normal(POSITIONS, WIDTH), [0], length, [0], [1])
    x = g.AddFusion(g.Gather(g.normal(50, WIDTH), ids, 0), positions)
    bias = g.MulFusion(g.SubFusion(1.0, g.Cast(g.Unsqueeze(mask, axis=[1, 2]), FLOAT32)), -1e4)
    split, joined = (g.Concat(batch, length, tail, axis=0) for tail in ([HEADS, -1], [WIDTH]))
    for _ in range(2):
        q, k, v = (g.Transpose(g.Reshape(dense(g, x), split), [0, 2, 1, 3]) for _ in range(3))
        weights = g.Softmax(g.AddFusion(g.MatMulFusion(q, k, transpose_b=True), bias), axis=[-1])
        attended = g.Reshape(g.Transpose(g.MatMulFusion(weights, v), [0, 2, 1, 3]), joined)
        x = g.AddFusion(dense(g, attended), x)
        x = g.LayerNormFusion(x, *g.normal(2, WIDTH), begin_norm_axis=2, begin_params_axis=2)
    return [x, g.Gather(x, 0, 1)], lambda n: [g.rng.integers(0, high, (2, n), np.int32) for high in (50, 2)]


def dense(g, x):
    return g.MatMulFusion(x, g.weights(WIDTH, WIDTH), g.normal(WIDTH), transpose_b=True)


def of_rows(build):
    def network(g):
        return build(g, g.input("x", [-1, WIDTH])), lambda n: [g.normal(n, WIDTH)]

    return network


def generated(g, x):
    rows = size_of(g, x, 0)
    counting = g.Range(5, g.Reshape(g.AddFusion(g.MulFusion(rows, 2), 5), []), 2)
    halves = g.ConstantOfShape(g.Shape(x), data_type=FLOAT32, value=[0.5])
    return [
        g.AddFusion(g.Cast(counting, FLOAT32), g.ReduceFusion(x)),
        g.AddFusion(halves, x),
        g.Fill(g.ReduceFusion(x), rows),
        g.OnesLike(x),
    ]


def sliced(g, x):
    half = g.FloorDiv(size_of(g, x, 0), 2)
    parts = [g.StridedSlice(x, [-2], [0], [-3]), g.SliceFusion(x, half, [-1]), g.ReverseV2(x, axis=[0])]
    return [g.Concat(*parts, axis=0), *g.Split(x, output_num=2, axis=0, outputs=2)]


def indexed(g, x):
    best = g.ArgMaxFusion(x, axis=0, keep_dims=True)
    places = g.Stack(g.Reshape(best, [-1]), np.arange(WIDTH, dtype=np.int32), axis=1)
    return [
        g.ScatterElements(g.Tril(x), best, g.GatherD(g.CumSum(x, 0), 0, best)),
        g.GatherNd(x, places),
        g.OneHot(best, size_of(g, x, 0), [0.0, 1.0], axis=1),
        *g.TopKFusion(x, 3, outputs=2),
    ]


def recurrent(g):
    x, state = g.input("x", [-1, 2, 4]), g.normal(1, 2, 4)
    results = g.LSTM(x, *g.normal(2, 1, 16, 4), g.normal(1, 32), state, state, outputs=3)
    return results, lambda n: [g.normal(n, 2, 4)]


def images(g):
    x = convolve(g, g.input("x", [1, -1, -1, 3]), 3, 16, 3, pad_mode=0, pad_list=[1, 1, 1, 1], stride=[2, 2])
    y = g.MaxPoolFusion(convolve(g, convolve(g, x, 16, 16, 3, 16), 16, 8), kernel_size=[2, 2], strides=[1, 1])
    return [y], lambda n: [g.normal(1, n, n + 3, 3)]


FOLLOWED = {
    "data against a size": of_rows(lambda g, x: [g.Less(g.Cast(g.Gather(x, 0, 1), INT32), size_of(g, x, 0))]),
    "encoder": encoder,
    "generated": of_rows(generated),
    "sliced": of_rows(sliced),
    "per channel": of_rows(lambda g, x: [g.MulFusion(g.TileFusion(x, [30, 1]), g.normal(WIDTH))]),
    "columns": of_rows(lambda g, x: [g.Softmax(g.MatMulFusion(g.Neg(x), g.normal(WIDTH, 9)), axis=[0])]),
    "recurrent": recurrent,
    "images": images,
    "size as padding": of_rows(lambda g, x: [g.PadFusion(x, g.Concat(size_of(g, x, 0), [0, 0, 0], axis=0))]),
    "resized": of_rows(lambda g, x: [g.Resize(g.Reshape(x, [1, -1, 6, 4]), [7, 9])]),
    "size as data": of_rows(lambda g, x: [g.DivFusion(x, g.Cast(size_of(g, x, 0), FLOAT32))]),
    "size as an output": of_rows(lambda g, x: [g.Neg(x), g.Shape(x)]),
    "cut weights": of_rows(
        lambda g, x: [g.MatMulFusion(x, g.SliceFusion(g.normal(WIDTH, 64), [0], size_of(g, x, 0), axes=[1]))]
    ),
    "resized by a scale": of_rows(lambda g, x: [g.Resize(g.Reshape(x, [1, -1, 6, 4]), [1.3, 0.7])]),
    "float range": of_rows(lambda g, x: [g.Sin(g.Range(0.0, g.Cast(size_of(g, x, 0), FLOAT32), 1.0))]),
    "indexed": of_rows(indexed),
    "numpy step": of_rows(lambda g, x: [g.Neg(g.LRN(x, bias=1, alpha=1, beta=1))]),
}
SPECIALIZED = {
    "size as a float": of_rows(lambda g, x: [g.Range(0.5, g.Cast(size_of(g, x, 0), FLOAT32), 1.0)]),
}


@pytest.fixture
def plans(monkeypatch):
    made, plan = [], Planner._plan

    def counting(planner, *arguments):
        made.extend([arguments] if planner.backend.specializes else [])
        return plan(planner, *arguments)

    monkeypatch.setattr(Planner, "_plan", counting)
    return made


def interpreters(network, **options):
    g = Trial()
    outputs, inputs_of = network(g)
    model = dotms.load(g.build(*outputs))
    return dotms.Interpreter(model, backend="native", **options), dotms.Interpreter(model, backend="numpy"), inputs_of


def compare(native, reference, inputs):
    for got, want in zip(native.run(inputs), reference.run(inputs), strict=True):
        assert_close(got, want, 1e-4)


def sweep(network, threads):
    native, reference, inputs_of = interpreters(network, threads=threads)
    with poisoned_arenas():
        for size in np.random.default_rng(threads).permutation(range(5, POSITIONS + 1)).tolist():
            compare(native, reference, inputs_of(size))
    return native, reference, inputs_of


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", FOLLOWED)
def test_sixty_sizes_take_few_plans(name, threads, plans):
    sweep(FOLLOWED[name], threads)
    assert 2 <= len(plans) <= 12


@pytest.mark.parametrize("name", SPECIALIZED)
def test_tracing_stops_where_templates_do_not_serve(name, plans):
    sweep(SPECIALIZED[name], 1)
    assert 60 <= len(plans) <= 66


BROKEN = {  # Where the first column has its positive elements decides a size.
    "found rows": lambda g, x, chosen: g.Softmax(g.GatherNd(x, g.Where(chosen)), axis=[0]),
    "counted rows": lambda g, x, chosen: g.Sin(g.SliceFusion(x, [0], count_of(g, chosen), axes=[0])),
    "numpy pivot": lambda g, x, chosen: g.Neg(g.Unique(g.Where(chosen, g.Gather(x, 1, 1), 0.0), outputs=2)[0]),
}


def count_of(g, truths):
    return g.ReduceFusion(g.Cast(truths, INT32), [0], mode=SUM, keep_dims=True)


@pytest.mark.parametrize("name", BROKEN)
def test_sizes_that_come_from_data_take_few_plans(name, plans):
    network = of_rows(lambda g, x: [BROKEN[name](g, x, g.Greater(g.Gather(x, 0, 1), 0.0))])
    native, reference, _ = sweep(network, 1)
    assert len(plans) <= 20
    for sign in (-1, 1):
        compare(native, reference, [np.full((9, WIDTH), sign, np.float32)])


def test_a_loop_whose_state_grows_takes_few_plans(plans):
    g = Trial()
    row, weight = g.normal(1, WIDTH), g.weights(WIDTH, WIDTH)
    model = while_model(
        g,
        [g.feed(100), g.feed(row, [-1, WIDTH])],
        lambda trips, x: g.Greater(trips, 0),
        lambda trips, x: [g.SubFusion(trips, 1), g.Concat(g.Sin(g.MatMulFusion(x, weight)), row, axis=0)],
    )
    want = row
    for _ in range(100):
        want = np.concatenate([np.sin(want @ weight), row])
    with poisoned_arenas():
        assert_close(dotms.Interpreter(model, backend="native").run(g.feeds)[1], want, 1e-4)
    assert len(plans) <= 25


def test_sizes_that_the_graph_refuses_are_refused_beside_a_template():
    native, reference, inputs_of = sweep(encoder, 1)
    with pytest.raises(dotms.Error, match="do not broadcast"):
        native.run(inputs_of(POSITIONS + 1))
    with pytest.raises(dotms.Error, match="do not broadcast"):
        native.run([inputs_of(9)[0], inputs_of(10)[1]])
    for size in (1, 2, 3):
        compare(native, reference, inputs_of(size))


def test_the_memory_limit_holds_beside_a_template():
    native, reference, inputs_of = interpreters(FOLLOWED["columns"], threads=1, max_memory=100_000)
    for size in (20, 21, 22):
        compare(native, reference, inputs_of(size))
    with pytest.raises(dotms.LimitError):
        native.run(inputs_of(2000))


def test_templates_share_the_packed_weights():
    native, _, inputs_of = interpreters(encoder, threads=1)
    native.run(inputs_of(5))
    before = runner_of(native).backend.machine._weight_bytes
    for size in range(6, 30):
        native.run(inputs_of(size))
    assert runner_of(native).backend.machine._weight_bytes == before > 0


def test_threads_trace_and_replay_at_once():
    native, reference, inputs_of = interpreters(encoder, threads=2)
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(compare, native, reference, inputs_of(size)) for size in range(1, POSITIONS)]
    assert [call.exception() for call in calls] == [None] * len(calls)


def test_a_trace_that_grows_too_long_gives_way_to_planning(plans, monkeypatch):
    monkeypatch.setattr(tracing, "_MOST_SLOTS", 20)
    sweep(encoder, 1)
    assert len(plans) == 61
