import numpy as np
import pytest

import dotms
from dotms._ir.record import Record
from dotms._read.file import read_file
from support import Builder, assert_same
from support.control import assert_runs

X = np.float32([[1, -2, 3], [-4, 5, 6]])


def upgraded(data):
    content = dotms.upgrade(data).content
    assert content[4:8] == b"MSL2"
    return content


def tables(content):
    return [node.primitive.value for node in read_file(content).root.nodes]


def tensor(content, name):
    return next(record for record in read_file(content).root.all_tensors if record.name == name)


def one_node(primitive, x, *constants, layout="1.1", **attributes):
    g = Builder(layout)
    return upgraded(g.build(g.node(primitive, g.input("x", x.shape, x.dtype), *constants, **attributes)))


@pytest.mark.parametrize("layout", ["1.0", "1.1", "current"])
def test_stores_inferred_shapes_and_dtypes(layout):
    g = Builder(layout)
    x = g.input("x", (-1, 3))
    result = dotms.upgrade(g.build(g.Shape(g.Concat(x, x, axis=1, name="wide"), name="sizes")))
    assert (result.source_schema, result.shapes_stored) == (g.schema, 2)
    wide, sizes = tensor(result.content, "wide"), tensor(result.content, "sizes")
    assert (wide.data_type, wide.dims.tolist(), sizes.data_type, sizes.dims.tolist()) == (43, [-1, 6], 34, [2])
    assert_runs(result.content, [X], [2, 6])


def test_has_what_the_official_runtime_requires():
    g = Builder("1.0")
    x = g.input(None, (2, 3), node_type=0)
    content = upgraded(g.build(g.FullConnection(x, np.float32([[1, 1, 1]]), g.constant([10.0], node_type=1))))
    root = read_file(content).root
    (subgraph,) = root.sub_graph
    assert (subgraph.name, subgraph.tensor_indices.tolist()) == ("main", [0, 1, 2, 3])
    assert [record.node_type for record in root.all_tensors] == [2, 0, 0, 2]
    assert tables(content)[0].has_bias
    assert dotms.load(content).inputs[0].name == "0"
    assert_runs(content, [X], [[12.0], [17.0]])


@pytest.mark.parametrize(
    ("primitive", "constants", "attributes", "operators", "expected"),
    [
        ("SoftMax", [], {"layout": "1.0"}, ["Softmax"], np.exp(X) / np.exp(X).sum(0)),
        ("Greater", [0.0], {"layout": "1.0"}, ["Greater", "Cast"], np.float32(X > 0)),
        ("Identity", [], {}, ["Transpose"], X),
        ("Sub", [1.0], {"activation_type": 1}, ["SubFusion", "Activation"], np.maximum(X - 1, 0)),
        ("Exp", [], {"base": 2, "shift": 1}, ["MulFusion", "AddFusion", "ExpFusion"], 2 ** (X + 1)),
        ("Slice", [], {"axes": [-1], "begin": [1], "size": [2]}, ["SliceFusion"], X[:, 1:]),
        ("Tile", [], {"dims": [1], "multiples": [2]}, ["TileFusion"], np.tile(X, 2)),
        ("Crop", [np.zeros((1, 2), np.float32)], {"offsets": [1]}, ["Crop"], X[1:, 1:]),
        (
            "LayerNorm",
            [],
            {"normalized_shape": [3], "epsilon": 0},
            ["LayerNormFusion"],
            (X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True),
        ),
    ],
)
def test_v0_nodes_keep_their_meaning(primitive, constants, attributes, operators, expected):
    content = one_node(primitive, X, *constants, **attributes)
    assert [table.table for table in tables(content)] == operators
    assert_runs(content, [X], expected)


def test_a_subset_of_axes_is_spelled_out():
    content = one_node("Slice", X, axes=[1], begin=[1], size=[2], name="cut")
    assert tables(content)[0].axes.tolist() == [0, 1]
    assert [tensor(content, f"cut/input_{i}").data.view(np.int32).tolist() for i in (1, 2)] == [[0, 1], [-1, 2]]


def test_convolution_states_its_groups_and_layout():
    x, weight = np.float32([[[[1, 2, 3, 4]]]]), np.ones((2, 1, 1, 2), np.float32)
    content = one_node("Conv2D", x, weight, kernel_w=1, kernel_h=1, stride_w=1, stride_h=1)
    assert (tables(content)[0].group, tables(content)[0].format) == (2, 1)
    assert_runs(content, [x], [[[[3.0, 7.0]]]])


def test_nested_vectors():
    x = np.float32([1, 2]).reshape(1, 1, 2, 1)
    content = one_node("SpaceToBatchND", x, block_shape=[1, 2], paddings=[0, 0, 2, 0])
    assert_runs(content, [x], np.float32([0, 1, 0, 2]).reshape(2, 1, 2, 1))


def test_string_constants():
    g = Builder("1.1")
    found, _ = g.HashtableLookup(g.input("x", (2,), np.int32), [1, 2], ["one", "two"], outputs=2)
    assert_runs(upgraded(g.build(found)), [np.int32([2, 1])], ["two", "one"])


def test_constant_lists():
    g = Builder("1.1")
    blank = g.tensor("blank", data_type=17, data=np.int32([43, 1, 2, 2]).view(np.uint8))
    filled = g.TensorListSetItem(blank, 1, g.input("x", (2,)))
    content = upgraded(g.build(g.TensorListStack(filled, [2], num_elements=-1)))
    assert_runs(content, [np.float32([1, 2])], [[0.0, 0.0], [1.0, 2.0]])


@pytest.mark.parametrize(
    ("layout", "merge", "partial", "multiply"),
    [("1.1", "Merge", "Partial", "Mul"), ("current", "SwitchLayer", "PartialFusion", "MulFusion")],
)
def test_data_flow_loops_become_calls(layout, merge, partial, multiply):
    g = Builder(layout)
    x, later, is_small = g.input("x", ()), g.tensor("later"), g.tensor("is_small", dtype=bool)
    current = g.node(merge, x, later)
    test, body = g.declare_subgraph("test"), g.declare_subgraph("body")
    g.node(partial, current, outputs=[is_small], sub_graph_index=test)
    inside, result = g.Switch(is_small, current, outputs=2)
    g.node(partial, inside, outputs=[later], sub_graph_index=body)
    with g.define(test, [current]):
        g.returns(g.Less(current, 100.0, outputs=[is_small]))
    with g.define(body, [inside]):
        g.returns(g.node(multiply, inside, 2.0, outputs=[later]))
    content = upgraded(g.build(result))
    assert {table.table for table in tables(content)} == {"PartialFusion", "Call", "Switch", "Less", "MulFusion"}
    assert_runs(content, [np.float32(3)], 192.0)


@pytest.mark.parametrize(
    ("transposed", "stored_code", "expected"), [(True, 32, [[3.0, 70.0]]), (False, 43, [[31.0, 42.0]])]
)
def test_weights_stay_quantized_if_their_axis_can_be_stated(transposed, stored_code, expected):
    g = Builder("1.1", "MindSpore Lite 1.1.0")
    weight = g.constant(np.int8([[1, 2], [3, 4]]), "w", quant=[(1, 0), (10, 0)])
    content = upgraded(g.build(g.MatMul(g.input("x", (1, 2)), weight, transpose_b=transposed)))
    assert tensor(content, "w").data_type == stored_code
    assert read_file(content).root.nodes[0].quant_type == 4
    assert_runs(content, [np.float32([[1, 1]])], expected)


def test_the_version_rises_if_only_that_states_the_channel_axis():
    g = Builder("1.1", "MindSpore Lite 1.1.0")
    weight = g.constant(np.int8([1, 2]).reshape(1, 1, 1, 2), "w", quant=[(1, 0), (10, 0)])
    sizes = {"kernel_w": 1, "kernel_h": 1, "stride_w": 1, "stride_h": 1, "group": 1, "channel_out": 2}
    content = upgraded(g.build(g.DeConv2D(g.input("x", (1, 1, 1, 1)), weight, **sizes)))
    assert (read_file(content).root.version, tensor(content, "w").data_type) == ("MindSpore Lite 1.8.0", 32)
    assert_runs(content, [np.ones((1, 1, 1, 1), np.float32)], [[[[1.0, 20.0]]]])


@pytest.mark.parametrize(("primitive", "message"), [("Tan", "no such operator"), ("Sgd", "training graph")])
def test_refuses_what_it_cannot_express(primitive, message):
    with pytest.raises(dotms.UnsupportedError, match=f"{primitive}.*{message}"):
        one_node(primitive, X)


def test_implied_constants_count_against_the_memory_limit():
    g = Builder("1.1")
    data = g.build(g.LayerNorm(g.input("x", (1, 1000)), normalized_shape=[1000]))
    with pytest.raises(dotms.LimitError, match="max_memory"):
        dotms.upgrade(data, max_memory=4000)


def test_a_current_file_keeps_what_dotms_does_not_interpret():
    g = Builder(version="MindSpore Lite 2.1.0")
    bits = [{"scale": 1.0, "num_bits": 3}]
    packed = g.tensor("packed", (4,), np.int8, quant=bits, data=np.uint8([0x18, 0x0F]), node_type=0)
    total = g.AddFusion(g.input("x", (4,)), packed, quant_type=4)
    blob = [Record("Attribute", name="blob", data=np.uint8([1, 2, 3]))]
    content = upgraded(g.build(g.Custom(total, type="Vendor", attr=blob, outputs=[g.tensor("y", (7,))]), name="net"))
    root = read_file(content).root
    assert (root.name, root.version) == ("net", "MindSpore Lite 2.1.0")
    assert tensor(content, "packed").data.tolist() == [0x18, 0x0F]
    assert tables(content)[1].attr[0].data.tolist() == [1, 2, 3]
    assert tensor(content, "y").dims.tolist() == [7]
    assert upgraded(content) == content


def test_an_unknown_operator_is_not_dropped_silently():
    g = Builder()
    y = g.Abs(g.input("x", (1,)))
    g.nodes[0].primitive.fields["value_type"] = 250
    with pytest.raises(dotms.UnsupportedError, match="unknown operator"):
        dotms.upgrade(g.build(y))


def test_top_k_of_release_1_states_its_axis():
    g = Builder(version="MindSpore Lite 1.5.0")
    content = upgraded(g.build(*g.TopKFusion(g.input("x", (2, 3)), 1, outputs=2)))
    assert tables(content)[0].axis == -1
    assert_runs(content, [X], [[3.0], [6.0]], [[2], [2]])


@pytest.fixture
def external_model(tmp_path):
    (tmp_path / "w.msw").write_bytes(np.float32([1, 2, 3]).tobytes())
    g = Builder()
    weight = g.tensor("w", (3,), node_type=0, external_data=[Record("ExternalData", location="w.msw", length=12)])
    (tmp_path / "m.ms").write_bytes(g.build(g.AddFusion(g.input("x", (2, 3)), weight)))
    return tmp_path / "m.ms"


def test_external_weights_move_inside(external_model):
    result = dotms.upgrade(external_model)
    assert (result.weight_files, result.needs_weight_files) == ((external_model.with_name("w.msw"),), False)
    assert_runs(result.content, [X], X + np.float32([1, 2, 3]))


def test_external_weights_that_do_not_fit_stay_outside(external_model, monkeypatch):
    monkeypatch.setattr("dotms._write.records._LARGEST_FILE", len(dotms.upgrade(external_model).content) - 1)
    result = dotms.upgrade(external_model)
    assert result.needs_weight_files
    external_model.with_name("new.ms").write_bytes(result.content)
    assert_same(dotms.Interpreter(external_model.with_name("new.ms")).run([X])[0], X + np.float32([1, 2, 3]))


def test_quantized_anchors_stay_readable_for_the_official_kernel():
    g = Builder("1.1", "MindSpore Lite 1.1.0")
    anchors = g.constant(np.uint8([[2, 2, 4, 4]]), "anchors", quant=[(0.25, 0)])
    settings = {f"{side}_scale": 1.0 for side in "hwxy"} | {"max_detections": 1, "max_classes_per_detection": 1}
    inputs = g.input("codes", (1, 1, 4)), g.input("scores", (1, 1, 1))
    content = upgraded(g.build(g.DetectionPostProcess(*inputs, anchors, outputs=4, num_classes=1, **settings)[0]))
    root = read_file(content).root
    assert (root.nodes[0].quant_type, root.version) == (0, "MindSpore Lite 1.8.0")
    assert_runs(content, [np.zeros((1, 1, 4), np.float32), np.ones((1, 1, 1), np.float32)], [[[0.0, 0.0, 1.0, 1.0]]])
