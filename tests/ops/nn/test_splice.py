import numpy as np
import pytest

import dotms
from support import assert_same, run_op

FRAMES = np.float32([[[0, 1], [10, 11], [20, 21], [30, 31]]])


def test_splice():
    got = run_op("Splice", FRAMES, context=[-1, 1], forward_indexes=[0, 2, 3, 1], output_dim=4)
    assert_same(got, np.float32([[[0, 1, 20, 21], [30, 31, 10, 11]]]))


@pytest.mark.parametrize("transpose_b", [False, True])
def test_affine(transpose_b):
    weight = np.float32([[1, 0], [0, 1], [2, 0], [0, -1]])
    weight = weight.T if transpose_b else weight
    got = run_op("Affine", FRAMES, weight, [0.5, 0.0], context=[-1, 1], output_dim=4, transpose_b=transpose_b)
    assert_same(got, [[[40.5, -20.0], [70.5, -20.0]]])


@pytest.mark.parametrize(("activation", "want"), [(1, [0.0, 2.0]), (10, [-0.7615942, 0.9640276]), (13, [1 / 3, 5 / 6])])
def test_affine_activations(activation, want):
    got = run_op("Affine", [[[1.0]]], [[-1.0, 2.0]], context=[0], output_dim=1, activation_type=activation)
    assert_same(got, [[want]])


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"context": []}, "context must not be empty"),
        ({"forward_indexes": [0, 1, 2]}, "whole rows"),
        ({"forward_indexes": [0, 4]}, "out of range"),
        ({"forward_indexes": [-1, 0]}, "out of range"),
        ({"output_dim": 5}, "output_dim"),
    ],
)
def test_splice_errors(attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op("Splice", FRAMES, **{"context": [0, 1], "forward_indexes": [0, 1], "output_dim": 4} | attributes)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"context": [0, 9]}, "needs more than 4 frames"),
        ({"context": [1, 0]}, "must start with its least"),
        ({"activation_type": 4}, "ELU"),
        ({"transpose_a": True}, "transpose_a"),
    ],
)
def test_affine_errors(attributes, message):
    with pytest.raises(dotms.Error, match=message):
        run_op("Affine", FRAMES, np.ones((4, 1), np.float32), **{"context": [0, 1], "output_dim": 4} | attributes)
