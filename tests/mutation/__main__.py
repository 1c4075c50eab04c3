"""PYTHONPATH=tests python -m mutation --help"""

import sys
from collections import Counter
from pathlib import Path

import click

from dotms._ops.registry import POPULATE
from mutation import PROJECT, campaign
from mutation.corpus import operators_in
from mutation.sanitizers import sanitized_environment


@click.command(context_settings={"show_default": True})
@click.argument("count", type=click.IntRange(1))
@click.option("--first-seed", default=0)
@click.option("--jobs", default=1, type=click.IntRange(1), help="Worker processes.")
@click.option("--sanitize", is_flag=True, help="Run a copy of dotms built with AddressSanitizer and UBSan.")
@click.option(
    "--folder",
    default=PROJECT / "build" / "mutation",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Keeps the corpus, the sanitized copy and the mutants at fault. Delete it to build them afresh.",
)
def main(count, first_seed, jobs, sanitize, folder):
    """Load, infer and run COUNT damaged models. The exit status is 1 if any shows a fault."""
    folder.mkdir(parents=True, exist_ok=True)
    families = [family for group in campaign.prepare(folder, harvest=True) for family in group]
    covered = frozenset().union(*(operators_in(family[0].data) for family in families))
    if missing := sorted({key for key, entry in POPULATE.items() if entry.makes} - covered):
        click.echo(f"Not in the corpus: {', '.join(f'{name} ({schema})' for schema, name in missing)}", err=True)
    variables = sanitized_environment(folder / "sanitized") if sanitize else None
    outcomes = Counter(fault=0)
    for result in campaign.run(folder, range(first_seed, first_seed + count), jobs, variables):
        outcomes[result.outcome] += 1
        if result.outcome == "fault":
            click.echo(f"== seed {result.seed}: {result.detail}")
        if outcomes.total() % 5000 == 0 or outcomes.total() == count:
            click.echo(f"{outcomes.total():,} mutants: " + ", ".join(f"{n:,} {o}" for o, n in sorted(outcomes.items())))
    sys.exit(outcomes["fault"] > 0)


main()
