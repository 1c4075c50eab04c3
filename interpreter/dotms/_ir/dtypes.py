"""Element types, and the codes that files use for them."""

from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from dotms._errors import UnsupportedError

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT8: DType = np.dtype(np.int8)
UINT8: DType = np.dtype(np.uint8)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
STRING: DType = np.dtype(object)  # Each element is a bytes object.

LIST_CODE = 17
BFLOAT16_CODE = 45  # Older releases mean types of eight bytes by it.

_CODES: dict[DType, int] = {
    STRING: 12,
    BOOL: 30,
    INT8: 32,
    np.dtype(np.int16): 33,
    INT32: 34,
    INT64: 35,
    UINT8: 37,
    np.dtype(np.uint16): 38,
    np.dtype(np.uint32): 39,
    np.dtype(np.uint64): 40,
    FLOAT16: 42,
    FLOAT32: 43,
    FLOAT64: 44,
}
_GENERIC: dict[int, DType] = {31: INT32, 36: np.dtype(np.uint32), 41: FLOAT32}
DTYPES: dict[int, DType] = {code: dtype for dtype, code in _CODES.items()} | _GENERIC


def dtype_of(code: int) -> DType:
    if code not in DTYPES:
        raise UnsupportedError(f"data type code {code} is not supported")
    return DTYPES[code]


def code_of(dtype: DType) -> int:
    return _CODES[dtype]


def is_storable(dtype: DType) -> bool:
    return dtype in _CODES


def dtype_name(dtype: DType | None) -> str:
    return "?" if dtype is None else "string" if dtype == STRING else dtype.name
