"""One call of a C kernel, before its buffers have addresses."""

from typing import Any

from dotms._graph import Node
from dotms._native.declarations import lay_out
from dotms._native.views import Buffer, View


class Instruction:
    __slots__ = ("fields", "kernel", "node", "overwrite", "pointers", "rounds", "scratch", "tasks", "words")

    def __init__(
        self, kernel: str, fields: dict[str, Any], node: Node | None, tasks: int = 1, rounds: int = 1, scratch: int = 0
    ) -> None:
        self.kernel, self.fields, self.node = kernel, fields, node
        self.tasks, self.rounds = tasks, rounds
        self.scratch = scratch  # Bytes per thread.
        self.words, self.pointers = lay_out(kernel, fields)
        self.overwrite: tuple[Buffer, Buffer] | None = None

    def may_overwrite(self, source: View | None, result: View) -> None:
        """Say that each element of `source` is read only to make the same element of `result`."""
        if source is None or not source.is_dense or source.dtype.itemsize != result.dtype.itemsize:
            return
        is_whole = source.buffer.nbytes == result.buffer.nbytes == result.size * result.dtype.itemsize
        if is_whole and source.size == result.size and sum(v.buffer is source.buffer for _, v in self.pointers) == 1:
            self.overwrite = (source.buffer, result.buffer)
