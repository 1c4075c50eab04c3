"""Reading, cutting, changing and saving a loaded model."""

import re
from pathlib import Path

import numpy as np
import pytest

import dotms
from dotms._ir.record import Record
from dotms._read.file import read_file
from support import Builder, assert_same, encoders

PROJECT = Path(__file__).parents[2]
X = np.float32([[1, -2, 3], [0, 5, -1]])
CODES = np.int8([[1, -2], [3, 0], [-4, 2]])


def run(model, *inputs):
    return list(dotms.Interpreter(model.to_bytes()).run(inputs))


def two_paths():
    """y = relu(x w) + mask, with w = CODES * (0.5, 2)."""
    g = Builder(version="MindSpore Lite 2.1.0")
    x, mask = g.input("x", (-1, 3)), g.input("mask", (2,))
    product = g.MatMulFusion(x, g.constant(CODES, "w", quant=[(0.5, 0), (2.0, 0)]), name="product", quant_type=4)
    positive = g.Activation(product, activation_type=1, name="relu", outputs=[g.tensor("positive")])
    return dotms.load(g.build(g.AddFusion(positive, mask, name="y")))


def test_nodes_and_tensors_are_the_files():
    model = two_paths()
    assert [(node.name, node.op, node.subgraph) for node in model.nodes[:2]] == [
        ("product", "MatMulFusion", 0),
        ("relu", "Activation", 0),
    ]
    assert model.nodes[0].attributes == {"transpose_a": False, "transpose_b": False, "activation_type": 0}
    assert model.nodes[1].attributes["activation_type"].name == "RELU"
    weight, positive = model.nodes[0].inputs[1], model.tensors["positive"]
    assert weight == model.tensors["w"]
    assert (weight.dtype, weight.shape, weight.quantization) == (np.int8, (3, 2), dotms.Quantization((0.5, 2), (0, 0)))
    assert_same(weight.value, CODES)
    assert_same(weight.dequantized(), CODES * np.float32([0.5, 2]))
    assert (positive.dtype, positive.shape, positive.value) == (np.float32, ("batch", 2), None)
    with pytest.raises(ValueError, match="read-only"):
        weight.value[0] = 0
    with pytest.raises(TypeError):
        model.nodes[0].attributes["transpose_a"] = True
    with pytest.raises(dotms.InputError, match="not a constant"):
        positive.dequantized()


def test_an_old_file_is_shown_in_the_current_names():
    g = Builder("1.1")
    model = dotms.load(g.build(g.Sgd(g.SoftMax(g.input("x", (2, 3)), axis=1), dampening=0.5)))
    assert [(node.op, dict(node.attributes).get("axis")) for node in model.nodes] == [("Softmax", (1,)), ("Sgd", None)]
    assert model.nodes[1].attributes["dampening"] == 0.5
    assert_same(run(model.extract(outputs=[model.nodes[0].name]), 0 * X)[0], np.full((2, 3), 1 / 3, np.float32))


def test_repeated_names_are_all_listed():
    g = Builder()
    model = dotms.load(g.build(g.Neg(g.Abs(g.input("t", (1,)), name="t"), name="t")))
    assert [(key, tensor.name) for key, tensor in model.tensors.items()] == [("t", "t"), ("t#2", "t"), ("t#3", "t")]


def test_unknown_custom_attributes_are_shown_and_saved():
    g = Builder()
    attr = [Record("Attribute", name="blob", data=np.uint8([0, 255, 7]))]
    model = dotms.load(g.build(g.Custom(g.Abs(g.input("x", (2, 3)), name="size"), type="Vendor", attr=attr)))
    for each in (model, dotms.load(model.extract(["size"]).to_bytes())):
        assert each.nodes[-1].attributes == {"type": "Vendor", "attr": {"blob": b"\0\xff\7"}}


@pytest.mark.parametrize(
    ("encode", "fields"),
    [
        (lambda values: encoders.bit_packed(values, 5), {"weight_quant_compress_type": 4}),
        (lambda values: encoders.indexed(values, 5), {"weight_quant_compress_type": 1}),
        (lambda values: encoders.sparse(values, 5, [0]), {"weight_quant_compress_type": 2}),
        (lambda values: encoders.fse(values, "i"), {"weight_quant_compress_type": 5}),
        (encoders.huffman, {"enable_huffman_code": True}),
    ],
)
@pytest.mark.parametrize("columns", [8, 2**13])
def test_compressed_weights_are_saved_as_they_were(encode, fields, columns):
    codes = np.random.default_rng(0).integers(-16, 16, (4, columns))
    data, g = encode(codes.ravel().tolist()), Builder()
    quant = [{"scale": 0.5, "num_bits": 5, "inited": True, "min": -8.0}]
    w = g.tensor("w", codes.shape, np.int8, data=np.frombuffer(data, np.uint8), node_type=0, quant=quant, **fields)
    model = dotms.load(g.build(g.MatMulFusion(g.input("x", (1, 4)), w, quant_type=4)))
    dotms.Interpreter(model).run([np.ones((1, 4), np.float32)])  # Packing takes the stored form's place.
    (saved,) = (record for record in read_file(model.to_bytes()).root.all_tensors if record.name == "w")
    assert saved.data.tobytes() == data
    assert fields.items() <= saved.fields.items()
    assert saved.quant_params[["scale", "num_bits", "min"]].tolist() == [(0.5, 5, -8.0)]
    assert_same(model.tensors["w"].value, np.int8(codes))


def test_the_halves_of_a_model_give_its_answer():
    model, mask = two_paths(), np.float32([10, 20])
    first, second = model.extract(outputs=["relu"]), model.extract(inputs="positive")
    assert (first.input_names, second.input_names) == (("x",), ("positive", "mask"))
    assert "w" not in second.tensors
    (middle,) = run(first, X)
    assert_same(middle, np.maximum(X @ (CODES * np.float32([0.5, 2])), 0))
    assert_same(run(second, middle, mask)[0], middle + mask)


def test_a_cut_through_one_of_several_outputs():
    g = Builder()
    left, right = g.Split(g.input("x", (4,)), output_num=2, outputs=2, name="split")
    part = dotms.load(g.build(g.SubFusion(left, right))).extract(["split:0"])
    assert_same(run(part, np.float32([10, 20]), np.float32([1, 2, 3, 4]))[0], [7.0, 16.0])


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(dotms.InputError, match="did you mean 'positive'"):
        two_paths().extract(["positiv"])


def test_new_values():
    model, mask = two_paths(), np.zeros(2, np.float32)
    assert_same(run(model.with_values({"w": np.ones((3, 2), int)}), X, mask)[0], [[1.0, 4.0], [2.0, 8.0]])
    assert_same(run(model.with_values({"w": np.full((3, 2), 0.25)}), X, mask)[0], [[0.5, 0.5], [1.0, 1.0]])
    frozen = model.with_values({"mask": [1, 2], "product": [[-1, 5]]})
    assert (frozen.input_names, len(frozen.nodes)) == (("x",), 2)
    assert_same(run(frozen, X)[0], [[1.0, 7.0]])
    assert_same(model.tensors["w"].value, CODES)
    with pytest.raises(dotms.InputError, match="do not fit int8"):
        model.with_values({"w": np.full((3, 2), 200)})
    with pytest.raises(dotms.InvalidModelError, match="node 'product'"):
        model.with_values({"w": np.ones((4, 2), np.int8)})


def test_saving_never_harms_the_source(tmp_path):
    (tmp_path / "w.msw").write_bytes(np.float32([1, 2, 3]).tobytes())
    g = Builder()
    weight = g.tensor("w", (3,), node_type=0, external_data=[Record("ExternalData", location="w.msw", length=12)])
    (tmp_path / "m.ms").write_bytes(g.build(g.AddFusion(g.input("x", (2, 3)), weight)))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    model = dotms.Builder(dotms.load(tmp_path / "m.ms")).build()
    for path in before:
        with pytest.raises(dotms.InputError, match="came from"):
            model.save(path)
    with pytest.raises(dotms.InputError, match="cannot write"):
        model.save(tmp_path / "missing" / "new.ms")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    model.save(tmp_path / "new.ms")
    assert_same(dotms.Interpreter((tmp_path / "new.ms").read_bytes()).run([X])[0], X + np.float32([1, 2, 3]))


def test_the_examples_of_the_manual_run(tmp_path, monkeypatch, capsys):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/digits.ms").write_bytes((PROJECT / "models/digits.ms").read_bytes())
    page, names = (PROJECT / "docs/editing.md").read_text(encoding="utf-8"), {}
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
        assert capsys.readouterr().out.splitlines() == re.findall(r"^print\(.*  # (.*)", example, re.MULTILINE)
    image = np.load(PROJECT / "models/digits.npz")["image"]
    answers = dotms.Interpreter("mended.ms").run([image])[0]
    np.testing.assert_allclose(answers, np.load(PROJECT / "models/digits.npz")["probabilities"], atol=0.03)
