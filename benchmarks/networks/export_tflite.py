"""Export a Keras network with seeded random weights to TFLite, with an input and LiteRT's output.

Usage: export_tflite.py NETWORK_FOLDER, whose name says which
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf


def calibrated_mobilenet(sample: np.ndarray) -> keras.Model:
    source = keras.Input(sample.shape[1:], batch_size=1)
    model = keras.applications.MobileNetV2(input_tensor=source, weights=None, classifier_activation=None)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.gamma.assign(keras.random.uniform(layer.gamma.shape, 0.4, 0.8))
            layer.beta.assign(keras.random.uniform(layer.beta.shape, 0.3, 0.8))
    model(sample, training=True)
    return model


def mobilenet_v2_int8() -> tuple[tf.lite.TFLiteConverter, np.ndarray]:
    samples = np.random.default_rng(0).standard_normal((8, 1, 224, 224, 3), np.float32)
    converter = tf.lite.TFLiteConverter.from_keras_model(calibrated_mobilenet(samples[0]))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample] for sample in samples)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter._experimental_disable_per_channel_quantization_for_dense_layers = True
    return converter, samples[0]


def keras_gru() -> tuple[tf.lite.TFLiteConverter, np.ndarray]:
    """TFLite writes each direction as a loop."""
    source = keras.Input((300, 40), batch_size=1)
    states = keras.layers.Bidirectional(keras.layers.GRU(64, return_sequences=True))(source)
    model = keras.Model(source, keras.layers.Dense(12, "softmax")(states))
    sample = np.random.default_rng(0).standard_normal(source.shape, np.float32)
    return tf.lite.TFLiteConverter.from_keras_model(model), sample


def export(folder: Path) -> None:
    keras.utils.set_random_seed(0)
    converter, sample = globals()[folder.name]()
    path = folder / "model.tflite"
    path.write_bytes(converter.convert())

    runner = tf.lite.Interpreter(str(path))
    runner.allocate_tensors()
    runner.set_tensor(runner.get_input_details()[0]["index"], sample)
    runner.invoke()
    np.savez(folder / "source.npz", in_0=sample, out_0=runner.get_tensor(runner.get_output_details()[0]["index"]))


if __name__ == "__main__":
    export(Path(sys.argv[1]))
