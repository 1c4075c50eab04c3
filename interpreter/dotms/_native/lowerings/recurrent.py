"""LSTM and GRU: one GEMM for the input's share of all time steps, then one round per step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dotms._ir.dtypes import FLOAT32, Array
from dotms._ir.facts import Fact
from dotms._native.assembler import Assembler
from dotms._native.lowerings.epilogue import Epilogue, all_floats
from dotms._native.lowerings.gemm import Packed, emit_gemm, pack, panel_vectors
from dotms._native.lowerings.linear import as_rows
from dotms._native.lowerings.registry import lowers
from dotms._native.lowerings.terms import Term, evaluate
from dotms._native.machine import divide_up, round_up
from dotms._native.views import View
from dotms._ops.custom import Custom
from dotms._ops.nn.recurrent import GRU, LSTM

# The gates that each round computes together.
_ROUNDS: dict[type, list[slice]] = {LSTM: [slice(0, 4)], GRU: [slice(0, 2), slice(2, 3)]}
_MOST_UNROLLED_STEPS = 256  # Each takes three instructions to plan and to keep.


class _Direction(NamedTuple):
    input: Packed
    bias: View
    recurrent: list[Packed]  # Per round.


@lowers(LSTM, dtypes=[FLOAT32])
def _lstm(asm: Assembler, op: LSTM, x: View, *inputs: View) -> list[View] | None:
    is_packed = op.is_packed([view.shape for view in inputs])
    states, weights = (inputs[:2], inputs[2:]) if is_packed else (inputs[3:5], inputs[:3])
    is_plain = len(inputs) != 6 and not (op.proj_size or op.zoneout_cell or op.zoneout_hidden) and op.output_count == 3
    if not is_plain or not all_floats(*inputs) or not all(view.is_lasting for view in weights):
        return None
    steps, (count, batch, hidden) = x.shape[0], asm.output_shapes[1]
    h0, c0 = states or [View.of(np.zeros(1, FLOAT32)).broadcast((count, batch, hidden))] * 2
    y = asm.new(FLOAT32, asm.output_shapes[0])
    by_time = asm.reshape(y, steps, batch, count, hidden).transposed(0, 2, 1, 3) if is_packed else y
    cells = asm.copied(asm.reshape(c0, count, batch, hidden))
    for index, direction in enumerate(_directions(asm, op, x, inputs, weights, hidden)):
        tasks, layer = _layer(asm, x, direction, index, h0, by_time)
        scratch = 16 * batch * layer["vectors"] * asm.machine.lanes
        asm.emit("Lstm", tasks, rounds=steps, scratch=scratch, layer=layer, cell=cells.sliced(0, index, 1))
    return [y, _last_states(by_time), cells]


@lowers(GRU, dtypes=[FLOAT32])
def _gru(asm: Assembler, op: GRU, x: View, *inputs: View) -> list[View] | None:
    if len(inputs) != 4 or not all_floats(*inputs) or not all(view.is_lasting for view in inputs[:3]):
        return None
    y = asm.new(FLOAT32, asm.output_shapes[0])
    steps, _, batch, hidden = y.shape
    for index, direction in enumerate(_directions(asm, op, x, inputs, inputs[:3], hidden)):
        tasks, layer = _layer(asm, x, direction, index, inputs[3], y)
        asm.emit(
            "Gru", tasks, rounds=2 * steps, scratch=8 * batch * layer["vectors"] * asm.machine.lanes, layer=layer,
            candidate_weights=direction.recurrent[1].view,
            update=asm.new(FLOAT32, (batch, hidden)), reset=asm.new(FLOAT32, (batch, hidden)),
        )  # fmt: skip
    return [y, _last_states(y)]


@lowers(Custom, dtypes=[FLOAT32])
def _custom_gru(asm: Assembler, op: Custom, x: View, *inputs: View) -> View | None:
    """The Gru kernel resets before the product, so these steps are written out."""
    if op.type != "CustomGRU" or not all_floats(*inputs) or x.shape[0] > _MOST_UNROLLED_STEPS:
        return None
    y = asm.new(FLOAT32, asm.output_shapes[0])
    steps, batch, hidden = y.shape
    w, r = (pack(asm, asm.reshape(view, 1, *view.shape).swapped()) for view in inputs[:2])

    def gates(rows: View, weights: Packed, bias: View) -> list[View]:
        sums = asm.new(FLOAT32, (1, rows.shape[0] * batch, 3 * hidden))
        emit_gemm(asm, as_rows(asm, rows, 1, rows.shape[2]), weights, sums, Epilogue(bias=asm.dense(bias)))
        return [asm.reshape(sums, rows.shape[0], batch, 3 * hidden).sliced(2, i * hidden, hidden) for i in range(3)]

    from_input, h = gates(x, w, inputs[2]), asm.reshape(inputs[4], 1, batch, hidden)
    for time in range(steps):
        a, b = [Term.of(part.sliced(0, time, 1)) for part in from_input], list(map(Term.of, gates(h, r, inputs[3])))
        candidate = (a[2] + (a[0] + b[0]).through("SIGMOID") * b[2]).through("TANH")
        h = evaluate(asm, candidate + (a[1] + b[1]).through("SIGMOID") * (Term.of(h) - candidate))
        asm.copy(h, y.sliced(0, time, 1))
    return y


def _last_states(y: View) -> View:
    """From [T, D, B, H]: the last step of direction 0 and the first of direction 1."""
    last = (y.shape[0] - 1) * y.strides[0]
    return y.strided(y.shape[1:], (y.strides[1] - last, *y.strides[2:]), last)


def _layer(asm: Assembler, x: View, direction: _Direction, index: int, h0: View, y: View) -> tuple[int, dict[str, Any]]:
    """Emit the input's projection. Returns the number of tasks per round, and the Recurrence."""
    machine, (steps, count, batch, hidden) = asm.machine, y.shape
    projected = asm.new(FLOAT32, (1, steps * batch, direction.input.columns))
    emit_gemm(asm, as_rows(asm, x, 1, x.shape[2]), direction.input, projected, Epilogue(bias=direction.bias))
    vectors = direction.recurrent[0].vectors
    blocks = divide_up(hidden, vectors * machine.lanes)
    cycles = max(batch, 4) * hidden * direction.recurrent[0].columns / (2 * machine.lanes)
    task_blocks = divide_up(blocks, min(machine.threads, machine.task_count(cycles)))
    return divide_up(blocks, task_blocks), {
        "projected": projected, "weights": direction.recurrent[0].view, "y": y.sliced(1, index, 1),
        "initial": asm.dense(asm.reshape(h0, count, batch, hidden)).sliced(0, index, 1),
        "steps": steps, "batch": batch, "hidden": hidden, "vectors": vectors, "y_step": y.strides[0],
        "y_stride": y.strides[2], "is_backward": index, "task_blocks": task_blocks,
    }  # fmt: skip


def _directions(
    asm: Assembler, op: LSTM | GRU, x: View, inputs: Sequence[View], constants: Sequence[View], hidden: int
) -> list[_Direction]:
    vectors = panel_vectors(asm.machine, hidden)
    width, rounds = vectors * asm.machine.lanes, _ROUNDS[type(op)]
    key = (op, x.shape[2], hidden, *(view.identity for view in constants))

    def blocked(rows: Array) -> list[Array]:
        """From [gates * hidden, size] to one [1, size, columns] per round, in blocks of a panel per gate."""
        gates = rows.reshape(-1, hidden, rows.shape[1])
        padded = np.pad(gates, [(0, 0), (0, round_up(hidden, width) - hidden), (0, 0)])
        panels = padded.reshape(len(gates), -1, width, rows.shape[1])
        return [panels[chosen].swapaxes(0, 1).reshape(1, -1, rows.shape[1]) for chosen in rounds]

    def make() -> list[_Direction]:
        weights = op.weights(*(Fact(v.dtype, v.shape, asm.value_of(v) if v.is_lasting else None) for v in (x, *inputs)))
        return [
            _Direction(
                pack(asm, View.of(np.concatenate(blocked(w), axis=1), object()).swapped()),
                asm.lasting(np.concatenate(blocked(bias[:, np.newaxis]), axis=1)),
                [pack(asm, View.of(part, object()).swapped(), vectors) for part in blocked(r)],
            )
            for w, r, bias in zip(*weights[:3], strict=True)
        ]

    return asm.derived(key, make)
