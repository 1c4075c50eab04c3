"""`dotms diff`."""

import dataclasses
import math
import os
from collections import Counter
from pathlib import Path
from typing import Any

import click

import dotms
from dotms_cli import _options as options
from dotms_cli._agreement import compare_over_folder
from dotms_cli._inputs import InputFiles, InputReader, Preparation
from dotms_cli._json import print_json
from dotms_cli._terminal import Column, bar, counted, print_table, print_verdict, tell

_DECADES = 8  # A bar spans errors from 1e-8 to 1.
_BAR_WIDTH = 16
_LONGEST_NAME = 48
_MOST_NAMES = 6


@click.command()
@options.model_argument
@click.argument("reference", type=options.PATH, required=False)
@options.input_options
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    metavar="ERROR",
    help="The largest relative error of one layer; over a folder, of one output.  [default: by the layer's precision]",
)
@options.preparation_options
@options.engine_options
@options.key_option
@options.json_option
def diff(
    model_path: Path,
    key: str | None,
    reference: Path | None,
    inputs: InputFiles,
    tolerance: float | None,
    preparation: Preparation,
    engine: options.Engine,
    as_json: bool,
) -> None:
    """Name the first layer that departs from a reference.

    REFERENCE is another .ms file, the source .onnx or .tflite file, or a folder of dumps from the official benchmark
    tool. With no input, both run on the dumps' inputs, or else on seeded random values. --key-file serves both models.

    --precision applies to MODEL alone. With float16 and no REFERENCE, the model is compared with itself in float32.

    With -i FOLDER, both run on every file in it, and the report says how far their outputs agree.

    The exit status is 1 if a layer departs, if a file of the folder fails, or if nothing could be compared.
    """
    if reference is None and engine.precision == "float32":
        raise click.UsageError("Missing argument 'REFERENCE'. Only --precision float16 does without.")
    model = engine.load(model_path, key)
    interpreter = engine.interpreter(model)
    other = _reference(reference, key, engine) if reference else model
    reader = InputReader(model, preparation, engine.max_memory)
    if folders := [Path(argument) for argument in inputs.arguments if os.path.isdir(argument)]:
        if len(inputs.arguments) > 1 or inputs.random:
            raise click.UsageError("a folder must be the only input; for a model with several, fill it with .npz files")
        agrees = compare_over_folder(interpreter, other, folders[0], reader, tolerance, as_json=as_json)
        click.get_current_context().exit(0 if agrees else 1)
    if preparation.shapes and not inputs:
        inputs = dataclasses.replace(inputs, random=True)
    arrays = inputs.read(reader) if inputs else None
    result = dotms.diff(interpreter, other, arrays, tolerance=tolerance, quantize=preparation.quantize)

    layers = [dataclasses.asdict(layer) for layer in result.layers]
    first = result.first_departure and dataclasses.asdict(result.first_departure)
    worst = result.worst_layer
    if as_json:
        counts = {"matched": result.matched, "unmatched": len(layers) - result.matched}
        named = {"first_departure": first, "worst_layer": worst and dataclasses.asdict(worst)}
        print_json({"agrees": result.agrees, **counts, **named, "notes": result.notes, "layers": layers})
    else:
        for note in result.notes:
            tell(note)
        _print_layers(layers)
        _print_coverage(layers)
        if worst and engine.precision == "float16":
            click.echo(f"Node {worst.node!r} ({worst.op}) loses most, with an own error of {worst.own_error:.2g}.")
        good = "No layer departs." if result.matched else "Nothing could be compared."
        print_verdict(_departure_text(first) if first else good, is_good=result.agrees)
    click.get_current_context().exit(0 if result.agrees else 1)


def _reference(path: Path, key: str | None, engine: options.Engine) -> dotms.Model | Path:
    needs_key = key is not None and path.suffix.lower() not in (".onnx", ".tflite") and not path.is_dir()
    return engine.load(path, key) if needs_key else path


def _print_layers(layers: list[dict[str, Any]]) -> None:
    figures = [Column(title, right_aligned=True) for title in ("max error", "cosine", "own error")]
    rows = (
        (
            layer["node"] if len(layer["node"]) <= _LONGEST_NAME else f"...{layer['node'][3 - _LONGEST_NAME :]}",
            layer["op"],
            _figure(layer["max_error"], ".1e"),
            _figure(layer["cosine"], ".6f"),
            _figure(layer["own_error"], ".1e"),
            _error_bar(layer["own_error"]),
            "departs" if layer["status"] == "departs" else "",
            "unmatched" if layer["status"] == "unmatched" else "",
        )
        for layer in layers
    )
    marks = [Column("", "yellow"), Column("", "red"), Column("")]
    print_table([Column("node"), Column("op", "cyan"), *figures, *marks], rows)
    click.echo()


def _figure(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form) if value else "0"


def _error_bar(error: float | None) -> str:
    return bar(min(max(1 + math.log10(error) / _DECADES, 0), 1), _BAR_WIDTH) if error else ""


def _print_coverage(layers: list[dict[str, Any]]) -> None:
    reasons = Counter(layer["note"] for layer in layers if layer["status"] == "unmatched")
    departing = sum(layer["status"] == "departs" for layer in layers)
    matched = len(layers) - reasons.total()
    click.echo(f"Matched {matched:,} of {counted(len(layers), 'tensor')}, with {counted(departing, 'departure')}.")
    for reason, count in reasons.most_common():
        click.echo(f"  {count:,} unmatched: {reason}")
    for layer in layers:
        if layer["is_output"] and layer["status"] == "unmatched":
            click.echo(f"Output {layer['tensor']!r} could not be compared.")
        elif layer["status"] == "agrees" and layer["note"]:
            click.echo(f"Output {layer['tensor']!r} has the right values; {layer['note']}.")


def _departure_text(layer: dict[str, Any]) -> str:
    lines = [f"First departure: node {layer['node']!r} ({layer['op']})"]
    if layer["own_error"] is not None:
        lines.append(f"its own error is {layer['own_error']:.2g}, and the tolerance {layer['tolerance']:.2g}")
    if nodes := layer["reference_nodes"]:
        lines.append(f"in the reference it is {_listed(nodes)}, giving tensor {layer['reference']!r}")
    if layer["note"]:
        lines.append(layer["note"])
    if nodes := layer["unmatched_before"]:
        lines.append(f"the cause may also be in what leads to it unmatched: {_listed(nodes)}")
    return "\n  ".join(lines)


def _listed(nodes: tuple[str, ...]) -> str:
    shown = ["..."] * (len(nodes) > _MOST_NAMES) + list(map(repr, nodes[-_MOST_NAMES:]))
    return f"node{'s' * (len(nodes) > 1)} {', '.join(shown)}"
