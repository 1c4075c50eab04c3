"""The official benchmark program's inputs: raw files, or its kind of random data."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np

from dotms._errors import InputError, LimitError
from dotms._ir.dtypes import BOOL, STRING, UINT8, Array, DType, dtype_name
from dotms._ir.tensor import Tensor
from dotms._model import as_shape
from dotms._runtime.inputs import position_of
from dotms._system import plain_reason

FilePath: TypeAlias = str | os.PathLike[str]
InputShapes: TypeAlias = Mapping[str, Sequence[int]] | Sequence[Sequence[int]]

_INTEGER_RANGES = {"int8": (-127, 127), "uint8": (0, 254), "int16": (0, 1), "int32": (0, 1), "int64": (0, 1)}
_MOST_DIMS = 32
_SEED = 5489  # That of a default std::mt19937, whose words RandomState repeats.
_CHUNK = 1 << 16


@contextmanager
def blaming(path: FilePath) -> Iterator[Path]:
    """Put the file's name in front of what goes wrong with it."""
    try:
        yield Path(path)
    except (OSError, InputError) as error:
        raise InputError(f"{os.fspath(path)}: {plain_reason(error)}") from None


def make_inputs(
    tensors: Sequence[Tensor], files: Sequence[FilePath], shapes: InputShapes | None, max_memory: int
) -> list[Array]:
    if files and len(files) != len(tensors):
        raise InputError(f"the model takes {len(tensors)} input(s), but got {len(files)} file(s)")
    generator = np.random.RandomState(_SEED)
    arrays = []
    for position, (tensor, shape) in enumerate(zip(tensors, _choose_shapes(tensors, shapes), strict=True)):
        assert tensor.dtype is not None  # The Interpreter refuses such a model.
        described = f"input {tensor.name!r} is {dtype_name(tensor.dtype)}{list(shape)}"
        if tensor.dtype == STRING and files and len(shape) <= _MOST_DIMS:
            shape = (1,) * len(shape)
        if min(shape, default=0) < 0 or len(shape) > _MOST_DIMS:
            raise InputError(f"{described}; give it a shape, as with --inputShape")
        if math.prod(filter(None, shape)) * tensor.dtype.itemsize > max_memory:
            raise LimitError(f"{described}, which needs more than max_memory")
        if files:
            with blaming(files[position]) as path:
                elements = _decode(path.read_bytes(), tensor.dtype, math.prod(shape), described)
        else:
            elements = _random(generator, tensor.dtype, math.prod(shape))
        arrays.append(elements.reshape(shape))
    return arrays


def _choose_shapes(tensors: Sequence[Tensor], shapes: InputShapes | None) -> list[tuple[int, ...]]:
    if not shapes:
        return [tensor.dims for tensor in tensors]
    if isinstance(shapes, Mapping):
        shapes = [shapes[name] for name in sorted(shapes, key=lambda name: position_of(name, tensors))]
    if len(shapes) != len(tensors):
        names = [tensor.name for tensor in tensors]
        raise InputError(f"each of the inputs {names} needs a shape, but {len(shapes)} shape(s) were given")
    return [as_shape(tensor.name, shape) for tensor, shape in zip(tensors, shapes, strict=True)]


def _decode(content: bytes, dtype: DType, count: int, described: str) -> Array:
    if dtype == STRING:
        return np.array([content], STRING)
    if len(content) != count * dtype.itemsize:
        raise InputError(f"it has {len(content):,} bytes, but {described}, which is {count * dtype.itemsize:,} bytes")
    return _elements(np.frombuffer(content, UINT8), dtype)


def _random(generator: "np.random.RandomState", dtype: DType, count: int) -> Array:
    if dtype == STRING:
        return np.full(count, b"some words of text", STRING)
    if dtype.name not in ("float32", "float64", *_INTEGER_RANGES):
        return _elements(np.resize(np.arange(256, dtype=UINT8), count * dtype.itemsize), dtype)
    values = np.empty(count, dtype)
    for start in range(0, count, _CHUNK):  # The words may be much larger than the values.
        chunk = values[start : start + _CHUNK]
        chunk[:] = _uniform(generator, dtype, chunk.size)
    return values


def _uniform(generator: "np.random.RandomState", dtype: DType, count: int) -> Array:
    """The uniform distributions of GCC's C++ library, but for its redrawing of one word in 2**32 for 8-bit integers."""
    words_each = 2 if dtype.name == "float64" else 1
    words = generator.randint(0, 2**32, count * words_each, np.uint32)
    if dtype.name in _INTEGER_RANGES:
        low, high = _INTEGER_RANGES[dtype.name]
        return low + (words.astype(np.int64) * (high - low + 1) >> 32)
    real = dtype.type
    whole = words[::2] + words[1::2] * 2.0**32 if words_each == 2 else words.astype(dtype)
    fraction = np.minimum(whole / real(2.0 ** (32 * words_each)), np.nextafter(real(1), real(0)))
    return np.asarray(fraction * (real(1) - real(0.1)) + real(0.1))


def _elements(raw: Array, dtype: DType) -> Array:
    return raw.astype(BOOL) if dtype == BOOL else raw.view(dtype)
