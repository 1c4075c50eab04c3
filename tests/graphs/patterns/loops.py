"""Loops: with random bodies, over tensor lists, and with the slices and concatenations that TFLite has instead."""

from contextlib import contextmanager

import numpy as np

from graphs.codes import FAR, I32, TANH
from graphs.generator import need
from graphs.graph import Carried, Collected, Loop, Scanned, Tensor, needed_nodes
from graphs.patterns.activations import activated
from graphs.patterns.elementwise import gate
from graphs.themes import LOOPS, pattern


@contextmanager
def _body(g, trips):
    """Nodes made in the block form a loop's body. The block fills in what the loop carries, scans and collects."""
    loop = Loop(trips, Tensor(I32), g.chance(0.6), body=[], carried=[], scanned=[], collected=[])
    for values in g.values:
        values[loop.counter] = np.array(1, I32)
    outer = g.nodes, g.pool, g.counters
    g.nodes, g.pool, g.counters = [], g.pool[-2:], [*g.counters, loop.counter]
    try:
        yield loop
        loop.body, _ = needed_nodes(g.nodes, [*(c.following for c in loop.carried), *(c.row for c in loop.collected)])
    finally:
        g.nodes, g.pool, g.counters = outer
    g.append(loop)


def _parameter(g, like, part=...):
    """A tensor of the body, which for now has the value `like[part]`."""
    parameter = Tensor()
    for values in g.values:
        values[parameter] = np.asarray(values[like][part])
    return parameter


@pattern(LOOPS, weight=8, growing=8)
def loop(g, x):
    need(len(g.counters) < 2 and (not g.counters or g.chance(0.3)))
    starts = [x, *(g.twin(x) if g.chance() else g.pick(*g.pool) for _ in range(g.between(0, 2)))]

    def can_follow(t, current):
        if g.theme.name == "growing":
            return g.shape(t)[-1:] == g.shape(current)[-1:] and g.rank(t) == g.rank(current)
        return g.shapes(t) == g.shapes(current)

    with _body(g, g.pick(g.feed(dtype=I32), *g.counters)) as made:
        currents, outer = [_parameter(g, start) for start in starts], list(g.pool)
        g.pool += currents[::-1]
        g.grow(g.between(2, 10))
        for start, current in zip(starts, currents, strict=True):
            options = [t for t in g.pool if t not in outer and can_follow(t, current)]
            following = g.usually(options[-1], *options, p=0.5)
            made.carried.append(Carried(start, current, activated(g, following, TANH) if g.chance() else following))
        if g.chance(0.1):
            made.carried[0].following = g.Concat(made.carried[0].following, x, axis=g.axis(x))
    g.pool += made.outputs[1:]
    return made.outputs[0]


@pattern(LOOPS, weight=3, growing=1, recurrent=2)
def by_counter(g, x):
    counter = g.pick(*g.counters)
    return g.one_of(
        lambda: g.AddFusion(x, g.Gather(g.normal(7, g.width(x)), counter, [0])),
        lambda: g.DivFusion(x, g.cast(g.AddFusion(counter, 1))),
        lambda: g.Where(g.Greater(counter, 2), x, g.twin(x)),
    )


@pattern(growing=5)
def change_length(g, x):
    other = g.partner(x, lambda p, q: len(p) == len(q) > 1 and p[:1] + p[2:] == q[:1] + q[2:])
    return g.one_of(
        lambda: g.Concat(x, g.cut(other, 1, 0, g.pick(1, 2, FAR)), axis=1),
        lambda: g.cut(x, 1, g.pick(0, 1), FAR, g.pick(1, 2)),
        lambda: g.cut(x, 1, 0, g.AddFusion(g.pick(*g.counters), [g.pick(0, 1, 1)])),
        lambda: g.AddFusion(x, g.cast(g.SubFusion(g.dim(x, 1), g.dim(other, 1)))),
    )


def _time_first(g, x):
    """The steps of a sequence, their number, and a first state."""
    need(not g.counters and g.width(x, 3))
    rows = g.Transpose(x, [1, 0, 2])
    return rows, g.Gather(g.Shape(rows), 0, [0]), g.Fill(0.1, g.cut(g.Shape(rows), 0, 1, FAR))


def _cell(g, row, state):
    """The next state. It forgets the last quickly enough for rounding not to build up."""
    width = g.width(row)
    y = g.AddFusion(row, g.MatMulFusion(state, g.weights(width, width, depth=4 * width), *g.bias(width)))
    g.pool = [row, state, y]
    for _ in range(g.between(0, 2)):
        z = g.attempt(g.pick(gate, by_counter, g.any_pattern()), y)
        y = z if z and g.shapes(z) == g.shapes(y) else y
    return activated(g, y, TANH)


@pattern(LOOPS, recurrent=8)
def list_loop(g, x):
    """As TensorFlow writes a recurrent layer."""
    rows, trips, start = _time_first(g, x)
    with _body(g, trips) as made:
        row, state = _parameter(g, rows, 0), _parameter(g, start)
        following = _cell(g, row, state)
        made.scanned.append(Scanned(rows, row))
        made.carried.append(Carried(start, state, following))
        for kept in g.pick([following], [following], [state], [following, row]):
            made.collected.append(Collected(kept, g.pick(-1, [size or -1 for size in g.shape(kept)])))
    g.pool += made.outputs
    return g.Transpose(made.collected[0].rows, [1, 0, 2])


@pattern(LOOPS, recurrent=8)
def splicing_loop(g, x):
    """As TFLite writes one: each trip makes `concat(y[:i], row, y[i + 1:])`."""
    rows, trips, start = _time_first(g, x)
    blank = g.ZerosLike(rows) if g.chance(0.7) else rows  # What is read must not be written in place.
    with _body(g, trips) as made:
        state, y = _parameter(g, start), _parameter(g, blank)
        following = _cell(g, g.Gather(g.usually(rows, y), made.counter, [0]), state)
        i = g.Reshape(made.counter, [1])
        after = g.AddFusion(i, g.usually([1], [2], [0], p=0.85))
        if g.chance():
            parts = g.cut(y, 0, 0, i), g.cut(y, 0, after, FAR)
        else:
            head = g.SliceFusion(y, [0, 0, 0], g.sizes(i, -1, -1), axes=[0, 1, 2])
            parts = head, g.SliceFusion(y, g.sizes(after, 0, 0), [-1, -1, -1], axes=[0, 1, 2])
        spliced = g.Concat(parts[0], g.Unsqueeze(following, axis=[0]), parts[1], axis=0)
        made.carried += [Carried(start, state, following), Carried(blank, y, spliced)]
    g.pool.append(made.outputs[0])
    return g.Transpose(made.outputs[1], [1, 0, 2])
