"""Recurrent layers: the format's own where they fit, and otherwise one step at a time."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dotms._convert import flow
from dotms._convert.emitter import Emitter, Value
from dotms._convert.operators import elementwise
from dotms._convert.operators.registry import translates

_Function = Callable[[Value], Value]
_Cell = Callable[[Value, Sequence[Value], int], Sequence[Value]]
"""From the input's share of the gates, the state and the direction, to the next state. Its first part is the output."""


def _affine(g: Emitter, x: Value, alpha: float = 1.0, beta: float = 0.0) -> Value:
    return x * alpha + beta


def _scaled_tanh(g: Emitter, x: Value, alpha: float = 1.0, beta: float = 1.0) -> Value:
    return (x * beta).through("TANH") * alpha


_FUNCTIONS: dict[str, tuple[Callable[..., Value], tuple[str, ...]]] = {
    "relu": (elementwise.relu, ()),
    "tanh": (lambda g, x: x.through("TANH"), ()),
    "sigmoid": (lambda g, x: x.through("SIGMOID"), ()),
    "softplus": (lambda g, x: x.through("SOFTPLUS"), ()),
    "softsign": (elementwise.softsign, ()),
    "affine": (_affine, ("alpha", "beta")),
    "scaledtanh": (_scaled_tanh, ("alpha", "beta")),
    "hardsigmoid": (elementwise.hard_sigmoid, ("alpha", "beta")),
    "leakyrelu": (elementwise.leaky_relu, ("alpha",)),
    "thresholdedrelu": (elementwise.thresholded_relu, ("alpha",)),
    "elu": (elementwise.elu, ("alpha",)),
}


@dataclass(slots=True)
class _Layer:
    """What the three kinds share, with time first and nothing left out."""

    g: Emitter
    x: Value
    w: Value
    r: Value
    bias: Value
    lengths: Value | None
    states: list[Value]
    functions: list[list[_Function]]  # By direction.
    is_usual: bool  # Whether its functions are the default ones, with no clipping, and every sequence is whole.
    direction: str
    layout: int

    @classmethod
    def of(
        cls, g: Emitter, x: Value, w: Value, r: Value, bias: Value | None, lengths: Value | None,
        states: Sequence[Value | None], usual: list[str], *, direction: str, layout: int = 0, hidden_size: int = 0,
        activations: Sequence[str] = (), activation_alpha: Sequence[float] = (), activation_beta: Sequence[float] = (),
        clip: float | None = None,
    ) -> "_Layer":  # fmt: skip
        count, hidden = {"forward": 1, "reverse": 1, "bidirectional": 2}[direction], r.length(2)
        x = x.move_axis(1, 0) if layout else x
        zeros = g.full([count, x.size(1), hidden], 0, x.dtype)
        initial = [zeros if state is None else state.move_axis(1, 0) if layout else state for state in states]
        if lengths is not None and not lengths.fact.is_bare and set(lengths.fact.dims()) == {x.shape[0]}:
            lengths = None
        names = [name.lower() for name in activations][: len(usual) * count] or usual * count
        given = {"alpha": list(activation_alpha), "beta": list(activation_beta)}
        clips = itertools.cycle([clip, clip, None][: len(usual)])  # onnxruntime does not clip an LSTM's cell.
        flat = [_function(g, name, given, next(clips)) for name in names]
        functions = [flat[index * len(usual) :][: len(usual)] for index in range(count)]
        bias = g.full([count, 2 * w.length(1)], 0, x.dtype) if bias is None else bias
        is_usual = names == usual * count and clip is None and lengths is None
        return cls(g, x, w, r, bias, lengths, initial, functions, is_usual, direction, layout)

    @property
    def hidden(self) -> int:
        return self.r.length(2)

    def natively(self, emit: Callable[..., Sequence[Value]], multiple: int) -> tuple[Value, ...]:
        """The official kernels need a multiple of units at some batch sizes. Those that are added stay zero."""
        hidden, extra, is_reversed = self.hidden, -self.hidden % multiple, self.direction == "reverse"

        def widened(rows: Value) -> Value:
            count, _, *rest = rows.sizes()
            by_gate = rows.reshape(count, -1, hidden, *rest)
            return by_gate.pad([(0, extra), *[(0, 0)] * len(rest)]).reshape(count, -1, *rest)

        weights = map(widened, (self.w, self.r.pad([(0, extra)]), self.bias))
        x, states = self.x.flip(0) if is_reversed else self.x, [state.pad([(0, extra)]) for state in self.states]
        made = emit(x, *weights, *states, bidirectional=self.direction == "bidirectional", outputs=1 + len(states))
        y, *last = (value.slice(-1, 0, hidden) if extra else value for value in made)
        return self._laid_out(y.flip(0) if is_reversed else y, last)

    def by_steps(self, cell: _Cell) -> tuple[Value, ...]:
        runs = [self._one_direction(cell, index) for index in range(len(self.functions))]
        *last, y = zip(*runs, strict=True)
        return self._laid_out(self.g.stack(y, 1), [self.g.stack(parts, 0) for parts in last])

    def product(self, h: Value, direction: int, gates: range) -> Value:
        """Of a state and some gates' recurrent weights, with their biases."""
        bounds, offset = (gates.start * self.hidden, gates.stop * self.hidden), self.w.length(1)
        bias = self.bias.take(direction).slice(0, *(offset + bound for bound in bounds))
        made: Value = self.g.MatMulFusion(h, self.r.take(direction).slice(0, *bounds), transpose_b=True) + bias
        return made

    def gates(self, sums: Value) -> Sequence[Value]:
        return sums.split(1, [self.hidden] * (sums.length(1) // self.hidden))

    def _one_direction(self, cell: _Cell, index: int) -> Sequence[Value]:
        g, steps, is_backward = self.g, self.x.size(0), index or self.direction == "reverse"
        projected = g.MatMulFusion(self.x, self.w.take(index), transpose_b=True)
        projected += self.bias.take(index).slice(0, 0, self.w.length(1))

        def step(trip: Value, state: Sequence[Value]) -> Sequence[Value]:
            time = g.value(steps - 1).reshape() - trip if is_backward else trip
            new = cell(projected.take(time), state, index)
            if self.lengths is None:
                return [*new, new[0]]
            is_live = (self.lengths > time).unsqueeze(1)
            return [*(g.where(is_live, *pair) for pair in zip(new, state, strict=True)), g.where(is_live, new[0], 0)]

        *last, y = flow.scan(g, steps, [state.take(index) for state in self.states], 1, step)
        if self.lengths is not None:
            last = [g.where((self.lengths > 0).unsqueeze(1), state, 0) for state in last]
        return [*last, y.flip(0) if is_backward else y]

    def _laid_out(self, y: Value, states: Sequence[Value]) -> tuple[Value, ...]:
        return (y.move_axis(2, 0), *(state.move_axis(1, 0) for state in states)) if self.layout else (y, *states)


def _function(g: Emitter, name: str, given: dict[str, list[float]], clip: float | None) -> _Function:
    """Each takes its parameters from the front of the lists."""
    function, parameters = _FUNCTIONS[name]
    settings = {parameter: given[parameter].pop(0) for parameter in parameters if given[parameter]}
    return lambda x: function(g, x if clip is None else x.clip(-clip, clip), **settings)


@translates("RNN")
def rnn(
    g: Emitter, x: Value, w: Value, r: Value, bias: Any = None, lengths: Any = None, h0: Any = None, **settings: Any
) -> Any:
    layer = _Layer.of(g, x, w, r, bias, lengths, [h0], ["tanh"], **settings)
    return layer.by_steps(lambda sums, state, d: [layer.functions[d][0](sums + layer.product(state[0], d, range(1)))])


@translates("GRU")
def gru(
    g: Emitter, x: Value, w: Value, r: Value, bias: Any = None, lengths: Any = None, h0: Any = None, *,
    linear_before_reset: int, **settings: Any,
) -> Any:  # fmt: skip
    """PyTorch's form, which the format lacks, becomes a loop."""
    layer = _Layer.of(g, x, w, r, bias, lengths, [h0], ["sigmoid", "tanh"], **settings)

    def cell(sums: Value, state: Sequence[Value], direction: int) -> Sequence[Value]:
        (h,), (gate, activate), from_input = state, layer.functions[direction], layer.gates(sums)
        from_state = layer.gates(layer.product(h, direction, range(3 if linear_before_reset else 2)))
        update, reset = (gate(a + b) for a, b in zip(from_input[:2], from_state, strict=False))
        recalled = reset * from_state[2] if linear_before_reset else layer.product(reset * h, direction, range(2, 3))
        candidate = activate(from_input[2] + recalled)
        return [candidate + update * (h - candidate)]

    if layer.is_usual and not linear_before_reset and all(part.is_constant for part in (w, r, layer.bias)):
        return layer.natively(g.GRU, 1 if layer.x.shape[1] == 1 else 16)
    return layer.by_steps(cell)


@translates("LSTM")
def lstm(
    g: Emitter, x: Value, w: Value, r: Value, bias: Any = None, lengths: Any = None, h0: Any = None, c0: Any = None,
    peepholes: Value | None = None, *, input_forget: int, **settings: Any,
) -> Any:  # fmt: skip
    layer = _Layer.of(g, x, w, r, bias, lengths, [h0, c0], ["sigmoid", "tanh", "tanh"], **settings)

    def cell(sums: Value, state: Sequence[Value], direction: int) -> Sequence[Value]:
        (h, c), (gate, activate, squash) = state, layer.functions[direction]
        i, o, f, candidate = layer.gates(sums + layer.product(h, direction, range(4)))
        looks = [] if peepholes is None else layer.gates(peepholes.take([direction]))
        i = gate(i + looks[0] * c if looks else i)
        c = (1 - i if input_forget else gate(f + looks[2] * c if looks else f)) * c + i * activate(candidate)
        return [gate(o + looks[1] * c if looks else o) * squash(c), c]

    if layer.is_usual and peepholes is None and not input_forget:
        is_batched = isinstance(batch := layer.x.shape[1], int) and batch > 1
        return layer.natively(functools.partial(g.LSTM, has_bias=True), 1 if is_batched else 8)
    return layer.by_steps(cell)
