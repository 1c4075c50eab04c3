"""One call of a C kernel, before its buffers have addresses."""

from collections.abc import Sequence
from typing import Any

from dotms._job import Job
from dotms._native.declarations import lay_out
from dotms._native.views import Buffer, View


class Instruction:
    __slots__ = ("fields", "jobs", "kernel", "overwrite", "pointers", "rounds", "scratch", "tasks", "words")

    def __init__(
        self,
        kernel: str,
        fields: dict[str, Any],
        jobs: Sequence[Job] = (),
        tasks: int = 1,
        rounds: int = 1,
        scratch: int = 0,
    ) -> None:
        self.kernel, self.fields, self.jobs = kernel, fields, jobs
        self.tasks, self.rounds = tasks, rounds
        self.scratch = scratch  # Bytes per thread.
        self.words, self.pointers = lay_out(kernel, fields)
        self.overwrite: tuple[Buffer, Buffer] | None = None

    def may_overwrite(self, source: View | None, result: View) -> None:
        """Say that each element of `source` is read only to make the same element of `result`."""
        if source and source.is_whole and result.is_whole and source.buffer.nbytes == result.buffer.nbytes:
            is_read_once = sum(view.buffer is source.buffer for _, view in self.pointers) == 1
            if is_read_once and source.size == result.size:
                self.overwrite = (source.buffer, result.buffer)
