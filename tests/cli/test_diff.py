from pathlib import Path

import numpy as np

from support import Builder


def write_model(path, factor, name="scale"):
    g = Builder()
    scaled = g.MulFusion(g.input("x", (-1, 3)), factor, name=name)
    Path(path).write_bytes(g.build(g.AddFusion(scaled, 1.0, name="shift")))


def test_a_model_agrees_with_itself(dotms):
    result = dotms("diff", "digits.ms", "digits.ms", "-i", "seven.png")
    assert result.stdout.endswith("with 0 departures.\nNo layer departs.\n")
    assert not result.stderr


def test_the_first_departure_is_named_and_drawn(dotms):
    write_model("a.ms", 2.0, name="sca\x1ble")
    write_model("b.ms", 2.5, name="sca\x1ble")
    result = dotms("diff", "a.ms", "b.ms", status=1)
    _, scale, shift, *_ = result.stdout.splitlines()
    assert scale.split()[-3:] == ["2.0e-01", "█" * 15, "departs"]
    assert shift.split()[-1] == "0"
    assert r"First departure: node 'sca\x1ble' (MulFusion)" in result.stdout
    assert "\x1b" not in result.stdout
    assert "Input 'x' is random, with shape [1, 3]." in result.stderr
    dotms("diff", "a.ms", "b.ms", "--tolerance", "0.3", "--shape", "x=5,3")


def test_json(dotms):
    write_model("a.ms", 2.0)
    write_model("b.ms", 2.5)
    np.save("x.npy", np.float32([[1, 2, 4]]))
    report = dotms.json("diff", "a.ms", "b.ms", "-i", "x.npy", status=1)
    assert (report["agrees"], report["matched"], report["unmatched"]) == (False, 2, 0)
    assert report["first_departure"] == report["layers"][0]
    assert [(layer["max_error"], layer["own_error"]) for layer in report["layers"]] == [(2, 0.2), (2, 0)]


def test_comparing_nothing_fails(dotms):
    write_model("a.ms", 2.0)
    Path("dumps").mkdir()
    np.float32([1, 2, 3]).tofile("dumps/scale_input_0_shape_1_3_Float32_NHWC.bin")
    assert "Nothing could be compared." in dotms("diff", "a.ms", "dumps", status=1).stdout


def test_a_missing_reference(dotms):
    assert "absent.ms" in dotms.error("diff", "digits.ms", "absent.ms")
