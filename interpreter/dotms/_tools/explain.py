"""Show what the optimizer makes of a model."""

from collections.abc import Iterator, Mapping, Sequence

from dotms._errors import InputError
from dotms._infer.graph import infer_graph
from dotms._interpreter import Interpreter, runner_of
from dotms._ir.facts import AnyFact, Fact, fact_of
from dotms._ir.graph import Subgraph
from dotms._ir.tensor import Tensor
from dotms._model import Model, chosen_shapes
from dotms._read.file import ModelSource


def explain(model: Interpreter | Model | ModelSource, shapes: Mapping[str, Sequence[int]] | None = None) -> str:
    """The simplified graph, the fusions that did not apply and why, and the program for these input shapes.

    `shapes` gives those that the model leaves open, by name. The text is for people, and its form may change.
    """
    interpreter = model if isinstance(model, Interpreter) else Interpreter(model)
    runner = runner_of(interpreter)
    pairs = list(zip(runner.graph.inputs, chosen_shapes(interpreter.model, shapes), strict=True))
    for tensor, shape in pairs:
        if min(shape, default=0) < 0:
            raise InputError(f"input {tensor.name!r} has open sizes, {list(shape)}; give its shape")
    segment = runner.first_segment([shape for _, shape in pairs])
    graph = segment.version.graph
    inputs = [Fact(tensor.dtype, shape) for tensor, shape in pairs if tensor.dtype is not None]
    lines = []
    for subgraph, facts in zip(graph.subgraphs, infer_graph(graph, inputs, lenient=True).facts, strict=True):
        lines += [f"Simplified subgraph {subgraph.name!r}", *_indented(_subgraph_lines(subgraph, facts)), ""]
    if notes := segment.version.notes:
        lines += ["Not fused", *_indented(f"{name}: {reason}" for name, reason in notes), ""]
    lines += ["Program", *_indented(line for step in segment.steps for line in step.kernel.listing())]
    if site := segment.following:
        node = segment.pivot or segment.subgraph.nodes[site.position]
        lines.append(
            f"  The rest is planned during a run, since it depends on data from {node.name} ({node.op.name}) on."
        )
    return "\n".join(lines)


def _subgraph_lines(subgraph: Subgraph, facts: Mapping[Tensor, AnyFact]) -> Iterator[str]:
    numbers: dict[Tensor, str] = {}

    def text(tensor: Tensor) -> str:
        return numbers.setdefault(tensor, f"%{len(numbers)}") if tensor.data is None else str(fact_of(tensor.data))

    def defined(tensors: Sequence[Tensor]) -> str:
        return ", ".join(f"{text(tensor)}: {facts.get(tensor, 'unknown')}" for tensor in tensors)

    yield f"takes {defined(subgraph.inputs)}"
    for node in subgraph.nodes:
        yield f"{defined(node.outputs)} = {node.op!r}({', '.join(map(text, node.inputs))})  # {node.name}"
    yield f"returns {', '.join(map(text, subgraph.outputs))}"


def _indented(lines: Iterator[str]) -> list[str]:
    """Names from the model must not start lines of their own."""
    return ["  " + line.replace("\n", "\\n") for line in lines]
