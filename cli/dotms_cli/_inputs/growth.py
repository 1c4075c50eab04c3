"""Inputs that are larger on each run."""

import itertools
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

import numpy as np

import dotms
from dotms_cli._inputs.reader import InputReader
from dotms_cli._inputs.shapes import check_size, listed
from dotms_cli._tensors import Array


def growing(reader: InputReader, arrays: Sequence[Array], steps: Sequence[tuple[str, int]]) -> Iterator[list[Array]]:
    """`steps` has patterns for the names of open sizes, each with what a run adds to them."""
    dims = (dim for tensor in reader.model.inputs for dim in tensor.shape or ())
    names = list(dict.fromkeys(dim for dim in dims if isinstance(dim, str) and dim.isidentifier()))
    by_name: dict[str, int] = {}
    for pattern, step in steps:
        if not (matches := [name for name in names if fnmatchcase(name, pattern)]):
            raise dotms.InputError(f"the model has no open size {pattern!r} to grow; it has {listed(names)}")
        by_name |= dict.fromkeys(matches, step)
    for run in itertools.count():
        grow = {name: run * step for name, step in by_name.items()}
        shapes = reader.model.complete_shapes([array.shape for array in arrays], grow=grow)
        for tensor, shape in zip(reader.inputs, shapes, strict=True):
            check_size(tensor, shape, reader.max_memory)
        yield list(map(_extended, arrays, shapes))


def _extended(array: Array, shape: Sequence[int]) -> Array:
    """Repeats the array's own values, which are known to suit the model."""
    if not array.size:
        return np.zeros(shape, array.dtype)
    for axis, size in enumerate(shape):
        if size != array.shape[axis]:
            array = array.take(np.arange(size), axis, mode="wrap")
    return array
