"""Keep the quantization records that mean something, in the form that they have for unpacked data."""

import numpy as np

from dotms._dtypes import DTYPES, INT8, UINT8, Array, DType
from dotms._quantization import StoredQuantization
from dotms._read.records import Record


def read_quantization(tensor: Record, dtype: DType | None, *, has_int8_zero_point: bool) -> StoredQuantization | None:
    records, clusters = tensor.quant_params, tensor.quant_clusters
    is_narrow = dtype is not None and dtype.kind in "iu" and dtype.itemsize <= 2
    if len(records) == 1 and _is_placeholder(records[0], is_narrow):
        records = records[:0]
    if not len(records) and not len(clusters):
        return None
    records = records.copy()
    if is_narrow and dtype is not None:
        records["num_bits"] = 8 * dtype.itemsize  # Any other width would mean that the data is packed.
    if has_int8_zero_point:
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
