"""OneHot, in its TensorFlow and ONNX forms."""

import numpy as np

from dotms._ir.dims import differ, is_negative
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Operator
from dotms._ops.registry import operator
from dotms._ops.rules import NUMBERS, normalize_axis, require, require_kind, same_dtype


@operator(v0="OneHot")
class OneHot(Operator):
    """Add an axis of length `depth` that holds `on` at each index and `off` elsewhere.

    The inputs after `depth` are either `on, off` or one pair `[off, on]`.
    """

    axis: int = 0

    value_inputs = (1,)

    def infer(self, indices: Fact, depth: Fact, values: Fact, off: Fact | None = None) -> Fact:
        require_kind(indices, NUMBERS, "the indices")
        if off is None:
            require(not differ(values.size, 2), "with three inputs, the last must hold [off, on]")
        else:
            require(not differ(values.size, 1) and not differ(off.size, 1), "on and off must be scalars")
        axis = normalize_axis(self.axis, indices.rank + 1)
        size = depth.dim("depth")
        require(not is_negative(size), f"depth must not be negative, but is {size}")
        return Fact(same_dtype(values, off), (*indices.shape[:axis], size, *indices.shape[axis:]))

    def run(self, indices: Array, depth: Array, values: Array, off: Array | None = None) -> Array:
        (size,) = ints(depth)
        indices = indices.astype(np.int64)
        if off is None:  # Only this form counts negative indices from the end.
            off, values = np.split(values.ravel(), 2)
            indices = np.where(indices < 0, indices + size, indices)
        hot = indices[..., np.newaxis] == np.arange(size if indices.size else 0)
        chosen = np.where(hot.reshape(*indices.shape, size), values.reshape(()), off.reshape(()))
        return np.moveaxis(chosen, -1, self.axis)
