import json
from pathlib import Path

import numpy as np

from support import Builder


def test_text(dotms):
    text = dotms("bench", "digits.ms", "--runs", 3, "--backend", "numpy", "--profile").stdout
    assert text.splitlines()[0].split() == ["operator", "ms", "share", "GFLOP/s", "kernel", "node"]
    assert all(part in text for part in ("NumPy   convolution", "numpy, 1 thread", "over 3 runs", "peak memory"))


def test_json_and_trace(dotms):
    arguments = ("bench", "digits.ms", "-i", "seven.png", "--runs", 2, "--backend", "numpy")
    names = ["convolution", "pooling", "features", "logits", "probabilities"]
    assert [row["nodes"][0] for row in dotms.json(*arguments, "--profile")["profile"]["nodes"]] == names
    assert dotms.json(*arguments, "--trace", "trace.json")["profile"] is None
    assert [event["args"]["nodes"][0] for event in json.loads(Path("trace.json").read_text())["traceEvents"]] == names
    assert "would overwrite" in dotms.error(*arguments, "--trace", "seven.png", status=2)


def test_random_integers_are_valid_indices(dotms):
    g = Builder()
    Path("m.ms").write_bytes(g.build(g.GatherNd(np.float32([5, 6]), g.input("indices", (100, 1), np.int32))))
    assert dotms.json("bench", "m.ms", "--runs", 1)["runs"] == 1
