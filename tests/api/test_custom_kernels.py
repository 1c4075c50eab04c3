import pickle

import numpy as np
import pytest

import dotms
from support import BACKENDS, Builder, assert_same
from support.control import while_model

X = np.float32([[1, -2, 3], [-4, 5, -6]])


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["plain", "with infer"])
def keeping_shape(request):
    return lambda function: Kernel(function, (lambda x: [x]) if request.param else None)


class Kernel:
    __hash__ = None

    def __init__(self, function, infer):
        self.function, self.infer = function, infer

    def __call__(self, *arrays):
        return self.function(*arrays)


def between_native_nodes(**attr):
    """Mine(-x) + 1."""
    g = dotms.Builder()
    mine = g.Custom(g.Neg(g.input("x", (-1, 3))), type="Mine", attr=attr, name="mine")
    return g.build(g.AddFusion(mine, 1.0))


def run(kernel, backend):
    return dotms.Interpreter(between_native_nodes(), backend=backend, custom={"Mine": kernel}).run([X])[0]


def scale(x, attributes):
    return x * np.float32(float(attributes["by"]))


def test_shapes_change_and_inner_tensors_can_be_chosen(backend, keeping_shape):
    net = dotms.Interpreter(between_native_nodes(), backend=backend, custom={"Mine": keeping_shape(np.square)})
    for rows in (2, 1, 5, 7, 0, 9, 2):
        x = np.resize(X, (rows, 3))
        assert_same(net.run([x])[0], x * x + 1)
        assert_same(net.run([x], ["mine"])[0], x * x)


def test_shapes_may_follow_the_data(backend):
    net = dotms.Interpreter(between_native_nodes(), backend=backend, custom={"Mine": lambda x: x[x > 0]})
    assert_same(net.run([X])[0], [3.0, 5.0, 7.0])
    assert_same(net.run([np.minimum(X, 0) - (X == 1)])[0], [2.0, 3.0, 5.0, 7.0])


def test_each_node_has_its_attributes_and_a_pickle_keeps_the_kernels(backend):
    g = dotms.Builder()
    x = g.input("x", X.shape)
    model = g.build(*(g.Custom(x, type="Scale", attr={"by": by}) for by in (b"2", b"-3")))
    net = dotms.Interpreter(model, backend=backend, custom={"Scale": scale, "Unused": np.abs})
    assert net.model is model
    for each in (net, pickle.loads(pickle.dumps(net))):
        assert_same(np.stack(each.run([X])), np.stack([2 * X, -3 * X]))
    with pytest.raises(dotms.UnsupportedError, match=r"'Scale'.*custom="):
        dotms.Interpreter(model, custom={"Other": scale})


def test_infer_gets_plain_shapes(backend):
    seen = []

    def infer(x, attributes):
        seen.append((*map(type, x[0]), x[1], attributes["key"]))
        return [x]

    net = dotms.Interpreter(between_native_nodes(key=b"\0"), backend=backend, custom={"Mine": Kernel(np.abs, infer)})
    for rows in range(1, 5):
        net.run([np.resize(X, (rows, 3))])
    assert set(seen) == {(int, int, np.dtype(np.float32), b"\0")}


def test_several_inputs_and_outputs(backend):
    g = dotms.Builder()
    model = g.build(*g.Custom(g.input("x", X.shape), 2.0, type="Mine", outputs=2))
    net = dotms.Interpreter(model, backend=backend, custom={"Mine": lambda x, k: (x.T * k, np.int32(x.size))})
    assert [y.tolist() for y in net.run([X])] == [(2 * X.T).tolist(), 6]


def test_it_is_neither_folded_nor_merged_and_may_reuse_a_buffer(backend, keeping_shape):
    total = np.zeros(1, np.float32)
    g = dotms.Builder()
    x, one = g.input("x", (1,)), g.constant([1.0])
    first, second = (g.Custom(one, type="Count") for _ in range(2))
    model = g.build(g.AddFusion(g.MulFusion(first, second), x))
    net = dotms.Interpreter(model, backend=backend, custom={"Count": keeping_shape(lambda k: np.add(total, k, total))})
    assert [net.run([np.float32([0])])[0].item() for _ in range(2)] == [1 * 2, 3 * 4]


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[::-1, ::-1], np.asfortranarray, unaligned])
def test_results_may_lie_anyhow_in_memory(backend, keeping_shape, view):
    assert_same(run(keeping_shape(view), backend), view(-X) + 1)


def test_in_a_loop(backend, keeping_shape):
    g = Builder()
    data = while_model(
        g, [g.input("x", (1,))], lambda x: g.Less(x, 100.0), lambda x: [g.AddFusion(g.Custom(x, type="Twice"), 1.0)]
    )
    net = dotms.Interpreter(data, backend=backend, custom={"Twice": keeping_shape(lambda x: x + x)})
    assert_same(net.run([np.float32([1])])[0], [127.0])


def test_a_quantized_node_computes_on_floats(backend, keeping_shape):
    g = Builder()
    x = g.input("x", (2,), np.int8, quant=[(0.5, 0)])
    data = g.build(g.Custom(x, type="Mine", outputs=[g.tensor("y", (2,), np.int8, quant=[(0.25, 1)])], quant_type=5))
    net = dotms.Interpreter(data, backend=backend, custom={"Mine": keeping_shape(np.square)})
    assert_same(net.run([np.int8([2, -6])])[0], np.int8([5, 37]))


def test_it_overrides_a_built_in_type_for_one_interpreter(backend):
    g = dotms.Builder()
    model = g.build(g.Custom(g.input("x", X.shape), type="IsInf"))
    assert_same(dotms.Interpreter(model, backend=backend, custom={"IsInf": np.negative}).run([X])[0], -X)
    assert not dotms.Interpreter(model, backend=backend).run([X])[0].any()


@pytest.mark.parametrize(
    ("function", "infer", "message"),
    [
        (lambda x: None, None, "NumPy arrays, not NoneType"),
        (lambda x: (x, x), None, r"gave 2 output\(s\), but the node has 1"),
        (lambda x: x * 1j, None, "dtype complex"),
        (lambda x: x.astype(">f4"), None, "dtype >f4"),
        (lambda x: x.astype(object), None, "not all bytes"),
        (lambda x: x[:1], lambda x: [x], r"returned float32\[1, 3\] as output 0, but its `infer` gave float32\[2, 3\]"),
        (lambda x: x > 0, lambda x: [x], "returned bool"),
        (np.abs, lambda x: x, r"list of \(shape, dtype\)"),
        (np.abs, lambda x: [x, x], "gave 2 output"),
        (np.abs, lambda x: [((-1, 3), x[1])], "negative"),
    ],
)
def test_bad_results_are_refused(backend, function, infer, message):
    with pytest.raises(dotms.Error, match=f"node 'mine'.*{message}"):
        run(Kernel(function, infer), backend)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (lambda x: x.fill(0), ValueError),
        (Kernel(lambda x: x.fill(0), lambda x: [x]), ValueError),
        (Kernel(np.abs, lambda x: 1 / 0), ZeroDivisionError),
        (lambda x, attributes: attributes.clear(), AttributeError),
    ],
)
def test_exceptions_name_the_node_and_keep_their_cause(backend, kernel, cause):
    with pytest.raises(dotms.Error, match=f"node 'mine'.*'Mine' raised {cause.__name__}") as caught:
        run(kernel, backend)
    assert type(caught.value.__cause__) is cause


@pytest.mark.parametrize("custom", [np.abs, {"Mine": 3}, {1: np.abs}, {"Mine": Kernel(np.abs, 3)}])
def test_what_is_no_mapping_of_kernels_is_refused(custom):
    with pytest.raises(dotms.InputError, match="custom"):
        dotms.Interpreter(between_native_nodes(), custom=custom)
