"""`dotms diff` over a folder of inputs."""

import dataclasses
import functools
import math
import sys
from pathlib import Path

import click

import dotms
from dotms_cli._inputs import InputReader
from dotms_cli._inputs.folder import input_names, read_regular_file
from dotms_cli._json import print_json
from dotms_cli._tensors import Array
from dotms_cli._terminal import Column, counted, explain, print_table, print_verdict, tell


def compare_over_folder(
    interpreter: dotms.Interpreter,
    reference: dotms.Model | Path,
    folder: Path,
    reader: InputReader,
    tolerance: float | None,
    *,
    as_json: bool,
) -> bool:
    """Print the report, and say whether every file was compared and none is too far off."""
    if isinstance(reference, Path) and reference.is_dir():
        raise click.UsageError("dumps hold one run, so they cannot be compared over a folder of inputs")
    if tolerance is not None and math.isnan(tolerance):
        raise click.UsageError("--tolerance must be a number from 0 up")
    closed: list[tuple[str, str]] = []
    names = input_names(folder, reader, on_error=lambda error: closed.append((error.filename, explain(error))))

    def read(name: str) -> list[Array]:
        content = read_regular_file(folder / name)
        return reader.in_order(reader.read(Path(name).name, content, range(len(reader.names))))

    with click.progressbar(names, file=sys.stderr, show_pos=True, hidden=not sys.stderr.isatty()) as progress:
        cases = ((name, functools.partial(read, name)) for name in progress)
        result = dotms.agreement(interpreter, reference, cases, quantize=reader.preparation.quantize)
    result = dataclasses.replace(result, failed=(*closed, *result.failed))

    largest = result.worst[0].error if result.worst else 0.0
    is_close = largest < math.inf and (tolerance is None or largest <= tolerance)
    agrees = is_close and not result.failed
    for name, reason in result.failed:
        tell(f"Failed: {name}: {reason}")
    if as_json:
        failed = [{"file": name, "error": reason} for name, reason in result.failed]
        print_json({"agrees": agrees, **dataclasses.asdict(result), "failed": failed})
        return agrees
    for note in result.notes:
        tell(note)
    if result.compared:
        _print_tables(result)
    verdict = f"Compared {counted(result.compared, 'file')}"
    verdict += f"; {len(result.failed):,} failed." if result.failed else "."
    if largest == math.inf:
        verdict += " An output has another shape than the reference's, or a stray NaN or infinity."
    elif not is_close:
        verdict += f" The largest error is {largest:.2g}, and the tolerance {tolerance:.2g}."
    print_verdict(verdict, is_good=agrees)
    return agrees


def _print_tables(result: "dotms.Agreement") -> None:
    titles = ("same top class", "median error", "90%", "99%", "largest", "max difference")
    rows = (
        (
            output.name,
            "" if output.same_top_class is None else _share(output.same_top_class),
            *map(_figure, (*output.error_percentiles.values(), output.max_error)),
        )
        for output in result.outputs
    )
    print_table([Column("output"), *(Column(title, right_aligned=True) for title in titles)], rows)
    click.echo()
    if result.worst:
        has_several = len(result.outputs) > 1
        print_table(
            [Column("worst files"), Column("output", "cyan"), Column("error", right_aligned=True), Column("", "red")],
            ((case.name, case.output * has_several, _figure(case.error), case.note) for case in result.worst),
        )
        click.echo()


def _share(share: float) -> str:
    """Only all is 100%."""
    return f"{share if share == 1 else min(share, 0.999):.1%}"


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.1e}" if value else "0"
