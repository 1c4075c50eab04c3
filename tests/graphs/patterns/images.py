"""Convolutions and what stands around them, pooling and resampling."""

import numpy as np

from graphs.codes import I32, MEAN, SIGMOID
from graphs.generator import need
from graphs.patterns.activations import activated, activation
from graphs.patterns.movement import pad, split
from graphs.patterns.products import with_epilogue
from graphs.themes import CHANNELS, IMAGES, SEQUENCES, SIZES, pattern


def _padding(g, kernel):
    pads = g.pick([size // 2 for size in kernel for _ in range(2)], g.between(0, 2, 4), [0] * 4)
    return {"pad_mode": 1} if g.chance(0.55) else {"pad_mode": 0, "pad_list": pads}


def convolution_options(g, channels, kind=None, filters=None):
    """The shape of the weight, and the attributes."""
    kind = kind or g.pick("3x3", "3x3", "1x1", "1x1", "depthwise", "depthwise", "grouped", "odd")
    filters, group, stride, dilation = filters or g.pick(channels, g.pick(*CHANNELS)), 1, [1, 1], [1, 1]
    kernel = {"3x3": [3, 3], "1x1": [1, 1], "depthwise": [g.pick(3, 3, 5, 7)] * 2}.get(kind, g.between(1, 4, 2))
    if kind == "depthwise":
        group, filters = channels, channels * g.usually(1, 2, p=0.8)
    elif kind == "grouped":
        group = g.pick(*(count for count in range(2, channels + 1) if channels % count == 0))
        filters = group * g.pick(1, 2, 3, channels // group)
    elif kind == "small groups":
        group = channels // g.pick(*(size for size in (2, 3, 4, 8) if channels % size == 0))
        filters, kernel = g.usually(channels, group, 2 * channels, p=0.7), g.pick([3, 3], [3, 3], [1, 1])
    if kind == "odd" or g.chance(0.15 if kind in ("3x3", "1x1") else 0.4):
        kernel = g.between(1, 5, 2) if g.chance(0.2) else kernel
        stride, dilation = [g.pick(1, 2, 2, 3) for _ in "hw"], [g.pick(1, 1, 1, 2, 3) for _ in "hw"]
    attributes = {"group": group, "stride": stride, "dilation": dilation, "activation_type": g.fused()}
    return (filters, *kernel, channels // group), attributes | _padding(g, kernel)


@pattern(shapes=2)
def convolution(g, x, kind=None, filters=None):
    shape, attributes = convolution_options(g, g.width(x, 4), kind, filters)
    return g.Conv2DFusion(x, g.weights(*shape), *g.bias(shape[0]), **attributes)


@pattern(IMAGES, weight=4, wide=6)
def convolution_block(g, x):
    return with_epilogue(g, convolution(g, x))


@pattern(IMAGES, weight=0.7, wide=2)
def small_groups(g, x):
    return with_epilogue(g, convolution(g, x, "small groups"))


@pattern(IMAGES, weight=0.7, wide=2)
def narrow_groups(g, x):
    """As in ResNeXt: as many filters as channels, in groups that fit into a vector."""
    width = g.pick(4, 4, 8, 16)
    channels = width * g.between(2, 5)
    shape, attributes = convolution_options(g, channels, g.pick("3x3", "3x3", "odd"), channels)
    x, w = convolution(g, x, "1x1", channels), g.weights(*shape[:3], width)
    return with_epilogue(g, g.Conv2DFusion(x, w, *g.bias(channels), **attributes | {"group": channels // width}))


@pattern(SEQUENCES, weight=0.5)
def channels_first_1d(g, x):
    """As converters write a vocoder's residual block: each convolution lies between transposes and squeezes."""
    channels = g.width(x, 3)
    y = first = g.Transpose(x, [0, 2, 1])
    for _ in range(g.between(1, 3)):
        image = g.Transpose(g.Unsqueeze(activation(g, y) if g.chance() else y, axis=[2]), [0, 2, 3, 1])
        w, options = g.weights(channels, 1, g.pick(1, 3, 5), channels), {"dilation": [1, g.pick(1, 3)], "pad_mode": 1}
        image = g.Conv2DFusion(image, w, *g.bias(channels), group=1, stride=[1, 1], **options)
        z = g.Squeeze(g.Transpose(image, [0, 3, 1, 2]), axis=[2])
        y = g.either_way("AddFusion", z, g.pick(y, first, g.normal(channels, 1), g.normal(1, channels, 1)))
    return g.Transpose(y, [0, 2, 1])


@pattern(IMAGES, wide=3)
def padded_convolution(g, x):
    return convolution(g, pad(g, x, [0, g.usually(0, 1), *g.between(0, 3, 4), 0, g.usually(0, 1)]))


@pattern(IMAGES, large=15, wide=3)
def inverted_residual(g, x):
    channels = g.width(x, 4)
    y = convolution(g, x, "1x1", g.pick(24, 33, 48, 96)) if g.chance(0.8) else x
    y = convolution(g, activation(g, y) if g.chance(0.4) else y, "depthwise")
    y = convolution(g, activation(g, y) if g.chance(0.4) else y, "1x1", channels)
    return g.AddFusion(x, y) if g.shapes(x) == g.shapes(y) else y


@pattern(IMAGES, wide=3)
def joined_convolution(g, x):
    need(g.rank(x) == 4)
    parts = [g.partner(x, lambda p, q: len(q) == 4 and p[:3] == q[:3]) for _ in range(g.between(1, 4))]
    parts = [split(g, part, 3) if g.chance(0.3) else part for part in (x, *parts)]
    return with_epilogue(g, convolution(g, g.Concat(*parts, axis=3), "3x3"))


@pattern(SEQUENCES)
def convolution_1d(g, x):
    """As converters write it: on an image of height 1."""
    channels, taps, dilation = g.width(x, 3), g.pick(1, 3, 3, 5, 7, 11), g.pick(1, 1, 2, 3, 5, 12)
    image, reach = g.Unsqueeze(x, axis=[1]), dilation * (taps - 1)
    if g.chance(0.25):
        stride = g.pick(2, 4, 8)
        w = g.weights(channels, 1, 2 * stride, g.pick(1, 4, channels), depth=channels)
        options = {"stride": [1, stride], "dilation": [1, 1], "pad_list": [0, 0, stride // 2, stride // 2]}
        return g.Squeeze(g.Conv2dTransposeFusion(image, w, group=1, **options), axis=[1])
    group, pads = g.usually(1, channels, p=0.7), [0, 0, *g.pick([reach // 2] * 2, [reach, 0])]
    options = {"group": group, "stride": [1, g.usually(1, 2)], "dilation": [1, dilation], "pad_list": pads}
    y = g.Conv2DFusion(image, g.weights(channels, 1, taps, channels // group), *g.bias(channels), **options)
    return with_epilogue(g, g.Squeeze(y, axis=[1]))


@pattern(IMAGES)
def deconvolution(g, x):
    channels, stride = g.width(x, 4), g.usually([2, 2], g.between(1, 3, 2), p=0.67)
    group, kernel = g.pick(1, 1, 1, channels, 2), g.pick(stride, stride, [3, 3], [4, 4], g.between(1, 4, 2))
    each = 1 if group == channels and g.chance(0.8) else g.pick(channels, 3, 8, 17)
    y = g.Conv2dTransposeFusion(
        x,
        g.weights(channels, *kernel, each, depth=channels),
        *g.bias(each * group),
        group=group,
        stride=stride,
        dilation=g.usually([1, 1], [2, 1], p=0.75),
        activation_type=g.fused(),
        output_paddings=g.usually([0, 0], [1, 0], p=0.75),
        **_padding(g, kernel),
    )
    return with_epilogue(g, y)


def pooling_options(g):
    kernel = g.pick([2, 2], [3, 3], g.between(1, 5, 2))
    return {
        "kernel_size": kernel,
        "strides": g.pick([2, 2], [1, 1], g.between(1, 3, 2)),
        "pad_mode": g.pick(0, 1, 1, 2),
        "pad": [g.between(0, size - 1) for size in kernel for _ in range(2)],
        "round_mode": g.pick(0, 1),
        "global_": g.chance(0.08),
        "activation_type": g.fused(0.15),
    }


@pattern(IMAGES, shapes=2)
def pooling(g, x):
    return g.add(g.pick("MaxPoolFusion", "AvgPoolFusion"), x, **pooling_options(g))


@pattern(IMAGES)
def squeeze_and_excite(g, x):
    y = g.ReduceFusion(x, [1, 2], keep_dims=True, mode=MEAN)
    return g.MulFusion(x, activated(g, convolution(g, y, "1x1", g.width(x, 4)), SIGMOID))


@pattern(IMAGES, shapes=2)
def resize(g, x):
    need(g.rank(x) == 4)
    other = g.partner(x, lambda p, q: len(q) == 4)
    options = {"method": g.pick(0, 1, 1, 2), "coordinate_transform_mode": g.between(0, 2), "cubic_coeff": -0.75}
    return g.one_of(
        lambda: g.Resize(x, g.sizes(g.dim(other, 1), g.dim(other, 2)), **options),
        lambda: g.Resize(x, g.AddFusion(g.cut(g.Shape(x), 0, 1, 3), g.between(1, 9, 2)), **options),
        lambda: g.Resize(x, g.AddFusion(g.feed(2, dtype=I32), 3), **options),
        lambda: g.Resize(x, np.float32([1, *g.usually([2, 2], [1.5, 0.5], [1, 4], p=0.6), 1]), **options),
        lambda: g.Resize(x, new_height=g.pick(*SIZES), new_width=g.pick(*SIZES), **options),
    )


@pattern(IMAGES, weight=0.7)
def pixel_shuffle(g, x):
    block, channels = g.pick(2, 2, 3), g.pick(1, 3, 4, 8)
    if g.width(x, 4) % block**2 or g.chance():
        x = convolution(g, x, g.pick("1x1", "3x3"), channels * block**2)
    channels = g.width(x) // block**2

    def spelled():
        batch, height, width = (g.dim(x, axis) for axis in range(3))
        y = g.Reshape(g.Transpose(x, [0, 3, 1, 2]), g.sizes(batch, channels, block, block, height, width))
        sides = (g.MulFusion(side, block) for side in (height, width))
        y = g.Reshape(g.Transpose(y, [0, 1, 4, 2, 5, 3]), g.sizes(batch, channels, *sides))
        return g.Transpose(y, [0, 2, 3, 1])

    return g.one_of(
        spelled,
        lambda: g.DepthToSpace(x, block_size=block, mode=g.pick("DCR", "CRD")),
        lambda: g.SpaceToDepth(g.DepthToSpace(x, block_size=block), block_size=block),
    )
