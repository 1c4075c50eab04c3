"""Decide how each node treats quantized tensors.

Constants that meet float activations are dequantized, once. Nodes on int8 or uint8 are wrapped in `Quantized`.
The dtypes declared for computed tensors are only hints, so what a tensor's writer makes counts first.
"""

from dataclasses import replace
from typing import NamedTuple

from dotms._errors import Error
from dotms._ir.dtypes import INT8, INT32, UINT8, DType, dtype_of
from dotms._ir.graph import Graph, Node, QuantType, Subgraph
from dotms._ir.operator import Rearrangement
from dotms._ir.quantization import Encoding
from dotms._ir.tensor import Tensor
from dotms._ops.array.gather import Gather
from dotms._ops.control.lists import ListOperator
from dotms._ops.control.select import Select
from dotms._ops.detection.boxes import DetectionPostProcess
from dotms._ops.dynamic_quant import DynamicDequantize, DynamicQuant
from dotms._ops.math.cast import Cast
from dotms._ops.nn.convolution import Conv2DFusion, Conv2dTransposeFusion
from dotms._ops.nn.linear import FullConnection, MatMulFusion
from dotms._ops.nn.normalization import LayerNormFusion, ScaleFusion
from dotms._ops.quantized import QuantDTypeCast, Quantized
from dotms._ops.special import Unsupported
from dotms._prepare.precision.encodings import (
    bias_encoding,
    channel_axis,
    conversion,
    record_count,
    require_one_to_one,
    source_encoding,
    target_encoding,
)
from dotms._prepare.precision.weights import dequantize, look_up_clusters

_BYTES = (INT8, UINT8)
_TAKE_A_BIAS = (Conv2DFusion, Conv2dTransposeFusion, FullConnection, MatMulFusion, LayerNormFusion, ScaleFusion)
_REAL_RESULTS = (QuantType.WEIGHT, QuantType.DYNAMIC)


class _Content(NamedTuple):
    """What a tensor holds."""

    dtype: DType | None  # Of its integers; None for anything else.
    described_by: Tensor  # The tensor whose records apply, if it has any.
    is_doubtful: bool = False  # Declared as something else, yet its writer may pass int8 on.

    @property
    def is_quantized(self) -> bool:
        return self.dtype is not None and record_count(self.described_by) > 0


def resolve_quantization(graph: Graph) -> Graph:
    has_records = any(tensor.quantization for node in graph.nodes for tensor in node.inputs)
    if not has_records and not any(isinstance(node.op, QuantDTypeCast | DynamicQuant) for node in graph.nodes):
        return graph
    resolver = _Resolver(graph)
    return replace(graph, subgraphs=tuple(map(resolver.subgraph, graph.subgraphs)))


class _Resolver:
    def __init__(self, graph: Graph) -> None:
        self._outputs = set(graph.outputs)
        self._contents: dict[Tensor, _Content] = {}
        self._floats: dict[Tensor, Tensor] = {}  # Dequantized constants.
        self._dynamic: dict[Tensor, Tensor] = {}  # The real values of DynamicQuant outputs, in this subgraph.
        self._has_bytes = any(tensor.dtype in _BYTES for tensor in graph.inputs) or any(
            isinstance(node.op, QuantDTypeCast) or any(tensor.dtype in _BYTES for tensor in node.outputs)
            for node in graph.nodes
        )
        for subgraph in graph.subgraphs[1:]:
            self._pass_on(subgraph.inputs, may_be_bytes=self._has_bytes)

    def subgraph(self, subgraph: Subgraph) -> Subgraph:
        self._dynamic = {}
        nodes: list[Node] = []
        for node in subgraph.nodes:
            try:
                nodes += self._resolve(replace(node, inputs=tuple(map(self._readable, node.inputs))))
            except Error as error:
                raise node.blame(error) from None
        outputs = (
            tensor if tensor in self._outputs else self._dynamic.get(tensor, tensor) for tensor in subgraph.outputs
        )
        return replace(subgraph, nodes=tuple(nodes), outputs=tuple(outputs))

    def _readable(self, tensor: Tensor) -> Tensor:
        """Clusters and dynamic records mean nothing to any operator, so those tensors are read as floats."""
        if not (tensor.quantization and len(clusters := tensor.quantization.clusters)):
            return self._dynamic.get(tensor, tensor)
        if tensor not in self._floats:
            self._floats[tensor] = look_up_clusters(tensor, clusters)
        return self._floats[tensor]

    def _content(self, tensor: Tensor) -> _Content:
        is_integer = tensor.dtype is not None and tensor.dtype.kind in "iu"
        return self._contents.get(tensor) or _Content(tensor.dtype if is_integer else None, tensor)

    def _resolve(self, node: Node) -> list[Node]:
        if isinstance(node.op, Unsupported):
            return [node]
        if isinstance(node.op, DynamicQuant):
            return self._resolve_dynamic(node)
        if isinstance(node.op, QuantDTypeCast):
            return [self._resolve_cast(node, node.op)]
        quantized = {i: self._content(node.inputs[i]) for i in _data_positions(node) if self._is_quantized(node, i)}
        only_constants = all(node.inputs[position].is_constant for position in quantized)
        if quantized and only_constants and self._is_weight_only(node):
            inputs = (self._as_float(node, i) if i in quantized else tensor for i, tensor in enumerate(node.inputs))
            node = replace(node, inputs=tuple(inputs))
        elif quantized and not _passes_integers_on(node):
            return [self._resolve_integer(node, quantized)]
        reads_bytes = any(self._content(tensor).dtype in _BYTES for tensor in node.inputs)
        self._pass_on(node.outputs, may_be_bytes=reads_bytes or (self._has_bytes and _passes_integers_on(node)))
        return [node]

    def _is_quantized(self, node: Node, position: int) -> bool:
        """Shapes, axes and computed indices are integers in their own right, even if a file gives them records."""
        tensor = node.inputs[position]
        content = self._content(tensor)
        if content.dtype is None or not content.is_quantized:
            return False
        is_weight = content.dtype == INT32 and tensor.is_constant and position not in node.op.value_inputs
        return is_weight or content.dtype.itemsize <= 2

    def _is_weight_only(self, node: Node) -> bool:
        """For a node whose quantized inputs are all constants. Old files leave such nodes unmarked."""
        if node.quant_type in _REAL_RESULTS:
            return True
        if _passes_integers_on(node):
            return False
        activations = [node.inputs[i] for i in _data_positions(node) if not node.inputs[i].is_constant]
        reads_floats = any(map(_is_declared_float, activations))
        return reads_floats or not any(tensor.dtype in _BYTES for tensor in node.outputs)

    def _as_float(self, node: Node, position: int) -> Tensor:
        tensor = node.inputs[position]
        if tensor not in self._floats:
            encoding = self._encoding(tensor)
            self._floats[tensor] = dequantize(tensor, encoding, is_corrected=node.quant_type is not QuantType.DYNAMIC)
        return self._floats[tensor]

    def _encoding(self, tensor: Tensor) -> Encoding:
        dtype, described_by, _ = self._content(tensor)
        assert dtype is not None
        return source_encoding(described_by, dtype, channel_axis(described_by))

    def _resolve_integer(self, node: Node, quantized: dict[int, _Content]) -> Node:
        inputs = self._input_encodings(node, quantized)
        first = next(iter(quantized.values()))
        contents = [self._result(node, tensor, first) for tensor in node.outputs]
        self._contents.update(zip(node.outputs, contents, strict=True))
        outputs = tuple(
            target_encoding(content.described_by, content.dtype) if content.dtype and content.is_quantized else None
            for content in contents
        )
        if not first.is_doubtful and _only_moves(node):
            encodings = {*(inputs[position] for position in _data_positions(node)), *outputs}
            if len(encodings) == 1:
                return node
        return replace(node, op=Quantized(node.op, inputs, outputs))

    def _input_encodings(self, node: Node, quantized: dict[int, _Content]) -> tuple[Encoding | None, ...]:
        takes_bias = isinstance(node.op, _TAKE_A_BIAS) and {0, 1} <= quantized.keys() and len(node.inputs) > 2
        has_bias = takes_bias and node.inputs[2].dtype == INT32
        found = {i: self._encoding(node.inputs[i]) for i in quantized if not (has_bias and i == 2)}
        if has_bias:
            found[2] = bias_encoding(INT32, found[0], found[1])
        return tuple(map(found.get, range(len(node.inputs))))

    def _result(self, node: Node, tensor: Tensor, first: _Content) -> _Content:
        """An output of a node on integers, whose first quantized input holds `first`."""
        is_real = node.quant_type in _REAL_RESULTS or isinstance(node.op, DetectionPostProcess)
        follows_input = first.dtype in _BYTES and not first.is_doubtful and not is_real
        if record_count(tensor) and tensor.dtype in _BYTES and not is_real:
            return _Content(tensor.dtype, tensor)
        if record_count(tensor) and _is_declared_float(tensor) and follows_input:
            return _Content(first.dtype, tensor)
        if isinstance(node.op, Rearrangement) and follows_input and record_count(first.described_by) == 1:
            return _Content(first.dtype, tensor) if record_count(tensor) else first
        return _Content(None, tensor)

    def _pass_on(self, tensors: tuple[Tensor, ...], *, may_be_bytes: bool) -> None:
        """These may hold int8, whatever they declare: their readers dequantize that, and take floats as they are."""
        for tensor in tensors:
            if may_be_bytes and tensor.dtype not in _BYTES and (_is_declared_float(tensor) or record_count(tensor)):
                self._contents[tensor] = _Content(INT8, tensor, is_doubtful=True)

    def _resolve_cast(self, node: Node, cast: QuantDTypeCast) -> Node:
        require_one_to_one(node)
        source, target = self._content(node.inputs[0]), dtype_of(cast.dst_t)
        takes_floats = source.is_doubtful and target in _BYTES and (target == UINT8 or not source.is_quantized)
        op = conversion(node, cast, None if takes_floats else source.dtype, source.described_by)
        self._contents[node.outputs[0]] = _Content(target if target in _BYTES else None, node.outputs[0])
        return replace(node, op=op)

    def _resolve_dynamic(self, node: Node) -> list[Node]:
        require_one_to_one(node)
        (output,) = node.outputs
        scale, zero_point, real = (Tensor(f"{output.name}/{part}") for part in ("scale", "zero_point", "real"))
        self._dynamic[output] = real
        parts = (output, scale, zero_point)
        return [replace(node, outputs=parts), Node(f"{node.name}/dequantize", DynamicDequantize(), parts, (real,))]


def _data_positions(node: Node) -> range:
    positions = range(len(node.inputs))
    return positions[node.op.data_inputs] if isinstance(node.op, Rearrangement) else positions


def _is_declared_float(tensor: Tensor) -> bool:
    return tensor.dtype is None or tensor.dtype.kind == "f"


def _only_moves(node: Node) -> bool:
    """Gather also makes up zeros, for indices out of range, and those must be real zeros."""
    return isinstance(node.op, Rearrangement) and not isinstance(node.op, Gather)


def _passes_integers_on(node: Node) -> bool:
    """Calls and lists carry a tensor as it is, and Cast converts the integers themselves."""
    return isinstance(node.op, Cast | ListOperator) or (node.op.takes_any_value and not isinstance(node.op, Select))
