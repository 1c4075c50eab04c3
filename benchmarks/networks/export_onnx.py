"""Export a network to ONNX, with an input and onnxruntime's output. The folder's name says which.

Usage: export_onnx.py NETWORK_FOLDER
"""

import sys
from pathlib import Path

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
    model, inputs, dynamic_axes, opset = (vars(vision) | vars(sequences))[folder.name]()
    path = folder / "model.onnx"
    torch.onnx.export(
        model.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["output"],
        dynamic_axes={name: dict(enumerate(dynamic_axes)) for name in inputs},
        opset_version=opset,
        dynamo=False,
    )
    drop_pool_dilations(path)
    feeds = {name: value.numpy() for name, value in inputs.items()}
    (output,) = onnxruntime.InferenceSession(path).run(None, feeds)
    np.savez(folder / "source.npz", out_0=output, **{f"in_{i}": x for i, x in enumerate(feeds.values())})


if __name__ == "__main__":
    export(Path(sys.argv[1]))
