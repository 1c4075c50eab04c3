"""`diff -i FOLDER`, and `--precision`."""

from pathlib import Path

import numpy as np
import pytest

from support import Builder


@pytest.fixture(autouse=True)
def _files(dotms):
    for name, factors in {"a.ms": [1, 2, 1], "b.ms": [1, 1, 1]}.items():
        g = Builder()
        Path(name).write_bytes(g.build(g.MulFusion(g.input("x", (1, 3)), np.float32(factors), name="y")))
    Path("in/deep").mkdir(parents=True)
    np.save("in/same.npy", np.float32([[0.1, 0, 0]]))
    np.save("in/deep/other.npy", np.float32([[4, 3, 0]]))


def test_the_report(dotms):
    lines = [line.split() for line in dotms("diff", "a.ms", "b.ms", "-i", "in").stdout.splitlines()]
    assert lines[1] == ["y", "50.0%", "0", "6.0e-01", "6.0e-01", "6.0e-01", "3.0e+00"]
    assert " ".join(lines[4]) == f"{Path('deep/other.npy')} 6.0e-01 top class 1, not 0"
    assert "and the tolerance 0.5" in dotms("diff", "a.ms", "b.ms", "-i", "in", "--tolerance", "0.5", status=1).stdout


def test_a_bad_file_is_reported_and_the_rest_go_on(dotms):
    Path("in/bad.npy").write_bytes(b"?")
    report = dotms.json("diff", "a.ms", "b.ms", "-i", "in", status=1)
    assert (report["agrees"], report["compared"], report["failed"][0]["file"]) == (False, 2, "bad.npy")
    assert report["outputs"][0]["error_percentiles"]["100"] == pytest.approx(0.6)


def test_wrong_usage(dotms):
    assert "only input" in dotms.error("diff", "a.ms", "b.ms", "-i", "in", "-i", "in/same.npy", status=2)
    assert "dumps hold one run" in dotms.error("diff", "a.ms", "in", "-i", "in", status=2)
    assert "REFERENCE" in dotms.error("diff", "a.ms", status=2)


def test_float16_is_compared_with_the_same_model_in_float32(dotms):
    (output,) = dotms.json("diff", "a.ms", "--precision", "float16", "-i", "in")["outputs"]
    assert output["max_error"] == float(np.float32(0.1)) - float(np.float16(0.1))


def test_run_bench_and_batch_take_the_precision(dotms):
    assert dotms.arrays("a.ms", "-i", "in/same.npy", "--precision", "float16")["y"][0, 0] == np.float16(0.1)
    profile = dotms.json("bench", "digits.ms", "--runs", "1", "--profile", "--precision", "float16")["profile"]
    assert any("RoundToFloat16" in row["op"] for row in profile["operators"])
    dotms("batch", "a.ms", "in", "-o", "out")
    assert dotms.json("batch", "a.ms", "in", "-o", "out", "--precision", "float16")["done"] == 2
    with np.load("out/same.npy.npz") as saved:
        assert saved["y"][0, 0] == np.float16(0.1)
