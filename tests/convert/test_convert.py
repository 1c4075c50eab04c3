"""What `dotms.convert` and its command promise, whatever the operators. onnxruntime gives the expected values."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import dotms
from dotms._read.file import read_file
from dotms_cli.main import cli

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from dotms._convert.operators.registry import TRANSLATIONS  # noqa: E402

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, opset=17, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "vendor": 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items())
    onnx.save(model, "m.onnx")
    return model


def assert_agrees(model, *inputs, atol=1e-5):
    session = onnxruntime.InferenceSession("m.onnx")
    expected = session.run(None, {given.name: x for given, x in zip(session.get_inputs(), inputs, strict=True)})
    for got, want in zip(dotms.Interpreter(model.to_bytes()).run(inputs), expected, strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, atol=atol)


def command(*arguments, status=0):
    result = CliRunner().invoke(cli, ["convert", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def write_network():
    text = """g (float[n, 8, h, w] image) => (float[n, 64] scores) {
        a = Conv<pads=[1, 1, 1, 1]>(image, w1)
        b = BatchNormalization(a, gamma, beta, mean, variance)
        c = Relu(b)
        d = Conv(c, w2)
        e = Add(c, d)
        f = GlobalAveragePool(e)
        flat = Flatten(f)
        scores = Gemm(flat, w3, bias)
    }"""
    terms = {name: normal(32) for name in ("gamma", "beta", "mean")} | {"variance": 1 + normal(32) ** 2}
    weights = {"w1": normal(32, 8, 3, 3) / 8, "w2": normal(32, 32, 1, 1) / 6, "w3": normal(32, 64) / 6}
    return write(text, bias=normal(64), **terms, **weights)


def test_a_network_is_written_as_the_official_converter_would():
    write_network()
    model = dotms.convert("m.onnx")
    ops = ["Transpose", "Conv2DFusion", "Conv2DFusion", "AddFusion", "AvgPoolFusion", "Reshape", "MatMulFusion"]
    assert [node.op for node in model.nodes] == ops
    assert (model.nodes[1].attributes["activation_type"].name, len(model.nodes[-1].inputs)) == ("RELU", 3)
    assert [(t.name, t.shape[1]) for t in model.inputs + model.outputs] == [("image", 8), ("scores", 64)]
    assert read_file(model.to_bytes()).origin.release >= (1, 8, 0)
    assert (model.error < 1e-5, model.notes, model.findings) == (True, (), ())
    assert_agrees(model, normal(3, 8, 5, 7))


def test_nhwc_and_fixed_shapes():
    write_network()
    model, x = dotms.convert("m.onnx", nhwc=True, shapes={"image": (2, 8, 5, -1)}), normal(2, 8, 5, 7)
    assert (model.inputs[0].shape, model.inputs[0].layout) == ((2, 5, "width", 8), "NHWC")
    assert "Transpose" not in [node.op for node in model.nodes]
    (want,) = onnxruntime.InferenceSession("m.onnx").run(None, {"image": x})
    np.testing.assert_allclose(dotms.Interpreter(model).run([x.transpose(0, 2, 3, 1)])[0], want, atol=1e-5)
    assert dotms.convert("m.onnx", shapes={"n": [1]}).inputs[0].shape[:2] == (1, 8)
    for shapes, message in [({"image": (1, 3, 5, 5)}, "is declared as"), ({"picture": (1,)}, "there are")]:
        with pytest.raises(dotms.InputError, match=message):
            dotms.convert("m.onnx", shapes=shapes)


@pytest.mark.parametrize(
    ("weights", "bits", "half_step"), [("float16", 16, 2**-11), ("int8", 8, 1 / 255), ("int4", 4, 1 / 15)]
)
def test_smaller_weights(weights, bits, half_step):
    write_network()
    plain, small = dotms.convert("m.onnx"), dotms.convert("m.onnx", weights=weights)
    assert small.float_error < 1e-5 < small.error < 4 * half_step
    sizes = {record.name: len(record.data) for record in read_file(small.to_bytes()).root.all_tensors}
    matrices = {name: t.value for name, t in plain.tensors.items() if t.is_constant and t.value.ndim > 1}
    assert len(matrices) == 3
    for name, value in matrices.items():
        assert sizes[name] == value.size * bits // 8
        saved = dotms.load(small.to_bytes()).tensors[name]
        np.testing.assert_allclose(saved.dequantized(), value, atol=half_step * abs(value).max())


def test_every_output_has_its_name_and_unused_inputs_stay():
    write(
        "g (float[2] x, int64[1] unused) => (float[2] same, float[2] a, float[2] b, int64[1] size) {"
        "same = Identity(x) a = Neg(x) b = Identity(a) size = Shape(x) }"
    )
    model = dotms.convert("m.onnx")
    described = [(tensor.name, tensor.dtype.name) for tensor in model.inputs + model.outputs]
    floats = [(name, "float32") for name in ("same", "a", "b")]
    assert described == [("x", "float32"), ("unused", "int32"), *floats, ("size", "int32")]
    assert_agrees(model, normal(2), np.int64([0]))


def test_all_refusals_come_in_one_message_and_nothing_is_written():
    write(
        """g (float[2, 2] x, int64[2] ids) => (float y, int8[2, 2] q, int64[2] big, int64[2] hashed, float[2, 2] z) {
            y = Det(x)
            q = QuantizeLinear(x, scale)
            big = Add(ids, huge)
            hashed = Mul(ids, prime)
            z = vendor.Magic(x)
        }""",
        scale=np.float32(1), huge=np.int64(2**40), prime=np.int64(1000003),
    )  # fmt: skip
    message = command("m.onnx", "-o", "m.ms", status=1).stderr
    for part in ("Det ('y')", "already quantized", "1,099,511,627,776", "overflows int32", "its domain is vendor"):
        assert part in message
    assert list(Path().iterdir()) == [Path("m.onnx")]


def test_a_wrong_translation_is_caught_and_named(monkeypatch):
    write("g (float[50] x) => (float[50] y) { a = Abs(x) [culprit] b = Sqrt(a) y = Exp(b) }")
    monkeypatch.setitem(TRANSLATIONS, "Sqrt", lambda g, x: g.Square(x))
    assert "departs from the source at node 'culprit'" in command("m.onnx", "-o", "m.ms", status=1).stderr
    assert not Path("m.ms").exists()


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_random_inputs_do_not_divide_by_zero(dtype):
    write(f"g ({dtype}[4000] a, {dtype}[4000] b) => ({dtype}[4000] y) {{ y = Div(a, b) }}")
    assert dotms.convert("m.onnx").error == 0


def test_inputs_that_random_ones_cannot_stand_for():
    write(
        "g (float[400] x, int64[2] more) => (float[a, b] y) { s = Add(more, ten) y = Reshape(x, s) }", ten=np.int64(10)
    )
    assert "random inputs do not suit it" in command("m.onnx", "-o", "m.ms").stderr
    np.savez("good.npz", x=normal(400), more=np.int64([10, 10]))
    np.savez("bad.npz", x=normal(400), more=np.int64([9, 9]))
    assert json.loads(command("m.onnx", "-o", "m.ms", "-i", "good.npz", "--json").stdout)["error"] == 0
    assert "onnxruntime cannot run" in command("m.onnx", "-o", "other.ms", "-i", "bad.npz", status=1).stderr


def test_external_data_is_read_and_never_overwritten():
    onnx.save(write_network(), "m.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert "agrees with the source" in command("m.onnx", "-o", "m.ms", "--shape", "1,8,4,4").stdout
    assert_agrees(dotms.load("m.ms"), normal(1, 8, 4, 4))
    for source in ("m.onnx", "weights.bin"):
        assert "another name" in command("m.onnx", "-o", source, status=1).stderr
    Path("weights.bin").write_bytes(b"short")
    assert "cannot read the constant" in command("m.onnx", "-o", "new.ms", status=1).stderr


def test_damaged_files_get_a_message():
    write(
        "g (float[1, 2, 4, 4] x) => (float[n] y) { a = Conv<pads=[1,1,1,1]>(x, w) b = Softmax(a) y = Reshape(b, s) }",
        w=normal(1, 2, 1, 1),
        s=np.int64([-1]),
    )
    content, rng, outcomes = Path("m.onnx").read_bytes(), np.random.default_rng(1), set()
    for place in range(len(content)):
        changed = bytes([*content[:place], rng.integers(128), *content[place + 1 :]])
        for damaged in (content[:place], changed)[place % 8 > 0 :]:
            Path("bad.onnx").write_bytes(damaged)
            try:
                dotms.convert("bad.onnx", max_memory=2**26).to_bytes()
            except dotms.Error as error:
                outcomes.add(type(error))
    assert {dotms.InvalidModelError, dotms.UnsupportedError} <= outcomes


def test_a_layout_that_no_transpose_to_nhwc_made_is_relabelled():
    write(
        "g (float[1, 4, 3, 5] x) => (float[1, 2, 4, 5] y) { t = Transpose<perm=[0, 2, 1, 3]>(x) y = Conv(t, w) }",
        w=normal(2, 3, 1, 1),
    )
    model = dotms.convert("m.onnx")
    before = [
        node
        for node in model.nodes[: [node.op for node in model.nodes].index("Conv2DFusion")]
        if node.op == "Transpose"
    ]
    assert before[-1].inputs[1].value.tolist() == [0, 2, 3, 1]
    assert_agrees(model, normal(1, 4, 3, 5))


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Cos(x)",
        "y = ReduceMax<axes=[0], keepdims=0>(x)",
        "c = Less(x, half) y = Where(c, x, half)",
        "a = Abs(x) s = Sqrt(a) y = Reciprocal(s)",
    ],
)
def test_known_defects_are_avoided(nodes):
    write(f"g (float[3, 4] x) => (float[] y) {{ {nodes} }}", half=np.float32([0.5]))
    model, x = dotms.convert("m.onnx"), np.linspace(-4, -2, 12, dtype=np.float32).reshape(3, 4)
    assert not dotms.lint(model, [x], release="2.0.0")
    assert_agrees(model, x)


def test_running_a_model_imports_none_of_it():
    script = "import sys, dotms; dotms.Interpreter(sys.argv[1]); print(*sys.modules)"
    digits = Path(__file__).parents[2] / "models/digits.ms"
    imported = subprocess.run([sys.executable, "-c", script, digits], capture_output=True, text=True).stdout.split()
    assert {"onnx", "onnxruntime", "dotms._convert", "dotms._model"}.intersection(imported) == {"dotms._model"}


def test_the_readmes_way_from_onnx_to_a_result():
    models = Path(__file__).parents[2] / "models"
    command(str(models / "digits.onnx"), "-o", "digits.ms")
    result = CliRunner().invoke(cli, ["run", "digits.ms", "-i", str(models / "seven.png"), "--top", "1"])
    assert result.stdout.splitlines()[-1].split()[0] == "7"
    with np.load(models / "digits.npz") as held_out:
        answers = dotms.Interpreter("digits.ms").run([held_out["image"].transpose(0, 3, 1, 2)])[0]
        np.testing.assert_allclose(answers, held_out["probabilities"], atol=1e-5)
