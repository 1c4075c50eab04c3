"""Draw a model, in Graphviz's DOT language."""

import html
from collections.abc import Iterator, Mapping, Sequence

from dotms._ir.facts import AnyFact, Fact, Opaque
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._model import Model, load
from dotms._ops.control.calls import PartialFusion, is_tail_call
from dotms._ops.special import Unsupported
from dotms._read.file import ModelSource
from dotms._tools.survey import Survey, multiply_adds, survey

_LONGEST_TEXT = 44
_MOST_CONSTANTS = 6
_MOST_VALUES = 4
_CONTROL = ("PartialFusion", "Switch", "SwitchLayer", "Call")
_BLUE, _GREEN, _GREY, _ORANGE, _RED, _WHITE = "#cfe2f7", "#d5edd0", "#5f6b76", "#fde5c2", "#f6b9b4", "white"
_PREAMBLE = (
    "digraph model {",
    '  graph [fontname="Helvetica", fontsize=12, compound=true, newrank=true, ranksep=0.3, labeljust=l];',
    f'  node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", color="{_GREY}", height=0.3];',
    f'  edge [fontname="Helvetica", fontsize=9, color="{_GREY}", arrowsize=0.7];',
)


def to_dot(model: Model | ModelSource, *, shapes: Mapping[str, Sequence[int]] | None = None) -> str:
    """The graph of any model that loads, with inferred shapes on its edges and subgraphs as clusters."""
    found = survey(model if isinstance(model, Model) else load(model), shapes)
    subgraphs, lines = found.graph.subgraphs, list(_PREAMBLE)
    for index, subgraph in enumerate(subgraphs):
        if len(subgraphs) == 1:
            lines += (f"  {line}" for line in _subgraph(found, index))
        else:
            lines.append(f"  subgraph cluster_{index} {{")
            lines.append(f'    label=<{_text(f"{index}: {subgraph.name}")}>; style=rounded; color="#b8c0c8";')
            lines += [*(f"    {line}" for line in _subgraph(found, index)), "  }"]
    return "\n".join([*lines, *(f"  {line}" for line in _bindings(found)), "}", ""])


def _subgraph(found: Survey, index: int) -> Iterator[str]:
    """Identifiers are made of numbers, so that names from the file appear only in labels."""
    subgraph = found.graph.subgraphs[index]
    sources: dict[Tensor, str] = {}
    readers: list[tuple[Tensor, str, str]] = []  # With what goes before the type on the edge.
    for position, tensor in enumerate(subgraph.inputs):
        sources[tensor] = f"in_{index}_{position}"
        yield _end(sources[tensor], f"#{position}", _WHITE) if index else _end(sources[tensor], tensor.name, _GREEN)
    for position, node in enumerate(subgraph.nodes):
        identifier = f"node_{index}_{position}"
        sources |= dict.fromkeys(node.outputs, identifier)
        readers += ((tensor, identifier, _argument(node, place)) for place, tensor in enumerate(node.inputs))
        yield _node(identifier, node, found.facts(index, node.inputs), found.facts(index, node.outputs))
    for position, tensor in enumerate(() if any(map(is_tail_call, subgraph.nodes)) else subgraph.outputs):
        readers.append((tensor, f"out_{index}_{position}", ""))
        yield _end(readers[-1][1], tensor.name, _GREEN if tensor in found.graph.outputs else _WHITE)
    for tensor, reader, prefix in readers:
        if tensor in sources:
            (fact,) = found.facts(index, [tensor])
            label = prefix + ("" if isinstance(fact, Opaque) else _text(str(fact)))
            yield f"{sources[tensor]} -> {reader} [label=< {label} >];"


def _bindings(found: Survey) -> Iterator[str]:
    """A dashed arrow from each PartialFusion to the subgraph that it binds."""
    subgraphs = found.graph.subgraphs
    for index, subgraph in enumerate(subgraphs):
        for position, node in enumerate(subgraph.nodes):
            if not isinstance(node.op, PartialFusion) or (target := node.op.sub_graph_index) == index:
                continue
            if 0 <= target < len(subgraphs) and (subgraphs[target].inputs or subgraphs[target].nodes):
                head = f"{'in' if subgraphs[target].inputs else 'node'}_{target}_0"
                style = f'style=dashed, color="#d9822b", minlen=6, lhead=cluster_{target}'
                yield f"node_{index}_{position} -> {head} [{style}];"


def _argument(node: Node, position: int) -> str:
    """A subgraph's parameters are drawn as numbers, which its arguments repeat."""
    return f"#{position} " if isinstance(node.op, PartialFusion) else ""


def _end(identifier: str, name: str, color: str) -> str:
    return f'{identifier} [label=<{_text(name or "(unnamed)")}>, shape=ellipse, fillcolor="{color}"];'


def _node(identifier: str, node: Node, inputs: Sequence[AnyFact], outputs: Sequence[AnyFact]) -> str:
    """Constants are listed in the box, since drawing them would bury the flow."""
    constants = [_argument(node, i) + _constant(fact) for i, fact in enumerate(inputs) if node.inputs[i].is_constant]
    if len(constants) > _MOST_CONSTANTS:
        constants[_MOST_CONSTANTS - 1 :] = [f"{len(constants) - _MOST_CONSTANTS + 1} more constants"]
    title = f"{node.op.name} of {node.op.sub_graph_index}" if isinstance(node.op, PartialFusion) else node.op.name
    details = "<br/>".join(map(_text, [node.name, *constants]))
    label = f'<b>{_text(title)}</b><br/><font point-size="9" color="{_GREY}">{details}</font>'
    return f'{identifier} [label=<{label}>, fillcolor="{_color(node, inputs, outputs)}"];'


def _color(node: Node, inputs: Sequence[AnyFact], outputs: Sequence[AnyFact]) -> str:
    if isinstance(node.op, Unsupported):
        return _RED
    if node.op.name in _CONTROL:
        return _ORANGE
    return _WHITE if multiply_adds(node.op, inputs, outputs) == 0 else _BLUE


def _constant(fact: AnyFact) -> str:
    if isinstance(fact, Fact) and fact.dtype.kind in "fiub" and 0 < fact.array().size <= _MOST_VALUES:
        values = (f"{value:.4g}" if isinstance(value, float) else str(value) for value in fact.array().ravel().tolist())
        return f"{fact} = {', '.join(values)}"
    return str(fact)


def _text(text: str) -> str:
    """Literal text for an HTML-like label. A long one loses its middle."""
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 3]}…{text[-2 * _LONGEST_TEXT // 3 :]}"
    visible = "".join(character if character.isprintable() else "?" for character in text)
    return html.escape(visible).replace("\\", "\\\\")
