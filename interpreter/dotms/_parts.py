"""The public, read-only views of a model's nodes and tensors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Protocol

import numpy as np

from dotms._errors import InputError, UnsupportedError
from dotms._ir import graph as ir
from dotms._ir.dtypes import FLOAT32, Array, DType, dtype_name
from dotms._ir.facts import AnyFact, Fact, fact_of
from dotms._ir.quantization import Quantization
from dotms._ir.tensor import Tensor as Inner
from dotms._ir.weights import Weight
from dotms._prepare.precision.encodings import channel_axis, source_encoding
from dotms._prepare.precision.weights import dequantize, look_up_clusters
from dotms._shapes import TensorInfo, declared_fact, describe
from dotms._write.primitives import attributes_of, suggestion


class Owner(Protocol):
    """A model or a builder."""

    def _latest(self, tensor: Inner) -> Inner: ...
    def _fact(self, tensor: Inner) -> AnyFact | None: ...
    def _readers(self, tensor: Inner) -> list[ir.Node]: ...


class Tensor:
    """One tensor of a `Model` or a `Builder`."""

    __slots__ = ("_inner", "_owner")

    def __init__(self, inner: Inner, owner: Owner) -> None:
        self._inner, self._owner = inner, owner

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and other._inner is self._inner

    def __hash__(self) -> int:
        return hash(self._inner)

    def __repr__(self) -> str:
        sizes = "?" if self.shape is None else ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"<dotms.Tensor {self.name!r} {dtype_name(self.dtype)}[{sizes}]>"

    @property
    def name(self) -> str:
        """The file's; or its index there, if it has none."""
        return self._now.name

    @property
    def dtype(self) -> DType | None:
        """As stored or inferred; None if unknown. bfloat16 is float32, which holds it exactly."""
        return self._info().dtype

    @property
    def shape(self) -> tuple[int | str | None, ...] | None:
        """As stored or inferred, in the form of `TensorInfo.shape`."""
        return self._info().shape

    @property
    def quantization(self) -> Quantization | None:
        """Set if its integers stand for real numbers, by scales and zero points."""
        stored = self._now.quantization
        return stored.public() if stored and (self.dtype is None or self.dtype.kind in "iu") else None

    @property
    def is_constant(self) -> bool:
        """Whether it has a `value`. Asking does not unpack it."""
        return isinstance(self._now.data, np.ndarray | Weight)

    @property
    def value(self) -> Array | None:
        """A constant's elements as stored, but decompressed, and read-only. None for any other tensor."""
        return value if isinstance(value := self._now.value, np.ndarray) else None

    def dequantized(self) -> Array:
        """The real values of a constant, which the model computes with. One that is not quantized gives its value."""
        tensor, value = self._now, self.value
        if value is None:
            raise InputError(f"tensor {self.name!r} is not a constant; ask `Interpreter.run` for it with `outputs`")
        if tensor.is_opaque:
            raise UnsupportedError(f"tensor {self.name!r} has an unknown data type")
        if not tensor.quantization or value.dtype.kind not in "iu":
            return value.astype(FLOAT32) if value.dtype == np.float16 else value
        if len(tensor.quantization.clusters):
            real = look_up_clusters(tensor, tensor.quantization.clusters)
        else:
            kinds = {node.quant_type for node in self._owner._readers(self._inner)}
            is_corrected = kinds.isdisjoint((ir.QuantType.ALL, ir.QuantType.DYNAMIC))
            real = dequantize(
                tensor, source_encoding(tensor, value.dtype, channel_axis(tensor)), is_corrected=is_corrected
            )
        return np.asarray(real.value)

    @property
    def _now(self) -> Inner:
        return self._owner._latest(self._inner)

    def _info(self) -> TensorInfo:
        tensor = self._now
        if tensor.is_opaque:
            return TensorInfo(tensor.name, None, tensor.dims)
        fact = self._owner._fact(self._inner) if tensor.data is None else fact_of(tensor.data)
        return describe(tensor, fact if isinstance(fact, Fact) or (fact and tensor.is_list) else declared_fact(tensor))


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """One node, as the file has it. A v0 file's are given as the current schema would have them."""

    name: str
    op: str
    attributes: Mapping[str, Any]
    """By the schema's names in snake_case. Vectors are tuples, and a Custom node's `attr` maps names to bytes."""
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    subgraph: int
    """The index of the subgraph that holds it. Running starts in 0."""


class Tensors(Mapping[str, Tensor]):
    """By name. Files may repeat a name: the second tensor is then listed as `name#2`."""

    def __init__(self, graph: ir.Graph, owner: Owner) -> None:
        self._graph, self._views = graph, dict[str, Tensor]()
        repeats: dict[str, int] = {}
        for tensor in dict.fromkeys((*graph.inputs, *graph.outputs, *graph.tensors)):
            key = tensor.name
            while key in self._views:
                repeats[tensor.name] = repeats.get(tensor.name, 1) + 1
                key = f"{tensor.name}#{repeats[tensor.name]}"
            self._views[key] = Tensor(tensor, owner)

    def __getitem__(self, name: str) -> Tensor:
        return self._views[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._views)

    def __len__(self) -> int:
        return len(self._views)

    def find(self, given: "str | Tensor") -> Inner:
        """A node's name stands for its first output."""
        if isinstance(given, Tensor):
            if given not in self._views.values():
                raise InputError(f"tensor {given.name!r} belongs to another model")
            return given._inner
        if not isinstance(given, str):
            raise InputError(f"expected a tensor or its name, not {given!r}")
        if given in self._views:
            return self._views[given]._inner
        for node in self._graph.nodes:
            if node.name == given and node.outputs:
                return node.outputs[0]
        raise InputError(f"the model has no tensor or node {given!r}{suggestion(given, self._views)}")


def nodes_of(graph: ir.Graph, owner: Owner) -> tuple[Node, ...]:
    def views(tensors: tuple[Inner, ...]) -> tuple[Tensor, ...]:
        return tuple(Tensor(tensor, owner) for tensor in tensors)

    return tuple(
        Node(n.name, n.op.name, MappingProxyType(attributes_of(n.op)), views(n.inputs), views(n.outputs), index)
        for index, subgraph in enumerate(graph.subgraphs)
        for n in subgraph.nodes
    )
