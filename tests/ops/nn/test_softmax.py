import numpy as np
import pytest

import dotms
from support import assert_same, run_op

LOGITS = np.log(np.float32([[1, 3], [4, 1]]))
ALONG_ROWS, ALONG_COLUMNS = np.float32([[0.25, 0.75], [0.8, 0.2]]), np.float32([[0.2, 0.75], [0.8, 0.25]])


@pytest.mark.parametrize(("axis", "want"), [(0, ALONG_COLUMNS), (-2, ALONG_COLUMNS), (-1, ALONG_ROWS)])
def test_along_one_axis(axis, want):
    assert_same(run_op("Softmax", LOGITS, axis=[axis]), want)
    assert_same(run_op("LogSoftmax", LOGITS, axis=axis), np.log(want))


def test_large_logits():
    assert_same(run_op("Softmax", np.float16([6e4, 6e4, -6e4]), axis=[0]), np.float16([0.5, 0.5, 0]))
    assert_same(run_op("LogSoftmax", [1000.0, 0.0]), [0.0, -1000.0])


def test_a_near_certainty_keeps_its_digits():
    got = run_op("LogSoftmax", np.float32([[0, -20, -20], [3, 3, -20]]), axis=1)
    np.testing.assert_allclose(got[:, 0], [-2 * np.exp(-20), -np.log(2)], rtol=1e-5)


def test_empty():
    empty = np.zeros((2, 0), np.float32)
    assert_same(run_op("Softmax", empty, axis=[1]), empty)
    assert_same(run_op("LogSoftmax", empty, axis=1), empty)


def test_the_default_axis_changed_in_release_1_1():
    assert_same(run_op("SoftMax", LOGITS, layout="1.0"), ALONG_COLUMNS)
    assert_same(run_op("SoftMax", LOGITS, layout="1.0", axis=1), ALONG_ROWS)
    assert_same(run_op("SoftMax", LOGITS, layout="1.1"), ALONG_ROWS)


@pytest.mark.parametrize(
    ("axis", "message"), [([], "needs one axis"), ([0, 1], "needs one axis"), ([2], "out of range")]
)
def test_invalid_axes(axis, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op("Softmax", LOGITS, axis=axis)


@pytest.mark.parametrize(("reduction", "want"), [(0, 7.5), (1, 3.0), (2, [1.5, 6.0])])
def test_nll_loss(reduction, want):
    loss, total = run_op("NLLLoss", [[-1.0, -3.0], [-3.0, -4.0]], [1, 0], [2.0, 0.5], outputs=2, reduction=reduction)
    assert_same(loss, want)
    assert_same(total, 2.5)


@pytest.mark.parametrize("label", [-1, 2])
def test_nll_loss_checks_its_labels(label):
    with pytest.raises(dotms.InputError, match=f"label {label} is out of range"):
        run_op("NLLLoss", [[-1.0, -3.0]], [label], [1.0, 1.0], outputs=2)
