"""Time a model."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dotms._errors import InputError
from dotms._interpreter import Interpreter, runner_of
from dotms._ir.dtypes import Array
from dotms._ir.limits import DEFAULT_MAX_MEMORY
from dotms._model import Model
from dotms._read.file import ModelSource
from dotms._runtime.inputs import Inputs
from dotms._runtime.state import Recording
from dotms._system import peak_memory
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
    peak_memory: int
    """The most bytes that the whole process has had resident since it started."""
    profile: Profile | None
    mean: float
    """Unlike the median, it counts costs that only some runs pay, such as planning for new sizes."""


def bench(
    model: Model | ModelSource,
    inputs: Inputs | Iterator[Inputs] | Callable[[Model], Inputs | Iterator[Inputs]],
    *,
    runs: int | None = None,
    seconds: float = 2.0,
    profile: bool = False,
    quantize: bool = False,
    threads: int | None = None,
    backend: Literal["auto", "native", "numpy"] = "auto",
    max_memory: int = DEFAULT_MAX_MEMORY,
    timeout: float | None = None,
    precision: Literal["float32", "float16"] = "float32",
) -> Timings:
    """Load a model, run it once, then time `runs` runs or else as many as fit in `seconds`, but at least three.

    `inputs` may be an iterator, which gives those of each run, or a function that makes either for the loaded model.
    `profile` times the nodes too, in further runs. The other options are those of `Interpreter` and its `run`.
    """
    if runs is not None and not (isinstance(runs, int) and runs > 0):
        raise InputError(f"runs must be a positive whole number, not {runs!r}")
    if not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
        raise InputError(f"seconds must be a positive number, not {seconds!r}")
    start = time.perf_counter()
    interpreter = Interpreter(
        model, threads=threads, backend=backend, max_memory=max_memory, timeout=timeout, precision=precision
    )
    load = time.perf_counter() - start
    given = inputs(interpreter.model) if callable(inputs) else inputs
    feeds: Iterator[list[Array]]
    if isinstance(given, Iterator):
        feeds = (input_arrays(interpreter, each, quantize=quantize) for each in given)
    else:
        feeds = itertools.repeat(input_arrays(interpreter, given, quantize=quantize))

    def timed_run(arrays: list[Array]) -> float:
        start = time.perf_counter()
        interpreter.run(arrays)
        return time.perf_counter() - start

    (first_run,) = map(timed_run, _take(feeds, 1, seconds))
    times = list(map(timed_run, _take(feeds, runs, seconds)))
    peak = peak_memory()
    profiler = Profiler()
    for arrays in _take(feeds, runs, seconds) if profile else ():
        recording, start = Recording(), time.perf_counter()
        runner_of(interpreter).run(arrays, recording=recording)
        profiler.add(recording, start, time.perf_counter())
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
        peak_memory=peak,
        profile=profiler.profile() if profile else None,
        mean=sum(times) / len(times),
    )


def _take(feeds: Iterator[list[Array]], runs: int | None, seconds: float) -> Iterator[list[Array]]:
    end, count = time.perf_counter() + seconds, 0
    for count, arrays in enumerate(feeds, 1):
        yield arrays
        if count == runs or (runs is None and count >= _FEWEST_RUNS and time.perf_counter() >= end):
            return
    if count < (runs or 1):
        raise InputError("the inputs ran out: the first run, each timed run and each profiled run takes its own")
