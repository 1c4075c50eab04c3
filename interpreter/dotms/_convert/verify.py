"""Run the source in onnxruntime and the result in dotms, and compare them."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]

from dotms._convert.assemble import TO_NCHW, is_turned
from dotms._convert.source import Source
from dotms._errors import Error, InputError, UnsupportedError
from dotms._interpreter import Interpreter
from dotms._ir.dtypes import STRING, Array
from dotms._model import Model, stored_graph
from dotms._runtime.inputs import Inputs, convert_inputs
from dotms._tools.diff.api import diff
from dotms._tools.diff.feeds import random_input
from dotms._tools.diff.onnx_source import SILENT, blaming_onnxruntime, recoded

_TOLERANCE = 1e-3  # Of an output's largest value. Beyond it, the layers are compared one by one.
_HALF_TOLERANCE = 2e-2
_TIMEOUT = 60.0  # Random inputs may keep a loop going for ever.


@dataclass(frozen=True, slots=True)
class Sample:
    """Inputs as the result takes them, and the source's outputs; or else why there are none."""

    inputs: Sequence[Array] = ()
    outputs: Sequence[Array] = ()
    problem: str | None = None
    is_random: bool = False


def sample_of(source: Source, model: Model, given: Inputs | None, max_memory: int) -> Sample:
    graph = stored_graph(model)
    arrays = _random_inputs(model, max_memory) if given is None else convert_inputs(given, graph.inputs)
    if any(not node.op.is_pure and node.op.name.startswith(("Random", "Uniform")) for node in graph.nodes):
        return Sample(arrays, problem="it draws random numbers, which differ between runtimes", is_random=True)
    feeds = {t.name: x.transpose(TO_NCHW) if is_turned(t) else x for t, x in zip(graph.inputs, arrays, strict=True)}
    try:
        return Sample(arrays, _run_source(source, feeds))
    except Error as error:
        if given is not None:
            raise InputError(str(error)) from None
        if any(x.dtype.kind == "i" and not x.all() for x in arrays):  # It may divide by them.
            with suppress(Error):
                return sample_of(source, model, [x | 1 if x.dtype.kind == "i" else x for x in arrays], max_memory)
        return Sample(problem=f"random inputs do not suit it, so give real ones ({error})")


def _run_source(source: Source, feeds: Mapping[str, Array]) -> list[Array]:
    """Unoptimized and with nothing packed, since that would take as much memory again."""
    options, running = onnxruntime.SessionOptions(), onnxruntime.RunOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = running.log_severity_level = SILENT
    options.add_session_config_entry("session.disable_prepacking", "1")
    types = {given.name: given.type.tensor_type.elem_type for given in source.model.graph.input}
    own = {n: recoded(x, bytes.decode).astype(onnx.helper.tensor_dtype_to_np_dtype(types[n])) for n, x in feeds.items()}
    timer = threading.Timer(_TIMEOUT, setattr, (running, "terminate", True))
    with blaming_onnxruntime(source.path):
        session = onnxruntime.InferenceSession(source.path, options, ["CPUExecutionProvider"])
        timer.start()
        try:
            return [recoded(np.asarray(output), str.encode) for output in session.run(None, own, running)]
        finally:
            timer.cancel()


def _random_inputs(model: Model, max_memory: int) -> list[Array]:
    """Floats are centred, so that both sides of an activation are tried. A mask's first entry is set."""
    arrays = []
    for seed, (info, shape) in enumerate(zip(model.inputs, model.complete_shapes(), strict=True)):
        array = random_input(info, shape, seed, max_memory)
        if array.dtype.kind == "f":
            array = np.asarray(array * 2 - 0.75, array.dtype)
        elif array.dtype.kind == "i" and array.ndim:
            array[..., :1] = 1
        arrays.append(array)
    return arrays


def largest_error(model: Model, sample: Sample, max_memory: int) -> float:
    """Over the outputs, relative to each one's largest value. Infinite if a shape differs."""
    results = Interpreter(model, max_memory=max_memory, timeout=_TIMEOUT).run(sample.inputs)
    return max(map(_error, results, sample.outputs), default=0.0)


def _error(got: Array, want: Array) -> float:
    if got.shape != want.shape or want.dtype == STRING:
        return 0.0 if np.array_equal(got, want) else np.inf
    got, want = got.astype(np.float64), want.astype(np.float64)
    differs = (got != want) & ~(np.isnan(got) & np.isnan(want))
    with np.errstate(all="ignore"):
        error = np.abs(got[differs] - want[differs]).max(initial=0) / (
            np.abs(want[np.isfinite(want)]).max(initial=0) or 1
        )
    return np.inf if np.isnan(error) else float(error)


def verified_error(source: Source, model: Model, sample: Sample, max_memory: int) -> tuple[float | None, list[str]]:
    """The largest error, and notes on it. Raises if the two depart."""
    if sample.problem:
        return None, [f"The result was not checked against the source: {sample.problem}."]
    try:
        error = largest_error(model, sample, max_memory)
    except Error as failure:
        raise UnsupportedError(f"the converted model fails where the source runs: {failure}") from None
    notes = []
    if not any(output.size and (output == output).any() and output.any() for output in sample.outputs):
        notes.append("The check says little, since the outputs were empty, zero or NaN. Give real inputs.")
    if error <= (_HALF_TOLERANCE if any(x.dtype == np.float16 for x in sample.outputs) else _TOLERANCE):
        return error, notes
    layers: Any = diff(Interpreter(model, max_memory=max_memory), source.path, sample.inputs)
    if layers.agrees and error < np.inf and all(layer.status == "agrees" for layer in layers.layers if layer.is_output):
        return error, [*notes, "Each layer agrees with the source, but the network magnifies their rounding."]
    where = f" at node {first.node!r} ({first.op})" if (first := layers.first_departure) else ""
    raise UnsupportedError(f"the converted model departs from the source{where}: its outputs are off by {error:.2g}")
