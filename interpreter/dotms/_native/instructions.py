"""One call of a C kernel, before its buffers have addresses."""

from collections.abc import Callable, Sequence
from typing import Any

from dotms._native.declarations import lay_out
from dotms._native.views import View
from dotms._runtime.state import Job


class Instruction:
    __slots__ = ("_fields", "_rename", "jobs", "kernel", "overwrite", "pointers", "rounds", "scratch", "tasks", "words")

    def __init__(
        self,
        kernel: str,
        fields: dict[str, Any],
        jobs: Sequence[Job] = (),
        tasks: int = 1,
        rounds: int = 1,
        scratch: int = 0,
    ) -> None:
        self.kernel, self._fields, self.jobs = kernel, fields, jobs
        self._rename: Callable[[View], View] | None = None
        self.tasks, self.rounds = tasks, rounds
        self.scratch = scratch  # Bytes per thread.
        self.words, self.pointers = lay_out(kernel, fields)
        self.overwrite: tuple[View, View] | None = None

    @property
    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = _renamed(self._fields, self._rename) if self._rename else self._fields
        return fields

    @property
    def label(self) -> str:
        """The kernel's name in a profile."""
        fields = self._fields
        if "codes" in fields and self.kernel == "Gemm":
            return f"GemmFrom{fields['codes']['format'].removesuffix('_CODES').title()}"
        if "unit" in fields:
            return f"{self.kernel}{fields['unit']}x{fields['unit']}"
        return (
            f"{self.kernel}Int8"
            if fields.get("is_int8") or (self.kernel == "Gemm" and fields["arithmetic"] != "FLOATS")
            else self.kernel
        )

    def renamed(self, rename: Callable[[View], View], jobs: Sequence[Job]) -> "Instruction":
        """The same call on other buffers."""
        twin = Instruction.__new__(Instruction)
        twin.kernel, twin.words, twin.jobs = self.kernel, self.words, jobs
        twin.tasks, twin.rounds, twin.scratch = self.tasks, self.rounds, self.scratch
        twin._fields, twin._rename = self.fields, rename
        twin.pointers = [(at, rename(view)) for at, view in self.pointers]
        twin.overwrite = self.overwrite and (rename(self.overwrite[0]), rename(self.overwrite[1]))
        return twin

    def may_overwrite(self, source: View | None, result: View) -> None:
        """Say that each element of `source` is read only to make the same element of `result`."""
        if source and source.is_whole and result.is_whole and source.buffer.nbytes == result.buffer.nbytes:
            is_read_once = sum(view.buffer is source.buffer for _, view in self.pointers) == 1
            if is_read_once and source.size == result.size:
                self.overwrite = (source, result)


def _renamed(value: Any, rename: Callable[[View], View]) -> Any:
    if isinstance(value, dict):
        return {name: _renamed(member, rename) for name, member in value.items()}
    if isinstance(value, list):
        return [_renamed(element, rename) for element in value]
    return rename(value) if isinstance(value, View) else value
