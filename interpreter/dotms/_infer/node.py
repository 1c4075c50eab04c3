"""Infer one node, and run one node's NumPy kernel."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dotms._errors import Error, InvalidModelError, LimitError
from dotms._ir.dims import Undetermined
from dotms._ir.facts import SMALL, AnyFact, Fact, Opaque, fact_of
from dotms._ir.graph import Node
from dotms._ir.limits import MAX_RANK
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._ir.tracing import is_traced
from dotms._ir.values import Closure, TensorList, Value

_CHEAP_INPUT = 4096  # Elements. Inference runs a kernel only on inputs this small.
_CHEAP_SCRATCH = 2**20  # Bytes.
_LARGEST_EXTENT = 2**56  # Elements, ignoring zeros: NumPy cannot describe much more, even as an empty array.


def facts_of(tensors: Sequence[Tensor], known: Mapping[Tensor, AnyFact]) -> list[AnyFact]:
    return [known[tensor] if tensor.data is None else fact_of(tensor.data) for tensor in tensors]


def infer_node(node: Node, inputs: Sequence[AnyFact], *, follow_values: bool = True) -> tuple[AnyFact, ...]:
    """The facts of the node's outputs. An error names the node and its inputs."""
    try:
        outputs = _infer(node.op, inputs, len(node.outputs))
        return _with_values(node.op, inputs, outputs) if follow_values else outputs
    except Undetermined:
        return (Opaque(),) * len(node.outputs)
    except Error as error:
        raise node.blame(error, inputs) from error.__cause__


def run_node(node: Node, inputs: Sequence[Value]) -> tuple[Value, ...]:
    """Run the NumPy kernel on inputs that inference accepted."""
    try:
        return _as_values(node.op.run(*inputs))
    except Error as error:
        raise node.blame(error, map(fact_of, inputs)) from error.__cause__


def _as_values(result: Any) -> tuple[Value, ...]:
    if type(result) is np.ndarray:
        return (result,)
    return tuple(map(_as_value, result if type(result) is tuple else (result,)))


def _as_value(result: Any) -> Value:
    """NumPy returns a bare element where a rank-0 array is meant."""
    if isinstance(result, np.ndarray | TensorList | Closure):
        return result
    return np.asarray(result, None if isinstance(result, np.generic) else object)


def _infer(op: Operator, inputs: Sequence[AnyFact], output_count: int) -> tuple[AnyFact, ...]:
    if len(inputs) not in (arity := op.arity):
        raise InvalidModelError(f"it takes {_counts(arity)} inputs, but has {len(inputs)}")
    if not op.takes_any_value:
        for position, fact in enumerate(inputs):
            if type(fact) is Opaque:
                raise Undetermined
            if not isinstance(fact, Fact):
                raise InvalidModelError(f"input {position} must be a tensor")
    result = op.infer(*inputs)
    outputs: tuple[AnyFact, ...] = result if isinstance(result, tuple) else (result,)
    if len(outputs) != output_count:
        raise InvalidModelError(f"it makes {len(outputs)} outputs, but has {output_count}")
    for output in outputs:
        if isinstance(output, Fact):
            _check_extent(output)
    return outputs


def _counts(arity: range) -> str:
    if arity.stop == sys.maxsize:
        return f"{arity.start} or more"
    return str(arity.start) if len(arity) == 1 else f"{arity.start} to {arity[-1]}"


def _check_extent(output: Fact) -> None:
    if output.rank > MAX_RANK:
        raise LimitError(f"its output would have rank {output.rank}; the limit is {MAX_RANK}")
    sizes = [dim for dim in output.shape if isinstance(dim, int) and dim]
    if any(size < 0 for size in sizes):
        raise InvalidModelError(f"its output would be {output}, with a negative size")
    if math.prod(sizes) > _LARGEST_EXTENT:
        raise LimitError(f"its output would be {output}, which no memory can hold")


def _with_values(op: Operator, inputs: Sequence[Any], outputs: tuple[Any, ...]) -> tuple[AnyFact, ...]:
    """Add the values of small outputs, where the inputs' values or dimensions give them."""
    has_symbols = any(isinstance(fact, Fact) and fact.symbols is not None for fact in inputs)
    has_names = any(type(fact) is Fact and fact.symbols is not None for fact in inputs)  # Traced sizes are values.
    if not (has_names or all(isinstance(fact, Fact) and fact.has_value for fact in inputs)):
        return outputs
    if not (outputs and op.is_pure and all(_is_at_most(fact, SMALL) and fact.is_bare for fact in outputs)):
        return outputs
    if not all(_is_at_most(fact, _CHEAP_INPUT) for fact in inputs):
        return outputs
    if has_symbols:
        return _with_symbols(op, inputs, outputs) if all(fact.dtype.kind == "i" for fact in outputs) else outputs
    if op.scratch_bytes(*inputs) <= _CHEAP_SCRATCH:
        with np.errstate(all="ignore"):
            return tuple(map(fact_of, _as_values(op.run(*(fact.value for fact in inputs)))))
    return outputs


def _with_symbols(op: Operator, inputs: Sequence[Fact], outputs: tuple[Fact, ...]) -> tuple[Fact, ...]:
    try:
        result: Any = op.run_on_dims(*inputs)
    except Undetermined:
        return outputs
    if result is None:
        return outputs
    parts = result if type(result) is tuple else (result,)
    return tuple(Fact.of_dims(fact.dtype, np.asarray(part, object)) for fact, part in zip(outputs, parts, strict=True))


def _is_at_most(fact: AnyFact, elements: int) -> bool:
    if not isinstance(fact, Fact) or not fact.is_static or any(map(is_traced, fact.shape)):
        return False
    return math.prod(dim or 1 for dim in fact.sizes) <= elements
