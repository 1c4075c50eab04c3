"""`dotms extract`."""

from pathlib import Path

import click

import dotms
from dotms_cli import _options as options
from dotms_cli._json import print_json
from dotms_cli._tensors import print_tensors, tensor_json
from dotms_cli._terminal import counted, printable


@click.command()
@options.model_argument
@click.option("--from", "inputs", multiple=True, metavar="NAME", help="A tensor or node that becomes an input.")
@click.option("--to", "outputs", multiple=True, metavar="NAME", help="One that becomes an output.")
@click.option("-o", "--output", "target", type=options.PATH, required=True, metavar="OUT.ms", help="The file to write.")
@options.key_option
@options.json_option
def extract(
    model_path: Path, key: str | None, inputs: tuple[str, ...], outputs: tuple[str, ...], target: Path, as_json: bool
) -> None:
    """Cut out a part of a model, as a model of its own.

    Without --to it ends in the model's outputs. It keeps those of the model's inputs that it needs.
    """
    part = dotms.load(model_path, key=key).extract(inputs, outputs)
    part.save(target)
    if as_json:
        ends = {"inputs": list(map(tensor_json, part.inputs)), "outputs": list(map(tensor_json, part.outputs))}
        print_json({"output": str(target), "nodes": len(part.nodes), **ends})
        return
    click.echo(printable(f"Wrote {target}: {counted(len(part.nodes), 'node')}."))
    for title, tensors in (("input", part.inputs), ("output", part.outputs)):
        click.echo()
        print_tensors(title, tensors)
