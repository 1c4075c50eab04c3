"""The public description of tensors and of a model's inferred shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, overload

from dotms._ir.dims import display, unknown
from dotms._ir.dtypes import DType
from dotms._ir.facts import AnyFact, ClosureFact, Fact, ListFact, Opaque
from dotms._ir.quantization import Quantization
from dotms._ir.tensor import Layout, Tensor


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """The name and type of a tensor. For a list, `dtype` and `shape` are its elements'."""

    name: str
    dtype: DType | None
    """None if unknown."""
    shape: tuple[int | str | None, ...] | None
    """A dimension is a number, an expression such as `"2*length"`, or None if unknown. None for an unknown rank."""
    quantization: Quantization | None = None
    """Set if its integers stand for real numbers."""
    layout: Literal["NHWC", "NCHW"] | None = None
    """The file's label on a rank-4 tensor. It is only a label, and some converters set it carelessly."""
    kind: Literal["tensor", "list", "closure"] = "tensor"
    """A closure is a subgraph with its arguments, as loops and branches pass around."""
    length: int | str | None = None
    """Of a list, if known."""


@dataclass(frozen=True, slots=True)
class NodeShapes:
    """One node, with the inferred types of its inputs and outputs."""

    name: str
    op: str
    """The operator's name in the current schema."""
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    subgraph: int = 0
    """The index of the subgraph that holds it. Running starts in 0."""


@dataclass(frozen=True, slots=True)
class Shapes(Sequence[NodeShapes]):
    """The result of `Model.infer_shapes`: a sequence of the nodes, in running order."""

    nodes: tuple[NodeShapes, ...]
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]

    @overload
    def __getitem__(self, index: int) -> NodeShapes: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[NodeShapes]: ...
    def __getitem__(self, index: int | slice) -> NodeShapes | Sequence[NodeShapes]:
        return self.nodes[index]

    def __len__(self) -> int:
        return len(self.nodes)


_LAYOUT_NAMES: dict[int, Literal["NHWC", "NCHW"]] = {Layout.NHWC: "NHWC", Layout.NCHW: "NCHW"}


def describe(tensor: Tensor, fact: AnyFact) -> TensorInfo:
    match fact:
        case Fact():
            quantization = tensor.quantization.public() if tensor.quantization and fact.dtype.kind in "iu" else None
            layout = _LAYOUT_NAMES.get(tensor.layout) if fact.rank == 4 else None
            return TensorInfo(tensor.name, fact.dtype, tuple(map(display, fact.shape)), quantization, layout)
        case ListFact():
            shape = None if fact.element_shape is None else tuple(map(display, fact.element_shape))
            return TensorInfo(tensor.name, fact.dtype, shape, kind="list", length=display(fact.length))
        case ClosureFact():
            return TensorInfo(tensor.name, None, None, kind="closure")
        case _:
            return TensorInfo(tensor.name, tensor.dtype, None, kind="list" if tensor.is_list else "tensor")


def declared_fact(tensor: Tensor) -> AnyFact:
    if tensor.dtype is None or not tensor.dims:
        return Opaque()
    return Fact(tensor.dtype, tuple(size if size >= 0 else unknown() for size in tensor.dims))
