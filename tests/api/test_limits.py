import sys
import tracemalloc
from contextlib import contextmanager

import flatbuffers
import numpy as np
import pytest

import dotms
from dotms._ir.record import Record
from dotms._ir.values import TensorList
from dotms._read.records import generated
from support import BACKENDS, Builder, assert_same
from support.control import fork, jump, while_model

MB = 2**20
HUGE = 2**20
FLOAT32 = 43
ONE = np.ones((1, 1, 1, 1), np.float32)

each_backend = pytest.mark.parametrize("backend", BACKENDS)


@contextmanager
def allocating_at_most(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] <= limit
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module", autouse=True)
def _imported():
    """So that lazy imports are not measured."""
    for backend in BACKENDS:
        dotms.Interpreter(chain(2), backend=backend).run([np.ones(3, np.float32)])


# Each takes a function that turns a value into a constant or into an input.
TERABYTES = {
    "Fill": lambda g, given: g.Fill(given(1.0), given([HUGE, HUGE])),
    "Tile": lambda g, given: g.TileFusion(given(ONE), given([1, HUGE, HUGE, 1])),
    "Range": lambda g, given: g.Range(given(0.0), given(1e12), given(1.0)),
    "OneHot": lambda g, given: g.OneHot(given([0] * 200), given(2**31 - 1), 1.0, 0.0, axis=-1),
    "BroadcastTo": lambda g, given: g.BroadcastTo(given(ONE), given([1, HUGE, HUGE, 1])),
    "Pad": lambda g, given: g.PadFusion(given(ONE), given([[0, 0], [0, HUGE], [HUGE, 0], [0, 0]])),
    "Resize": lambda g, given: g.Resize(given(ONE), given([HUGE, HUGE])),
    "Stack": lambda g, given: g.TensorListStack(
        g.TensorListReserve([HUGE], given(HUGE), element_dtype=FLOAT32), [HUGE], num_elements=-1
    ),
    "GetItem": lambda g, given: g.TensorListGetItem(
        g.TensorListReserve(given([HUGE, HUGE]), 1, element_dtype=FLOAT32), 0, given([HUGE, HUGE])
    ),
}


@each_backend
@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize("name", TERABYTES)
def test_terabytes_are_refused_before_allocating(name, is_constant, backend):
    g, feeds = Builder(), []

    def given(value):
        if is_constant:
            return value
        feeds.append(array := np.array(value, np.float32 if np.asarray(value).dtype.kind == "f" else np.int32))
        return g.input(f"x{len(feeds)}", array.shape, array.dtype)

    data = g.build(g.Neg(TERABYTES[name](g, given)))
    with allocating_at_most(4 * MB):
        model = dotms.load(data)
        assert len(model.infer_shapes()) == len(g.nodes)
        with pytest.raises(dotms.LimitError, match=r"needs? [\d,]{17,} bytes, and max_memory is 8,589,934,592"):
            dotms.Interpreter(model, backend=backend).run(feeds)


@each_backend
def test_a_huge_list_is_free_until_it_is_returned(backend):
    g = Builder()
    data = g.build(g.TensorListReserve([1], 2**31 - 1, element_dtype=FLOAT32))
    with allocating_at_most(MB), pytest.raises(dotms.LimitError, match="2,147,483,647 slots"):
        dotms.Interpreter(data, backend=backend).run([])


def test_a_list_counts_what_its_slots_hold():
    empty, big = TensorList(None, None, 2), np.zeros((4, 1000), np.float32)
    one = empty.put(0, big[0])
    assert empty.nbytes == 0
    assert 4000 <= one.nbytes < 5000
    assert not np.shares_memory(one.get(0), big)
    assert one.put(0, big[1]).nbytes == one.nbytes
    assert one.put(1, big[1]).nbytes == 2 * one.nbytes


def endless(step, start=lambda g, x: x):
    """A loop that replaces a value by `step(g, value, trip, x)` for ever."""
    g = Builder()
    x = g.input("x", [-1])
    return while_model(
        g,
        [[0], start(g, x), x],
        lambda i, value, x: g.NotEqual(i, [-1]),
        lambda i, value, x: (g.AddFusion(i, [1]), step(g, value, i, x), x),
    )


def empty_list(g, x):
    return g.TensorListReserve(-1, 0, element_dtype=FLOAT32)


def closure_over(g, value, x):
    with g.define(index := g.declare_subgraph(), 2) as parameters:
        g.returns(parameters[1])
    return g.PartialFusion(value, x, sub_graph_index=index)


GROWING = {
    "tensor": (endless(lambda g, value, i, x: g.Concat(value, value)), 1),
    "list": (endless(lambda g, items, i, x: g.TensorListSetItem(items, i, g.Neg(x)), empty_list), 5000),
    "list of scalars": (endless(lambda g, items, i, x: g.TensorListSetItem(items, i, g.Neg(x)), empty_list), 1),
    "closures": (endless(lambda g, value, i, x: closure_over(g, value, g.Neg(x))), 5000),
}


@each_backend
@pytest.mark.parametrize("name", GROWING)
def test_what_grows_for_ever_meets_max_memory(name, backend):
    data, size = GROWING[name]
    net = dotms.Interpreter(data, backend=backend, max_memory=MB // 4)
    with allocating_at_most(2 * MB), pytest.raises(dotms.LimitError, match="max_memory is 262,144"):
        net.run([np.ones(size, np.float32)])


@each_backend
def test_memory_that_is_given_back_does_not_count(backend):
    g = Builder()
    data = while_model(
        g,
        [[0], g.input("x", [10_000])],
        lambda i, x: g.Less(i, [100]),
        lambda i, x: (g.AddFusion(i, [1]), g.AddFusion(g.ReverseV2(x, axis=[0]), 1.0)),
    )
    results = dotms.Interpreter(data, backend=backend, max_memory=MB // 4).run([np.zeros(10_000, np.float32)])
    assert_same(results[1], np.full(10_000, 100, np.float32))


@each_backend
@pytest.mark.parametrize("keeps_all", [False, True])
def test_tensors_count_across_nodes_whose_shapes_depend_on_data(backend, keeps_all):
    g = Builder()
    shape, made = g.input("shape", [1], np.int32), []
    for value in range(20):
        made.append(
            g.Fill(float(value), shape) if keeps_all or not made else g.TileFusion(made[-1], g.Minimum(shape, [1]))
        )
    net = dotms.Interpreter(g.build(*(made if keeps_all else made[-1:])), backend=backend, max_memory=MB)
    if keeps_all:
        with pytest.raises(dotms.LimitError, match=r"in use|alive together"):
            net.run([np.int32([50_000])])
    else:
        assert net.run([np.int32([50_000])])[0].shape == (50_000,)


def recursion():
    """f(n, x) is x if n is 0, else f(n - 1, -x) + -x."""
    g = Builder()
    test, deeper, done = (g.declare_subgraph() for _ in range(3))
    jump(g, test, g.input("n", [1], np.int32), g.input("x", [-1]))
    with g.define(test, 2) as (n, x):
        fork(g, g.Greater(n, [0]), deeper, done, n, x)
    with g.define(deeper, 2) as (n, x):
        call = g.PartialFusion(g.SubFusion(n, [1]), negated := g.Neg(x), sub_graph_index=test)
        g.returns(g.AddFusion(g.Call(call, is_tail_call=False), negated))
    with g.define(done, 2) as (n, x):
        g.returns(x)
    return g.build(x)


@each_backend
def test_call_depth_is_bounded(backend):
    net = dotms.Interpreter(recursion(), backend=backend)
    assert_same(net.run([np.int32([10_000]), np.float32([1])])[0], [1.0])
    with pytest.raises(dotms.LimitError, match="nested more than 10,000 deep"):
        net.run([np.int32([10_001]), np.float32([1])])


@each_backend
def test_what_waiting_calls_hold_counts(backend):
    net, x = dotms.Interpreter(recursion(), backend=backend, max_memory=MB), np.ones(10_000, np.float32)
    with allocating_at_most(2 * MB), pytest.raises(dotms.LimitError, match="in use"):
        net.run([np.int32([1000]), x])
    assert_same(net.run([np.int32([10]), x])[0], x)


@each_backend
@pytest.mark.parametrize("step", [lambda g, x, *_: g.Neg(x), lambda g, x, *_: g.Unique(x, outputs=2)[0], None])
def test_the_timeout_ends_an_endless_loop(backend, step):
    g = Builder()
    jump(g, 0, x := g.input("x", [1]))
    net = dotms.Interpreter(endless(step) if step else g.build(x), backend=backend, timeout=0.05)
    with pytest.raises(dotms.LimitError, match=r"timeout of 0\.05 s"):
        net.run([np.ones(1, np.float32)])


def test_tables_cannot_share_one_vector_without_bound():
    builder, tensor, graph = flatbuffers.Builder(), generated("current", "Tensor"), generated("current", "MetaGraph")
    data = builder.CreateNumpyVector(np.zeros(100_000, np.uint8))
    tensor.Start(builder)
    tensor.AddData(builder, data)
    table = tensor.End(builder)
    graph.StartAllTensorsVector(builder, 10_000)
    for _ in range(10_000):
        builder.PrependUOffsetTRelative(table)
    tensors = builder.EndVector()
    graph.Start(builder)
    graph.AddAllTensors(builder, tensors)
    builder.Finish(graph.End(builder), b"MSL2")
    with allocating_at_most(MB), pytest.raises(dotms.InvalidModelError, match="far more data than it holds"):
        dotms.load(builder.Output())


def test_subgraphs_cannot_share_nodes_without_bound():
    g = Builder()
    y = g.AddN(*[g.input("x", [1])] * 1000)
    g.subgraphs += [Record("SubGraph", node_indices=[0]) for _ in range(1000)]
    with pytest.raises(dotms.LimitError, match="list node 0 1,001 times"):
        dotms.load(g.build(y))


def test_nodes_cannot_share_records_without_bound():
    g = Builder()
    weight = g.constant(np.ones((1000, 1), np.int8), quant=[(1.0, 0)] * 1000)
    with pytest.raises(dotms.LimitError, match="share tensors so widely"):
        dotms.load(g.build(g.AddN(*[weight] * 10_000)))


def test_a_long_list_of_axes_is_not_read():
    g = Builder()
    model = dotms.load(g.build(g.Transpose(g.input("x", [1]), np.zeros(100_000, np.int32))))
    with allocating_at_most(MB // 4), pytest.raises(dotms.Error):
        model.infer_shapes()


@each_backend
@pytest.mark.parametrize(("dtype", "quant"), [(np.float16, None), (np.int8, [(1.0, 0)] * 512)])
def test_a_shared_weight_is_converted_once(backend, dtype, quant):
    g = Builder()
    x, weight = g.input("x", [1, 512]), g.constant(np.eye(512, dtype=dtype), quant=quant)
    for _ in range(100):
        x = g.FullConnection(x, weight)
    data, feed = g.build(x), np.arange(512, dtype=np.float32)[None]
    with allocating_at_most(12 * MB):
        assert_same(dotms.Interpreter(data, backend=backend).run([feed])[0], feed)


def squared_by_reduction(g, x):
    return g.ReduceFusion(g.Stack(x, x), [0], mode=3)


@pytest.mark.parametrize("step", [lambda g, x: g.MulFusion(x, x), squared_by_reduction])
def test_shape_arithmetic_cannot_grow_without_bound(step):
    g = Builder()
    sizes = g.Shape(g.input("x", [-1, 3]))
    for _ in range(24):
        sizes = step(g, sizes)
    model = dotms.load(g.build(sizes))
    with allocating_at_most(MB):
        assert model.outputs[0].shape == (2,)


def chain(count):
    g = Builder()
    x = g.input("x", [3])
    for index in range(count):
        x = g.AddFusion(x, float(index)) if index % 2 else g.Sin(x)
    return g.build(x)


def fan(count):
    g = Builder()
    x = g.input("x", [3])
    return g.build(g.Concat(*(g.MulFusion(x, float(index)) for index in range(count))))


def fan_of_pivots(count):
    g = Builder()
    x = g.input("x", [3])
    return g.build(*(g.Unique(g.AddFusion(x, float(index)), outputs=2)[0] for index in range(count // 2)))


def many_subgraphs(count):
    g = Builder()
    indices = [g.declare_subgraph() for _ in range(count // 3)]
    jump(g, indices[0], g.input("x", [3]))
    for index in indices[:-1]:
        with g.define(index, 1) as (x,):
            jump(g, index + 1, g.Neg(x))
    with g.define(indices[-1], 1) as (x,):
        g.returns(x)
    return g.build(x)


def many_inputs(count):
    g = Builder()
    x = g.input("x", [-1])
    for index in range(count):
        x = g.AddFusion(x, g.input(f"x{index}", [-1]))
    return g.build(x)


def count_calls(data, backend):
    """Of Python and built-in functions, from loading to the first result. Unlike time, it is repeatable."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        model = dotms.load(data)
        model.infer_shapes()
        dotms.Interpreter(model, backend=backend).run({info.name: np.ones(3, np.float32) for info in model.inputs})
    finally:
        sys.setprofile(None)
    return calls


@each_backend
@pytest.mark.parametrize("make", [chain, fan, fan_of_pivots, many_subgraphs, many_inputs])
def test_work_grows_linearly(make, backend):
    count_calls(make(6), backend)
    small, medium, large = (count_calls(make(count), backend) for count in (30, 60, 120))
    assert large - medium < 2.2 * (medium - small)


def test_an_empty_file_is_refused_without_a_large_allocation(tmp_path):
    (path := tmp_path / "empty.ms").touch()
    tracemalloc.start()
    try:
        with pytest.raises(dotms.InvalidModelError, match="empty"):
            dotms.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
