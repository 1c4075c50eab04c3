"""Record a run of an ONNX model with onnxruntime."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]
from google.protobuf.message import Error as ProtobufError  # type: ignore[import-untyped]
from onnx import external_data_helper as external
from onnxruntime.capi import onnxruntime_pybind11_state as core  # type: ignore[import-untyped]

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.dtypes import STRING, Array
from dotms._shapes import TensorInfo
from dotms._tools.diff.recording import Precision, RecordedNode, Recording, Rounding, Sample

# onnxruntime's exceptions have no common base.
_RUNTIME_ERRORS = tuple(kind for kind in vars(core).values() if isinstance(kind, type) and issubclass(kind, Exception))
_FAILURES = (*_RUNTIME_ERRORS, ProtobufError, onnx.checker.ValidationError, OSError, RuntimeError, ValueError)
_QUANTIZING = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
SILENT = 4
_MOST_SIZES = 64  # onnxruntime infers shapes from small tensors before it reads any external data.


class OnnxSource:
    channels_first = True

    def __init__(self, path: Path, threads: int, *, outputs_only: bool = False) -> None:
        self._path = path
        options = onnxruntime.SessionOptions()
        if outputs_only:  # Its idle threads would take the cores from the model's run.
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        else:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.intra_op_num_threads = SILENT, threads
        with blaming_onnxruntime(self._path):
            model = onnx.load(path, format="protobuf", load_external_data=False)  # One message holds only 2 GB.
            graph, folder = model.graph, str(path.absolute().parent)
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
            for tensor in filter(external.uses_external_data, graph.initializer):
                if math.prod(tensor.dims) <= _MOST_SIZES:
                    external.load_external_data_for_tensor(tensor, folder)
                    tensor.data_location = onnx.TensorProto.DEFAULT
            self._outputs = [output.name for output in graph.output]
            recorded = [] if outputs_only else graph.node
            inner = [name for node in recorded for name in node.output if name and name not in self._outputs]
            graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
            self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        declared = {value.name: value.type.tensor_type.elem_type for value in graph.input}
        self.inputs = [_describe(given, declared[given.name]) for given in self._session.get_inputs()]
        self._nodes = [(n.name or f"{n.op_type} #{i}", [*n.input], [*n.output]) for i, n in enumerate(recorded)]
        self._is_quantized = any(node.op_type in _QUANTIZING for node in graph.node)

    def run(self, arrays: Sequence[Array]) -> Recording:
        given = {info.name: array for info, array in zip(self.inputs, arrays, strict=True)}
        names = [output.name for output in self._session.get_outputs()]
        with blaming_onnxruntime(self._path):
            results = self._session.run(names, {name: recoded(array, bytes.decode) for name, array in given.items()})
        made = {n: recoded(x, str.encode) for n, x in zip(names, results, strict=True) if isinstance(x, np.ndarray)}
        samples = {name: Sample(name, array) for name, array in (given | made).items()}
        nodes = []
        for name, input_names, output_names in self._nodes:
            inputs, outputs = tuple(filter(None, map(samples.get, input_names))), tuple(map(samples.get, output_names))
            rounding = Rounding.of(sample.array.dtype for sample in (*inputs, *outputs) if sample)
            nodes.append(
                RecordedNode(name, inputs, outputs, Rounding(Precision.QUANTIZED) if self._is_quantized else rounding)
            )
        return Recording(tuple(nodes), tuple(map(samples.get, self._outputs)), layout="any")


@contextmanager
def blaming_onnxruntime(path: Path) -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        raise InvalidModelError(f"onnxruntime cannot run {str(path)!r}: {error}") from None


def _describe(given: Any, element_type: int) -> TensorInfo:
    if not element_type:
        raise UnsupportedError(f"the reference's input {given.name!r} is not a tensor")
    return TensorInfo(given.name, onnx.helper.tensor_dtype_to_np_dtype(element_type), tuple(given.shape))


def recoded(array: Array, convert: Any) -> Array:
    """onnxruntime's strings are `str`, and those of dotms `bytes`."""
    return np.array(list(map(convert, array.flat)), STRING).reshape(array.shape) if array.dtype == STRING else array
