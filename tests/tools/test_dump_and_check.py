"""`dotms.dump` and `dotms.check`."""

import json
import tracemalloc

import numpy as np
import pytest

import dotms
from support import BACKENDS, Builder, assert_same
from support.control import while_model


@pytest.fixture(params=BACKENDS)
def make(request):
    return lambda data: dotms.Interpreter(data, backend=request.param)


def read_dump(folder):
    index = json.loads((folder / "index.json").read_text(encoding="utf-8"))["tensors"]
    assert sorted(path.name for path in folder.iterdir()) == [*(entry["file"] for entry in index), "index.json"]
    return [(entry["name"], np.load(folder / entry["file"]).tolist()) for entry in index]


def test_dump_saves_every_tensor_whatever_its_name(make, tmp_path):
    g = Builder()
    names = ["../../escape", "same", "same", "CON\0\n", "é" * 500]
    y = g.input("x", (1,))
    for name in names:
        y = g.AddFusion(y, 1.0, name=name)
    saved = dotms.dump(make(g.build(y)), [np.float32([0])], tmp_path / "new")
    assert read_dump(tmp_path / "new") == [(name, [value]) for value, name in enumerate(["x", *names])]
    assert [(entry.file, entry.op) for entry in saved[:2]] == [("0000_x.npy", None), ("0001_escape.npy", "AddFusion")]


def test_dump_keeps_a_loops_last_values(make, tmp_path):
    g = Builder()
    data = while_model(g, [g.input("x", (1,))], lambda x: g.Less(x, 9.0), lambda x: [g.MulFusion(x, 2.0, name="y")])
    dotms.dump(make(data), [np.float32([1])], tmp_path)
    assert dict(read_dump(tmp_path))["y"] == [16]


def test_dump_of_lists_strings_and_quantized_tensors(make, tmp_path):
    g = Builder()
    q, text = g.input("q", (1,), np.int8, quant=[(0.5, 1)]), g.input("text", (1,), object)
    rows = g.TensorListFromTensor(g.input("rows", (2, 1)), [1], element_dtype=43, name="list")
    net = make(g.build(q, text, g.TensorListStack(rows, [1], num_elements=2, element_dtype=43)))
    saved = {t.name: t for t in dotms.dump(net, [[2.0], ["hi"], [[5.0], [6.0]]], tmp_path, quantize=True)}
    assert_same(np.load(tmp_path / saved["q"].file), np.int8([5]))
    assert saved["q"].quantization == dotms.Quantization(0.5, 1)
    assert np.load(tmp_path / saved["text"].file).tolist() == [b"hi"]
    with np.load(tmp_path / saved["list"].file) as slots:
        assert {slot: slots[slot].tolist() for slot in slots} == {"0": [5], "1": [6]}


def test_dump_keeps_what_came_before_a_failure(make, tmp_path):
    g = Builder()
    x, shape = g.input("x", (2,)), g.input("shape", (2,), np.int32)
    with pytest.raises(dotms.Error, match="Reshape"):
        dotms.dump(make(g.build(g.Reshape(g.Neg(x, name="negated"), shape))), [[1.0, 2.0], [3, 3]], tmp_path)
    assert dict(read_dump(tmp_path))["negated"] == [-1, -2]


def test_dump_overwrites_nothing(make, tmp_path):
    g = Builder()
    net = make(g.build(g.input("x", (1,))))
    (tmp_path / "index.json").write_text("mine")
    for target in (tmp_path, tmp_path / "index.json"):
        with pytest.raises(dotms.InputError, match="cannot dump"):
            dotms.dump(net, [[1.0]], target)
    assert (tmp_path / "index.json").read_text(encoding="utf-8") == "mine"


def test_dump_holds_few_tensors_at_a_time(make, tmp_path):
    g, x = Builder(), np.ones(2**16, np.float32)
    y = g.input("x", x.shape)
    for _ in range(60):
        y = g.Sin(y)
    net = make(g.build(y))
    net.run([x])  # Imports are not the dump's memory.
    tracemalloc.start()
    try:
        assert len(dotms.dump(net, [x], tmp_path)) == 61
        assert tracemalloc.get_traced_memory()[1] < 15 * x.nbytes
    finally:
        tracemalloc.stop()


def test_check_stops_at_the_first_node_that_makes_nan(make):
    g = Builder()
    logarithm = g.Log(g.SubFusion(g.input("x", (3,)), 2.0, name="shifted"), name="log")
    findings = dotms.check(make(g.build(g.Sqrt(g.Neg(logarithm)))), [[1.0, 2.0, 3.0]])
    culprit = findings.first_non_finite
    assert (culprit.node, culprit.op, culprit.nans, culprit.infinities, culprit.size) == ("log", "Log", 1, 1, 3)
    assert [(operand.name, operand.minimum, operand.maximum) for operand in findings.operands] == [("shifted", -1, 1)]


def test_check_blames_an_input(make):
    g = Builder()
    culprit = dotms.check(make(g.build(g.Abs(g.input("x", (1,))))), [[np.inf]]).first_non_finite
    assert (culprit.name, culprit.node, culprit.minimum) == ("x", None, None)


@pytest.mark.parametrize(
    ("mask", "culprit"),
    [([0, -np.inf], None), ([-np.inf, -np.inf], "softmax"), ([0, np.inf], "add"), ([0, np.nan], "add")],
)
def test_check_lets_a_mask_pass(make, mask, culprit):
    g = Builder()
    y = g.Softmax(g.AddFusion(g.input("x", (2,)), np.float32(mask), name="add"), axis=[-1], name="softmax")
    found = dotms.check(make(g.build(y)), [[1.0, 2.0]]).first_non_finite
    assert (found and found.node) == culprit


@pytest.mark.parametrize(
    ("mask", "culprit"), [([0, -np.inf], None), ([-np.inf] * 2, "softmax"), ([-np.inf, np.nan], "mask")]
)
def test_check_lets_an_input_be_a_mask(make, mask, culprit):
    g = Builder()
    y = g.Softmax(g.AddFusion(g.input("x", (2,)), g.input("mask", (2,))), axis=[-1], name="softmax")
    found = dotms.check(make(g.build(y)), [[1.0, 2.0], mask]).first_non_finite
    assert (found and (found.node or found.name)) == culprit


def test_check_lists_values_beyond_float16(make):
    g = Builder()
    large = g.MulFusion(g.input("x", (3,)), g.constant(-1e5, "gain"), name="large")
    findings = dotms.check(make(g.build(g.Sin(large))), [[0.5, 1.0, 2.0]])
    assert findings.first_non_finite is None
    listed = [(values.name, values.beyond_float16, values.minimum) for values in findings.beyond_float16]
    assert listed == [("gain", 1, -1e5), ("large", 2, -2e5)]


def test_check_ends_an_endless_loop_that_overflows(make):
    g = Builder()
    data = while_model(g, [g.input("x", (1,))], lambda x: g.Less(0.0, x), lambda x: [g.Square(x, name="square")])
    findings = dotms.check(make(data), [[2.0]])
    assert findings.first_non_finite.node == "square"
    assert [(values.name, values.maximum) for values in findings.beyond_float16] == [("square", 2.0**64)]
