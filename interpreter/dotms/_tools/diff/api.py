"""Find the first layer at which a model departs from a reference."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from dotms._errors import InputError, InvalidModelError, UnsupportedError
from dotms._interpreter import Interpreter, runner_of
from dotms._ir.dtypes import Array
from dotms._model import Model
from dotms._read.file import ModelSource
from dotms._runtime.inputs import Inputs
from dotms._shapes import TensorInfo
from dotms._tools.diff.comparison import Comparison
from dotms._tools.diff.dumps import Dumps
from dotms._tools.diff.feeds import feeds, random_input
from dotms._tools.diff.measure import distance
from dotms._tools.diff.recording import Recording, Sample
from dotms._tools.diff.report import Diff
from dotms._tools.diff.trace import Trace, output_samples
from dotms._tools.observing import input_arrays

_SAME_INPUT = 1e-3  # A device may have rounded its input to float16.
_SAME_DIRECTION = 0.999


def diff(
    model: Interpreter | Model | ModelSource,
    reference: Interpreter | Model | ModelSource,
    inputs: Inputs | None = None,
    *,
    tolerance: float | None = None,
    quantize: bool = False,
) -> Diff:
    """Compare a model, layer by layer, with another, with its .onnx or .tflite source, or with a folder of dumps.

    `inputs` are as the model takes them; by default they are the dumps' own, or else seeded random values.
    `tolerance` is the largest relative error of one layer; by default it follows each layer's precision.
    A reference that is not an Interpreter runs in float32, whatever the model's `precision`.
    `quantize` takes floats for quantized inputs.
    """
    if tolerance is not None and not (isinstance(tolerance, int | float) and 0 <= tolerance < math.inf):
        raise InputError(f"tolerance must be a number from 0 up, not {tolerance!r}")
    interpreter = model if isinstance(model, Interpreter) else Interpreter(model)
    arrays = None if inputs is None else input_arrays(interpreter, inputs, quantize=quantize)
    if isinstance(reference, str | os.PathLike) and os.path.isdir(reference):
        return _against_dumps(interpreter, Path(reference), arrays, tolerance)
    return _against_source(interpreter, open_reference(reference, interpreter), arrays, tolerance)


class _Source(Protocol):
    channels_first: bool
    inputs: list[TensorInfo]

    def run(self, arrays: Sequence[Array]) -> Recording: ...


class _MsSource:
    channels_first = False

    def __init__(self, interpreter: Interpreter, like: Interpreter, *, outputs_only: bool) -> None:
        self._outputs_only = outputs_only
        self._interpreter, self.inputs = interpreter, list(interpreter.model.inputs)
        if [info.shape for info in self.inputs] == [info.shape for info in like.model.inputs]:
            self.inputs = [replace(info, shape=None) for info in self.inputs]  # It is resized as the model is.

    def run(self, arrays: Sequence[Array]) -> Recording:
        if self._outputs_only:
            return Recording((), output_samples(self._interpreter, arrays))
        return Trace(self._interpreter, list(arrays)).recording


def open_reference(
    reference: Interpreter | Model | ModelSource, like: Interpreter, *, outputs_only: bool = False
) -> _Source:
    """With `outputs_only` it runs at full speed, and its recordings have no nodes."""
    if isinstance(reference, str | os.PathLike):
        path = Path(reference)
        if path.suffix.lower() == ".onnx":
            _require("onnx", onnx="onnx", onnxruntime="onnxruntime")
            from dotms._tools.diff.onnx_source import OnnxSource

            return OnnxSource(path, like.threads, outputs_only=outputs_only)
        if path.suffix.lower() == ".tflite":
            _require("tflite", ai_edge_litert="ai-edge-litert")
            from dotms._tools.diff.tflite_source import TfliteSource

            return TfliteSource(path, like.threads, outputs_only=outputs_only)
    if not isinstance(reference, Interpreter):
        runner = runner_of(like)
        reference = Interpreter(
            reference,
            threads=like.threads,
            backend=like.backend,
            max_memory=runner.backend.max_memory,
            timeout=runner.timeout,
        )
    return _MsSource(reference, like, outputs_only=outputs_only)


def _require(extra: str, **packages: str) -> None:
    """`packages` are by the names of their modules."""
    if not all(map(find_spec, packages)):
        raise UnsupportedError(
            f'a .{extra} reference needs the extra "{extra}": run `pip install ".[{extra}]"` in a clone of dotms, '
            f"or `pip install {' '.join(packages.values())}`"
        )


def _against_source(
    interpreter: Interpreter, source: _Source, arrays: list[Array] | None, tolerance: float | None
) -> Diff:
    notes = []
    if arrays is None:
        infos, max_memory = interpreter.model.inputs, runner_of(interpreter).backend.max_memory
        shapes = interpreter.model.complete_shapes()
        arrays = [random_input(info, shapes[seed], seed, max_memory) for seed, info in enumerate(infos)]
        notes = [f"Input {i.name!r} is random, with shape {list(x.shape)}." for i, x in zip(infos, arrays, strict=True)]
    trace = Trace(interpreter, arrays)
    given = list(trace.given.values())
    channels_last = {sample for tensor, sample in trace.given.items() if trace.is_channels_last(tensor)}
    results, failures = [], []
    for feed in feeds(given, source.inputs, channels_first=source.channels_first, channels_last=channels_last):
        try:
            recording = source.run(feed.arrays)
        except InvalidModelError as error:  # Open sizes let an image in the wrong layout get this far.
            failures.append(error)
            continue
        results.append(Diff(Comparison(trace, recording, tolerance).layers(), (*notes, *feed.notes)))
        if _proves_layout(results[-1], has_one_input=len(given) == 1):
            break
    if not results:
        raise failures[0]
    return min(results, key=_disagreement)


def _proves_layout(result: Diff, *, has_one_input: bool) -> bool:
    """All outputs agree; or at least the first convolution does, which an image in the wrong layout would spoil."""
    if result.agrees and all(layer.status == "agrees" for layer in result.layers if layer.is_output):
        return True
    first = next((layer for layer in result.layers if layer.op == "Conv2DFusion"), None)
    return has_one_input and first is not None and first.status == "agrees" and (first.cosine or 0) > _SAME_DIRECTION


def _disagreement(result: Diff) -> float:
    """Over whole runs, since an input in the wrong layout spoils every layer of those."""
    return sum(1 - (layer.cosine or 0) for layer in result.layers)


def _against_dumps(interpreter: Interpreter, folder: Path, arrays: list[Array] | None, tolerance: float | None) -> Diff:
    graph = runner_of(interpreter).graph
    dumps = Dumps(folder, graph, runner_of(interpreter).backend.max_memory)
    dumped = list(map(dumps.input, graph.inputs))
    notes: tuple[str, ...] = ()
    if arrays is None:
        if missing := [tensor.name for tensor, array in zip(graph.inputs, dumped, strict=True) if array is None]:
            raise InputError(f"the dumps lack input {missing[0]!r}; give the inputs that they were made with")
        arrays = input_arrays(interpreter, [array for array in dumped if array is not None], quantize=False)
        notes = ("The inputs are those in the dumps.",)
    for tensor, ours, theirs in zip(graph.inputs, arrays, dumped, strict=True):
        if theirs is not None and not _is_same_input(ours, theirs):
            raise InputError(
                f"the dumps were made with another value of input {tensor.name!r}; give none to use theirs"
            )
    trace = Trace(interpreter, arrays)
    return Diff(Comparison(trace, dumps.recording(trace.recording), tolerance).layers(), notes)


def _is_same_input(ours: Array, theirs: Array) -> bool:
    return ours.size == theirs.size and distance(Sample("", ours), Sample("", theirs)).relative_max <= _SAME_INPUT
