import numpy as np
import pytest

import dotms
from dotms._model import stored_graph
from dotms._runtime.inputs import dequantize_output, quantize_input
from support import Builder, assert_same


def test_halves_round_away_from_zero_after_the_zero_point_is_added():
    got = dotms.Quantization(0.5, -2).quantize([0.25, 1.25, 1e9, -np.inf], np.int8)
    assert_same(got, np.int8([-2, 1, 127, -128]))
    assert_same(dotms.Quantization(1.0, 0).quantize(np.float32(0.49999997), np.uint8), np.uint8(0))


def test_channels():
    quantization = dotms.Quantization((0.5, 2.0), (1, -1))
    assert_same(quantization.dequantize([[3, 5], [0, 1]]), [[1.0, 2.0], [2.0, 4.0]])
    assert_same(quantization.quantize([[1, 2]], np.int16, axis=-1), np.int16([[3, 0]]))
    with pytest.raises(dotms.InputError, match="2 channels"):
        quantization.dequantize([1, 2, 3])


@pytest.mark.parametrize(("array", "dtype"), [([np.nan], np.int8), (["a"], np.int8), ([1], float), ([1], "nonsense")])
def test_what_cannot_be_quantized(array, dtype):
    with pytest.raises(dotms.InputError):
        dotms.Quantization(1.0, 0).quantize(array, dtype)


@pytest.mark.parametrize(("layout", "stored"), [("current", 125), ("1.0", -3), ("1.1", 125)])
def test_a_uint8_input_shows_the_zero_point_of_its_own_type(layout, stored):
    g = Builder(layout)
    x = g.input("x", [2], np.uint8, quant=[(0.5, stored)])
    y = g.QuantDTypeCast(x, dst_t=32, outputs=[g.tensor("y", [2], np.int8, quant=[(0.5, -3)])])
    model = dotms.load(g.build(y))
    assert repr(model.inputs[0].quantization) == "Quantization(scale=0.5, zero_point=125)"
    assert model.outputs[0].quantization == dotms.Quantization(0.5, -3)
    given = quantize_input([1.0, -2.0], stored_graph(model).inputs[0])
    assert_same(given, np.uint8([127, 121]))
    assert quantize_input(given, stored_graph(model).inputs[0]) is given
    (result,) = dotms.Interpreter(model, backend="numpy").run([given])
    assert_same(dequantize_output(result, stored_graph(model).outputs[0]), [1.0, -2.0])


def test_floats_and_empty_records_show_no_quantization():
    g = Builder()
    model = dotms.load(g.build(g.input("x", [1], quant=[(0.5, 1)]), g.input("n", [1], np.int32, quant=[{}])))
    assert [info.quantization for info in model.inputs] == [None, None]
