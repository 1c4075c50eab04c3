"""Make the sample models and inputs in this folder. Needs the `samples` extra; `make samples` runs it."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits
from train_digits import FILTERS, forward, train

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests"))

from support.builder import Builder  # noqa: E402

HELD_OUT = 360
KEPT_FOR_TESTS = 40
ENLARGEMENT = 16

# Codes from the schemas.
NHWC, RELU, SAME, VALID, FLOAT32, INT32 = 1, 1, 1, 2, 43, 34


def finish(g, output, name):
    """The file's bytes. The official runtime wants a subgraph to have a name and to list its tensors."""
    g.subgraphs[0].fields.update(name=name, tensor_indices=list(range(len(g.tensors))))
    return g.build(output, name=name)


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
    g = Builder()
    image = g.input("image", (-1, 8, 8, 1))
    maps = g.Conv2DFusion(
        image,
        g.constant(weights.filters, "filters"),
        g.constant(weights.filter_bias, "filter_bias"),
        name="convolution",
        format=NHWC,
        kernel_size=[3, 3],
        stride=[1, 1],
        dilation=[1, 1],
        pad_mode=SAME,
        group=1,
        in_channel=1,
        out_channel=FILTERS,
        activation_type=RELU,
    )
    pooled = g.MaxPoolFusion(maps, name="pooling", format=NHWC, kernel_size=[2, 2], strides=[2, 2], pad_mode=VALID)
    features = g.Reshape(pooled, g.constant([-1, weights.dense.shape[1]], "flat_shape"), name="features")
    dense = g.constant(weights.dense, "dense"), g.constant(weights.dense_bias, "dense_bias")
    logits = g.FullConnection(features, *dense, name="logits", has_bias=True)
    return finish(g, g.Softmax(logits, name="probabilities", axis=[-1]), "digits")


def make_xor():
    """In the v0 schema: a xor b is relu(a + b) - 2 * relu(a + b - 1)."""
    g = Builder("1.1")
    bits = g.input("bits", (4, 2))
    sums = np.float32([[1, 1], [1, 1]]), np.float32([0, -1])
    hidden = g.FullConnection(bits, *sums, name="hidden", has_bias=True, activation_type=RELU)
    xor = g.FullConnection(hidden, np.float32([[1, -2]]), np.float32([0]), name="xor", has_bias=True)
    (HERE / "xor_v0.ms").write_bytes(finish(g, xor, "xor"))
    np.save(HERE / "xor_bits.npy", np.float32([[0, 0], [0, 1], [1, 0], [1, 1]]))


def make_replace_row():
    """Split a table into a list of rows and replace one; Select then chooses the edited list or the original."""
    g = Builder()
    table, row = g.input("table", (3, 2)), g.input("row", (2,))
    index, replace = g.input("index", (1,), np.int32), g.input("replace", (1,), bool)
    row_shape = g.constant([2], "row_shape")
    rows = g.TensorListFromTensor(table, row_shape, name="rows", element_dtype=FLOAT32, shape_type=INT32)
    edited = g.TensorListSetItem(rows, index, row, name="edited", element_dtype=FLOAT32)
    chosen = g.Select(replace, edited, rows, name="chosen")
    result = g.TensorListStack(chosen, row_shape, name="result", element_dtype=FLOAT32, num_elements=-1)
    (HERE / "replace_row.ms").write_bytes(finish(g, result, "replace_row"))
    np.savez(
        HERE / "replace_row.npz",
        table=np.float32([[1, 2], [3, 4], [5, 6]]),
        row=np.float32([30, 40]),
        index=np.int32([1]),
        replace=np.bool_([True]),
    )


if __name__ == "__main__":
    make_digits()
    make_xor()
    make_replace_row()
