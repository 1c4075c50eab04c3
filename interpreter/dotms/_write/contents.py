"""Give tensors new values and new quantization."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt

from dotms._errors import InputError
from dotms._ir.dtypes import BFLOAT16_CODE, FLOAT32, INT32, STRING, Array, DType, dtype_name, is_storable
from dotms._ir.graph import Node, QuantType
from dotms._ir.quantization import Quantization, StoredQuantization
from dotms._ir.tensor import Tensor, constant
from dotms._ir.weights import Stored, is_large
from dotms._read.compression.schemes import Scheme
from dotms._read.quantization import QUANT_PARAM
from dotms._read.records import defaults_of

_PACKING = ("num_bits", "weight_quant_compress_type")


def as_array(value: npt.ArrayLike, what: str, *, narrows: bool = True) -> Array:
    """A private copy. Text becomes bytes and, if it `narrows`, Python's numbers become int32 and float32."""
    try:
        array = np.array(value, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} is not an array: {error}") from None
    if array.dtype.kind in "SUO" and all(isinstance(item, str | bytes) for item in array.flat):
        texts = [item.encode() if isinstance(item, str) else bytes(item) for item in array.flat]
        return np.array(texts, STRING).reshape(array.shape)
    if array.dtype == STRING or not is_storable(array.dtype.newbyteorder("=")):
        raise InputError(f"{what} has the dtype {array.dtype}, which a .ms file cannot hold")
    if not narrows or isinstance(value, np.ndarray | np.generic) or array.dtype.kind == "b":
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    return converted(array, FLOAT32 if array.dtype.kind == "f" and array.size else INT32, what)


def converted(array: Array, dtype: DType, what: str) -> Array:
    """Floats may be rounded, but no value may change in any other way."""
    if (array.dtype == STRING) != (dtype == STRING):
        raise InputError(f"{what} must be {dtype_name(dtype)}, not {dtype_name(array.dtype)}")
    with np.errstate(all="ignore"):
        result = array.astype(dtype, copy=False)
    if not np.array_equal(*(map(np.isfinite, (array, result)) if dtype.kind == "f" else (array, result))):
        raise InputError(f"{what} has values that do not fit {dtype_name(dtype)}")
    return result


def new_constant(name: str, array: Array) -> Tensor:
    """It takes the array over."""
    array.flags.writeable = False
    return constant(name, Stored.of(array) if is_large(array.dtype, array.shape) else array)


def with_value(tensor: Tensor, array: Array, dtype: DType | None, readers: Sequence[Node]) -> Tensor:
    """A constant in the tensor's place. Floats in place of a quantized weight stay floats, if its readers allow."""
    what, stored = f"the value for {tensor.name!r}", {}
    quantization = tensor.quantization
    if quantization and dtype is not None and dtype.kind in "iu" and array.dtype.kind == "f":
        if not all(node.quant_type in (QuantType.NONE, QuantType.WEIGHT) for node in readers):
            raise InputError(f"{what} must be {dtype}: it is used as integers. Its `quantization.quantize` makes them")
        dtype, quantization = FLOAT32, None
    array = array if dtype is None else converted(array, dtype, what)
    if quantization and (bits := tensor.stored.get("num_bits")) and _fits(array, bits):
        stored = _only(tensor.stored, _PACKING)
    if tensor.stored.get("data_type") == BFLOAT16_CODE and not (array.view(np.uint32) & 0xFFFF).any():
        stored = {"data_type": BFLOAT16_CODE}
    return replace(new_constant(tensor.name, array), layout=tensor.layout, quantization=quantization, stored=stored)


def _fits(array: Array, bits: int) -> bool:
    return bool(-(2 ** (bits - 1)) <= array.min(initial=0) and array.max(initial=0) < 2 ** (bits - 1))


def _only(stored: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: stored[name] for name in names if name in stored}


def with_quantization(tensor: Tensor, given: Quantization | None, bits: int | None = None) -> Tensor:
    """Other fields of its records, such as corrections, stay if the records are as many as before."""
    if given is None:
        return replace(tensor, quantization=None, stored={})
    assert tensor.dtype is not None
    try:
        scale, zero_point = np.broadcast_arrays(np.array(given.scale, float, ndmin=1), given.zero_point)
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"{given!r} is not a Quantization with one scale and zero point for each channel") from None
    old = tensor.quantization.records if tensor.quantization else ()
    if isinstance(old, np.ndarray) and len(old) == len(scale):
        records = old.copy()
    else:
        fields = defaults_of("current", "QuantParam") | {"num_bits": 8 * tensor.dtype.itemsize}
        records = np.array([tuple(fields.values())], QUANT_PARAM).repeat(len(scale))
    records["scale"], records["inited"] = scale, True
    records["zero_point"] = converted(zero_point, INT32, "the zero point")
    stored = _only(tensor.stored, _PACKING) if "num_bits" in tensor.stored else {}
    if bits is not None:
        stored = _packing(tensor, bits)
    return replace(tensor, quantization=StoredQuantization(records, np.empty(0, FLOAT32)), stored=stored)


def _packing(tensor: Tensor, bits: int) -> dict[str, Any]:
    value = tensor.value
    if (
        not isinstance(value, np.ndarray)
        or value.dtype.name != ("int8" if bits <= 8 else "int16")
        or not 0 < bits <= 16
    ):
        raise InputError("bits is 1 to 8 for an int8 constant, and 9 to 16 for an int16 one")
    if not _fits(value, bits):
        raise InputError(f"tensor {tensor.name!r} has values that do not fit {bits} bits")
    return {"num_bits": bits, "weight_quant_compress_type": Scheme.BITPACKING} if bits % 8 else {}


def require_same_axes(before: Iterable[Tensor], after: Iterable[Tensor]) -> None:
    """A file does not state a weight's channel axis, so other readers could give its scales another meaning."""
    axes = {id(t.quantization.records): t.quantization.axis for t in before if t.quantization}
    for tensor in after:
        if (now := tensor.quantization) and len(now.records) > 1 and tensor.is_constant:
            was = axes.get(id(now.records))
            if was is not None and now.axis is not None and now.axis != was:
                raise InputError(
                    f"the scales of {tensor.name!r} run along axis {was}, but its readers now imply axis {now.axis}; "
                    "give them its dequantized value instead"
                )
