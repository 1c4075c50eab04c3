"""Settle the shapes of a model's inputs."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import click

import dotms
from dotms_cli._tensors import type_text

_MAX_RANK = 64  # NumPy's.


class ShapeOption(NamedTuple):
    """One `--shape`. A size of -1 is open."""

    name: str | None
    dims: tuple[int, ...]


def position_of(name: str, names: Sequence[str]) -> int:
    if name not in names:
        raise dotms.InputError(f"the model has no input {name!r}; its inputs are {listed(names)}")
    if names.count(name) > 1:
        raise dotms.InputError(f"the model has several inputs named {name!r}; give them in order, without names")
    return names.index(name)


def shapes_by_position(options: Sequence[ShapeOption], names: Sequence[str]) -> dict[int, tuple[int, ...]]:
    """Shapes without a name go to the remaining inputs, in order."""
    named = {position_of(name, names): dims for name, dims in options if name is not None}
    unnamed = [dims for name, dims in options if name is None]
    remaining = [position for position in range(len(names)) if position not in named]
    shapes = named | dict(zip(remaining, unnamed, strict=False))
    if len(shapes) < len(options):
        raise click.UsageError("give --shape at most once for each input")
    return shapes


def shapes_by_name(options: Sequence[ShapeOption], inputs: Sequence[dotms.TensorInfo]) -> dict[str, tuple[int, ...]]:
    return {
        inputs[position].name: dims
        for position, dims in shapes_by_position(options, [tensor.name for tensor in inputs]).items()
    }


def fits(shape: Sequence[int], wanted: Sequence[int]) -> bool:
    return len(shape) == len(wanted) and all(want in (-1, size) for size, want in zip(shape, wanted, strict=True))


def expectation(tensor: dotms.TensorInfo) -> str:
    return f"input {tensor.name!r} expects {type_text(tensor)}"


def check_size(tensor: dotms.TensorInfo, shape: Sequence[int], max_memory: int) -> None:
    """Before making an array whose shape comes from the model, which may ask for anything."""
    assert tensor.dtype is not None
    if len(shape) > _MAX_RANK:
        raise dotms.LimitError(f"input {tensor.name!r} has {len(shape)} dimensions; the most is {_MAX_RANK}")
    if (needed := math.prod(filter(None, shape)) * tensor.dtype.itemsize) > max_memory:
        raise dotms.LimitError(f"input {tensor.name!r} needs {needed:,} bytes, and --max-memory is {max_memory:,}")


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"
