import numpy as np
import pytest

from support.trial import Trial


class Layer(Trial):
    def __init__(self, seed):
        super().__init__(seed)
        self.count, self.batch, self.size = self.pick(1, 2), self.pick(1, 2, 5, 11), self.pick(1, 7, 16)
        self.hidden = self.pick(1, 3, 8, 17, 32, 50, 130)
        self.x = self.random(self.between(1, 6), self.batch, self.size)

    def parameters(self, gates):
        rows = gates * self.hidden
        w, r = (self.weights(self.count * rows, size).reshape(-1, rows, size) for size in (self.size, self.hidden))
        return w, r, self.normal(self.count, 2 * rows)

    def state(self, may_be_matrix=True):
        state = self.normal(self.count, self.batch, self.hidden)
        return self.pick(self.feed, self.constant)(state[0] if may_be_matrix and self.count == 1 else state)

    def recur(self, primitive, *inputs, **attributes):
        outputs = 3 if primitive == "LSTM" else 2
        return self.node(primitive, self.x, *inputs, outputs=outputs, bidirectional=self.count == 2, **attributes)


@pytest.mark.parametrize("seed", range(12))
def test_lstm(seed):
    g = Layer(seed)
    g.check(*g.recur("LSTM", *g.parameters(4), g.state(g.chance()), g.state(g.chance())), ran=["Lstm"])


@pytest.mark.parametrize("seed", range(8))
def test_lstm_with_packed_weights(seed):
    g = Layer(seed)
    length = g.count * 4 * g.hidden * (g.size + g.hidden + g.between(0, 2))
    packed = g.normal(length, 1, 1) / np.float32(np.sqrt(g.size + g.hidden))
    g.check(*g.recur("LSTM", g.state(False), g.state(False), packed, has_bias=g.chance(0.8)), ran=["Lstm"])


@pytest.mark.parametrize("seed", range(12))
def test_gru(seed):
    g = Layer(seed)
    g.check(*g.recur("GRU", *g.parameters(3), g.state(g.chance())), ran=["Gru"])


@pytest.mark.parametrize("seed", range(6))
def test_lstm_without_initial_state(seed):
    g = Layer(seed)
    g.check(*g.recur("LSTM", *g.parameters(4)), ran=["Lstm"])


@pytest.mark.parametrize("seed", range(12))
def test_custom_gru(seed):
    g = Layer(seed)
    w, r, bias = (part[0] for part in g.parameters(3))
    inputs = [
        g.pick(g.constant, g.constant, g.feed)(x) for x in (w, r, *np.split(bias, 2), g.normal(g.batch, g.hidden))
    ]
    g.check(g.Custom(g.x, *inputs, type="CustomGRU"), ran=["Gemm", "Pointwise"])


def test_one_tensor_serves_as_both_states_and_survives():
    g = Layer(1)
    state = g.Neg(g.random(g.count, g.batch, g.hidden))
    g.check(*g.recur("LSTM", *g.parameters(4), state, state), g.Abs(state), ran=["Lstm"])


def test_zoneout_and_fed_weights_are_left_to_numpy():
    g = Layer(2)
    zoned = g.recur("LSTM", *g.parameters(4), g.state(), g.state(), zoneout_cell=0.3)
    fed = g.recur("GRU", *map(g.feed, g.parameters(3)), g.state())
    g.check(*zoned, *fed, only=["NumPy"] * 2, allow_numpy=True)
