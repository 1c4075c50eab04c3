"""Record a run of a .ms model, and run its nodes again one at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dotms._errors import InvalidModelError, LimitError
from dotms._interpreter import Interpreter, runner_of
from dotms._ir.dtypes import Array
from dotms._ir.graph import Node, Subgraph
from dotms._ir.operator import Operator, Rearrangement
from dotms._ir.quantization import Quantization
from dotms._ir.tensor import Tensor
from dotms._ir.values import Value
from dotms._model import stored_graph
from dotms._tools.diff.recording import RecordedNode, Recording, Rounding, Sample
from dotms._tools.observing import observe_all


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
        observe_all(interpreter, arrays, self._observe)
        made = {tensor for node in self._order for tensor in node.outputs if tensor in self.samples}
        if not made.issuperset(self._graph.outputs):
            self._add_results(self._runner.run(arrays), made)
        self.inputs = self._graph.inputs
        # Preparing widens and dequantizes weights, so only the file's own nodes tell how they were stored.
        stored = {tensor: node for node in stored_graph(interpreter.model).nodes for tensor in node.outputs}
        self.nodes = {node: self._record(node, stored) for node in self._order}
        self.recording = Recording(tuple(self.nodes.values()), tuple(map(self.samples.get, self._graph.outputs)))

    def run_alone(self, node: Node, values: Mapping[Tensor, Array]) -> Sequence[Array] | None:
        """Its outputs for these inputs. None if it cannot run by itself, or not to the shapes of the whole run."""
        fed = tuple(dict.fromkeys(tensor for tensor in node.inputs if not tensor.is_constant))
        if not (all(t in values for t in fed) and all(t in self.samples for t in node.outputs) and node.op.is_pure):
            return None
        arrays = [values[tensor] for tensor in fed]
        inputs = {t: Tensor(t.name, array.dtype, array.shape) for t, array in zip(fed, arrays, strict=True)}
        alone = replace(node, inputs=tuple(inputs.get(tensor, tensor) for tensor in node.inputs))
        subgraph = Subgraph("", tuple(inputs.values()), node.outputs, (alone,))
        graph = replace(self._graph, inputs=subgraph.inputs, outputs=subgraph.outputs, subgraphs=(subgraph,))
        try:
            results = self._runner.with_graph(graph).run(arrays)
        except (InvalidModelError, LimitError):  # The reference's indices or sizes do not suit this node.
            return None
        recorded = (self.samples[tensor].array for tensor in node.outputs)
        return results if all(a.shape == b.shape for a, b in zip(results, recorded, strict=True)) else None

    def _add_results(self, results: Sequence[Array], made: set[Tensor]) -> None:
        for tensor, array in dict(zip(self._graph.outputs, results, strict=True)).items():
            if tensor not in made:
                self._order[Node(tensor.name, Result(), (tensor,), (tensor,))] = None
                if _is_plain(array):
                    self.samples.setdefault(tensor, Sample(tensor.name, array, _per_layer(tensor, array)))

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
            self.samples[tensor] = Sample(tensor.name, value.copy(), quantization)
        self._seen.add(tensor)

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
        for weight in weights:
            if weight.quantization and weight.dtype is not None and weight.dtype.itemsize <= 2:
                scales += [*weight.quantization.records["scale"].tolist(), *weight.quantization.clusters.tolist()]
        return RecordedNode(node.name, inputs, outputs, Rounding.of(dtypes, scales))


def _per_layer(tensor: Tensor, array: Array) -> Quantization | None:
    is_narrow = array.dtype.kind in "iu" and array.itemsize <= 2
    found = tensor.quantization.public() if tensor.quantization and is_narrow else None
    return found if found and isinstance(found.scale, float) and 0 < found.scale < np.inf else None


def _is_plain(array: Array) -> bool:
    """A list comes back as an array of arrays."""
    return array.dtype != object or all(isinstance(element, bytes) for element in array.flat)
