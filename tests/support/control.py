"""Loops and branches for `Builder`, laid out as the converter does, and running on every backend."""

import dotms
from support.checks import BACKENDS, assert_same


def jump(g, subgraph, *arguments):
    g.returns(g.Call(g.PartialFusion(*arguments, sub_graph_index=subgraph)))


def fork(g, condition, if_true, if_false, *arguments):
    closures = [g.PartialFusion(*arguments, sub_graph_index=index) for index in (if_true, if_false)]
    g.returns(g.Call(g.Switch(condition, *closures)))


def while_model(g, initial, test, step, after=lambda *values: values):
    """The bytes of a model that ends in one loop. Each function takes the loop's values."""
    cond, body, rest = (g.declare_subgraph(name) for name in ("cond", "body", "after"))
    jump(g, cond, *initial)
    with g.define(cond, len(initial)) as values:
        fork(g, test(*values), body, rest, *values)
    with g.define(body, len(initial)) as values:
        jump(g, cond, *step(*values))
    with g.define(rest, len(initial)) as values:
        g.returns(*(results := after(*values)))
    return g.build(*results)


def branch_model(g, condition, x, if_true, if_false):
    """The bytes of a model that returns one of two functions of `x`."""
    then, otherwise, rest = (g.declare_subgraph(name) for name in ("then", "else", "after"))
    fork(g, condition, then, otherwise, x)
    for index, function in ((then, if_true), (otherwise, if_false)):
        with g.define(index, 1) as (value,):
            jump(g, rest, function(value))
    with g.define(rest, 1) as (result,):
        g.returns(result)
    return g.build(result)


def assert_runs(data, inputs, *expected):
    """Also checks that the numbers which inference claims for the outputs are right."""
    for backend in BACKENDS:
        results = dotms.Interpreter(data, backend=backend).run(inputs)
        for got, want in zip(results, expected, strict=True):
            assert_same(got, want)
    for info, got in zip(dotms.load(data).infer_shapes().outputs, results, strict=True):
        if info.shape is not None:
            assert info.dtype == got.dtype
            assert all(dim == size for dim, size in zip(info.shape, got.shape, strict=True) if isinstance(dim, int))
