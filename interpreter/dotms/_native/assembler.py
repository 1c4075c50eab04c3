"""Collect the instructions of a run of native nodes."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from dotms._core import engine
from dotms._ir.dtypes import INT32, UINT8, Array, DType
from dotms._ir.facts import Fact, TracedFact, WeightFact
from dotms._ir.tensor import Tensor
from dotms._ir.tracing import example, specialize
from dotms._ir.weights import Holder, parts_of
from dotms._native.instructions import Instruction
from dotms._native.link import link
from dotms._native.machine import Machine, divide_up
from dotms._native.views import Buffer, Sizes, SizesBuffer, View, WeightBuffer, collapse
from dotms._runtime.state import Job

_BYTES_PER_CYCLE = 8
_SHORTEST_FILLING = 1024
_SHORT_LINE = 64  # Bytes.
_LONG_ITEM = 128


_T = TypeVar("_T")
Fill: TypeAlias = Callable[["Assembler", View, View], None]
"""Turns a source into its prepared form, or emits what does."""
ReadBack: TypeAlias = Callable[[Array, DType, int, int], Array]
"""From a prepared form, gives a range of the stored elements that it was made of."""


class Preparation(NamedTuple):
    source: View
    how: Hashable
    fill: Fill
    read: ReadBack | None
    result: View


class Assembler:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.instructions: list[Instruction] = []
        self.views: dict[Tensor, View] = {}
        self.inputs: dict[Tensor, Buffer] = {}
        self.lowered: dict[Hashable, Any] = {}  # What can be repeated: see lower.py.
        # Of the node that is being lowered:
        self.jobs: Sequence[Job] = ()
        self.preparations: list[Preparation] = []
        self.is_repeatable = True
        self._copies: dict[Hashable, View] = {}
        self.notes: list[tuple[str, str]] = []

    @property
    def output_shapes(self) -> list[Sizes]:
        """Of the node that is being lowered."""
        return [cast("Sizes", cast("Fact", fact).shape) for fact in self.jobs[0].outputs]

    @property
    def output_dtypes(self) -> list[DType]:
        return [cast("Fact", fact).dtype for fact in self.jobs[0].outputs]

    @property
    def input_facts(self) -> Sequence[Fact]:
        """Only the operator's `value_inputs` have their values, since only those tell one layer from the next."""
        job = self.jobs[0]
        facts, valued = cast("Sequence[Fact]", job.inputs), job.node.op.value_inputs
        return [fact if position in valued else fact.like() for position, fact in enumerate(facts)]

    def value_of(self, view: View) -> Array:
        """The elements of a constant. What is made of them cannot be repeated for another layer."""
        self.is_repeatable = False
        return view.elements()

    def note(self, instruction: Instruction, reason: str) -> None:
        """Say why a pass leaves an instruction as it is."""
        self.notes += [(job.node.name, reason) for job in instruction.jobs[:1]]

    def finished(self) -> list[Instruction]:
        """The instructions, after those that write the traced sizes which they read."""
        read = dict.fromkeys(view.buffer for instruction in self.instructions for _, view in instruction.pointers)
        writers = []
        for buffer in read:
            if isinstance(buffer, SizesBuffer):
                y, values = View.whole(buffer, buffer.fact.dtype, buffer.fact.sizes), buffer.fact.dims()
                writers.append(
                    Instruction(
                        "Literal", {"y": y, "item_bytes": y.dtype.itemsize, "count": len(values), "values": values}
                    )
                )
        return writers + self.instructions

    def checkpoint(self) -> tuple[int, ...]:
        return len(self.instructions), len(self.views), len(self.inputs), len(self._copies)

    def roll_back(self, checkpoint: tuple[int, ...]) -> None:
        """Forget all that was added since the checkpoint."""
        del self.instructions[checkpoint[0] :]
        tables: list[dict[Any, Any]] = [self.views, self.inputs, self._copies]
        for table, length in zip(tables, checkpoint[1:], strict=True):
            while len(table) > length:
                table.popitem()

    def view_of(self, tensor: Tensor, fact: Fact) -> View:
        if (view := self.views.get(tensor)) is None:
            if isinstance(fact, TracedFact):
                view = View.whole(SizesBuffer(fact), fact.dtype, fact.sizes)
            elif isinstance(fact, WeightFact):
                weight = fact.weight
                view = self.machine.derived((weight,), lambda: View.whole(WeightBuffer(weight), fact.dtype, fact.sizes))
            elif fact.value is None:
                self.inputs[tensor] = Buffer(fact.nbytes)
                view = View.whole(self.inputs[tensor], fact.dtype, fact.sizes)
            elif not tensor.is_constant:
                view = View.of(fact.value)
            else:
                view = self.machine.derived((tensor,), lambda: View.of(fact.array(), tensor))
            self.views[tensor] = view
        return view

    def new(self, dtype: DType, shape: Sequence[int]) -> View:
        nbytes = math.prod(shape) * dtype.itemsize
        self.machine.check_memory(nbytes, "it needs")
        return View.whole(Buffer(nbytes), dtype, tuple(shape))

    def sizes(self, size: int) -> View:
        """An int32 scalar that holds a traced size."""
        return View.whole(SizesBuffer(TracedFact(INT32, np.fromiter([size], object).reshape(()))), INT32, ())

    def derived(self, key: tuple[Hashable, ...], make: Callable[[], _T]) -> _T:
        """What `make` computes from lasting constants, shared among plans by its key. See `lasting`."""
        self.is_repeatable = False
        return self.machine.derived(key, make)

    def constant(self, key: tuple[Hashable, ...], make: Callable[[], Array]) -> View:
        return self.derived(key, lambda: self.lasting(make()))

    def lasting(self, array: Array) -> View:
        """A constant that counts as a prepared weight."""
        memory = self.machine.allocate_weights(array.nbytes).view(array.dtype).reshape(array.shape)
        memory[...] = array
        return View.of(memory, key=object())

    def filled(self, dtype: DType, value: int, count: int) -> View:
        """At least `count` equal elements. Few lengths serve all counts."""
        capacity = _SHORTEST_FILLING
        while capacity < count:
            capacity *= 4
        return self.machine.derived(
            ("filled", dtype, value, capacity), lambda: self.lasting(np.full(capacity, value, dtype))
        )

    def emit(self, kernel: str, tasks: int, *, rounds: int = 1, scratch: int = 0, **fields: Any) -> Instruction:
        self.machine.check_memory(scratch * self.machine.threads, "it needs")
        instruction = Instruction(kernel, fields, self.jobs, tasks, rounds, scratch)
        self.instructions.append(instruction)
        return instruction

    def prepared(self, source: View, how: Hashable, nbytes: int, fill: Fill, read: ReadBack | None = None) -> View:
        """What `fill` makes of `source`: now and once if that is a lasting constant, else on every run.

        With `read`, the source is a weight, and the result takes the place of its stored elements.
        """
        if not source.is_lasting:
            fill(self, source, result := self.new(UINT8, (nbytes,)))
            return result
        if read and isinstance(source.buffer, WeightBuffer):
            codes, layout = parts_of(source.buffer.weight)[0], specialize((source.shape, source.strides, how))

            def hold() -> View:
                if (holder := codes.holder) and holder.layout == layout:  # Another Interpreter has packed it.
                    self.machine.count_weights(int(nbytes))
                    return View.of(holder.memory, key=object())
                memory = self._filled(source, nbytes, fill)
                codes.hand_over(Holder(layout, memory), functools.partial(read, memory, codes.dtype))
                return View.of(memory, key=object())

            result = self.machine.derived((codes, layout), hold)
        else:
            key = (source.identity, how)
            result = self.machine.derived(key, lambda: View.of(self._filled(source, nbytes, fill), key=object()))
        self.preparations.append(Preparation(source, how, fill, read, result))
        return result

    def _filled(self, source: View, nbytes: int, fill: Fill) -> Array:
        memory, helper = self.machine.allocate_weights(int(nbytes)), Assembler(self.machine)
        fill(helper, source, View.of(memory, key=object()))
        if helper.instructions:
            program = link(helper.instructions, [], self.machine, is_kept=False)
            arena = self.machine.take_arena(program.arena_bytes)
            engine.run(self.machine.pool, self.machine.isa, program.code, math.inf, 0, arena)
            self.machine.idle_arenas.append(arena)
        return memory

    def dense(self, view: View) -> View:
        if view.is_dense:
            return view
        self.is_repeatable = False  # Another layer may find its copy made, or not.
        if (key := (view.buffer, view.dtype, view.geometry)) not in self._copies:
            self._copies[key] = self.copied(view)
        return self._copies[key]

    def reshape(self, view: View, *shape: int) -> View:
        result = view.reshaped(shape) or self.dense(view).reshaped(shape)
        assert result is not None
        return result

    def copied(self, view: View) -> View:
        self.copy(view, result := self.new(view.dtype, view.shape))
        return result

    def copy(self, source: View, target: View) -> None:
        """Copy between two views of one shape."""
        item = source.dtype.itemsize
        shape, strides = collapse(source.shape, [source.strides, target.strides])
        axes = [(size, x * item, y * item) for size, x, y in zip(shape, *strides, strict=True)]
        if axes and axes[-1][1:] == (item, item):
            item *= axes.pop()[0]
        axes = _in_copying_order(axes, example(item))
        axes = [(1, 0, 0)] * (2 - len(axes)) + axes
        rows = math.prod(size for size, *_ in axes[:-1])
        tasks, task_rows = self.machine.split(rows, axes[-1][0] * divide_up(item, _BYTES_PER_CYCLE), 4)
        self.emit(
            "Copy",
            tasks,
            x=source,
            y=target,
            item_bytes=item,
            rank=len(axes),
            rows=rows,
            task_rows=task_rows,
            axes=axes,
        )


def _in_copying_order(axes: list[tuple[int, int, int]], item: int) -> list[tuple[int, int, int]]:
    """Each is a size and two strides in bytes. Any order is right; the kernel's inner loop runs along the last."""
    if len(axes) == 1:
        return [*axes, (1, 0, 0)] if item > _LONG_ITEM else axes  # Threads share out the other axes.
    line = item
    for position in reversed(range(len(axes))):
        if line >= _SHORT_LINE:
            break
        if position < len(axes) - 1 and example(axes[position][0]) >= _SHORT_LINE:  # A long loop beats many short ones.
            return [*axes[:position], *axes[position + 1 :], axes[position]]
        line *= example(axes[position][0])
    # The kernel transposes fast when the source's dense axis is next to last.
    return [*sorted(axes[:-1], key=lambda axis: example(axis[1]) == item), *axes[-1:]]
