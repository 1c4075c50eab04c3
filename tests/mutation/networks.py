"""Small models that reach what one operator alone does not: the simplifier, fused kernels, loops and codecs."""

import functools

import numpy as np

from dotms._ir.record import Record
from support import Builder, encoders, files
from support.control import branch_model, while_model

WEIGHT_FILE = "weights.msw"
EXTERNAL_WEIGHT = np.linspace(-1, 1, 40, dtype=np.float32)

RELU, SIGMOID, RELU6, TANH, HSWISH = 1, 2, 3, 10, 12
SAME, VALID = 1, 2
INT8, FLOAT32, LIST = 32, 43, 17
TO_NCHW, TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]


def models():
    """Each one's name and bytes."""
    functions = [
        *(winograd, bottleneck, transposed, padded, decoder, normalized, activations, layer_norm, recurrent),
        *(masked_attention, attention_with_where, int8_convolutions, int8_dense, dynamic_quant),
        *(counting_loop, list_loop, growing_loop, branch, nested_calls, constant_list),
        *(packed_int8, packed_float, large_narrow_weights, unknown_constant),
    ]
    yield from ((function.__name__, function(Builder())) for function in functions)
    yield from ((f"{name}_weight", stored_weight(Builder(), **fields)) for name, fields in _weight_formats().items())


def weight(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32) / np.float32(np.prod(shape[1:])) ** 0.5


def convolve(g, x, filters, kernel, channels, stride=1, pad_mode=SAME, **attributes):
    arguments = (x, weight(filters, kernel, kernel, channels), weight(filters))
    window = {"kernel_size": [kernel] * 2, "stride": [stride] * 2, "dilation": [1, 1], "pad_mode": pad_mode}
    return g.Conv2DFusion(*arguments, **window, **{"group": 1} | attributes)


def winograd(g):
    x = g.input("x", [1, 20, 18, 16])
    y = g.Activation(g.AddFusion(convolve(g, x, 16, 3, 16), x), activation_type=RELU)
    return g.build(g.MaxPoolFusion(y, kernel_size=[3, 3], strides=[2, 2], pad_mode=SAME))


def bottleneck(g):
    x = g.input("x", [1, 41, 38, 6])
    wide = convolve(g, convolve(g, x, 48, 1, 6, activation_type=RELU6), 48, 3, 1, group=48, activation_type=RELU6)
    return g.build(g.AddFusion(convolve(g, wide, 6, 1, 48), x))


def transposed(g):
    x = g.Transpose(convolve(g, g.Transpose(g.input("x", [1, 3, 9, 7]), TO_NHWC), 5, 3, 3, stride=2), TO_NCHW)
    gate = g.Activation(g.ReduceFusion(x, [2, 3], keep_dims=True), activation_type=SIGMOID)
    y = g.Concat(g.MulFusion(x, gate), g.AddFusion(x, weight(5, 1, 1)), axis=1)
    y = g.Softmax(g.PadFusion(y, [[0, 0], [0, 0], [1, 0], [0, 2]]), axis=[1])
    return g.build(g.Transpose(y, TO_NHWC), g.ReduceFusion(y, [2]))


def padded(g):
    x = g.PadFusion(g.input("x", [-1, 8, 9, 4]), [[0, 0], [1, 1], [0, 1], [0, 0]])
    y = g.BatchNorm(convolve(g, x, 6, 3, 2, pad_mode=VALID, group=2), weight(6), abs(weight(6)) + 1, epsilon=0.01)
    y = g.PReLUFusion(g.ScaleFusion(y, weight(6), weight(6), axis=-1), weight(6))
    y = g.AvgPoolFusion(convolve(g, y, 12, 5, 1, stride=2, group=6), global_=True)
    rows = g.Reshape(y, g.Concat(g.Gather(g.Shape(y), [0], 0), [-1]))
    return g.build(g.Softmax(g.FullConnection(rows, weight(7, 12), weight(7), has_bias=True), axis=[-1]))


def decoder(g):
    x = g.input("x", [1, 5, 4, 8])
    window = {"kernel_size": [3, 3], "stride": [2, 2], "dilation": [1, 1], "pad_mode": SAME, "group": 1}
    up = g.Conv2dTransposeFusion(x, weight(8, 3, 3, 4), weight(4), **window, in_channel=8, out_channel=4)
    up = g.Activation(g.MulFusion(up, weight(4)), activation_type=HSWISH)
    smooth = g.Resize(x, method=0, new_height=10, new_width=8)
    return g.build(g.SpaceToDepth(g.Concat(up, smooth, axis=3), block_size=2, format=1))


def normalized(g):
    x = g.input("x", [2, 6, 5, 3])
    y = g.InstanceNorm(x, weight(3), weight(3), epsilon=0.01)
    return g.build(g.LogSoftmax(g.AddN(x, y, g.Clip(y, min=-0.5, max=0.5)), axis=1), g.ReduceFusion(y, [3], mode=1))


def activations(g):
    x = g.MatMulFusion(g.input("x", [3, 7]), weight(7, 19))
    gelu = g.MulFusion(g.MulFusion(x, g.AddFusion(g.Erf(g.RealDiv(x, 2**0.5)), 1.0)), 0.5)
    swish = g.MulFusion(gelu, g.Activation(gelu, activation_type=SIGMOID))
    leaky = g.Maximum(swish, g.MulFusion(swish, 0.1))
    return g.build(g.BiasAdd(g.Elu(leaky, alpha=0.5), g.Neg(weight(19))), g.Neg(leaky), g.Neg(leaky))


def layer_norm(g):
    x = g.input("x", [-1, 5, 21])
    centred = g.SubFusion(x, g.ReduceFusion(x, [-1], keep_dims=True))
    variance = g.ReduceFusion(g.PowFusion(centred, 2.0, scale=1), [-1], keep_dims=True)
    y = g.DivFusion(centred, g.Sqrt(g.AddFusion(variance, 1e-3)))
    return g.build(g.AddFusion(g.MulFusion(y, weight(21)), weight(21)))


def recurrent(g):
    x, state = g.input("x", [4, 2, 5]), g.input("state", [2, 2, 7])
    lstm = g.LSTM(x, weight(2, 28, 5), weight(2, 28, 7), weight(2, 56), state, state, outputs=3, bidirectional=True)
    gru = g.GRU(x, weight(2, 21, 5), weight(2, 21, 7), weight(2, 42), state, outputs=2, bidirectional=True)
    return g.build(*lstm, *gru)


def attention(g, hide):
    x = g.Gather(weight(11, 12), g.input("tokens", [1, -1], np.int32), 0)

    def heads(perm, shift):
        rows = g.Reshape(g.MatMulFusion(x, weight(12, 12) + np.float32(shift), weight(12)), [1, -1, 3, 4])
        return g.Transpose(g.MulFusion(rows, 0.5), perm)

    scores = g.DivFusion(g.MatMulFusion(heads([0, 2, 1, 3], 0), heads([0, 2, 3, 1], 0.1)), 2.0)
    mixed = g.MatMulFusion(g.Softmax(hide(scores), axis=[-1]), heads([0, 2, 1, 3], -0.1))
    y = g.AddFusion(g.MatMulFusion(g.Reshape(g.Transpose(mixed, [0, 2, 1, 3]), [1, -1, 12]), weight(12, 12)), x)
    return g.build(g.LayerNormFusion(y, weight(12), weight(12), begin_norm_axis=-1, begin_params_axis=-1, epsilon=0.01))


def masked_attention(g):
    return attention(g, lambda scores: g.AddFusion(scores, g.input("mask", [1, 1, 1, -1])))


def attention_with_where(g):
    return attention(g, lambda scores: g.Where(np.tri(3, dtype=bool), scores, -3e38))


def int8_node(g, primitive, *inputs, scale=0.05, **attributes):
    return g.node(
        primitive, *inputs, outputs=[g.tensor(dtype=np.int8, quant=[(scale, -3)])], quant_type=5, **attributes
    )


def int8_weights(g, *shape):
    """Quantized per channel, with a bias."""
    scales = [(0.002 + channel / 10_000, 0) for channel in range(shape[0])]
    values = np.random.default_rng(shape).integers(-127, 128, shape).astype(np.int8)
    return g.constant(values, quant=scales), g.constant(np.arange(shape[0], dtype=np.int32), quant=scales)


def int8_convolutions(g):
    convolution = functools.partial(int8_node, g, "Conv2DFusion", stride=[1, 1], dilation=[1, 1], pad_mode=SAME)
    x = int8_node(g, "QuantDTypeCast", g.input("x", [1, 9, 8, 3]), scale=0.01, dst_t=INT8)
    x = convolution(x, *int8_weights(g, 12, 3, 3, 3), kernel_size=[3, 3], group=1, activation_type=RELU6)
    y = convolution(x, *int8_weights(g, 12, 3, 3, 1), kernel_size=[3, 3], group=12)
    y = int8_node(g, "AddFusion", x, convolution(y, *int8_weights(g, 12, 1, 1, 12), kernel_size=[1, 1], group=1))
    # With its input's scale, a quarter of the means would be exact halves, which the NumPy kernel rounds either way.
    y = int8_node(g, "AvgPoolFusion", y, scale=0.0437, kernel_size=[2, 2], strides=[2, 2], pad_mode=VALID)
    return g.build(g.QuantDTypeCast(y, dst_t=FLOAT32))


def int8_dense(g):
    x = g.input("x", [3, 10], np.int8, quant=[(0.01, 5)])
    y = int8_node(g, "FullConnection", x, *int8_weights(g, 9, 10), has_bias=True)
    y = int8_node(g, "Activation", y, scale=0.02, activation_type=TANH)
    y = int8_node(g, "MatMulFusion", y, *int8_weights(g, 4, 9), transpose_b=True)
    return g.build(int8_node(g, "Concat", y, x, axis=1))


def dynamic_quant(g):
    x = g.DynamicQuant(g.input("x", [2, 6]), outputs=[g.tensor(dtype=np.int8)], symmetric=True)
    return g.build(g.MatMulFusion(x, int8_weights(g, 5, 6)[0], transpose_b=True, quant_type=6))


def packed_int8(g):
    x = g.DynamicQuant(g.input("x", [2, 6]), outputs=[g.tensor(dtype=np.int8)], symmetric=True)
    w = files.tiled_weight(g, np.int8(weight(6, 19) * 400), is_transposed=True, quant=[(0.01, 0)] * 19)
    return g.build(files.packed_product(g, x, w, weight(19)))


def packed_float(g):
    x, w = g.input("x", [2, 3, 6]), files.tiled_weight(g, weight(2, 6, 9))
    return g.build(files.packed_product(g, x, w), files.packed_product(g, x, w, activation_type=RELU))


def large_narrow_weights(g):
    """They are just large enough to stay narrow in memory."""
    codes = np.int8(weight(256, 128) * 80)
    nibbles = np.frombuffer(encoders.bit_packed(codes.ravel().tolist(), 4), np.uint8)
    quant = [{"scale": 0.02, "num_bits": 4, "inited": True}]
    x = g.FullConnection(g.input("x", [2, 128]), g.constant(codes, quant=[(0.01, 0)] * 256), quant_type=4)
    x = g.MatMulFusion(x, files.bfloat16(g, weight(256, 128)))
    x = g.FullConnection(x, g.constant(codes, data=nibbles, quant=quant, weight_quant_compress_type=4), quant_type=4)
    return g.build(g.MatMulFusion(x, np.float16(weight(256, 128))))


def unknown_constant(g):
    """No node reads it, until an edit rewires one."""
    g.constant(np.uint8([1, 2, 3]), data_type=50)
    return g.build(g.AddFusion(g.input("x", [2, 3]), files.bfloat16(g, weight(3))))


def repeat(g, x, step, after=lambda x: x):
    """Apply `step(x, i)` as often as the model's last input says."""
    return while_model(
        g,
        [[0], g.input("count", [1], np.int32), x],
        lambda i, n, x: g.Less(i, n),
        lambda i, n, x: (g.AddFusion(i, [1]), n, step(x, i)),
        lambda i, n, x: [after(x)],
    )


def counting_loop(g):
    return repeat(g, g.input("x", [2, 5]), lambda x, i: g.MatMulFusion(x, weight(5, 5), activation_type=RELU))


def list_loop(g):
    x = g.input("x", [4, 3])
    rows, blank = g.TensorListFromTensor(x, [3]), g.TensorListReserve([3], 4, element_dtype=FLOAT32)
    return repeat(
        g,
        blank,
        lambda items, i: g.TensorListSetItem(items, i, g.Neg(g.TensorListGetItem(rows, i, [3]))),
        lambda items: g.TensorListStack(items, [3], num_elements=-1),
    )


def growing_loop(g):
    return repeat(g, g.input("x", [1, 3]), lambda x, i: g.Concat(x, g.Neg(x)))


def branch(g):
    x = g.input("x", [2, 3])
    return branch_model(g, g.Less(g.ReduceFusion(x, [0, 1]), 0.0), x, g.Abs, lambda x: g.TileFusion(x, [2, 1]))


def nested_calls(g):
    x, options = g.input("x", [4]), [g.declare_subgraph() for _ in range(3)]
    for index, function in zip(options, (g.Neg, g.Abs, g.Square), strict=True):
        with g.define(index, 1) as (value,):
            g.returns(function(value))
    closures = [g.PartialFusion(x, sub_graph_index=index) for index in options]
    chosen = g.SwitchLayer(g.input("which", [1], np.int32), *closures)
    return g.build(g.AddFusion(g.Call(chosen, is_tail_call=False), x))


def constant_list(g):
    items = g.tensor("list", [2], data_type=LIST, data=np.int32([FLOAT32, 1, 3, 2, 0, 0]).view(np.uint8), node_type=0)
    items = g.TensorListSetItem(items, [1], g.input("x", [3]))
    return g.build(g.TensorListStack(items, [3], num_elements=2), items)


def stored_weight(g, dtype=np.int8, data=b"", width=4, scheme=0, **fields):
    quant = [{"scale": 0.1, "num_bits": width, "inited": True, "var_corr": 1}] * 5 if width else []
    fields |= {"data": np.frombuffer(data, np.uint8), "weight_quant_compress_type": scheme, "node_type": 0}
    w = g.tensor("w", [5, 8], dtype, quant=quant, **fields)
    return g.build(g.FullConnection(g.input("x", [2, 8]), w, quant_type=4))


def _weight_formats():
    values = [(i * i) % 16 - 8 if i % 3 else 0 for i in range(40)]
    external = Record("ExternalData", location=WEIGHT_FILE, offset=0, length=EXTERNAL_WEIGHT.nbytes)
    return {
        "half": {"dtype": np.float16, "data": np.float16(values).tobytes(), "width": 0},
        "int16": {"dtype": np.int16, "data": np.int16(values).tobytes(), "width": 16},
        "indexed": {"data": encoders.indexed(values, 4), "scheme": 1},
        "sparse": {"data": encoders.sparse(values, 4, [0] * 5), "scheme": 2},
        "fse": {"dtype": np.float32, "data": encoders.fse(values, "f", 6), "scheme": 3, "width": 0},
        "packed": {"data": encoders.bit_packed(values, 4), "scheme": 4},
        "fse_int": {"data": encoders.fse(values, "i", 6), "scheme": 5},
        "huffman": {"data": encoders.huffman(values), "width": 8, "enable_huffman_code": True},
        "clusters": {"data": np.int8(values).tobytes(), "width": 0, "quant_clusters": np.linspace(-1, 1, 256)},
        "external": {"dtype": np.float32, "width": 0, "external_data": [external]},
    }
