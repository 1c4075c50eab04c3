"""A finished run, with the files that it was given."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import dotms
from dotms_cli._inputs import InputFile, InputReader
from dotms_cli._inputs.images import Photo, frame_of, read_photo
from dotms_cli._tensors import Array


@dataclass(frozen=True)
class Run:
    reader: InputReader
    files: Mapping[int, InputFile]
    """By the position of the input that each filled."""
    inputs: Sequence[Array]
    outputs: dotms.Outputs

    def first_file(self, kind: str) -> tuple[int, bytes] | None:
        return min(((at, file.content) for at, file in self.files.items() if file.kind == kind), default=None)

    @functools.cached_property
    def photo(self) -> Photo | None:
        """The first input that came from an image file."""
        if not (found := self.first_file("image")):
            return None
        position, content = found
        return read_photo(content, self.reader.inputs[position], self.reader.preparation)

    @functools.cached_property
    def input_pixels(self) -> Array | None:
        """The first input that is shaped like an image, as [height, width, channels]."""
        for tensor, array in zip(self.reader.inputs, self.inputs, strict=True):
            if (frame := frame_of(tensor)) and array.size and array.ndim == len(frame.batch) + 3:
                first = array[0] if frame.batch else array
                pixels = first.transpose(1, 2, 0) if frame.channels_first else first
                if pixels.shape[2] == frame.channels:
                    return pixels
        return None

    def info(self, name: str) -> dotms.TensorInfo | None:
        """None for an inner tensor."""
        return next((tensor for tensor in self.reader.model.outputs if tensor.name == name), None)

    def real_values(self, name: str, array: Array) -> Array:
        """An output's values, dequantized if the run left that undone."""
        if array.dtype.kind not in "iu" or array.itemsize > 2:  # Wider integers are indices.
            return array
        tensor = self.info(name) or self.reader.model.tensors.get(name)
        quantization = tensor.quantization if tensor else None
        if quantization is None or isinstance(quantization.scale, tuple):
            return array
        return quantization.dequantize(array)
