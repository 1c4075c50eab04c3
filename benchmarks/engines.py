"""How each engine loads a network and makes one call. Also runs on Python 3.7, as the official runtime must."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable

    Call = Callable[[], np.ndarray]


def dotms(folder: Path, threads: int, inputs: list[np.ndarray]) -> Call:
    import dotms

    interpreter = dotms.Interpreter(folder / "model.ms", threads=threads, backend="native")
    return lambda: interpreter.run(inputs)[0]


def official(folder: Path, threads: int, inputs: list[np.ndarray]) -> Call:
    import mindspore_lite as lite

    context = lite.Context()
    context.target, context.cpu.thread_num = ["cpu"], threads
    model = lite.Model()
    model.build_from_file(str(folder / "model.ms"), lite.ModelType.MINDIR_LITE, context)
    shapes = [list(x.shape) for x in inputs]
    if shapes != [tensor.shape for tensor in model.get_inputs()]:
        model.resize(model.get_inputs(), shapes)
    tensors = model.get_inputs()

    def call() -> np.ndarray:
        for position, tensor in enumerate(tensors):
            tensor.set_data_from_numpy(inputs[position])
        return np.asarray(model.predict(tensors)[0].get_data_to_numpy())

    return call


def onnxruntime(folder: Path, threads: int, inputs: list[np.ndarray]) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(source_model(folder), options)
    feeds = {slot.name: inputs[position] for position, slot in enumerate(session.get_inputs())}
    return lambda: session.run(None, feeds)[0]


def openvino(folder: Path, threads: int, inputs: list[np.ndarray]) -> Call:
    import openvino

    core = openvino.Core()
    model = core.read_model(source_model(folder))
    model.reshape({position: x.shape for position, x in enumerate(inputs)})
    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(model, "CPU", config).create_infer_request()
    return lambda: request.infer(inputs)[0]


def litert(folder: Path, threads: int, inputs: list[np.ndarray]) -> Call:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(str(source_model(folder)), num_threads=threads)
    runner.allocate_tensors()
    source, sink = runner.get_input_details()[0]["index"], runner.get_output_details()[0]["index"]

    def call() -> np.ndarray:
        runner.set_tensor(source, inputs[0])
        runner.invoke()
        return np.asarray(runner.get_tensor(sink))

    return call


LOADERS = {loader.__name__: loader for loader in (dotms, official, onnxruntime, openvino, litert)}


def source_model(folder: Path) -> Path:
    """The file that model.ms was converted from."""
    return folder / ("model.onnx" if (folder / "model.onnx").exists() else "model.tflite")


def read_sample(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    """The inputs, and the first output to expect."""
    with np.load(path) as arrays:
        count = sum(name.startswith("in_") for name in arrays)
        return [arrays[f"in_{i}"] for i in range(count)], arrays["out_0"]


def load(engine: str, folder: Path, threads: int) -> tuple[Call, np.ndarray]:
    """A call of the engine on the network's sample, and the answer to expect."""
    inputs, expected = read_sample(folder / ("run_0.npz" if engine in ("dotms", "official") else "source.npz"))
    return LOADERS[engine](folder, threads, inputs), expected
