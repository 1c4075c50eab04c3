"""`dotms.inspect` and `dotms.to_dot`."""

import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

import dotms
from dotms._ir.facts import Fact
from dotms._ops.fused import Fused, ScaledAttention, SelfAttention
from dotms._ops.nn.linear import MatMulFusion
from dotms._tools.survey import multiply_adds
from support import BACKENDS, Builder
from support.control import while_model

WINDOW = {"stride": [1, 1], "dilation": [1, 1], "pad_mode": 2}


def ones(*shape):
    return np.ones(shape, np.float32)


def two_layers(batch):
    """Both layers read one weight."""
    g = Builder(version="MindSpore Lite 2.1.0")
    weight = g.constant(ones(64, 64))
    hidden = g.Activation(g.MatMulFusion(g.input("x", (batch, 64)), weight, name="first"), activation_type=1)
    return g.build(g.Reshape(g.MatMulFusion(hidden, weight), [-1], name="y"), fmk_type=2)


def counting_loop():
    g = Builder()
    return while_model(g, [g.input("x", (1,))], lambda x: g.Less(x, 9.0), lambda x: [g.AddFusion(x, 1.0)])


def test_what_a_file_holds():
    report = dotms.inspect(two_layers(3))
    assert (report.schema, report.producer, report.framework) == ("current", "MindSpore Lite 2.1.0", "ONNX")
    assert [(t.name, t.shape) for t in report.inputs + report.outputs] == [("x", (3, 64)), ("y", (192,))]
    assert (report.nodes, report.parameters, report.parameters_by_dtype) == (4, 4096, {"float32": 4096})
    assert [(use.op, use.nodes, use.parameters, use.multiply_adds) for use in report.operators] == [
        ("MatMulFusion", 2, 4096, 2 * 3 * 4096),
        ("Activation", 1, 0, 0),
        ("Reshape", 1, 0, 0),
    ]
    assert report.can_run


def test_dynamic_shapes_give_a_formula():
    report = dotms.inspect(two_layers(-1))
    assert (report.multiply_adds, report.arena_bytes) == ("8192*batch", None)
    assert dotms.inspect(two_layers(-1), shapes={"x": (10, 64)}).multiply_adds == 81920


@pytest.mark.skipif("native" not in BACKENDS, reason="only the native backend has an arena")
def test_the_arena_holds_the_hidden_tensor():
    assert dotms.inspect(two_layers(-1), shapes={"x": (1000, 64)}).arena_bytes >= 1000 * 64 * 4
    assert dotms.inspect(counting_loop()).arena_bytes is None


@pytest.mark.parametrize(
    ("op", "shape", "constants", "attributes", "expected"),
    [
        ("Conv2DFusion", (1, 5, 5, 4), [ones(6, 3, 3, 2)], WINDOW | {"group": 2}, 3 * 3 * 6 * 18),
        ("Conv2dTransposeFusion", (1, 5, 5, 4), [ones(4, 3, 3, 2)], WINDOW, 5 * 5 * 4 * 18),
        ("FullConnection", (2, 3, 4), [ones(5, 12)], {}, 2 * 5 * 12),
        ("MatMulFusion", (7, 3, 2), [ones(3, 5)], {"transpose_a": True}, 7 * 2 * 5 * 3),
        ("Affine", (1, 6, 2), [ones(6, 5)], {"context": [-1, 0, 1], "output_dim": 6}, 4 * 5 * 6),
        ("GRU", (7, 2, 3), [ones(1, 12, 3), ones(1, 12, 4), ones(1, 24), ones(1, 2, 4)], {"outputs": 2}, 14 * 84),
        (
            "LSTM",
            (7, 2, 3),
            [ones(2, 16, 3), ones(2, 16, 4), ones(2, 32), ones(2, 2, 4), ones(2, 2, 4)],
            {"outputs": 3, "bidirectional": True},
            14 * 2 * 16 * 7,
        ),
    ],
)
def test_multiply_adds(op, shape, constants, attributes, expected):
    g = Builder()
    made = g.node(op, g.input("x", shape), *constants, **attributes)
    report = dotms.inspect(g.build(made[0] if isinstance(made, list) else made))
    assert (report.problem, report.multiply_adds) == (None, expected)


def test_multiply_adds_of_fused_operators():
    def count(op, *shapes):
        inputs = [Fact(np.dtype(np.float32), shape) for shape in shapes]
        return multiply_adds(op, inputs, [op.infer(*inputs)])

    assert count(Fused(MatMulFusion(), has_residual=True), (2, 3), (3, 5), (2, 5)) == 30
    attention = ScaledAttention(1.0, heads_after_rows=True)
    assert count(attention, (1, 2, 5, 4), (1, 2, 4, 7), (1, 2, 7, 3)) == 2 * (5 * 7 * 4 + 5 * 7 * 3)
    assert count(SelfAttention(attention, heads=2), (1, 5, 24)) == 2 * (5 * 5 * 4 + 5 * 5 * 4)


def broken(kind):
    g = Builder()
    x = g.input("x", (2, 3), **({"data_type": 999} if kind == "dtype" else {}))
    if kind == "cycle":
        y = g.tensor("y")
        return g.build(g.AddFusion(x, g.Abs(y), outputs=[y]))
    if kind == "training":
        return g.build(g.ActivationGrad(x, x))
    if kind == "binding":
        return g.build(g.Call(g.PartialFusion(x, sub_graph_index=7)))
    return g.build(g.Abs(g.MatMulFusion(x, ones(4, 4), name="dense")))


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("cycle", "cycle"),
        ("training", "ActivationGrad (1 node)"),
        ("binding", "subgraph 7"),
        ("dtype", "neither numeric"),
        ("shapes", "node 'dense'"),
    ],
)
def test_a_model_that_cannot_run_is_still_described(kind, reason):
    report = dotms.inspect(broken(kind))
    assert not report.can_run
    assert reason in report.problem
    assert report.inputs[0].name == "x"
    assert "in_0_0 -> node_0_" in dotms.to_dot(broken(kind))


def test_a_model_that_needs_too_much_memory():
    assert "max_memory" in dotms.inspect(two_layers(10**6), max_memory=2**20).problem
    g = Builder()
    assert not dotms.inspect(g.build(g.input("x", (2**30,) * 3))).can_run


def test_wrong_shapes():
    with pytest.raises(dotms.InputError, match="no input 'z'"):
        dotms.inspect(two_layers(1), shapes={"z": (1, 64)})
    assert "node 'first'" in dotms.inspect(two_layers(1), shapes={"x": (1, 63)}).problem


def test_edges_carry_shapes():
    assert "in_0_0 -> node_0_0 [label=< float32[batch, 64] >];" in dotms.to_dot(two_layers(-1))
    assert "node_0_3 -> out_0_0 [label=< float32[128] >];" in dotms.to_dot(two_layers(-1), shapes={"x": (2, 64)})


def test_subgraphs_are_clusters_that_their_bindings_point_to():
    drawing = dotms.to_dot(counting_loop())
    assert drawing.count("subgraph cluster_") == 4
    assert [drawing.count(f"lhead=cluster_{index}") for index in range(4)] == [0, 2, 1, 1]


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_shows_names_as_text():
    name = 'a"]; <img src="x"/> &amp; \\N é'
    g = Builder()
    drawing = dotms.to_dot(g.build(g.Abs(g.input("x\0\n", (1,)), name=name)))
    svg = subprocess.run(["dot", "-Tsvg"], input=drawing.encode(), capture_output=True, check=True).stdout
    texts = [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]
    assert texts.count(name) == 2
    assert "x??" in texts
