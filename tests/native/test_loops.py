"""Loops that run as one native program, against the same loops in plain Python."""

import numpy as np
import pytest

import dotms
from support import Builder, assert_same

X = np.random.default_rng(0).standard_normal((4, 4)).astype(np.float32)
WEIGHT = np.random.default_rng(1).standard_normal((4, 4)).astype(np.float32)


def while_loop(step):
    """`trips` times `a, b = step(g, a, b, trips)`, from two inputs."""
    g = Builder()
    test, body, done = (g.declare_subgraph() for _ in range(3))
    inputs = g.input("trips", (), np.int32), g.input("a", (4, 4)), g.input("b", (4, 4))
    g.returns(g.Call(g.PartialFusion(*inputs, sub_graph_index=test)))
    with g.define(test, 3) as state:
        branches = g.PartialFusion(*state, sub_graph_index=body), g.PartialFusion(*state[1:], sub_graph_index=done)
        g.returns(g.Call(g.Switch(g.Greater(state[0], 0), *branches)))
    with g.define(body, 3) as (trips, a, b):
        values = [value if not isinstance(value, np.ndarray) else g.constant(value) for value in step(g, a, b, trips)]
        g.returns(g.Call(g.PartialFusion(g.SubFusion(trips, 1), *values, sub_graph_index=test)))
    with g.define(done, 2) as results:
        g.returns(*results)
    return g.build(*results)


def has_native_loop(net):
    return any(segment.loop for segment in net._runner.planner.segments._values.values())


def tanh(g, x):
    return g.Activation(x, activation_type=10)


STEPS = {
    "swap": (lambda g, a, b, _: (b, a), lambda a, b, _: (b, a)),
    "one value twice": (lambda g, a, b, _: (g.AddFusion(a, b), a), lambda a, b, _: (a + b, a)),
    "both from one": (lambda g, a, b, _: (b, b), lambda a, b, _: (b, b)),
    "transposed in place": (lambda g, a, b, _: (g.Transpose(a, [1, 0]), a), lambda a, b, _: (a.T, a)),
    "constant argument": (lambda g, a, b, _: (g.SubFusion(b, a), WEIGHT), lambda a, b, _: (b - a, WEIGHT)),
    "layer": (
        lambda g, a, b, _: (tanh(g, g.AddFusion(g.MatMulFusion(a, WEIGHT / 4), b)), b),
        lambda a, b, _: (np.tanh(a @ (WEIGHT / 4) + b), b),
    ),
    "counter": (
        lambda g, a, b, trips: (g.AddFusion(a, g.Cast(trips, 43)), b),
        lambda a, b, trips: (a + np.float32(trips), b),
    ),
    "shapes that alternate": (
        lambda g, a, b, _: (b, g.Reshape(g.Neg(a), [2, 8])),
        lambda a, b, _: (b, -a.reshape(2, 8)),
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_native_loop_gives_what_python_does(name):
    build, compute = STEPS[name]
    net = dotms.Interpreter(while_loop(build), backend="native")
    for trips in (12, 0, 1, 2, 7):
        a, b = X, X[::-1] * 2
        got = net.run([np.int32(trips), a, b])
        for left in range(trips, 0, -1):
            a, b = compute(a, b, left)
        assert_same(got[0], a, atol=1e-5)
        assert_same(got[1], b, atol=1e-5)
        assert not np.shares_memory(got[0], got[1])
    assert has_native_loop(net)


def test_a_loop_with_a_numpy_kernel_runs_trip_by_trip():
    net = dotms.Interpreter(while_loop(lambda g, a, b, _: (g.LRN(a, bias=1, alpha=1, beta=1), b)), backend="native")
    expected = X
    for _ in range(9):
        expected = expected / (1 + expected**2)
    assert_same(net.run([np.int32(9), X, X])[0], expected)
    assert not has_native_loop(net)
