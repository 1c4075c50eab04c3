"""`dotms upgrade`."""

from pathlib import Path

import click

import dotms
from dotms_cli import _options as options
from dotms_cli._files import refuse_overwriting, write_atomically
from dotms_cli._json import print_json
from dotms_cli._terminal import counted, printable, tell


@click.command()
@options.model_argument
@click.option("-o", "--output", "target", type=options.PATH, required=True, metavar="NEW.ms", help="The file to write.")
@options.key_option
@options.json_option
def upgrade(model_path: Path, key: str | None, target: Path, as_json: bool) -> None:
    """Rewrite a model in the current schema, with its shapes.

    The official runtime and viewers can open the new file even if MODEL is from release 1.0 or 1.1. MODEL itself is
    never changed.
    """
    upgraded = dotms.upgrade(dotms.load(model_path, key=key))
    refuse_overwriting(target, [model_path, *upgraded.weight_files])
    write_atomically(target, upgraded.content)
    if upgraded.needs_weight_files:
        tell("Warning: the weights are too large for one file, so the new one works only in the folder of the source.")
    size, schema, shapes = len(upgraded.content), upgraded.source_schema, upgraded.shapes_stored
    if as_json:
        print_json({"output": str(target), "bytes": size, "source_schema": schema, "shapes_stored": shapes})
    else:
        summary = f"{counted(size, 'byte')}, from the {schema} schema, with {counted(shapes, 'inferred shape')}"
        click.echo(printable(f"Wrote {target}: {summary}."))
