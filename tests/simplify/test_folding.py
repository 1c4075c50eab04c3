import numpy as np
import pytest

import dotms
from support.layers import convolve
from support.simplifying import Sample


def size_of(g, x, axis):
    return g.Unsqueeze(g.Gather(g.Shape(x), axis, 0), axis=[0])


def test_work_on_constants_is_done_in_advance(g):
    weight = g.Transpose(g.Sin(g.normal(30, 20)), [1, 0])
    assert g.simplified(g.MatMulFusion(g.flexible(3, 20), weight)) == ["MatMul"]


def test_a_constant_is_not_blown_up(g):
    wide = g.BroadcastTo(g.normal(600), shape=[600, 600])
    assert g.simplified(g.MatMulFusion(g.flexible(3, 600), wide)) == ["BroadcastTo", "MatMul"]


def test_folding_keeps_within_the_memory_limit():
    g = Sample()
    y, table = g.random(2**16), g.constant(g.normal(2**16))
    for step in range(40):
        y = g.Maximum(y, g.Sin(g.AddFusion(table, float(step))))
    data = g.build(y)
    (got,) = dotms.Interpreter(data, backend="native", max_memory=2**22).run(g.feeds)
    np.testing.assert_allclose(got, dotms.Interpreter(data, backend="numpy").run(g.feeds)[0], atol=1e-6)


def test_nodes_that_no_output_needs_go(g):
    x = g.flexible(2, 3)
    g.Cos(g.Sin(x))
    assert g.simplified(g.Abs(x)) == ["Abs"]


def test_twins_are_merged_though_their_constants_are_copies(g):
    x = g.flexible(2, 3)
    a, b = (g.Sin(g.Maximum(x, [1.0, 2.0, 3.0])) for _ in range(2))
    assert g.simplified(a, b) == ["Maximum", "Sin"]


def test_nodes_that_differ_in_anything_are_not_twins(g):
    x, y = g.flexible(2, 3), g.flexible(2, 3)
    results = [g.Softmax(x, axis=[0]), g.Softmax(x, axis=[1]), g.SubFusion(x, y), g.SubFusion(y, x)]
    assert len(g.simplified(*results, g.DivFusion(x, 0.0), g.DivFusion(x, -0.0), g.DivFusion(x, [[[0.0]]]))) == 7


def test_random_nodes_are_neither_folded_nor_merged():
    g = Sample()
    a, b = dotms.Interpreter(g.build(*(g.RandomStandardNormal([50]) for _ in range(2))), backend="native").run([])
    assert not np.array_equal(a, b)


def test_a_reshape_needs_no_shape_arithmetic(g):
    x = g.flexible(2, 5, 12, axes=(0, 1))
    batch, length = size_of(g, x, 0), size_of(g, x, 1)
    heads = g.Reshape(x, g.Concat(batch, length, [-1], [4]))
    rows = g.Reshape(x, g.Concat(g.MulFusion(batch, length), [12]))
    assert g.simplified(heads, rows) == ["Regroup"] * 2


def test_reshapes_that_change_nothing_go(g):
    x = g.flexible(2, 6)
    assert g.simplified(g.Abs(g.Dropout(g.Flatten(g.Reshape(x, [-1, 6]))))) == ["Abs"]


def test_a_reshape_keeps_sizes_that_its_input_does_not_have():
    g = Sample("dynamic")
    x, other = g.flexible(4, 3), g.flexible(6)
    assert "Regroup" not in g.simplified(g.Reshape(x, g.Concat(size_of(g, other, 0), [-1])), g.Reshape(x, [-1, 2]))


def test_equal_shapes_are_read_once():
    g = Sample("dynamic")
    x = g.flexible(4, 3)
    y = g.Abs(x)
    assert g.simplified(y, g.Shape(x), g.Shape(y)).count("Shape") == 1


def test_sizes_that_once_agreed_may_later_differ():
    g = Sample()
    a, b = g.input("a", [-1, 2]), g.input("b", [-1, 2])
    net = dotms.Interpreter(g.build(g.Shape(a), g.Shape(b)), backend="native")
    for rows in [(3, 3), (3, 5), (4, 4), (0, 1)]:
        assert tuple(shape[0] for shape in net.run([g.normal(count, 2) for count in rows])) == rows


FAULTS = {
    "reshape": lambda g: g.Reshape(g.flexible(3, 4), [2, 4]),
    "squeeze": lambda g: g.Squeeze(g.flexible(3, 4), axis=[0]),
    "sum": lambda g: g.AddFusion(g.MatMulFusion(g.flexible(3, 4), g.normal(4, 4)), g.flexible(2, 4)),
    "channels": lambda g: g.MulFusion(convolve(g, g.flexible(1, 3, 3, 5, axes=[3]), 4, 6), 2.0),
    "constant": lambda g: g.AddFusion(g.feed([1]), g.DivFusion(np.ones(500, np.int32), 0)),
    "bias": lambda g: g.BiasAdd(g.flexible(2, 1, axes=[1]), g.normal(8)),
    "fed bias": lambda g: g.BiasAdd(g.random(2, 1), g.flexible(8)),
    "scale": lambda g: g.ScaleFusion(g.flexible(2, 1, axes=[1]), g.normal(8), axis=1),
    "batch norm": lambda g: g.BatchNorm(g.flexible(2, 1, axes=[1]), g.normal(8), np.ones(8, np.float32)),
    "fed statistics": lambda g: g.BatchNorm(g.random(2, 8), g.flexible(1), np.ones(8, np.float32)),
    "concatenation": lambda g: g.Concat(g.Transpose(g.flexible(2, 3), [1, 0]), g.normal(3, 1), axis=0),
    "rank of a part": lambda g: g.Concat(g.Transpose(g.flexible(3, 2), [1, 0]), g.normal(3), axis=0),
    "activation": lambda g: g.AddFusion(g.flexible(3), 1.0, activation_type=2),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_still_reported(g, fault):
    g.assert_refused(FAULTS[fault](g))
