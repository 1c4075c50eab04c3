"""Making and rewriting models. Expected values are worked by hand or with NumPy."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import dotms
from dotms._read.file import read_file
from support import BACKENDS, assert_same

MODELS = Path(__file__).parents[2] / "models"
X = np.float32([[1, -2, 3], [0, 5, -1]])


def run(model, *inputs):
    """Through a saved file, on both backends."""
    first, second = (dotms.Interpreter(model.to_bytes(), backend=backend).run(inputs) for backend in BACKENDS)
    for a, b in zip(first, second, strict=True):
        assert_same(a, b)
    return first


def chain():
    """y = relu(x + 1) * 2"""
    g = dotms.Builder()
    shifted = g.AddFusion(g.input("x", (-1, 3)), 1.0, name="shifted")
    positive = g.Activation(shifted, activation_type="RELU", name="positive")
    return g.build(g.MulFusion(positive, g.constant(2.0, "factor"), name="y"))


def test_a_model_from_nothing():
    g = dotms.Builder()
    y = g.Softmax(g.AddFusion(g.input("x", (-1, 3)), [1.0, 2.0, 0.0]), axis=[-1])
    assert (y.dtype, y.shape) == (np.float32, ("batch", 3))
    powers = np.exp(X + np.float32([1, 2, 0]))
    assert_same(run(g.build(y), X)[0], powers / powers.sum(1, keepdims=True))


def test_the_file_declares_what_was_inferred():
    g = dotms.Builder()
    values, indices = g.TopKFusion(g.input("x", (-1, 3)), 2, axis=-1, outputs=2, name="best")
    declared = {
        t.name: (t.data_type, t.dims.tolist()) for t in read_file(g.build(values, indices).to_bytes()).root.all_tensors
    }
    assert (declared["best:0"], declared["best:1"]) == ((43, [-1, 2]), (34, [-1, 2]))


def test_a_constant_is_a_copy():
    g, bias = dotms.Builder(), np.ones(3, np.float32)
    y = g.AddFusion(g.input("x", (2, 3)), bias)
    bias[:] = 7
    assert_same(run(g.build(y), X)[0], X + 1)


def test_what_is_built_is_checked():
    g = dotms.Builder()
    y = g.AddFusion(g.input("x", (2, 3)), [1.0, 2.0], name="sum")
    with pytest.raises(dotms.InvalidModelError, match=r"node 'sum' \(AddFusion\) with inputs float32\[2, 3\]"):
        g.build(y)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, x: g.Sofmax(x), "did you mean 'Softmax'"),
        (lambda g, x: g.Softmax(x, axes=[1]), "has no attribute 'axes'; it has axis"),
        (lambda g, x: g.Softmax(x, axis=[1.5]), "list of integers"),
        (lambda g, x: g.Concat(x, axis="1"), "must be of type int"),
        (lambda g, x: g.Concat(x, axis=2**70), "do not suit Concat"),
        (lambda g, x: g.Activation(x, activation_type="RELU7"), "not one of NO_ACTIVATION, RELU"),
        (lambda g, x: g.Custom(x, type=3), "type cannot be 3"),
        (lambda g, x: g.AddFusion(x, [2**40]), "do not fit int32"),
        (lambda g, x: g.AddFusion(x, None), "cannot hold"),
        (lambda g, x: g.AddFusion(x, chain().tensors["y"]), "belongs to another model"),
        (lambda g, x: g.input("x", (1,)), "already a tensor 'x'"),
        (lambda g, x: g.input("z", (1,), np.complex64), "cannot hold the dtype"),
        (lambda g, x: g.input("z", (-3,)), "negative size"),
        (lambda g, x: g.rename("y", "z"), "no tensor or node 'y'"),
        (lambda g, x: g.set_shape(g.Abs(x), (1,)), "is not an input"),
        (lambda g, x: g.set_quantization(x, dotms.Quantization(1, 0)), "holds no integers"),
        (lambda g, x: g.set_quantization(g.constant(np.int8([8])), dotms.Quantization(1, 0), bits=4), "fit 4 bits"),
        (lambda g, x: g.define(0, 1, abs), "no subgraph 0"),
        (lambda g, x: g.build(), "name the model's outputs"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    g = dotms.Builder()
    with pytest.raises(dotms.InputError, match=message):
        mistake(g, g.input("x", (2, 3)))


def test_a_node_is_replaced_and_the_source_stays():
    model = chain()
    g = dotms.Builder(model)
    g.replace("positive", g.Abs(*model.nodes[1].inputs))
    assert [node.op for node in g.build().nodes] == ["AddFusion", "Abs", "MulFusion"]
    assert_same(run(g.build(), X)[0], np.abs(X + 1) * 2)
    assert_same(run(model, X)[0], np.maximum(X + 1, 0) * 2)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("x", np.maximum(1 - X, 0) * 2), ("shifted", np.maximum(-1 - X, 0) * 2), ("y", np.maximum(X + 1, 0) * -2)],
)
def test_a_node_is_inserted_and_the_interface_keeps_its_names(name, expected):
    model = chain()
    g = dotms.Builder(model)
    g.replace(name, g.Neg(model.tensors[name]))
    assert g.build().input_names == ("x",)
    assert_same(run(g.build(), X)["y"], expected)


def test_every_node_can_be_made_again_from_its_parts():
    model = dotms.load(MODELS / "digits.ms")
    g = dotms.Builder(model)
    for node in model.nodes:
        g.replace(node.outputs[0], g.node(node.op, *node.inputs, name=f"new_{node.name}", **node.attributes))
    again, image = g.build(), np.linspace(0, 1, 64, dtype=np.float32).reshape(1, 8, 8, 1)
    assert [(n.name, n.attributes) for n in again.nodes] == [(f"new_{n.name}", n.attributes) for n in model.nodes]
    assert_same(run(again, image)["probabilities"], run(model, image)[0])


def test_names_and_shapes_change():
    g = dotms.Builder(chain())
    g.rename("y", "answer"), g.rename("x", "y"), g.set_shape("y", (2, 3))
    model = dotms.load(g.build().to_bytes())
    assert [(t.name, t.shape) for t in model.inputs + model.outputs] == [("y", (2, 3)), ("answer", (2, 3))]


def test_an_old_file_is_rewritten_in_the_current_schema():
    model = dotms.load(MODELS / "xor_v0.ms")
    g = dotms.Builder(model)
    g.replace("xor", g.SubFusion(1.0, model.tensors["xor"]))
    assert_same(run(g.build(), np.load(MODELS / "xor_bits.npy"))[0], [[1.0], [0.0], [0.0], [1.0]])


@pytest.mark.parametrize("bits", [3, 4, 8, 11])
def test_quantized_weights(bits):
    codes = np.random.default_rng(0).integers(
        -(2 ** (bits - 1)), 2 ** (bits - 1), (3, 401), np.int8 if bits < 9 else np.int16
    )
    scales = np.linspace(0.5, 2, 401)
    g = dotms.Builder()
    weight = g.constant(codes, "w")
    g.set_quantization(weight, dotms.Quantization(tuple(scales), 1), bits=bits)
    model = g.build(g.MatMulFusion(g.input("x", (2, 3)), weight))
    real = np.float32((codes - 1.0) * scales)
    assert_same(weight.dequantized(), real)
    assert_same(run(model, X)[0], X @ real, atol=1e-3)
    root = read_file(model.to_bytes()).root
    assert root.nodes[0].quant_type == 4
    assert 0 <= len(root.all_tensors[1].data) - codes.size * bits / 8 < 2


def test_a_quantized_result():
    g = dotms.Builder()
    x = g.input("x", (3,), np.int8)
    y = g.AddFusion(x, x)
    g.set_quantization(x, dotms.Quantization(0.5, 0)), g.set_quantization(y, dotms.Quantization(0.25, 10))
    assert_same(run(g.build(y), np.int8([1, -3, 100]))[0], np.int8([14, -2, 127]))


def test_scales_never_move_to_another_axis():
    g = dotms.Builder()
    weight = g.constant(np.int8([[1, 2, 3]] * 3), "w")
    g.set_quantization(weight, dotms.Quantization((1.0, 2.0, 4.0), 0))
    model = g.build(g.MatMulFusion(g.input("x", (2, 3)), weight, name="y"))
    g = dotms.Builder(model)
    g.replace("y", g.MatMulFusion(*model.nodes[0].inputs, transpose_b=True))
    with pytest.raises(dotms.InputError, match="run along axis 1"):
        g.build()


def doubling_loop():
    """Doubles x until its sum passes 100, and then adds 1."""
    g = dotms.Builder()
    test, body, after = map(g.subgraph, ("test", "body", "after"))

    def bound(subgraph, x):
        return g.PartialFusion(x, sub_graph_index=subgraph)

    g.Call(bound(test, g.Abs(g.input("x", (3,)), name="start")))
    g.define(
        test,
        1,
        lambda x: g.Call(
            g.Switch(g.Less(g.ReduceFusion(x, [0], mode="ReduceSum"), 100.0), bound(body, x), bound(after, x))
        ),
    )
    g.define(body, 1, lambda x: g.Call(bound(test, g.MulFusion(x, 2.0, name="doubled"))))
    return g.build(*g.define(after, 1, lambda x: g.AddFusion(x, 1.0, name="y")))


def test_a_loop_is_built_changed_and_cut():
    model, x = doubling_loop(), np.float32([1, -2, 3])
    assert_same(run(model, x)[0], [33.0, 65.0, 97.0])
    assert [node.subgraph for node in model.nodes if node.name in ("start", "doubled", "y")] == [0, 2, 3]
    g = dotms.Builder(model)
    g.replace("doubled", g.MulFusion(model.tensors["doubled"], 5.0))
    assert_same(run(g.build(), x)[0], [101.0, 201.0, 301.0])
    assert_same(run(model.extract(outputs=["start"]), x)[0], [1.0, 2.0, 3.0])
    assert_same(run(model.extract(["start"]), x)[0], [65.0, -127.0, 193.0])
    assert_same(run(model.extract(["body/0"], ["doubled"]), x)[0], 2 * x)
    with pytest.raises(dotms.InputError, match="part of a loop"):
        model.extract(["doubled"])
    with pytest.raises(dotms.InputError, match="make it an input"):
        model.extract(outputs=["doubled"])
    with pytest.raises(dotms.InputError, match="within one"):
        model.extract(["start"], ["doubled"])


def test_a_built_model_pickles():
    assert_same(run(pickle.loads(pickle.dumps(chain())), X)[0], np.maximum(X + 1, 0) * 2)


def test_a_borrowed_weight_keeps_its_axis_too():
    g = dotms.Builder()
    weight = g.constant(np.int8([[1, 2, 3]] * 3), "w")
    g.set_quantization(weight, dotms.Quantization((1.0, 2.0, 4.0), 0))
    weight = g.build(g.MatMulFusion(g.input("x", (2, 3)), weight)).tensors["w"]
    g = dotms.Builder()
    x = g.input("x", (2, 3))
    assert_same(run(g.build(g.MatMulFusion(x, weight)), X)[0], X @ np.float32([[1, 4, 12]] * 3))
    with pytest.raises(dotms.InputError, match="run along axis 1"):
        g.build(g.MatMulFusion(x, weight, transpose_b=True))


def test_an_assert_stays_and_a_replaced_random_node_goes():
    g = dotms.Builder()
    x = g.input("x", (2, 3))
    g.Assert(g.input("is_fine", (), bool))
    g = dotms.Builder(g.build(g.AddFusion(x, g.RandomNormal(x, name="noise"))))
    g.replace("noise", 1.0)
    assert [node.op for node in g.build().nodes] == ["Assert", "AddFusion"]
