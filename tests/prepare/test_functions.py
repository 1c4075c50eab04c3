import numpy as np
import pytest

import dotms
from support import Builder
from support.control import assert_runs, jump, while_model


def test_a_subgraph_may_read_what_its_callers_computed():
    g = Builder()
    step = g.Neg(g.input("x", (1,)))
    data = while_model(
        g,
        [0, [0.0]],
        lambda i, a: g.Less(i, 3),
        lambda i, a: (g.AddFusion(i, 1), g.AddFusion(a, step)),
        lambda i, a: (a, step),
    )
    assert_runs(data, [np.float32([2])], [-6.0], [-2.0])


def test_subgraph_0_takes_the_models_inputs_in_the_models_order():
    g = Builder()
    a, b = g.input("a", (), np.int32), g.input("b", (), np.int32)
    finish = g.declare_subgraph()
    again = g.PartialFusion(g.SubFusion(b, 1), g.AddFusion(a, a), sub_graph_index=0)
    result = g.Call(g.Switch(g.Greater(b, 0), again, g.PartialFusion(a, sub_graph_index=finish)))
    with g.define(finish, 1) as (x,):
        g.returns(x)
    g.inputs.reverse()
    assert_runs(g.build(result, input_index=[a.index, b.index]), [np.int32(5), np.int32(3)], 40)


@pytest.mark.parametrize(
    ("index", "arguments", "results", "message"),
    [
        (2, 1, 1, "names subgraph 2"),
        (-1, 1, 1, "names subgraph -1"),
        (1, 2, 1, "passes 2 arguments"),
        (1, 1, 2, "has 1 outputs, but can finish in subgraph 'f', which returns 2"),
    ],
)
def test_malformed_calls(index, arguments, results, message):
    g = Builder()
    jump(g, index, *[g.input("x", (1,))] * arguments)
    with g.define(g.declare_subgraph("f"), 1) as (x,):
        g.returns(*[x] * results)
    with pytest.raises(dotms.InvalidModelError, match=message):
        dotms.Interpreter(g.build(x))


def test_a_tensor_that_no_caller_has():
    g = Builder()
    missing = g.tensor("missing", (1,))
    data = while_model(g, [g.input("x", (1,))], lambda x: False, lambda x: [missing])
    with pytest.raises(dotms.InvalidModelError, match="'missing' is read"):
        dotms.Interpreter(data)
