"""Export a network to ONNX, with an input and onnxruntime's output. The folder's name says which.

Usage: export_onnx.py NETWORK_FOLDER
"""

import json
import sys
from pathlib import Path

import decoding
import detection
import numpy as np
import onnx
import onnxruntime
import sequences
import torch
import vision


def drop_pool_dilations(path: Path) -> None:
    """The official converter refuses the attribute even at its default value."""
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in list(node.attribute):
            if node.op_type == "MaxPool" and attribute.name == "dilations":
                node.attribute.remove(attribute)
    onnx.save(model, path)


def export(folder: Path) -> None:
    torch.manual_seed(0)
    definitions = vars(vision) | vars(sequences) | vars(detection) | vars(decoding)
    model, inputs, open_axes, opset, growth, outputs = definitions[folder.name]()
    path = folder / "model.onnx"
    torch.onnx.export(
        model.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["output", *(f"output_{index}" for index in range(1, outputs))],
        dynamic_axes=open_axes,
        opset_version=opset,
        dynamo=False,
    )
    drop_pool_dilations(path)
    if growth:
        axes = [(list(inputs).index(name), axis) for name, axis in growth.axes.items()]
        (folder / "growth.json").write_text(json.dumps({"step": growth.step, "axes": axes}))
    feeds = {name: value.numpy() for name, value in inputs.items()}
    output, *_ = onnxruntime.InferenceSession(path).run(None, feeds)
    np.savez(folder / "source.npz", out_0=output, **{f"in_{i}": x for i, x in enumerate(feeds.values())})


if __name__ == "__main__":
    export(Path(sys.argv[1]))
