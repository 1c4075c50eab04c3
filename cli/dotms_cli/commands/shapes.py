"""`dotms shapes`."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import click

import dotms
from dotms_cli import _options as options
from dotms_cli._inputs.shapes import ShapeOption, shapes_by_name
from dotms_cli._json import print_json
from dotms_cli._tensors import print_tensors, quantization_text, tensor_json, type_text
from dotms_cli._terminal import Column, print_heading, print_table

_COLUMNS = (Column("operator"), Column("type", "cyan"), Column("quantization"), Column("node"))


@click.command()
@options.model_argument
@options.shape_option
@options.key_option
@options.json_option
def shapes(model_path: Path, key: str | None, shapes: tuple[ShapeOption, ...], as_json: bool) -> None:
    """Show the dtype and shape of every node's outputs.

    Dynamic dimensions have names, or the sizes that --shape gives them. If a node fails, the nodes before it are
    still shown.
    """
    model = dotms.load(model_path, key=key)
    asked = shapes_by_name(shapes, model.inputs)
    show = _print_as_json if as_json else _print_as_text
    try:
        inferred = model.infer_shapes(asked)
    except dotms.Error as error:
        if error.partial is not None:
            show(error.partial, error)
        raise
    show(inferred, None)


def _print_as_json(inferred: dotms.Shapes, error: dotms.Error | None) -> None:
    nodes = [
        {"name": node.name, "op": node.op, "subgraph": node.subgraph, "outputs": list(map(tensor_json, node.outputs))}
        for node in inferred
    ]
    ends = {"inputs": list(map(tensor_json, inferred.inputs)), "outputs": list(map(tensor_json, inferred.outputs))}
    print_json({"nodes": nodes, **ends} | ({"error": str(error)} if error else {}))


def _print_as_text(inferred: dotms.Shapes, error: dotms.Error | None) -> None:
    print_tensors("input", inferred.inputs)
    has_subgraphs = any(node.subgraph for node in inferred)
    for subgraph, nodes in itertools.groupby(inferred, key=lambda node: node.subgraph):
        click.echo()
        if has_subgraphs:
            print_heading(f"subgraph {subgraph}")
        print_table(_COLUMNS, (row for node in nodes for row in _rows(node)))
    if error is None:
        click.echo()
        print_tensors("output", inferred.outputs)


def _rows(node: dotms.NodeShapes) -> Iterator[tuple[str, str, str, str]]:
    """One per output. The node's name, often very long, comes last."""
    first, *others = [(type_text(tensor), quantization_text(tensor)) for tensor in node.outputs] or [("", "")]
    yield node.op, *first, node.name
    for output in others:
        yield "", *output, ""
