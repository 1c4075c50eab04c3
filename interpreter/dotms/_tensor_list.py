"""The run-time value of a tensor list."""

from dataclasses import dataclass

from dotms._dtypes import DType


@dataclass(frozen=True, slots=True)
class TensorList:
    dtype: DType | None
    element_shape: tuple[int, ...] | None  # -1 is any size; None is any rank.
    length: int
