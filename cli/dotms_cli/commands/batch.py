"""`dotms batch`."""

import dataclasses
import errno
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path

import click

import dotms
from dotms_cli import _options as options
from dotms_cli._batch.folders import Folders, fingerprint
from dotms_cli._batch.job import Job, Outcome, Task
from dotms_cli._extras import require_extra
from dotms_cli._inputs import InputReader, Preparation
from dotms_cli._inputs.folder import input_names
from dotms_cli._json import print_json
from dotms_cli._terminal import explain, tell

_CLEAR_LINE = "\r\x1b[K"  # Makes room for a message where the progress bar is. Click drops the code from a pipe.


@dataclasses.dataclass
class _Tally:
    done: int = 0
    already_done: int = 0
    failed: list[dict[str, str]] = dataclasses.field(default_factory=list)

    def fail(self, name: str, reason: str) -> None:
        self.failed.append({"file": name, "error": reason})
        if sys.stderr.isatty():
            click.echo(_CLEAR_LINE, err=True, nl=False)
        tell(f"Failed: {name}: {reason}")


@click.command()
@options.model_argument
@click.argument("folder", type=options.PATH)
@click.option("-o", "--out", type=options.PATH, required=True, metavar="FOLDER", help="Where the results go.")
@click.option("--cluster", metavar="ADDRESS", help="Run on the Dask cluster whose scheduler is there.")
@options.preparation_options
@options.engine_options
@options.key_option
@options.json_option
def batch(
    model_path: Path,
    key: str | None,
    folder: Path,
    out: Path,
    cluster: str | None,
    preparation: Preparation,
    engine: options.Engine,
    as_json: bool,
) -> None:
    """Run a model on every file in a folder.

    The outputs for NAME go to NAME.npz in the output folder. A bad file is reported and the rest go on. Run the same
    command again to resume.
    """
    if not folder.is_dir():
        raise dotms.InputError(f"{folder}: there is no such folder")
    if out.exists() and out.samefile(folder):
        raise click.UsageError("the results need a folder of their own, or they would be taken for inputs")
    if cluster:
        require_extra("cluster", module="distributed", package='"dask[distributed]"', purpose="--cluster")
        engine = dataclasses.replace(engine, threads=engine.threads or 1)  # A worker already runs a task per core.
    model = engine.load(model_path, key)
    if cluster and key:
        tell("Warning: the cluster gets the model decrypted. The key stays here.")
    rounding = [] if engine.precision == "float32" else [engine.precision]  # Stamps made without it stay valid.
    folders = Folders(folder, out, fingerprint(model, preparation, engine.backend, *rounding))
    job = Job(engine.interpreter(model), InputReader(model, preparation, engine.max_memory))
    tally = _Tally()
    names = input_names(folder, job.reader, lambda error: tally.fail(error.filename, str(error.strerror)), out)
    folders.prepare(names)

    with click.progressbar(length=len(names), file=sys.stderr, show_pos=True, hidden=not sys.stderr.isatty()) as bar:
        tasks = _pending_tasks(folders, names, tally, bar.update)
        with closing(_process(job, tasks, cluster)) as outcomes:
            for outcome in outcomes:
                _record(outcome, folders, tally)
                bar.update(1)

    if as_json:
        print_json(dataclasses.asdict(tally))
    else:
        click.echo(f"{tally.done:,} done, {tally.already_done:,} already done, {len(tally.failed):,} failed")
    if tally.failed:
        raise click.exceptions.Exit(1)


def _pending_tasks(folders: Folders, names: list[str], tally: _Tally, advance: Callable[[int], None]) -> Iterator[Task]:
    """Read each file only when its turn comes."""
    for name in names:
        try:
            task = folders.task(name)
        except (dotms.Error, OSError, MemoryError) as error:
            _record(Outcome(name, failure=explain(error)), folders, tally)
        else:
            if task:
                yield task
                continue
            tally.already_done += 1
        advance(1)


def _process(job: Job, tasks: Iterator[Task], cluster: str | None) -> Generator[Outcome, None, None]:
    if cluster:
        from dotms_cli._batch.cluster import process_on_cluster

        yield from process_on_cluster(cluster, job, tasks)
    else:
        yield from map(job.process, tasks)


def _record(outcome: Outcome, folders: Folders, tally: _Tally) -> None:
    if outcome.failure is not None:
        folders.discard(outcome.name)
        tally.fail(outcome.name, outcome.failure)
        return
    try:
        folders.save(outcome.name, outcome.result)
        tally.done += 1
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):  # The rest would fail too.
            raise
        tally.fail(outcome.name, explain(error))
