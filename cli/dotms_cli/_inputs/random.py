"""Seeded random inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dotms_cli._inputs.reader import InputReader
from dotms_cli._inputs.shapes import check_size
from dotms_cli._tensors import Array, shape_text
from dotms_cli._terminal import tell

_WORDS = (b"red", b"green", b"blue")


def random_inputs(reader: InputReader, given: Mapping[int, Array]) -> dict[int, Array]:
    """Arrays for the inputs that are not given. Their open sizes suit each other, the given arrays and --shape."""
    settled = [
        given[position].shape if position in given else [d if isinstance(d, int) else -1 for d in tensor.shape or ()]
        for position, tensor in enumerate(reader.inputs)
    ]
    shapes = {p: shape for p, shape in enumerate(reader.model.complete_shapes(settled)) if p not in given}
    chosen: dict[tuple[int, ...], list[str]] = {}
    for position, shape in shapes.items():
        if -1 in settled[position]:
            chosen.setdefault(shape, []).append(reader.inputs[position].name)
    for shape, (name, *others) in chosen.items():
        more = f" and {len(others)} more" if others else ""
        tell(f"Using shape {shape_text(shape)} for input {name!r}{more}; --shape sets another.")
    arrays = {}
    for position, shape in shapes.items():
        tensor = reader.inputs[position]
        assert tensor.dtype is not None
        check_size(tensor, shape, reader.max_memory)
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
