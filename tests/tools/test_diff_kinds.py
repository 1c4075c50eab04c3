"""What `dotms.diff` counts as a departure: changed shapes, wiped-out results and overflow, but not sound rounding."""

import numpy as np
import pytest

import dotms
from support import BACKENDS, Builder, encoders
from tools.test_diff import RELU, WEIGHTS, X, dense, departing, statuses

SIGMOID, MAX, FSE = 2, 1, 3


def int8(g, name, scale, zero_point=0):
    return {"name": name, "outputs": [g.tensor(name, dtype=np.int8, quant=[(scale, zero_point)])]}


def quantize(g, x, name, scale, zero_point=0):
    return g.QuantDTypeCast(x, src_t=43, dst_t=32, **int8(g, name, scale, zero_point))


def dequantize(g, x):
    return g.build(g.QuantDTypeCast(x, src_t=32, dst_t=43, name="post"))


def test_a_changed_shape_departs_even_if_pooling_hides_it():
    def tiled(times):
        g = Builder()
        x = g.Sin(g.TileFusion(g.input("x", (2, 3)), [1, times], name="tile"), name="sin")
        return g.build(g.ReduceFusion(x, [1], mode=MAX, name="pool"))

    result = dotms.diff(tiled(2), tiled(3))
    assert departing(result) == ["tile"]
    assert result.first_departure.note == "its shape is [2, 6], but the reference's is [2, 9]"


@pytest.mark.parametrize(("axis", "expected"), [(None, []), (1, ["group", "last"])])
def test_another_grouping_departs_only_if_it_matters(axis, expected):
    def grouped(shape):
        g = Builder()
        x = g.Reshape(g.input("x", (12,)), shape, name="group")
        x = g.Sin(x, name="inner") if axis is None else g.Softmax(x, axis=[axis], name="inner")
        return g.build(g.Reshape(x, [12], name="last"))

    assert departing(dotms.diff(grouped([2, 6]), grouped([3, 4]))) == expected


def test_a_broadcast_that_is_left_out_is_no_departure():
    def added(rows):
        g = Builder()
        row = g.TileFusion(g.input("row", (1, 3)), [rows, 1], name="expand")
        return g.build(g.AddFusion(g.input("x", (4, 3)), row, name="add"))

    assert dotms.diff(added(1), added(4)).agrees


def detector(step=None, *, requantizes=False):
    """Scores from 0 to 1 beside coordinates up to 500."""
    g = Builder()
    boxes, scores = g.input("boxes", (16, 4)), g.input("scores", (16, 4))
    if step is None:
        return g.build(g.Concat(boxes, scores, axis=1, name="join"))
    scores = quantize(g, scores, "scores_pre", 1 / 255 if requantizes else step, -128)
    boxes = quantize(g, boxes, "boxes_pre", step, -128)
    return dequantize(g, g.Concat(boxes, scores, axis=1, quant_type=5, **int8(g, "join", step, -128)))


@pytest.mark.parametrize(("requantizes", "culprit"), [(False, "scores_pre"), (True, "join")])
def test_scores_that_share_a_scale_with_coordinates_are_wiped_out(requantizes, culprit):
    boxes, scores = np.random.default_rng(0).random((2, 16, 4), np.float32)
    model = detector(2.0, requantizes=requantizes)
    result = dotms.diff(model, detector(), [500 * boxes, scores])
    assert departing(result) == [culprit]
    assert "wipes out" in result.first_departure.note
    assert dotms.diff(model, model, [500 * boxes, scores]).agrees
    assert dotms.diff(detector(1 / 255, requantizes=requantizes), detector(), [boxes, scores]).agrees


def test_a_sigmoid_that_detects_nothing_is_not_wiped_out():
    g, h = Builder(), Builder()
    x = quantize(g, g.input("x", (8,)), "pre", 0.1)
    model = dequantize(g, g.Activation(x, activation_type=SIGMOID, quant_type=5, **int8(g, "gate", 1 / 256, -128)))
    reference = h.build(h.Activation(h.input("x", (8,)), activation_type=SIGMOID, name="gate"))
    assert dotms.diff(model, reference, [np.full(8, -8.0)]).agrees


@pytest.mark.parametrize(("bits", "dynamic"), [(8, True), (8, False), (4, False), (3, False)])
def test_sound_schemes_agree_and_a_wrong_weight_does_not(bits, dynamic):
    weight = np.random.default_rng(2).normal(size=(64, 64)).astype(np.float32)

    def product(weight, quantized=True):
        g = Builder()
        x = g.Sin(g.input("x", (8, 64)), name="sin")
        if not quantized:
            return g.build(g.MatMulFusion(x, weight, name="product"))
        step = float(abs(weight).max()) / (2 ** (bits - 1) - 1)
        codes = g.constant(np.round(weight / step).astype(np.int8), quant=[(step, 0)])
        if dynamic:
            x = g.DynamicQuant(x, name="cast", outputs=[g.tensor("cast", dtype=np.int8)])
        return g.build(g.MatMulFusion(x, codes, name="product", quant_type=6 if dynamic else 4))

    inputs = [np.random.default_rng(3).normal(size=(8, 64))]
    assert dotms.diff(product(weight), product(weight, False), inputs).agrees
    assert departing(dotms.diff(product(weight.T), product(weight, False), inputs)) == ["product"]


def test_mixed_bit_weights_are_known_to_be_quantized():
    levels = np.round(WEIGHTS[0] * 20) / 20
    g, h = Builder(), Builder()
    stream = np.frombuffer(encoders.fse(levels.ravel().tolist(), "f"), np.uint8)
    weight = g.tensor("w", (8, 8), np.float32, data=stream, node_type=0, weight_quant_compress_type=FSE)
    model = g.build(g.FullConnection(g.input("x", X.shape), weight, name="a"))
    assert dotms.diff(model, h.build(h.FullConnection(h.input("x", X.shape), WEIGHTS[0], name="a")), [X]).agrees


def test_a_fused_bias_that_rounding_hides_is_not_blamed_on_the_next_layer():
    g, h = Builder(), Builder()
    codes = np.round(WEIGHTS[0] * 30)
    bias = np.sign((X @ (WEIGHTS[0] - codes / 30).T).mean(0)).astype(np.float32) / 1000  # Away from the model.
    weight = g.constant(codes.astype(np.int8), quant=[(1 / 30, 0)])
    x = g.FullConnection(g.input("x", X.shape), weight, bias, has_bias=True, name="dense", quant_type=4)
    y = h.AddFusion(h.FullConnection(h.input("x", X.shape), WEIGHTS[0], name="dense"), bias, name="bias")
    assert dotms.diff(g.build(g.Sin(x, name="sin")), h.build(h.Sin(y, name="sin")), [X]).agrees


def test_a_fused_node_with_the_range_of_its_first_part():
    g, h = Builder(), Builder()
    x = quantize(g, g.input("x", X.shape), "pre", 1 / 127)
    step = float(abs(X @ WEIGHTS[0].T).max()) / 127
    codes = g.constant(np.round(WEIGHTS[0] * 100).astype(np.int8), quant=[(0.01, 0)])
    bias = g.constant(np.full(8, 2 * 12700, np.int32), quant=[(1 / 12700, 0)])
    model = dequantize(g, g.FullConnection(x, codes, bias, has_bias=True, quant_type=5, **int8(g, "dense", step)))
    product = h.FullConnection(h.input("x", X.shape), WEIGHTS[0], name="dense")
    reference = h.build(h.AddFusion(product, 2.0, name="bias"))
    first = dotms.diff(model, reference, [X]).first_departure
    assert first.node == "dense"
    assert "its output range is wrong" in first.note
    assert "calibration" not in first.note


def test_numbered_names_of_two_exports_are_not_trusted():
    def network(first):
        g = Builder()
        x = g.input("x", X.shape)
        x = g.MulFusion(x, 1.0, name="QUANTIZE-0") if first else x
        for number, weight in enumerate(WEIGHTS, first):
            x = g.FullConnection(x, weight, name=f"FULLY_CONNECTED-{number}")
        return g.build(x)

    result = dotms.diff(network(1), network(0))
    assert [layer.reference for layer in result.layers[1:]] == [f"FULLY_CONNECTED-{i}" for i in range(3)]
    assert result.agrees


def test_layers_after_a_random_one_are_judged_on_the_reference_s_draws():
    def noisy(seed, gain):
        g = Builder()
        x = g.input("x", (8,))
        noise = g.AddFusion(x, g.RandomNormal(x, seed=seed, scale=1.0, name="draw"), name="add")
        return g.build(g.MulFusion(noise, gain, name="gain"))

    assert statuses(dotms.diff(noisy(1, 2.0), noisy(2, 2.0))) == {
        "draw": "unmatched",
        "add": "unmatched",
        "gain": "agrees",
    }
    assert departing(dotms.diff(noisy(1, 2.0), noisy(2, 3.0))) == ["gain"]


def test_a_long_chain_with_other_names():
    def chain(prefix, odd=None):
        g = Builder()
        x = g.input("x", (4,))
        for i, addend in enumerate(np.random.default_rng(0).uniform(-1, 1, 550).tolist()):
            x = g.Sin(g.AddFusion(x, addend + 0.01 * (i == odd), name=f"{prefix}add{i}"), name=f"{prefix}sin{i}")
        return g.build(x)

    assert departing(dotms.diff(chain("a", odd=70), chain("b"))) == ["aadd70"]


def in_float16(model, inputs, backend="auto"):
    return dotms.diff(dotms.Interpreter(model, backend=backend, precision="float16"), model, inputs)


@pytest.mark.parametrize("backend", BACKENDS)
def test_plain_float16_rounding_is_no_departure(backend):
    result = in_float16(dense(), [X], backend)
    assert result.agrees
    half = WEIGHTS.astype(np.float16).astype(np.float32)
    x, losses = X, {}
    for name, exact, rounded in zip("abc", WEIGHTS, half, strict=True):
        got, x = (x @ rounded.T).astype(np.float16), x @ exact.T
        losses[name] = abs(got - x).max() / abs(x).max()
    assert result.worst_layer.node == max(losses, key=losses.get)
    assert result.worst_layer.own_error == pytest.approx(max(losses.values()), rel=0.01)
    assert dotms.diff(dense(), dense()).worst_layer is None


def test_float16_beside_quantized_weights_and_masks():
    g = Builder()
    codes = g.constant(np.round(WEIGHTS[0] * 100).astype(np.int8), quant=[(0.01, 0)])
    x = g.FullConnection(g.input("x", X.shape), codes, quant_type=4)
    assert in_float16(g.build(g.Softmax(g.AddFusion(x, np.float32([0, -3e38] * 4)), axis=[-1])), [X]).agrees


@pytest.mark.parametrize(
    ("x", "gain", "note"),
    [
        (300, 400, "its values reach 1.2e+05"),
        (0.01, 1e5, "a weight, an input"),
        (1e5, 0.01, "an input"),
        (1e-4, 1e-4, "underflows"),
    ],
)
def test_the_node_that_leaves_the_range_of_float16(x, gain, note):
    g = Builder()
    y = g.MulFusion(g.input("x", (2,)), float(gain), name="gain")
    result = in_float16(g.build(g.Activation(g.DivFusion(y, 1000.0), activation_type=RELU)), [np.float32([x, x])])
    assert result.first_departure.node == result.worst_layer.node == "gain"
    assert note in result.first_departure.note
