"""Shape, where shape arithmetic starts."""

import numpy as np

from dotms._dtypes import INT32, Array
from dotms._errors import LimitError
from dotms._facts import Fact
from dotms._ops.base import Operator
from dotms._ops.registry import operator


@operator(v0="Shape")
class Shape(Operator):
    """The input's dimensions as stored, in int32."""

    def infer(self, x: Fact) -> Fact:
        if any(isinstance(dim, int) and dim >= 2**31 for dim in x.shape):
            raise LimitError("a dimension is too large for int32")
        return Fact.of_dims(INT32, np.fromiter(x.shape, object, x.rank))

    def run(self, x: Array) -> Array:
        return np.array(x.shape, INT32)
