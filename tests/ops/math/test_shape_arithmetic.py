"""Named dimensions must survive the operators that exporters compute shapes with."""

import numpy as np
import pytest

import dotms
from support import Builder


def inferred(make):
    """The shape that inference gives `make(g, x, shape of x)`, with "b" and "n" for the sizes of x, [b, n, 6]."""
    g = Builder()
    x = g.input("x", (-1, -1, 6))
    shapes = dotms.load(g.build(make(g, x, g.Shape(x)))).infer_shapes()
    batch, length, _ = shapes.inputs[0].shape
    return tuple(
        dim.replace(batch, "b").replace(length, "n") if isinstance(dim, str) else dim for dim in shapes.outputs[0].shape
    )


@pytest.mark.parametrize(
    ("compute", "want"),
    [
        (lambda g, s: g.Gather(s, [1, 7, -3], 0), ("n", 0, "b")),
        (lambda g, s: g.StridedSlice(s, [-2], [-9], [-1]), ("n", "b")),
        (lambda g, s: g.Concat([2], g.SliceFusion(s, [1], [1])), (2, "n")),
        (lambda g, s: g.Stack(*g.Unstack(s, outputs=3)[::-1]), (6, "n", "b")),
        (lambda g, s: g.Unsqueeze(g.Squeeze(g.Split(s, output_num=3, outputs=3)[1]), axis=[0]), ("n",)),
        (lambda g, s: g.Reshape(g.BroadcastTo(g.Gather(s, 0, 0), [1, 2]), [-1]), ("b", "b")),
        (lambda g, s: g.TileFusion(g.Gather(s, [1], 0), [2]), ("n", "n")),
        (lambda g, s: g.Where([False, True, False], s, 1), (1, "n", 1)),
    ],
)
def test_dimensions_flow_through(compute, want):
    assert inferred(lambda g, x, s: g.BroadcastTo(1.0, compute(g, s))) == want


@pytest.mark.parametrize(
    ("make", "want"),
    [
        (lambda g, x, s: g.Reshape(x, g.Concat(g.Gather(s, [1, 0], 0), [-1, 2])), ("n", "b", 3, 2)),
        (lambda g, x, s: g.Reshape(x, [0, 0, -1, 2]), ("b", "n", 3, 2)),
        (lambda g, x, s: g.Reshape(x, [-1, 3]), ("2*b*n", 3)),
        (lambda g, x, s: g.StridedSlice(x, [0], [2**31 - 1], [1], [1]), ("b", "n", 6)),
        (lambda g, x, s: g.StridedSlice(np.zeros(512), [0], g.Gather(s, [1], 0)), ("min(n,512)",)),
    ],
)
def test_symbolic_sizes(make, want):
    assert inferred(make) == want


def test_an_entry_that_could_mean_copy_is_not_taken_as_a_size():
    # With n = 0 the first entry copies the 4.
    assert inferred(lambda g, x, s: g.Reshape(np.zeros((4, 3)), g.Concat(g.Gather(s, [1], 0), [-1]))) == (None, None)
