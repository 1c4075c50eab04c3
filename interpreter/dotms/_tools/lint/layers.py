"""Convolution, pooling, resampling, linear and recurrent layers."""

import math

from dotms._tools.lint.labels import IMAGE_OPERATORS, mislabelled
from dotms._tools.lint.rule import BOTH, FROM_2_0, ONLY_2_0, READ, UP_TO_2_0, X86, Family
from dotms._tools.lint.site import Site

family = Family("Convolution, pooling, linear and recurrent layers")


def _extents(s: Site) -> list[int]:
    """The kernel's height and width, with its dilation."""
    return [(k - 1) * max(d, 1) + 1 for k, d in zip(s.input(1).sizes[1:3], s.sizes("dilation", 2, 1), strict=True)]


@family.refuses(
    IMAGE_OPERATORS,
    "Refuses an input that is labelled NCHW, or that comes from one by anything but a transpose to NHWC",
    "Ignores the label",
    "Label the model's input NHWC, or end the change of layout with the transpose (0, 2, 3, 1)",
    ONLY_2_0,
)
def nchw_label(s: Site) -> object:
    if "mislabelled" not in s.wiring.memo:
        s.wiring.memo["mislabelled"] = mislabelled(s.wiring.graph)
    return s.node in s.wiring.memo["mislabelled"]


@family.differs(
    "Conv2DFusion",
    "Can give garbage where a pad is as wide as the kernel",
    "Such outputs are the bias",
    "Pad with a separate PadFusion",
    UP_TO_2_0,
    processors=X86,
)
def wide_padding(s: Site) -> object:
    pads = s.sizes("pad_list", 4, 0)
    return s["pad_mode"] != "SAME" and any(pads) and any(pad >= _extents(s)[i // 2] for i, pad in enumerate(pads))


@family.differs(
    "Conv2DFusion AdderFusion",
    "Crashes on `group` 0 (2.0.0), or reads it as the number of output channels",
    "`group` 0 follows from the shapes; any other must agree with them",
    "Set `group`",
    FROM_2_0,
    BOTH,
)
def group_zero(s: Site) -> object:
    weight = s.input(1).sizes
    return s["group"] == 0 and s.x.shape[-1] != weight[0] * weight[-1]


family.note(
    "Convolutions, pools",
    "Do not check most attribute ranges",
    "Refuse negative pads, and a pad, stride, dilation or window of 2^31 or more; an absent stride or dilation is 1",
)


@family.refuses(
    "Conv2dTransposeFusion",
    "Runs only group 1, and depthwise with one output per channel",
    "Any group count",
    "Split the groups into separate nodes",
)
def grouped_deconvolution(s: Site) -> object:
    return s["group"] > 1 and not s["group"] == s.input(1).shape[0] == s.y.shape[-1]


@family.differs(
    "Conv2dTransposeFusion",
    "VALID ignores the dilation in the output size",
    "Uses the dilated kernel",
    "Use PAD with zeros",
    evidence=BOTH,
)
def deconvolution_valid(s: Site) -> object:
    return s["pad_mode"] == "VALID" and tuple(_extents(s)) != s.input(1).sizes[1:3]


@family.refuses(
    "Conv2dTransposeFusion",
    "SAME fails when the kernel is smaller than the stride",
    "Pads by 0 there, as TensorFlow does",
    "Use PAD with `output_paddings`",
)
def deconvolution_same(s: Site) -> object:
    sides = zip(_extents(s), s.sizes("stride", 2, 1), s.sizes("output_paddings", 2, 0), strict=True)
    return s["pad_mode"] == "SAME" and any(extent - stride - extra < -1 for extent, stride, extra in sides)


@family.refuses(
    "Conv2DFusion Conv2dTransposeFusion GRU",
    "Needs a constant bias; in groups and in a GRU, constant weights too",
    "They may be computed",
    "Add the bias with an AddFusion, and make the weights constants",
    ONLY_2_0,
)
def computed_weights(s: Site) -> object:
    is_depthwise = s.op == "Conv2DFusion" and s["group"] == s.x.shape[-1] == s.y.shape[-1]
    first = 2 if is_depthwise or (s.op != "GRU" and s["group"] <= 1) else 1
    is_passed_in = s.subgraph != 0  # A parameter may well be a constant.
    return not is_passed_in and not all(tensor.is_constant for tensor in s.node.inputs[first:4])


@family.differs(
    "AdderFusion",
    "Gives wrong numbers for a window of several elements",
    "`bias - sum(abs(patch - weight))`",
    "Build it from SubFusion, Abs and ReduceFusion",
    ONLY_2_0,
    processors=X86,
)
def adder(s: Site) -> object:
    return math.prod(s.input(1).sizes[1:]) > 1


@family.differs(
    "MaxPoolFusion AvgPoolFusion", "`global` with SAME gives a larger output", "Always `[N, 1, 1, C]`", "Use VALID"
)
def global_same(s: Site) -> object:
    strides = s.sizes("strides", 2, 1)
    return s["global_"] and s["pad_mode"] == "SAME" and any(s.x.sizes[1 + i] > strides[i] for i in (0, 1))


@family.differs(
    "Resize", "ALIGN_CORNERS gives NaN for an output size of 1", "Takes the first row or column", "Use ASYMMETRIC"
)
def resize_to_one(s: Site) -> object:
    is_aligned = s["coordinate_transform_mode"] == "ALIGN_CORNERS" and s["method"] != "NEAREST"
    return is_aligned and 1 in s.y.shape[1:3] and s.x.shape != s.y.shape


family.note("Resize", "Ignores the N and C of four scales", "Refuses them unless both are 1")


@family.differs(
    "CropAndResize",
    "Is always bilinear",
    "Follows `method` (LINEAR or NEAREST)",
    "Round the boxes so that samples fall on pixels",
)
def crop_method(s: Site) -> object:
    return s["method"] == "NEAREST"


@family.refuses(
    "MatMulFusion", "Fails or gives zeros for an operand of rank 1", "NumPy's rule", "Reshape it to rank 2", UP_TO_2_0
)
def matmul_vector(s: Site) -> object:
    return 1 in (s.x.rank, s.input(1).rank)


@family.refuses(
    "FullConnection",
    "`has_bias` must agree with the input count",
    "A third input is the bias",
    "Set `has_bias`",
    evidence=BOTH,
)
def bias_flag(s: Site) -> object:
    return bool(s["has_bias"]) != (s.count == 3)


@family.differs(
    "LSTM",
    "Is wrong or crashes at batch 1, unless the hidden size is a multiple of 8",
    "Right for all sizes",
    "Pad the hidden size with zeros, or run a batch of 2",
    ONLY_2_0,
    processors=X86,
)
def lstm_batch_one(s: Site) -> object:
    return s.x.shape[1] == 1 and s.input(2).sizes[-1] % 8


family.note("LSTM", "Training files' two extra outputs hold working memory", "They are empty")


@family.differs(
    "GRU",
    "Is wrong for a batch above 1, unless the hidden size is a multiple of 16",
    "Right for all sizes",
    "Pad the hidden size with zeros, or run a batch of 1",
    processors=X86,
)
def gru_batch(s: Site) -> object:
    return s.input(2).sizes[-1] % 16 and s.x.shape[1] != 1


@family.differs(
    "Affine",
    "Keeps its last output, and assumes that the input slid by one frame",
    "Stateless; refuses `transpose_a`",
    "Use Splice and MatMulFusion",
    evidence=READ,
)
def affine_state(s: Site) -> object:
    return True


@family.differs("Affine Splice", "Takes only batch 1", "Any batch", "Run one sample at a time", evidence=BOTH)
def splice_batch(s: Site) -> object:
    return s.x.sizes[0] != 1
