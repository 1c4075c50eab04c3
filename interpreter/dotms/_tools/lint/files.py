"""The file as a whole, missing kernels, and empty tensors."""

from dotms._ir.dtypes import FLOAT16, dtype_name
from dotms._ir.facts import Fact
from dotms._ir.graph import QuantType
from dotms._ir.tensor import Tensor
from dotms._tools.lint.kernels import BY_DTYPE, RUNNABLE
from dotms._tools.lint.rule import (
    ANY_NODE,
    FILE,
    FROM_2_0,
    ONLY_1_5,
    ONLY_2_0,
    READ,
    READ_1_5,
    SEEN,
    UP_TO_2_0,
    X86,
    Family,
)
from dotms._tools.lint.site import Site
from dotms._write.primitives import ordinals

family = Family("Files, operators and dtypes")

_TENSOR_ARRAYS = ("TensorArray", "TensorArrayRead", "TensorArrayWrite")
_BUILT_IN_CUSTOM = ("IsInf", "MaskedFill", "TensorScatterMax", "ShapeFusion", "CustomGRU")
_BUILT_IN_CUSTOM_FUSIONS = ("CastGatherReduceFusion", "ReduceConcatFusion", "SplitReduceConcatFusion")
_PASS_ANY_DTYPE = ("Call", "PartialFusion", "Switch", "SwitchLayer", "TensorList", "QuantDTypeCast", "Cast")
_CHOOSING_DTYPES = ("float32", "float16", "int32", "int8", "uint8", "bool", "string")
_SINCE_2_0 = {("AddFusion", "bool"), ("Equal", "bool"), ("StridedSlice", "bool")}
_HIGHEST_RANKS = {"Softmax": 5, "Transpose": 6, "AddFusion": 7, "SubFusion": 7, "MulFusion": 7, "DivFusion": 7}
_LAST_ORDINAL_OF_1_5 = 200


def _is_current(s: Site) -> bool:
    return s.wiring.graph.origin.schema == "current"


@family.refuses(FILE, "Does not read the v0 schema", "Reads it", "Run `dotms upgrade`", FROM_2_0)
def v0_schema(s: Site) -> object:
    return not _is_current(s)


@family.refuses(
    "BatchToSpaceND Clip InstanceNorm OnesLike UnsortedSegmentSum",
    "Cannot run it in a v0 file",
    "Runs it, and v0's Asin, Atan, LeakyReLU, LogicalXor, Lrn and Tan",
    "Run `dotms upgrade`, and lint the result",
    ONLY_1_5,
    "seen in 1.5.1 on x86",
)
def v0_operator(s: Site) -> object:
    return not _is_current(s)


@family.refuses(FILE, "Needs the nodes in running order", "Sorts them", "Write each node after those that it reads")
def unsorted_nodes(s: Site) -> object:
    position = {node: index for index, node in enumerate(s.wiring.graph.subgraphs[0].nodes)}
    return len(s.wiring.graph.subgraphs) == 1 and any(
        position[s.wiring.writers[tensor]] > index
        for node, index in position.items()
        for tensor in node.inputs
        if tensor in s.wiring.writers
    )


@family.refuses(
    ANY_NODE,
    "Has no CPU kernel for the operator",
    "Runs [many of them](operators.md), such as Dropout, Elu, LinSpace, LpNormalization and ScatterElements",
    "Build it from other operators, or export the model for inference",
    evidence=READ,
)
def no_kernel(s: Site) -> object:
    is_kept = s.op in _TENSOR_ARRAYS and s.wiring.release in ONLY_1_5
    return _is_current(s) and s.op not in RUNNABLE and s.op not in ("Custom", "FlattenGrad") and not is_kept


@family.refuses(
    "BatchToSpaceND FillV2 GroupNormFusion NonZero",
    "Cannot load or run the operator",
    "Runs it",
    "Use BatchToSpace, Fill, InstanceNorm with reshapes, or Where with one input",
    ONLY_2_0,
)
def no_kernel_in_2_0(s: Site) -> object:
    return _is_current(s)


@family.refuses(
    ANY_NODE,
    "Its schema lacks the operator",
    "Knows those of 2.7.0",
    "Convert the model with that release's converter",
    ONLY_1_5,
    "inferred from the schemas of 1.3 and 1.5.1",
)
def operator_too_new(s: Site) -> object:
    is_new = s.op == "SwitchLayer" and any(node.op.name == "Call" for node in s.readers)  # Otherwise it is Merge.
    return _is_current(s) and (is_new or ordinals().get(s.op, 0) > _LAST_ORDINAL_OF_1_5)


@family.differs(
    "Call DepthToSpace Flatten MatMulFusion TopKFusion",
    "Ignores `is_tail_call`, `mode`, `axis` or `activation_type`, which it does not know yet",
    "Follows them. For TopKFusion's `axis` 0 the declared output shape decides, else the file's version",
    "Convert the model with that release's converter",
    ONLY_1_5,
    READ_1_5,
)
def attribute_too_new(s: Site) -> object:
    match s.op:
        case "Call":
            return not s["is_tail_call"]
        case "DepthToSpace":
            return s["mode"] == "CRD"
        case "Flatten":
            return s["axis"] != 1
        case "MatMulFusion":
            return s["activation_type"] != "NO_ACTIVATION"
    return s.x.shape[:-1] != s.y.shape[:-1]


@family.refuses(
    "Custom",
    "Has no kernel for the type, unless the app or an accelerator registers one",
    "`custom=` can supply it",
    "Register the kernel in the app",
    evidence=READ,
)
def custom_type(s: Site) -> object:
    return s["type"] not in _BUILT_IN_CUSTOM + _BUILT_IN_CUSTOM_FUSIONS


@family.refuses(
    ANY_NODE,
    "Has no kernel for the operator in this dtype",
    "Runs every dtype that makes sense",
    "Cast to float32 or int32 around the node; if it is quantized, leave it in float32",
    evidence=f"{READ}, and for common operators {SEEN}",
)
def no_kernel_for_dtype(s: Site) -> object:
    if s.op not in RUNNABLE or s.op.startswith(_PASS_ANY_DTYPE) or not s.count:
        return False
    dtypes = (_computing_dtype(s, tensor) for tensor in s.node.inputs)
    dtype = next((each for each in dtypes if each in _CHOOSING_DTYPES), s.dtype).replace("float16", "float32")
    if (s.op, dtype) == ("Activation", "int32"):
        return s["activation_type"] not in ("RELU", "LEAKY_RELU") and dtype
    if s.op == "ReduceFusion" and (s["mode"], dtype) == ("ReduceL2", "int32"):
        return dtype
    is_missing = (s.op, dtype) in _SINCE_2_0 and s.wiring.release in UP_TO_2_0
    return (is_missing or (s.op not in BY_DTYPE.get(dtype, ()) and s.op not in ("Triu", "Tril"))) and dtype


def _computing_dtype(s: Site, tensor: Tensor) -> str:
    is_widened = tensor.is_constant and tensor.quantization and s.node.quant_type is not QuantType.ALL
    return "float32" if is_widened else dtype_name(s.fact(tensor).dtype)


@family.differs(
    "OneHot ReduceFusion Transpose Where",
    "Reads int64 elements as pairs of int32",
    "Reads them whole",
    "Cast to int32 first",
    UP_TO_2_0,
)
def int64_as_int32(s: Site) -> object:
    return dtype_name(s.input(s.count - 1 if s.op == "Where" else 0).dtype) == "int64" and s.count > 1


@family.refuses(
    ANY_NODE,
    "Does not compute in float16: it asks for float32 inputs instead, or fails",
    "Keeps float16",
    "Keep inputs, outputs and results in float32; weights may be float16",
    processors=X86,
)
def float16_tensor(s: Site) -> object:
    ends = [tensor for tensor in s.node.inputs if tensor in s.wiring.inputs]
    ends += [tensor for tensor in s.node.outputs if tensor in s.wiring.outputs]
    return any(tensor.dtype == FLOAT16 for tensor in ends)


@family.refuses(
    ANY_NODE,
    "Fails on a model input or output with no elements, and in Gather, ReduceFusion and TileFusion on any such tensor",
    "Runs empty tensors",
    "Skip the run, or keep one dummy element",
)
def empty_tensor(s: Site) -> object:
    ends = [tensor for tensor in s.node.inputs if tensor in s.wiring.inputs]
    ends += [tensor for tensor in s.node.outputs if tensor in s.wiring.outputs]
    ends += s.node.inputs[: {"Gather": 2, "ReduceFusion": 1}.get(s.op, 0)]
    ends += s.node.outputs if s.op == "TileFusion" else ()
    return s.op not in ("NonMaxSuppression", "Call") and any(
        isinstance(fact, Fact) and 0 in fact.shape for fact in map(s.any_fact, ends)
    )


@family.refuses(
    ANY_NODE,
    "Fails or is wrong beyond rank 8; in arithmetic beyond 7, in Transpose beyond 6, and in Softmax beyond 5",
    "Runs higher ranks",
    "Merge neighbouring axes",
    ONLY_2_0,
)
def high_rank(s: Site) -> object:
    return s.y.rank > _HIGHEST_RANKS.get(s.op, 8)


@family.refuses(
    ANY_NODE,
    "Refuses a tensor that declares a size below -1",
    "Infers the shapes of computed tensors",
    "Take the empty slice out of the source model",
    ONLY_2_0,
)
def negative_declared_size(s: Site) -> object:
    return any(min(tensor.dims, default=0) < -1 and tensor.dims != (-2,) for tensor in s.node.outputs)
