"""Make the sample models and inputs in this folder. Needs the `samples` extra; `make samples` runs it."""

import json
from pathlib import Path

import numpy as np
import onnx
from PIL import Image
from sklearn.datasets import load_digits
from train_digits import CLASSES, FILTERS, Weights, forward, train

import dotms

HERE = Path(__file__).resolve().parent
HELD_OUT = 360
KEPT_FOR_TESTS = 40
ENLARGEMENT = 16
SIDE = 8  # Of a digit, in the classifier's pixels. So are the page's sizes and the places on it.
PAGE_HEIGHT, PAGE_WIDTH = 27, 64
PLACES = [(3, 2), (4, 15), (2, 28), (4, 40), (3, 53), (16, 4), (17, 17), (15, 29), (17, 42), (16, 54)]
FINDER_ZOOM, PAGE_ZOOM = 4, 12
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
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
    return g.build(classify(g, g.input("image", (-1, 8, 8, 1)), weights)).to_bytes()


def classify(g, image, weights):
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
    return g.Softmax(logits, name="probabilities", axis=[-1])


def make_onnx_digits():
    """The classifier of digits.ms as an ONNX model, with its channels first."""
    trained = {name: tensor.value for name, tensor in dotms.load(HERE / "digits.ms").tensors.items()}
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        digits (float[batch, 1, 8, 8] image) => (float[batch, 10] probabilities) {
            sums = Conv<pads=[1, 1, 1, 1]>(image, filters, filter_bias)
            maps = Relu(sums)
            pooled = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(maps)
            features = Flatten(pooled)
            logits = Gemm<transB=1>(features, dense, dense_bias)
            probabilities = Softmax(logits)
        }""")
    trained["filters"] = trained["filters"].transpose(0, 3, 1, 2)
    trained["dense"] = trained["dense"].reshape(CLASSES, -1, FILTERS).swapaxes(1, 2).reshape(CLASSES, -1)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(trained[name], name) for name in Weights._fields)
    onnx.save(model, HERE / "digits.onnx")


def make_digit_finder():
    """A detector that slides the classifier of digits.ms over a page."""
    trained = dotms.load(HERE / "digits.ms").tensors
    weights = Weights(*(trained[name].value for name in Weights._fields))
    g = dotms.Builder()
    page = g.input("page", (1, PAGE_HEIGHT * FINDER_ZOOM, PAGE_WIDTH * FINDER_ZOOM, 1))
    small = g.AvgPoolFusion(page, name="small", kernel_size=[FINDER_ZOOM] * 2, strides=[FINDER_ZOOM] * 2)
    windows = slide(g, small, np.eye(SIDE * SIDE).reshape(-1, SIDE, SIDE), "windows", (-1, SIDE, SIDE, 1))
    scores = g.MulFusion(classify(g, windows, weights), framing(g, small), name="framed")

    rows, columns = np.mgrid[: PAGE_HEIGHT - SIDE + 1, : PAGE_WIDTH - SIDE + 1].reshape(2, -1) + SIDE / 2
    anchors = np.stack(np.broadcast_arrays(rows, columns, SIDE, SIDE), axis=1) / ([PAGE_HEIGHT, PAGE_WIDTH] * 2)
    offsets = g.BroadcastTo(np.zeros(4, np.float32), name="offsets", shape=[1, len(anchors), 4])
    found = g.DetectionPostProcess(
        offsets,
        g.Reshape(scores, [1, -1, CLASSES], name="window_scores"),
        g.constant(np.float32(anchors), "anchors"),
        name="detector",
        outputs=4,
        scale=[1, 1, 1, 1],
        nms_iou_threshold=0.1,
        nms_score_threshold=0.5,
        max_detections=20,
        max_classes_per_detection=1,
        num_classes=CLASSES,
    )
    names = ("boxes", "classes", "scores", "count")
    for tensor, name in zip(found, names, strict=True):
        g.rename(tensor, name)
    g.build(*names).save(HERE / "digit_finder.ms")


def framing(g, page):
    """From 0 to 1 for each window: whether it has ink, centred and with none just outside. Not trained."""
    ink = g.SubFusion(np.float32([1]), page, name="ink")
    inside = np.pad(np.ones((SIDE, SIDE)), 1)
    amount, spill, lean = (
        slide(g, ink, kernel[np.newaxis], name, (-1, 1), margin=1)
        for name, kernel in (
            ("amount", inside),
            ("spill", (1 - inside) / 20),
            ("lean", inside * (np.arange(SIDE + 2) - (SIDE + 1) / 2) / 60),
        )
    )
    has_ink = g.Activation(g.SubFusion(amount, np.float32([10])), name="has_ink", activation_type="SIGMOID")
    flaws = g.AddFusion(spill, g.Square(lean), name="flaws")
    return g.DivFusion(has_ink, g.ExpFusion(flaws, base=-1, scale=1), name="framing")


def slide(g, page, kernels, name, shape, margin=0):
    """Each kernel's sum over each window, with the windows along the first axis."""
    count, height, width = kernels.shape
    sums = g.Conv2DFusion(
        page,
        g.constant(np.float32(kernels[..., np.newaxis]), f"{name}_kernels"),
        name=f"{name}_map",
        kernel_size=[height, width],
        stride=[1, 1],
        dilation=[1, 1],
        pad_list=[margin] * 4,
        group=1,
        in_channel=1,
        out_channel=count,
    )
    return g.Reshape(sums, list(shape), name=name)


def make_page():
    """The first ten held-out digits on a page, and the names of the classes."""
    page = np.ones((PAGE_HEIGHT, PAGE_WIDTH))
    with np.load(HERE / "digits.npz") as held_out:
        for (top, left), image in zip(PLACES, held_out["image"], strict=False):
            page[top : top + SIDE, left : left + SIDE] = image[..., 0]
    pixels = np.uint8(np.rint(255 * page)).repeat(PAGE_ZOOM, 0).repeat(PAGE_ZOOM, 1)
    Image.fromarray(pixels).save(HERE / "page.png", optimize=True)
    (HERE / "digit_names.json").write_text(json.dumps(NAMES) + "\n")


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
    make_onnx_digits()
    make_digit_finder()
    make_page()
    make_replace_row()
