import numpy as np
import pytest

import dotms
from dotms._model import prepared_graph
from dotms._ops.control.calls import Call
from support import Builder
from support.control import assert_runs


class OldForm:
    """Writes loops and branches as releases 1.1 and 1.2 did."""

    def __init__(self, layout):
        self.g = g = Builder(layout)
        is_v0 = layout != "current"
        self.merge, self.partial = (g.Merge, g.Partial) if is_v0 else (g.SwitchLayer, g.PartialFusion)
        self.add = g.Add if is_v0 else g.AddFusion

    def number(self, name):
        return self.g.input(name, (1,), np.int32)

    def call(self, function, arguments):
        with self.g.define(index := self.g.declare_subgraph(), list(arguments)):
            self.g.returns(*(results := list(function(*arguments))))
        self.partial(*arguments, outputs=results, sub_graph_index=index)
        return results

    def switch(self, condition, values):
        outputs = self.g.Switch(condition, *values, outputs=2 * len(values))
        return outputs[: len(values)], outputs[len(values) :]

    def loop(self, initial, test, step):
        current = [self.g.tensor() for _ in initial]
        inside, outside = self.switch(*self.call(lambda *values: [test(*values)], current), current)
        results = zip(initial, inside, self.call(step, inside), strict=True)
        self.merge(*initial, *(first if new is old else new for first, old, new in results), outputs=current)
        return outside

    def branch(self, condition, x, if_true, if_false, *, swapped=False):
        sides = zip((if_true, if_false), self.switch(condition, [x]), strict=True)
        results = [self.call(lambda x, f=f: [f(x)], half)[0] if f else half[0] for f, half in sides]
        return self.merge(*(results[::-1] if swapped else results))

    def repeat(self, count, x, step):
        """Apply `step` to `x` that many times."""
        return self.loop(
            [self.g.constant([0]), count, x],
            lambda i, n, x: self.g.Less(i, n),
            lambda i, n, x: (self.add(i, [1]), n, step(x)),
        )[2]


@pytest.fixture(params=["1.1", "current"])
def old(request):
    return OldForm(request.param)


def check(old, result, function, *cases):
    data = old.g.build(result)
    for case in cases:
        assert_runs(data, [np.int32([number]) for number in case], [function(*case)])


def test_a_loop_with_an_invariant(old):
    result = old.repeat(old.number("n"), old.number("x"), lambda x: old.add(x, x))
    check(old, result, lambda n, x: x * 2**n, (0, 3), (1, 3), (5, 3))


def test_a_body_that_swaps_its_values(old):
    values = [old.number(name) for name in "nab"]
    _, a, _ = old.loop(values, lambda n, a, b: old.g.Greater(n, [0]), lambda n, a, b: (old.add(n, [-1]), b, a))
    check(old, a, lambda n, a, b: b if n % 2 else a, (2, 5, 7), (3, 5, 7))


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize("empty", [False, True])
def test_a_branch(old, swapped, empty):
    x = old.number("x")
    if_true = None if empty else lambda x: old.add(x, [10])
    result = old.branch(old.g.Greater(x, [0]), x, if_true, old.g.Neg, swapped=swapped)
    check(old, result, lambda x: x + 10 * (not empty) if x > 0 else -x, (3,), (-4,))


def test_a_node_stays_in_its_branch_even_if_it_reads_nothing_from_the_switch(old):
    x = old.number("x")
    result = old.branch(old.g.Greater(x, [0]), x, None, lambda _: old.add([1, 2], [1, 2, 3]))
    check(old, result, lambda x: x, (3,))


def test_loops_nested_and_in_sequence(old):
    n, x = old.number("n"), old.number("x")
    step = old.g.Neg(x)
    nested = old.repeat(n, x, lambda a: old.repeat(n, a, lambda b: old.add(b, step)))
    beside = old.repeat(n, x, lambda a: old.add(a, [100]))
    result = old.repeat(n, old.add(nested, beside), lambda a: old.add(a, nested))
    check(old, result, lambda n, x: (x - n * n * x) * (n + 1) + x + 100 * n, (0, 2), (3, 2))


def test_a_branch_in_a_loop(old):
    def step(x):
        return old.branch(old.g.Less(x, [10]), x, lambda x: old.add(x, x), lambda x: old.add(x, [-7]))

    result = old.repeat(old.number("n"), old.g.constant([3]), step)
    check(old, result, lambda n: [3, 6, 12, 5, 10, 3][n], (0,), (3,), (5,))


def test_a_loop_in_a_branch_that_feeds_another(old):
    x = old.number("x")
    first = old.branch(old.g.Less(x, [0]), x, None, lambda a: old.repeat(a, a, lambda b: old.add(b, [2])))
    result = old.branch(old.g.Less(x, [2]), first, old.g.Neg, None)
    check(old, result, lambda x: -x if x < 0 else -3 * x if x < 2 else 3 * x, (-5,), (1,), (4,))


def test_the_result_has_the_converters_form(old):
    x = old.number("x")
    graph = prepared_graph(dotms.load(old.g.build(old.add(old.repeat(x, x, old.g.Neg), x))))
    *callers, last = graph.subgraphs
    assert all(subgraph.nodes[-1].op == Call() for subgraph in callers)
    assert last.outputs == graph.outputs
    written = [t for sub in graph.subgraphs for t in (*sub.inputs, *(t for node in sub.nodes for t in node.outputs))]
    assert len(written) == len(set(written))


def test_deep_nesting_needs_no_python_stack():
    old = OldForm("1.1")
    x = value = old.number("x")
    condition, others = old.g.Greater(x, [0]), []
    for _ in range(1200):
        (value,), (other,) = old.switch(condition, [value])
        others.append(other)
    value = old.g.Neg(value)
    for other in reversed(others):
        value = old.merge(value, other)
    assert dotms.Interpreter(old.g.build(value), backend="numpy").run([np.int32([4])])[0] == -4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda old, x: old.merge(x, x, x), "two inputs per output"),
        (lambda old, x: old.g.Switch(True, x), "two outputs for each value"),
        (lambda old, x: old.merge(x, x), "not part of a well-formed loop or branch"),
        (lambda old, x: old.partial(x, sub_graph_index=0), "only be used once"),
        (lambda old, x: old.switch(True, [x])[0][0], "no node computes it"),
    ],
)
def test_malformed_graphs(old, make, message):
    data = old.g.build(make(old, old.number("x")))
    with pytest.raises(dotms.InvalidModelError, match=message):
        dotms.Interpreter(data)
