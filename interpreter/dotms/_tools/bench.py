"""Time a model."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dotms._errors import InputError
from dotms._interpreter import Interpreter, runner_of
from dotms._ir.limits import DEFAULT_MAX_MEMORY
from dotms._model import Model
from dotms._read.file import ModelSource
from dotms._runtime.inputs import Inputs
from dotms._runtime.state import Recording
from dotms._tools.observing import input_arrays
from dotms._tools.profile import Profile, Profiler

_FEWEST_RUNS = 3


@dataclass(frozen=True, slots=True)
class Timings:
    """The result of `dotms.bench`. Times are in seconds."""

    backend: Literal["native", "numpy"]
    threads: int
    load: float
    """Reading the file and making the interpreter."""
    first_run: float
    """It also simplifies the graph, plans it and packs its weights. The figures below leave it out."""
    runs: int
    minimum: float
    percentile_10: float
    median: float
    percentile_90: float
    maximum: float
    peak_memory: int | None
    """The most bytes that the whole process has had resident since it started. None on Windows."""
    profile: Profile | None


def bench(
    model: Model | ModelSource,
    inputs: Inputs | Callable[[Model], Inputs],
    *,
    runs: int | None = None,
    seconds: float = 2.0,
    profile: bool = False,
    quantize: bool = False,
    threads: int | None = None,
    backend: Literal["auto", "native", "numpy"] = "auto",
    max_memory: int = DEFAULT_MAX_MEMORY,
    timeout: float | None = None,
) -> Timings:
    """Load a model, run it once, then time `runs` runs or else as many as fit in `seconds`, but at least three.

    `inputs` may be a function that makes them for the loaded model. `profile` times the nodes too, in further runs.
    The other options are those of `Interpreter` and its `run`.
    """
    if runs is not None and not (isinstance(runs, int) and runs > 0):
        raise InputError(f"runs must be a positive whole number, not {runs!r}")
    if not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
        raise InputError(f"seconds must be a positive number, not {seconds!r}")
    start = time.perf_counter()
    interpreter = Interpreter(model, threads=threads, backend=backend, max_memory=max_memory, timeout=timeout)
    load = time.perf_counter() - start
    arrays = input_arrays(interpreter, inputs(interpreter.model) if callable(inputs) else inputs, quantize=quantize)

    def timed_run() -> float:
        start = time.perf_counter()
        interpreter.run(arrays)
        return time.perf_counter() - start

    first_run, times = timed_run(), [timed_run() for _ in _repeat(runs, seconds)]
    peak_memory = _peak_memory()
    profiler = Profiler()
    for _ in _repeat(runs, seconds) if profile else ():
        runner_of(interpreter).run(arrays, recording=(recording := Recording()))
        profiler.add(recording)
    minimum, low, median, high, maximum = np.percentile(times, [0, 10, 50, 90, 100]).tolist()
    return Timings(
        backend=interpreter.backend,
        threads=interpreter.threads,
        load=load,
        first_run=first_run,
        runs=len(times),
        minimum=minimum,
        percentile_10=low,
        median=median,
        percentile_90=high,
        maximum=maximum,
        peak_memory=peak_memory,
        profile=profiler.profile() if profile else None,
    )


def _repeat(runs: int | None, seconds: float) -> Iterator[object]:
    end = time.perf_counter() + seconds
    yield from range(runs or _FEWEST_RUNS)
    while runs is None and time.perf_counter() < end:
        yield None


def _peak_memory() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
