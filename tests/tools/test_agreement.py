import math

import numpy as np
import pytest

import dotms
from support import Builder
from tools.test_diff_sources import gated, gated_source


def scaling(factors, shape=(-1, 3)):
    g = Builder()
    return g.build(g.MulFusion(g.input("x", shape), np.float32(factors), name="y"))


def test_the_share_the_spread_and_the_worst_cases():
    cases = {f"case {n}": np.float32([[10, n, 0]]) for n in range(10)}
    errors = [n / math.hypot(10, n) for n in range(10)]
    result = dotms.agreement(scaling([1, 2, 1]), scaling([1, 1, 1]), cases)
    (output,) = result.outputs
    assert (result.compared, output.name, output.same_top_class, output.max_error) == (10, "y", 0.6, 9)
    assert output.error_percentiles == pytest.approx({50: errors[4], 90: errors[8], 99: errors[9], 100: errors[9]})
    assert [case.name for case in result.worst] == [f"case {n}" for n in range(9, 0, -1)]
    assert [case.note for case in result.worst[3:5]] == ["top class 1, not 0", ""]


def test_each_sample_of_a_batch_counts_and_images_have_no_classes():
    batch = np.float32([[3, 2, 0], [3, 1, 0], [0, 0, 1], [0, 1, 0]])
    assert dotms.agreement(scaling([1, 2, 1]), scaling(1), [("", batch)]).outputs[0].same_top_class == 0.75
    image = scaling(1, (1, 4, 3))
    assert dotms.agreement(image, image, [("", batch[None])]).outputs[0].same_top_class is None


def test_bad_cases_are_listed_and_the_rest_go_on(tmp_path):
    cases = {"lost": (tmp_path / "lost").read_bytes, "wide": np.ones(4, np.int32), "good": lambda: np.ones((1, 3))}
    result = dotms.agreement(scaling(1), scaling(1), cases)
    assert (result.compared, result.worst, [name for name, _ in result.failed]) == (1, (), ["lost", "wide"])
    with pytest.raises(dotms.InputError, match="pair of a name"):
        dotms.agreement(scaling(1), scaling(1), [np.ones((1, 3))])


def test_overflow_and_other_shapes_are_infinitely_far():
    net = dotms.Interpreter(scaling(1000), precision="float16")
    result = dotms.agreement(net, net.model, {"small": np.ones((1, 3)), "large": np.full((1, 3), 100.0)})
    assert result.outputs[0].error_percentiles == {50: 0, 90: math.inf, 99: math.inf, 100: math.inf}
    (worst,) = dotms.agreement(scaling(1), scaling([[1], [1]]), {"x": np.ones((1, 3))}).worst
    assert (worst.error, worst.note) == (math.inf, "shape [1, 3], not [2, 3]")


def test_quantized_ends_are_real_values():
    g = Builder()
    x, y = g.input("x", (1, 3), np.int8, quant=[(0.5, 4)]), g.tensor("y", (1, 3), np.int8, quant=[(0.25, -7)])
    quantized = g.build(g.AddFusion(x, x, outputs=[y], quant_type=5))

    def largest(model, reference, x, **options):
        return dotms.agreement(model, reference, {"x": x}, **options).outputs[0].max_error

    assert largest(quantized, scaling(2), np.int8([[5, 6, 0]])) == 0
    assert largest(quantized, scaling(2), np.float32([[1, 2, 3.125]]), quantize=True) == 0.25
    assert largest(scaling(2), quantized, np.float32([[1, 2, 3.125]])) == 0.25


def test_outputs_are_paired_by_name():
    def model(order):
        g = Builder()
        x = g.input("x", (3,))
        return g.build(*[g.Neg(x, name="a"), g.Square(x, name="b")][::order])

    result = dotms.agreement(model(1), model(-1), {"x": np.float32([1, 2, 3])})
    assert [(output.name, output.max_error) for output in result.outputs] == [("a", 0), ("b", 0)]


@pytest.mark.parametrize("is_nhwc_input", [True, False])
def test_an_onnx_source_whose_layout_a_blank_first_case_cannot_tell(tmp_path, is_nhwc_input):
    shape = (1, 4, 4, 4)
    cases = {"blank": np.zeros(shape)} | {str(n): np.random.default_rng(n).normal(size=shape) for n in range(3)}
    model = gated(shape, is_nhwc_input=is_nhwc_input)
    faithful, other = (
        dotms.agreement(model, gated_source(tmp_path / "m.onnx", shape, slope), cases).outputs[0].error_percentiles[100]
        for slope in (1 / 6, 0.2)
    )
    assert faithful < 1e-5 < 1e-2 < other
