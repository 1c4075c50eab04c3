import numpy as np
import pytest

import dotms
from support import assert_same, run_op

IMAGES = np.arange(1, 91, dtype=np.float32).reshape(2, 3, 5, 3)
BLOCK, MARGINS = [2, 3], [[1, 0], [0, 1]]


def batches_by_loop():
    result = np.zeros((12, 2, 2, 3), np.float32)
    for n, h, w in np.ndindex(2, 3, 5):
        (row, i), (column, j) = divmod(h + 1, 2), divmod(w, 3)
        result[(i * 3 + j) * 2 + n, row, column] = IMAGES[n, h, w]
    return result


@pytest.mark.parametrize("suffix", ["", "ND"])
@pytest.mark.parametrize(
    ("primitive", "margins", "x", "want"),
    [("SpaceToBatch", "paddings", IMAGES, batches_by_loop()), ("BatchToSpace", "crops", batches_by_loop(), IMAGES)],
)
def test_batch_blocks(primitive, margins, x, want, suffix):
    primitive += suffix
    assert_same(run_op(primitive, x, **{"block_shape" if suffix else "block_size": BLOCK, margins: MARGINS}), want)
    assert_same(run_op(primitive, x, BLOCK, MARGINS), want)
    assert_same(run_op(primitive, x, layout="1.1", block_shape=BLOCK, **{margins: [1, 0, 0, 1]}), want)


@pytest.mark.parametrize("paddings", [[[0, 1]], [[0, 1], [0, 0]]])
def test_a_block_of_rows_only(paddings):
    got = run_op("SpaceToBatchND", np.int8([1, 2, 3]).reshape(1, 3, 1, 1), [2], paddings)
    assert_same(got, np.int8([1, 3, 2, 0]).reshape(2, 2, 1, 1))


@pytest.mark.parametrize("layout", ["current", "1.0"])
def test_depth_blocks(layout):
    deep = np.arange(8, dtype=np.int32).reshape(1, 1, 2, 4)
    wide = np.int32([[0, 1, 4, 5], [2, 3, 6, 7]]).reshape(1, 2, 4, 1)
    assert_same(run_op("DepthToSpace", deep, block_size=2, layout=layout), wide)
    assert_same(run_op("SpaceToDepth", wide, block_size=2, layout=layout), deep)


def test_channel_first_mode():
    got = run_op("DepthToSpace", np.arange(8, dtype=np.int32).reshape(1, 1, 1, 8), block_size=2, mode="CRD")
    assert_same(got, [[[[0, 4], [1, 5]], [[2, 6], [3, 7]]]])


@pytest.mark.parametrize(
    ("primitive", "others", "attributes", "message"),
    [
        ("DepthToSpace", [], {}, "1 or more"),
        ("DepthToSpace", [], {"block_size": 2}, "not a multiple of 4"),
        ("SpaceToDepth", [], {"block_size": 3}, "width is 5"),
        ("SpaceToBatch", [], {"block_size": [2, 2]}, "not a multiple of 2"),
        ("SpaceToBatch", [[1, 1]], {}, "1 or 3 inputs"),
        ("SpaceToBatch", [[1, 1], [0, 0, 0]], {}, "two margins"),
        ("BatchToSpace", [], {}, "has 0 sizes"),
        ("BatchToSpace", [], {"block_size": [2, 2]}, "batch size is 2"),
        ("BatchToSpace", [[1, 1], [[2, 2], [0, 0]]], {}, "negative size"),
    ],
)
def test_errors(primitive, others, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, IMAGES, *others, **attributes)
