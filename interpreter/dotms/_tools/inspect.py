"""Say what a model is, what it costs, and whether it can run."""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dotms._errors import Error, LimitError
from dotms._infer.inputs import input_facts
from dotms._interpreter import Interpreter, runner_of
from dotms._ir.dims import Dim, display
from dotms._ir.dtypes import Array, dtype_name
from dotms._ir.facts import AnyFact, Opaque
from dotms._ir.graph import Node
from dotms._ir.limits import DEFAULT_MAX_MEMORY
from dotms._ir.tensor import Tensor
from dotms._ir.weights import Weight
from dotms._model import Model, load, stored_graph
from dotms._read.file import ModelSource
from dotms._shapes import TensorInfo, declared_fact, describe
from dotms._tools.lint.api import count_findings
from dotms._tools.survey import Survey, multiply_adds, survey

# 0 is TensorFlow, but also what every writer leaves that does not set the field.
_FRAMEWORKS = {1: "Caffe", 2: "ONNX", 3: "MindSpore", 4: "TensorFlow Lite", 5: "PyTorch"}


@dataclass(frozen=True, slots=True)
class OperatorUse:
    """All the nodes of one operator."""

    op: str
    nodes: int
    parameters: int
    multiply_adds: int | str | None


@dataclass(frozen=True, slots=True)
class Inspection:
    """The result of `dotms.inspect`. None stands for what the file does not tell."""

    schema: Literal["current", "v0"]
    producer: str | None
    """The version text that the converter wrote."""
    framework: str | None
    """What the model was converted from."""
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    subgraphs: int
    nodes: int
    operators: tuple[OperatorUse, ...]
    parameters: int
    """The elements of float and quantized constants."""
    parameters_by_dtype: Mapping[str, int]
    multiply_adds: int | str | None
    """A number, or an expression in the dynamic dimensions. A node in a loop or a branch counts once."""
    arena_bytes: int | None
    """The native backend's working memory. It is known if the inputs' shapes decide the whole run."""
    problem: str | None
    """Why the model cannot run."""
    findings: int = 0
    """How many `dotms.lint` has for the newest release, without inputs."""

    @property
    def can_run(self) -> bool:
        """Whether there is no `problem`."""
        return self.problem is None


def inspect(
    model: Model | ModelSource,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    max_memory: int = DEFAULT_MAX_MEMORY,
) -> Inspection:
    """Describe any model that loads, without running it. `shapes` replaces declared input shapes, by name."""
    model = model if isinstance(model, Model) else load(model, max_memory=max_memory)
    graph, found = stored_graph(model), survey(model, shapes)
    try:
        arena_bytes, problem = _plan(model, found, max_memory), None
    except Error as error:
        arena_bytes, problem = None, str(error)
    work = _multiply_adds_by_operator(found)
    by_dtype: Counter[str] = Counter()
    for weight in _weights(graph.nodes):
        by_dtype[dtype_name(weight.dtype)] += weight.size
    return Inspection(
        schema=graph.origin.schema,
        producer=graph.origin.version or None,
        framework=_FRAMEWORKS.get(graph.origin.framework),
        inputs=tuple(map(describe, graph.inputs, _input_facts(found))),
        outputs=tuple(map(_describe_output, graph.outputs, found.outputs)),
        subgraphs=len(graph.subgraphs),
        nodes=sum(1 for _ in graph.nodes),
        operators=_operators(graph.nodes, work),
        parameters=by_dtype.total(),
        parameters_by_dtype=dict(by_dtype.most_common()),
        multiply_adds=display(sum(work.values())),
        arena_bytes=arena_bytes,
        problem=problem,
        findings=count_findings(model, found),
    )


def _plan(model: Model, found: Survey, max_memory: int) -> int | None:
    """The arena's size. Raises what a run would raise before it reads any data."""
    interpreter = Interpreter(model, max_memory=max_memory)
    if found.error:
        raise found.error
    if any(size < 0 for shape in found.input_shapes for size in shape):
        return None
    if any(math.prod(shape) > sys.maxsize for shape in found.input_shapes):
        raise LimitError("its inputs have more elements than an array can")
    segment = runner_of(interpreter).first_segment(found.input_shapes)
    is_whole = interpreter.backend == "native" and segment.following is None
    return max((step.kernel.arena_bytes for step in segment.steps), default=0) if is_whole else None


def _input_facts(found: Survey) -> list[AnyFact]:
    inputs = found.graph.inputs
    if found.known[0]:
        return found.facts(0, inputs)
    if any(tensor.dtype is None for tensor in inputs):
        return list(map(declared_fact, inputs))
    return list(input_facts(inputs, found.input_shapes))


def _describe_output(tensor: Tensor, fact: AnyFact) -> TensorInfo:
    return describe(tensor, declared_fact(tensor) if isinstance(fact, Opaque) else fact)


def _multiply_adds_by_operator(found: Survey) -> dict[str, Dim]:
    totals: dict[str, Dim] = defaultdict(int)
    for index, subgraph in enumerate(found.graph.subgraphs):
        for node in subgraph.nodes:
            inputs, outputs = found.facts(index, node.inputs), found.facts(index, node.outputs)
            totals[node.op.name] += multiply_adds(node.op, inputs, outputs)
    return totals


def _operators(nodes: Iterable[Node], work: Mapping[str, Dim]) -> tuple[OperatorUse, ...]:
    """The most used first."""
    groups = defaultdict(list)
    for node in nodes:
        groups[node.op.name].append(node)
    uses = (
        OperatorUse(op, len(group), sum(weight.size for weight in _weights(group)), display(work.get(op, 0)))
        for op, group in groups.items()
    )
    return tuple(sorted(uses, key=lambda use: (-use.nodes, use.op)))


def _weights(nodes: Iterable[Node]) -> list[Array | Weight]:
    """Each once, however many nodes read it. Plain integers are axes, shapes and indices."""
    tensors = dict.fromkeys(tensor for node in nodes for tensor in node.inputs)
    return [
        t.data
        for t in tensors
        if isinstance(t.data, np.ndarray | Weight) and (t.data.dtype.kind == "f" or t.quantization)
    ]
