"""Write the TensorFlow models, each with inputs and their own runtime's outputs. Usage: export_tensorflow.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

RNG = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return np.float32(RNG.standard_normal(shape) * scale)


def int8_cnn(stem):
    """A TFLite model with int8 inside, and floats at both ends."""
    first, second, last = normal(3, 3, 2, 4, scale=0.25), normal(3, 3, 4, 1, scale=0.3), normal(1, 1, 4, 3, scale=0.5)
    biases, samples = normal(2, 4, scale=0.3), normal(16, 1, 6, 6, 2)

    @tf.function(input_signature=[tf.TensorSpec((1, 6, 6, 2), name="x")])
    def network(x):
        x = tf.nn.relu(tf.nn.conv2d(x, first, 1, "SAME") + biases[0])
        x += tf.nn.depthwise_conv2d(x, second, [1] * 4, "SAME") + biases[1]
        return tf.nn.conv2d(tf.nn.max_pool2d(x, 2, 2, "VALID"), last, 1, "VALID")

    converter = tf.lite.TFLiteConverter.from_concrete_functions([network.get_concrete_function()])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample] for sample in samples)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    stem.with_suffix(".tflite").write_bytes(model := converter.convert())

    runner = tf.lite.Interpreter(model_content=model)
    runner.allocate_tensors()
    runner.set_tensor(runner.get_input_details()[0]["index"], samples[0])
    runner.invoke()
    y = runner.get_tensor(runner.get_output_details()[0]["index"])
    np.savez_compressed(stem.with_suffix(".npz"), x0=samples[0], y0=y)


def while_loop(stem):
    """A frozen graph of a recurrent cell, which reads one tensor list and fills another."""
    weights, x = normal(3, 3, scale=0.6), normal(5, 2, 3)

    @tf.function(input_signature=[tf.TensorSpec(x.shape, name="x")])
    def network(x):
        rows = tf.TensorArray(tf.float32, 5, element_shape=(2, 3)).unstack(x)

        def step(i, state, states):
            state = tf.tanh(rows.read(i) + state @ weights)
            return i + 1, state, states.write(i, state)

        start = 0, tf.zeros((2, 3)), tf.TensorArray(tf.float32, 5, element_shape=(2, 3))
        return tf.while_loop(lambda i, *_: i < 5, step, start)[2].stack()

    frozen = convert_variables_to_constants_v2(network.get_concrete_function(), lower_control_flow=False)
    graph = frozen.graph.as_graph_def()
    for tensor in (node.attr["value"].tensor for node in graph.node if node.op == "Const"):
        if not tf.make_ndarray(tensor).any():  # TensorFlow leaves zeros out, but the converter needs them.
            (tensor.int_val if tensor.dtype == tf.int32 else tensor.float_val)[:] = [0]
    stem.with_suffix(".pb").write_bytes(graph.SerializeToString())
    np.savez_compressed(stem.with_suffix(".npz"), x0=x, y0=network(x).numpy())


if __name__ == "__main__":
    for export in (int8_cnn, while_loop):
        export(Path(sys.argv[1], export.__name__))
