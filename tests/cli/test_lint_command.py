from pathlib import Path

import numpy as np

from support.lint_cases import NAN, activation, full, graph, noise


def test_a_sound_model_has_no_findings(dotms):
    assert dotms("lint", "digits.ms", "--random").stdout == "No findings for release 2.7.0.\n"
    assert "these are the rules of 2.0.0" in dotms("lint", "digits.ms", "--release", "2.3.1").stdout
    assert "three numbers" in dotms.error("lint", "digits.ms", "--release", "new")


def test_findings_are_grouped_by_rule_and_make_the_status_1(dotms):
    data, _ = graph(lambda g, x: g.Softmax(g.Softmax(x, axis=[-2], name="a\x1b[2J"), axis=[-2], name="b"), noise(2, 3))
    Path("m.ms").write_bytes(data)
    text = dotms("lint", "m.ms", status=1, color=True).stdout
    assert text.count("softmax-axis: refuses") == 1
    assert "b (Softmax)" in text
    assert "2 findings for release 2.7.0." in text
    assert "\x1b[2J" not in text
    assert [finding["node"] for finding in dotms.json("lint", "m.ms", status=1)["findings"]] == ["a\x1b[2J", "b"]
    assert "2 findings; see `dotms lint`" in dotms("inspect", "m.ms").stdout
    assert dotms.json("inspect", "m.ms")["findings"] == 2


def test_inputs_and_shapes_reach_the_rules(dotms):
    Path("relu.ms").write_bytes(activation("RELU", full(0))[0])
    np.save("nan.npy", full(NAN))
    assert "Give inputs" in dotms("lint", "relu.ms").stdout
    report = dotms.json("lint", "relu.ms", "-i", "nan.npy", status=1)
    assert (report["observed"], report["findings"][0]["rule"]) == (True, "nan-lost")
    Path("open.ms").write_bytes(graph(lambda g, x: g.Neg(x), noise(2), is_open=True)[0])
    dotms("lint", "open.ms", "--shape", "2")
    assert "empty-tensor" in dotms("lint", "open.ms", "--shape", "0", status=1).stdout
