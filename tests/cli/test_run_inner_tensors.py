from pathlib import Path

import numpy as np

from support import Builder, assert_same

DIGIT = ("digits.ms", "-i", "seven.png")


def test_output_and_dump_agree(dotms):
    arrays = dotms.arrays(*DIGIT, "--output", "logits", "--output", "pooling", "--dump", "all")
    assert [(name, array.shape) for name, array in arrays.items()] == [("logits", (1, 10)), ("pooling", (1, 4, 4, 16))]
    assert arrays["logits"].argmax() == 7
    assert_same(np.load("all/0002_pooling.npy"), arrays["pooling"])
    assert "not empty" in dotms.error("run", *DIGIT, "--dump", "all")
    assert "did you mean 'logits'" in dotms.error("run", *DIGIT, "--output", "logit")


def test_a_check_that_passes(dotms):
    assert dotms("run", *DIGIT, "--check").stdout.startswith("No node makes NaN or infinity, and all values")
    report = dotms.json("run", *DIGIT, "--check")
    assert report["check"] == {"first_non_finite": None, "operands": [], "beyond_float16": []}
    assert report["outputs"][0]["name"] == "probabilities"


def test_a_check_that_fails(dotms):
    g = Builder()
    Path("m.ms").write_bytes(g.build(g.Sqrt(g.Square(g.Square(g.input("x", (2,)), name="a"), name="b"))))
    np.save("x.npy", np.float32([1, 1e10]))
    arguments = ("run", "m.ms", "-i", "x.npy", "--check", "-o", "out.npz")
    result = dotms(*arguments, status=1)
    assert result.stderr == "Error: node 'b' (Square) makes infinity\n"
    assert result.stdout.startswith("Values beyond float16's range (65504) are in 2 tensors:")
    assert dotms.json(*arguments, status=1)["check"]["first_non_finite"]["node"] == "b"
    assert not Path("out.npz").exists()
