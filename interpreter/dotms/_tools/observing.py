"""Run a model while looking at its tensors."""

from collections.abc import Callable

from dotms._interpreter import Interpreter, runner_of
from dotms._ir.dtypes import Array
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ir.values import Value
from dotms._ops.control.calls import is_tail_call
from dotms._runtime.inputs import Inputs, convert_inputs, in_order, quantize_input


def input_arrays(interpreter: Interpreter, inputs: Inputs, *, quantize: bool) -> list[Array]:
    """What `Interpreter.run` gives its runner."""
    tensors = runner_of(interpreter).graph.inputs
    if quantize:
        inputs = list(map(quantize_input, in_order(inputs, tensors), tensors))
    return convert_inputs(inputs, tensors)


def observe_all(
    interpreter: Interpreter, arrays: list[Array], observer: Callable[[Tensor, Node | None, Value], None]
) -> None:
    """Show each value as it is made, with its node. Inputs, of the model or of a subgraph, have none."""
    graph = runner_of(interpreter).graph
    writers: dict[Tensor, Node | None] = {tensor: None for subgraph in graph.subgraphs for tensor in subgraph.inputs}
    writers |= {tensor: node for node in graph.nodes if not is_tail_call(node) for tensor in node.outputs}
    runner_of(interpreter).observe(
        arrays, list(writers), lambda tensor, value: observer(tensor, writers[tensor], value)
    )
