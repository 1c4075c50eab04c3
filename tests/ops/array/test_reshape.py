import numpy as np
import pytest

import dotms
from support import assert_same, run_op

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
UNITS = X.reshape(1, 2, 1, 12)


@pytest.mark.parametrize("layout", ["current", "1.0"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 4)])
def test_shape(shape, layout):
    assert_same(run_op("Shape", np.zeros(shape, np.int8), layout=layout), np.int32(shape))


@pytest.mark.parametrize(
    ("primitive", "x", "others", "attributes", "shape"),
    [
        ("Reshape", X, [[4, -1]], {}, (4, 6)),
        ("Reshape", X, [np.int64([0, 0, 2, 2])], {"unknown": "open sizes"}, (2, 3, 2, 2)),
        ("Reshape", X, [[0.0, -1.0]], {}, (2, 12)),
        ("Reshape", np.zeros((2, 0), np.int8), [[0, 5]], {}, (0, 5)),
        ("Reshape", np.zeros((2, 0), np.int8), [[-1, 5]], {}, (0, 5)),
        ("Reshape", np.array([[b"one"]], object), [[]], {}, ()),
        ("Reshape", X, [], {"layout": "1.0", "shape": [0, -1]}, (2, 12)),
        ("Reshape", X, [[6, 4]], {"layout": "1.1", "shape": [24]}, (6, 4)),
        ("Flatten", X, [], {}, (2, 12)),
        ("Flatten", X, [], {"axis": -1}, (6, 4)),
        ("Flatten", X, [], {"axis": 0}, (1, 24)),
        ("Flatten", X, [], {"axis": 3}, (24, 1)),
        ("Flatten", X, [], {"layout": "1.0"}, (2, 12)),
        ("ExpandDims", X, [-1], {}, (2, 3, 4, 1)),
        ("ExpandDims", X, [], {"layout": "1.0", "dim": 1}, (2, 1, 3, 4)),
        ("ExpandDims", X, [-2], {"layout": "1.1", "dim": -2}, (2, 3, 1, 4)),
        ("Unsqueeze", X, [], {"axis": [-1, 0]}, (1, 2, 3, 4, 1)),
        ("Unsqueeze", X, [], {}, (2, 3, 4)),
        ("Unsqueeze", X, [], {"layout": "1.1", "axis": [1]}, (2, 1, 3, 4)),
        ("Squeeze", UNITS, [], {"unknown": "open rank"}, (2, 12)),
        ("Squeeze", UNITS, [], {"axis": [2, 0]}, (2, 12)),
        ("Squeeze", UNITS, [[-2]], {"axis": [0]}, (1, 2, 12)),
        ("Squeeze", UNITS, [], {"layout": "1.0", "axis": [0]}, (2, 1, 12)),
        ("Depend", X, [[1]], {}, X.shape),
        ("Depend", X, [[1]], {"layout": "1.1"}, X.shape),
        ("Dropout", X, [], {"keep_prob": 0.1}, X.shape),
        ("Dropout", X, [], {"layout": "1.0"}, X.shape),
        ("Identity", X, [], {"layout": "1.1"}, X.shape),
    ],
)
def test_only_the_shape_changes(primitive, x, others, attributes, shape):
    assert_same(run_op(primitive, x, *others, **attributes), x.reshape(shape))


@pytest.mark.parametrize(
    ("primitive", "others", "attributes", "message"),
    [
        ("Reshape", [[5, -1]], {}, "cannot reshape"),
        ("Reshape", [[2, 3]], {}, "cannot reshape"),
        ("Reshape", [[-1, -1]], {}, "one -1"),
        ("Reshape", [[-2, -12]], {}, "no other negative"),
        ("Reshape", [[2, 3, 4, 0]], {}, "no such dimension"),
        ("Reshape", [[1] * 40], {}, "highest rank"),
        ("Flatten", [], {"axis": 4}, "out of range"),
        ("ExpandDims", [[0, 1]], {}, "one element"),
        ("Unsqueeze", [], {"axis": [1, 1]}, "twice"),
        ("Squeeze", [], {"axis": [1]}, "size 3, not 1"),
    ],
)
def test_errors(primitive, others, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, X, *others, **attributes)


def test_minus_one_beside_a_zero_size_is_ambiguous():
    with pytest.raises(dotms.InvalidModelError, match="cannot reshape"):
        run_op("Reshape", X[:0], [0, -1])
