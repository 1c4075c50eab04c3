"""`dotms.diff` against ONNX and TensorFlow Lite files. The .ms files are laid out and named as the converter's are."""

import flatbuffers
import numpy as np
import pytest

import dotms
from support import Builder

RELU, HSIGMOID = 1, 13
KERNEL = np.random.default_rng(0).normal(size=(4, 4, 1, 1)).astype(np.float32)


def save_onnx(path, nodes, inputs, **constants):
    """Nodes are (name, op, inputs, output, attributes). The output is `y`."""
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    make = onnx.helper
    graph = make.make_graph(
        [make.make_node(op, reads, [made], name, **attributes) for name, op, reads, made, attributes in nodes],
        "graph",
        [make.make_tensor_value_info(n, make.np_dtype_to_tensor_dtype(np.dtype(t)), s) for n, t, s in inputs],
        [onnx.ValueInfoProto(name="y")],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 13)], ir_version=8), path)
    return path


def gated_source(path, shape, slope, *, named=True):
    nodes = [
        ("conv", "Conv", ["x", "w"], "t1", {}),
        ("relu", "Relu", ["t1"], "t2", {}),
        ("gate", "HardSigmoid", ["t2"], "t3", {"alpha": slope}),
        ("scale", "Mul", ["t2", "t3"], "y", {}),
    ]
    return save_onnx(path, [(name * named, *rest) for name, *rest in nodes], [("x", np.float32, shape)], w=KERNEL)


def gated(shape, *, activation=RELU, is_nhwc_input=True):
    g = Builder()
    n, c, h, w = shape
    x = g.input("x", (n, h, w, c)) if is_nhwc_input else g.Transpose(g.input("x", shape), [0, 2, 3, 1], name="conv_pre")
    geometry = {"kernel_size": [1, 1], "stride": [1, 1], "dilation": [1, 1], "pad_list": [0] * 4, "group": 1}
    x = g.Conv2DFusion(x, KERNEL.transpose(0, 2, 3, 1), name="conv", activation_type=activation, **geometry)
    x = g.MulFusion(x, g.Activation(x, activation_type=HSIGMOID, name="gate"), name="scale")
    return g.build(g.Transpose(x, [0, 3, 1, 2], name="scale_post", outputs=[g.tensor("y")]))


@pytest.mark.parametrize("shape", [(1, 4, 5, 6), (1, 4, 4, 4)])
@pytest.mark.parametrize("is_nhwc_input", [True, False])
@pytest.mark.parametrize("named", [True, False])
def test_the_slope_of_hard_sigmoid(tmp_path, shape, is_nhwc_input, named):
    model = gated(shape, is_nhwc_input=is_nhwc_input)
    faithful = dotms.diff(model, gated_source(tmp_path / "sixth.onnx", shape, 1 / 6, named=named))
    assert faithful.agrees
    assert [layer.reference for layer in faithful.layers][-4:] == ["t2", "t3", "y", "y"]
    assert any("channels first" in note for note in faithful.notes) == is_nhwc_input

    result = dotms.diff(model, gated_source(tmp_path / "fifth.onnx", shape, 0.2, named=named))
    assert [(layer.node, layer.reference) for layer in result.layers if layer.status == "departs"] == [("gate", "t3")]


@pytest.mark.parametrize("is_nhwc_input", [True, False])
@pytest.mark.parametrize("slope", [1 / 6, 0.2])
def test_an_input_that_fits_both_layouts_needs_one_run(tmp_path, monkeypatch, is_nhwc_input, slope):
    source, runs = gated_source(tmp_path / "m.onnx", (1, 4, 4, 4), slope), []
    session = pytest.importorskip("onnxruntime").InferenceSession
    run = session.run
    monkeypatch.setattr(session, "run", lambda *arguments: runs.append(1) or run(*arguments))
    assert dotms.diff(gated((1, 4, 4, 4), is_nhwc_input=is_nhwc_input), source).agrees == (slope != 0.2)
    assert len(runs) == 1


def test_a_source_with_external_data(tmp_path):
    weight = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32)
    nodes = [("flat", "Reshape", ["x", "sizes"], "t", {}), ("product", "MatMul", ["t", "w"], "y", {})]
    path = save_onnx(tmp_path / "m.onnx", nodes, [("x", np.float32, (4, 4))], w=weight, sizes=np.int64([1, 16]))
    onnx = pytest.importorskip("onnx")
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="m.data", size_threshold=0)
    g = Builder()
    model = g.build(g.MatMulFusion(g.Reshape(g.input("x", (4, 4)), [1, 16], name="flat"), weight, name="product"))
    result = dotms.diff(model, path)
    assert (result.agrees, result.matched) == (True, 2)
    (tmp_path / "m.data").unlink()
    with pytest.raises(dotms.InvalidModelError, match=r"m\.data"):
        dotms.diff(model, path)


def test_a_source_node_that_became_several_is_matched_by_its_tensor(tmp_path):
    nodes = [("mish", "Softplus", ["x"], "t", {}), ("sin", "Sin", ["t"], "y", {})]
    g = Builder()
    x = g.AddFusion(g.ExpFusion(g.input("x", (4,)), base=-1.0, name="mish"), 1.0, name="mish")
    model = g.build(g.Sin(g.Log(x, name="mish", outputs=[g.tensor("t")]), name="sin", outputs=[g.tensor("y")]))
    result = dotms.diff(model, save_onnx(tmp_path / "m.onnx", nodes, [("x", np.float32, (4,))]))
    assert [layer.status for layer in result.layers] == ["unmatched", "unmatched", "agrees", "agrees"]


def test_paddings_in_another_order_are_no_departure(tmp_path):
    nodes = [("copy", "Identity", ["pads"], "t", {}), ("pad", "Pad", ["x", "t"], "y", {})]
    source = save_onnx(tmp_path / "m.onnx", nodes, [("x", np.float32, (2, 3)), ("pads", np.int64, (4,))])
    wide = save_onnx(tmp_path / "w.onnx", nodes, [("x", np.float32, (2, 3, 4)), ("pads", np.int64, (6,))])
    for path, shape, order in ((source, (2, 3), [0, 2, 1, 3]), (wide, (2, 3, 4), [0, 3, 1, 4, 2, 5])):
        g = Builder()
        x, pads = g.input("x", shape), g.input("pads", (len(order),), np.int32)
        model = g.build(g.PadFusion(x, g.Gather(pads, order, [0], name="in pairs"), name="pad"))
        result = dotms.diff(model, path, [np.ones(shape), np.eye(len(order), dtype=int)[1]])
        assert [layer.status for layer in result.layers] == ["unmatched", "agrees"]


def test_a_lost_node_is_among_those_named(tmp_path):
    shape = (1, 4, 5, 6)
    first = dotms.diff(gated(shape, activation=0), gated_source(tmp_path / "m.onnx", shape, 1 / 6)).first_departure
    assert (first.node, first.reference_nodes) == ("gate", ("relu", "gate"))


def test_inputs_are_matched_by_name_and_widened(tmp_path):
    inputs = [("table", np.float32, (3, 2)), ("ids", np.int64, ("n",))]
    source = save_onnx(tmp_path / "m.onnx", [("pick", "Gather", ["table", "ids"], "y", {})], inputs)
    g = Builder()
    ids = g.input("ids", (-1,), np.int32)
    model = g.build(g.Gather(g.input("table", (3, 2)), ids, [0], name="pick"))
    assert dotms.diff(model, source, {"ids": [2, 0], "table": np.arange(6.0).reshape(3, 2)}).agrees


def save_tflite(path, addend):
    """One int8 ADD with a constant."""
    schema = pytest.importorskip("ai_edge_litert.schema_py_generated")

    def table(kind, **fields):  # Older LiteRT's constructors take no arguments.
        made = getattr(schema, f"{kind}T")()
        vars(made).update(fields)
        return made

    grid = table("QuantizationParameters", scale=[0.1], zeroPoint=[3])
    tensors = [
        table("Tensor", shape=[4], type=schema.TensorType.INT8, buffer=int(name == "k"), name=name, quantization=grid)
        for name in "xky"
    ]
    add = table(
        "Operator",
        inputs=[0, 1],
        outputs=[2],
        builtinOptionsType=schema.BuiltinOptions.AddOptions,
        builtinOptions=table("AddOptions"),
    )
    model = table(
        "Model",
        version=3,
        operatorCodes=[table("OperatorCode", version=2)],
        subgraphs=[table("SubGraph", tensors=tensors, inputs=[0], outputs=[2], operators=[add])],
        buffers=[table("Buffer"), table("Buffer", data=np.int8(addend).view(np.uint8))],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    return path


@pytest.mark.parametrize(("last", "agrees"), [(4, True), (9, False)])
def test_tflite(tmp_path, last, agrees):
    g, grid = Builder(), [(0.1, 3)]
    x, addend = g.input("x", (4,), np.int8, quant=grid), g.constant(np.int8([1, 2, 3, last]), quant=grid)
    model = g.build(g.AddFusion(x, addend, name="ADD-0", outputs=[g.tensor("y", dtype=np.int8, quant=grid)]))
    source = save_tflite(tmp_path / "m.tflite", [1, 2, 3, 4])
    (layer,) = dotms.diff(model, source, [np.float32([1, -2, 3, 4])], quantize=True).layers
    assert (layer.status == "agrees", layer.reference_nodes) == (agrees, ("ADD-0",))
    assert layer.max_error == pytest.approx((last - 4) * 0.1, abs=1e-6)


@pytest.mark.parametrize(("suffix", "module"), [("onnx", "onnxruntime"), ("tflite", "ai_edge_litert")])
@pytest.mark.parametrize("content", [None, b"", b"not a model at all"])
def test_a_bad_source_is_named(tmp_path, suffix, module, content):
    pytest.importorskip(module)
    path = tmp_path / f"bad.{suffix}"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(dotms.InvalidModelError, match=f"bad.{suffix}"):
        dotms.diff(gated((1, 4, 2, 2)), path)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("dotms._tools.diff.api.find_spec", lambda module: None)
    with pytest.raises(dotms.UnsupportedError, match="pip install onnx onnxruntime"):
        dotms.diff(gated((1, 4, 2, 2)), "m.onnx")
