"""`dotms explain`."""

from pathlib import Path

import click

import dotms
from dotms_cli import _options as options
from dotms_cli._inputs.shapes import ShapeOption, shapes_by_name
from dotms_cli._terminal import printable


@click.command()
@options.model_argument
@options.shape_option
@options.engine_options
@options.key_option
def explain(model_path: Path, key: str | None, shapes: tuple[ShapeOption, ...], engine: options.Engine) -> None:
    """Show the simplified graph, the fusions that did not apply, and the native program.

    Inputs with open sizes need --shape.
    """
    interpreter = engine.interpreter(engine.load(model_path, key))
    for line in dotms.explain(interpreter, shapes_by_name(shapes, interpreter.model.inputs)).split("\n"):
        click.echo(printable(line))
