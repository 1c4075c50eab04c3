from pathlib import Path

import numpy as np
import pytest

import dotms as library
from support import Builder


def test_text(dotms):
    lines = dotms("inspect", "digits.ms").stdout.splitlines()
    assert "multiply-adds  11776*batch" in lines  # 8*8*16*9 + 256*10
    assert "arena          unknown without --shape" in lines
    assert "FullConnection      1       2,570     2560*batch" in lines
    assert lines[-1] == "It can run."


def test_json(dotms):
    report = dotms.json("inspect", "digits.ms", "--shape", "2,8,8,1")
    assert (report["multiply_adds"], report["parameters"], report["can_run"]) == (23552, 2730, True)
    assert report["inputs"] == [{"name": "image", "dtype": "float32", "shape": [2, 8, 8, 1], "layout": "NHWC"}]
    assert dotms.json("inspect", "xor_v0.ms")["schema"] == "v0"


def test_scale_and_zero_point(dotms):
    dotms.echo((2,), dtype=np.int8, quant=[(0.25, -3)])
    assert dotms("inspect", "echo.ms").stdout.count("scale 0.25, zero point -3") == 2


def test_a_model_that_cannot_run(dotms):
    g = Builder(version="\x1b[2J")
    x = g.input("x", (2,), data_type=999)
    Path("m.ms").write_bytes(g.build(g.ActivationGrad(x, x)))
    text = dotms("inspect", "m.ms").stdout
    assert "It cannot run: the model has operators that cannot run:\n  ActivationGrad (1 node)" in text
    assert "\\x1b[2J" in text


def test_dot(dotms):
    drawing = dotms("inspect", "digits.ms", "--dot").stdout
    assert drawing.startswith("digraph")
    assert "It can run." in dotms("inspect", "digits.ms", "--dot", "graph.dot").stdout
    assert Path("graph.dot").read_text(encoding="utf-8") == drawing
    assert "would overwrite" in dotms.error("inspect", "digits.ms", "--dot", "digits.ms", status=2)
    assert "needs a file" in dotms.error("inspect", "digits.ms", "--json", "--dot", status=2)


@pytest.fixture
def layer(dotms):
    g = Builder()
    weight = g.constant(np.int8([[2, 0, -4], [1, 3, 5]]), name="fc.weight", quant=[(0.5, 0), (2.0, 1)])
    y = g.MatMulFusion(g.input("x", (1, 3)), weight, transpose_b=True, activation_type=1, name="fc")
    Path("m.ms").write_bytes(g.build(g.ActivationGrad(y, y, alpha=0.25, name="grad\x1b")))


def words(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_node(dotms, layer):
    assert {
        "operator MatMulFusion",
        "activation_type RELU",
        "x float32[1, 3] (model input)",
        "fc.weight int8[2, 3] (constant) scale 0.5 to 2, zero point 0 to 1 (2 channels)",
    } <= set(words(dotms("inspect", "m.ms", "--node", "fc")))
    node = dotms.json("inspect", "m.ms", "--node", "fc")
    assert node["attributes"] == {"transpose_a": False, "transpose_b": True, "activation_type": "RELU"}
    assert node["outputs"][0]["read_by"] == ["grad\x1b"]


def test_node_that_cannot_run(dotms, layer):
    assert {"node grad\\x1b", "alpha 0.25"} <= set(words(dotms("inspect", "m.ms", "--node", "grad\x1b")))


def test_custom_attributes_and_repeated_names(dotms):
    g = library.Builder()
    y = g.Custom(g.input("x", (2,)), type="Mine", attr={"mode": b"fast", "blob": b"\xff" * 300}, name="n")
    g.build(y).save("m.ms")
    attributes = dotms.json("inspect", "m.ms", "--node", "n")["attributes"]
    assert attributes == {"type": "Mine", "attr": {"mode": "fast", "blob": {"hex": "ff" * 300}}}
    assert "... (300 bytes)" in dotms("inspect", "m.ms", "--node", "n").stdout
    g = Builder()
    Path("twins.ms").write_bytes(g.build(g.Neg(g.Abs(g.input("x", (2,)), name="n"), name="n")))
    assert dotms.json("inspect", "twins.ms", "--node", "n#2")["op"] == "Neg"


def test_tensor(dotms, layer):
    assert {
        "to fc (MatMulFusion)",
        "scales 0.5 2",
        "stored values 2 0 -4 1 3 5",
        "real values 1 0 -2 0 4 8",
        "min -2, max 8, mean 1.833, 2 zeros",
    } <= set(words(dotms("inspect", "m.ms", "--tensor", "fc.weight")))
    weight = dotms.json("inspect", "m.ms", "--tensor", "fc.weight")
    assert weight["quantization"] == {"scale": [0.5, 2], "zero_point": [0, 1]}
    assert (weight["written_by"], weight["read_by"], weight["real"]["max"]) == ([], ["fc"], 8)
    assert dotms.json("inspect", "m.ms", "--tensor", "fc")["written_by"] == ["fc"]


def test_unknown_names(dotms, layer):
    assert "did you mean 'fc.weight'?" in dotms.error("inspect", "m.ms", "--tensor", "fc.wieght")
    assert "use --tensor" in dotms.error("inspect", "m.ms", "--node", "x")
    dotms.error("inspect", "m.ms", "--node", "fc", "--tensor", "x", status=2)


def test_weights(dotms, layer):
    for flags, expected in ([], np.float32([[1, 0, -2], [0, 4, 8]])), (["--stored"], np.int8([[2, 0, -4], [1, 3, 5]])):
        dotms("inspect", "m.ms", "--weights", "w.npz", *flags)
        with np.load("w.npz") as saved:
            assert list(saved) == ["fc.weight"]
            np.testing.assert_array_equal(saved["fc.weight"], expected, strict=True)
    Path("m.ms").rename("m.npz")
    assert "would overwrite" in dotms.error("inspect", "m.npz", "--weights", "m.npz", status=2)
    assert "ends in .npz" in dotms.error("inspect", "m.npz", "--weights", "m.msw", status=2)
