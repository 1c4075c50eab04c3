"""For each rule of `lint`: a tiny model of its cause, and a near miss.

An entry is a function of one argument that gives the model's bytes and its inputs, then the argument for each model.
"""

import numpy as np

import dotms
from support import encoders
from support.builder import Builder
from support.control import fork, jump, while_model

NAN, INF = float("nan"), float("inf")


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.int32(values)


def full(value):
    return np.full(35, value, np.float32)


def graph(body, *arrays, is_open=False):
    g = dotms.Builder()
    shapes = [(-1,) * x.ndim if is_open else x.shape for x in arrays]
    results = body(g, *(g.input(f"x{i}", shapes[i], x.dtype) for i, x in enumerate(arrays)))
    return g.build(*(results if isinstance(results, tuple) else [results])).to_bytes(), list(arrays)


def node(op, x, *constants, **attributes):
    return graph(lambda g, given: g.node(op, given, *constants, **attributes), x)


def raw(body, x, layout="current", **fields):
    """For what `dotms.Builder` would not write. Without inputs if the body's model cannot run."""
    g = Builder(layout)
    data = g.build(body(g, g.input("x", x.shape, x.dtype, **fields)))
    return data, [x] if dotms.inspect(data).can_run else None


def activation(kind, x):
    return node("Activation", x, activation_type=kind)


def reduce(mode, x, axes):
    return node("ReduceFusion", x, axes, mode=mode)


def window(op, weight, **attributes):
    usual = {"kernel_size": weight[1:3], "stride": [1, 1], "dilation": [1, 1], "pad_list": [0] * 4, "group": 1}
    usual |= {"in_channel": 4, "out_channel": 4} | ({"output_paddings": [0, 0]} if "Transpose" in op else {})
    return node(op, noise(1, 5, 6, 4), noise(*weight), **usual | attributes)


def recurrent(op, gates, states, batch, hidden, **attributes):
    weights = noise(1, gates * hidden, 3), noise(1, gates * hidden, hidden) / 4, noise(1, 2 * gates * hidden)
    return node(op, noise(4, batch, 3), *weights, *[noise(1, batch, hidden)] * states, outputs=states + 1, **attributes)


def loop(step, after=lambda g, x: x, start=lambda g, x: x, trips=2):
    g, x = Builder(), noise(3, 2)
    initial = [g.constant(0), start(g, g.input("x", x.shape))]
    functions = (
        lambda i, _: g.Less(i, trips),
        lambda i, v: [g.AddFusion(i, 1), step(g, i, v)],
        lambda _, v: [after(g, v)],
    )
    return while_model(g, initial, *functions), [x]


def scattered(is_read_again):
    def body(g, x):
        y = g.ScatterNdUpdate(target := g.Abs(x), [[2]], g.Gather(target, [0], [0]))
        return g.SubFusion(y, target if is_read_again else x)

    return graph(body, noise(6, 4))


def biased(is_computed):
    def body(g, x, bias):
        usual = {"kernel_size": [1, 1], "stride": [1, 1], "dilation": [1, 1], "pad_list": [0] * 4, "group": 1}
        y = g.Conv2DFusion(
            x, noise(3, 1, 1, 4), bias if is_computed else noise(3), in_channel=4, out_channel=3, **usual
        )
        return g.AddFusion(y, bias)

    return graph(body, noise(1, 5, 6, 4), noise(3))


def a_list(g, header=(43, 1, 2, 0)):
    return [g.tensor(data_type=17, data=np.frombuffer(np.int32(header).tobytes(), np.uint8))]


def stacked(slots, value=None, element_shape=(2,), header=(43, 1, 2, 0)):
    def body(g, x):
        items = g.TensorListReserve(element_shape, slots, element_dtype=43, outputs=a_list(g, header))
        items = g.TensorListSetItem(items, 0, x, outputs=a_list(g)) if slots else items
        return g.Concat(g.TensorListStack(items, x_shape, num_elements=-1), noise(1, *x_shape))

    x_shape = value or (2,)
    return raw(body, noise(*x_shape))


def list_loop(writes_in_branch):
    g, x = Builder(), noise(2)
    cond, body, then, otherwise, join, rest = (g.declare_subgraph() for _ in range(6))
    jump(g, cond, 0, g.TensorListReserve([2], 2, element_dtype=43, outputs=a_list(g)), g.input("x", (2,)))
    with g.define(cond, 3) as values:
        fork(g, g.Less(values[0], 2), body, rest, *values)
    with g.define(body, 3) as values:
        fork(g, g.Less(values[0], 1), then, otherwise, *values)
    for index in (then, otherwise):
        with g.define(index, 3) as (i, items, value):
            jump(g, join, i, g.TensorListSetItem(items, i, value) if writes_in_branch else items, value)
    with g.define(join, 3) as (i, items, value):
        jump(g, cond, g.AddFusion(i, 1), items if writes_in_branch else g.TensorListSetItem(items, i, value), value)
    with g.define(rest, 3) as values:
        g.returns(result := g.TensorListStack(values[1], [2], num_elements=2))
    return g.build(result), [x]


def call(g, x, is_tail_call=False):
    with g.define(callee := g.declare_subgraph(), 1) as (value,):
        g.returns(g.Neg(value))
    return g.Call(g.PartialFusion(x, sub_graph_index=callee), is_tail_call=is_tail_call)


def shrinking(dims):
    def step(g, _, x):
        shorter = g.StridedSlice(x, [1], [9], [0], [1], outputs=[g.tensor(shape=dims)])
        g.Shape(shorter)
        return shorter

    return loop(step)


def unsorted(is_reversed):
    g = Builder()
    y = g.Abs(g.Neg(g.input("x", (2,))))
    g.subgraphs[0].node_indices.sort(reverse=is_reversed)
    return g.build(y), [noise(2)]


def dataflow(has_call):
    def body(g, x):
        with g.define(callee := g.declare_subgraph(), [x]):
            g.returns(y := g.Neg(x))
        return g.PartialFusion(x, sub_graph_index=callee, outputs=[y])

    return raw(call if has_call else body, noise(2))


def int8(op, *weights, zero_point=0, codes=(0, 5), **attributes):
    """Each weight is a shape and a count of records."""

    def body(g, x):
        constants = [g.constant(np.ones(shape, np.int8), quant=[(0.1, 0)] * count) for shape, count in weights]
        y = g.tensor(dtype=np.int8, quant=[(1 / 256, -128)])
        return g.node(op, x, *constants, outputs=[y], quant_type=5, **attributes)

    return raw(body, np.resize(np.int8(codes), (1, 3, 3, 4)), quant=[(0.1, zero_point)])


def weighted(op, x, codes, records=1, quant_type=4, fields=None, **attributes):
    def body(g, given):
        weight = g.constant(codes, quant=[(0.1, 0)] * records, **fields or {})
        return g.node(op, given, weight, quant_type=quant_type, **attributes)

    return raw(body, x)


def huffman(is_coded):
    fields = {
        "data": np.frombuffer(bytes(encoders.huffman(CODES.ravel().tolist())), np.uint8),
        "enable_huffman_code": True,
    }
    return weighted("AddFusion", noise(3, 4), CODES, fields=fields if is_coded else None)


def select(is_list):
    g = Builder()
    x = g.input("x", (2, 3))
    side = g.TensorListFromTensor(x, [3], outputs=a_list(g)) if is_list else x
    return g.build(g.Select(True, side, side)), None


def doubling(axes):
    g, x = Builder(), abs(noise(3, 2))

    def is_small(value):
        return g.Less(g.ReduceFusion(g.ReduceFusion(value, axes)), 100.0)

    return while_model(g, [g.input("x", x.shape)], is_small, lambda v: [g.MulFusion(v, 2.0)], lambda v: [g.Neg(v)]), [x]


def boxes(most):
    corners = np.float32([[[0, 0, 1, 1], [2, 2, 3, 3]]])
    return node("NonMaxSuppression", corners, np.float32([[[0.9, 0.8], [0.7, 0.6]]]), [most], [0.5], [0.1])


def detection(quant_type):
    def body(g, x):
        options = {
            "scale": [5.0, 5.0, 10.0, 10.0],
            "num_classes": 1,
            "max_detections": 1,
            "max_classes_per_detection": 1,
        }
        anchors = g.constant(np.ones((2, 4), np.uint8), quant=[(0.1, 0)])
        return g.DetectionPostProcess(x, noise(1, 2, 1), anchors, outputs=4, quant_type=quant_type, **options)[0]

    return raw(body, noise(1, 2, 4))


def custom(kind, *shapes):
    return raw(
        lambda g, x: g.Custom(x, *(np.ones(s, bool if s else np.float32) for s in shapes), type=kind), noise(2, 3)
    )


X, IMAGE, ROWS = noise(2, 3), noise(1, 4, 4, 3), np.int32([[1, -2, 3], [4, 5, -6]])
CODES = np.int8(np.arange(12).reshape(3, 4))
UNIT = {"stride": [1, 1], "dilation": [1, 1], "kernel_size": [1, 1]}
POOL = {"kernel_size": [2, 2], "strides": [2, 2]}
PRIORS = {"variances": [0.1] * 4, "offset": 0.5}
LOOKUP = ints(1, 2), np.array([b"a", b"b"], object)

CASES = {
    "v0-schema": (lambda layout: raw(lambda g, x: g.Abs(x), X, layout), "1.1", "current"),
    "v0-operator": (lambda op: raw(lambda g, x: g.node(op, x), X, "1.1"), "Clip", "Abs"),
    "unsorted-nodes": (unsorted, True, False),
    "no-kernel": (lambda op: node(op, X), "Dropout", "Abs"),
    "no-kernel-in-2-0": (lambda op: node(op, X > 0), "NonZero", "Where"),
    "operator-too-new": (lambda op: node(op, abs(X)), "Log1p", "Log"),
    "attribute-too-new": (lambda axis: node("Flatten", IMAGE, axis=axis), 2, 1),
    "custom-type": (custom, "Vendor", "IsInf"),
    "no-kernel-for-dtype": (lambda x: node("Flatten", x), X > 0, ROWS),
    "int64-as-int32": (lambda dtype: node("Transpose", ROWS.astype(dtype), [1, 0]), np.int64, np.int32),
    "float16-tensor": (lambda dtype: node("Shape", X.astype(dtype)), np.float16, np.float32),
    "empty-tensor": (lambda rows: graph(lambda g, x: g.Neg(x), noise(rows, 2), is_open=True), 0, 1),
    "negative-declared-size": (lambda n: raw(lambda g, x: g.Neg(x, outputs=[g.tensor(shape=(2, n))]), X), -5, -1),
    "activation-type": (lambda kind: activation(kind, X), "SOFTSIGN", "SWISH"),
    "nan-lost": (lambda kind: activation(kind, full(NAN)), "RELU", "ELU"),
    "large-argument": (lambda value: activation("SOFTPLUS", full(value)), 89, 80),
    "cos-series": (lambda value: node("Cos", full(value)), 3.1, 2.3),
    "outside-domain": (lambda value: node("Sqrt", full(value)), -1, 0),
    "fused-activation-ignored": (
        lambda op: node(op, X, X + 1 - 3 * X, activation_type="RELU"),
        "SubFusion",
        "AddFusion",
    ),
    "integer-division": (lambda divisor: node("DivFusion", ROWS, divisor), ROWS, [2]),
    "floor-div-truncates": (lambda value: node("FloorDiv", ints(value, 7), [2]), -7, -6),
    "eltwise-inputs": (lambda more: node("Eltwise", X, *[X] * more, mode="SUM"), 2, 1),
    "bitwise-and": (lambda value: node("LogicalAnd", ints(1, 0), ints(value, 1)), 2, 1),
    "round-tail": (lambda count: node("Round", full(2.5)[:count]), 35, 32),
    "clip-inputs": (lambda low: node("Clip", X, [low], [1.0], min=0, max=1), 0.5, 0.0),
    "clip-bounds": (lambda high: node("Clip", X, min=1, max=high), 1, 2),
    "exp-attributes": (lambda base: node("ExpFusion", X, base=base, scale=1), 2, -1),
    "second-input-shape": (lambda shape: node("PowFusion", abs(X), noise(*shape), scale=1), (3,), (2, 3)),
    "cast-pair": (lambda x: node("Cast", x, [30]), ROWS, X),
    "glu-axis": (lambda axis: node("GLU", noise(2, 4), axis=axis), 0, 1),
    "instance-norm-rank": (lambda x: node("InstanceNorm", x, noise(4), noise(4)), noise(1, 4, 4), noise(1, 4, 4, 4)),
    "variance-cancels": (
        lambda mean: node("LayerNormFusion", X + mean, X[0], X[1], begin_norm_axis=1, begin_params_axis=1),
        1000,
        1,
    ),
    "layer-norm-axes": (
        lambda n: node("LayerNormFusion", noise(2, 2, 3), X, X, begin_norm_axis=n, begin_params_axis=1),
        2,
        1,
    ),
    "l2-axis": (lambda axis: node("L2NormalizeFusion", X, axis=[axis]), 0, 1),
    "lrn-middle": (lambda size: node("LRN", noise(1, 2, 2, size), depth_radius=1, bias=1, alpha=1, beta=0.5), 3, 4),
    "softmax-axis": (lambda axis: node("Softmax", X, axis=[axis]), -2, 0),
    "softmax-masked-row": (lambda value: node("Softmax", np.float32([[-INF, value]]), axis=[-1]), -INF, 0),
    "reduce-max-negative": (lambda axis: reduce("ReduceMax", -abs(X), [axis]), 0, 1),
    "reduce-empty-axes": (lambda axes: reduce("ReduceSum", X, axes), ints(), ints(0, 1)),
    "reduce-integer-mode": (lambda mode: reduce(mode, ROWS, [1]), "ReduceSumSquare", "ReduceSum"),
    "reduce-overwrites": (
        lambda mode: graph(lambda g, x: g.AddFusion(g.ReduceFusion(x, [0], mode=mode), x), X),
        "ReduceSumSquare",
        "ReduceSum",
    ),
    "prelu-rank": (lambda x: node("PReLUFusion", x, noise(3)), X, IMAGE),
    "arg-scalar": (lambda keeps: node("ArgMaxFusion", X[0], keep_dims=keeps), False, True),
    "top-k-zero": (lambda k: node("ArgMinFusion", X, top_k=k), 0, 1),
    "nchw-label": (
        lambda order: graph(
            lambda g, x: g.MaxPoolFusion(g.Abs(g.Transpose(x, order)), kernel_size=[2, 2], strides=[1, 1], pad=[0] * 4),
            noise(1, 4, 4, 4),
        ),
        [0, 3, 1, 2],
        [0, 2, 1, 3],
    ),
    "wide-padding": (lambda pad: window("Conv2DFusion", (4, 3, 3, 4), pad_list=[0, pad, 0, pad]), 4, 2),
    "group-zero": (lambda group: window("Conv2DFusion", (4, 3, 3, 4), group=group), 0, 1),
    "grouped-deconvolution": (lambda group: window("Conv2dTransposeFusion", (4, 3, 3, 4 // group), group=group), 2, 4),
    "deconvolution-valid": (
        lambda mode: window("Conv2dTransposeFusion", (4, 3, 3, 4), dilation=[2, 2], pad_mode=mode),
        "VALID",
        "PAD",
    ),
    "deconvolution-same": (
        lambda k: window("Conv2dTransposeFusion", (4, k, k, 4), stride=[3, 3], pad_mode="SAME"),
        1,
        2,
    ),
    "adder": (lambda op: window(op, (4, 3, 3, 4)), "AdderFusion", "Conv2DFusion"),
    "global-same": (lambda mode: node("AvgPoolFusion", IMAGE, global_=True, pad_mode=mode, **POOL), "SAME", "VALID"),
    "resize-to-one": (
        lambda n: node("Resize", IMAGE, [n, n], method="LINEAR", coordinate_transform_mode="ALIGN_CORNERS"),
        1,
        2,
    ),
    "crop-method": (
        lambda how: node("CropAndResize", IMAGE, [[0.1, 0.1, 0.8, 0.8]], [0], [2, 2], method=how),
        "NEAREST",
        "LINEAR",
    ),
    "matmul-vector": (lambda shape: node("MatMulFusion", X, noise(*shape)), (3,), (3, 1)),
    "bias-flag": (lambda flag: node("FullConnection", X, X, noise(2), has_bias=flag), False, True),
    "lstm-batch-one": (lambda hidden: recurrent("LSTM", 4, 2, 1, hidden, hidden_size=hidden), 12, 8),
    "gru-batch": (lambda batch: recurrent("GRU", 3, 1, batch, 5), 2, 1),
    "affine-state": (
        lambda is_affine: (
            node("Affine", noise(1, 4, 3), noise(6, 2), context=[0, 1], output_dim=6)
            if is_affine
            else node("MatMulFusion", X, X.T)
        ),
        True,
        False,
    ),
    "splice-batch": (
        lambda n: node("Splice", noise(n, 3, 2), context=[0, 1], forward_indexes=[0, 1, 1, 2], output_dim=4),
        2,
        1,
    ),
    "shape-output": (
        lambda is_open: graph(lambda g, x: g.Gather(g.Shape(x), [0], [0]), X, is_open=is_open),
        False,
        True,
    ),
    "shape-division": (
        lambda n: graph(lambda g, x: g.Neg(g.MulFusion(g.DivFusion(g.Shape(x), [2]), [2])), noise(n, 2)),
        3,
        4,
    ),
    "shape-in-loop": (shrinking, (2, 2), (-1, 2)),
    "flatten-axis": (lambda axis: node("Flatten", X, axis=axis), 2, 0),
    "unsorted-axes": (lambda axes: node("Unsqueeze", X, axis=axes), [3, 0], [0, 3]),
    "split-rest": (
        lambda sizes: node("Split", X, output_num=2, size_splits=sizes, axis=1, outputs=2),
        [-1, 1],
        [1, -1],
    ),
    "split-uneven": (lambda axis: node("Split", X, output_num=2, axis=axis, outputs=2), 1, 0),
    "axes-subset": (lambda axes: node("SliceFusion", X, [1] * len(axes), [1] * len(axes), axes=axes), [1], [0, 1]),
    "slice-reversal": (lambda begin: node("StridedSlice", X, [begin, -1], [2, -4], [1, -1]), 1, 0),
    "slice-bounds": (lambda end: node("StridedSlice", X, [0, 1], [1, end], [1, 1]), 9, 3),
    "slice-form": (lambda x: node("StridedSlice", x, [0, 0], [0, 1], [1, 1], ellipsis_mask=1), IMAGE, X),
    "crop-offset": (lambda offsets: node("Crop", IMAGE, noise(1, 2, 2, 2), axis=1, offsets=offsets), [1], [1, 1, 1]),
    "tiny-pad-value": (lambda value: node("PadFusion", X, [0, 0, 1, 1], constant_value=value), 1e-6, 1e-4),
    "broadcast-rest": (lambda shape: node("BroadcastTo", X, shape), [4, 2, -1], [2, -1]),
    "where-broadcast": (lambda a: node("Where", X > 0, a, X), X[1], X[0, 0]),
    "where-single-element": (lambda a: node("Where", X > 0, a, X), X[0, :1], X[0, 0]),
    "high-rank": (lambda rank: node("Softmax", noise(*[2] * rank), axis=[2]), 6, 5),
    "infinity-lost": (lambda value: node("ExpFusion", full(value), scale=1), 100, 50),
    "one-hot-axis": (lambda axis: node("OneHot", ints(0, 2), 3, 1.0, 0.0, axis=axis), -2, -1),
    "one-hot-depth": (
        lambda is_input: graph(lambda g, x, n: g.OneHot(x, n if is_input else 3, 1.0, 0.0), ints(0, 2), ints(3)),
        True,
        False,
    ),
    "one-hot-dtype": (lambda kind: node("OneHot", ints(0, 2), 3, kind(1), kind(0)), int, float),
    "negative-index": (lambda index: node("GatherNd", X, [[index]]), -1, 1),
    "scatter-coordinates": (
        lambda at: node("ScatterNd", at, noise(*[2, 3][: 3 - at.shape[1]]), [2, 3]),
        np.int32([[0, 1], [1, 2]]),
        np.int32([[0], [1]]),
    ),
    "embedding-norm": (lambda norm: node("EmbeddingLookupFusion", X, [1], max_norm=norm), 1, 0),
    "sparse-to-dense-dtype": (
        lambda kind: node("SparseToDense", ints(0, 2), [4], [kind(5), kind(6)], kind(0)),
        float,
        int,
    ),
    "masked-fill-shapes": (lambda shape: custom("MaskedFill", shape, ()), (3,), (2, 3)),
    "fill-v2": (lambda op: node(op, *[ints(2), np.float32([5])][:: 1 if op == "FillV2" else -1]), "FillV2", "Fill"),
    "hashtable-form": (lambda step: node("HashtableLookup", ints(1), LOOKUP[0][::step], LOOKUP[1], outputs=2), -1, 1),
    "lsh-weights": (lambda weights: node("LshProjection", X, ints(1, 2), *weights, type="DENSE"), [], [noise(2)]),
    "nms-total": (boxes, 2, 4),
    "prior-box": (lambda sizes: node("PriorBox", IMAGE, noise(1, 8, 8, 3), min_sizes=sizes, **PRIORS), [4, 6], [4]),
    "random-generator": (lambda seed: node("UniformReal", ints(4), seed=1, seed2=seed), 0, 2),
    "select-list": (select, True, False),
    "select-shapes": (lambda other: graph(lambda g, x: g.Select(False, x, other), X), IMAGE, X),
    "inner-call": (
        lambda is_inside: loop(lambda g, _, x: call(g, x)) if is_inside else loop(lambda g, _, x: g.Neg(x), start=call),
        True,
        False,
    ),
    "call-without-switch": (
        lambda is_plain: raw(call, X) if is_plain else loop(lambda g, _, x: g.Neg(x), start=call),
        True,
        False,
    ),
    "dataflow-form": (dataflow, False, True),
    "reduce-in-loop": (doubling, [0, 1], [0]),
    "slices-in-loop": (
        lambda is_fixed: loop(
            lambda g, i, x: g.Concat(g.SliceFusion(x, [0, 0], [1, 2] if is_fixed else g.Stack(i, 2), axes=[0, 1]), x)
        ),
        False,
        True,
    ),
    "bounds-in-loop": (
        lambda moves: loop(
            lambda g, i, x: g.AddFusion(
                x, g.StridedSlice(x, *((g.Stack(i), g.Stack(g.AddFusion(i, 1))) if moves else ([0], [1])), [0], [1])
            )
        ),
        True,
        False,
    ),
    "scatter-in-place": (scattered, True, False),
    "dropped-transpose": (
        lambda shape: graph(lambda g, x: g.Reshape(g.Transpose(g.Abs(x), [0, 2, 1]), [-1]), noise(*shape)),
        (2, 3, 3),
        (2, 3, 4),
    ),
    "computed-weights": (biased, True, False),
    "unset-slots": (stacked, 2, 1),
    "empty-list": (stacked, 0, 1),
    "write-in-branch": (list_loop, True, False),
    "list-rank": (lambda shape: stacked(1, shape, element_shape=-1), (2, 2), (2,)),
    "list-header": (lambda header: stacked(1, header=header), (), (43, 1, 2, 0)),
    "packed-quantized-weight": (
        lambda is_coded: weighted("MatMulFusion", X, CODES) if is_coded else node("MatMulFusion", X, X.T),
        True,
        False,
    ),
    "channel-axis": (lambda records: weighted("MatMulFusion", noise(2, 2, 3), np.stack([CODES, CODES]), records), 4, 1),
    "huffman": (huffman, True, False),
    "clusters-with-record": (
        lambda records: weighted("AddFusion", noise(3, 4), CODES, records, fields={"quant_clusters": noise(256)}),
        1,
        0,
    ),
    "cast-per-channel": (
        lambda n: raw(
            lambda g, x: g.QuantDTypeCast(x, src_t=32, dst_t=43), CODES, quant=[(0.1 + i, 0) for i in range(n)]
        ),
        3,
        1,
    ),
    "cast-inputs": (
        lambda n: raw(lambda g, x: g.QuantDTypeCast(x, *[[1.0]] * n, src_t=32, dst_t=43), CODES, quant=[(0.1, 0)]),
        4,
        0,
    ),
    "quantized-anchors": (detection, 4, 0),
    "int8-sigmoid": (lambda code: int8("Activation", codes=(0, code), activation_type=2), 127, 126),
    "int8-leaky-relu": (lambda zero: int8("Activation", zero_point=zero, activation_type=5, alpha=0.1), 20, 0),
    "int8-resize": (
        lambda mode: int8("Resize", method=0, new_height=6, new_width=6, coordinate_transform_mode=mode),
        2,
        0,
    ),
    "int8-deconvolution": (lambda n: int8("Conv2dTransposeFusion", ((4, 1, 1, n), 1), group=1, **UNIT), 5, 4),
    "int8-groups": (lambda records: int8("Conv2DFusion", ((4, 1, 1, 2), records), group=2, **UNIT), 4, 1),
}
