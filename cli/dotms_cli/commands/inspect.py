"""`dotms inspect`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import click

import dotms
from dotms_cli import _options as options
from dotms_cli._files import refuse_overwriting, write_atomically
from dotms_cli._inputs.shapes import ShapeOption, shapes_by_name
from dotms_cli._json import print_json
from dotms_cli._npz import encode_npz
from dotms_cli._parts import constants, print_node, print_tensor
from dotms_cli._tensors import print_tensors, tensor_json
from dotms_cli._terminal import Column, bytes_text, counted, print_fields, print_table, print_verdict

if TYPE_CHECKING:
    from dotms import Inspection

_STANDARD_OUTPUT = Path("-")
_LONGEST_FORMULA = 60
_SCHEMAS = {"current": "current", "v0": "v0 (MindSpore Lite 1.1 or older)"}


@click.command()
@options.model_argument
@options.shape_option
@click.option(
    "--dot",
    "dot_path",
    type=options.PATH,
    is_flag=False,
    flag_value="-",
    metavar="[OUT.dot]",
    help="Write the graph for Graphviz. With no file, print it instead of the report.",
)
@click.option("--node", metavar="NAME", help="Show this node in full, instead of the report.")
@click.option("--tensor", metavar="NAME", help="Show this tensor in full, instead of the report.")
@click.option("--weights", type=options.PATH, metavar="OUT.npz", help="Save the constants' real values, by name.")
@click.option("--stored", is_flag=True, help="With --weights: save them as stored, such as int8 or float16.")
@options.key_option
@options.json_option
def inspect(
    model_path: Path,
    key: str | None,
    shapes: tuple[ShapeOption, ...],
    dot_path: Path | None,
    node: str | None,
    tensor: str | None,
    weights: Path | None,
    stored: bool,
    as_json: bool,
) -> None:
    """Say what a model takes, gives and costs, and whether it can run.

    It works on files that cannot run, and runs nothing.
    """
    if as_json and dot_path == _STANDARD_OUTPUT:
        raise click.UsageError("with --json, --dot needs a file")
    if (node is not None) + (tensor is not None) + bool(shapes or dot_path) > 1:
        raise click.UsageError("--node and --tensor go neither with each other nor with --shape or --dot")
    if stored and not weights:
        raise click.UsageError("--stored needs --weights")
    if weights:
        refuse_overwriting(weights, [model_path])
        if weights.suffix.lower() != ".npz":  # This also keeps it off the model's .msw file.
            raise click.UsageError("--weights needs a name that ends in .npz")
    model = dotms.load(model_path, key=key)
    asked = shapes_by_name(shapes, model.inputs) if shapes else None
    if weights:
        write_atomically(weights, encode_npz(constants(model, as_stored=stored)))
    if node is not None:
        print_node(model, node, as_json=as_json)
        return
    if tensor is not None:
        print_tensor(model, tensor, as_json=as_json)
        return
    if dot_path:
        drawing = dotms.to_dot(model, shapes=asked).encode()  # Graphviz reads UTF-8 in any locale.
        if dot_path == _STANDARD_OUTPUT:
            click.echo(drawing, nl=False)
            return
        refuse_overwriting(dot_path, [model_path])
        write_atomically(dot_path, drawing)
    (_print_as_json if as_json else _print_as_text)(dotms.inspect(model, shapes=asked))


def _print_as_json(report: "Inspection") -> None:
    ends = {"inputs": list(map(tensor_json, report.inputs)), "outputs": list(map(tensor_json, report.outputs))}
    print_json(dataclasses.asdict(report) | ends | {"can_run": report.can_run})


def _print_as_text(report: "Inspection") -> None:
    has_subgraphs = report.subgraphs > 1
    print_fields(
        ("schema", _SCHEMAS[report.schema]),
        ("producer", report.producer or "not recorded"),
        *([("converted from", report.framework)] if report.framework else []),
        ("nodes", f"{report.nodes:,}" + f" in {counted(report.subgraphs, 'subgraph')}" * has_subgraphs),
        ("parameters", _parameters_text(report)),
        ("multiply-adds", _work_text(report.multiply_adds) + ", counting each node once" * has_subgraphs),
        ("arena", _arena_text(report)),
        ("lint", f"{counted(report.findings, 'finding')}; see `dotms lint`" if report.findings else "no findings"),
    )
    for title, tensors in (("input", report.inputs), ("output", report.outputs)):
        if tensors:
            click.echo()
            print_tensors(title, tensors)
    if report.operators:
        click.echo()
        _print_operators(report)
    click.echo()
    if report.problem is None:
        print_verdict("It can run.", is_good=True)
    else:
        print_verdict(f"It cannot run: {report.problem}", is_good=False)


def _print_operators(report: "Inspection") -> None:
    figures = (Column(title, right_aligned=True) for title in ("nodes", "parameters", "multiply-adds"))
    rows = (
        (
            use.op,
            f"{use.nodes:,}",
            f"{use.parameters:,}" if use.parameters else "",
            "" if use.multiply_adds == 0 else _work_text(use.multiply_adds),
        )
        for use in report.operators
    )
    print_table([Column("operator"), *figures], rows)


def _parameters_text(report: "Inspection") -> str:
    parts = [f"{count:,} {dtype}" for dtype, count in report.parameters_by_dtype.items()]
    return f"{report.parameters:,} ({', '.join(parts)})" if len(parts) > 1 else "".join(parts) or "0"


def _work_text(count: int | str | None) -> str:
    if isinstance(count, int):
        return f"{count:,}"
    return "unknown" if count is None else count if len(count) <= _LONGEST_FORMULA else "depends on the shapes"


def _arena_text(report: "Inspection") -> str:
    if report.arena_bytes is not None:
        return bytes_text(report.arena_bytes)
    is_dynamic = any(not isinstance(dim, int) for tensor in report.inputs for dim in tensor.shape or ())
    return "unknown without --shape" if is_dynamic and report.can_run and report.subgraphs == 1 else "unknown"
