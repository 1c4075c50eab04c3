"""Time a model, or check its outputs, as the official benchmark program does."""

import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dotms._errors import InputError
from dotms._interpreter import Interpreter, runner_of
from dotms._ir.dtypes import STRING, Array
from dotms._model import Model, stored_graph
from dotms._read.file import ModelSource
from dotms._runtime.state import Recording
from dotms._tools.official.accuracy import Accuracy, judge
from dotms._tools.official.dumps import read_dump_settings, write_dumps
from dotms._tools.official.inputs import FilePath, InputShapes, blaming, make_inputs
from dotms._tools.official.out_file import read_out_file
from dotms._tools.profile import Profiler


@dataclass(frozen=True, slots=True)
class NodeTotal:
    """A node's time over all timed runs. Nodes that run as one kernel go by the name of the first."""

    name: str
    op: str
    calls: int
    seconds: float


@dataclass(frozen=True, slots=True)
class BenchmarkResult:
    """The result of `dotms.benchmark`. Times are in seconds."""

    prepare_time: float
    """Loading and a first run, in which weights are packed."""
    run_times: tuple[float, ...] = ()
    profile: tuple[NodeTotal, ...] = ()
    accuracy: Accuracy | None = None
    """Set if there was an `expected_file`."""
    dump_folder: str | None = None
    """Set if there was a `dump_config`."""


def benchmark(
    model: Interpreter | Model | ModelSource,
    input_files: Sequence[FilePath] | FilePath = (),
    *,
    shapes: InputShapes | None = None,
    expected_file: FilePath | None = None,
    accuracy_threshold: float = 0.5,
    cosine_threshold: float | None = None,
    loops: int = 10,
    warm_up_loops: int = 3,
    threads: int = 2,
    profile: bool = False,
    dump_config: FilePath | None = None,
) -> BenchmarkResult:
    """Run on raw .bin files, or on random data. `shapes` gives every input's, in order or by name.

    With `expected_file`, a .out file, the result has `accuracy` and no run times; `accuracy_threshold` is in percent.
    `dump_config` is a JSON file of the official dump settings. An Interpreter keeps its own threads and limits.
    """
    if not (isinstance(loops, int) and isinstance(warm_up_loops, int) and loops >= 1 and warm_up_loops >= 0):
        raise InputError(f"there must be 1 or more loops and 0 or more to warm up, not {loops!r} and {warm_up_loops!r}")
    if math.isnan(accuracy_threshold) or math.isnan(cosine_threshold or 0):
        raise InputError("a threshold must be a number, not NaN")
    dump_settings = None if dump_config is None else read_dump_settings(dump_config)

    start = time.perf_counter()
    interpreter = model if isinstance(model, Interpreter) else Interpreter(model, threads=threads)
    prepare_time = time.perf_counter() - start
    files = [input_files] if isinstance(input_files, str | os.PathLike) else input_files
    arrays = make_inputs(
        stored_graph(interpreter.model).inputs, files, shapes, runner_of(interpreter).backend.max_memory
    )
    start = time.perf_counter()
    outputs = interpreter.run(arrays)
    prepare_time += time.perf_counter() - start

    dump_folder = str(dump_settings.folder) if dump_settings else None
    if dump_settings:
        write_dumps(interpreter, arrays, dump_settings)
    if expected_file is not None:
        with blaming(expected_file) as path:
            expected = read_out_file(path.read_bytes(), {name for name, y in outputs.items() if y.dtype == STRING})
            accuracy = judge(outputs, expected, accuracy_threshold, cosine_threshold)
        return BenchmarkResult(prepare_time, accuracy=accuracy, dump_folder=dump_folder)
    for _ in range(warm_up_loops):
        interpreter.run(arrays)
    return BenchmarkResult(prepare_time, *_time(interpreter, arrays, loops, profile), dump_folder=dump_folder)


def _time(
    interpreter: Interpreter, arrays: list[Array], loops: int, profile: bool
) -> tuple[tuple[float, ...], tuple[NodeTotal, ...]]:
    calls: Counter[tuple[str, str]] = Counter()
    seconds: dict[tuple[str, str], float] = defaultdict(float)

    run_times = []
    for _ in range(loops):
        profiler, recording = Profiler(), Recording()
        start = time.perf_counter()
        runner_of(interpreter).run(arrays, recording=recording if profile else None)
        run_times.append(time.perf_counter() - start)
        profiler.add(recording, start, start + run_times[-1])
        for row in profiler.profile().nodes:
            calls[row.nodes[0], row.op] += row.calls
            seconds[row.nodes[0], row.op] += row.seconds
    return tuple(run_times), tuple(NodeTotal(*key, calls[key], seconds[key]) for key in calls)
