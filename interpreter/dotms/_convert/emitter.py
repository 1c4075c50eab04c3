"""The graph under construction. Each node is inferred as it is added, and computed at once if it can be."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from dotms._errors import UnsupportedError
from dotms._infer.node import infer_node, run_node
from dotms._ir.dims import Shape
from dotms._ir.dtypes import BOOL, FLOAT32, INT32, Array, DType, code_of
from dotms._ir.facts import AnyFact, Fact, fact_of, ints
from dotms._ir.graph import Node, Subgraph
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor, constant
from dotms._ops.registry import OPERATORS
from dotms._simplify.folding import folded_bytes

Size: TypeAlias = "int | Value"
"""A size that is only known at run time is a vector of one int32. The two kinds mix in arithmetic."""

END = 2**31 - 1


def _binary(name: str, *, is_reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        operands = self, self.g.value(other, self.dtype)
        result: Value = getattr(self.g, name)(*(operands[::-1] if is_reflected else operands))
        return result

    return apply


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    """A tensor, with NumPy's arithmetic. Its methods add nodes in the forms that the official runtime gets right."""

    g: "Emitter"
    tensor: Tensor
    known: AnyFact

    __array_ufunc__ = None
    __add__ = __radd__ = _binary("AddFusion")
    __mul__ = __rmul__ = _binary("MulFusion")
    __sub__, __rsub__ = _binary("SubFusion"), _binary("SubFusion", is_reflected=True)
    __truediv__, __rtruediv__ = _binary("DivFusion"), _binary("DivFusion", is_reflected=True)
    __floordiv__, __mod__ = _binary("FloorDiv"), _binary("FloorMod")  # Of integers, only for those that are positive.
    __rfloordiv__ = _binary("FloorDiv", is_reflected=True)
    __lt__, __le__, __gt__, __ge__ = map(_binary, ("Less", "LessEqual", "Greater", "GreaterEqual"))
    __and__, __or__ = _binary("LogicalAnd"), _binary("LogicalOr")
    equals, at_least, at_most = map(_binary, ("Equal", "Maximum", "Minimum"))

    def __neg__(self) -> "Value":
        return self.g.add(OPERATORS["Neg"](), self)[0]

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no truth value")

    @property
    def fact(self) -> Fact:
        if not isinstance(self.known, Fact):
            raise UnsupportedError("the rank of an input is only known at run time")
        return self.known

    @property
    def dtype(self) -> DType:
        return self.fact.dtype

    @property
    def shape(self) -> Shape:
        return self.fact.shape

    @property
    def rank(self) -> int:
        return self.fact.rank

    @property
    def is_constant(self) -> bool:
        return self.tensor.is_constant

    @property
    def array(self) -> Array:
        if not isinstance(value := self.tensor.value, np.ndarray):
            raise UnsupportedError("an input that it needs to be a constant is computed")
        return value

    def axis(self, axis: int) -> int:
        if not -self.rank <= axis < self.rank:
            raise ValueError(f"axis {axis} is out of range for rank {self.rank}")
        return axis % self.rank

    def size(self, axis: int) -> Size:
        return size if isinstance(size := self.shape[axis], int) else self.g.Shape(self).take([self.axis(axis)])

    def sizes(self) -> list[Size]:
        return list(map(self.size, range(self.rank)))

    def length(self, axis: int = 0) -> int:
        if not isinstance(size := self.shape[axis], int):
            raise UnsupportedError(f"it needs a fixed size along axis {axis} of an input")
        return size

    def items(self) -> list[Size]:
        """The elements of a vector of integers."""
        flat = self.reshape(-1)
        parts = (flat.take([index]) for index in range(flat.length()))
        return [int(part.array.item()) if part.is_constant else part for part in parts]

    def cast(self, dtype: npt.DTypeLike) -> "Value":
        if isinstance(self.known, Fact) and self.dtype == dtype:
            return self
        made: Value = (
            self.g.NotEqual(self, self.g.value(0, self.dtype))
            if dtype == BOOL
            else self.g.Cast(self, [code_of(np.dtype(dtype))])
        )
        return made

    def reshape(self, *sizes: Size) -> "Value":
        made: Value = self if sizes == self.shape else self.g.Reshape(self, self.g.vector(*sizes))
        return made

    def transpose(self, *order: int) -> "Value":
        made: Value = self if order == tuple(range(self.rank)) else self.g.Transpose(self, order)
        return made

    def move_axis(self, source: int, target: int) -> "Value":
        order = [axis for axis in range(self.rank) if axis != self.axis(source)]
        order.insert(self.axis(target), self.axis(source))
        return self.transpose(*order)

    def unsqueeze(self, *axes: int) -> "Value":
        made: Value = self.g.Unsqueeze(self, axis=sorted(a % (self.rank + len(axes)) for a in axes)) if axes else self
        return made

    def squeeze(self, *axes: int) -> "Value":
        made: Value = self.g.Squeeze(self, axis=sorted(map(self.axis, axes))) if axes else self
        return made

    def along(self, axis: int, rank: int) -> "Value":
        """With trailing axes of 1, so that its first axis meets that axis of a tensor of that rank."""
        return self.unsqueeze(*range(self.rank, rank - axis))

    def expand(self, shape: "Value") -> "Value":
        made: Value = self.g.BroadcastTo(self if self.rank else self.reshape(1), shape) if shape.length() else self
        return made

    def take(self, indices: Any, axis: int = 0) -> "Value":
        made: Value = self.g.Gather(self, indices, [self.axis(axis)])
        return made

    def slice(self, axis: int, start: Size, stop: Size = END, step: int = 1) -> "Value":
        bounds = (self.g.vector(part) for part in (start, stop, self.axis(axis), step))
        made: Value = self.g.StridedSlice(self, *bounds)
        return made

    def split(self, axis: int, sizes: Sequence[int]) -> Sequence["Value"]:
        op = OPERATORS["Split"](output_num=len(sizes), size_splits=tuple(sizes), axis=self.axis(axis))
        return self.g.add(op, self, outputs=len(sizes)) if len(sizes) > 1 else [self]

    def flip(self, *axes: int) -> "Value":
        made: Value = self.g.ReverseV2(self, axis=sorted(map(self.axis, axes)))
        return made

    def pad(self, amounts: Sequence[tuple[Size, Size]], value: Any = 0.0, mode: str = "CONSTANT") -> "Value":
        """The amounts are for the last axes."""
        flat = [0, 0] * (self.rank - len(amounts)) + list(itertools.chain(*amounts))
        if all(isinstance(amount, int) and not amount for amount in flat):
            return self
        vector = self.g.vector(*flat).reshape(self.rank, 2)
        made: Value = self.g.PadFusion(self, vector, self.g.value(value, self.dtype).reshape(1), padding_mode=mode)
        return made

    def reduce(self, mode: str, *axes: int, keeps: bool = True) -> "Value":
        if not axes:
            return self
        made: Value = self.g.ReduceFusion(self, sorted(map(self.axis, axes)), mode=f"Reduce{mode}", keep_dims=keeps)
        return made

    def through(self, activation: str, **settings: Any) -> "Value":
        made: Value = self.g.Activation(self, activation_type=activation, **settings)
        return made

    def clip(self, low: Any, high: Any) -> "Value":
        return self.at_least(low).at_most(high)


@dataclass(slots=True, eq=False)
class Function:
    """A subgraph. It may read any tensor that was computed before it runs; those become parameters later."""

    name: str
    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    def finished(self, results: Sequence[Tensor]) -> Subgraph:
        return Subgraph(self.name, tuple(value.tensor for value in self.inputs), tuple(results), tuple(self.nodes))


class Emitter:
    """Each operator of the schema is a method, as on a `Builder`."""

    def __init__(self) -> None:
        self.functions = [Function("main")]
        self.current = self.functions[0]
        self.name = ""  # Of the source's node. The nodes that stand for it share it until the end.
        self.loop_depth = 0

    @contextmanager
    def in_loop(self) -> Iterator[None]:
        self.loop_depth += 1
        try:
            yield
        finally:
            self.loop_depth -= 1

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in OPERATORS:
            raise AttributeError(name)
        return functools.partial(self._named, OPERATORS[name])

    def _named(self, kind: type[Operator], *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        types = {each.name: each.type for each in dataclasses.fields(kind)}
        fields = {name: _as_field(value, types[name]) for name, value in attributes.items()}
        made = self.add(kind(**fields), *inputs, outputs=outputs)
        return made[0] if outputs == 1 else made

    def add(self, op: Operator, *inputs: Any, outputs: int = 1) -> tuple[Value, ...]:
        if "output_count" in vars(op):
            op = dataclasses.replace(op, output_count=outputs)  # type: ignore[call-arg]
        values = list(map(self.value, inputs))
        tensors = tuple(Tensor(self.name, FLOAT32) for _ in range(outputs))
        node = Node(self.name, op, tuple(value.tensor for value in values), tensors)
        facts = infer_node(node, [value.known for value in values])
        if all(isinstance(fact, Fact) and fact.value is not None for fact in facts):
            return tuple(self.value(fact.value) for fact in facts if isinstance(fact, Fact))
        if op.is_pure and all(value.is_constant for value in values):
            given = [value.known for value in values]
            if all(isinstance(fact, Fact) for fact in (*given, *facts)) and folded_bytes(op, given, facts) is not None:
                with np.errstate(all="ignore"):
                    return tuple(map(self.value, run_node(node, [value.array for value in values])))
        self.current.nodes.append(node)
        return tuple(Value(self, tensor, fact) for tensor, fact in zip(tensors, facts, strict=True))

    def value(self, given: Any, dtype: npt.DTypeLike | None = None, name: str = "") -> Value:
        """Anything else becomes a constant: of `dtype`, or else int32 and float32 for Python's numbers."""
        if isinstance(given, Value):
            return given
        array = np.asarray(given)
        if dtype is None and not isinstance(given, np.ndarray | np.generic):
            dtype = FLOAT32 if array.dtype.kind == "f" and array.size else BOOL if array.dtype == BOOL else INT32
        with np.errstate(all="ignore"):
            tensor = constant(name or f"{self.name}/constant", array if dtype is None else array.astype(dtype))
        return Value(self, tensor, fact_of(np.asarray(tensor.value)))

    def variable(self, name: str, fact: AnyFact) -> Value:
        return Value(self, Tensor(name, FLOAT32), fact)

    def ints(self, given: "Value | Sequence[int]") -> tuple[int, ...]:
        """Later opsets made inputs of many attributes."""
        return ints(given.array) if isinstance(given, Value) else tuple(given)

    def vector(self, *sizes: Size) -> Value:
        if not any(isinstance(size, Value) for size in sizes):
            return self.value(sizes, INT32)
        return self.concat([self.value(size, INT32).reshape(1) for size in sizes], 0)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        made: Value = self.Concat(*parts, axis=parts[0].axis(axis)) if len(parts) > 1 else parts[0]
        return made

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        return self.concat([part.unsqueeze(axis) for part in parts], axis)

    def range(self, stop: Size, start: Size = 0, step: int = 1) -> Value:
        made: Value = self.Range(*(self.value(bound).reshape() for bound in (start, stop, step)))
        return made

    def full(self, sizes: Sequence[Size], value: float, dtype: DType) -> Value:
        return self.value(value, dtype).expand(self.vector(*sizes))

    def where(self, condition: Value, a: Any, b: Any) -> Value:
        """The official kernel takes only operands of the result's size, or choices of one element."""
        dtype = next((side.dtype for side in (a, b) if isinstance(side, Value)), None)
        given = [condition, self.value(a, dtype), self.value(b, dtype)]
        operands = list(given)
        for (index, _), other in itertools.product(enumerate(given), given):
            if (not index or operands[index].fact.size != 1) and _is_stretched(operands[index].shape, other.shape):
                operands[index] = operands[index].expand(self.Shape(other))
        made: Value = self.Where(*operands)
        return made


def _is_stretched(shape: Shape, other: Shape) -> bool:
    pairs = itertools.zip_longest(shape[::-1], other[::-1], fillvalue=1)
    return len(shape) < len(other) or any(own == 1 != theirs for own, theirs in pairs)


def _as_field(value: Any, kind: Any) -> Any:
    if isinstance(kind, type) and issubclass(kind, IntEnum):
        return kind[value]
    return bool(value) if kind is bool else tuple(value) if isinstance(value, list) else value


def product(sizes: Sequence[Size]) -> Size:
    return functools.reduce(lambda a, b: a * b, sizes) if sizes else 1


def larger(a: Size, b: int) -> Size:
    return a.at_least(b) if isinstance(a, Value) else max(a, b)
