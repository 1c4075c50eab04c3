import numpy as np
import pytest

import dotms
from dotms._model import prepared_graph
from dotms._ops.quantized import Quantized
from support import BACKENDS, Builder, assert_same

ALL, DYNAMIC = 5, 6
INT8, UINT8, FLOAT32 = 32, 37, 43


def run(g, output, *inputs):
    model = dotms.load(g.build(output))
    first, *others = (dotms.Interpreter(model, backend=backend).run(list(inputs))[0] for backend in BACKENDS)
    for other in others:
        assert_same(other, first)
    assert (model.outputs[0].dtype, model.outputs[0].shape) == (first.dtype, first.shape)
    return first


def out(g, *quant, dtype=np.int8):
    return [g.tensor(dtype=dtype, quant=quant)]


def operators(g, output):
    return [node.op for node in prepared_graph(dotms.load(g.build(output))).nodes]


def test_a_bias_has_the_units_of_the_products():
    g = Builder()
    x = g.input("x", [1, 2], np.int8, quant=[(0.5, 1)])
    w = g.constant(np.int8([[1, 2], [3, -1], [-9, -9]]), quant=[(1.0, 0), (0.25, 1), (1.0, 0)])
    bias = g.constant([2, 32, 0], quant=[(99.0, 5)])
    y = g.FullConnection(x, w, bias, has_bias=True, activation_type=1, outputs=out(g, (0.25, -10)), quant_type=ALL)
    # x is [1, 2], so the real results are 5 + 1, -0.5 + 4, and -27 clamped to 0.
    assert_same(run(g, y, np.int8([[3, 5]])), np.int8([[14, 4, -10]]))
    (op,) = operators(g, y)
    assert (op.name, op.inputs[2].scale.tolist()) == ("FullConnection", [0.5, 0.125, 0.5])
    assert {op} == set(operators(g, y))


@pytest.mark.parametrize("hint", [np.int8, np.float32])
def test_results_saturate_whatever_their_hint(hint):
    g = Builder()
    x = g.input("x", [3], np.int8, quant=[(1.0, 0)])
    y = g.AddFusion(x, g.constant(np.int8([20]), quant=[(0.5, 0)]), outputs=out(g, (0.5, 0), dtype=hint))
    assert_same(run(g, y, np.int8([1, 100, -100])), np.int8([22, 127, -128]))


@pytest.mark.parametrize(("second", "is_wrapped", "want"), [((0.5, 1), False, [3, 5]), ((1.0, 0), True, [3, 11])])
def test_data_movers_stay_bare_if_the_encodings_agree(second, is_wrapped, want):
    g = Builder()
    x = g.input("x", [1], np.int8, quant=[(0.5, 1)])
    y = g.Concat(x, g.constant(np.int8([5]), quant=[second]), outputs=out(g, (0.5, 1)))
    assert isinstance(operators(g, y)[0], Quantized) == is_wrapped
    assert_same(run(g, y, np.int8([3])), np.int8(want))


@pytest.mark.parametrize(("primitive", "arguments"), [("PadFusion", [[[0, 1]]]), ("Gather", [[0, 9], 0])])
def test_made_up_elements_are_real_zeros(primitive, arguments):
    g = Builder()
    y = g.node(primitive, g.input("x", [1], np.int8, quant=[(0.5, 7)]), *arguments, outputs=out(g, (0.5, 7)))
    assert_same(run(g, y, np.int8([3])), np.int8([3, 7]))


def test_int8_without_records_is_plain():
    g = Builder()
    assert_same(run(g, g.MulFusion(g.input("x", [1], np.int8), np.int8([3])), np.int8([5])), np.int8([15]))


def test_results_that_are_not_real_numbers_are_not_quantized():
    g = Builder()
    x = g.input("x", [2], np.int8, quant=[(0.5, 0)])
    y = g.Less(x, g.constant(np.int8([2]), quant=[(1.0, 0)]), outputs=out(g, (0.5, 0), dtype=bool))
    assert_same(run(g, y, np.int8([3, 5])), [True, False])


@pytest.mark.parametrize("hint", [np.int8, np.float32, np.int32, np.uint8])
def test_a_wrong_hint_on_a_parameter_gives_the_right_answer_or_an_error(hint):
    g = Builder()
    x = g.input("x", [1], np.int8, quant=[(0.5, 1)])
    body = g.declare_subgraph()
    with g.define(body, out(g, (0.5, 1), dtype=hint)) as (p,):
        g.returns(g.MulFusion(p, p, outputs=out(g, (1.0, 0))))
    y = g.Call(g.PartialFusion(x, sub_graph_index=body), is_tail_call=False, outputs=out(g, (1.0, 0)))
    net = dotms.Interpreter(g.build(y), backend="numpy")
    if hint is np.uint8:
        with pytest.raises(dotms.InvalidModelError, match="quantized as uint8, but is int8"):
            net.run([np.int8([7])])
    else:
        assert_same(net.run([np.int8([7])])[0], np.int8([9]))


@pytest.mark.parametrize(
    ("x", "source", "code", "target", "want"),
    [
        (np.float32([-0.25, 0.25, np.inf]), [], INT8, [(0.5, 0)], np.int8([-1, 1, 127])),
        (np.float32([-0.25, 0.25]), [], INT8, [{"scale": 0.5, "dst_dtype": UINT8}], np.int8([0, 1])),
        (np.float32([-99, 1]), [], UINT8, [(0.5, 120)], np.uint8([0, 122])),
        (np.int8([5]), [(0.5, 1)], FLOAT32, [], np.float32([2])),
        (np.int8([5]), [(0.5, 1)], FLOAT32, [(2.0, 0)], np.float32([10])),
        (np.int8([5, 5]), [(0.5, 1), (2.0, 0)], FLOAT32, [], np.float32([2, 10])),
        (np.uint8([0, 200]), [(0.5, 128)], INT8, [(3.0, 9)], np.int8([-128, 72])),
        (np.array(-128, np.int8), [], UINT8, [], np.uint8(0)),
        (np.int8([5]), [(0.5, 1)], INT8, [(0.25, -3)], np.int8([5])),
        (np.float32([1.5]), [(0.5, 1)], FLOAT32, [], np.float32([1.5])),
    ],
)
@pytest.mark.parametrize("layout", ["current", "1.1"])
def test_casts(x, source, code, target, want, layout):
    g = Builder(layout)
    given = g.input("x", x.shape, x.dtype, quant=source)
    y = g.QuantDTypeCast(given, dst_t=code, outputs=out(g, *target, dtype=want.dtype))
    assert_same(run(g, y, x), want)
    assert operators(g, y)[0].name == "QuantDTypeCast"


@pytest.mark.parametrize(
    ("dtype", "count", "code", "target", "error"),
    [
        (np.int8, 5, FLOAT32, [], dotms.UnsupportedError),
        (np.int8, 2, FLOAT32, [], dotms.InvalidModelError),
        (np.int8, 1, FLOAT32, [], dotms.InvalidModelError),
        (np.float32, 1, INT8, [], dotms.InvalidModelError),
        (np.float32, 1, INT8, [(0.0, 1)], dotms.InvalidModelError),
        (np.float32, 1, 34, [(1.0, 1)], dotms.UnsupportedError),
    ],
)
def test_casts_that_cannot_run(dtype, count, code, target, error):
    g = Builder()
    y = g.QuantDTypeCast(*[g.input("x", [1], dtype)] * count, dst_t=code, outputs=out(g, *target))
    with pytest.raises(error, match="QuantDTypeCast"):
        run(g, y, np.ones(1, dtype))


@pytest.mark.parametrize(
    ("x", "attributes", "want"),
    [
        ([[10, 61, 265]], {}, [[-128, -77, 127]]),
        ([[-254, 3, 100]], {"symmetric": True}, [[-127, 2, 50]]),
        ([[0, 0]], {"symmetric": True}, [[0, 0]]),
        ([[127, 3], [254, 6]], {"symmetric": True, "prefer_axes": [0]}, [[127, 3], [127, 3]]),
        (
            [[127, 8], [3, 508]],
            {"symmetric": True, "activation_channel": True, "prefer_axis": -1},
            [[127, 2], [3, 127]],
        ),
        ([[]], {}, [[]]),
    ],
)
def test_dynamic_quant(x, attributes, want):
    g = Builder()
    assert_same(run(g, g.DynamicQuant(g.input("x", np.shape(x)), **attributes), np.float32(x)), np.int8(want))


def test_dynamic_matmul_sees_the_rounded_activations():
    g = Builder()
    x = g.DynamicQuant(g.input("x", [1, 2]), outputs=out(g), symmetric=True)
    w = g.constant(np.int8([[0, 1], [2, 0]]), quant=[{"scale": 0.5, "var_corr": 3}, {"scale": 2}])
    y = g.MatMulFusion(x, w, [0.25, 0.5], quant_type=DYNAMIC)
    assert_same(run(g, y, np.float32([[127, 3.4]])), [[3.25, 254.5]])


def test_dynamic_gather():
    g = Builder()
    table = g.constant(np.int8([[2, 4], [6, 8]]), quant=[(0.5, 0), (2.0, 2)])
    y = g.Gather(table, g.input("i", [1], np.int32), 0, quant_type=DYNAMIC)
    assert_same(run(g, y, np.int32([1])), [[8.0, 12.0]])
