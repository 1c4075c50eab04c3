"""PYTHONPATH=tests python -m graphs --help"""

import functools
import math
import os
import sys
import time
from collections import Counter
from pathlib import Path

import click

from graphs import campaign
from graphs.themes import PATTERNS, THEMES


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=0, type=click.IntRange(0), help="The first graph's.")
@click.option("--count", default=100, type=click.IntRange(1))
@click.option("--jobs", default=1, type=click.IntRange(1), help="Worker processes.")
@click.option("--theme", type=click.Choice(list(THEMES)), help="By default they take turns.")
@click.option("--pattern", type=click.Choice(sorted(PATTERNS)), metavar="NAME", help="Try it half of the time.")
@click.option("--precision", default="float32", type=click.Choice(["float32", "float16"]))
@click.option("--seconds", default=math.inf, help="Start no graph after this long.")
@click.option("--save", type=click.Path(file_okay=False, path_type=Path), help="Keeps the failing models and inputs.")
def main(seed, count, jobs, theme, pattern, precision, seconds, save):
    """Compare the native backend with NumPy on random graphs, each with a sequence of shapes and kinds of data.

    A failing graph is minimised and printed. The exit status is 1 on any disagreement or crash.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # For the workers.
    trial = functools.partial(campaign.trial, theme=theme, favourite=pattern, folder=save, precision=precision)
    tally, start = Counter(graphs=0, faults=0), time.monotonic()
    for result in campaign.run(range(seed, seed + count), jobs, seconds, trial):
        tally.update(result.tally, graphs=1, faults=bool(result.fault))
        if result.fault:
            click.echo(f"== seed {result.seed}: {result.fault}")
    click.echo("; ".join([*(f"{name}: {n:,}" for name, n in tally.items()), f"{time.monotonic() - start:.0f} s"]))
    sys.exit(tally["faults"] > 0)


main()
