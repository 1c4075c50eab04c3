"""PadFusion."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from dotms._ir.dtypes import STRING, Array
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Operator
from dotms._ops.array.movement import pairs, require_scalar, with_fields, zeros
from dotms._ops.registry import Recipe, Source, operator, populates
from dotms._ops.rules import require, require_sizes


class PaddingMode(IntEnum):
    CONSTANT = 0
    REFLECT = 1
    SYMMETRIC = 2


def padded(x: Array, pads: Sequence[tuple[int, int]], value: Array | None = None) -> Array:
    """Surround `x` with one value, zero by default. `pads` has a (before, after) for each axis."""
    spans = list(zip(x.shape, pads, strict=True))
    result = zeros((before + size + after for size, (before, after) in spans), x.dtype)
    if value is not None:
        result[...] = value.reshape(()).astype(x.dtype)
    inside: tuple[Any, ...] = (*(slice(before, before + size) for size, (before, _) in spans), ...)
    result[inside] = x
    return result


@operator()
class PadFusion(Operator):
    """`paddings` is before, after for each axis in turn. The third input overrides `constant_value`."""

    padding_mode: PaddingMode = PaddingMode.CONSTANT
    constant_value: float = 0.0

    value_inputs = (1,)

    keeps_samples_apart = True

    def infer(self, x: Fact, paddings: Fact, value: Fact | None = None) -> Fact:
        require(int(paddings.size) == 2 * x.rank, f"paddings must have {2 * x.rank} entries, not {paddings.size}")
        spans = list(zip(x.shape, pairs(require_sizes(paddings.dims(), "paddings")), strict=True))
        if self.padding_mode != PaddingMode.CONSTANT:
            added = [before + after for dim, (before, after) in spans if dim == 0]
            require(not any(isinstance(size, int) and size for size in added), "an empty axis cannot be mirrored")
        elif value is not None:
            require_scalar(value, "the value")
            require((value.dtype == STRING) == (x.dtype == STRING), "strings and numbers cannot pad each other")
        return x.like(shape=tuple(before + dim + after for dim, (before, after) in spans))

    def run(self, x: Array, paddings: Array, value: Array | None = None) -> Array:
        pads = pairs(ints(paddings))
        if self.padding_mode == PaddingMode.CONSTANT:
            if value is None and self.constant_value and x.dtype != STRING:
                value = np.array(self.constant_value)
            return padded(x, pads, value)
        if not (x.size and x.ndim):
            return padded(x, pads)
        return np.pad(x, pads, "reflect" if self.padding_mode == PaddingMode.REFLECT else "symmetric")


@populates("v0", "Pad", PadFusion)
def _pad(source: Source) -> Recipe:
    return with_fields(source.build(PadFusion), source, source.table.paddings)
