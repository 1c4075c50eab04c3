import numpy as np
import pytest

import dotms
from support import Builder
from support.control import assert_runs, branch_model, fork, jump, while_model


def test_a_long_loop_runs_in_constant_stack():
    g = Builder()
    data = while_model(
        g,
        [g.input("n", (), np.int32), 0],
        lambda n, total: g.Greater(n, 0),
        lambda n, total: (g.SubFusion(n, 1), g.AddFusion(total, n)),
    )
    for n in (0, 6000):  # Two calls a trip: more than the limit on depth.
        assert_runs(data, [np.int32(n)], 0, n * (n + 1) // 2)


def test_arguments_are_bound_at_once():
    g = Builder()
    data = while_model(
        g,
        [g.input("n", (), np.int32), [1.0], [[2, 3]]],
        lambda n, a, b: g.Greater(n, 0),
        lambda n, a, b: (g.SubFusion(n, 1), b, a),
    )
    assert_runs(data, [np.int32(2)], 0, [1.0], [[2, 3]])
    assert_runs(data, [np.int32(3)], 0, [[2, 3]], [1.0])


def test_an_endless_loop_times_out():
    g = Builder()
    data = while_model(g, [g.input("x", (1,))], lambda x: True, lambda x: [x])
    assert dotms.load(data).infer_shapes().outputs[0].shape is None
    with pytest.raises(dotms.LimitError, match="time"):
        dotms.Interpreter(data, timeout=0.05).run([np.float32([1])])


def test_the_other_branch_does_not_run():
    g = Builder()
    data = branch_model(g, g.input("c", (1,), bool), g.input("x", (2,)), g.Neg, lambda x: g.AddFusion(x, [1.0] * 3))
    assert_runs(data, [np.array([True]), np.float32([1, 2])], [-1.0, -2.0])
    with pytest.raises(dotms.InvalidModelError, match="AddFusion"):
        dotms.Interpreter(data).run([np.array([False]), np.float32([1, 2])])


def triangular_by_recursion():
    g = Builder()
    total, deeper, bottom = (g.declare_subgraph() for _ in range(3))
    result = g.Call(g.PartialFusion(g.input("n", (), np.int32), sub_graph_index=total), is_tail_call=False)
    with g.define(total, 1) as (n,):
        fork(g, g.Greater(n, 0), deeper, bottom, n)
    with g.define(deeper, 1) as (n,):
        rest = g.Call(g.PartialFusion(g.SubFusion(n, 1), sub_graph_index=total), is_tail_call=False)
        g.returns(g.AddFusion(rest, n))
    with g.define(bottom, 1) as (n,):
        g.returns(n)
    return g.build(result)


def test_recursion_is_deeper_than_pythons_but_bounded():
    data = triangular_by_recursion()
    assert_runs(data, [np.int32(2000)], 2001000)
    assert dotms.load(data).infer_shapes().outputs[0].shape == ()
    with pytest.raises(dotms.LimitError, match="nested"):
        dotms.Interpreter(data).run([np.int32(10**6)])


def test_switch_layer():
    g = Builder()
    layers = [g.declare_subgraph() for _ in range(3)]
    for index in layers:
        with g.define(index, 0):
            g.returns(g.constant([index] * index))
    chosen = g.SwitchLayer(g.input("i", (), np.int32), *(g.PartialFusion(sub_graph_index=i) for i in layers))
    data = g.build(g.Call(chosen))
    assert_runs(data, [np.int32(0)], [1])
    assert_runs(data, [np.int32(2)], [3, 3, 3])
    for index in (-1, 3, 257):
        with pytest.raises(dotms.InvalidModelError, match=f"SwitchLayer.*index {index} is out of range"):
            dotms.Interpreter(data).run([np.int32(index)])


def test_a_closure_can_be_an_argument():
    g = Builder()
    apply, negate = g.declare_subgraph(), g.declare_subgraph()
    jump(g, apply, g.PartialFusion(g.input("x", (2,)), sub_graph_index=negate))
    with g.define(apply, 1) as (closure,):
        g.returns(g.Call(closure))
    with g.define(negate, 1) as (x,):
        g.returns(y := g.Neg(x))
    assert_runs(g.build(y), [np.float32([1, 2])], [-1.0, -2.0])
    assert dotms.load(g.build(y)).infer_shapes().outputs[0].shape == (2,)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda g, f: g.Switch([True, False], f, f), "one element"),
        (lambda g, f: g.Switch(1.0, f, f), "must be bool"),
        (lambda g, f: g.Switch(True, f, 1.0), "between closures"),
        (lambda g, f: g.SwitchLayer(0), "2 or more inputs"),
        (lambda g, f: 1.0, "must be a closure"),
    ],
)
def test_errors(make, message):
    g = Builder()
    with g.define(g.declare_subgraph(), 1) as (x,):
        g.returns(x)
    data = g.build(g.Call(make(g, g.PartialFusion(g.input("x", (1,)), sub_graph_index=1))))
    with pytest.raises(dotms.InvalidModelError, match=message):
        dotms.Interpreter(data).run([np.float32([1])])
