"""Give the reference the model's inputs, in its own order, layout and types."""

import math
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dotms._errors import InputError, LimitError
from dotms._ir.dtypes import STRING, Array, DType, dtype_name
from dotms._ir.quantization import Quantization
from dotms._shapes import TensorInfo
from dotms._tools.diff.recording import Sample

_MAX_RANK = 64  # NumPy's.


class Feed(NamedTuple):
    arrays: list[Array]
    notes: list[str]


def feeds(
    given: Sequence[Sample],
    wanted: Sequence[TensorInfo],
    *,
    channels_first: bool,
    channels_last: Container[Sample] = (),
) -> Iterator[Feed]:
    """One feed; or two, the likelier first, if a channels-first reference takes an image both ways.

    `channels_last` has the inputs that the model seems to take so.
    """
    if len(given) != len(wanted):
        raise InputError(f"the model takes {len(given)} input(s), but the reference takes {len(wanted)}")
    by_name = {sample.name: sample for sample in given}
    if len(by_name) == len(given) and by_name.keys() == {info.name for info in wanted}:
        given = [by_name[info.name] for info in wanted]
    ways = [list(_ways(sample, info, channels_first)) for sample, info in zip(given, wanted, strict=True)]
    if channels_first:
        ways = [
            options if sample in channels_last else options[::-1] for sample, options in zip(given, ways, strict=True)
        ]
    for choice in (0, -1) if any(len(options) > 1 for options in ways) else (0,):
        chosen = [options[choice] for options in ways]
        yield Feed([array for array, _ in chosen], [note for _, note in chosen if note])


def _ways(sample: Sample, info: TensorInfo, channels_first: bool) -> Iterator[tuple[Array, str]]:
    assert info.dtype is not None
    if (sample.array.dtype == STRING) != (info.dtype == STRING):
        raise InputError(f"input {sample.name!r} is {dtype_name(info.dtype)} in the reference only")
    array = stored_as(sample, info.dtype, info.quantization)
    ways = [(array, "")]
    if array.ndim > 2:
        note = f"The reference got input {sample.name!r} with its channels"
        first, last = (np.moveaxis(array, -1, 1), f"{note} first."), (np.moveaxis(array, 1, -1), f"{note} last.")
        ways = [first, *ways] if channels_first else [*ways, first, last]
    if not (fitting := [way for way in ways if _fits(way[0].shape, info.shape)]):
        expected = list(info.shape or ())
        raise InputError(f"input {sample.name!r} has shape {list(array.shape)}, but the reference takes {expected}")
    return ((way.copy(), note) for way, note in fitting[: 2 if channels_first else 1])


def _fits(shape: tuple[int, ...], declared: tuple[int | str | None, ...] | None) -> bool:
    if not declared:
        return True
    pairs = zip(shape, declared, strict=False)
    return len(shape) == len(declared) and all(size == dim or not isinstance(dim, int) for size, dim in pairs)


def stored_as(sample: Sample, dtype: DType, quantization: Quantization | None) -> Array:
    """The same numbers in another type. Integers that only one side calls quantized stay as they are."""
    if quantization and sample.is_real:
        return quantization.quantize(np.nan_to_num(sample.values()), dtype)
    with np.errstate(all="ignore"):
        return (sample.values() if dtype.kind == "f" else sample.array).astype(dtype, copy=False)


def random_input(info: TensorInfo, shape: Sequence[int], seed: int, max_memory: int) -> Array:
    """Floats from 0 to 1, bytes of any value, and otherwise 0 or 1, which suit indices and masks."""
    assert info.dtype is not None
    if len(shape) > _MAX_RANK or 8 * math.prod(filter(None, shape)) > max_memory:
        raise LimitError(f"a random input {info.name!r} of shape {list(shape)} needs more than max_memory")
    draws = np.asarray(np.random.default_rng(seed).random(shape, np.float32))
    if info.dtype.kind == "f":
        return draws.astype(info.dtype)
    if info.dtype.kind in "iu" and info.dtype.itemsize == 1:
        return np.asarray(draws * 256).astype(np.uint8).view(info.dtype)
    return (np.where(draws < 0.5, b"no", b"yes") if info.dtype == STRING else np.asarray(draws < 0.5)).astype(
        info.dtype
    )
