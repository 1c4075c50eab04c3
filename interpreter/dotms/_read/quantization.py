"""Read a tensor's quantization records. A model can have one per channel, too many to take one at a time."""

import functools
from typing import Any

import numpy as np

from dotms._ir.dtypes import DTYPES, INT8, UINT8, Array, DType
from dotms._ir.quantization import StoredQuantization
from dotms._ir.record import Record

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
    ]
)
NO_QUANT_PARAMS = np.frombuffer(b"", QUANT_PARAM)

# A decoder has some hundred thousand records, so the other fields are kept only if the file has them.
_ALWAYS_KEPT = ("scale", "zero_point", "num_bits", "inited", "var_corr", "mean_corr", "dst_dtype")
_SLOTS = 4 + 2 * np.arange(len(QUANT_PARAM.names or ()))[:, np.newaxis]  # Where a vtable keeps each field's offset.


def gather_quant_params(buffer: memoryview, start: int, count: int, defaults: dict[str, Any]) -> Array:
    """The tables of the vector whose elements begin at `start`. Raises ValueError for an offset outside the buffer."""
    read = functools.partial(_read_at, buffer)
    tables = np.frombuffer(buffer, "<u4", count, start) + np.arange(start, start + 4 * count, 4)
    vtables = tables - read("<i4", tables)
    is_listed = read("<u2", vtables) > _SLOTS
    offsets = read("<u2", (vtables + _SLOTS) * is_listed) * is_listed
    kept = {
        name: offset for name, offset in zip(defaults, offsets, strict=True) if name in _ALWAYS_KEPT or offset.any()
    }
    records = np.zeros(count, [(name, QUANT_PARAM[name]) for name in kept])
    for name, offset in kept.items():
        records[name] = defaults[name]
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


def read_quantization(tensor: Record, dtype: DType | None, *, has_int8_zero_point: bool) -> StoredQuantization | None:
    records, clusters = tensor.quant_params, tensor.quant_clusters
    is_narrow = dtype is not None and dtype.kind in "iu" and dtype.itemsize <= 2
    if len(records) == 1 and _is_placeholder(records[0], is_narrow):
        records = records[:0]
    if not len(records) and not len(clusters):
        return None
    if is_narrow and dtype is not None and (records["num_bits"] != 8 * dtype.itemsize).any():
        records = records.copy()
        records["num_bits"] = 8 * dtype.itemsize  # Any other width would mean that the data is packed.
    if has_int8_zero_point:
        records = records.copy()
        records["zero_point"] += 128
    records.flags.writeable = False
    return StoredQuantization(records, np.asarray(clusters, np.float32))


def _is_placeholder(record: Array, is_narrow: bool) -> bool:
    """Old converters give every tensor one record of defaults. `inited` alone does not tell: real ones lack it too."""
    unset_scales = (0,) if is_narrow else (0, 1)
    return not record["inited"] and record["zero_point"] == 0 and record["scale"] in unset_scales


def with_int8_zero_points(root: Record) -> set[int]:
    """The uint8 tensors of a v0 file that hold the zero point of the int8 tensor they are cast to or from."""
    found = set()
    for node in root.nodes:
        if node.primitive and node.primitive.value and node.primitive.value.table == "QuantDTypeCast":
            ends = node.input_index[:1].tolist() + node.output_index[:1].tolist()
            by_dtype = {DTYPES.get(root.all_tensors[index].data_type): index for index in ends}
            if by_dtype.keys() == {UINT8, INT8}:
                unsigned, signed = (root.all_tensors[by_dtype[dtype]].quant_params for dtype in (UINT8, INT8))
                zero_points = [records["zero_point"][:1].tolist() for records in (unsigned, signed)]
                if zero_points[0] != [zero_point + 128 for zero_point in zero_points[1]]:
                    found.add(by_dtype[UINT8])
    return found
