"""The axis along which a weight is quantized, which files only imply."""

import numpy as np
import pytest

import dotms
from support import Builder, assert_same

WEIGHT, ALL = 4, 5
SCALES = np.float32([1, 2, 4])
RECORDS = [(float(scale), 0) for scale in SCALES]
EYE, ALL_ROWS = np.eye(3, dtype=np.float32), np.int32([0, 1, 2])

PLAIN = np.int8([[1, 2, 3], [4, 5, 6], [9, 10, 11]])
STRETCHED_COLUMNS = {
    "symmetric": np.int8([[127, -127, 5], [3, 4, 127], [9, 8, 7]]),
    "asymmetric": np.int8([[127, 127, -128], [-128, 0, 127], [1, -128, 2]]),  # Each row reaches one end too.
    "4 bits": np.int8([[7, 7, 7], [-8, -8, -8], [1, 2, 3]]),
    "a channel of zeros": np.int8([[127, 0, -127], [3, 0, 4], [5, 0, 6]]),
}


def run(data, *inputs):
    return dotms.Interpreter(data, backend="numpy").run(list(inputs))


def real(q, axis):
    return q * (SCALES if axis else SCALES[:, np.newaxis])


def gathered_columns(q, version):
    g = Builder(version=version)
    y = g.Gather(g.constant(q, quant=RECORDS), g.input("i", [3], np.int32), 1, quant_type=WEIGHT)
    return run(g.build(y), ALL_ROWS)[0]


@pytest.mark.parametrize(
    ("version", "axis"), [("2.3.0rc1", 1), ("1.6", 1), ("2", 1), ("1.6b.0.1", 1), ("1.5.0rc1", 0), ("v2.0.0", 0)]
)
def test_each_part_of_a_version_counts_by_its_leading_digits(version, axis):
    assert_same(gathered_columns(PLAIN, f"MindSpore Lite {version}"), real(PLAIN, axis))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("kind", STRETCHED_COLUMNS)
def test_without_a_version_the_data_shows_the_axis(kind, axis):
    q = STRETCHED_COLUMNS[kind] if axis else STRETCHED_COLUMNS[kind].T
    assert_same(gathered_columns(q, None), real(q, axis))


def test_a_version_outweighs_the_data():
    q = STRETCHED_COLUMNS["symmetric"]
    assert_same(gathered_columns(q, "MindSpore Lite 1.5.0"), real(q, 0))


def shared(q, *, gather_first):
    """Gather implies axis 0, and the product axis 1."""
    g = Builder(version="MindSpore Lite 2.1.0")
    w, rows, x = g.constant(q, "w", quant=RECORDS), g.input("i", [len(q)], np.int32), g.input("x", [len(q)] * 2)
    makers = [lambda: g.Gather(w, rows, 0, quant_type=WEIGHT), lambda: g.MatMulFusion(x, w, quant_type=WEIGHT)]
    return g.build(*(make() for make in makers[:: 1 if gather_first else -1]))


@pytest.mark.parametrize("gather_first", [True, False])
@pytest.mark.parametrize(
    ("q", "axis"), [(PLAIN[:2], 1), (STRETCHED_COLUMNS["symmetric"], 1), (STRETCHED_COLUMNS["symmetric"].T, 0)]
)
def test_a_shared_weight_has_one_axis_whichever_node_comes_first(q, axis, gather_first):
    for got in run(shared(q, gather_first=gather_first), ALL_ROWS[: len(q)], EYE[: len(q), : len(q)]):
        assert_same(got, real(q, axis))


def test_a_shared_weight_whose_axis_cannot_be_told_loads_but_does_not_run():
    model = dotms.load(shared(PLAIN, gather_first=True))
    with pytest.raises(dotms.InvalidModelError, match=r"'w' imply different channel axes: \[0, 1\]"):
        dotms.Interpreter(model)


@pytest.mark.parametrize(("axis", "message"), [(None, "constant axis"), (np.nan, "whole numbers"), (5, "axis 5")])
def test_a_bad_gather_axis_is_reported_after_loading(axis, message):
    g = Builder(version="MindSpore Lite 2.1.0")
    axis = g.input("axis", [1], np.int32) if axis is None else axis
    model = dotms.load(g.build(g.Gather(g.constant(PLAIN, quant=RECORDS), [0], axis, quant_type=WEIGHT)))
    with pytest.raises(dotms.InvalidModelError, match=message):
        model.infer_shapes()


@pytest.mark.parametrize(("quant_type", "declared"), [(0, np.int8), (ALL, np.int8), (ALL, np.float32)])
def test_an_old_product_on_integers_has_its_channels_in_columns(quant_type, declared):
    g = Builder("1.1")
    x, y = (g.tensor(name, [3, 3], declared, quant=[(1, 0)]) for name in "xy")
    g.QuantDTypeCast(g.input("real", [3, 3]), outputs=[x], src_t=43, dst_t=32)
    g.MatMul(x, g.constant(PLAIN, quant=RECORDS), outputs=[y], quant_type=3 if quant_type else 0)
    data = g.build(g.QuantDTypeCast(y, src_t=32, dst_t=43))
    for content in (data, dotms.upgrade(data).content):
        assert_same(run(content, EYE)[0], real(PLAIN, 1))
