"""Loops that keep tensor lists and spliced buffers in place, against the same loops in plain Python."""

from collections import Counter

import numpy as np
import pytest

import dotms
from dotms._interpreter import runner_of
from dotms._native.lists import ListBuffer
from dotms._runtime import execute
from dotms._runtime.state import Recording
from support import Builder, assert_same
from support.control import fork, jump, while_model
from support.trial import poisoned_arenas

FLOAT32 = 43
X = np.random.default_rng(0).integers(1, 9, (200, 3)).astype(np.float32)


class Loop:
    """`state = step(g, i, *state)` for each `i` below the first input. The second input has rows of three."""

    def __init__(self, start, step, finish, **options):
        g = Builder()
        trips, x = g.input("trips", (), np.int32), g.input("x", (-1, 3))
        self.model = while_model(
            g,
            [0, trips, *start(g, x, trips)],
            lambda i, n, *_: g.Less(i, n),
            lambda i, n, *state: [g.AddFusion(i, 1), n, *step(g, i, *state)],
            lambda i, n, *state: finish(g, *state),
        )
        self.net = dotms.Interpreter(self.model, backend="native", threads=1, **options)

    def run(self, trips, x=X):
        """Afterwards `is_native` says whether most trips stayed out of Python."""
        given, calls, tail_call = x.copy(), [], execute._tail_call
        with pytest.MonkeyPatch.context() as patch, poisoned_arenas():
            patch.setattr(execute, "_tail_call", lambda *arguments: calls.append(1) or tail_call(*arguments))
            results = list(self.net.run([np.int32(trips), given]))
        np.testing.assert_array_equal(given, x)
        self.is_native = len(calls) < trips / 2
        return results

    def check(self, compute, *, native=True):
        for trips in (1, 2, 5, 150, 3, 151):
            for got, want in zip(self.run(trips), compute(trips), strict=True):
                assert_same(got, np.asarray(want, np.float32), 0, 0)
        assert self.is_native == native

    def assert_fails_like_numpy(self, trips, message):
        errors = []
        for net in (self.net, dotms.Interpreter(self.model, backend="numpy")):
            with pytest.raises(dotms.Error, match=message) as raised:
                net.run([np.int32(trips), X])
            errors.append((raised.type, str(raised.value)))
        assert errors[0] == errors[1]


def rows(g, x):
    return g.TensorListFromTensor(x, [3])


def reserve(g, count, shape=(3,)):
    return g.TensorListReserve(shape, count, element_dtype=FLOAT32)


def get(g, items, index):
    return g.TensorListGetItem(items, index, -1, element_dtype=FLOAT32)


def stacks(g, *lists):
    return [g.TensorListStack(items, -1, num_elements=-1, element_dtype=FLOAT32) for items in lists]


def copying(count, shape=(3,), place=lambda g, i: i, finish=stacks, **options):
    """Writes the negated rows of one list to another."""
    return Loop(
        lambda g, x, trips: [rows(g, x), reserve(g, trips if count is None else count, shape)],
        lambda g, i, source, y: [source, g.TensorListSetItem(y, place(g, i), g.Neg(get(g, source, i)))],
        finish,
        **options,
    )


@pytest.mark.parametrize("shape", [(3,), (-1,), -1])
@pytest.mark.parametrize("count", [None, 0, 1])
def test_a_list_is_filled_or_grows(count, shape):
    copying(count, shape).check(lambda n: [X, -X[:n]])


@pytest.mark.parametrize("shape", [(3,), -1])
def test_slots_that_stay_unset_hold_zeros(shape):
    def compute(n):
        y = np.zeros((400, 3))
        y[: 2 * n : 2] = -X[:n]
        return X, y

    copying(400, shape, lambda g, i: g.MulFusion(i, 2)).check(compute)


def test_an_unset_slot_is_still_unset_after_the_loop():
    """So it takes its shape from the hint."""
    loop = copying(400, -1, finish=lambda g, _, y: [g.TensorListGetItem(y, 399, [5])])
    loop.check(lambda n: [np.zeros(5)])


def test_a_trip_reads_what_earlier_ones_wrote_and_what_nothing_did():
    def step(g, i, y):
        following = g.AddFusion(i, 1)
        return [g.TensorListSetItem(y, following, g.AddFusion(g.AddFusion(get(g, y, i), get(g, y, following)), X[0]))]

    loop = Loop(lambda g, x, trips: [reserve(g, g.AddFusion(trips, 1))], step, stacks)
    loop.check(lambda n: [np.arange(n + 1)[:, np.newaxis] * X[0]])


@pytest.mark.parametrize("writes", [3, 32, 33])
def test_several_appends_in_a_trip(writes):
    def step(g, i, y):
        for k in range(writes):
            y = g.TensorListSetItem(y, g.AddFusion(g.MulFusion(i, writes), k), X[k])
        return [y]

    loop = Loop(lambda g, *_: [reserve(g, 0)], step, stacks)
    assert_same(loop.run(100)[0], np.tile(X[:writes], (100, 1)))
    assert loop.is_native == (writes <= 32)


@pytest.mark.parametrize("read", ["before", "old", "new"])
def test_a_read_beside_a_write(read):
    def step(g, i, y, total):
        before = get(g, y, i)
        new = g.TensorListSetItem(y, i, g.Neg(before))
        item = {"before": before, "old": g.TensorListGetItem(y, i, [3]), "new": get(g, new, i)}[read]
        return new, g.AddFusion(total, item)

    loop = Loop(lambda g, x, _: [rows(g, x), [0.0] * 3], step, lambda g, y, total: [*stacks(g, y), total])
    sign = -1 if read == "new" else 1
    loop.check(lambda n: [[*-X[:n], *X[n:]], sign * X[:n].sum(0)], native=read != "old")


def negated(g, items, i):
    return g.TensorListSetItem(items, i, g.Neg(get(g, items, i)))


def flipped(chosen):
    y = X.copy()
    y[chosen] *= -1
    return y


LIST_PAIRS = {  # Both start as the same list.
    "one is written": (lambda g, i, a, b: (negated(g, a, i), b), lambda n: (flipped(slice(n)), X), True),
    "they swap": (
        lambda g, i, a, b: (b, negated(g, a, i)),
        lambda n: (flipped(slice(n % 2, n, 2)), flipped(slice(1 - n % 2, n, 2))),
        True,
    ),
    "the old one is kept": (
        lambda g, i, a, b: (negated(g, a, i), a),
        lambda n: (flipped(slice(n)), flipped(slice(n - 1))),
        False,
    ),
    "the new one gets both names": (
        lambda g, i, a, b: [g.TensorListSetItem(a, i, g.Neg(get(g, b, i)))] * 2,
        lambda n: [flipped(slice(n))] * 2,
        False,
    ),
    "one is written twice over": (
        lambda g, i, a, b: (negated(g, a, i), g.TensorListSetItem(a, 0, X[0])),
        lambda n: (flipped(slice(n)), flipped(slice(1, n - 1) if n > 1 else slice(0))),
        False,
    ),
}


@pytest.mark.parametrize("name", LIST_PAIRS)
def test_one_list_under_two_names(name):
    step, compute, native = LIST_PAIRS[name]
    Loop(lambda g, x, _: [rows(g, x)] * 2, step, stacks).check(compute, native=native)


def test_slots_of_different_shapes_go_trip_by_trip():
    loop = Loop(
        lambda g, x, _: [g.TensorListSetItem(g.TensorListFromTensor(x, [-1]), 199, [7.0])],
        lambda g, i, y: [negated(g, y, i)],
        lambda g, y: [get(g, y, 0), get(g, y, 199)],
    )
    loop.check(lambda n: [-X[0], [7]], native=False)


def test_a_list_as_the_output():
    loop = copying(160, finish=lambda g, _, y: [y])
    (slots,) = loop.run(150)
    assert loop.is_native
    assert_same(np.stack(slots[:150]), -X[:150])
    assert list(slots[150:]) == [None] * 10


def test_a_huge_reserved_list_costs_nothing():
    loop = copying(2**31 - 1, finish=lambda g, _, y: [get(g, y, 0), get(g, y, 2**30)], max_memory=2**24)
    loop.check(lambda n: [-X[0], np.zeros(3)], native=False)


@pytest.mark.parametrize(
    ("count", "place", "trips", "message"),
    [
        (0, lambda g, i: i, 201, "index 200 is out"),
        (100, lambda g, i: g.MulFusion(i, 2), 150, "index 102 is out"),
        (100, lambda g, i: g.SubFusion(60, i), 150, "index -1 is out"),
    ],
)
def test_an_index_out_of_range(count, place, trips, message):
    loop = copying(count, place=place)
    loop.run(50)
    assert loop.is_native
    loop.assert_fails_like_numpy(trips, message)


def test_a_loop_that_is_often_left_does_not_copy_a_large_list_each_time(monkeypatch):
    g, x = Builder(), np.ones((200, 8192), np.float32)
    test, body, even, odd, done = (g.declare_subgraph() for _ in range(5))
    jump(g, test, 0, g.TensorListFromTensor(g.input("x", x.shape), -1))
    with g.define(test, 2) as (i, y):
        fork(g, g.Less(i, len(x)), body, done, i, y)
    with g.define(body, 2) as (i, y):
        fork(g, g.Equal(g.Mod(i, 2), 0), even, odd, i, y)
    with g.define(even, 2) as (i, y):
        jump(g, test, g.AddFusion(i, 1), negated(g, y, i))
    with g.define(odd, 2) as (i, y):  # LRN has no native kernel.
        jump(g, test, g.AddFusion(i, 1), g.TensorListSetItem(y, i, g.LRN(get(g, y, i), bias=1, alpha=1, beta=1)))
    with g.define(done, 2) as (i, y):
        g.returns(*(results := stacks(g, y)))
    copies, laid_out = [], ListBuffer.laid_out
    monkeypatch.setattr(ListBuffer, "laid_out", lambda *arguments: copies.append(1) or laid_out(*arguments))
    (got,) = dotms.Interpreter(g.build(*results), backend="native").run([x])
    assert_same(got, x * np.float32([[-1], [0.5]] * 100))
    assert 1 <= len(copies) <= 15


def row_at(g, y, i):
    return g.SliceFusion(y, g.Stack(i, 0, axis=0), [1, -1], axes=[0, 1])


def splice(g, y, i, row):
    head = g.SliceFusion(y, [0, 0], g.Stack(i, -1, axis=0), axes=[0, 1])
    tail = g.SliceFusion(y, g.Stack(g.AddFusion(i, 1), 0, axis=0), [-1, -1], axes=[0, 1])
    return g.Concat(head, row, tail, axis=0)


def negated_row(g, y, i):
    return splice(g, y, i, g.Neg(row_at(g, y, i)))


def splicing(step):
    return Loop(lambda g, x, _: [x, x], step, lambda g, *state: state)


SPLICES = {
    "one is written": (lambda g, i, a, b: (negated_row(g, a, i), b), LIST_PAIRS["one is written"][1]),
    "they swap": (lambda g, i, a, b: (b, negated_row(g, a, i)), LIST_PAIRS["they swap"][1]),
    "the old one is kept": (lambda g, i, a, b: (negated_row(g, a, i), a), LIST_PAIRS["the old one is kept"][1]),
    "the new one gets both names": (
        lambda g, i, a, b: [splice(g, a, i, g.Neg(row_at(g, b, i)))] * 2,
        lambda n: [flipped(slice(n))] * 2,
    ),
    "the old one is read later": (
        lambda g, i, a, b: (new := negated_row(g, a, i), g.AddFusion(b, g.SubFusion(new, a))),
        lambda n: [flipped(slice(n))] * 2,
    ),
    "a row of its own": (
        lambda g, i, a, b: (splice(g, a, g.AddFusion(i, 1), g.SliceFusion(a, [0, 0], [1, -1], axes=[0, 1])), b),
        lambda n: ([*[X[0]] * (n + 1), *X[n + 1 :]], X),
    ),
    "twice": (
        lambda g, i, a, b: (negated_row(g, once := negated_row(g, a, i), i), once),
        lambda n: (X, flipped(n - 1)),
    ),
}


@pytest.mark.parametrize("name", SPLICES)
def test_splices(name):
    step, compute = SPLICES[name]
    splicing(step).check(compute)


def test_a_splice_is_written_in_place():
    loop, recording = splicing(SPLICES["one is written"][0]), Recording()
    runner_of(loop.net).run([np.array(200, np.int32), X], recording=recording)
    calls = Counter()
    for event in recording.events():
        calls[event.kernel] += event.calls * any(job.node.op.name == "Overwrite" for job in event.jobs)
    assert calls["Scatter"] == 200
    assert calls["Copy"] < 5


def test_a_splice_beyond_the_end():
    loop = splicing(SPLICES["one is written"][0])
    loop.run(200)
    assert loop.is_native
    loop.assert_fails_like_numpy(201, "SliceFusion")


@pytest.mark.parametrize("make", [lambda: copying(None), lambda: copying(0, -1), lambda: splicing(SPLICES["twice"][0])])
def test_more_trips_add_no_plans(make):
    loop = make()
    plans = runner_of(loop.net).planner.segments._values
    loop.run(10)
    count = len(plans)
    loop.run(200)
    assert len(plans) <= count + 2  # The reserved length and the stacked one are sizes.
