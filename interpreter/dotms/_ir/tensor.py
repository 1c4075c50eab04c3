"""A tensor of the graph, as the file declares it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any

import numpy as np

from dotms._ir.dtypes import Array, DType
from dotms._ir.quantization import StoredQuantization
from dotms._ir.values import TensorList
from dotms._ir.weights import Weight

CONSTANT, COMPUTED = 0, 2  # Values of a record's `node_type`.
_NOTHING: Mapping[str, Any] = {}


class Format(Enum):
    """The labels that a file can give a tensor's layout."""

    DEFAULT = -1
    NCHW = 0
    NHWC = 1
    NHWC4 = 2
    HWKC = 3
    HWCK = 4
    KCHW = 5
    CKHW = 6
    KHWC = 7
    CHWK = 8
    HW = 9
    HW4 = 10
    NC = 11
    NC4 = 12
    NC4HW4 = 13
    NCDHW = 15
    NWC = 16
    NCW = 17
    NDHWC = 18
    NC8HW8 = 19


FORMATS = {member.value: member for member in Format}


class Layout(IntEnum):
    """The two `Format` labels that carry a meaning. Data is always laid out as its dims say."""

    NCHW = 0
    NHWC = 1


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    """Compared by identity. On a computed tensor, `dtype` and `dims` are only hints."""

    name: str
    dtype: DType | None = None  # None for a tensor list, and for a code that dotms does not know.
    dims: tuple[int, ...] = ()
    data: Array | Weight | TensorList | None = None  # Set on constants only. Arrays are read-only.
    layout: int = Layout.NHWC
    quantization: StoredQuantization | None = None
    is_list: bool = False
    stored: Mapping[str, Any] = field(default_factory=lambda: _NOTHING)
    """Fields of the file's record that do not follow from the rest, such as compressed data. Only saving reads them."""

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    @property
    def is_opaque(self) -> bool:
        """Whether it is a constant of an unknown type, whose data is only bytes."""
        return self.dtype is None and isinstance(self.data, np.ndarray)

    @property
    def value(self) -> Array | TensorList | None:
        """For a `Weight` this may make a large array, so ask only for the sake of its elements."""
        return self.data.array() if isinstance(self.data, Weight) else self.data


def constant(name: str, value: Array | Weight) -> Tensor:
    if isinstance(value, Weight):
        return Tensor(name, value.dtype, value.shape, value)
    view = np.asarray(value).view()
    view.flags.writeable = False
    return Tensor(name, view.dtype, view.shape, view)
