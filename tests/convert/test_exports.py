"""What exporters write, in small: the result must agree with onnxruntime, and be as lean as a device needs."""

from collections import Counter

import numpy as np
import pytest

import dotms

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.fixture
def convert(tmp_path):
    def convert(text, *samples, opset=17, nhwc=False, **constants):
        """Each sample is a list of the source's inputs."""
        source = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')
        source.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), n) for n, x in constants.items())
        onnx.save(source, path := tmp_path / "m.onnx")
        model = dotms.load(dotms.convert(path, nhwc=nhwc).to_bytes())
        session = onnxruntime.InferenceSession(path)
        for inputs in samples:
            expected = session.run(None, {given.name: x for given, x in zip(session.get_inputs(), inputs, strict=True)})
            own = [x.transpose(0, 2, 3, 1) if nhwc and x.ndim == 4 else x for x in inputs]
            for got, want in zip(dotms.Interpreter(model).run(own), expected, strict=True):
                np.testing.assert_allclose(got, want, atol=1e-4, strict=True)
        return model

    return convert


def count(model):
    return Counter(node.op for node in model.nodes)


def test_patches_become_tokens_without_a_transpose_and_keep_their_layer_norm(convert):
    text = """g (float[1, 3, 8, w] x) => (float[1, t, 6] y) {
        a = Conv<strides=[2, 2]>(x, filters)
        b = Reshape(a, flat)
        c = Transpose<perm=[0, 2, 1]>(b)
        mean = ReduceMean<axes=[-1]>(c)
        d = Sub(c, mean)
        square = Mul(d, d)
        variance = ReduceMean<axes=[-1]>(square)
        e = Add(variance, epsilon)
        root = Sqrt(e)
        y = Div(d, root)
    }"""
    constants = {"filters": normal(6, 3, 2, 2), "flat": [1, 6, -1], "epsilon": np.float32(1e-5)}
    model = convert(text, [normal(1, 3, 8, 6)], [normal(1, 3, 8, 10)], nhwc=True, **constants)
    assert count(model) == {"Conv2DFusion": 1, "Reshape": 1, "LayerNormFusion": 1}


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (2, 12, 5), (6, 20), (6, 4, 5), (2, 3, 20), (2, 1, 3, 2, 10), (4, 30)])
@pytest.mark.parametrize("first", [(0, 3, 1, 2), (0, 2, 3, 1), (1, 0, 2, 3), (2, 3, 0, 1)])
def test_transposes_around_a_reshape_cancel_only_if_they_undo_each_other(convert, shape, first):
    x = normal(2, 3, 4, 5).transpose(np.argsort(first))
    for shift in range(1, len(shape)):
        for second in (np.roll(range(len(shape)), shift).tolist(), [0, *np.roll(range(1, len(shape)), shift).tolist()]):
            text = f"""g (float{list(x.shape)} x) => (float{[shape[axis] for axis in second]} y) {{
                a = Transpose<perm={list(first)}>(x)
                b = Reshape(a, shape)
                y = Transpose<perm={second}>(b)
            }}"""
            convert(text, [x], shape=shape)


def test_masked_sequences_stay_channels_last_between_convolutions(convert):
    text = """g (float[n, 4, t] x, float[n, 1, t] mask) => (float[n, 4, t] y) {
        a = Conv(x, filters)
        b = Mul(a, mask)
        c = Transpose<perm=[0, 2, 1]>(b)
        d = LayerNormalization(c, gamma)
        e = Transpose<perm=[0, 2, 1]>(d)
        f = Relu(e)
        y = Conv(f, filters)
    }"""
    model = convert(text, [normal(2, 4, 5), normal(2, 1, 5)], filters=normal(4, 4, 1), gamma=normal(4))
    assert count(model)["Transpose"] == 2


def test_a_pixel_shuffle_reorders_the_filters(convert):
    text = """g (float[1, 2, 3, 3] x) => (float[1, 3, 6, 6] y) {
        a = Conv(x, filters, bias)
        y = DepthToSpace<blocksize=2, mode="CRD">(a)
    }"""
    model = convert(text, [normal(1, 2, 3, 3)], nhwc=True, filters=normal(12, 2, 1, 1), bias=normal(12))
    assert "Gather" not in count(model)


def test_a_size_becomes_a_scalar_without_an_empty_shape(convert):
    text = """g (float[n, t] x) => (float[t] y) {
        sizes = Shape<start=1>(x)
        length = Squeeze(sizes)
        places = Range(zero, length, one)
        y = Cast<to=1>(places)
    }"""
    assert count(convert(text, [normal(2, 5)], zero=0, one=1)) == {"Shape": 1, "Gather": 1, "Range": 1, "Cast": 1}


@pytest.mark.parametrize("line", ["y = Unsqueeze(x, axis)", "y = Reshape<allowzero=1>(x, shape)"])
def test_an_empty_cache_keeps_its_other_sizes(convert, line):
    text = f"""g (float[n, past, 4] x) => (float[n, past, a, b] y) {{
        sizes = Shape<end=2>(x)
        shape = Concat<axis=0>(sizes, heads)
        {line}
    }}"""
    convert(text, [normal(2, 3, 4)], [normal(2, 0, 4)], axis=[2], heads=[2, 2])


def test_heads_are_cut_by_a_constant_shape_that_inference_can_follow(convert):
    text = """g (float[n, t, 4] x) => (float[n, t, 2, 3] y) {
        a = MatMul(x, weight)
        sizes = Shape<end=2>(x)
        shape = Concat<axis=0>(sizes, heads)
        y = Reshape(a, shape)
    }"""
    model = convert(text, [normal(2, 5, 4)], weight=normal(4, 6), heads=[2, 3])
    assert count(model) == {"MatMulFusion": 1, "Reshape": 1}
    assert model.infer_shapes()[-1].outputs[0].shape == ("batch", "length", 2, 3)


ATTENTION = """g (float[n, 4, t, 8] q, float[n, 2, s, 8] k, float[n, 2, s, 8] v, bool[n, 1, t, s] mask)
    => (float[n, 4, t, 8] y) {{ {} }}"""
SPELLED_OUT = """
    k1 = Unsqueeze(k, two)
    v1 = Unsqueeze(v, two)
    k2 = Expand(k1, twice)
    v2 = Expand(v1, twice)
    batch = Shape<end=1>(k)
    length = Shape<start=2, end=3>(k)
    whole = Concat<axis=0>(batch, four, length, eight)
    joined = Concat<axis=0>(rest, length, eight)
    parted = Concat<axis=0>(batch, four, eight, length)
    values = Reshape(v2, whole)
    k3 = Reshape(k2, joined)
    k4 = Transpose<perm=[0, 2, 1]>(k3)
    keys = Reshape(k4, parted)
    scores = MatMul(q, keys)
    bias = Where(mask, zero, lowest)
    masked = Add(scores, bias)
    weights = Softmax(masked)
    is_lost = IsNaN(weights)
    guarded = Where(is_lost, zero, weights)
    y = MatMul(guarded, values)
"""


@pytest.mark.parametrize("body", [SPELLED_OUT, "y = Attention(q, k, v, mask)"], ids=["spelled out", "operator"])
def test_guarded_attention_is_one_kernel_and_a_query_with_no_key_gives_zeros(convert, body):
    if body is not SPELLED_OUT:
        pytest.importorskip("onnxruntime", "1.29")  # Older ones give NaN.
    mask = normal(2, 1, 3, 5) > -0.5
    mask[1, 0, 1] = False
    inputs = [normal(2, 4, 3, 8), normal(2, 2, 5, 8), normal(2, 2, 5, 8)[::-1], mask]
    sizes = {"two": [2], "four": [4], "eight": [8], "rest": [-1], "twice": [1, 1, 2, 1, 1]}
    model = convert(ATTENTION.format(body), inputs, opset=23, zero=np.float32(0), lowest=np.float32("-inf"), **sizes)
    plan = dotms.explain(model, {info.name: x.shape for info, x in zip(model.inputs, inputs, strict=True)})
    assert "= ScaledAttention" in plan
    assert "NumPy" not in plan
    assert "= BroadcastTo" not in plan


@pytest.mark.parametrize(("width", "kept"), [("5", 1), ("w", 0)])
def test_prelu_is_spelled_out_for_open_sizes_and_still_fuses(convert, width, kept):
    text = f"g (float[1, 3, 4, {width}] x) => (float[1, 3, 4, {width}] y) {{ a = Conv(x, w) y = PRelu(a, slopes) }}"
    model = convert(text, [normal(1, 3, 4, 5)], nhwc=True, w=normal(3, 3, 1, 1), slopes=normal(3, 1, 1))
    assert count(model)["PReLUFusion"] == kept
    assert "has_slopes=True" in dotms.explain(model, {"x": (1, 4, 5, 3)})


@pytest.mark.parametrize(("batch", "scales"), [("2", 1), ("n", 0)])
def test_a_lone_batch_norm_is_a_scale_only_for_fixed_sizes(convert, batch, scales):
    text = f"g (float[{batch}, 3] x) => (float[{batch}, 3] y) {{ y = BatchNormalization(x, a, b, b, v) }}"
    model = convert(text, [normal(2, 3)], a=normal(3) + 2, b=normal(3), v=normal(3) ** 2)
    assert count(model)["ScaleFusion"] == scales


def test_a_whole_zoom_of_open_sizes_computes_no_shape(convert):
    text = """g (float[n, 1, h, w] x) => (float[n, 1, a, b] y) {
        y = Resize<mode="linear">(x, "", zooms)
    }"""
    model = convert(text, [normal(2, 1, 3, 4)], [normal(1, 1, 7, 5)], nhwc=True, zooms=np.float32([1, 1, 2, 3]))
    assert count(model) == {"Resize": 1, "Squeeze": 1, "Unsqueeze": 1}


def test_a_branch_that_reads_nothing_is_called_with_an_argument(convert):
    text = """g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = a () => (float[2] p) { p = Tanh(x) },
                   else_branch = b () => (float[2] q) { q = Constant<value = float[2] {1, 2}>() }>
    }"""
    model = convert(text, [normal(2), np.array(True)], [normal(2), np.array(False)])
    assert all(node.inputs for node in model.nodes if node.op == "PartialFusion")


APPENDING = """g (float[t, 2, 3] x) => (float[{shape}] y, float[2, 3] last) {{
    sizes = Shape(x)
    trips = Gather(sizes, zero)
    first = Gather(x, zero)
    start = SequenceConstruct(first)
    items, last = Loop(trips, "", start, first) <body = b (int64 i, bool c, seq(float[2, 3]) old, float[2, 3] h)
        => (bool d, seq(float[2, 3]) new, float[2, 3] next) {{
        d = Identity(c)
        row = Gather(x, i)
        next = Add(row, h)
        {line}
    }}>
    y = ConcatFromSequence<axis={axis}, new_axis={new_axis}>(items)
}}"""


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("new_axis", [0, 1])
def test_a_loop_may_append_to_a_list(convert, axis, new_axis):
    shape = "a, b, c" if new_axis else "a, b"
    text = APPENDING.format(shape=shape, line="new = SequenceInsert(old, next)", axis=axis, new_axis=new_axis)
    convert(text, [normal(4, 2, 3)], [normal(1, 2, 3)], zero=0)


@pytest.mark.parametrize(
    "line",
    [
        "new = SequenceInsert(old, next, zero)",
        "more = SequenceInsert(old, next) new = SequenceInsert(more, h)",
        "new = SequenceConstruct(next)",
        "item = SequenceAt(old, zero) new = SequenceInsert(old, item)",
    ],
)
def test_any_other_use_of_a_list_in_a_loop_is_refused(convert, line):
    with pytest.raises(dotms.UnsupportedError, match="one more item on each trip"):
        convert(APPENDING.format(shape="a, b", line=line, axis=0, new_axis=0), zero=0)


def is_clean(model):
    return not dotms.lint(model, release="2.0.0").findings


def test_a_scatter_gets_a_copy_of_what_is_read_again(convert):
    text = "g (float[6, 4] x) => (float[6, 4] y) { a = Tanh(x) b = ScatterND(a, at, row) y = Sub(b, a) }"
    assert is_clean(convert(text, [normal(6, 4)], at=[[2]], row=normal(1, 4)))


def test_a_swap_of_equal_sizes_is_kept_apart_from_its_reshape(convert):
    text = """g (float[2, 3, 3] x) => (float[2, 9] y) {
        a = Tanh(x) b = Transpose<perm=[0, 2, 1]>(a) y = Reshape(b, flat)
    }"""
    assert is_clean(convert(text, [normal(2, 3, 3)], flat=[2, 9]))


@pytest.mark.parametrize(("offset", "width", "step"), [(0, 1, 1), (-9, 4, 1), (3, 5, 2), (2, -1, 1), (-2, 3, 2)])
def test_a_slice_that_moves_with_a_loop_is_a_gather(convert, offset, width, step):
    text = """g (float[n, 4] x, float[4] h) => (float[4] y) {
        y = Loop(trips, on, h) <body = b (int64 i, bool c, float[4] s) => (bool d, float[4] k) {
            d = Identity(c) start = Add(i, offset) end = Add(start, width)
            rows = Slice(x, start, end, zero, step)
            total = ReduceSum<keepdims=0>(rows, zero)
            u = Add(s, total)
            k = Sin(u)
        }>
    }"""
    constants = {"trips": 6, "on": True, "zero": [0], "offset": [offset], "width": [width], "step": [step]}
    model = convert(text, [normal(6, 4), normal(4)], [normal(3, 4), normal(4)], **constants)
    assert "StridedSlice" not in count(model)


def test_an_input_that_is_no_image_needs_no_relabelling(convert):
    text = "g (float[1, 1, n] x) => (float[1, 6, m] y) { y = Conv(x, filters) }"
    model = convert(text, [normal(1, 1, 9)], filters=normal(6, 1, 3))
    assert is_clean(model)
    assert "Shape" not in count(model)
