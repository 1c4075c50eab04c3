"""`precision="float16"`, against NumPy's own float16."""

import pickle

import numpy as np
import pytest

import dotms
from support import BACKENDS, Builder

FLOAT32, WEIGHTS_ONLY = 43, 4

pytestmark = [pytest.mark.parametrize("backend", BACKENDS), pytest.mark.filterwarnings("ignore:overflow")]


def half(x):
    return np.asarray(x, np.float32).astype(np.float16)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def in_float16(model, backend):
    return dotms.Interpreter(model, backend=backend, precision="float16")


def assert_exactly(got, want):
    assert got.dtype == np.float32
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
def test_every_float16_and_what_lies_between_is_rounded_as_numpy_does(backend, isa, monkeypatch):
    monkeypatch.setenv("DOTMS_ISA", isa)
    values = np.append(np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32), np.float32(65536))
    ties = (values[1:] + values[:-1]) / 2
    x = np.concatenate([values, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e-45, 1e5, 3e38, np.inf]])
    x = np.float32([*x, *-x, np.nan])
    g = Builder()
    (y,) = in_float16(g.build(g.input("x", (-1,))), backend).run([x])
    assert_exactly(y, half(x))
    assert (np.signbit(y) == np.signbit(x))[:-1].all()


def test_a_chain_is_rounded_after_each_node(backend):
    a, b, x = normal(50), normal(1, 50), normal(9, 50)
    g = Builder()
    y = g.DivFusion(g.AddFusion(g.MulFusion(g.Transpose(g.input("x", (50, -1)), [1, 0]), a), b), 0.3)
    y = g.DivFusion(1.0, g.Sqrt(g.Square(y)))
    net = in_float16(g.build(y), backend)
    for rows in (9, 4, 5):
        want = 1 / np.sqrt(np.square((half(x[:rows]) * half(a) + half(b)) / half(0.3)))
        assert_exactly(net.run([x[:rows].T])[0], want)


@pytest.mark.parametrize("size", [8, 256])  # A large weight is held in another form.
@pytest.mark.parametrize("is_quantized", [False, True])
def test_weights_are_rounded_and_absorb_nothing(backend, size, is_quantized):
    """One input to a row, so that the sums are exact in any order."""
    codes, scale, shift = np.int8(normal(size, size) * 25), normal(size), normal(1, size)
    weight = np.float32(codes * 0.0123) if is_quantized else normal(size, size)
    g = Builder()
    stored = g.constant(codes, quant=[(0.0123, 0)]) if is_quantized else weight
    y = g.MatMulFusion(g.input("x", (size, size)), stored, quant_type=WEIGHTS_ONLY * is_quantized)
    x = np.diag(normal(size) + 3)
    want = np.diag(half(x))[:, None] * half(weight) * half(scale) + half(shift)
    assert_exactly(in_float16(g.build(g.AddFusion(g.MulFusion(y, scale), shift)), backend).run([x])[0], want)


def test_folded_constants_are_rounded_at_each_step(backend):
    a, b, x = normal(5000), normal(1, 5000), normal(2, 5000)
    g = Builder()
    model = g.build(g.AddFusion(g.input("x", x.shape), g.SubFusion(g.MulFusion(a, b), a)), g.constant(a))
    y, constant = in_float16(model, backend).run([x])
    assert_exactly(y, half(x) + (half(a) * half(b) - half(a)))
    assert_exactly(constant, half(a))


def test_a_loop_with_lists(backend):
    g = Builder()
    rows, (test, body, end) = g.input("rows", (40, 6)), (g.declare_subgraph() for _ in range(3))
    lists = g.TensorListFromTensor(rows, [6]), g.TensorListReserve([6], 40, element_dtype=FLOAT32)
    g.returns(g.Call(g.PartialFusion(0, normal(6), *lists, sub_graph_index=test)))
    with g.define(test, 4) as state:
        g.returns(
            g.Call(g.Switch(g.Less(state[0], 40), *(g.PartialFusion(*state, sub_graph_index=i) for i in (body, end))))
        )
    with g.define(body, 4) as (i, total, read, written):
        row = g.TensorListGetItem(read, i, [6], element_dtype=FLOAT32)
        total = g.AddFusion(g.MulFusion(total, 0.9), row, name="total")
        following = g.AddFusion(i, 1), total, read, g.TensorListSetItem(written, i, total)
        g.returns(g.Call(g.PartialFusion(*following, sub_graph_index=test)))
    with g.define(end, 4) as state:
        g.returns(y := g.TensorListStack(state[3], [6], num_elements=-1, element_dtype=FLOAT32))
    want = [half(normal(6))]
    for row in half(normal(40, 6)):
        want.append(want[-1] * half(0.9) + row)
    net = in_float16(g.build(y), backend)
    assert_exactly(net.run([normal(40, 6)])[0], want[1:])
    last, given = net.run([normal(40, 6)], ["total", "rows"])
    assert_exactly(last, want[-1])
    assert_exactly(given, half(normal(40, 6)))


def test_integers_and_what_sets_sizes_are_left_alone(backend):
    g = Builder()
    model = g.build(g.AddFusion(g.input("n", (1,), np.int32), 70001), g.Range(0.0, 4099.0, 1.0))
    total, steps = in_float16(model, backend).run([np.int32([2])])
    assert total.tolist() == [70003]
    assert_exactly(steps, half(np.arange(4099)))


def overflowing():
    g = Builder()
    return g.build(g.DivFusion(g.Square(g.AddFusion(g.input("x", (2,)), 0.1, name="sum"), name="square"), 1000.0))


def test_inner_tensors_dumps_and_pickling(backend, tmp_path):
    net, x = pickle.loads(pickle.dumps(in_float16(overflowing(), backend))), np.float32([1.2345, 300])
    assert net.precision == "float16"
    assert_exactly(net.run([x], ["sum"])[0], half(x) + half(0.1))
    dumped = dotms.dump(net, [x], tmp_path)
    assert [entry.op for entry in dumped] == [None, "AddFusion", "Square", "DivFusion"]
    assert_exactly(np.load(tmp_path / dumped[2].file), np.square(half(x) + half(0.1)))


def test_check_finds_an_overflow_that_float32_does_not_have(backend):
    x, plain = np.float32([1, 300]), dotms.Interpreter(overflowing(), backend=backend)
    found = dotms.check(in_float16(plain.model, backend), [x]).first_non_finite
    assert (found.node, found.op, found.infinities) == ("square", "Square", 1)
    assert plain.precision == "float32"
    assert dotms.check(plain, [x]).first_non_finite is None


@pytest.mark.parametrize("precision", ["half", None, np.float16])
def test_other_precisions_are_refused(backend, precision):
    with pytest.raises(dotms.InputError, match="precision must be"):
        dotms.Interpreter(overflowing(), backend=backend, precision=precision)
