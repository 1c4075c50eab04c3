"""Timing that the benchmarks share. Rivals take turns, so that a change in the machine's load hits all alike."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from build import HERE, python_of
from engines import grows

SETTLE_SECONDS = 0.06  # Lets the previous engine's threads stop spinning.


@dataclass(frozen=True)
class Entrant:
    engine: str
    python: Path
    variables: dict[str, str] = field(default_factory=dict)
    folder: Path | None = None  # If it runs another file of the same network.


def entrant(root: Path, engine: str, **variables: str) -> Entrant:
    environment = "official" if engine == "official" else "peers"
    return Entrant(engine, Path(sys.executable) if engine == "dotms" else python_of(root, environment), variables)


def race(folder: Path, entrants: Mapping[str, Entrant], threads: int, rounds: int) -> dict[str, float]:
    """Seconds per call, each entrant in its own process. One that fails is reported, and gets no time.

    It is the median, or the mean where the sizes grow, so that every plan counts.
    """
    with contextlib.ExitStack() as stack:
        workers = {}
        for name, each in entrants.items():
            if not each.python.exists():
                continue
            command = [str(each.python), str(HERE / "worker.py"), each.engine, str(each.folder or folder), str(threads)]
            variables = os.environ | {"OPENBLAS_NUM_THREADS": str(threads)} | each.variables
            pipe, log = subprocess.PIPE, stack.enter_context(tempfile.TemporaryFile())
            worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, bufsize=0, env=variables)
            status = _reply(stack.enter_context(worker))
            if status == "ready":
                workers[name] = worker, log
            elif status != "not installed":
                print(f"{name} on {folder.name}: {status or _last_words(worker, log)}", file=sys.stderr)
        times: dict[str, list[float]] = {name: [] for name in workers}
        for _ in range(rounds):
            for name in list(times):
                if reply := _burst(workers[name][0]):
                    times[name].append(float(reply))
                else:
                    print(f"{name} on {folder.name}: {_last_words(*workers[name])}", file=sys.stderr)
                    del times[name]
    middle = statistics.fmean if grows(folder) else statistics.median
    return {name: middle(bursts) for name, bursts in times.items()}


def _burst(worker: subprocess.Popen[bytes]) -> str:
    assert worker.stdin
    time.sleep(SETTLE_SECONDS)
    worker.stdin.write(b"\n")
    return _reply(worker)


def _reply(worker: subprocess.Popen[bytes]) -> str:
    assert worker.stdout
    return worker.stdout.readline().decode().strip()


def _last_words(worker: subprocess.Popen[bytes], log: IO[bytes]) -> str:
    status = worker.wait()
    log.seek(0)
    return f"exit status {status}. " + log.read().decode(errors="replace").strip().rpartition("\n")[2]


def seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def in_turns(rounds: int, *functions: Callable[[], object]) -> list[float]:
    """The median seconds of each function, in this process."""
    times = [[seconds(function) for function in functions] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def compare(what: str, value: float, baseline: float, unit: str = "ms") -> None:
    """Print a measure against its baseline. They come in seconds or bytes."""
    scale = {"ms": 1e3, "MB": 1e-6}[unit]
    print(f"{what:58}{value * scale:9.1f} /{baseline * scale:8.1f} {unit} ={value / baseline:6.2f}", flush=True)


def parser(description: str | None, *, has_root: bool = True) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    if has_root:
        result.add_argument("root", type=Path, metavar="DIR", help="the folder of networks and environments")
    result.add_argument("--rounds", type=int, default=7, help="turns that each rival gets (default: 7)")
    return result
