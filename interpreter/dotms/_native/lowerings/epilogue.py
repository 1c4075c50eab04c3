"""What a kernel does to its sums before it stores them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from dotms._ir.dtypes import FLOAT32
from dotms._ir.operator import Operator
from dotms._native.assembler import Assembler
from dotms._native.lowerings.registry import lower, lowers
from dotms._native.views import View
from dotms._ops.fused import Fused
from dotms._ops.math.activation import Activation
from dotms._ops.math.activation_type import ActivationType, fused_bounds


class Epilogue(NamedTuple):
    """As in steps.def."""

    bias: View | None = None
    residual: View | None = None
    scales: View | None = None
    slopes: View | None = None
    function: str = "IDENTITY"
    alpha: float = 0.0
    zero_point: float = 0.0
    low: float = -math.inf
    high: float = math.inf

    def fields(self) -> dict[str, Any]:
        return self._asdict()

    def after(self, asm: Assembler, bias: View | None, activation: ActivationType) -> "Epilogue":
        """With an operator's own bias and fused activation, which the simplifier never mixes with another."""
        low, high = fused_bounds(activation)
        return self._replace(bias=bias and asm.dense(bias), low=max(low, self.low), high=min(high, self.high))


PLAIN = Epilogue()

_FUNCTIONS = {
    ActivationType.NO_ACTIVATION: "IDENTITY",
    ActivationType.LINEAR: "IDENTITY",
    **{ActivationType[name]: name for name in ("LEAKY_RELU", "ELU", "SIGMOID", "TANH", "SWISH", "HSIGMOID", "HSWISH")},
    ActivationType.GELU: "GELU",
}


def epilogue_of(activation: Activation) -> Epilogue | None:
    if bounds := activation.bounds:
        return Epilogue(low=bounds[0], high=bounds[1])
    if (function := _FUNCTIONS.get(activation.activation_type)) is None:
        return None
    is_approximate = function == "GELU" and activation.approximate
    return Epilogue(function="GELU_TANH" if is_approximate else function, alpha=activation.alpha)


def all_floats(*views: View | None) -> bool:
    return all(view is None or view.dtype == FLOAT32 for view in views)


@lowers(Fused, dtypes=[FLOAT32])
def _fused(asm: Assembler, op: Fused, *inputs: View) -> View | Sequence[View] | None:
    """The inner operator's lowering checks that the residual has the shape of its own result."""
    parts = unfused(asm, op, inputs)
    return parts and lower(asm, parts[0], parts[1], epilogue=parts[2])


def unfused(asm: Assembler, op: Operator, inputs: Sequence[View]) -> tuple[Operator, Sequence[View], Epilogue] | None:
    """The product itself, its own inputs and its epilogue."""
    if not isinstance(op, Fused):
        return op, inputs, PLAIN
    count = op.own_input_count(len(inputs))
    if (epilogue := epilogue_of(op.activation) if op.activation else PLAIN) is None:
        return None
    if op.has_residual:
        epilogue = epilogue._replace(residual=asm.dense(inputs[count]))
    if op.has_slopes:
        epilogue = epilogue._replace(function="PRELU", slopes=asm.dense(inputs[-1]))
    return op.op, inputs[:count], epilogue


def suits(epilogue: Epilogue, shape: tuple[int, ...]) -> bool:
    """Whether the residual can be added without broadcasting."""
    return epilogue.residual is None or epilogue.residual.shape == shape
