"""`dotms run`."""

import dataclasses
from pathlib import Path
from typing import Any, Literal

import click

import dotms
from dotms_cli import _options as options
from dotms_cli._files import refuse_overwriting, write_atomically
from dotms_cli._findings import failure_text, print_findings
from dotms_cli._inputs import InputFiles, InputReader, Preparation
from dotms_cli._json import print_json
from dotms_cli._results.classes import Ranking, print_legend, print_ranking, rank_outputs
from dotms_cli._results.detections import find_detections, print_detections
from dotms_cli._results.formats import format_of
from dotms_cli._results.labels import read_labels
from dotms_cli._results.run import Run
from dotms_cli._summary import all_values, print_summaries, summarize
from dotms_cli._tensors import Array, print_tensors, tensor_json, type_text
from dotms_cli._terminal import counted, print_heading, tell

_TOP_WITH_LABELS = 5


@click.command()
@options.model_argument
@options.input_options
@click.option(
    "-o",
    "--out",
    type=options.PATH,
    metavar="FILE",
    help="Save the outputs as .npz, or the result as a picture (.png...) or a sound (.wav).",
)
@click.option(
    "--draw",
    type=click.Choice(["image", "mask", "overlay"]),
    help="What -o draws: values as colours, classes, or classes on the input.  [default: by the output]",
)
@click.option(
    "--range",
    "value_range",
    type=options.value_range,
    metavar="LOW,HIGH",
    help="The values that -o draws as black and white.  [default: by the output]",
)
@click.option("--top", type=click.IntRange(min=1), metavar="K", help="Print the K best classes of each output.")
@click.option(
    "--labels", "labels_path", type=options.PATH, metavar="FILE", help="The classes' names: one a line, or .json."
)
@click.option("--min-score", type=float, metavar="S", help="Leave out detections that score less.")
@click.option("--values", "with_values", is_flag=True, help="With --json, give all of each output's values.")
@click.option("--output", "names", multiple=True, metavar="NAME", help="Give this tensor, or this node's, instead.")
@click.option("--dump", "dump_folder", type=options.PATH, metavar="FOLDER", help="Save every tensor of the run.")
@click.option("--check", is_flag=True, help="Stop at the first NaN or infinity; list values too large for float16.")
@options.preparation_options
@options.engine_options
@options.key_option
@options.json_option
def run(
    model_path: Path,
    key: str | None,
    inputs: InputFiles,
    out: Path | None,
    draw: Literal["image", "mask", "overlay"] | None,
    value_range: tuple[float, float] | None,
    top: int | None,
    labels_path: Path | None,
    min_score: float | None,
    with_values: bool,
    names: tuple[str, ...],
    dump_folder: Path | None,
    check: bool,
    preparation: Preparation,
    engine: options.Engine,
    as_json: bool,
) -> None:
    """Run a model and summarise its outputs.

    With no input, list what the model expects.
    """
    out_format = format_of(out) if out else None
    if (draw or value_range) and out_format != "picture":
        raise click.UsageError("--draw and --range need a picture to save, such as -o result.png")
    if with_values and not as_json:
        raise click.UsageError("--values needs --json")
    model = engine.load(model_path, key)
    if model.input_names and not inputs:
        _list_inputs(model, as_json)
        raise click.UsageError("give each input with -i [NAME=]FILE, or use --random")
    labels = read_labels(labels_path) if labels_path else {}
    interpreter = engine.interpreter(model)
    reader = InputReader(model, preparation, engine.max_memory)
    arrays, files = inputs.read_with_files(reader)
    if out:
        refuse_overwriting(out, [model_path, *filter(None, [labels_path]), *inputs.paths(model.input_names)])

    if dump_folder:
        saved = dotms.dump(interpreter, arrays, dump_folder, quantize=preparation.quantize)
        tell(f"Saved {counted(len(saved), 'tensor')}; see {dump_folder / 'index.json'}.")
    report: dict[str, Any] = _check(interpreter, arrays, preparation.quantize, as_json) if check else {}
    outputs = interpreter.run(arrays, names or None, quantize=preparation.quantize)

    finished = Run(reader, files, arrays, outputs)

    # Each writer is imported only when used: they bring zipfile, Pillow and libsndfile.
    if out and out_format == "archive":
        from dotms_cli._npz import encode_npz

        write_atomically(out, encode_npz(outputs.items()))
    if (detections := find_detections(finished, labels, min_score)) is not None:
        report["detections"] = detections
    if out and out_format == "picture":
        from dotms_cli._results.pictures import save_picture

        report["picture"] = save_picture(out, finished, detections, labels, draw, value_range)
    if out and out_format == "sound":
        from dotms_cli._results.sounds import save_sound

        report["sound"] = save_sound(out, finished)

    legend = report.get("picture", {}).get("classes")
    if legend or detections is not None:
        labels = {}  # They have found their use.
    rankings = rank_outputs(outputs, top or _TOP_WITH_LABELS, labels) if top or labels else [[] for _ in outputs]
    if as_json:
        print_json({"outputs": _outputs_json(outputs, rankings, with_values)} | report)
        return
    _print_as_text(outputs, rankings)
    if detections is not None:
        click.echo()
        print_detections(detections)
    if legend:
        click.echo()
        print_legend(legend)


def _check(interpreter: dotms.Interpreter, arrays: list[Array], quantize: bool, as_json: bool) -> dict[str, object]:
    """Ends the command at NaN or infinity. Otherwise returns the findings' part of the JSON."""
    findings = dotms.check(interpreter, arrays, quantize=quantize)
    report: dict[str, object] = {"check": dataclasses.asdict(findings)}
    if not as_json:
        print_findings(findings)
    if findings.first_non_finite is None:
        return report
    if as_json:
        print_json(report)
    raise click.ClickException(failure_text(findings.first_non_finite))


def _list_inputs(model: dotms.Model, as_json: bool) -> None:
    if as_json:
        print_json({"inputs": [tensor_json(tensor) for tensor in model.inputs]})
    else:
        print_tensors("input", model.inputs)


def _outputs_json(outputs: dotms.Outputs, rankings: list[Ranking], with_values: bool) -> list[dict[str, object]]:
    return [
        summarize(name, array)
        | ({"top": ranking} if ranking else {})
        | ({"values": all_values(array)} if with_values else {})
        for (name, array), ranking in zip(outputs.items(), rankings, strict=True)
    ]


def _print_as_text(outputs: dotms.Outputs, rankings: list[Ranking]) -> None:
    pairs = list(zip(outputs.items(), rankings, strict=True))
    print_summaries(output for output, ranking in pairs if not ranking)
    for (name, array), ranking in pairs:
        if ranking:
            print_heading(f"{name}  {type_text(array)}")
            print_ranking(ranking)
