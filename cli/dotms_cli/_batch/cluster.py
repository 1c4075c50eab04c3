"""Run a batch on a Dask cluster. Inputs and results travel as bytes, so workers need no shared file system."""

import itertools
import logging
import uuid
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

import click
from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker, wait
from distributed.client import ClosedClientError
from distributed.comm.addressing import resolve_address

from dotms_cli._batch.job import Job, Outcome, Task
from dotms_cli._terminal import explain, tell

_TASKS_PER_THREAD = 2  # Enough to hide the transfers, and few enough to keep memory flat.


class _JobHolder(WorkerPlugin):
    """The scheduler hands a plugin to each worker once, also to those that join later."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.name = f"dotms-{uuid.uuid4().hex}"


def _process(holder_name: str, task: Task) -> Outcome:
    holder = get_worker().plugins[holder_name]
    assert isinstance(holder, _JobHolder)
    return holder.job.process(task)


def process_on_cluster(address: str, job: Job, tasks: Iterator[Task]) -> Generator[Outcome, None, None]:
    """The outcomes, in the order in which they finish."""
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # It logs tracebacks for what it also raises.
    try:
        resolve_address(address)  # A client that is given a malformed one hangs on exit.
        client = Client(address)
    except (OSError, ValueError) as error:
        raise click.ClickException(f"cannot reach a Dask scheduler at {address!r}: {explain(error)}") from None
    holder = _JobHolder(job)
    with client:
        try:
            _require_same_dotms(client)
            client.register_plugin(holder)
            yield from _stream(client, holder.name, tasks)
        except (CancelledError, ClosedClientError, OSError) as error:
            raise click.ClickException(f"lost the cluster at {address!r}: {explain(error)}") from None
        finally:
            if client.status == "running":
                with suppress(OSError, ValueError):  # The scheduler is gone, or never got the plugin.
                    client.unregister_worker_plugin(holder.name)


def _require_same_dotms(client: Client) -> None:
    """The scheduler and the workers unpickle its objects."""
    ours = version("dotms")
    try:
        matches = {client.run_on_scheduler(version, "dotms"), *client.run(version, "dotms").values()} == {ours}
    except PackageNotFoundError:
        matches = False
    if not matches:
        raise click.ClickException(f"the cluster's scheduler and all its workers need dotms {ours} installed")


def _stream(client: Client, holder_name: str, tasks: Iterator[Task]) -> Iterator[Outcome]:
    if not client.nthreads():
        tell("Waiting for the cluster to have a worker.")
    running: dict[Future[Outcome], str] = {}
    while True:
        room = _TASKS_PER_THREAD * max(1, sum(client.nthreads().values())) - len(running)
        for task in itertools.islice(tasks, max(0, room)):
            running[client.submit(_process, holder_name, task, pure=False)] = task.name
        if not running:
            return
        for future in wait(list(running), return_when="FIRST_COMPLETED").done:
            name = running.pop(future)
            try:
                yield future.result()
            except KilledWorker:
                yield Outcome(name, failure="every worker that tried it died")
