"""Forms that neither ONNX's node tests nor the random models have."""

import numpy as np
import pytest

import dotms

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

SQUEEZE_IF_ONE = """
    last = Constant <value_ints = [-1]> ()
    one = Constant <value_ints = [1]> ()
    shape = Shape (x)
    size = Gather (shape, last)
    is_one = Equal (size, one)
    s = If (is_one) <
        then_branch = a () => (float[?, ?] p) { p = Squeeze (x, last) },
        else_branch = b () => (float[?, ?, ?] q) { q = Identity (x) }
    >
"""


@pytest.fixture
def converted(tmp_path):
    def convert(graph, opset=18, **options):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> test {graph}')
        for output in model.graph.output:
            output.type.tensor_type.ClearField("shape")
        onnx.save(model, tmp_path / "model.onnx")
        return dotms.convert(tmp_path / "model.onnx", **options)

    return convert


def run(model, *inputs):
    return dotms.Interpreter(model.to_bytes()).run(inputs)[0]


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("length", [1, 4])
def test_the_nodes_after_an_if_follow_either_rank(converted, length):
    model = converted(f"(float[2, 3, n] x) => (float y) {{ {SQUEEZE_IF_ONE} y = Transpose (s) }}")
    x = ramp(2, 3, length)
    np.testing.assert_array_equal(run(model, x), (x[..., 0] if length == 1 else x).T, strict=True)


def test_a_side_that_the_later_nodes_cannot_take_fails_the_run(converted):
    graph = f"(float[2, 3, n] x) => (float y) {{ {SQUEEZE_IF_ONE} y = Transpose <perm = [2, 0, 1]> (s) }}"
    model = converted(graph, inputs=[ramp(2, 3, 2)])
    np.testing.assert_array_equal(run(model, ramp(2, 3, 4)), ramp(2, 3, 4).transpose(2, 0, 1))
    with pytest.raises(dotms.Error, match="assertion failed"):
        run(model, ramp(2, 3, 1))


def test_a_refusal_after_such_an_if_is_reported(converted):
    with pytest.raises(dotms.UnsupportedError, match=r"Det .* no translation"):
        converted(f"(float[3, 3, n] x) => (float y) {{ {SQUEEZE_IF_ONE} y = Det (s) }}")


@pytest.mark.parametrize("trips", [0, 3])
def test_a_loop_whose_rows_have_an_open_size_may_make_no_trip(converted, trips):
    model = converted("""(int64 trips, float[n] x) => (float y) {
        y = Loop (trips, "") <body = b (int64 i, bool c) => (bool d, float[?] row) { d = Identity (c) row = Neg (x) }>
    }""")
    y = run(model, np.array(trips, np.int32), ramp(2))
    assert y.tolist() == [[0, -1]] * trips
    assert y.ndim == 2


@pytest.mark.parametrize("length", [1, 2, 7])
def test_a_running_product_along_an_open_axis(converted, length):
    if not onnx.defs.has("CumProd"):
        pytest.skip("the installed onnx is too old")
    model = converted("(float[2, n] x) => (float y) { a = Constant <value_int = 1> () y = CumProd (x, a) }", 26)
    x = ramp(2, length) + 1
    np.testing.assert_allclose(run(model, x), x.cumprod(1), rtol=1e-6)


@pytest.mark.parametrize("length", [16, 45])
def test_a_short_time_transform_of_an_open_length(converted, length):
    model = converted("""(float[1, n, 1] x) => (float y) {
        step = Constant <value_int = 5> ()
        size = Constant <value_int = 12> ()
        y = STFT (x, step, "", size)
    }""", inputs=[ramp(1, 20, 1)])  # fmt: skip
    x = np.sin(ramp(1, length, 1))
    spectra = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x.ravel(), 12)[::5])
    np.testing.assert_allclose(run(model, x)[0], np.stack([spectra.real, spectra.imag], -1), atol=1e-5)


@pytest.mark.parametrize(
    ("operator", "function"), [("And", np.bitwise_and), ("Or", np.bitwise_or), ("Xor", np.bitwise_xor)]
)
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32"])
def test_bitwise_logic_at_the_ends_of_a_type(converted, operator, function, dtype):
    model = converted(f"({dtype}[5, 1] a, {dtype}[5] b) => ({dtype} y) {{ y = Bitwise{operator} (a, b) }}")
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    b = np.array([low, low + 5, 0, 90, high], dtype)
    np.testing.assert_array_equal(run(model, b[:, None], b), function(b[:, None], b), strict=True)


def test_a_reshape_of_an_open_size_to_a_scalar(converted):
    graph = "(float[n] x) => (float y) { s = Constant <value = int64[0] {}> () y = Reshape (x, s) }"
    np.testing.assert_array_equal(run(converted(graph, inputs=[ramp(1)]), ramp(1) + 2), np.float32(2), strict=True)


def test_string_constants(converted):
    model = converted("""(int64[2] i) => (string y) {
        words = Constant <value_strings = ["no", "yes"]> ()
        y = Gather (words, i)
    }""")
    assert run(model, np.array([1, 0], np.int32)).tolist() == [b"yes", b"no"]


def test_the_standard_outranks_onnxruntime(converted):
    """onnxruntime leaves the dilation out of this padding."""
    pytest.importorskip("onnx", "1.24")  # Older evaluators do not outvote it.
    model = converted("""(float[1, 1, 5] x) => (float y) {
        y = AveragePool <auto_pad = "SAME_UPPER", kernel_shape = [2], dilations = [2]> (x)
    }""", 19)  # fmt: skip
    assert run(model, ramp(1, 1, 5)).ravel().tolist() == [1, 1, 2, 3, 3]
    assert model.error < 1e-6
