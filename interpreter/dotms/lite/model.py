"""The models of `mindspore_lite`."""

import math
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from dotms._errors import Error, LimitError
from dotms._infer.inputs import infer_for_display
from dotms._interpreter import Interpreter, runner_of
from dotms._ir.dtypes import Array, DType
from dotms._model import load, prepared_graph, stored_graph
from dotms._runtime.inputs import blame_shapes, check_shape
from dotms._runtime.planner import output_layouts
from dotms._shapes import describe
from dotms.lite._enums import ModelType
from dotms.lite._errors import (
    LiteInputError,
    LiteUnsupportedError,
    LiteValueError,
    as_runtime_errors,
    check_list,
    check_type,
)
from dotms.lite.context import Context
from dotms.lite.tensor import Tensor, TensorMeta, as_shape, has_channels_first, is_dynamic, tensor_like

__all__ = ["Model", "ModelParallelRunner", "ModelType"]

_Path: TypeAlias = str | os.PathLike[str]


class _Predictor:
    """What Model and ModelParallelRunner have in common. Threads may share either."""

    def __init__(self) -> None:
        self.model_path_ = ""
        self._interpreter: Interpreter | None = None
        self._shapes: list[tuple[int, ...]] = []

    def __str__(self) -> str:
        return f"model_path: {self.model_path_}."

    def get_inputs(self) -> list[Tensor]:
        """A tensor for each input. They are new on each call, so that each caller can fill its own."""
        declared = stored_graph(self._interpreter.model).inputs if self._interpreter else ()
        return [
            tensor_like(Tensor, t, t.dtype, shape, _data=None) for t, shape in zip(declared, self._shapes, strict=True)
        ]

    def predict(self, inputs: Sequence[Tensor | Array], outputs: Sequence[Tensor] | None = None) -> list[Tensor]:
        """Run the model. The results come in new tensors, or are copied into `outputs`."""
        check_list("inputs", inputs, Tensor, np.ndarray)
        interpreter = self._built()
        arrays = self._shaped(list(map(_array_of, inputs)))
        with as_runtime_errors():
            results = interpreter.run(arrays)
        if outputs is not None:
            return _copy_into(outputs, results)
        pairs = zip(stored_graph(interpreter.model).outputs, results, strict=True)
        return [tensor_like(Tensor, declared, array.dtype, array.shape, _data=array) for declared, array in pairs]

    def _shaped(self, arrays: list[Array]) -> list[Array]:
        return arrays

    def _build(self, model_path: _Path, context: Context | None, key: bytes | None = None) -> None:
        check_type("model_path", model_path, str, os.PathLike)
        context = Context() if context is None else context
        check_type("context", context, Context)
        if devices := [name for name in context.target if name.lower() != "cpu"]:
            warnings.warn(f"dotms runs on the CPU, not on {devices[0]!r}", RuntimeWarning, stacklevel=3)
        with as_runtime_errors():
            self._interpreter = Interpreter(load(model_path, key=key), threads=context.cpu.thread_num or None)
        self.model_path_ = os.fspath(model_path)
        self._shapes = [tensor.dims for tensor in stored_graph(self._interpreter.model).inputs]

    def _built(self) -> Interpreter:
        if self._interpreter is None:
            raise LiteInputError("there is no model yet; call build_from_file first")
        return self._interpreter


class ModelParallelRunner(_Predictor):
    """A model for serving. Each calling thread is a worker, and shapes follow the tensors."""

    def build_from_file(self, model_path: _Path, context: Context | None = None) -> None:
        """Load a .ms file."""
        self._build(model_path, context)


class Model(_Predictor):
    """A model to build from a file, and then run with `predict`. Threads may share it."""

    def build_from_file(
        self,
        model_path: _Path,
        model_type: ModelType,
        context: Context | None = None,
        config_path: _Path = "",
        config_dict: Mapping[str, Mapping[str, str]] | None = None,
        dec_key: bytes | None = None,
        dec_mode: str = "AES-GCM",
        dec_num_parallel: int = 0,
    ) -> None:
        """Load a .ms file, whatever `model_type` says. A configuration has no effect.

        `dec_key` is an encrypted file's key, as raw bytes. The file names its own cipher, whatever `dec_mode` says.
        """
        check_type("model_type", model_type, ModelType)
        check_type("config_path", config_path, str, os.PathLike)
        check_type("dec_key", dec_key, bytes, type(None))
        if config_path and not os.path.exists(config_path):
            raise LiteInputError(f"config_path {os.fspath(config_path)!r} does not exist")
        if config_path or config_dict:
            warnings.warn("a runtime configuration has no effect in dotms", RuntimeWarning, stacklevel=2)
        self._build(model_path, context, dec_key or None)

    def get_outputs(self) -> tuple[TensorMeta, ...]:
        """The outputs' types, as inferred for the present input shapes."""
        interpreter, shapes, layouts = self._built(), self._shapes, None
        if not any(map(is_dynamic, shapes)):
            with suppress(Error, MemoryError):  # Inference words the error, or gets by without the memory.
                layouts = output_layouts(runner_of(interpreter).first_segment(shapes))
        pairs = zip(stored_graph(interpreter.model).outputs, layouts or self._infer_layouts(shapes), strict=True)
        return tuple(tensor_like(TensorMeta, declared, dtype, shape) for declared, (shape, dtype) in pairs)

    def resize(self, inputs: Sequence[Tensor], dims: Sequence[Sequence[int]]) -> None:
        """Set the shapes of these tensors and of those that `get_inputs` will make, if the model can take them."""
        check_list("inputs", inputs, Tensor)
        check_list("dims", dims, list, tuple)
        shapes = [tuple(as_shape(f"dims[{position}]", sizes)) for position, sizes in enumerate(dims)]
        count = len(stored_graph(self._built().model).inputs)
        if not len(inputs) == len(shapes) == count:
            raise LiteValueError(f"the model has {count} input(s), but got {len(inputs)} and {len(shapes)} shape(s)")
        if any(map(is_dynamic, shapes)):
            raise LiteInputError(f"dims has a negative size: {dims}")
        if shapes != self._shapes:
            with as_runtime_errors(), suppress(LimitError, MemoryError):  # Limits are for `predict` to meet.
                runner_of(self._built()).first_segment(shapes)  # `predict` finds this plan in the cache.
            self._shapes = shapes
        for tensor, shape in zip(inputs, shapes, strict=True):
            vars(tensor)["shape"] = list(shape)  # Checked above.

    def get_model_info(self, key: str) -> str:
        """Always empty: a .ms file has no place for these records."""
        check_type("key", key, str)
        return ""

    def update_weights(self, weights: Sequence[Sequence[Tensor]]) -> None:
        """Not supported: it always raises an error."""
        raise LiteUnsupportedError("dotms does not change a model's weights")

    def _shaped(self, arrays: list[Array]) -> list[Array]:
        shapes = self._shapes
        if len(arrays) != len(shapes) or [array.shape for array in arrays] == shapes:
            return arrays
        declared = (tensor.dims for tensor in stored_graph(self._built().model).inputs)
        return list(map(_in_present_shape, arrays, shapes, declared))

    def _infer_layouts(self, shapes: list[tuple[int, ...]]) -> list[tuple[list[int], DType | None]]:
        graph = prepared_graph(self._built().model)
        with as_runtime_errors():
            for tensor, shape in zip(graph.inputs, shapes, strict=True):
                check_shape(tensor, shape)
            _, inference = infer_for_display(graph, shapes)
            if inference.error and len(graph.subgraphs) == 1:  # Otherwise the failing branch may never run.
                raise blame_shapes(inference.error, graph.inputs, shapes)
        inferred = self._built().model.outputs if inference.error else map(describe, graph.outputs, inference.outputs)
        return [([size if isinstance(size, int) else -1 for size in info.shape or ()], info.dtype) for info in inferred]


def _array_of(given: Tensor | Array) -> Array:
    if not isinstance(given, Tensor):
        return given
    if given._data is not None and given._is_exactly(given._data):
        return given._data
    if not given._has_data() and given.element_num:
        message = f"input {given.name!r} has no data, so zeros stand in; get_inputs() makes new tensors"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return given.get_data_to_numpy()


def _in_present_shape(array: Array, present: tuple[int, ...], declared: tuple[int, ...]) -> Array:
    """The official `predict` goes by size alone. Here an array keeps a shape that the model declares it can take."""
    if not present or is_dynamic(present) or array.size != math.prod(present):
        return array
    fits = array.ndim == len(present) and all(
        d < 0 or d == size for d, size in zip(declared, array.shape, strict=False)
    )
    return array if fits or has_channels_first(array.shape, present) else array.reshape(present)


def _copy_into(outputs: Sequence[Tensor], results: Sequence[Array]) -> list[Tensor]:
    check_list("outputs", outputs, Tensor)
    if len(outputs) != len(results):
        raise LiteInputError(f"the model has {len(results)} output(s), but got {len(outputs)}")
    for position, (tensor, result) in enumerate(zip(outputs, results, strict=True)):
        target = tensor.get_data_to_numpy()
        if (target.dtype, target.size) != (result.dtype, result.size) or not target.flags.writeable:
            raise LiteInputError(f"outputs[{position}] must be a writable {result.dtype}{list(result.shape)}")
        target[...] = result.reshape(target.shape)
    return list(outputs)
