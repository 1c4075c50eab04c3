"""Record a run of a .ms model, and run its nodes again one at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dotms._errors import InvalidModelError, LimitError
from dotms._infer.node import run_node
from dotms._interpreter import Interpreter, runner_of
from dotms._ir.dtypes import FLOAT16, FLOAT32, Array
from dotms._ir.graph import Node, Subgraph
from dotms._ir.operator import Operator, Rearrangement
from dotms._ir.quantization import Quantization
from dotms._ir.tensor import Tensor
from dotms._ir.values import Value
from dotms._model import stored_graph
from dotms._ops.control.lists import ListOperator
from dotms._ops.dynamic_quant import DynamicDequantize, DynamicQuant
from dotms._ops.special import RoundToFloat16
from dotms._runtime.runner import Runner
from dotms._tools.diff.measure import distance
from dotms._tools.diff.recording import Precision, RecordedNode, Recording, Rounding, Sample
from dotms._tools.observing import observe_all

_MANY_NODES, _FEW_ELEMENTS = 1000, 4096  # To plan each of so many nodes anew would take far longer than to run them.
_MOST_CODES = 2**16  # Enough to tell how a weight's integers are spread.
_ON_IMAGES = ("Conv2DFusion", "Conv2dTransposeFusion", "AvgPoolFusion", "MaxPoolFusion", "Resize")


class Result(Operator):
    """Stands for the writer of an output that has no single one, such as the result of a loop."""

    is_pure = False


class Trace:
    """Holds the tensors that got one array. A loop's tensors get many, and which to compare cannot be told."""

    def __init__(self, interpreter: Interpreter, arrays: list[Array]) -> None:
        self._runner = runner_of(interpreter)
        self._graph = self._runner.graph
        self._budget = self._runner.backend.max_memory
        self._seen: set[Tensor] = set()
        self._order: dict[Node, None] = {}
        self.samples: dict[Tensor, Sample] = {}
        if len(self._graph.subgraphs) > 1 or any(map(_handles_lists, self._graph.nodes)):
            observe_all(interpreter, arrays, self._observe)
        else:
            self._observe_at_end(arrays)
        made = {tensor for node in self._order for tensor in node.outputs if tensor in self.samples}
        if not made.issuperset(self._graph.outputs):
            self._add_results(self._runner.run(arrays), made)
        self.inputs = self._graph.inputs
        self.given = {t: replace(self.samples[t], array=x) for t, x in zip(self.inputs, arrays, strict=True)}
        """The inputs before any rounding to float16."""
        # Preparing widens and dequantizes weights, so only the file's own nodes tell how they were stored.
        stored = {tensor: node for node in stored_graph(interpreter.model).nodes for tensor in node.outputs}
        self.nodes = {node: self._record(node, stored) for node in self._order}
        self.recording = Recording(tuple(self.nodes.values()), tuple(map(self.samples.get, self._graph.outputs)))

    def run_alone(self, node: Node, values: Mapping[Tensor, Array]) -> Sequence[Array] | None:
        """Its outputs for these inputs. None if it cannot run by itself, or not to the shapes of the whole run."""
        fed = tuple(dict.fromkeys(tensor for tensor in node.inputs if not tensor.is_constant))
        if not (all(t in values for t in fed) and all(t in self.samples for t in node.outputs) and node.op.is_pure):
            return None
        recorded = [self.samples[tensor].array for tensor in node.outputs]
        changed = {tensor for tensor in fed if not _is_same(values[tensor], self.samples[tensor].array)}
        if not changed:
            return recorded
        try:
            results = (
                self._run_directly(node, values) if self._is_light(node, changed) else self._run(node, fed, values)
            )
        except (InvalidModelError, LimitError):  # The reference's indices or sizes do not suit this node.
            return None
        if self._runner.in_float16 and not isinstance(node.op, Rearrangement | DynamicQuant | DynamicDequantize):
            results = list(map(RoundToFloat16().run, results))  # To round its inputs is the loss of earlier nodes.
        return results if all(a.shape == b.shape for a, b in zip(results, recorded, strict=True)) else None

    def is_channels_last(self, tensor: Tensor) -> bool:
        """Whether an input reaches an operator on images without being transposed or reshaped."""
        reached = {tensor}
        for node in self.nodes:
            if not reached.isdisjoint(node.inputs):
                if node.op.name in _ON_IMAGES:
                    return True
                if node.op.name not in ("Transpose", "Reshape", "Shape"):
                    reached.update(node.outputs)
        return False

    def _is_light(self, node: Node, changed: set[Tensor]) -> bool:
        """Whether to use its NumPy kernel, on inputs that inference has already accepted in the whole run."""
        if len(self.nodes) < _MANY_NODES or any(
            t in changed for i, t in enumerate(node.inputs) if i in node.op.value_inputs
        ):
            return False
        tensors = (*node.inputs, *node.outputs)
        return all(
            math.prod(t.dims if t.is_constant else self.samples[t].array.shape) <= _FEW_ELEMENTS for t in tensors
        )

    def _run_directly(self, node: Node, values: Mapping[Tensor, Array]) -> Sequence[Array]:
        with np.errstate(all="ignore"):
            results = run_node(node, [values[t] if (value := t.value) is None else value for t in node.inputs])
        return list(map(np.asarray, results))

    def _run(self, node: Node, fed: Sequence[Tensor], values: Mapping[Tensor, Array]) -> Sequence[Array]:
        arrays = [values[tensor] for tensor in fed]
        inputs = {t: Tensor(t.name, array.dtype, array.shape) for t, array in zip(fed, arrays, strict=True)}
        alone = replace(node, inputs=tuple(inputs.get(tensor, tensor) for tensor in node.inputs))
        subgraph = Subgraph("", tuple(inputs.values()), node.outputs, (alone,))
        graph = replace(self._graph, inputs=subgraph.inputs, outputs=subgraph.outputs, subgraphs=(subgraph,))
        return Runner(graph, self._runner.backend, self._runner.timeout).run(arrays)

    def _add_results(self, results: Sequence[Array], made: set[Tensor]) -> None:
        for tensor, array in dict(zip(self._graph.outputs, results, strict=True)).items():
            if tensor not in made:
                self._order[Node(tensor.name, Result(), (tensor,), (tensor,))] = None
                if _is_plain(array):
                    self.samples.setdefault(tensor, Sample(tensor.name, array, _per_layer(tensor, array)))

    def _observe_at_end(self, arrays: list[Array]) -> None:
        """With every tensor as an output the run stays one program, which is much quicker to plan."""
        writers: dict[Tensor, Node | None] = dict.fromkeys(self._graph.inputs)
        writers |= {tensor: node for node in self._graph.nodes for tensor in node.outputs}
        main = replace(self._graph.subgraphs[0], outputs=tuple(writers))
        results = self._runner.with_graph(replace(self._graph, outputs=main.outputs, subgraphs=(main,))).run(arrays)
        results.reverse()
        for tensor, node in writers.items():
            self._observe(tensor, node, results.pop())

    def _observe(self, tensor: Tensor, node: Node | None, value: Value) -> None:
        if node and isinstance(value, np.ndarray):
            self._order.setdefault(node)
        if tensor in self._seen:
            self.samples.pop(tensor, None)
        elif isinstance(value, np.ndarray):
            self._budget -= value.nbytes
            if self._budget < 0:
                raise LimitError("keeping all of the model's tensors needs more than max_memory")
            quantization = _per_layer(tensor, value) or self._inherited(node, value)
            self.samples[tensor] = Sample(tensor.name, value.copy(), quantization, self._source_step(node))
        self._seen.add(tensor)

    def _source_step(self, node: Node | None) -> float:
        source = self.samples.get(node.inputs[0]) if node and node.op.name == "QuantDTypeCast" else None
        return source.step if source else 0.0

    def _inherited(self, node: Node | None, value: Array) -> Quantization | None:
        if node and isinstance(node.op.inner, Rearrangement):
            sources = filter(None, map(self.samples.get, node.inputs))
            return next((source.quantization for source in sources if source.array.dtype == value.dtype), None)
        return None

    def _record(self, node: Node, stored: Mapping[Tensor, Node]) -> RecordedNode:
        inputs = tuple(filter(None, map(self.samples.get, node.inputs)))
        outputs = tuple(map(self.samples.get, node.outputs))
        samples = [*inputs, *filter(None, outputs)]
        weights = [tensor for tensor in stored.get(node.outputs[0], node).inputs if tensor.is_constant]
        dtypes = [*(sample.array.dtype for sample in samples), *(weight.dtype for weight in weights)]
        scales = [sample.step for sample in samples if sample.quantization]
        noise = 0.0
        for weight in weights:
            if weight.quantization and weight.dtype is not None and weight.dtype.itemsize <= 2:
                scales += [*weight.quantization.records["scale"].tolist(), *weight.quantization.clusters.tolist()]
                noise = max(noise, _noise(weight))
            elif weight.dtype == FLOAT32 and weight.stored.get("weight_quant_compress_type"):
                scales.append(step := _step(weight))  # Mixed-bit quantization stores levels, and no scale.
                noise = max(noise, step * _noise(weight))
        rounding = Rounding.of(dtypes, scales, noise)
        if isinstance(node.op, DynamicQuant):
            rounding |= Rounding(Precision.QUANTIZED)
        elif isinstance(node.op, DynamicDequantize):
            rounding |= Rounding(Precision.QUANTIZED, noise=self._dynamic_noise(node, stored))
        elif self._runner.in_float16:
            rounding |= Rounding.of([FLOAT16])
        return RecordedNode(node.name, inputs, outputs, rounding)

    def _dynamic_noise(self, node: Node, stored: Mapping[Tensor, Node]) -> float:
        quantizer = stored.get(node.inputs[0])
        before, after = quantizer and self.samples.get(quantizer.inputs[0]), self.samples.get(node.outputs[0])
        return distance(after, before).relative_rms if before and after else 0.0


def _handles_lists(node: Node) -> bool:
    """Or closures: values that cannot be outputs as they are."""
    return node.op.takes_any_value or isinstance(node.op.inner, ListOperator)


def _noise(weight: Tensor) -> float:
    """Rounding errs evenly by up to half a step, so the relative error follows from the spread, in steps of 1."""
    spread = float(_some_elements(weight).std()) if len(weight.dims) > 1 else 0.0
    return 12**-0.5 / spread if spread > 0 else 0.0


def _step(weight: Tensor) -> float:
    gaps = np.diff(np.unique(_some_elements(weight)))
    return float(np.median(gaps)) if gaps.size else 0.0


def _some_elements(weight: Tensor) -> Array:
    elements = np.asarray(weight.value).reshape(-1)
    some = elements[:: elements.size // _MOST_CODES | 1].astype(np.float64)
    return some if some.size and np.isfinite(some).all() else np.zeros(1)


def _is_same(a: Array, b: Array) -> bool:
    return a is b or (a.shape == b.shape and bool((a == b).all()))


def output_samples(interpreter: Interpreter, arrays: Sequence[Array]) -> tuple[Sample | None, ...]:
    """The outputs of a plain run. None stands for one that is no array."""
    runner = runner_of(interpreter)
    results = zip(runner.graph.outputs, runner.run(arrays), strict=True)
    return tuple(Sample(t.name, array, _per_layer(t, array)) if _is_plain(array) else None for t, array in results)


def _per_layer(tensor: Tensor, array: Array) -> Quantization | None:
    is_narrow = array.dtype.kind in "iu" and array.itemsize <= 2
    found = tensor.quantization.public() if tensor.quantization and is_narrow else None
    return found if found and isinstance(found.scale, float) and 0 < found.scale < np.inf else None


def _is_plain(array: Array) -> bool:
    """A list comes back as an array of arrays."""
    return array.dtype != object or all(isinstance(element, bytes) for element in array.flat)
