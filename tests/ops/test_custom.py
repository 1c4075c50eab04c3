import numpy as np
import pytest

import dotms
from support import Builder, assert_same, run_op


def test_is_inf():
    assert_same(run_op("Custom", [np.inf, -np.inf, np.nan, 1.0], type="IsInf"), [True, True, False, False])


def test_masked_fill():
    got = run_op("Custom", [[1.0, 2.0], [3.0, 4.0]], [False, True], [9.0], type="MaskedFill")
    assert_same(got, [[1.0, 9.0], [3.0, 9.0]])


def test_tensor_scatter_max_keeps_the_largest_of_repeated_updates():
    got = run_op("Custom", [[1, 5], [2, 2]], [[0], [0]], [[4, 0], [3, 1]], type="TensorScatterMax")
    assert_same(got, [[4, 5], [2, 2]])


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("IsInf", (1.0, 1.0), "takes 1 inputs"),
        ("MaskedFill", (1.0, 1, 1.0), "mask must be bool"),
        ("TensorScatterMax", ([1], [[1]], [1]), "index 1 is out of range"),
    ],
)
def test_built_in_types_check_their_inputs(kind, arguments, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op("Custom", *arguments, type=kind)


@pytest.mark.parametrize(
    ("layout", "primitive", "attributes", "message"),
    [
        ("current", "Custom", {"type": "NPU\x1b[2J"}, r"'NPU\\x1b\[2J' belongs to a plug-in"),
        ("current", "Custom", {}, "type '' belongs"),
        ("1.0", "Custom", {"custom": [1, 2]}, "opaque bytes"),
        ("current", "AllGather", {"rank_size": 2}, "several devices"),
        ("current", "ReduceScatter", {"rank_size": 2}, "several devices"),
    ],
)
def test_what_needs_other_software_or_devices_loads_but_cannot_run(layout, primitive, attributes, message):
    g = Builder(layout)
    model = dotms.load(g.build(g.node(primitive, g.input("x", (2,)), **attributes)))
    with pytest.raises(dotms.UnsupportedError, match=f"{primitive}.*{message}"):
        dotms.Interpreter(model)
