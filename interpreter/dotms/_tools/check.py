"""Find where a run first makes NaN or infinity, and which values float16 could not hold."""

import contextlib
from dataclasses import dataclass

import numpy as np

from dotms._interpreter import Interpreter, runner_of
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ir.values import Value
from dotms._runtime.inputs import Inputs
from dotms._tools.observing import input_arrays, observe_all

_LARGEST_FLOAT16 = 65504.0


@dataclass(frozen=True, slots=True)
class TensorValues:
    """What a float tensor held."""

    name: str
    node: str | None
    """None, like `op`, for an input or a constant."""
    op: str | None
    size: int
    minimum: float | None
    """Of the finite values, like `maximum`; None if there are none."""
    maximum: float | None
    nans: int
    infinities: int
    beyond_float16: int
    """How many finite values have a magnitude above 65504."""


@dataclass(frozen=True, slots=True)
class Findings:
    """The result of `dotms.check`."""

    first_non_finite: TensorValues | None
    """The tensor at which the run was stopped."""
    operands: tuple[TensorValues, ...]
    """The float inputs of that tensor's node."""
    beyond_float16: tuple[TensorValues, ...]
    """In running order, constants included. A tensor in a loop is given as on the trip with its largest value."""


def check(interpreter: Interpreter, inputs: Inputs, *, quantize: bool = False) -> Findings:
    """Run until an input or a node's result has NaN or infinity. `quantize` takes floats for quantized inputs.

    Minus infinity that comes from an input or a constant, as in an attention mask, is taken to be meant.
    """
    checker = _Checker(runner_of(interpreter).graph.inputs)
    with contextlib.suppress(_Stop):
        observe_all(interpreter, input_arrays(interpreter, inputs, quantize=quantize), checker.observe)
    return Findings(checker.culprit, checker.operands, tuple(checker.large.values()))


class _Stop(Exception):
    """Ends the run from inside its observer."""


class _Checker:
    def __init__(self, inputs: tuple[Tensor, ...]) -> None:
        self.culprit: TensorValues | None = None
        self.operands: tuple[TensorValues, ...] = ()
        self.large: dict[Tensor, TensorValues] = {}
        self._inputs = inputs
        self._latest: dict[Tensor, TensorValues] = {}

    def observe(self, tensor: Tensor, node: Node | None, value: Value) -> None:
        is_passed_on = node is None and tensor not in self._inputs
        for operand in node.inputs if node else ():
            if operand.value is not None and operand not in self._latest:
                self._record(operand, None, operand.value)
        values = self._record(tensor, node, value, reported=not is_passed_on)
        if values is None or is_passed_on or not (values.nans or values.infinities):
            return
        operands = tuple(self._latest[t] for t in (node.inputs if node else ()) if t in self._latest)
        assert isinstance(value, np.ndarray)
        is_given = node is None or node.op.name == "ConstantOfShape" or any(operand.infinities for operand in operands)
        if not (is_given and value.max() < np.inf):  # The maximum of NaN is NaN.
            self.culprit, self.operands = values, operands
            raise _Stop

    def _record(self, tensor: Tensor, node: Node | None, value: Value, *, reported: bool = True) -> TensorValues | None:
        if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
            return None
        is_finite = np.isfinite(value)
        finite = value if is_finite.all() else value[is_finite]
        nans = int(np.isnan(value).sum())
        values = self._latest[tensor] = TensorValues(
            name=tensor.name,
            node=node.name if node else None,
            op=node.op.name if node else None,
            size=value.size,
            minimum=float(finite.min()) if finite.size else None,
            maximum=float(finite.max()) if finite.size else None,
            nans=nans,
            infinities=value.size - finite.size - nans,
            beyond_float16=int((np.abs(finite) > _LARGEST_FLOAT16).sum()),
        )
        if reported and values.beyond_float16:
            self.large[tensor] = max(self.large.get(tensor, values), values, key=_magnitude)
        return values


def _magnitude(values: TensorValues) -> float:
    return max(-(values.minimum or 0), values.maximum or 0)
