"""A run of either side, in a form that does not depend on its runtime."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np

from dotms._ir.dtypes import FLOAT16, Array
from dotms._ir.quantization import Quantization


class Precision(IntEnum):
    """From fine to coarse."""

    SINGLE = 0
    HALF = 1
    QUANTIZED = 2


@dataclass(frozen=True, slots=True)
class Rounding:
    """How a node rounds. Two quantized nodes with the same `scales` should compute the same integers."""

    precision: Precision = Precision.SINGLE
    scales: frozenset[float] = frozenset()

    @staticmethod
    def of(dtypes: Iterable[object], scales: Iterable[float] = ()) -> "Rounding":
        """For a node whose operands and results have these types and scales."""
        with np.errstate(all="ignore"):
            narrowed = frozenset(np.array(list(scales), np.float32).tolist())
        if narrowed:
            return Rounding(Precision.QUANTIZED, narrowed)
        return Rounding(Precision.HALF if any(dtype == FLOAT16 for dtype in dtypes) else Precision.SINGLE)

    def __or__(self, other: "Rounding") -> "Rounding":
        return Rounding(max(self.precision, other.precision), self.scales | other.scales)


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """The value of a tensor."""

    name: str
    array: Array
    quantization: Quantization | None = None  # Per layer.

    @property
    def is_real(self) -> bool:
        return self.quantization is not None or self.array.dtype.kind == "f"

    @property
    def step(self) -> float:
        return float(np.max(self.quantization.scale)) if self.quantization else 0.0

    def values(self) -> Array:
        """What the array stands for."""
        return self.quantization.dequantize(self.array) if self.quantization else self.array


@dataclass(frozen=True, slots=True, eq=False)
class RecordedNode:
    name: str
    inputs: tuple[Sample, ...]  # The computed ones only.
    outputs: tuple[Sample | None, ...]  # None where there is no single array to compare.
    rounding: Rounding


@dataclass(frozen=True, slots=True)
class Recording:
    nodes: tuple[RecordedNode, ...]  # In running order.
    outputs: tuple[Sample | None, ...]
    layout: Literal["the model's", "any"] = "the model's"
    """With "any", an inner tensor may be channels-first even where its shape is that of the model's."""
