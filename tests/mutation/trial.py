"""Put one mutant through the library, and judge what happens."""

import os
import random
from unittest import mock

import numpy as np

import dotms
from dotms._interpreter import runner_of
from dotms._model import prepared_graph, stored_graph
from support import BACKENDS
from support.files import KEY

MAX_MEMORY = 2**25
TIMEOUT = 0.25
_TAME = 1e4  # Beyond this, rounding and overflow can explain any difference.


class Fault(Exception):
    """Behaviour that is wrong, though nothing crashed."""


def try_mutant(mutant, path):
    """How far it got: "refused", "loaded" or "ran". Any exception is a fault."""
    path.write_bytes(mutant.data)
    if isinstance(model := _attempt(lambda: dotms.load(path, max_memory=MAX_MEMORY, key=KEY)), dotms.Error):
        return "refused"
    _attempt(lambda: (model.inputs, model.outputs))
    _take_apart(model, random.Random(mutant.data))
    shapes = _attempt(model.infer_shapes)
    reference, native = (_attempt(lambda b=backend: _run(model, mutant, b)) for backend in BACKENDS)
    if isinstance(reference, dotms.Error):  # The native backend may succeed, by dropping the node that fails.
        return "loaded"
    if not isinstance(shapes, dotms.Error):
        _check_inference(shapes, mutant.inputs, reference)
    if isinstance(native, dotms.LimitError):
        return "loaded"
    if any(
        not node.op.is_pure and node.op.name.startswith(("Random", "Uniform")) for node in prepared_graph(model).nodes
    ):
        return "ran"
    difference = (
        f"only NumPy runs it: {native}" if isinstance(native, dotms.Error) else _compare(model, reference, native)
    )
    if difference and _is_well_conditioned(model, mutant.inputs, reference):
        raise Fault(f"the backends differ: {difference}")
    return "ran"


def _attempt(action):
    try:
        return action()
    except dotms.Error as error:
        if isinstance(error.__context__, MemoryError):
            raise Fault("an allocation got past max_memory") from error.__context__
        return error


def _take_apart(model, rng):
    _attempt(lambda: [dict(node.attributes) for node in model.nodes])
    for tensor in model.tensors.values():
        _attempt(lambda t=tensor: (repr(t), t.shape, t.quantization, t.value))
        _attempt(tensor.dequantized)
    _save_and_load(model)
    names = list(model.tensors)
    inputs, outputs = (rng.sample(names, rng.randint(0, 1)) for _ in range(2))
    if not isinstance(part := _attempt(lambda: model.extract(inputs, outputs)), dotms.Error):
        _save_and_load(part)


def _save_and_load(model):
    if not isinstance(saved := _attempt(model.to_bytes), dotms.Error):
        again = _attempt(lambda: dotms.load(saved, max_memory=MAX_MEMORY))
        if isinstance(again, dotms.InvalidModelError):
            raise Fault(f"what was saved does not load: {again}")


def _run(model, mutant, backend):
    with mock.patch.dict(os.environ, DOTMS_ISA=mutant.instruction_set):
        net = dotms.Interpreter(model, backend=backend, threads=mutant.threads, max_memory=MAX_MEMORY, timeout=TIMEOUT)
    return list(net.run(mutant.inputs))


def _fits(info, array):
    sizes = zip(info.shape, array.shape, strict=False)
    return len(info.shape) == array.ndim and all(dim == size for dim, size in sizes if isinstance(dim, int))


def _check_inference(shapes, inputs, results):
    if all(map(_fits, shapes.inputs, inputs)):
        for info, result in zip(shapes.outputs, results, strict=True):
            if (
                info.kind == "tensor"
                and info.shape is not None
                and not (info.dtype == result.dtype and _fits(info, result))
            ):
                raise Fault(f"inferred {info.dtype}{info.shape}, but got {result.dtype}{result.shape}")


def _compare(model, expected, results):
    """What clearly differs, if anything."""
    is_quantized = any(
        tensor.quantization for node in stored_graph(model).nodes for tensor in node.outputs + node.inputs
    )
    for want, got in zip(expected, results, strict=True):
        if (want.dtype, want.shape) != (got.dtype, got.shape):
            return f"{want.dtype}{want.shape} against {got.dtype}{got.shape}"
        if want.dtype == object or np.array_equal(want, got):
            continue
        with np.errstate(all="ignore"):
            a, b = want.astype(np.float64), got.astype(np.float64)
            largest = np.abs(a[np.isfinite(a)]).max(initial=0)
            if want.dtype.kind == "f":
                tolerance = 1e-3 + largest * (0.1 if is_quantized else 0.01)
            else:
                tolerance = 4 * is_quantized
            if (is_wrong := np.isfinite(a) & ~(np.abs(a - b) <= tolerance)).any():
                return f"{is_wrong.sum()} of {a.size} values, such as {a[is_wrong][0]} against {b[is_wrong][0]}"
    return None


def _is_tame(value):
    """Neither huge nor subnormal, which the native kernels take for zero."""
    size = np.abs(value)
    return ((size <= _TAME) & ((size == 0) | (size >= np.finfo(np.float32).tiny))).all()


def _is_well_conditioned(model, inputs, expected):
    """Whether every float in the reference run is tame, and a slight change of the inputs changes little."""
    tensors = list({tensor: None for node in prepared_graph(model).nodes for tensor in node.inputs + node.outputs})
    values = [tensor.value for tensor in tensors]
    net = dotms.Interpreter(model, backend="numpy", max_memory=MAX_MEMORY)
    runner_of(net).observe(inputs, tensors, lambda _, value: values.append(value))
    floats = (value for value in values if isinstance(value, np.ndarray) and value.dtype.kind == "f")
    with np.errstate(all="ignore"):
        if not all(map(_is_tame, floats)):
            return False
        nudged = _attempt(lambda: net.run([x * x.dtype.type(1 + 1e-6) if x.dtype.kind == "f" else x for x in inputs]))
    return not isinstance(nudged, dotms.Error) and not _compare(model, expected, nudged)
