"""Gather a vector of QuantParam tables at once. A model can have one per channel, too many to read singly."""

import functools
from typing import Any

import numpy as np

from dotms._dtypes import Array

QUANT_PARAM = np.dtype(
    [  # In slot order, which both schemas share.
        ("scale", "<f8"),
        ("zero_point", "<i4"),
        ("min", "<f8"),
        ("max", "<f8"),
        ("narrow_range", "u1"),
        ("num_bits", "<i4"),
        ("inited", "u1"),
        ("var_corr", "<f4"),
        ("mean_corr", "<f4"),
        ("dst_dtype", "<i4"),
        ("round_type", "<i4"),
        ("multiplier", "<i4"),
    ],
    align=True,
)
NO_QUANT_PARAMS = np.frombuffer(b"", QUANT_PARAM)

_SLOTS = 4 + 2 * np.arange(len(QUANT_PARAM.names or ()))[:, np.newaxis]  # Where a vtable keeps each field's offset.


def gather_quant_params(buffer: memoryview, start: int, count: int, defaults: dict[str, Any]) -> Array:
    """The tables of the vector whose elements begin at `start`. Raises ValueError for an offset outside the buffer."""
    read = functools.partial(_read_at, buffer)
    tables = np.frombuffer(buffer, "<u4", count, start) + np.arange(start, start + 4 * count, 4)
    vtables = tables - read("<i4", tables)
    is_listed = read("<u2", vtables) > _SLOTS
    offsets = read("<u2", (vtables + _SLOTS) * is_listed) * is_listed
    records = np.zeros(count, QUANT_PARAM)
    for (name, default), offset in zip(defaults.items(), offsets, strict=True):
        records[name] = default
        if offset.any():
            is_present = offset != 0
            records[name][is_present] = read(QUANT_PARAM[name], (tables + offset)[is_present])
    return records


def _read_at(buffer: memoryview, dtype: Any, positions: Array) -> Array:
    at_every_byte = np.ndarray(len(buffer) - np.dtype(dtype).itemsize + 1, dtype, buffer, strides=(1,))
    if positions.min() < 0 or positions.max() >= len(at_every_byte):
        raise ValueError("an offset is outside the buffer")
    values: Array = at_every_byte[positions]
    return values
