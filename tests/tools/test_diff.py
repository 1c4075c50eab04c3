"""`dotms.diff` against another .ms file and against dumps."""

import numpy as np
import pytest

import dotms
from support import BACKENDS, Builder
from support.control import while_model

RELU, TANH = 1, 10
WEIGHTS = np.random.default_rng(0).normal(size=(3, 8, 8)).astype(np.float32) / 3
X = np.random.default_rng(1).uniform(-1, 1, (16, 8)).astype(np.float32)


def dense(weights=WEIGHTS, names=("a", "b", "c")):
    g = Builder()
    x = g.input("x", X.shape)
    for weight, name in zip(weights, names, strict=True):
        x = g.FullConnection(x, weight, name=name)
    return g.build(x)


def quantized_dense(weights=WEIGHTS, step=1 / 32):
    g = Builder()

    def int8(name):
        return [g.tensor(name, dtype=np.int8, quant=[(step, 0)])]

    x = g.QuantDTypeCast(g.input("x", X.shape), src_t=43, dst_t=32, name="a_pre", outputs=int8("a_pre"))
    for weight, name in zip(weights, "abc", strict=True):
        stored = g.constant(np.round(weight * 100).astype(np.int8), quant=[(0.01, 0)])
        x = g.FullConnection(x, stored, name=name, outputs=int8(name), quant_type=5)
    return g.build(g.QuantDTypeCast(x, src_t=32, dst_t=43, name="c_post"))


def changed(*layers, by=0.01):
    weights = WEIGHTS.copy()
    weights[layers, 2, 3] += by
    return weights


def statuses(result):
    return {layer.node: layer.status for layer in result.layers}


def departing(result):
    return [layer.node for layer in result.layers if layer.status == "departs"]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("layers", [(), (0,), (1,), (2,), (0, 1), (0, 2)])
def test_exactly_the_changed_layers_depart(backend, layers):
    result = dotms.diff(dotms.Interpreter(dense(changed(*layers)), backend=backend), dense())
    assert departing(result) == ["abc"[layer] for layer in layers]
    assert (result.matched, result.agrees) == (3, not layers)


def test_figures_are_of_the_whole_run_and_of_the_layer_alone():
    _, b, c = dotms.diff(dense(changed(1, by=0.5)), dense(), [X]).layers
    hidden = X @ WEIGHTS[0].T
    got, want = (hidden @ w[1].T @ w[2].T for w in (changed(1, by=0.5), WEIGHTS))
    assert b.own_error == pytest.approx(0.5 * abs(hidden[:, 3]).max() / abs(hidden @ WEIGHTS[1].T).max(), rel=1e-4)
    assert c.max_error == pytest.approx(abs(got - want).max(), rel=1e-4)
    assert c.cosine == pytest.approx(np.vdot(got, want) / np.linalg.norm(got) / np.linalg.norm(want), rel=1e-5)
    assert c.own_error < 1e-6


def test_tolerance():
    assert dotms.diff(dense(changed(1)), dense(), tolerance=0.1).agrees
    with pytest.raises(dotms.InputError, match="tolerance"):
        dotms.diff(dense(), dense(), tolerance=float("nan"))


def test_a_difference_that_the_next_layer_undoes_is_not_a_departure():
    rescaled = WEIGHTS * np.float32([2, 0.5, 1])[:, None, None]
    assert statuses(dotms.diff(dense(rescaled), dense())) == {"a": "unmatched", "b": "agrees", "c": "agrees"}


def test_a_departure_that_the_next_layer_hides_is_still_one():
    def clipped(offset):
        g = Builder()
        return g.build(g.Activation(g.AddFusion(g.input("x", (4,)), offset, name="add"), activation_type=RELU))

    assert departing(dotms.diff(clipped(-5.0), clipped(-50.0))) == ["add"]


def test_nodes_with_other_names_are_matched_by_their_places():
    result = dotms.diff(dense(changed(1), names=("p", "q", "r")), dense())
    assert [(layer.reference, layer.status) for layer in result.layers] == [
        ("a", "agrees"),
        ("b", "departs"),
        ("c", "agrees"),
    ]


def test_a_step_that_the_reference_lacks_is_not_blamed():
    def tripled(*factors):
        g = Builder()
        x = g.input("x", (4,))
        for factor in factors:
            x = g.MulFusion(x, factor, name=f"times {factor}")
        return g.build(x)

    assert statuses(dotms.diff(tripled(2.5, 1.2), tripled(3.0))) == {"times 2.5": "unmatched", "times 1.2": "agrees"}
    first = dotms.diff(tripled(2.5, 1.3), tripled(3.0)).first_departure
    assert (first.node, first.unmatched_before) == ("times 1.3", ("times 2.5",))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite_agree_only_with_themselves(value):
    broken = dense(changed(1, by=value))
    assert dotms.diff(broken, dense()).first_departure.node == "b"
    assert dotms.diff(broken, broken).agrees


def test_a_mask_does_not_hide_an_error():
    def masked(offset):
        g = Builder()
        return g.build(g.AddFusion(g.input("x", (2,)), np.float32([offset, -3e38])))

    assert not dotms.diff(masked(1), masked(2)).agrees


def test_outputs_of_another_shape_or_order_depart():
    def transposed(shape, perm):
        g = Builder()
        return g.build(g.Transpose(g.input("x", shape), perm, name="y"))

    for shape, note in (((1, 2, 3), "its shape is [1, 3, 2]"), ((1, 3, 3), "channels at the other end")):
        assert note in dotms.diff(transposed(shape, [0, 2, 1]), transposed(shape, [0, 1, 2])).first_departure.note


def test_an_image_output_may_be_in_the_other_layout():
    def image(perm):
        g = Builder()
        return g.build(g.Transpose(g.input("x", (1, 2, 3, 4)), perm, name="y"))

    (layer,) = dotms.diff(image([0, 1, 2, 3]), image([0, 3, 1, 2])).layers
    assert (layer.status, layer.note) == ("agrees", "its shape is [1, 2, 3, 4], but the reference's is [1, 4, 2, 3]")


def test_small_errors_that_build_up_fail_the_output():
    def amplifier(offset):
        g = Builder()
        x = g.input("x", (4,))
        return g.build(g.SubFusion(g.AddFusion(x, offset), 100.0, name="y"))

    first = dotms.diff(amplifier(100.005), amplifier(100.0), [np.full(4, 0.01)]).first_departure
    assert first.node == "y"
    assert "build up" in first.note


def test_quantization_noise_is_allowed_for():
    for result in (dotms.diff(quantized_dense(), dense(), [X]), dotms.diff(dense(), quantized_dense(), [X])):
        assert result.agrees
        assert result.layers[-1].max_error > 0.01
    assert dotms.diff(quantized_dense(WEIGHTS[[0, 2, 2]]), dense(), [X]).first_departure.node == "b"


def test_one_weight_shows_between_models_that_are_quantized_alike():
    assert departing(dotms.diff(quantized_dense(changed(1, by=0.15)), quantized_dense(), [X])) == ["b"]


def test_clipping_is_explained():
    first = dotms.diff(quantized_dense(step=1 / 512), dense(), [X]).first_departure
    assert "outside the quantized range" in first.note


def test_a_loop_is_compared_by_its_results():
    def repeated(factor):
        g = Builder()
        start = [g.constant(0), g.input("x", (2,))]
        return while_model(
            g, start, lambda i, x: g.Less(i, 3), lambda i, x: (g.AddFusion(i, 1), g.MulFusion(x, factor, name="grow"))
        )

    assert dotms.diff(repeated(2.0), repeated(2.0)).agrees
    result = dotms.diff(repeated(2.1), repeated(2.0))
    assert statuses(result)["grow"] == "unmatched"
    assert result.first_departure.is_output
    assert "grow" in result.first_departure.unmatched_before


def test_inputs_must_suit_the_reference():
    g = Builder()
    with pytest.raises(dotms.InputError, match=r"the reference takes \[5\]"):
        dotms.diff(dense(), g.build(g.Activation(g.input("x", (5,)), activation_type=TANH)))


def test_kept_tensors_count_against_max_memory():
    with pytest.raises(dotms.LimitError):
        dotms.diff(dotms.Interpreter(dense(), backend="numpy", max_memory=1500), dense())


def write_dumps(folder, weights=WEIGHTS, dtype=np.float32):
    x = X
    for weight, name in zip(weights, ("net.a", "net.b", "net.c"), strict=True):
        for side, array in (("input", x), ("output", x := x @ weight.T)):
            kind = np.dtype(dtype).name.capitalize()
            array.astype(dtype).tofile(folder / f"{name}_{side}_0_shape_16_8_{kind}_NHWC.bin")
    return dense(names=("net/a", "net/b", "net/c"))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_dumps_bring_their_inputs(tmp_path, dtype):
    assert dotms.diff(write_dumps(tmp_path, dtype=dtype), tmp_path).agrees
    assert departing(dotms.diff(write_dumps(tmp_path, changed(1, by=0.5), dtype), tmp_path)) == ["net/b"]


def test_a_missing_dump_is_named_as_a_possible_cause(tmp_path):
    model = write_dumps(tmp_path, changed(1))
    next(tmp_path.glob("net.b_output*")).unlink()
    first = dotms.diff(model, tmp_path).first_departure
    assert (first.node, first.unmatched_before) == ("net/c", ("net/b",))


def test_integer_dumps_take_the_model_s_quantization(tmp_path):
    np.round(X * 32).astype(np.int8).tofile(tmp_path / "a_pre_output_0_shape_16_8_Int8_NHWC.bin")
    for steps, agrees in ((1, True), (6, False)):
        a = np.round(np.round(X * 32) @ np.round(WEIGHTS[0] * 100).T / 100) + steps
        a.astype(np.int8).tofile(tmp_path / "a_output_0_shape_16_8_Int8_NHWC.bin")
        assert dotms.diff(quantized_dense(), tmp_path, [X]).agrees == agrees


def test_bad_dumps(tmp_path):
    with pytest.raises(dotms.InputError, match="has no dumps"):
        dotms.diff(dense(), tmp_path)
    model = write_dumps(tmp_path)
    with pytest.raises(dotms.InputError, match="another value of input 'x'"):
        dotms.diff(model, tmp_path, [-X])
    with pytest.raises(dotms.InputError, match="lack input 'x'"):
        dotms.diff(dense(), tmp_path)
    nothing = dotms.diff(dense(), tmp_path, [X])
    assert (nothing.matched, nothing.agrees, nothing.first_departure) == (0, False, None)
    next(tmp_path.glob("net.b_output*")).write_bytes(b"short")
    with pytest.raises(dotms.InputError, match="has 5 bytes, but its name calls for 512"):
        dotms.diff(model, tmp_path)
