"""Constants that are stored narrower than they are used."""

import numpy as np
import pytest

import dotms
from dotms._model import prepared_graph
from support import Builder, assert_same

WEIGHT = 4
Q = np.int8([[2, 4], [6, 8]])
CHANNELS = [(0.5, 0), (2.0, 2)]
BY_ROW, BY_COLUMN = [[1.0, 2.0], [8.0, 12.0]], [[1.0, 4.0], [3.0, 12.0]]
EYE = np.eye(2, dtype=np.float32)


def run(g, output, *inputs):
    return dotms.Interpreter(g.build(output), backend="numpy").run(list(inputs))[0]


def dequantized(q, quant_type=WEIGHT, version=None, **fields):
    g = Builder(version=version)
    return run(g, g.MatMulFusion(g.input("x", [2, 2]), g.constant(q, **fields), quant_type=quant_type), EYE)


def test_a_float16_constant_is_widened_only_for_float32_nodes():
    g = Builder()
    half = g.constant(np.float16([0.5]))
    narrow = g.AddFusion(g.AddFusion(g.input("a", [1], np.float16), half), half)
    wide = g.AddFusion(g.Cast(narrow, [43]), half)
    got = dotms.Interpreter(g.build(narrow, wide), backend="numpy").run([np.float16([1])])
    assert_same(got[0], np.float16([2]))
    assert_same(got[1], [2.5])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_without_float_activations_the_declared_output_decides(dtype):
    g = Builder()
    y = g.OneHot(g.input("i", [1], np.int32), 2, np.float16([0, 3]), axis=-1, outputs=[g.tensor(dtype=dtype)])
    assert_same(run(g, y, np.int32([1])), np.array([[0, 3]], dtype))


@pytest.mark.parametrize("quant_type", [0, 2, WEIGHT])
def test_weights(quant_type):
    assert_same(dequantized(Q, quant_type, "MindSpore Lite 1.2.0", quant=CHANNELS), BY_COLUMN)


def test_corrections_apply_only_per_channel():
    first, second = {"var_corr": 2, "mean_corr": 1}, {"var_corr": 11, "mean_corr": -1}
    assert_same(dequantized(Q, quant=[first, second]), [[5.0, 3.0], [13.0, 7.0]])
    assert_same(dequantized(Q, quant=[first]), Q.astype(np.float32))


def test_clusters():
    indices = np.int8([[-128, -126], [-127, -128]])
    assert_same(dequantized(indices, quant_clusters=[0.5, 7, -1]), [[0.5, -1.0], [7.0, 0.5]])
    with pytest.raises(dotms.InvalidModelError, match="cluster 2"):
        dequantized(indices, quant_clusters=[0.5, 7])


@pytest.mark.parametrize(
    ("version", "want"),
    [("MindSpore Lite 1.5.0", BY_ROW), ("MindSpore Lite 1.10.0", BY_COLUMN), ("2.0.0", BY_ROW), (None, BY_ROW)],
)
def test_the_channel_axis_depends_on_the_release(version, want):
    g = Builder(version=version)
    y = g.Gather(g.constant(Q, quant=CHANNELS), g.input("i", [2], np.int32), 1, quant_type=WEIGHT)
    assert_same(run(g, y, np.int32([0, 1])), want)


def test_without_a_version_the_axis_that_fits_is_taken():
    batched = Q.reshape(1, 1, 2, 2)
    assert_same(dequantized(batched, quant=CHANNELS), [[BY_COLUMN]])
    with pytest.raises(dotms.InvalidModelError, match="2 quantization records"):
        dequantized(batched, version="MindSpore Lite 1.5.0", quant=CHANNELS)


def test_a_shared_weight_is_dequantized_once():
    g = Builder()
    w = g.constant(Q, quant=CHANNELS)
    y = g.MatMulFusion(g.MatMulFusion(g.input("x", [2, 2]), w, quant_type=WEIGHT), w, quant_type=WEIGHT)
    first, second = prepared_graph(dotms.load(g.build(y))).nodes
    assert first.inputs[1] is second.inputs[1]
    assert_same(first.inputs[1].value, BY_COLUMN)


def test_quantized_anchors():
    g = Builder()
    anchors = g.constant(np.uint8([[14, 14, 12, 12]]), quant=[(0.125, 10)])
    inputs = g.input("boxes", [1, 1, 4]), np.float32([[[0, 1]]]), anchors
    counts = {"max_detections": 1, "max_classes_per_detection": 1, "detections_per_class": 1, "num_classes": 1}
    boxes, *_ = g.DetectionPostProcess(*inputs, outputs=4, scale=[1.0] * 4, nms_iou_threshold=0.5, **counts)
    assert_same(run(g, boxes, np.zeros((1, 1, 4), np.float32)), [[[0.375, 0.375, 0.625, 0.625]]])


def test_a_scale_must_be_finite():
    with pytest.raises(dotms.InvalidModelError, match="finite"):
        dequantized(Q, quant=[(np.nan, 0)])


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_a_quantized_node_that_cannot_run_is_refused_by_name(dtype):
    g = Builder()
    x = g.input("x", [2, 2], dtype, quant=[(0.5, 0)])
    model = dotms.load(g.build(g.MatMulFusion(x, g.constant(Q, quant=CHANNELS), activation_type=99)))
    assert model.inputs[0].shape == (2, 2)
    with pytest.raises(dotms.UnsupportedError, match="activation_type has the unknown value 99"):
        model.infer_shapes()
