"""A run of either side, in a form that does not depend on its runtime."""

from collections.abc import Iterable
from dataclasses import dataclass, field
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
    noise: float = field(default=0.0, compare=False)  # The relative error that so few bits leave in an operand.
    has_halves: bool = field(default=False, compare=False)  # Beside its quantization, it rounds to float16.

    @staticmethod
    def of(dtypes: Iterable[object], scales: Iterable[float] = (), noise: float = 0.0) -> "Rounding":
        """For a node whose operands and results have these types and scales."""
        with np.errstate(all="ignore"):
            narrowed = frozenset(np.array(list(scales), np.float32).tolist())
        has_halves = any(dtype == FLOAT16 for dtype in dtypes)
        if narrowed:
            return Rounding(Precision.QUANTIZED, narrowed, noise, has_halves)
        return Rounding(Precision.HALF if has_halves else Precision.SINGLE, has_halves=has_halves)

    def __or__(self, other: "Rounding") -> "Rounding":
        if self.precision is Precision.SINGLE or other.precision is Precision.SINGLE:
            return self if self.precision else other
        precision, noise = max(self.precision, other.precision), max(self.noise, other.noise)
        return Rounding(precision, self.scales | other.scales, noise, self.has_halves or other.has_halves)


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """The value of a tensor."""

    name: str
    array: Array
    quantization: Quantization | None = None  # Per layer.
    source_step: float = 0.0  # For floats that were just dequantized.

    @property
    def is_real(self) -> bool:
        return self.quantization is not None or self.array.dtype.kind == "f"

    @property
    def step(self) -> float:
        return float(np.max(self.quantization.scale)) if self.quantization else self.source_step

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
