"""Decide how each node treats quantized tensors.

Constants that meet float activations are dequantized, once. Nodes on int8 or uint8 are wrapped in `Quantized`.
The dtypes declared for computed tensors are only hints, so what a tensor's writer makes counts first.
"""

from dataclasses import replace
from typing import NamedTuple

from dotms._dtypes import INT8, INT32, UINT8, DType, dtype_of
from dotms._encoding import Encoding
from dotms._errors import Error
from dotms._graph import Graph, Node, QuantType, Subgraph
from dotms._ops.base import Rearrangement
from dotms._ops.dynamic_quant import DynamicDequantize, DynamicQuant
from dotms._ops.quantized import QuantDTypeCast, Quantized
from dotms._prepare.channels import channel_axis
from dotms._prepare.conversions import conversion, require_one_to_one
from dotms._prepare.encodings import bias_encoding, record_count, source_encoding, target_encoding
from dotms._prepare.weights import dequantize, look_up_clusters
from dotms._tensor import Tensor

_BYTES = (INT8, UINT8)
_TAKE_A_BIAS = frozenset(
    {"Conv2DFusion", "Conv2dTransposeFusion", "FullConnection", "MatMulFusion", "LayerNormFusion", "ScaleFusion"}
)
_MAKE_UP_ZEROS = frozenset({"Gather", "PadFusion", "SpaceToBatch", "SpaceToBatchND", "Tril", "Triu"})
"""Rearrangements that can put in zeros of their own, which must be real zeros."""


class _Content(NamedTuple):
    """What a tensor holds."""

    dtype: DType | None  # Of its integers; None for anything else.
    described_by: Tensor  # The tensor whose records apply, if it has any.
    is_doubtful: bool = False  # Declared as float, yet its writer may pass integers on.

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
        self._origin, self._outputs = graph.origin, set(graph.outputs)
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
        if isinstance(node.op, DynamicQuant):
            return self._resolve_dynamic(node)
        if isinstance(node.op, QuantDTypeCast):
            return [self._resolve_cast(node, node.op)]
        quantized = {i: self._content(node.inputs[i]) for i in _data_positions(node) if self._is_quantized(node, i)}
        only_constants = all(node.inputs[position].value is not None for position in quantized)
        if quantized and only_constants and self._is_weight_only(node):
            node = replace(
                node, inputs=tuple(self._as_float(node, i) if i in quantized else t for i, t in enumerate(node.inputs))
            )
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
        is_weight = content.dtype == INT32 and tensor.value is not None and position not in node.op.value_inputs
        return is_weight or content.dtype.itemsize <= 2

    def _is_weight_only(self, node: Node) -> bool:
        """For a node whose quantized inputs are all constants."""
        if node.quant_type in (QuantType.WEIGHT, QuantType.DYNAMIC):
            return True
        # Old files leave such nodes unmarked: they are those that make no quantized output.
        return not _passes_integers_on(node) and not any(t.dtype in _BYTES for t in node.outputs)

    def _as_float(self, node: Node, position: int) -> Tensor:
        tensor = node.inputs[position]
        if tensor not in self._floats:
            encoding = self._encoding(node, position, is_weight_only=True)
            self._floats[tensor] = dequantize(tensor, encoding, is_corrected=node.quant_type is not QuantType.DYNAMIC)
        return self._floats[tensor]

    def _encoding(self, node: Node, position: int, *, is_weight_only: bool) -> Encoding:
        dtype, described_by, _ = self._content(node.inputs[position])
        assert dtype is not None
        is_per_channel = record_count(described_by) > 1
        axis = channel_axis(node, position, self._origin, is_weight_only=is_weight_only) if is_per_channel else 0
        return source_encoding(described_by, dtype, axis)

    def _resolve_integer(self, node: Node, quantized: dict[int, _Content]) -> Node:
        has_bias = node.op.name in _TAKE_A_BIAS and {0, 1} <= quantized.keys() and len(node.inputs) > 2
        has_bias = has_bias and self._content(node.inputs[2]).dtype == INT32
        inputs = {i: self._encoding(node, i, is_weight_only=False) for i in quantized if not (has_bias and i == 2)}
        if has_bias:
            inputs[2] = bias_encoding(INT32, inputs[0], inputs[1])
        first = next(iter(quantized.values()))
        moves_integers = (
            isinstance(node.op, Rearrangement)
            and node.op.name not in _MAKE_UP_ZEROS
            and len(inputs) == len(_data_positions(node))
            and len(set(inputs.values())) == 1
            and record_count(first.described_by) == 1
        )
        contents = [self._result(node, tensor, first) for tensor in node.outputs]
        outputs = tuple(
            target_encoding(c.described_by, c.dtype) if c.dtype and c.is_quantized else None for c in contents
        )
        self._contents.update(zip(node.outputs, contents, strict=True))
        if moves_integers and not first.is_doubtful and set(outputs) == set(inputs.values()):
            return node
        return replace(node, op=Quantized(node.op, tuple(map(inputs.get, range(len(node.inputs)))), outputs))

    def _result(self, node: Node, tensor: Tensor, first: _Content) -> _Content:
        """An output of a node on integers, whose first quantized input holds `first`."""
        is_float = tensor.dtype is None or tensor.dtype.kind == "f"
        follows_input = (
            first.dtype in _BYTES
            and not first.is_doubtful
            and node.quant_type not in (QuantType.WEIGHT, QuantType.DYNAMIC)
        )
        if record_count(tensor):
            if tensor.dtype in _BYTES:
                return _Content(tensor.dtype, tensor)
            if is_float and follows_input:
                return _Content(first.dtype, tensor)
        elif isinstance(node.op, Rearrangement) and follows_input and record_count(first.described_by) == 1:
            return first
        return _Content(None, tensor) if is_float or tensor.dtype in _BYTES else self._content(tensor)

    def _pass_on(self, tensors: tuple[Tensor, ...], *, may_be_bytes: bool) -> None:
        """Tensors declared as float that may hold int8: their readers dequantize whatever integers arrive."""
        for tensor in tensors:
            if may_be_bytes and (tensor.dtype is None or tensor.dtype.kind == "f"):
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


def _passes_integers_on(node: Node) -> bool:
    """Calls and lists carry a tensor as it is, and Cast converts the integers themselves."""
    return node.op.name == "Cast" or (node.op.takes_any_value and node.op.name != "Select")
