"""Seeded random inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import dotms
from dotms_cli._inputs.shapes import check_size
from dotms_cli._tensors import Array, shape_text
from dotms_cli._terminal import tell

_OPEN_SIZE = 32
_WORDS = (b"red", b"green", b"blue")


def random_inputs(inputs: Sequence[dotms.TensorInfo], given: Mapping[int, Array], max_memory: int) -> dict[int, Array]:
    """Arrays for the inputs that are not given. A named dimension keeps the size that a given array has for it."""
    sizes: dict[object, int] = {"channels": 3}
    for position, array in given.items():
        pairs = zip(inputs[position].shape or (), array.shape, strict=False)
        sizes |= {dim: size for dim, size in pairs if isinstance(dim, str)}
    arrays = {}
    for position, tensor in enumerate(inputs):
        if position in given:
            continue
        assert tensor.dtype is not None
        dims = tensor.shape or ()
        shape = tuple(d if isinstance(d, int) else sizes.get(d, _OPEN_SIZE if i else 1) for i, d in enumerate(dims))
        if shape != dims:
            tell(f"Using shape {shape_text(shape)} for input {tensor.name!r}; --shape sets another.")
        check_size(tensor, shape, max_memory)
        arrays[position] = _random_array(tensor.dtype, shape, seed=position)
    return arrays


def _random_array(dtype: np.dtype[Any], shape: tuple[int, ...], seed: int) -> Array:
    generator = np.random.default_rng(seed)
    if dtype.kind == "f":
        return generator.random(shape, np.float32).astype(dtype, copy=False)
    if dtype.kind == "O":
        return np.asarray(generator.choice(np.array(_WORDS, object), shape), object)
    if dtype.kind in "iu" and dtype.itemsize == 1:  # Pixels, or quantized values.
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return generator.integers(0, 2, shape, dtype)  # Safe as indices and as masks.
