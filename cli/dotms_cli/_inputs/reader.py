"""Decode a file for a model's inputs, by its extension."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

import dotms
from dotms_cli._inputs.arrays import read_npy, read_npz
from dotms_cli._inputs.images import IMAGE_EXTENSIONS, read_image
from dotms_cli._inputs.preparation import Preparation
from dotms_cli._inputs.raw import read_raw, read_text
from dotms_cli._inputs.shapes import expectation, fits, listed, shapes_by_position
from dotms_cli._inputs.sounds import SOUND_EXTENSIONS, read_sound, takes_sound
from dotms_cli._tensors import Array, shape_text, type_text
from dotms_cli._terminal import counted

_FORMATS = {".npy": "npy", ".npz": "npz", ".bin": "raw", ".raw": "raw", ".txt": "text"}
_FORMATS |= dict.fromkeys(IMAGE_EXTENSIONS, "image") | dict.fromkeys(SOUND_EXTENSIONS, "sound")


class InputFile(NamedTuple):
    name: str
    content: bytes

    @property
    def kind(self) -> str | None:
        return _format_of(self.name)


class InputReader:
    """Works on a file's bytes, so that it can run where the file is not."""

    def __init__(self, model: dotms.Model, preparation: Preparation, max_memory: int) -> None:
        self.model = model
        self.preparation = preparation
        self.max_memory = max_memory
        self.names = model.input_names
        self._asked = shapes_by_position(preparation.shapes, self.names)

    @functools.cached_property
    def inputs(self) -> list[dotms.TensorInfo]:
        """As the model declares them, but with the shapes that were asked for. NumPy's files do without."""
        inputs = list(self.model.inputs)
        for position, dims in self._asked.items():
            shape = tuple(None if size < 0 else size for size in dims)
            inputs[position] = dataclasses.replace(inputs[position], shape=shape)
        return inputs

    def accepts(self, filename: str) -> bool:
        """Whether a file of that kind could be this model's input."""
        if (kind := _format_of(filename)) == "text":
            return any(tensor.dtype == object for tensor in self.inputs)
        if kind == "sound":
            return any(map(takes_sound, self.inputs))
        return kind is not None

    def read(self, filename: str, content: bytes, free: Sequence[int]) -> dict[int, Array]:
        """Arrays by input position. A file fills the first of the `free` inputs; an .npz may fill several."""
        kind = _format_of(filename)
        if kind == "npz" and (free or not self.names):
            arrays = read_npz(content, list(self.names), free)
        elif kind == "npy" and free:
            arrays = {free[0]: read_npy(content)}
        elif free:
            arrays = {free[0]: self._read_one(kind, content, self.inputs[free[0]])}
        else:
            raise dotms.InputError(f"no input is left for it: the model takes {counted(len(self.names), 'input')}")
        for position, array in arrays.items():
            if position in self._asked and not fits(array.shape, self._asked[position]):
                asked = shape_text(self._asked[position])
                raise dotms.InputError(f"it has shape {shape_text(array.shape)}, but --shape asks for {asked}")
            if array.dtype.kind == "f" and not self.preparation.quantize and self._is_quantized(position):
                problem = f"{expectation(self.inputs[position])}, which is quantized, but got {type_text(array)}"
                raise dotms.InputError(f"{problem}; use --quantize to convert the floats")
        return arrays

    def in_order(self, arrays: Mapping[int, Array]) -> list[Array]:
        if missing := [self.inputs[position] for position in range(len(self.names)) if position not in arrays]:
            names = listed(tensor.name for tensor in missing)
            raise dotms.InputError(f"nothing was given for {names}: {'; '.join(map(expectation, missing))}")
        return [arrays[position] for position in range(len(self.names))]

    def _is_quantized(self, position: int) -> bool:
        tensor = self.model.tensors.get(self.names[position])  # Needs no inference, but the name may be another's too.
        return bool(tensor and tensor.quantization and self.inputs[position].quantization)

    def _read_one(self, kind: str | None, content: bytes, tensor: dotms.TensorInfo) -> Array:
        match kind:
            case "raw":
                return read_raw(content, tensor, self.max_memory)
            case "text":
                return read_text(content, tensor, self.max_memory)
            case "image":
                return read_image(content, tensor, self.preparation, self.max_memory)
            case "sound":
                return read_sound(content, tensor, self.preparation, self.max_memory)
            case _:
                raise dotms.InputError(f"its extension is not one of {' '.join(_FORMATS)}")


def _format_of(filename: str) -> str | None:
    extension = PurePath(filename).suffix.lower()
    return _FORMATS.get(re.sub(r"^\.bin_\d+$", ".bin", extension))  # The official tools number files so.
