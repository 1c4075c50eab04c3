import struct

import numpy as np
import pytest

import dotms
from dotms._ops.text.fingerprint import fingerprint
from support import assert_same, run_op

LAYOUTS = ["current", "1.0"]
SPARSE, DENSE = 1, 2


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("values", "want"),
    [(["a", "b c", "d"], ["b c", "", "a", ""]), ([[1.0], [2.0], [3.0]], [[2.0], [0.0], [1.0], [0.0]])],
)
def test_lookup_leaves_misses_blank(layout, values, want):
    found, hits = run_op("HashtableLookup", [5, 2, -1, 10], [-1, 5, 9], values, outputs=2, layout=layout)
    assert_same(found, want)
    assert_same(hits, np.uint8([1, 0, 1, 0]))


@pytest.mark.parametrize(
    ("query", "keys", "values", "want"),
    [(3, [7, 3, 3], ["a", "b", "c"], "b"), (3, [3], "a", "a"), ([3], np.int32([]), np.float32([]), [0.0])],
)
def test_lookup_in_unusual_tables(query, keys, values, want):
    assert_same(run_op("HashtableLookup", query, keys, values, outputs=2)[0], want)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("features", "count", "labels", "weights"),
    [
        ([1, 3, 3, 8], 4, [11, 10, -1, -1], [0.5, 0.125, 0, 0]),
        ([1, 3, 3, 8], 1, [11], [0.5]),
        ([2], 2, [12, 13], [9, 9]),
        ([8], 1, [-1], [0]),
        ([], 1, [-1], [0]),
        ([1], 0, [], []),
    ],
)
def test_predict_ranks_labels_by_mean_weight(layout, features, count, labels, weights):
    table = [1, 2, 3], [[10, 11], [12, 13], [11, 14]], [[0.5, 1], [9, 9], [0.5, 0.125]]
    got = run_op("CustomPredict", features, *table, outputs=2, output_num=count, weight_threshold=0.125, layout=layout)
    assert_same(got[0], labels)
    assert_same(got[1], np.float32(weights))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("weights", [None, [0.5, -2.0, 1.25]])
def test_projection_matches_a_naive_loop(layout, weights):
    seeds, features = np.random.default_rng(0).normal(size=(3, 7)).astype(np.float32), [12345, -54321, 0]

    def bit(seed):
        hashes = [fingerprint(struct.pack("<fi", seed, feature)) for feature in features]
        signed = [value - 2**64 * (value >= 2**63) for value in hashes]
        return int(sum(w * h for w, h in zip(weights or [1] * 3, signed, strict=True)) > 0)

    bits = [[bit(seed) for seed in row] for row in seeds]
    arguments = (seeds, features, weights) if weights else (seeds, features)
    assert_same(run_op("LshProjection", *arguments, type=DENSE, layout=layout), np.int32(bits).ravel())
    packed = [int("".join(map(str, row)), 2) + 128 * i for i, row in enumerate(bits)]
    assert_same(run_op("LshProjection", *arguments, type=SPARSE, layout=layout), packed)


def test_projection_of_nothing_leaves_the_row_offsets():
    assert_same(run_op("LshProjection", np.ones((3, 2), np.float32), np.int32([]), type=SPARSE), [0, 4, 8])


@pytest.mark.parametrize(
    ("primitive", "arguments", "attributes", "message"),
    [
        ("HashtableLookup", ([1], [1, 2], ["a"]), {"outputs": 2}, "numbers of keys and values"),
        ("CustomPredict", ([1], [1], [[1, 2]], [[1.0]]), {"outputs": 2}, "shapes of labels and weights"),
        ("CustomPredict", ([1], [1], [[1]], [[1.0]]), {"outputs": 2, "output_num": -1}, "must not be negative"),
        ("LshProjection", ([[1.0]], [1]), {}, "SPARSE or DENSE"),
        ("LshProjection", ([[1.0] * 33], [1]), {"type": DENSE}, "at most 32 seeds"),
        ("LshProjection", ([[1.0]], [1], [1.0, 2.0]), {"type": DENSE}, "numbers of features and weights"),
    ],
)
def test_errors(primitive, arguments, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, *arguments, **attributes)
