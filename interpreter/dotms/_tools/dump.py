"""Save every tensor of a run."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from dotms._errors import InputError
from dotms._interpreter import Interpreter
from dotms._ir.dtypes import STRING, Array, dtype_name
from dotms._ir.graph import Node
from dotms._ir.quantization import Quantization
from dotms._ir.tensor import Tensor
from dotms._ir.values import Closure, TensorList, Value
from dotms._runtime.inputs import Inputs
from dotms._system import plain_reason
from dotms._tools.observing import input_arrays, observe_all
from dotms._write.atomic import write_whole

_LONGEST_STEM = 80


@dataclass(frozen=True, slots=True)
class DumpedTensor:
    """An entry of a dump's index.json."""

    file: str
    name: str
    node: str | None
    """None, like `op`, for an input of the model or of a subgraph."""
    op: str | None
    dtype: str
    shape: tuple[int, ...]
    """For a tensor list, its length."""
    quantization: Quantization | None


def dump(
    interpreter: Interpreter, inputs: Inputs, folder: str | os.PathLike[str], *, quantize: bool = False
) -> tuple[DumpedTensor, ...]:
    """Run, and save the inputs and all computed tensors in a new or empty folder, as .npy files and an index.json.

    A tensor in a loop is saved with its last value. If the run fails, what it had computed is still saved.
    `quantize` takes floats for quantized inputs.
    """
    arrays, writer = input_arrays(interpreter, inputs, quantize=quantize), _Writer(Path(folder))
    try:
        writer.start()
        try:
            observe_all(interpreter, arrays, writer.observe)
        finally:
            writer.finish()
    except OSError as error:
        raise InputError(f"cannot dump to {os.fspath(folder)!r}: {plain_reason(error)}") from None
    return tuple(writer.entries.values())


class _Writer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.entries: dict[Tensor, DumpedTensor] = {}
        self._newer: dict[Tensor, tuple[Node | None, Array | TensorList]] = {}

    def start(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        if any(self._folder.iterdir()):
            raise InputError(f"cannot dump to {str(self._folder)!r}: the folder is not empty")

    def observe(self, tensor: Tensor, node: Node | None, value: Value) -> None:
        """Saves at once, to keep memory flat; but a loop's later values wait, or each trip would write files."""
        if isinstance(value, Closure):
            return
        if tensor in self.entries:
            self._newer[tensor] = node, value.copy() if isinstance(value, np.ndarray) else value
        else:
            self._save(tensor, node, value, f"{len(self.entries):04}_{_safe_stem(tensor.name)}")

    def finish(self) -> None:
        for tensor, (node, value) in self._newer.items():
            self._save(tensor, node, value, Path(self.entries[tensor].file).stem)
        index = json.dumps({"tensors": list(map(asdict, self.entries.values()))}, indent=2)
        self._write("index.json", lambda stream: stream.write(f"{index}\n".encode()))

    def _save(self, tensor: Tensor, node: Node | None, value: Array | TensorList, stem: str) -> None:
        if isinstance(value, TensorList):
            slots: dict[str, Any] = {str(slot): _plain(element) for slot, element in value.items()}
            file, shape = self._write(f"{stem}.npz", lambda stream: np.savez(stream, **slots)), (value.length,)
        else:
            file, shape = self._write(f"{stem}.npy", lambda stream: np.save(stream, _plain(value))), value.shape
        is_integer = value.dtype is not None and value.dtype.kind in "iu"
        quantization = tensor.quantization.public() if tensor.quantization and is_integer else None
        writer, op = (node.name, node.op.name) if node else (None, None)
        self.entries[tensor] = DumpedTensor(file, tensor.name, writer, op, dtype_name(value.dtype), shape, quantization)

    def _write(self, file: str, fill: Callable[[BinaryIO], object]) -> str:
        write_whole(self._folder / file, fill)
        return file


def _safe_stem(name: str) -> str:
    """The end of a long name tells most."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)[-_LONGEST_STEM:].strip("_") or "tensor"


def _plain(array: Array) -> Array:
    """Objects would be pickled."""
    return array.astype(bytes) if array.dtype == STRING else array
