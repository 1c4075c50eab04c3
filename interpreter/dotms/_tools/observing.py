"""Run a model while looking at its tensors."""

from collections.abc import Callable

from dotms._interpreter import Interpreter
from dotms._ir.dtypes import Array
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ir.values import Value
from dotms._ops.control.calls import is_tail_call
from dotms._runtime.inputs import Inputs, convert_inputs, in_order, quantize_input
from dotms._runtime.state import RunState


def input_arrays(interpreter: Interpreter, inputs: Inputs, *, quantize: bool) -> list[Array]:
    """What `Interpreter.run` gives its runner."""
    tensors = interpreter._runner.graph.inputs
    if quantize:
        inputs = list(map(quantize_input, in_order(inputs, tensors), tensors))
    return convert_inputs(inputs, tensors)


def observe_all(
    interpreter: Interpreter, arrays: list[Array], observer: Callable[[Tensor, Node | None, Value], None]
) -> None:
    """Show each value as it is made, with its node. Inputs, of the model or of a subgraph, have none."""
    graph = interpreter._runner.graph
    writers: dict[Tensor, Node | None] = {tensor: None for subgraph in graph.subgraphs for tensor in subgraph.inputs}
    writers |= {tensor: node for node in graph.nodes if not is_tail_call(node) for tensor in node.outputs}
    pairs = list(writers.items())
    state = RunState(interpreter._timeout, observer=lambda key, value: observer(*pairs[key], value))
    interpreter._watching(list(writers)).run(arrays, state)
