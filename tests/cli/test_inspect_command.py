from pathlib import Path

import numpy as np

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
