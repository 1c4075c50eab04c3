"""How each engine loads a network and makes one call. Also runs on Python 3.7, as the official runtime must."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Callable

    Call = Callable[[list[np.ndarray]], np.ndarray]


def dotms(folder: Path, threads: int, sample: list[np.ndarray]) -> Call:
    import dotms

    interpreter = dotms.Interpreter(folder / "model.ms", threads=threads, backend="native")
    return lambda inputs: interpreter.run(inputs)[0]


def official(folder: Path, threads: int, sample: list[np.ndarray]) -> Call:
    import mindspore_lite as lite

    context = lite.Context()
    context.target, context.cpu.thread_num = ["cpu"], threads
    model = lite.Model()
    model.build_from_file(str(folder / "model.ms"), lite.ModelType.MINDIR_LITE, context)
    tensors = model.get_inputs()
    shapes = [tuple(tensor.shape) for tensor in tensors]

    def call(inputs: list[np.ndarray]) -> np.ndarray:
        if shapes != [x.shape for x in inputs]:
            shapes[:] = [x.shape for x in inputs]
            model.resize(tensors, [list(shape) for shape in shapes])
            tensors[:] = model.get_inputs()
        for position, tensor in enumerate(tensors):
            tensor.set_data_from_numpy(inputs[position])
        outputs = [tensor.get_data_to_numpy() for tensor in model.predict(tensors)]
        return np.asarray(outputs[0])

    return call


def onnxruntime(folder: Path, threads: int, sample: list[np.ndarray]) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(source_model(folder), options)
    names = list(enumerate(slot.name for slot in session.get_inputs()))
    return lambda inputs: session.run(None, {name: inputs[position] for position, name in names})[0]


def openvino(folder: Path, threads: int, sample: list[np.ndarray]) -> Call:
    import openvino

    core = openvino.Core()
    model = core.read_model(source_model(folder))
    if not grows(folder):
        model.reshape({position: x.shape for position, x in enumerate(sample)})
    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(model, "CPU", config).create_infer_request()
    return lambda inputs: request.infer(inputs)[0]


def litert(folder: Path, threads: int, sample: list[np.ndarray]) -> Call:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(str(source_model(folder)), num_threads=threads)
    runner.allocate_tensors()
    source, sink = runner.get_input_details()[0]["index"], runner.get_output_details()[0]["index"]

    def call(inputs: list[np.ndarray]) -> np.ndarray:
        runner.set_tensor(source, inputs[0])
        runner.invoke()
        return np.asarray(runner.get_tensor(sink))

    return call


LOADERS = {loader.__name__: loader for loader in (dotms, official, onnxruntime, openvino, litert)}
READING_MS = ("dotms", "official")


def source_model(folder: Path) -> Path:
    """The file that model.ms was converted from."""
    return folder / ("model.onnx" if (folder / "model.onnx").exists() else "model.tflite")


def read_sample(path: Path) -> tuple[list[np.ndarray], np.ndarray]:
    """The inputs, and the first output to expect."""
    with np.load(path) as arrays:
        count = sum(name.startswith("in_") for name in arrays)
        return [arrays[f"in_{i}"] for i in range(count)], arrays["out_0"]


def channels_last(inputs: list[np.ndarray]) -> list[np.ndarray]:
    """The converter makes an ONNX model's image inputs NHWC."""
    return [np.ascontiguousarray(x.transpose(0, 2, 3, 1)) if x.ndim == 4 else x for x in inputs]


def grows(folder: Path) -> bool:
    return (folder / "growth.json").exists()


def grown(engine: str, folder: Path, steps: int) -> list[np.ndarray]:
    """The sample's inputs, larger by so many steps."""
    growth, (inputs, _) = json.loads((folder / "growth.json").read_text()), read_sample(folder / "source.npz")
    more = steps * growth["step"]
    for position, axis in growth["axes"]:
        x = inputs[position]
        inputs[position] = x + more if axis is None else x.take(range(x.shape[axis] + more), axis, mode="wrap")
    return channels_last(inputs) if engine in READING_MS else inputs


def load(engine: str, folder: Path, threads: int) -> tuple[Call, list[np.ndarray], np.ndarray]:
    """A call of the engine, the network's sample as it takes it, and the answer to expect."""
    sample, expected = read_sample(folder / ("run_0.npz" if engine in READING_MS else "source.npz"))
    return LOADERS[engine](folder, threads, sample), sample, expected
