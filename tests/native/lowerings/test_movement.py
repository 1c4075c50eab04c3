import itertools

import numpy as np
import pytest

from dotms._ops.nn.resize import CoordinateTransformMode, Resize, ResizeMethod
from support.layers import CHANNELS, shape_of
from support.trial import INSTRUCTION_SETS, Trial, run_natively

DTYPES = (np.float32, np.float32, np.int8, np.float16, np.int64, np.bool_)


def transpose(g, x, shape):
    return g.Transpose(x, g.rng.permutation(len(shape)).tolist())


def stride(g, x, shape):
    steps = [g.pick(1, 1, 2, 3, -1, -2) for _ in shape]
    begin = [g.between(0, size // 3) if step > 0 else size - 1 for size, step in zip(shape, steps, strict=True)]
    return g.StridedSlice(x, begin, [0] * len(shape), steps, end_mask=2 ** len(shape) - 1)


def split(g, x, shape):
    axis = int(np.argmax(shape))
    if shape[axis] == 1:
        return x
    first = g.between(1, shape[axis] - 1)
    return g.pick(*g.Split(x, outputs=2, output_num=2, size_splits=[first, shape[axis] - first], axis=axis))


def reshape(g, x, shape):
    size = int(np.prod(shape))
    factor = g.pick(*(n for n in range(1, 13) if size % n == 0))
    return g.Reshape(x, g.pick([factor, -1], [-1, 1, factor], [*shape[:5], -1]))


def broadcast(g, x, shape):
    return g.BroadcastTo(x, shape=[g.between(1, 3), *(g.between(1, 5) if size == 1 else size for size in shape)])


def tile(g, x, shape):
    return g.TileFusion(x, [g.pick(1, 1, 2) for _ in shape])


def join(g, x, shape):
    axis = g.between(-len(shape), len(shape) - 1)
    return g.node(g.pick("Concat", "Stack"), x, g.ReverseV2(x, axis=[axis]), axis=axis)


def pad(g, x, shape):
    mode = g.between(0, 2)
    amounts = [g.between(0, min(size - 1, 2) if mode else 2, 2) if g.chance() else [0, 0] for size in shape]
    return g.PadFusion(x, amounts, padding_mode=mode, constant_value=g.pick(0, 3))


def gather(g, x, shape):
    axis = g.between(0, len(shape) - 1)
    indices = np.int32(g.between(-shape[axis] - 1, shape[axis], g.pick([1], [5], [2, 3])))
    return g.Gather(x, g.sometimes_fed(indices), axis)


MOVES = (transpose, transpose, stride, split, reshape, broadcast, tile, join, pad, gather)


@pytest.mark.parametrize("seed", range(80))
def test_chains_of_moves(seed):
    g = Trial(seed)
    y = g.feed(g.array([g.pick(1, 2, 3, 4, 5, 8, 18) for _ in range(g.between(1, 4))], g.pick(*DTYPES)))
    for _ in range(g.between(1, 4)):
        y = g.pick(*MOVES)(g, y, shape_of(g, y))
    assert g.check(y, tolerance=0) <= {"Copy", "Gather"}


@pytest.mark.parametrize("shape", [(67, 530), (3, 41, 259), (2, 9, 50, 70), (2, 3) * 5])
def test_large_and_deep_transposes(shape):
    g = Trial()
    g.check(g.Transpose(g.random(*shape), list(reversed(range(len(shape))))), ran=["Copy"], tolerance=0)


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
def test_narrow_elements_that_move_as_words_may_lie_at_any_address(dtype):
    g, count = Trial(), 4 // np.dtype(dtype).itemsize
    sliced = g.SliceFusion(g.feed(g.array((5, 6 * count + 1), dtype)), [0, 0], [5, 6 * count])
    unaligned_source = g.Transpose(g.Reshape(sliced, [5, 6, count]), [1, 0, 2])
    g.check(unaligned_source, only=["Copy"], tolerance=0)


def test_single_elements():
    g = Trial()
    x = g.random(4)
    element = g.StridedSlice(x, [2], [3], [1], shrink_axis_mask=1)
    g.check(element, g.Gather(x, -1, 0), g.Stack(element, element), *g.Unstack(x, outputs=4), tolerance=0)


def test_blocks_and_crops():
    g = Trial()
    x = g.random(2, 6, 9, 18)
    deep = [g.DepthToSpace(x, block_size=3, mode=mode) for mode in ("DCR", "CRD")]
    crop = g.Crop(x, g.random(2, 3, 4, 5), axis=1, offsets=[2])
    g.check(*deep, g.SpaceToDepth(x, block_size=3), crop, only=["Copy"] * 4, tolerance=0)


def test_a_large_gather_gives_zeros_for_indices_out_of_range():
    g = Trial()
    indices = np.int32([2**31 - 1, -(2**31), 50, -51, *g.between(-50, 49, 2000)])
    g.check(g.Gather(g.random(2, 50, 7), g.feed(indices), 1), only=["Gather"], tolerance=0)


@pytest.mark.parametrize("transform", range(3))
@pytest.mark.parametrize("method", range(3))
def test_resize(method, transform):
    g = Trial(3 * method + transform)
    attributes = {"method": method, "coordinate_transform_mode": transform, "cubic_coeff": -0.75}
    images = [g.random(g.pick(1, 2), *g.between(1, 12, 2), g.pick(*CHANNELS)) for _ in range(4)]
    g.check(
        *(g.Resize(x, g.between(1, 25, 2), **attributes) for x in images),
        only=["ResizeTaps", "ResizeTaps", "Resize"] * 4,
    )


@pytest.mark.parametrize("mode", CoordinateTransformMode)
@pytest.mark.parametrize("method", ResizeMethod)
def test_the_taps_of_many_sizes(method, mode):
    """Resizing an identity matrix shows the weight of each source."""
    g, op = Trial(), Resize(method, coordinate_transform_mode=mode, cubic_coeff=-0.75)
    attributes = {"method": method, "coordinate_transform_mode": mode, "cubic_coeff": -0.75}
    sizes = list(itertools.product([1, 2, 3, 7, 10, 14, 26, 49], [1, 2, 3, 6, 21, 22, 46, 98, 333]))
    eyes = {size: g.feed(np.eye(size, dtype=np.float32)[np.newaxis, np.newaxis]) for size, _ in sizes}
    model = g.build(*(g.Resize(eyes[size], [1, output], **attributes) for size, output in sizes))
    for isa in INSTRUCTION_SETS:
        results, kernels = run_natively(model, g.feeds, isa)
        assert set(kernels) == {"ResizeTaps", "Resize"}
        for (size, output), y in zip(sizes, results, strict=True):
            (indices, weights), want = op.taps(size, output), np.zeros((output, size))
            np.add.at(want, (np.arange(output)[:, np.newaxis], indices), weights)
            assert np.abs(y[0, 0] - want).max() < 2e-7, (size, output, isa)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.float16])
@pytest.mark.parametrize("shape", [(70, 2, 3, 2), (2, 63, 64, 3), (3, 130, 2, 5)])
def test_copies_with_long_and_short_axes_in_every_order(shape, dtype):
    g = Trial()
    x = g.feed(g.array(shape, dtype))
    g.check(*(g.Transpose(x, order) for order in itertools.permutations(range(4))), ran=["Copy"], tolerance=0)
