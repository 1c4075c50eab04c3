"""Select, over whole values or element by element."""

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dims import Undetermined, differ
from dotms._ir.dtypes import Array
from dotms._ir.facts import AnyFact, Fact, Opaque
from dotms._ir.join import join
from dotms._ir.operator import Operator
from dotms._ir.values import Value
from dotms._ops.control.calls import known_scalar
from dotms._ops.registry import operator
from dotms._ops.rules import require, require_kind, same_dtype, same_shape


@operator(v0="Select")
class Select(Operator):
    """The inputs are a condition, `n` values for true and `n` for false.

    A one-element condition passes one side through, whatever its kinds and shapes. Any other chooses element-wise.
    """

    takes_any_value = True

    def infer(self, condition: AnyFact, *values: AnyFact) -> tuple[AnyFact, ...]:
        count, odd = divmod(len(values), 2)
        require(count and not odd, "it takes a condition, then as many values for true as for false")
        if isinstance(condition, Fact) and any(differ(dim, 1) for dim in condition.shape):
            return (_infer_elementwise(condition, *values),)
        chosen = known_scalar(condition, "b", "the condition")
        if chosen is None:  # This also covers a condition of unknown size that turns out to be element-wise.
            return tuple(map(join, values[:count], values[count:]))
        return values[:count] if chosen else values[count:]

    def run(self, condition: Array, *values: Value) -> tuple[Value, ...]:
        count = len(values) // 2
        if condition.size == 1:
            return values[:count] if condition.item() else values[count:]
        return (np.where(condition, *map(np.asarray, values)),)


def _infer_elementwise(condition: Fact, *sides: AnyFact) -> Fact:
    require_kind(condition, "b", "the condition")
    if any(isinstance(side, Opaque) for side in sides):
        raise Undetermined
    match sides:
        case Fact() as a, Fact() as b:
            return Fact(same_dtype(a, b), same_shape(same_shape(condition.shape, a.shape), b.shape))
    raise InvalidModelError("a condition of several elements can only choose between two tensors")
