"""A tensor of the graph, as the file declares it."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from dotms._dtypes import Array, DType
from dotms._quantization import StoredQuantization
from dotms._tensor_list import TensorList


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
    value: Array | TensorList | None = None  # Set on constants only. Arrays are read-only.
    layout: int = Layout.NHWC
    quantization: StoredQuantization | None = None
    is_list: bool = False


def constant(name: str, value: Array) -> Tensor:
    view = np.asarray(value).view()
    view.flags.writeable = False
    return Tensor(name, view.dtype, view.shape, view)
