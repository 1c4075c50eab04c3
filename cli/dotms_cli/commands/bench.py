"""`dotms bench`."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

import dotms
from dotms_cli import _options as options
from dotms_cli._files import refuse_overwriting, write_atomically
from dotms_cli._inputs import InputFiles, InputReader, Preparation
from dotms_cli._inputs.growth import growing
from dotms_cli._json import print_json
from dotms_cli._tensors import Array
from dotms_cli._terminal import Column, bar, bytes_text, counted, print_fields, print_table

if TYPE_CHECKING:
    from dotms import ProfileRow, Timings


@click.command()
@options.model_argument
@options.input_options
@click.option("--runs", type=click.IntRange(min=1), metavar="N", help="Time exactly N runs.")
@click.option(
    "--seconds", type=options.seconds, default="2", show_default=True, metavar="S", help="Else run this long."
)
@click.option(
    "--grow",
    type=options.growth,
    multiple=True,
    metavar="SIZE[=STEP]",
    help="Add STEP (default 1) to an open size on each run, such as width=32 or 'past*'.",
)
@click.option("--profile", is_flag=True, help="Also time each node and each operator.")
@click.option("--trace", type=options.PATH, metavar="OUT.json", help="Save one run's nodes in Chrome's trace format.")
@options.preparation_options
@options.engine_options
@options.key_option
@options.json_option
def bench(
    model_path: Path,
    key: str | None,
    inputs: InputFiles,
    runs: int | None,
    seconds: float,
    grow: tuple[tuple[str, int], ...],
    profile: bool,
    trace: Path | None,
    preparation: Preparation,
    engine: options.Engine,
    as_json: bool,
) -> None:
    """Measure a model's load time, speed and memory.

    Inputs that have no file are random.
    """

    def read_inputs(model: dotms.Model) -> list[Array] | Iterator[list[Array]]:
        if trace:
            refuse_overwriting(trace, [model_path, *inputs.paths(model.input_names)])
        reader = InputReader(model, preparation, engine.max_memory)
        arrays = dataclasses.replace(inputs, random=True).read(reader)
        return growing(reader, arrays, grow) if grow else arrays

    start = time.perf_counter()
    model = engine.load(model_path, key)
    reading = time.perf_counter() - start
    timings = dotms.bench(
        model,
        read_inputs,
        runs=runs,
        seconds=seconds,
        profile=profile or trace is not None,
        quantize=preparation.quantize,
        **dataclasses.asdict(engine),
    )
    timings = dataclasses.replace(timings, load=reading + timings.load)
    if trace and timings.profile:
        write_atomically(trace, timings.profile.chrome_trace().encode())
    (_print_as_json if as_json else _print_as_text)(timings if profile else dataclasses.replace(timings, profile=None))


def _print_as_json(timings: "Timings") -> None:
    document = dataclasses.asdict(dataclasses.replace(timings, profile=None))
    if profile := timings.profile:
        tables = {"nodes": profile.nodes, "operators": profile.operators, "overheads": profile.overheads}
        document["profile"] = {title: list(map(dataclasses.asdict, rows)) for title, rows in tables.items()}
        document["profile"]["seconds"] = profile.seconds
    print_json(document)


def _print_as_text(timings: "Timings") -> None:
    """The summary comes last, where a long profile does not scroll it away."""
    if profile := timings.profile:
        if profile.nodes:
            _print_rows(profile.nodes, "node", [_nodes_text(row.nodes) for row in profile.nodes])
        rows = sorted(profile.operators + profile.overheads, key=lambda row: -row.seconds)
        _print_rows(rows, "", [bar(row.share / (rows[0].share or 1)) for row in rows])
    spread = f"{_time_text(timings.percentile_10)} to {_time_text(timings.percentile_90)} (10th to 90th percentile)"
    print_fields(
        ("backend", f"{timings.backend}, {counted(timings.threads, 'thread')}"),
        ("load", _time_text(timings.load)),
        ("first run", _time_text(timings.first_run)),
        ("median", f"{_time_text(timings.median)} over {counted(timings.runs, 'run')}"),
        ("mean", _time_text(timings.mean) + (f"; profiled, {_time_text(profile.seconds)}" if profile else "")),
        ("spread", spread),
        ("extremes", f"{_time_text(timings.minimum)} to {_time_text(timings.maximum)}"),
        ("peak memory", bytes_text(timings.peak_memory)),
    )


def _print_rows(rows: Sequence["ProfileRow"], last_title: str, last_cells: Sequence[str]) -> None:
    has_repeats = any(row.calls > 1 for row in rows)
    figures = (Column(title, right_aligned=True) for title in ("calls", "ms", "share", "GFLOP/s"))
    cells = (
        (
            row.op,
            f"{row.calls:,}" if has_repeats else "",
            f"{row.seconds * 1e3:,.3f}",
            f"{row.share:.1%}",
            "" if row.gflops is None else f"{row.gflops:.1f}",
            ", ".join(row.kernels),
            last,
        )
        for row, last in zip(rows, last_cells, strict=True)
    )
    print_table([Column("operator"), *figures, Column("kernel", "cyan"), Column(last_title)], cells)
    click.echo()


def _nodes_text(names: Sequence[str]) -> str:
    return names[0] + f" and {len(names) - 1} more" * (len(names) > 1)


def _time_text(seconds: float) -> str:
    unit, per_second = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    value = seconds * per_second
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"
