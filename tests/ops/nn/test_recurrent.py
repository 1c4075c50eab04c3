import numpy as np
import pytest

import dotms
from support import assert_same, run_op

LENGTH, BATCH, SIZE, HIDDEN = 4, 2, 3, 5


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def layer(gates, directions, width=HIDDEN):
    """x, W, R, bias, h0, c0 and a projection."""
    shapes = [(gates * HIDDEN, SIZE), (gates * HIDDEN, width), (2 * gates * HIDDEN,), (BATCH, width), (BATCH, HIDDEN)]
    shapes = [(LENGTH, BATCH, SIZE), *((directions, *shape) for shape in [*shapes, (width, HIDDEN)])]
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) / 2 for shape in shapes]


def sequences(x, directions):
    for d, b in np.ndindex(directions, BATCH):
        for t in reversed(range(len(x))) if d else range(len(x)):
            yield t, d, b


def lstm(x, w, r, bias, h, c, projection=None, zoneout_cell=0, zoneout_hidden=0):
    y, h, c = np.zeros((len(x), *h.shape), np.float32), h.copy(), c.copy()
    for t, d, b in sequences(x, len(w)):
        i, o, f, g = (w[d] @ x[t, b] + r[d] @ h[d, b] + sum(np.split(bias[d], 2))).reshape(4, -1)
        cell = sigmoid(f) * c[d, b] + sigmoid(i) * np.tanh(g)
        hidden = sigmoid(o) * np.tanh(cell)
        y[t, d, b] = hidden if projection is None else projection[d] @ hidden
        c[d, b] = cell + zoneout_cell * (c[d, b] - cell)
        h[d, b] = y[t, d, b] + zoneout_hidden * (h[d, b] - y[t, d, b])
    return y, h, c


def gru(x, w, r, bias, h):
    y, h = np.zeros((len(x), *h.shape), np.float32), h.copy()
    for t, d, b in sequences(x, len(w)):
        xz, xr, xn = (w[d] @ x[t, b] + sum(np.split(bias[d], 2))).reshape(3, -1)
        rz, rr, rn = np.split(r[d], 3)
        z = sigmoid(xz + rz @ h[d, b])
        n = np.tanh(xn + rn @ (sigmoid(xr + rr @ h[d, b]) * h[d, b]))
        y[t, d, b] = h[d, b] = n + z * (h[d, b] - n)
    return y, h


def assert_all_same(got, want):
    for one, other in zip(got, want, strict=True):
        assert_same(one, other)


def as_ifgo(part):
    i, o, f, g = np.split(part, 4, axis=1)
    return np.concatenate([i, f, g, o], axis=1)


@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize("width", [HIDDEN, 2])
@pytest.mark.parametrize("zoneout", [{}, {"zoneout_cell": 0.25, "zoneout_hidden": 0.5}])
def test_lstm_with_separate_weights(directions, width, zoneout):
    inputs = layer(4, directions, width)[: 6 if width == HIDDEN else 7]
    got = run_op("LSTM", *inputs, outputs=3, bidirectional=directions == 2, **zoneout)
    assert_all_same(got, lstm(*inputs, **zoneout))


@pytest.mark.parametrize(("biases", "has_bias"), [(0, False), (1, True), (2, True), (2, False)])
@pytest.mark.parametrize("proj_size", [0, 2])
def test_lstm_with_packed_weights(biases, has_bias, proj_size):
    x, w, r, bias, h0, c0, projection = layer(4, 2, proj_size or HIDDEN)
    first, second = map(as_ifgo, np.split(bias, 2, axis=1))
    (w0, w1), (r0, r1) = as_ifgo(w), as_ifgo(r)
    parts = [w0, r0, w1, r1] if biases == 2 else [w0, w1, r0, r1]
    parts += [projection] if proj_size else []
    parts += [[], [first + second], [np.hstack([first, second])]][biases]
    packed = np.concatenate(parts, axis=None).reshape(-1, 1, 1)
    got = run_op("LSTM", x, h0, c0, packed, outputs=3, bidirectional=True, has_bias=has_bias, proj_size=proj_size)
    y, h, c = lstm(x, w, r, bias * has_bias, h0, c0, projection if proj_size else None)
    assert_all_same(got, [np.concatenate([y[:, 0], y[:, 1]], -1), h, c])


@pytest.mark.parametrize("directions", [1, 2])
def test_lstm_without_initial_state(directions):
    *inputs, h0, c0, _ = layer(4, directions)
    assert_all_same(run_op("LSTM", *inputs, outputs=3, bidirectional=directions == 2), lstm(*inputs, 0 * h0, 0 * c0))


@pytest.mark.parametrize("shape", [(1, -1), (-1, 1)])
def test_packed_weights_of_rank_2_are_not_taken_for_a_bias(shape):
    x, w, r, bias, h0, c0, _ = layer(4, 1)
    packed = np.concatenate([as_ifgo(w), as_ifgo(r)], axis=None).reshape(shape)
    y, h, c = lstm(x, w, r, 0 * bias, h0, c0)
    assert_all_same(run_op("LSTM", x, h0, c0, packed, outputs=3), [y[:, 0], h, c])


@pytest.mark.parametrize("state_shape", [(BATCH, HIDDEN), (1, BATCH, HIDDEN), (-1,)])
def test_custom_gru_resets_after_the_product(state_shape):
    x, (w,), (r,), (bias,), (h0,), *_ = layer(3, 1)
    (bw, br), h, want = np.split(bias, 2), h0.copy(), np.zeros((LENGTH, BATCH, HIDDEN), np.float32)
    for t, _, b in sequences(x, 1):
        (xr, xz, xn), (hr, hz, hn) = (w @ x[t, b] + bw).reshape(3, -1), (r @ h[b] + br).reshape(3, -1)
        z = sigmoid(xz + hz)
        want[t, b] = h[b] = (1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn) + z * h[b]
    assert_same(run_op("Custom", x, w, r, bw, br, h0.reshape(state_shape), type="CustomGRU"), want)


@pytest.mark.parametrize(("position", "role"), list(enumerate(["W", "R", "input bias", "recurrent bias", "h0"], 1)))
def test_custom_gru_checks_its_shapes(position, role):
    x, (w,), (r,), (bias,), (h0,), *_ = layer(3, 1)
    inputs = [x, w, r, *np.split(bias, 2), h0]
    inputs[position] = inputs[position][1:]
    with pytest.raises(dotms.InvalidModelError, match=role):
        run_op("Custom", *inputs, type="CustomGRU")


def test_lstm_with_rank_2_states_and_training_outputs():
    *inputs, h0, c0, _ = layer(4, 1)
    assert_all_same(run_op("LSTM", *inputs, h0[0], c0[0], outputs=5)[:3], lstm(*inputs, h0, c0))


def test_an_empty_sequence_keeps_the_state():
    x, *inputs, h0, c0, _ = layer(4, 1)
    want = [np.zeros((0, *h0.shape), np.float32), h0, c0]
    assert_all_same(run_op("LSTM", x[:0], *inputs, h0, c0, outputs=3), want)


@pytest.mark.parametrize("layout", ["1.0", "1.1"])
def test_v0_lstm(layout):
    inputs = layer(4, 2)[:6]
    assert_all_same(run_op("Lstm", *inputs, outputs=3, layout=layout, bidirection=True), lstm(*inputs))


@pytest.mark.parametrize("directions", [1, 2])
def test_gru(directions):
    inputs = layer(3, directions)[:5]
    assert_all_same(run_op("GRU", *inputs, outputs=2, bidirectional=directions == 2), gru(*inputs))


def test_gru_lengths_only_zero_the_output():
    inputs = layer(3, 1)[:5]
    y, h = gru(*inputs)
    y[3:] = 0
    assert_all_same(run_op("GRU", *inputs, [3, 3], outputs=2), [y, h])


@pytest.mark.parametrize(("lengths", "message"), [([2, 3], "must all be equal"), ([-1, -1], "from 0 to 4")])
def test_gru_refuses_other_lengths(lengths, message):
    with pytest.raises(dotms.Error, match=message):
        run_op("GRU", *layer(3, 1)[:5], lengths, outputs=2)


@pytest.mark.parametrize(
    ("positions", "attributes", "message"),
    [
        (range(5), {}, "4, 6 or 7 inputs"),
        (range(6), {"bidirectional": True}, "shape of R"),
        (range(6), {"zoneout_cell": 2.0}, "zoneout"),
        ([0, 4, 5, 1], {}, "packed weights must have 160 elements"),
    ],
)
def test_lstm_errors(positions, attributes, message):
    inputs = layer(4, 1)
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op("LSTM", *(inputs[i] for i in positions), outputs=3, **attributes)
