"""The work on one file. It touches no file system, so it runs the same on a cluster."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

import dotms
from dotms_cli._inputs import InputReader
from dotms_cli._npz import encode_npz
from dotms_cli._terminal import explain


class Task(NamedTuple):
    name: str
    """The file's path within the folder."""
    content: bytes
    stamp: bytes
    """Identifies all that the result depends on."""


class Outcome(NamedTuple):
    name: str
    result: bytes = b""
    """An .npz file, with the task's stamp as its zip comment."""
    failure: str | None = None


@dataclass(frozen=True, slots=True)
class Job:
    interpreter: dotms.Interpreter
    reader: InputReader

    def process(self, task: Task) -> Outcome:
        reader = self.reader
        try:
            arrays = reader.read(PurePath(task.name).name, task.content, range(len(reader.inputs)))
            outputs = self.interpreter.run(reader.in_order(arrays), quantize=reader.preparation.quantize)
            return Outcome(task.name, encode_npz(outputs.items(), comment=task.stamp))
        except (dotms.Error, MemoryError) as error:
            return Outcome(task.name, failure=explain(error))
