"""Tensor lists inside a native loop, where each lies in one buffer and is written in place (see lists.h)."""

import math
from typing import cast

import numpy as np

from dotms._errors import Error
from dotms._ir.dims import unknown
from dotms._ir.dtypes import INT32, INT64, UINT8, Array, DType
from dotms._ir.facts import AnyFact, Fact, ListFact
from dotms._ir.values import Sizes, TensorList, merge
from dotms._native.assembler import Assembler
from dotms._native.lower import is_native
from dotms._native.views import Buffer, View
from dotms._ops.control.lists import TensorListSetItem, element_pattern
from dotms._runtime.state import Job

MOST_WRITES = 32  # In one block.
_HEADER_BYTES = 64


class ListBuffer(Buffer):
    """Stands for the list that a loop was given as one of its arguments."""

    __slots__ = ("dtype", "is_read", "is_written", "position", "slot_shape")

    def __init__(self, position: int, items: TensorList) -> None:
        super().__init__(_HEADER_BYTES)
        self.position, self.dtype, self.slot_shape = position, items.dtype, items.slot_shape
        self.is_read = self.is_written = False

    @property
    def view(self) -> View:
        """Its first byte, which says whether there is room for a block's writes."""
        return View(self, UINT8, (), ())

    @property
    def fact(self) -> AnyFact:
        return ListFact(self.dtype, self.slot_shape, unknown())

    def laid_out(self, items: TensorList, limit: int) -> Array | None:
        """None if it would take more than `limit` bytes."""
        roomy_length = items.length + self.is_written * (items.length // 2 + MOST_WRITES)
        capacity = roomy_length + self.is_written * MOST_WRITES
        if (nbytes := _HEADER_BYTES + capacity * (self._item_bytes + 1)) > limit:
            return None
        memory = np.zeros(nbytes, UINT8)
        memory[:_HEADER_BYTES].view(INT64)[:4] = True, items.length, roomy_length, capacity
        items.copy_slots(*self._slots(memory))
        return memory

    def read_back(self, items: TensorList, memory: Array) -> TensorList:
        """`items` is what was laid out."""
        return items.with_slots(*self._slots(memory))

    @property
    def _item_bytes(self) -> int:
        return math.prod(cast("Sizes", self.slot_shape)) * cast("DType", self.dtype).itemsize

    def _slots(self, memory: Array) -> tuple[Array, Array]:
        _, length, _, capacity = memory[:_HEADER_BYTES].view(INT64)[:4].tolist()
        rows = np.ndarray((length, *cast("Sizes", self.slot_shape)), self.dtype, memory, _HEADER_BYTES)
        return rows, np.ndarray(length, bool, memory, _HEADER_BYTES + capacity * self._item_bytes)


def add_list_job(asm: Assembler, job: Job) -> bool:
    """Lower a TensorListGetItem or a TensorListSetItem, if its item is like the list's other slots."""
    (items, index, third), writes = job.node.inputs, isinstance(job.node.op, TensorListSetItem)
    view, item = asm.views.get(items), job.inputs[2] if writes else job.outputs[0]
    if not (view and isinstance(buffer := view.buffer, ListBuffer) and isinstance(item, Fact) and is_native(item)):
        return False
    index_fact, third_fact = cast("list[Fact]", job.inputs[1:])
    if (
        (item.dtype, item.shape) != (buffer.dtype, buffer.slot_shape)
        or buffer.dtype is None
        or index_fact.dtype != INT32
    ):
        return False
    if not (writes or _fits(third_fact, item.sizes)):  # The hint would give an unset slot another shape.
        return False
    asm.jobs = [job]
    slot = asm.dense(asm.view_of(third, item)) if writes else asm.new(item.dtype, item.sizes)
    asm.emit(
        "ListSlot", 1, list=view, index=asm.view_of(index, index_fact), item=slot, item_bytes=item.nbytes, writes=writes
    )
    asm.views[job.node.outputs[0]] = view if writes else slot
    buffer.is_read, buffer.is_written = True, buffer.is_written or writes
    return True


def _fits(hint: Fact, shape: Sizes) -> bool:
    try:
        return hint.value is not None and merge(element_pattern(hint.value), shape) == shape
    except Error:
        return False
