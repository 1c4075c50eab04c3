import numpy as np
import pytest

import dotms
from support import BACKENDS, Builder, assert_same, run_op


@pytest.mark.parametrize(("shape", "size"), [((), 1), ((2, 3, 4), 24), ((5, 0), 0)])
def test_size_is_an_int32_scalar(shape, size):
    assert_same(run_op("Size", np.zeros(shape, np.float32)), size)


def test_a_size_beyond_int32_is_refused():
    g = Builder()
    model = dotms.load(g.build(g.Size(g.input("x", (2**16, 2**15), np.int8))))
    with pytest.raises(dotms.LimitError, match="int32 cannot hold"):
        model.infer_shapes()


@pytest.mark.parametrize("layout", ["current", "1.1", "1.0"])
def test_rank_is_a_vector_of_the_inputs_dtype(layout):
    assert_same(run_op("Rank", np.zeros((2, 0, 4), np.float32), layout=layout), [3.0])
    assert_same(run_op("Rank", np.int64(7), layout=layout), np.int64([0]))


@pytest.mark.parametrize("x", [[[True]], [["a"]]])
def test_rank_of_what_is_not_a_number_is_int32(x):
    assert_same(run_op("Rank", x), [2])


def test_rank_is_known_whatever_the_sizes():
    g = Builder()
    filled = g.Fill(1.0, g.Rank(g.input("x", (-1, -1, -1), np.int32)))
    assert dotms.load(g.build(filled)).infer_shapes().outputs[0].shape == (3,)


@pytest.mark.parametrize("layout", ["current", "1.1"])
def test_a_true_assertion_passes(layout):
    assert_same(run_op("Assert", [True], [1.0, 2.0], layout=layout), True)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("outputs", [0, 1])
def test_a_false_assertion_fails_the_run_even_if_nothing_reads_it(backend, outputs):
    g = Builder()
    holds = g.input("holds", (), bool)
    g.Assert(holds, "too long", [7, 8, 9], summarize=2, outputs=outputs, name="check")
    net = dotms.Interpreter(g.build(g.OnesLike(holds)), backend=backend)
    assert_same(net.run([True])[0], True)
    with pytest.raises(dotms.InputError, match=r"'check'.*assertion failed.*too long.*\[7, 8\]"):
        net.run([False])


def test_the_condition_must_be_bool():
    with pytest.raises(dotms.InvalidModelError, match="condition must be bool"):
        run_op("Assert", 1.0)
