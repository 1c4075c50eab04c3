"""Record a run of a TensorFlow Lite model with LiteRT."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType  # type: ignore[import-untyped]

from dotms._errors import InvalidModelError
from dotms._ir.dtypes import Array
from dotms._ir.quantization import Quantization
from dotms._shapes import TensorInfo
from dotms._tools.diff.recording import RecordedNode, Recording, Rounding, Sample


class TfliteSource:
    channels_first = False

    def __init__(self, path: Path, threads: int, *, outputs_only: bool = False) -> None:
        self._path, self._outputs_only = path, outputs_only
        with self._blame():
            self._runtime = Interpreter(
                model_content=path.read_bytes(),
                num_threads=threads,
                experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
                experimental_preserve_all_tensors=not outputs_only,
            )
            self._inputs = self._runtime.get_input_details()
        self.inputs = list(map(_describe, self._inputs))

    def run(self, arrays: Sequence[Array]) -> Recording:
        with self._blame():
            self._invoke(arrays)
            if self._outputs_only:
                return Recording((), tuple(map(self._sample, self._runtime.get_output_details())))
            details = {tensor["index"]: tensor for tensor in self._runtime.get_tensor_details()}
            operators = self._runtime._get_ops_details()
        computed = [*(tensor["index"] for tensor in self._inputs), *(i for op in operators for i in op["outputs"])]
        samples = {i: sample for i in computed if i in details and (sample := self._sample(details[i]))}
        nodes = []
        for op in operators:
            inputs, outputs = (
                tuple(filter(None, map(samples.get, op["inputs"]))),
                tuple(map(samples.get, op["outputs"])),
            )
            rounding = _rounding([details[i] for i in (*op["inputs"], *op["outputs"]) if i in details])
            if op["op_name"] != "DEQUANTIZE" and not any(sample and sample.quantization for sample in outputs):
                rounding = Rounding(rounding.precision)  # On floats, LiteRT quantizes the activations as it goes.
            nodes.append(RecordedNode(f"{op['op_name']}-{op['index']}", inputs, outputs, rounding))
        return Recording(tuple(nodes), tuple(samples.get(t["index"]) for t in self._runtime.get_output_details()))

    def _invoke(self, arrays: Sequence[Array]) -> None:
        for tensor, array in zip(self._inputs, arrays, strict=True):
            self._runtime.resize_tensor_input(tensor["index"], array.shape)
        self._runtime.allocate_tensors()
        for tensor, array in zip(self._inputs, arrays, strict=True):
            self._runtime.set_tensor(tensor["index"], array.astype(bytes) if array.dtype == object else array)
        self._runtime.invoke()

    def _sample(self, tensor: dict[str, Any]) -> Sample | None:
        try:
            array = np.asarray(self._runtime.get_tensor(tensor["index"]))
        except ValueError:  # A resource, or a tensor that holds nothing.
            return None
        return Sample(tensor["name"], array, _quantization(tensor))

    @contextmanager
    def _blame(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, ValueError) as error:
            raise InvalidModelError(f"LiteRT cannot run {str(self._path)!r}: {error}") from None


def _describe(tensor: dict[str, Any]) -> TensorInfo:
    shape = tuple(size if size >= 0 else None for size in tensor["shape_signature"].tolist())
    dtype = np.dtype(object if tensor["dtype"] is np.bytes_ else tensor["dtype"])
    return TensorInfo(tensor["name"], dtype, shape, _quantization(tensor))


def _is_narrow(tensor: dict[str, Any]) -> bool:
    return tensor["dtype"] in (np.int8, np.uint8, np.int16)


def _quantization(tensor: dict[str, Any]) -> Quantization | None:
    scale, zero_point = tensor["quantization"]
    return Quantization(scale, zero_point) if scale and _is_narrow(tensor) else None


def _rounding(tensors: Sequence[dict[str, Any]]) -> Rounding:
    scales = (scale for t in tensors if _is_narrow(t) for scale in t["quantization_parameters"]["scales"])
    return Rounding.of((tensor["dtype"] for tensor in tensors), scales)
