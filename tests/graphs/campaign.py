"""Try many seeds in worker processes, so that a crash is one more fault."""

import json
import math
import multiprocessing
import queue
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field, replace

import numpy as np

from graphs.cases import random_case
from graphs.compare import first_fault, outcome
from graphs.graph import reference
from graphs.minimise import minimised


@dataclass
class Result:
    seed: int
    fault: str | None = None
    tally: Counter = field(default_factory=Counter)


def trial(seed, theme=None, favourite=None, folder=None, precision="float32"):
    """A failing case is minimised, and saved in `folder` if there is one."""
    with np.errstate(all="ignore"):
        case = replace(random_case(seed, theme, favourite), precision=precision)
        tally = Counter(nodes=len(case.nodes))
        if not (fault := first_fault(case, tally)):
            return Result(seed, None, tally)
        case, fault = minimised(case, fault)
        if folder:
            _save(case, fault, folder / f"seed_{seed}")
    return Result(seed, "\n  ".join([str(fault), *case.listing()]), tally)


def run(seeds, jobs=1, seconds=math.inf, trial=trial):
    """Yields the results in order. No trial starts after `seconds`."""
    deadline, idle = time.monotonic() + seconds, queue.SimpleQueue()
    for _ in range(jobs):
        idle.put(_new_worker())

    def isolated(seed):
        if time.monotonic() > deadline:
            return None
        worker = idle.get()
        try:
            return worker.submit(trial, seed).result()
        except BrokenProcessPool:
            worker.shutdown()
            worker = _new_worker()
            return Result(seed, "crash: the process ended")
        except Exception as error:
            return Result(seed, "exception: " + "".join(traceback.format_exception(error)))
        finally:
            idle.put(worker)

    try:
        with ThreadPoolExecutor(jobs) as threads:
            yield from filter(None, threads.map(isolated, seeds))
    finally:
        while not idle.empty():
            idle.get().shutdown()


def _new_worker():
    """A pool of its own, since a crash breaks a whole pool and would not show whose seed it was."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _save(case, fault, folder):
    """The model, and each run's inputs with NumPy's outputs."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.ms").write_bytes(model := case.model())
    for number, run in enumerate(case.runs):
        want = outcome(reference(model, case.precision), run)
        outputs = {f"out_{i}": y for i, y in enumerate([] if isinstance(want, Exception) else want)}
        np.savez(folder / f"run_{number}.npz", **{f"in_{i}": x for i, x in enumerate(run.values())}, **outputs)
    about = {
        "schema": "current",
        "ops": sorted({node.op for node in case.nodes}),
        "origin": "tests/graphs",
        "expected_from": ["the NumPy backend"],
        "rtol": 1e-3,
        "atol": 1e-4,
        "fault": str(fault),
        "graph": case.listing(),
    }
    (folder / "case.json").write_text(json.dumps(about, indent=1))
