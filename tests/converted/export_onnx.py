"""Write the ONNX models, each with inputs and onnxruntime's outputs. Usage: export_onnx.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

RNG = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return np.float32(RNG.standard_normal(shape) * scale)


class Graph:
    """`g.Relu(x)` adds a node and returns its output's name. An array argument becomes an initializer."""

    def __init__(self, *shape):
        self.shape, self.nodes, self.constants = shape, [], []

    def __getattr__(self, op):
        def add(*inputs, **attributes):
            name = f"{op.lower()}{len(self.nodes)}"
            self.nodes.append(helper.make_node(op, list(map(self.name, inputs)), [name], name, **attributes))
            return name

        return add

    def name(self, given):
        if isinstance(given, str):
            return given
        self.constants.append(numpy_helper.from_array(np.asarray(given), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def save(self, stem, output, inputs):
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)
        y = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, stem.name, [x], [y], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
        onnx.save(model, stem.with_suffix(".onnx"))
        session, arrays = onnxruntime.InferenceSession(model.SerializeToString()), {}
        for i, given in enumerate(inputs):
            arrays[f"x{i}"] = given.transpose(0, 2, 3, 1) if given.ndim == 4 else given  # Images become NHWC.
            (arrays[f"y{i}"],) = session.run(None, {"x": given})
        np.savez_compressed(stem.with_suffix(".npz"), **arrays)


def cnn(stem):
    """The second batch norm cannot fold, and the flattening needs a transpose back to NCHW."""
    g = Graph(1, 3, 8, 8)

    def batch_norm(x):
        return g.BatchNormalization(x, *normal(3, 4), np.abs(normal(4)) + 0.5)

    window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [1, 1], "dilations": [1, 1]}
    x = g.Relu(batch_norm(g.Conv("x", normal(4, 3, 3, 3, scale=0.2), normal(4), **window)))
    y = g.Conv(x, normal(4, 1, 3, 3, scale=0.3), group=4, **window)
    y = g.MaxPool(batch_norm(g.Add(x, y)), kernel_shape=[2, 2], strides=[2, 2])
    g.save(stem, g.Gemm(g.Flatten(y), normal(3, 64, scale=0.1), normal(3), transB=1), [normal(1, 3, 8, 8)])


def attention(stem):
    """Two heads, a residual and a spelled-out layer norm, on any length."""
    g = Graph(1, "length", 8)

    def heads(order):
        return g.Transpose(g.Reshape(g.MatMul("x", normal(8, 8, scale=0.35)), [1, -1, 2, 4]), perm=order)

    weights = g.Softmax(g.Div(g.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), np.float32(2)), axis=-1)
    y = g.Add("x", g.Reshape(g.Transpose(g.MatMul(weights, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3]), g.Shape("x")))
    centred = g.Sub(y, g.ReduceMean(y, axes=[-1]))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, np.float32(2)), axes=[-1]), np.float32(1e-5)))
    y = g.Add(g.Mul(g.Div(centred, deviation), normal(8)), normal(8))
    g.save(stem, y, [normal(1, length, 8) for length in (5, 1, 9)])


def lstm(stem):
    """Both directions, from given states."""
    g = Graph(4, 2, 3)
    weights = normal(2, 16, 3, scale=0.5), normal(2, 16, 4, scale=0.5), normal(2, 32, scale=0.5)
    y = g.LSTM("x", *weights, "", *normal(2, 2, 2, 4), hidden_size=4, direction="bidirectional")
    g.nodes[-1].output.extend(["hidden", "cell"])
    g.save(stem, g.Reshape(y, [4, -1]), [normal(4, 2, 3)])


def int8_weights(stem):
    """The weights lie on an 8-bit grid, so quantizing them loses nothing and the float model's outputs still hold."""
    g = Graph(2, 12)

    def on_grid(rows, columns):
        steps = RNG.integers(-127, 128, (rows, columns))
        steps[:2] = [[-128], [127]]  # Each column spans the whole range, and has its own step and offset.
        return np.float32((steps - RNG.integers(-20, 20, columns)) * RNG.uniform(0.001, 0.004, columns))

    y = g.Tanh(g.Add(g.MatMul("x", on_grid(12, 20)), normal(20)))
    g.save(stem, g.MatMul(y, on_grid(20, 18)), [normal(2, 12)])


if __name__ == "__main__":
    for export in (cnn, attention, lstm, int8_weights):
        export(Path(sys.argv[1], export.__name__))
