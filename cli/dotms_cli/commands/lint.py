"""`dotms lint`."""

import dataclasses
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

import dotms
from dotms_cli import _options as options
from dotms_cli._inputs import InputFiles, Preparation
from dotms_cli._inputs.reader import InputReader
from dotms_cli._inputs.shapes import shapes_by_name
from dotms_cli._json import print_json
from dotms_cli._terminal import counted, print_fields, print_heading, print_verdict

if TYPE_CHECKING:
    from dotms import Lint, LintFinding

_MOST_NODES = 5


@click.command()
@options.model_argument
@click.option("--release", metavar="X.Y.Z", help="The release of the official runtime.  [default: the newest known]")
@options.input_options
@options.preparation_options
@options.max_memory_option
@options.timeout_option
@options.key_option
@options.json_option
def lint(
    model_path: Path,
    key: str | None,
    release: str | None,
    inputs: InputFiles,
    preparation: Preparation,
    max_memory: int,
    timeout: float | None,
    as_json: bool,
) -> None:
    """List what the official CPU runtime would refuse or compute differently.

    With inputs, it also runs the model once, for the rules that depend on data. The status is 1 if it finds anything.
    """
    model = dotms.load(model_path, max_memory=max_memory, key=key)
    report = dotms.lint(
        model,
        inputs.read(InputReader(model, preparation, max_memory)) if inputs else None,
        shapes=shapes_by_name(preparation.shapes, model.inputs) if preparation.shapes else None,
        quantize=preparation.quantize,
        max_memory=max_memory,
        timeout=timeout,
        **({} if release is None else {"release": release}),
    )
    if as_json:
        print_json(dataclasses.asdict(report))
    else:
        _print_as_text(report, release)
    if report.findings or report.problem:
        click.get_current_context().exit(1)


def _print_as_text(report: "Lint", asked: str | None) -> None:
    groups: dict[tuple[str, str], list[LintFinding]] = defaultdict(list)
    for finding in report:
        groups[finding.rule, finding.reason].append(finding)
    for group in groups.values():
        _print_group(group)
        click.echo()
    if asked not in (None, report.release):
        click.echo(f"Release {asked} was not examined, so these are the rules of {report.release}.")
    if report.problem:
        print_verdict(f"dotms cannot run it either, so there may be more: {report.problem}", is_good=False)
    elif not report.observed:
        click.echo("Give inputs with -i to check what depends on data too.")
    count = counted(len(report), "finding") if report else "No findings"
    print_verdict(f"{count} for release {report.release}.", is_good=not report and not report.problem)


def _print_group(group: "list[LintFinding]") -> None:
    first = group[0]
    nodes = [f"{finding.node} ({finding.op})" for finding in group[:_MOST_NODES] if finding.node is not None]
    more = f" and {len(group) - _MOST_NODES:,} more" * (len(group) > _MOST_NODES)
    print_heading(f"{first.rule}: {first.effect}")
    print_fields(
        ("where", ", ".join(nodes) + more or "the whole file"),
        ("official runtime", first.reason),
        ("way round", first.way_round),
        ("holds for", ", ".join(first.releases) + f", on {first.processors}" * (first.processors != "any")),
        ("evidence", first.evidence),
    )
