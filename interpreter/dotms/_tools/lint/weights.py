"""Weights and quantization."""

from dotms._ir.graph import QuantType
from dotms._ir.tensor import Tensor
from dotms._tools.lint.rule import ANY_NODE, ONLY_1_5, ONLY_2_0, READ, READ_1_5, UP_TO_2_0, X86, Family
from dotms._tools.lint.site import Site

family = Family("Weights and quantization")

_PYTHON = "seen in 2.0.0 on x86-64, through its Python package"


def _records(tensor: Tensor) -> int:
    return len(tensor.quantization.records) if tensor.quantization else 0


def _is_weight_only(s: Site, tensor: Tensor) -> bool:
    is_coded = tensor.quantization and tensor.dtype is not None and tensor.dtype.itemsize <= 2
    return (
        bool(tensor.is_constant and is_coded) and s.y.dtype.kind == "f" and s.node.quant_type is not QuantType.DYNAMIC
    )


@family.refuses(
    "Conv2DFusion FullConnection LSTM MatMulFusion",
    "Fails while packing a weight that it has dequantized; grouped convolutions are spared",
    "Runs",
    "Use float16 weights, or dynamic or full quantization",
    ONLY_2_0,
    _PYTHON,
)
def packed_quantized_weight(s: Site) -> object:
    return any(_is_weight_only(s, tensor) for tensor in s.node.inputs[:3]) and (
        s.op != "Conv2DFusion" or s["group"] <= 1
    )


@family.differs(
    "Conv2dTransposeFusion Gather MatMulFusion",
    "In a file with no version, rejects or misreads weights whose channels are not on the axis that old releases used",
    "Takes the [axis that the scales and the data fit](quantization.md#the-channel-axis)",
    "Write a version into the file",
    ONLY_2_0,
)
def channel_axis(s: Site) -> object:
    weight = s.tensor(0 if s.op == "Gather" else 1)
    if s.wiring.graph.origin.release or _records(weight) < 2 or not weight.quantization:
        return False
    is_flat = s.op == "MatMulFusion" and len(weight.dims) == 2
    return _is_weight_only(s, weight) and not is_flat and weight.quantization.axis != 0


@family.refuses(
    ANY_NODE,
    "Fails on Huffman-coded weights, or gives garbage",
    "Decodes them",
    "Quantize again without Huffman coding",
    UP_TO_2_0,
)
def huffman(s: Site) -> object:
    return any(tensor.stored.get("enable_huffman_code") for tensor in s.node.inputs)


@family.differs(
    ANY_NODE,
    "Reads an unfilled table for a weight with clusters and one record",
    "Uses the clusters",
    "Store the weight as float16",
    evidence=READ,
)
def clusters_with_record(s: Site) -> object:
    return any(t.quantization and len(t.quantization.clusters) and _records(t) == 1 for t in s.node.inputs)


@family.refuses(
    ANY_NODE,
    "Does not know external data",
    "Reads it",
    "Save the model again, which puts the weights inside",
    ONLY_1_5,
    READ_1_5,
)
def external_data(s: Site) -> object:
    return any("external_data" in tensor.stored for tensor in s.node.inputs)


@family.refuses(
    ANY_NODE,
    "Looks for external data in the working directory, not beside the model, and follows `..` and absolute paths",
    "Confined to the model's folder",
    "Run from the model's folder, or save the model again",
    ONLY_2_0,
    _PYTHON,
)
def external_data_path(s: Site) -> object:
    return external_data(s)


@family.differs(
    "QuantDTypeCast",
    "Uses only the first channel's record",
    "Uses each channel's record",
    "Quantize that tensor per layer",
    UP_TO_2_0,
)
def cast_per_channel(s: Site) -> object:
    return any(_records(tensor) > 1 for tensor in s.node.inputs + s.node.outputs)


@family.refuses(
    "QuantDTypeCast",
    "Refuses scales and zero points given as inputs",
    "See [quantization](quantization.md)",
    "Convert without `dequant_strategy=ON_THE_FLY`",
    UP_TO_2_0,
)
def cast_inputs(s: Site) -> object:
    return s.count > 1


@family.refuses(
    "DetectionPostProcess",
    "Refuses the node if it is marked as weight-quantized",
    "Runs",
    "Set the node's `quantType` to 0",
    ONLY_2_0,
)
def quantized_anchors(s: Site) -> object:
    return s.node.quant_type is QuantType.WEIGHT


@family.differs(
    "Activation",
    "In int8, sigmoid is wrong for the input 127",
    "Dequantizes, computes and quantizes",
    "Widen the input's range, or leave the node in float32",
    ONLY_2_0,
)
def int8_sigmoid(s: Site) -> object:
    return s["activation_type"] == "SIGMOID" and s.dtype == "int8" and (s.array(0) == 127).any()


@family.differs(
    "Activation",
    "In int8, leaky ReLU is wrong unless the input's zero point is 0",
    "Any zero point",
    "Leave the node in float32",
    ONLY_2_0,
)
def int8_leaky_relu(s: Site) -> object:
    stored = s.tensor(0).quantization
    return s["activation_type"] == "LEAKY_RELU" and s.dtype == "int8" and stored and stored.records["zero_point"].any()


@family.differs(
    "Resize", "In int8, LINEAR with HALF_PIXEL is far off", "Any mode", "Leave the node in float32", ONLY_2_0
)
def int8_resize(s: Site) -> object:
    return s["method"] == "LINEAR" and s["coordinate_transform_mode"] == "HALF_PIXEL" and s.dtype == "int8"


@family.differs(
    "Conv2dTransposeFusion",
    "In int8, is wrong when depthwise, and for some counts of output channels above 4",
    "Any count",
    "Leave the node in float32",
    ONLY_2_0,
    processors=X86,
)
def int8_deconvolution(s: Site) -> object:
    return s.dtype == "int8" and (s["group"] > 1 or s.input(1).sizes[-1] > 4)


@family.refuses(
    "Conv2DFusion",
    "In int8, refuses per-channel weights in groups, unless it is plainly depthwise",
    "Runs",
    "Quantize that weight per layer",
    ONLY_2_0,
)
def int8_groups(s: Site) -> object:
    is_grouped = s["group"] > 1 and not s["group"] == s.x.shape[-1] == s.y.shape[-1]
    return is_grouped and s.dtype == "int8" and _records(s.tensor(1)) > 1
