"""Make the sample models and inputs in this folder. Needs the `samples` extra; `make samples` runs it."""

from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits
from train_digits import FILTERS, forward, train

import dotms

HERE = Path(__file__).resolve().parent
HELD_OUT = 360
KEPT_FOR_TESTS = 40
ENLARGEMENT = 16
FLOAT32, INT32 = 43, 34  # The format's codes.


def make_digits():
    """The classifier, a picture that it was not trained on, and some held-out cases with the trainer's answers."""
    digits = load_digits()
    images = np.float32(1 - digits.images / 16)[..., np.newaxis]  # Dark ink on white paper, from 0 to 1.
    weights = train(images[:-HELD_OUT], digits.target[:-HELD_OUT])
    (HERE / "digits.ms").write_bytes(digits_model(weights))

    images, labels = images[-HELD_OUT:], digits.target[-HELD_OUT:]
    probabilities = forward(weights, images).probabilities
    correct = np.sum(probabilities.argmax(axis=1) == labels)
    print(f"digits.ms: {correct} of {HELD_OUT} held-out digits are right ({correct / HELD_OUT:.1%})")
    kept = slice(KEPT_FOR_TESTS)
    np.savez_compressed(HERE / "digits.npz", image=images[kept], label=labels[kept], probabilities=probabilities[kept])

    first_seven = np.uint8(np.rint(255 * images[labels == 7][0, ..., 0]))
    Image.fromarray(first_seven.repeat(ENLARGEMENT, 0).repeat(ENLARGEMENT, 1)).save(HERE / "seven.png", optimize=True)


def digits_model(weights):
    g = dotms.Builder()
    image = g.input("image", (-1, 8, 8, 1))
    maps = g.Conv2DFusion(
        image,
        g.constant(weights.filters, "filters"),
        g.constant(weights.filter_bias, "filter_bias"),
        name="convolution",
        kernel_size=[3, 3],
        stride=[1, 1],
        dilation=[1, 1],
        pad_mode="SAME",
        group=1,
        in_channel=1,
        out_channel=FILTERS,
        activation_type="RELU",
    )
    pooled = g.MaxPoolFusion(maps, name="pooling", kernel_size=[2, 2], strides=[2, 2], pad_mode="VALID")
    features = g.Reshape(pooled, g.constant([-1, weights.dense.shape[1]], "flat_shape"), name="features")
    dense = g.constant(weights.dense, "dense"), g.constant(weights.dense_bias, "dense_bias")
    logits = g.FullConnection(features, *dense, name="logits", has_bias=True)
    return g.build(g.Softmax(logits, name="probabilities", axis=[-1])).to_bytes()


def make_replace_row():
    """Split a table into a list of rows and replace one; Select then chooses the edited list or the original."""
    g = dotms.Builder()
    table, row = g.input("table", (3, 2)), g.input("row", (2,))
    index, replace = g.input("index", (1,), np.int32), g.input("replace", (1,), bool)
    row_shape = g.constant([2], "row_shape")
    rows = g.TensorListFromTensor(table, row_shape, name="rows", element_dtype=FLOAT32, shape_type=INT32)
    edited = g.TensorListSetItem(rows, index, row, name="edited", element_dtype=FLOAT32)
    chosen = g.Select(replace, edited, rows, name="chosen")
    result = g.TensorListStack(chosen, row_shape, name="result", element_dtype=FLOAT32, num_elements=-1)
    g.build(result).save(HERE / "replace_row.ms")
    np.savez(
        HERE / "replace_row.npz",
        table=np.float32([[1, 2], [3, 4], [5, 6]]),
        row=np.float32([30, 40]),
        index=np.int32([1]),
        replace=np.bool_([True]),
    )


if __name__ == "__main__":
    make_digits()
    make_replace_row()
