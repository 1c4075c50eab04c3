"""Turn the converter's MatmulFusionPacked back into MatMulFusion, by taking its weight out of its tiles."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dotms._errors import Error, InvalidModelError
from dotms._ir.dtypes import DTYPES, FLOAT32, INT8, UINT8, Array, DType
from dotms._ir.record import Record
from dotms._read.records import defaults_of, primitive_names

_TILES: dict[DType | None, tuple[int, int]] = {INT8: (16, 4), FLOAT32: (8, 1)}  # Columns and depth.


class _Tiling(NamedTuple):
    matrices: int
    depth: int
    columns: int
    padded_columns: int
    is_transposed: bool


def untile_weights(root: Record, bytes_of: Callable[[Record], Array]) -> None:
    """Changes the records in place. A node that is tiled in an unknown way stays a Custom one."""
    done: dict[int, _Tiling] = {}
    for node in root.nodes:
        table = node.primitive and node.primitive.value
        if table and table.table == "Custom" and table.fields.get("type") == "MatmulFusionPacked":
            attributes = {entry.name: entry.data.tobytes() for entry in table.attr}
            try:
                if attributes.get("cpu_option") == b"ARM64SIMD_DOT":
                    _restore(node, attributes, root.all_tensors, done, bytes_of)
            except Error as error:
                raise type(error)(f"node {node.name!r} (MatmulFusionPacked): {error}") from None


def _restore(
    node: Record,
    attributes: dict[str, bytes],
    tensors: list[Record],
    done: dict[int, _Tiling],
    bytes_of: Callable[[Record], Array],
) -> None:
    def number(name: str, limit: int = 2**31) -> int:
        if not re.fullmatch(rb"\d{1,10}", text := attributes.get(name, b"")) or int(text) >= limit:
            raise InvalidModelError(f"its attribute {name!r} must be a whole number below {limit:,}")
        return int(text)

    if len(node.input_index) < 2:
        raise InvalidModelError("it has no weight")
    index = int(node.input_index[1])
    weight = tensors[index]
    if (dtype := DTYPES.get(weight.data_type)) is None or dtype not in _TILES:
        return
    tiling = _Tiling(number("b_batch"), number("deep"), number("col"), number("col_align"), bool(number("transpose_b")))
    if index not in done:
        weight.fields["data"] = _untiled(bytes_of(weight), dtype, weight.dims.tolist(), tiling)
    if done.setdefault(index, tiling) != tiling:
        raise InvalidModelError("it shares its weight with a node that states other tiles")
    if dtype == INT8:  # The last input holds the columns' sums, which only the official kernel needs.
        if len(node.input_index) < 3 or DTYPES.get(tensors[node.input_index[-1]].data_type) != np.int32:
            raise InvalidModelError("its last input must be the int32 sums of its weight")
        node.fields["input_index"] = node.input_index[:-1]
    fields = defaults_of("current", "MatMulFusion") | {
        "transpose_a": bool(number("transpose_a")),
        "transpose_b": tiling.is_transposed,
        "activation_type": number("activation_type", 128),
    }
    ordinal = next(ordinal for ordinal, name in primitive_names("current").items() if name == "MatMulFusion")
    node.fields["primitive"] = Record("Primitive", value_type=ordinal, value=Record("MatMulFusion", **fields))


def _untiled(data: Array, dtype: DType, dims: list[int], tiling: _Tiling) -> Array:
    matrices, depth, columns, padded_columns, is_transposed = tiling
    matrix = [columns, depth] if is_transposed else [depth, columns]
    if dims[-2:] != matrix or min(dims) < 1 or math.prod(dims[:-2]) != matrices:
        raise InvalidModelError(f"its weight has the shape {dims}, but its attributes say {[matrices, *matrix]}")
    width, step = _TILES[dtype]
    panels, steps = -(-columns // width), -(-depth // step)
    if padded_columns != panels * width:
        raise InvalidModelError(f"its {columns:,} columns are padded to {padded_columns:,}, not to tiles of {width}")
    if len(data) != (size := matrices * padded_columns * steps * step * dtype.itemsize):
        raise InvalidModelError(f"its weight's tiles need {size:,} bytes, but it has {len(data):,}")
    tiles = data.view(dtype).reshape(matrices, panels, steps, width, step)
    by_column = tiles.swapaxes(2, 3).reshape(matrices, padded_columns, -1)[:, :columns, :depth]
    return np.ravel(by_column if is_transposed else by_column.swapaxes(1, 2)).view(UINT8)
