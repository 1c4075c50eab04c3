"""Random layers for a `Trial`, and the attributes that they need."""

import numpy as np

import dotms
from dotms._ops.math.activation_type import ActivationType

SAME = 1
QUANTIZED = 5
TO_NHWC, TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]
CHANNELS = (1, 2, 3, 4, 5, 8, 13, 16, 17, 24, 31, 32, 40, 48, 50, 64, 65, 81)  # Round every width of vector and panel.
FUSED_ACTIVATIONS = (0, ActivationType.RELU, ActivationType.RELU6)
ACTIVATIONS = {
    **{name: {} for name in ("RELU", "RELU6", "SIGMOID", "TANH", "SWISH", "HSIGMOID", "HSWISH", "GELU")},
    "GELU_TANH": {"approximate": True},
    "HARD_TANH": {"min_val": -0.25, "max_val": 0.75},
    "LEAKY_RELU": {"alpha": 0.2},
    "ELU": {"alpha": 0.7},
}
ENDINGS = (None, "PRELU", *ACTIVATIONS)


def activate(g, x, name):
    kind = ActivationType["GELU" if name == "GELU_TANH" else name]
    return g.Activation(x, activation_type=kind, **ACTIVATIONS.get(name, {}))


def finish(g, y, shape, ending, residual=False):
    """Follow a layer whose result has this shape with a residual, then one of `ENDINGS`."""
    if residual:
        y = g.AddFusion(y, g.random(*shape))
    if ending == "PRELU":
        return g.PReLUFusion(y, g.sometimes_fed(g.normal(shape[-1])))
    return activate(g, y, ending) if ending else y


def finish_randomly(g, y, shape):
    return finish(g, y, shape, g.pick(*ENDINGS) if g.chance() else None, g.chance(0.3))


def shape_of(g, tensor):
    return dotms.load(g.build(tensor)).infer_shapes().outputs[0].shape


def convolve(g, x, channels, filters, kernel=1, group=1, **attributes):
    weight = g.weights(filters, kernel, kernel, channels // group)
    return g.Conv2DFusion(x, weight, g.normal(filters), group=group, **{"pad_mode": SAME} | attributes)


def random_window(g, kernel=None, stride=None, dilation=None):
    """An image size, a kernel size and a convolution's attributes. Padding may be wider than the kernel."""
    kernel = kernel or g.between(1, 5, 2)
    stride = stride or [g.pick(1, 1, 2, 3) for _ in range(2)]
    dilation = dilation or [g.pick(1, 1, 1, 2, 3) for _ in range(2)]
    size = g.between(1, 24, 2)
    attributes = {"stride": stride, "dilation": dilation}
    if g.chance(0.3):
        return size, kernel, attributes | {"pad_mode": SAME}
    pads = g.between(0, g.pick(0, 2, 2, 7), 4)
    for axis in range(2):
        size[axis] = max(size[axis], (kernel[axis] - 1) * dilation[axis] + 1 - pads[2 * axis] - pads[2 * axis + 1])
    return size, kernel, attributes | {"pad_list": pads}


def random_encoding(g, scale=0.05):
    """The `quant` of a tensor."""
    return [(scale * g.rng.uniform(0.7, 1.4), g.between(-20, 20) if g.chance(0.8) else g.pick(-128, 127))]


def feed_int8(g, *shape):
    return g.feed(g.array(shape, np.int8), quant=random_encoding(g))


def quantized(g, primitive, *inputs, quant=None, **attributes):
    output = g.tensor(dtype=np.int8, quant=quant or random_encoding(g))
    return g.node(primitive, *inputs, outputs=[output], quant_type=QUANTIZED, **attributes)


def int8_parameters(g, shape, axis=0):
    """A weight, and usually a bias: with one scale or one per channel, and with or without zero points."""
    channels = shape[axis]
    scale, spread = 0.01 / np.sqrt(np.prod(shape) / channels), g.pick(0, 0, 30)
    quant = [(scale * g.rng.uniform(0.5, 1.5), g.between(-spread, spread)) for _ in range(g.pick(1, channels))]
    weight = g.constant(g.array(shape, np.int8), quant=quant)
    return [weight, g.between(-3000, 3000, channels)] if g.chance(0.8) else [weight]
