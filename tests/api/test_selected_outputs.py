"""`Interpreter.run(outputs=...)`."""

import numpy as np
import pytest

import dotms
from support import BACKENDS, Builder, assert_same
from support.control import branch_model, while_model

X = np.float32([[1, -2], [3, 4]])
WEIGHT = np.float32([[1, 0], [1, 1]])


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def layer(backend):
    """The simplifier fuses these three nodes into one."""
    g = Builder()
    x = g.input("x", (2, 2))
    product = g.MatMulFusion(x, g.constant(WEIGHT, "weight"), name="dense", outputs=[g.tensor("product")])
    total = g.AddFusion(product, np.float32([10, -10]), name="total")
    return dotms.Interpreter(g.build(g.Activation(total, activation_type=1, name="y")), backend=backend)


def test_tensors_that_fusion_removes(layer):
    outputs = layer.run([X], outputs=["y", "product", "total"])
    assert outputs.names == ("y", "product", "total")
    assert_same(outputs["product"], np.float32([[-1, -2], [7, 4]]))
    assert_same(outputs["total"], np.float32([[9, -12], [17, -6]]))
    assert_same(outputs["y"], np.float32([[9, 0], [17, 0]]))
    assert layer.run([X]).names == ("y",)


def test_a_node_stands_for_its_first_output(layer):
    assert_same(layer.run([X], outputs=["dense"])["dense"], np.float32([[-1, -2], [7, 4]]))


def test_constants_inputs_and_repeats_are_fresh_arrays(layer):
    weight, x, first, second = layer.run([X], outputs=["weight", "x", "total", "total"])
    assert_same(weight, WEIGHT)
    assert_same(x, X)
    assert_same(first, second)
    assert not np.shares_memory(x, X)
    assert not np.shares_memory(first, second)
    weight[:] = 0
    assert_same(layer.run([X], outputs=["weight"])[0], WEIGHT)


def test_a_wrong_name_gets_a_suggestion(layer):
    with pytest.raises(dotms.InputError, match="no tensor or node 'prodct'; did you mean 'product'"):
        layer.run([X], outputs=["prodct"])
    with pytest.raises(dotms.InputError, match="list of names"):
        layer.run([X], outputs=[0])


def test_a_tensor_in_a_loop_gives_its_last_value(backend):
    g = Builder()
    data = while_model(
        g,
        [g.input("x", (1,))],
        lambda x: g.Less(x, 20.0, name="goes_on"),
        lambda x: [g.AddFusion(g.MulFusion(x, g.constant(2.0, "two"), name="doubled"), 1.0)],
    )
    outputs = dotms.Interpreter(data, backend=backend).run([np.float32([1])], ["doubled", "goes_on", "two", "x"])
    assert [output.tolist() for output in outputs] == [[30], [False], 2, [1]]  # x goes 1, 3, 7, 15, 31.


def test_a_tensor_in_a_branch_needs_that_branch_to_run(backend):
    g = Builder()
    condition, x = g.input("condition", (), bool), g.input("x", (2, 2))
    data = branch_model(g, condition, x, lambda x: g.Neg(x, name="negated"), g.Abs)
    net = dotms.Interpreter(data, backend=backend)
    assert_same(net.run([np.array(True), X], ["negated"])[0], -X)
    with pytest.raises(dotms.InputError, match="'negated' got no value"):
        net.run([np.array(False), X], ["negated"])
