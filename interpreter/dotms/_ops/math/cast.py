"""Cast, whose target type is the value of its second input."""

import numpy as np

from dotms._errors import UnsupportedError
from dotms._ir.dtypes import STRING, Array, dtype_name, dtype_of
from dotms._ir.facts import Fact
from dotms._ir.operator import Operator
from dotms._ops.math.pointwise import map_dims
from dotms._ops.registry import Recipe, Source, operator, populates


@operator()
class Cast(Operator):
    """Floats become integers by truncation toward zero, and anything but zero becomes true."""

    value_inputs = (1,)

    def infer(self, x: Fact, code: Fact) -> Fact:
        dtype = dtype_of(code.integer("the type code"))
        if (x.dtype == STRING) != (dtype == STRING):
            raise UnsupportedError(f"{dtype_name(x.dtype)} cannot be cast to {dtype_name(dtype)}")
        return x.like(dtype=dtype)

    def run(self, x: Array, code: Array) -> Array:
        return x.astype(dtype_of(int(code.item())), copy=False)

    def run_on_dims(self, *inputs: Fact) -> Array | None:
        dtype = self.infer(*inputs).dtype
        return map_dims(lambda dim: dim, dtype, inputs[0]) if dtype.itemsize >= 4 else None  # Else a size may wrap.

    def elementwise_inputs(self, count: int) -> int:
        return 1


@populates("v0", "Cast", Cast)
def _v0_cast(source: Source) -> Recipe:
    return Recipe(Cast(), [*source.inputs[:1], np.array([source.table.dst_t], np.int32)])


def float_where_declared(op: Operator, source: Source) -> Recipe:
    """Old releases gave truth values and indices as floats; the declared type of the first output tells."""
    dtype = source.outputs[0].dtype if source.outputs else None
    return Recipe(op, source.inputs, cast_to_declared=dtype is not None and dtype.kind == "f")
