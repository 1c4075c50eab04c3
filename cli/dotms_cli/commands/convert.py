"""`dotms convert`."""

import dataclasses
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import dotms
from dotms_cli import _options as options
from dotms_cli._files import refuse_overwriting
from dotms_cli._inputs import InputFiles, InputReader, Preparation
from dotms_cli._inputs.shapes import ShapeOption
from dotms_cli._json import print_json
from dotms_cli._tensors import Array, print_tensors, tensor_json
from dotms_cli._terminal import bytes_text, counted, print_verdict, printable, tell

if TYPE_CHECKING:
    from dotms import Converted


@click.command()
@click.argument("source", metavar="MODEL.onnx", type=options.PATH)
@click.option("-o", "--output", "target", type=options.PATH, required=True, metavar="OUT.ms", help="The file to write.")
@click.option("--weights", type=click.Choice(["float16", "int8", "int4"]), help="Store the weights in fewer bits.")
@click.option("--nhwc", is_flag=True, help="Put the channels of rank-4 inputs last, as the official converter does.")
@options.input_options
@options.preparation_options
@options.max_memory_option
@options.json_option
def convert(
    source: Path,
    target: Path,
    weights: Any,
    nhwc: bool,
    inputs: InputFiles,
    preparation: Preparation,
    max_memory: int,
    as_json: bool,
) -> None:
    """Make a .ms from an ONNX model, and check it against onnxruntime.

    The check runs on the inputs that you give, or else on random ones. If it fails, no file is written. --shape fixes
    an input's open sizes, in the source's layout, or one named size, as in batch=1.
    """

    def read_inputs(model: dotms.Model) -> list[Array]:
        refuse_overwriting(target, inputs.paths(model.input_names))
        return inputs.read(InputReader(model, dataclasses.replace(preparation, shapes=()), max_memory))

    model = dotms.convert(
        source,
        inputs=read_inputs if inputs.arguments else None,
        shapes=_shapes(preparation.shapes),
        nhwc=nhwc,
        weights=weights,
        max_memory=max_memory,
    )
    model.save(target)
    for note in model.notes:
        tell(f"Warning: {note}")
    (_print_as_json if as_json else _print_as_text)(model, target, weights)


def _shapes(given: tuple[ShapeOption, ...]) -> dict[str, tuple[int, ...]] | list[tuple[int, ...]]:
    named = {name: dims for name, dims in given if name is not None}
    if named and len(named) < len(given):
        raise click.UsageError("give each --shape a name of its own, or give none a name")
    return named or [dims for _, dims in given]


def _print_as_json(model: "Converted", target: Path, weights: str | None) -> None:
    ends = {"inputs": list(map(tensor_json, model.inputs)), "outputs": list(map(tensor_json, model.outputs))}
    print_json(
        {"output": str(target), "bytes": target.stat().st_size, "nodes": len(model.nodes), "weights": weights, **ends}
        | {"error": model.error, "float_error": model.float_error, "notes": model.notes}
        | {"findings": list(map(dataclasses.asdict, model.findings))}
    )


def _print_as_text(model: "Converted", target: Path, weights: str | None) -> None:
    click.echo(printable(f"Wrote {target}: {bytes_text(target.stat().st_size)}, {counted(len(model.nodes), 'node')}."))
    for title, tensors in (("input", model.inputs), ("output", model.outputs)):
        if tensors:
            click.echo()
            print_tensors(title, tensors)
    click.echo()
    for (rule, reason), count in Counter((finding.rule, finding.reason) for finding in model.findings).items():
        click.echo(printable(f"In the official runtime 2.0.0 ({rule}, {counted(count, 'node')}): {reason}"))
    if model.error is None:
        print_verdict("It was not checked.", is_good=False)
        return
    print_verdict(f"It agrees with the source: the largest relative error is {model.float_error:.2g}.", is_good=True)
    if weights:
        click.echo(f"With {weights} weights it is {model.error:.2g}.")
