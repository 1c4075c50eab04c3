"""`dotms run`."""

import dataclasses
from pathlib import Path

import click

import dotms
from dotms_cli import _options as options
from dotms_cli._classes import Ranking, print_ranking, rank_outputs, read_labels
from dotms_cli._files import refuse_overwriting, write_atomically
from dotms_cli._findings import failure_text, print_findings
from dotms_cli._inputs import InputFiles, InputReader, Preparation
from dotms_cli._json import print_json
from dotms_cli._summary import print_summaries, summarize
from dotms_cli._tensors import Array, print_tensors, tensor_json, type_text
from dotms_cli._terminal import counted, print_heading, tell

_TOP_WITH_LABELS = 5


@click.command()
@options.model_argument
@options.input_options
@click.option("-o", "--out", type=options.PATH, metavar="OUT.npz", help="Save the outputs, in the model's order.")
@click.option("--top", type=click.IntRange(min=1), metavar="K", help="Print the K best classes of each output.")
@click.option("--labels", "labels_path", type=options.PATH, metavar="FILE", help="The classes' names, one a line.")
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
    top: int | None,
    labels_path: Path | None,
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
    model = engine.load(model_path, key)
    if model.input_names and not inputs:
        _list_inputs(model, as_json)
        raise click.UsageError("give each input with -i [NAME=]FILE, or use --random")
    labels = read_labels(labels_path) if labels_path else []
    interpreter = engine.interpreter(model)
    arrays = inputs.read(InputReader(model, preparation, engine.max_memory))
    if out:
        refuse_overwriting(out, [model_path, *inputs.paths(model.input_names)])

    if dump_folder:
        saved = dotms.dump(interpreter, arrays, dump_folder, quantize=preparation.quantize)
        tell(f"Saved {counted(len(saved), 'tensor')}; see {dump_folder / 'index.json'}.")
    report = _check(interpreter, arrays, preparation.quantize, as_json) if check else {}
    outputs = interpreter.run(arrays, names or None, quantize=preparation.quantize)

    if out:
        from dotms_cli._npz import encode_npz  # Brings zipfile, which is slow to import.

        write_atomically(out, encode_npz(outputs.items()))
    rankings = rank_outputs(outputs, top or _TOP_WITH_LABELS, labels) if top or labels else [[] for _ in outputs]
    if as_json:
        print_json({"outputs": _outputs_json(outputs, rankings)} | report)
    else:
        _print_as_text(outputs, rankings)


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


def _outputs_json(outputs: dotms.Outputs, rankings: list[Ranking]) -> list[dict[str, object]]:
    pairs = zip(outputs.items(), rankings, strict=True)
    return [summarize(*output) | ({"top": ranking} if ranking else {}) for output, ranking in pairs]


def _print_as_text(outputs: dotms.Outputs, rankings: list[Ranking]) -> None:
    pairs = list(zip(outputs.items(), rankings, strict=True))
    print_summaries(output for output, ranking in pairs if not ranking)
    for (name, array), ranking in pairs:
        if ranking:
            print_heading(f"{name}  {type_text(array)}")
            print_ranking(ranking)
