"""Recurrent layers, over sequences [T, B, I] in one direction or both.

Other sizes: D directions, H hidden units, and P outputs per direction, which is H unless it is projected.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.dims import Dim, Shape, Undetermined, differ
from dotms._ir.dtypes import Array, DType
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator, parameters
from dotms._ops.nn.epilogue import require_floats, working_dtype
from dotms._ops.numerics import sigmoid
from dotms._ops.registry import Source, operator, populates
from dotms._ops.rules import FLOATS, INTEGERS, require, require_kind, require_rank, same_dim, same_shape

_IOFG_FROM_IFGO = [0, 3, 1, 2]


class Weights(NamedTuple):
    """A layer's weights. The G gates are in the order i, o, f, g for an LSTM and z, r, n for a GRU."""

    input: Array  # [D, G*H, I]
    recurrent: Array  # [D, G*H, P]
    bias: Array  # [D, G*H]: the input bias plus the recurrent bias.
    projection: Array | None = None  # [D, P, H]


@parameters
class Recurrent(Operator):
    bidirectional: bool = False

    @property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1

    def scratch_bytes(self, x: Fact, *inputs: Fact) -> int:
        y, *_, state = self.infer(x, *inputs)[:3]
        gates = math.prod(y.sizes[:1] + state.sizes[1:]) * 4
        return 3 * gates * working_dtype(x.dtype).itemsize

    def multiply_adds(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Dim:
        (length, batch, size), (directions, _, width) = inputs[0].shape, outputs[1].shape
        gates, hidden = (4, outputs[2].shape[2]) if len(outputs) > 2 else (3, width)  # Only an LSTM has cells.
        projection = 0 if hidden == width else hidden * width
        return length * batch * directions * (gates * hidden * (size + width) + projection)

    def _check_weights(self, gates: int, x: Fact, w: Fact, r: Fact, bias: Fact) -> tuple[Dim, Dim]:
        """H and P."""
        require_rank(r, 3, "R")
        hidden, width = r.shape[1] // gates, r.shape[2]
        _require_shape(r, (self.directions, gates * hidden, width), "R")
        _require_shape(w, (self.directions, gates * hidden, x.shape[2]), "W")
        _require_shape(bias, (self.directions, 2 * gates * hidden), "the bias")
        return hidden, width

    def _check_state(self, state: Fact, batch: Dim, size: Dim, role: str) -> None:
        require(size != 0, f"{role} must have at least one unit")
        shape = (batch, size) if state.rank == 2 and not self.bidirectional else (self.directions, batch, size)
        _require_shape(state, shape, role)

    def _state(self, given: Array, dtype: DType) -> Array:
        """A copy to update, [D, B, size]."""
        return given.astype(dtype).reshape(self.directions, *given.shape[-2:])

    def _steps(self, x: Array, weights: Weights) -> Iterator[tuple[int, int, Array]]:
        """Each direction and time in the order of the recurrence, with the input's part of the gates, [B, G*H]."""
        length, batch, size = x.shape
        if not length * batch:
            return
        rows = x.astype(weights.input.dtype, copy=False).reshape(length * batch, size)
        for direction in range(self.directions):
            gates = (rows @ weights.input[direction].T + weights.bias[direction]).reshape(length, batch, -1)
            for time in range(length)[:: -1 if direction else 1]:
                yield direction, time, gates[time]


@operator()
class LSTM(Recurrent):
    """One layer, giving `y, h_n, c_n`. The inputs pick the form:

    - `x, W, R, bias, h0, c0, projection?`, as in ONNX, where `y` is [T, D, B, P];
    - `x, W, R, bias`, the same from states of zeros;
    - `x, h0, c0, packed`, as in MindSpore, where `y` is [T, B, D*P].
    """

    has_bias: bool = False
    input_size: int = 0
    hidden_size: int = 0
    num_layers: int = 0
    num_directions: int = 0
    zoneout_cell: float = 0.0
    zoneout_hidden: float = 0.0
    proj_size: int = 0
    output_count: int = 3

    def infer(self, x: Fact, *inputs: Fact) -> tuple[Fact, ...]:
        require(len(inputs) in (3, 5, 6), f"it takes 4, 6 or 7 inputs, but has {len(inputs) + 1}")
        for fact in (x, *inputs):
            require_kind(fact, FLOATS, "each input")
        require_rank(x, 3)
        require(0 <= self.zoneout_cell <= 1 and 0 <= self.zoneout_hidden <= 1, "zoneout must be from 0 to 1")
        length, batch, _ = x.shape
        y: Shape
        if self.is_packed([fact.shape for fact in inputs]):
            states = inputs[:2]
            hidden, width = self._check_packed(x, *inputs)
            y = (length, batch, self.directions * width)
        else:
            (w, r, bias), states, projection = inputs[:3], inputs[3:5], inputs[5:]
            hidden, width = self._check_weights(4, x, w, r, bias)
            if projection:
                _require_shape(projection[0], (self.directions, width, hidden), "the projection")
            else:
                hidden = width = same_dim(hidden, width, "the hidden size and R's columns")
            y = (length, self.directions, batch, width)
        for state, size, role in zip(states, (width, hidden), ("h0", "c0"), strict=False):
            self._check_state(state, batch, size, role)
        require(hidden != 0, "the layer must have at least one unit")
        shapes = [y, (self.directions, batch, width), (self.directions, batch, hidden), *self._spare_shapes]
        return tuple(x.like(shape=shape) for shape in shapes)

    def run(self, x: Array, *inputs: Array) -> tuple[Array, ...]:
        weights = self.weights(*_facts(x, *inputs))
        is_packed, dtype = self.is_packed([array.shape for array in inputs]), weights.input.dtype
        zeros = np.broadcast_to(0, (self.directions, x.shape[1], weights.recurrent.shape[2]))
        h, c = (self._state(given, dtype) for given in (inputs[:2] if is_packed else inputs[3:5] or (zeros, zeros)))
        y = np.empty((len(x), *h.shape), dtype)
        for direction, time, from_input in self._steps(x, weights):
            i, o, f, g = np.split(from_input + h[direction] @ weights.recurrent[direction].T, 4, axis=1)
            cell = sigmoid(f) * c[direction] + sigmoid(i) * np.tanh(g)
            hidden = sigmoid(o) * np.tanh(cell)
            if weights.projection is not None:
                hidden = hidden @ weights.projection[direction].T
            y[time, direction] = hidden
            c[direction] = _zoned_out(c[direction], cell, self.zoneout_cell)
            h[direction] = _zoned_out(h[direction], hidden, self.zoneout_hidden)
        if is_packed:
            y = y.swapaxes(1, 2).reshape(*x.shape[:2], self.directions * h.shape[2])
        return tuple(result.astype(x.dtype, copy=False) for result in (y, h, c, *map(np.empty, self._spare_shapes)))

    def is_packed(self, shapes: Sequence[Shape]) -> bool:
        """From the shapes of the inputs after `x`. If there are three, a last one of [D, 8H] is a bias."""
        if len(shapes) != 3:
            return False
        _, r, last = shapes
        if len(r) != 3 or len(last) != 2 or any(map(differ, last, bias := (self.directions, 2 * r[1]))):
            return True
        if last != bias:
            raise Undetermined
        return False

    def weights(self, x: Fact, *inputs: Fact) -> Weights:
        """The weights of any form, in the working dtype. Only the inputs that hold them need values."""
        dtype = working_dtype(x.dtype)
        if not self.is_packed([fact.shape for fact in inputs]):
            return _separate_weights(dtype, *inputs[:3], *inputs[5:])
        h0, c0, packed = inputs
        return self._unpack(packed.array().astype(dtype, copy=False).ravel(), x.sizes[2], c0.sizes[2], h0.sizes[2])

    @property
    def _spare_shapes(self) -> list[tuple[int]]:
        """Training files list two more outputs, which are only working memory."""
        return [(0,), (0,)] if self.output_count == 5 else []

    def _check_packed(self, x: Fact, h0: Fact, c0: Fact, packed: Fact) -> tuple[Dim, Dim]:
        """H and P."""
        require_rank(h0, 3, "h0")
        require_rank(c0, 3, "c0")
        hidden = c0.shape[2]
        width = same_dim(h0.shape[2], self.proj_size or hidden, "h0's last size and the layer's output size")
        gates = self.directions * 4 * hidden
        needed = gates * (x.shape[2] + width) + self.directions * self.proj_size * hidden
        spare = packed.size - needed
        if isinstance(spare, int) and isinstance(gates, int) and spare not in (0, gates, 2 * gates):
            message = f"the packed weights must have {needed} elements and 0, 1 or 2 biases of {gates}"
            if spare > 2 * gates and self.num_layers > 1:
                raise UnsupportedError(f"only one layer is supported, so {message}")
            require(spare > 2 * gates, f"{message}, but have {packed.size}")
        return hidden, width

    def _unpack(self, packed: Array, size: int, hidden: int, width: int) -> Weights:
        count, gates = self.directions, 4 * hidden
        lengths = [count * gates * (size + width), count * self.proj_size * hidden]
        matrices, projection, rest = np.split(packed, np.cumsum(lengths))
        bias_count = min(len(rest) // (count * gates), 2)
        if bias_count == 2:  # Then each direction's W and R are together.
            w, r = np.split(matrices.reshape(count, -1), [gates * size], axis=1)
        else:
            w, r = np.split(matrices, [count * gates * size])
        used = bias_count if self.has_bias else 0
        bias = rest[: count * used * gates].reshape(count, used, gates).sum(1)

        def reordered(part: Array, *columns: int) -> Array:
            return part.reshape(count, 4, hidden, *columns)[:, _IOFG_FROM_IFGO].reshape(count, gates, *columns)

        return Weights(
            reordered(w, size),
            reordered(r, width),
            reordered(bias),
            projection.reshape(count, width, hidden) if self.proj_size else None,
        )


@operator()
class GRU(Recurrent):
    """One layer, giving `y [T, D, B, H], h_n`. The reset gate applies before the recurrent product.

    `lengths` holds one length, repeated. It zeroes `y` from that step on, but does not stop the recurrence.
    """

    def infer(self, x: Fact, w: Fact, r: Fact, bias: Fact, h0: Fact, lengths: Fact | None = None) -> tuple[Fact, Fact]:
        require_floats(input=x, W=w, R=r, bias=bias, state=h0)
        require_rank(x, 3)
        length, batch, _ = x.shape
        hidden = same_dim(*self._check_weights(3, x, w, r, bias), "the hidden size and R's columns")
        self._check_state(h0, batch, hidden, "h0")
        if lengths is not None:
            require_kind(lengths, INTEGERS, "the lengths")
            require(lengths.size == 1 or not differ(lengths.size, batch), "there must be one length per sequence")
        state = (self.directions, batch, hidden)
        return x.like(shape=(length, *state)), x.like(shape=state)

    def run(
        self, x: Array, w: Array, r: Array, bias: Array, h0: Array, lengths: Array | None = None
    ) -> tuple[Array, Array]:
        weights = self.weights(*_facts(x, w, r, bias))
        h = self._state(h0, weights.input.dtype)
        y = np.empty((len(x), *h.shape), x.dtype)
        border = 2 * h.shape[2]
        for direction, time, from_input in self._steps(x, weights):
            state, recurrent = h[direction], weights.recurrent[direction].T
            update, reset = np.split(sigmoid(from_input[:, :border] + state @ recurrent[:, :border]), 2, axis=1)
            candidate = np.tanh(from_input[:, border:] + (reset * state) @ recurrent[:, border:])
            y[time, direction] = h[direction] = update * state + (1 - update) * candidate
        if lengths is not None and lengths.size:
            y[_common_length(lengths, len(x)) :] = 0
        return y, h.astype(x.dtype, copy=False)

    def weights(self, x: Fact, *inputs: Fact) -> Weights:
        """The weights, in the working dtype. Only the inputs that hold them need values."""
        return _separate_weights(working_dtype(x.dtype), *inputs[:3])


class CustomGRU(Operator):
    """PyTorch's GRU in one direction, giving `y [T, B, H]`. The gates are r, z, n; r applies after the product."""

    def infer(self, x: Fact, w: Fact, r: Fact, input_bias: Fact, recurrent_bias: Fact, h0: Fact) -> Fact:
        require_floats(input=x, W=w, R=r, bias=input_bias, recurrent_bias=recurrent_bias, state=h0)
        require_rank(x, 3)
        require_rank(r, 2, "R")
        (length, batch, size), hidden = x.shape, r.shape[1]
        _require_shape(r, (3 * hidden, hidden), "R")
        _require_shape(w, (3 * hidden, size), "W")
        _require_shape(input_bias, (3 * hidden,), "the input bias")
        _require_shape(recurrent_bias, (3 * hidden,), "the recurrent bias")
        same_dim(h0.size, batch * hidden, "the number of elements of h0 and the one that the layer needs")
        return x.like(shape=(length, batch, hidden))

    def run(self, x: Array, *inputs: Array) -> Array:
        w, r, input_bias, recurrent_bias, h = (given.astype(working_dtype(x.dtype), copy=False) for given in inputs)
        y = np.empty((*x.shape[:2], r.shape[1]), x.dtype)
        if not y.size:
            return y
        h = h.reshape(y.shape[1:])
        for time, from_input in enumerate(x.astype(w.dtype, copy=False) @ w.T + input_bias):
            a, b = np.split(from_input, 3, axis=1), np.split(h @ r.T + recurrent_bias, 3, axis=1)
            candidate = np.tanh(a[2] + sigmoid(a[0] + b[0]) * b[2])
            y[time] = h = candidate + sigmoid(a[1] + b[1]) * (h - candidate)
        return y

    def scratch_bytes(self, x: Fact, w: Fact, *_: Fact) -> int:
        return 2 * math.prod(x.sizes[:2]) * w.sizes[0] * working_dtype(x.dtype).itemsize

    def multiply_adds(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Dim:
        return outputs[0].size * 3 * (inputs[0].shape[2] + outputs[0].shape[2])


def _require_shape(fact: Fact, shape: Shape, role: str) -> None:
    same_shape(fact.shape, shape, f"the shape of {role} and the one that the layer needs")


def _facts(*arrays: Array) -> list[Fact]:
    return [Fact(array.dtype, array.shape, array) for array in arrays]


def _separate_weights(dtype: DType, *facts: Fact) -> Weights:
    w, r, biases, *projection = (fact.array().astype(dtype, copy=False) for fact in facts)
    return Weights(w, r, biases.reshape(len(w), 2, -1).sum(1), *projection)


def _zoned_out(old: Array, new: Array, rate: float) -> Array:
    return rate * old + (1 - rate) * new if rate else new


def _common_length(lengths: Array, limit: int) -> int:
    shortest, longest = int(lengths.min()), int(lengths.max())
    if shortest < 0 or longest > limit:
        raise InvalidModelError(f"the lengths must be from 0 to {limit}, not {shortest} to {longest}")
    if shortest != longest:
        raise UnsupportedError(f"the lengths must all be equal, but range from {shortest} to {longest}")
    return longest


@populates("v0", "Lstm", LSTM)
def _v0_lstm(source: Source) -> LSTM:
    return source.build(LSTM, bidirectional=source.table.bidirection)
