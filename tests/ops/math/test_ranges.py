import itertools

import numpy as np
import pytest

import dotms
from support import Builder, Fed, assert_same, run_op


def test_integer_ranges_match_python():
    g = Builder()
    bounds = [g.input(name, (), np.int32) for name in ("start", "limit", "delta")]
    net = dotms.Interpreter(g.build(g.Range(*bounds)), backend="numpy")
    for given in itertools.product((-4, 0, 3), (-5, 0, 3, 7), (-3, -1, 1, 2)):
        assert_same(net.run(list(given))[0], np.int32(range(*given)))


@pytest.mark.parametrize(
    ("bounds", "want"),
    [
        (np.float32([0.5, 3, 0.75]), [0.5, 1.25, 2, 2.75]),
        (np.float32([0, 0.3, 0.1]), [0, 0.1, 0.2]),
        (np.float64([1, 0, -0.5]), [1, 0.5]),
        (np.float32([1, 0, 1]), []),
        (np.float16([-60000, 60000, 40000]), [-60000, -20000, 20000]),
        (np.int8([-128, 127, 100]), [-128, -28, 72]),
        (np.int64([-(2**63), 2**63 - 1, 2**63 - 1]), [-(2**63), -1, 2**63 - 2]),
    ],
)
def test_range_keeps_the_dtype(bounds, want):
    assert_same(run_op("Range", *bounds, unknown="fed sizes"), np.array(want, bounds.dtype))


def test_range_takes_vectors_of_one_and_mixed_widths():
    assert_same(run_op("Range", [1], np.int64(4), [[1]], unknown="fed sizes"), [1, 2, 3])


@pytest.mark.parametrize("layout", ["current", "1.1", "1.0"])
def test_range_reads_its_attributes_only_without_three_inputs(layout):
    assert_same(run_op("Range", 0.0, start=1, limit=10, delta=4, layout=layout), [1, 5, 9])
    assert_same(run_op("Range", 0.0, limit=2, layout=layout), [0, 1])
    assert_same(run_op("Range", 5, 7, 1, limit=2, layout=layout, unknown="fed sizes"), [5, 6])


@pytest.mark.parametrize(("delta", "length"), [(1, "{}"), (2, "({}+1)//2")])
def test_a_range_up_to_a_size_has_a_named_length(delta, length):
    g = Builder()
    shapes = dotms.load(g.build(g.Range(0, g.Size(g.input("x", (-1,))), delta))).infer_shapes()
    assert shapes.outputs[0].shape == (length.format(*shapes.inputs[0].shape),)


@pytest.mark.parametrize(
    ("bounds", "splits", "elements"),
    [
        (([2, 5, 8], Fed([3, 5, 12]), 1), [0, 1, 1, 5], [2, 8, 9, 10, 11]),
        ((1.0, [2.0, 0.0], [0.5, -0.75]), [0, 2, 4], [1.0, 1.5, 1.0, 0.25]),
        ((0, 5, 2), [0, 3], [0, 2, 4]),
        ((np.int32([]), 5, 2), [0], []),
    ],
)
def test_ragged_range(bounds, splits, elements):
    got = run_op("RaggedRange", *bounds, outputs=2, unknown="fed sizes")
    assert_same(got[0], splits)
    assert_same(got[1], elements)


@pytest.mark.parametrize(("count", "want"), [(5, [1, 0.5, 0, -0.5, -1]), (1, [1]), (0, [])])
def test_lin_space_includes_both_ends(count, want):
    assert_same(run_op("LinSpace", 1.0, [-1.0], count), np.float32(want))


@pytest.mark.parametrize(
    ("primitive", "arguments", "attributes", "message"),
    [
        ("Range", (0, 5, 0), {}, "delta must not be 0"),
        ("Range", (0.0, 5.0, 0.0), {}, "delta must not be 0"),
        ("Range", (0.0, np.nan, 1.0), {}, "no finite length"),
        ("Range", (0, 5), {}, "1 or 3 inputs"),
        ("Range", ([0, 1], 5, 1), {}, "must be scalars"),
        ("Range", (0, 5.0, 1), {}, "must be integer"),
        ("Range", (np.int8(0), 500, 1), {}, "must fit int8"),
        ("Range", (0,), {"limit": 2**40}, "must fit int32"),
        ("RaggedRange", ([0, 1], [1, 2, 3], 1), {"outputs": 2}, "must be equal"),
        ("RaggedRange", ([0, 1], 4, [1, 0]), {"outputs": 2}, "delta must not be 0"),
        ("LinSpace", (0.0, 1.0, -1), {}, "must not be negative"),
    ],
)
def test_errors(primitive, arguments, attributes, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        run_op(primitive, *arguments, **attributes)


@pytest.mark.parametrize(("primitive", "outputs"), [("Range", 1), ("RaggedRange", 2)])
def test_an_endless_range_is_refused(primitive, outputs):
    with pytest.raises(dotms.LimitError):
        run_op(primitive, 0.0, 1e30, 1.0, outputs=outputs)
