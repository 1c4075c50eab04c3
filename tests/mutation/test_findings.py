"""What long campaigns have found, in small."""

import warnings

import numpy as np
import pytest

import dotms
from support.builder import Builder


def test_a_cut_of_a_model_that_calls_a_missing_subgraph_is_an_error():
    g = Builder()
    model = dotms.load(g.build(g.Call(g.PartialFusion(g.input("x", (3,)), sub_graph_index=7), is_tail_call=True)))
    with pytest.raises(dotms.Error, match="subgraph"):
        model.extract(["x"]).infer_shapes()


def test_a_conversion_that_changes_nothing_runs_among_elementwise_nodes():
    g = Builder()
    data = g.build(g.Neg(g.QuantDTypeCast(g.input("x", (3,)), src_t=32, dst_t=43)))
    assert dotms.Interpreter(data).run([np.float32([1, -2, 3])])[0].tolist() == [-1, 2, -3]


def test_weights_that_overflow_while_they_are_packed_raise_no_warning():
    g, state = dotms.Builder(), np.zeros((1, 1, 8), np.float32)
    weights = np.zeros((1, 32, 3), np.float32), np.zeros((1, 32, 8), np.float32), np.full((1, 64), 3e38, np.float32)
    model = g.build(g.LSTM(g.input("x", (1, 1, 3)), *weights, state, state, has_bias=True, outputs=3)[0])
    with warnings.catch_warnings(action="error"):
        (y,) = dotms.Interpreter(model).run([np.ones((1, 1, 3), np.float32)])
    np.testing.assert_allclose(y, np.tanh(1), 1e-5)  # Every gate is wide open.
