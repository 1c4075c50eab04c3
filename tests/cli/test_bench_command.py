import json
from pathlib import Path

import numpy as np
import pytest

from support import Builder
from support.attention import cached_attention


def test_text(dotms):
    text = dotms("bench", "digits.ms", "--runs", 3, "--backend", "numpy", "--profile").stdout
    assert text.splitlines()[0].split() == ["operator", "ms", "share", "GFLOP/s", "kernel", "node"]
    assert all(part in text for part in ("NumPy   convolution", "numpy, 1 thread", "over 3 runs", "mean", "(Python)"))


def test_json_and_trace(dotms):
    arguments = ("bench", "digits.ms", "-i", "seven.png", "--runs", 2, "--backend", "numpy")
    names = ["convolution", "pooling", "features", "logits", "probabilities"]
    assert [row["nodes"][0] for row in dotms.json(*arguments, "--profile")["profile"]["nodes"]] == names
    assert dotms.json(*arguments, "--trace", "trace.json")["profile"] is None
    events = json.loads(Path("trace.json").read_text(encoding="utf-8"))["traceEvents"]
    assert [event["args"]["nodes"][0] for event in events if event["cat"] == "node"] == names
    assert "would overwrite" in dotms.error(*arguments, "--trace", "seven.png", status=2)


def test_random_integers_are_valid_indices(dotms):
    g = Builder()
    Path("m.ms").write_bytes(g.build(g.GatherNd(np.float32([5, 6]), g.input("indices", (100, 1), np.int32))))
    assert dotms.json("bench", "m.ms", "--runs", 1)["runs"] == 1


def test_growing_sizes(dotms):
    Path("m.ms").write_bytes(cached_attention())
    arguments = ("bench", "m.ms", "--runs", 2, "--shape", "x=1,1,4", "--shape", "keys_0=1,0,4", "--backend", "numpy")
    profile = dotms.json(*arguments, "--grow", "pa*=10", "--profile", "--trace", "trace.json")["profile"]
    assert [row["op"] for row in profile["overheads"]] == ["(planning)", "(Python)"]
    assert sum(row["seconds"] for row in profile["nodes"] + profile["overheads"]) == pytest.approx(profile["seconds"])
    assert "float32[1, 1, 41]" in Path("trace.json").read_text(encoding="utf-8")
    assert "no open size 'width' to grow; it has 'length', 'past'" in dotms.error(*arguments, "--grow", "width")
    assert "positive step" in dotms.error(*arguments, "--grow", "past=0", status=2)


@pytest.mark.parametrize(("shapes", "total"), [([], 64), (["--shape", "mask=1,2,9"], 9)])
def test_random_inputs_suit_each_other(dotms, shapes, total):
    Path("m.ms").write_bytes(cached_attention())
    assert list(dotms.arrays("m.ms", "--random", *shapes).values())[-1].shape == (1, total, 4)


def test_explain(dotms):
    text = dotms("explain", "digits.ms", "--shape", "2,8,8,1").stdout
    assert all(part in text for part in ("Simplified subgraph", "float32[2, 8, 8, 1]", "# convolution", "Program"))
    assert "give its shape" in dotms.error("explain", "digits.ms")
