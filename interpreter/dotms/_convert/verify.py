"""Run the source in onnxruntime and the result in dotms, and compare them."""

import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]

from dotms._convert.assemble import is_turned
from dotms._convert.source import Source
from dotms._errors import Error, InputError, UnsupportedError
from dotms._interpreter import Interpreter
from dotms._ir.dtypes import INT32, STRING, Array
from dotms._ir.tensor import Tensor
from dotms._model import Model, stored_graph
from dotms._runtime.inputs import Inputs, convert_inputs
from dotms._tools.diff.api import diff
from dotms._tools.diff.feeds import random_input
from dotms._tools.diff.onnx_source import SILENT, blaming_onnxruntime, recoded
from dotms._tools.lint.labels import TO_NCHW

_TOLERANCE = 1e-3  # Of an output's largest value. Beyond it, the layers are compared one by one.
_HALF_TOLERANCE = 2e-2
_LARGEST_INTEGERS = (7, 1)  # The first tries more, and has no 0 to divide by. The second suits any index or flag.
_UNOPTIMIZED = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
_LARGEST_REFERENCE = 2**20  # Bytes of model and inputs. That evaluator loops in Python, and cannot be stopped.
_TIMEOUT = 60.0  # Random inputs may keep a loop going for ever.


@dataclass(frozen=True, slots=True)
class Sample:
    """Inputs as the result takes them, and the source's outputs; or else why there are none."""

    inputs: Sequence[Array] = ()
    outputs: Sequence[Array] = ()
    problem: str | None = None


def sample_of(source: Source, model: Model, given: Inputs | None, max_memory: int) -> Sample:
    graph = stored_graph(model)
    arrays = None if given is None else convert_inputs(given, graph.inputs)
    if any(node.op.name.startswith(("Random", "Uniform")) for node in graph.nodes):
        return Sample(problem="it draws random numbers, which differ between runtimes")
    try:
        run = _source_runner(source, graph.inputs)
    except Error as error:
        return Sample(problem=str(error))
    if arrays is not None:
        try:
            return Sample(arrays, run(arrays))
        except Error as error:
            raise InputError(str(error)) from None
    for largest in _LARGEST_INTEGERS:
        try:
            return Sample(arrays := _random_inputs(model, largest, max_memory), run(arrays))
        except Error as error:
            problem = f"random inputs do not suit it, so give real ones ({error})"
    return Sample(problem=problem)


def _source_runner(source: Source, inputs: Sequence[Tensor]) -> Callable[[Sequence[Array]], list[Array]]:
    """Unoptimized and with nothing packed, since that would take as much memory again."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = _UNOPTIMIZED, SILENT
    options.add_session_config_entry("session.disable_prepacking", "1")
    with blaming_onnxruntime(source.path):
        session = onnxruntime.InferenceSession(source.path, options, ["CPUExecutionProvider"])

    def run(arrays: Sequence[Array]) -> list[Array]:
        feeds = _feeds(source, inputs, arrays)
        running = onnxruntime.RunOptions()
        running.log_severity_level = SILENT
        timer = threading.Timer(_TIMEOUT, setattr, (running, "terminate", True))
        timer.start()
        try:
            with blaming_onnxruntime(source.path):
                return [recoded(np.asarray(output), str.encode) for output in session.run(None, feeds, running)]
        finally:
            timer.cancel()

    return run


def _feeds(source: Source, inputs: Sequence[Tensor], arrays: Sequence[Array]) -> dict[str, Array]:
    """The result's inputs as the source takes them."""
    types = {given.name: given.type.tensor_type.elem_type for given in source.model.graph.input}

    def as_declared(tensor: Tensor, x: Array) -> Array:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(types[tensor.name])
        return recoded(x.transpose(TO_NCHW) if is_turned(tensor) else x, bytes.decode).astype(dtype, order="C")

    return {tensor.name: as_declared(tensor, x) for tensor, x in zip(inputs, arrays, strict=True)}


def _random_inputs(model: Model, largest: int, max_memory: int) -> list[Array]:
    """Floats have both signs, so that both sides of an activation are tried. No row of a mask is all zeros."""
    arrays = []
    for seed, (info, shape) in enumerate(zip(model.inputs, model.complete_shapes(), strict=True)):
        array = random_input(info, shape, seed, max_memory)
        if array.dtype.kind == "f":
            array = np.asarray(array * 2 - 0.75, array.dtype)
        elif array.dtype == INT32:
            array = np.asarray(np.random.default_rng(seed).integers(largest > 1, largest, shape, INT32, endpoint=True))
            if array.ndim > 1:
                array[..., :1] = 1
        elif array.dtype.kind in "iu" and largest > 1:  # Dividing by 0 kills older releases of onnxruntime.
            array = np.where(array == 0, array.dtype.type(1), array)
        arrays.append(array)
    return arrays


def largest_error(model: Model, sample: Sample, max_memory: int) -> float:
    return max(_errors(model, sample, max_memory), default=0.0)


def _errors(model: Model, sample: Sample, max_memory: int) -> list[float]:
    results = Interpreter(model, max_memory=max_memory, timeout=_TIMEOUT).run(sample.inputs)
    return list(map(_error, results, sample.outputs))


def _are_close(errors: Sequence[float], outputs: Sequence[Array]) -> bool:
    tolerance = _HALF_TOLERANCE if any(y.dtype == np.float16 for y in outputs) else _TOLERANCE
    return all(error <= tolerance * (y.dtype.kind == "f") for error, y in zip(errors, outputs, strict=True))


def _error(got: Array, want: Array) -> float:
    """Relative to the largest value, or for integers the share that differ. Infinite if the shapes differ."""
    if got.shape != want.shape or want.dtype == STRING:
        return 0.0 if np.array_equal(got, want) else np.inf
    if want.dtype.kind != "f":
        return float(np.count_nonzero(got != want) / max(want.size, 1))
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
        errors = _errors(model, sample, max_memory)
    except Error as failure:
        raise UnsupportedError(f"the converted model fails where the source runs: {failure}") from None
    error, notes = max(errors, default=0.0), []
    if not any(output.size and (output == output).any() and output.any() for output in sample.outputs):
        notes.append("The check says little, since the outputs were empty, zero or NaN. Give real inputs.")
    if _are_close(errors, sample.outputs):
        return error, notes
    if (second := _reference_sample(source, model, sample)) and _are_close(
        errors := _errors(model, second, max_memory), second.outputs
    ):
        note = f"It matches ONNX's reference evaluator, but is off by {error:.2g} from onnxruntime."
        return max(errors), [*notes, note]
    layers = diff(Interpreter(model, max_memory=max_memory), source.path, sample.inputs)
    if layers.agrees and error < np.inf and all(layer.status == "agrees" for layer in layers.layers if layer.is_output):
        return error, [*notes, "Each layer agrees with the source, but the network magnifies their rounding."]
    where = f" at node {first.node!r} ({first.op})" if (first := layers.first_departure) else ""
    raise UnsupportedError(f"the converted model departs from the source{where}: its outputs are off by {error:.2g}")


def _reference_sample(source: Source, model: Model, sample: Sample) -> Sample | None:
    """onnxruntime departs from the standard in a few forms, so ONNX's own evaluator has a say before a refusal."""
    from onnx.reference import ReferenceEvaluator

    if sum(x.nbytes for x in sample.inputs) + source.path.stat().st_size > _LARGEST_REFERENCE or source.weight_files:
        return None
    feeds = _feeds(source, stored_graph(model).inputs, sample.inputs)
    try:
        with warnings.catch_warnings(action="ignore"):
            outputs = [np.asarray(y) for y in ReferenceEvaluator(str(source.path)).run(None, feeds)]
    except Exception:  # It lacks many forms, and raises all kinds of errors for them.
        return None
    return Sample(sample.inputs, outputs)
