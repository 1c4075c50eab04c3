"""`dotms.bench`. Nothing here depends on how long a run takes."""

import json

import numpy as np
import pytest

import dotms
from dotms._ir.facts import Fact
from dotms._ir.graph import Node
from dotms._ops.nn.linear import MatMulFusion
from dotms._runtime.state import PLANNING, Job, Label, Recording
from dotms._tools.profile import Profiler
from support import BACKENDS, Builder
from support.control import while_model

X = np.ones((4, 8), np.float32)


def dense():
    g = Builder()
    product = g.MatMulFusion(g.input("x", X.shape), np.eye(8, 16, dtype=np.float32), name="dense")
    return g.build(g.Softmax(product, axis=[-1], name="softmax"))


def test_timings():
    timings = dotms.bench(dense(), [X], runs=5, backend="numpy")
    assert (timings.backend, timings.threads, timings.runs, timings.profile) == ("numpy", 1, 5, None)
    assert 0 < timings.minimum <= timings.percentile_10 <= timings.median <= timings.percentile_90 <= timings.maximum
    assert 2**20 < timings.peak_memory < 2**40


def test_there_are_at_least_three_runs_and_inputs_may_follow_the_model():
    assert dotms.bench(dense(), lambda model: [np.ones(model.inputs[0].shape)], seconds=1e-9).runs == 3


@pytest.mark.parametrize("option", [{"runs": 0}, {"runs": 1.5}, {"seconds": 0}, {"seconds": np.inf}])
def test_wrong_options(option):
    with pytest.raises(dotms.InputError, match="must be a positive"):
        dotms.bench(dense(), [X], **option)


@pytest.mark.parametrize("backend", BACKENDS)
def test_profile_and_trace(backend):
    profile = dotms.bench(dense(), [X], runs=2, profile=True, backend=backend).profile
    product, softmax = profile.nodes
    assert (product.nodes, product.op, product.calls) == (("dense",), "MatMulFusion", 1)
    assert ("NumPy" in product.kernels) == (backend == "numpy")
    assert product.gflops * 1e9 * product.seconds == pytest.approx(2 * 4 * 8 * 16)
    assert softmax.gflops is None
    assert sum(row.share for row in profile.operators + profile.overheads) == pytest.approx(1)
    events = json.loads(profile.chrome_trace())["traceEvents"]
    first, second = (event for event in events if event["cat"] == "node")
    assert (events[0]["name"], events[0]["ts"], first["name"], first["ph"]) == ("(Python)", 0, "MatMulFusion", "X")
    assert second["args"]["outputs"] == ["float32[4, 16]"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_node_in_a_loop_is_one_row(backend):
    g = Builder()
    data = while_model(g, [g.input("x", (1,))], lambda x: g.Less(x, 7.0), lambda x: [g.AddFusion(x, 1.0, name="step")])
    profile = dotms.bench(data, [[0.0]], runs=2, profile=True, backend=backend).profile
    assert [row.calls for row in profile.nodes if row.nodes == ("step",)] == [7]


def test_the_profile_adds_up_to_the_run():
    x = Fact(np.dtype(np.float32), (1000, 1000))
    product = Label("Gemm", [Job(Node("a", MatMulFusion(), (), ()), [x, x], [x], 0)])
    profiler = Profiler()
    for planning in (0, 0, 3):  # A median would hide it.
        (recording := Recording()).add_many([PLANNING], 1, [(planning, planning > 0)])
        recording.add_many([product, Label("Copy", ())], 5, [(2, 4), (1, 4)])
        profiler.add(recording, 0, 10)
    profile = profiler.profile()
    assert (profile.seconds, profile.nodes[0].gflops) == (10, pytest.approx(4))
    assert [(row.op, row.seconds, row.share) for row in profile.nodes + profile.overheads] == [
        ("MatMulFusion", 2, 0.2),
        ("(planning)", 1, 0.1),
        ("(loop copies)", 1, 0.1),
        ("(Python)", 6, 0.6),
    ]
    assert sum(event["dur"] for event in json.loads(profile.chrome_trace())["traceEvents"]) == 10e6


def test_an_iterator_gives_each_run_its_inputs():
    rows = iter(range(1, 100))
    timings = dotms.bench(dense(), ([np.ones((n, 8))] for n in rows), runs=3, profile=True)
    assert next(rows) == 8
    assert timings.minimum <= timings.mean <= timings.maximum
    assert [row.op for row in timings.profile.overheads] == ["(planning)", "(Python)"]
    assert dotms.bench(dense(), iter([[X]] * 5), seconds=1000).runs == 4
    with pytest.raises(dotms.InputError, match="ran out"):
        dotms.bench(dense(), iter([[X]] * 5), runs=5)


def test_work_counts_once_however_kernels_and_nodes_are_grouped():
    square = Fact(np.dtype(np.float32), (1000, 1000))  # A product of two is 2 GFLOP.
    a, b, c = (Job(Node(name, MatMulFusion(), (), ()), [square] * 2, [square], 0) for name in "abc")
    profiler = Profiler()
    for last in (5, 6, 4):
        labels = [Label("Copy", [a]), Label("Pair", [a, b]), Label("Gemm", [c]), Label("Gemm", [c])]
        (recording := Recording()).add_many(labels, 0, [(1, 1), (1, 1), (1, 1), (last - 3, 1)])
        profiler.add(recording, 0, last)
    profile = profiler.profile()
    assert [(row.nodes, row.kernels, row.seconds, row.share, row.gflops) for row in profile.nodes] == [
        (("a", "b"), ("Copy", "Pair"), 2, 0.4, pytest.approx(2)),
        (("c",), ("Gemm",), 3, 0.6, pytest.approx(2 / 3)),
    ]
    assert [(row.calls, row.gflops) for row in profile.operators] == [(2, pytest.approx(6 / 5))]
