"""Activations, arithmetic and casts."""

import numpy as np

from dotms._ir.dtypes import dtype_name
from dotms._ir.tensor import Layout
from dotms._tools.lint.rule import (
    ANY_NODE,
    BOTH,
    FROM_2_0,
    ONLY_2_0,
    SEEN,
    UP_TO_2_0,
    X86,
    Family,
)
from dotms._tools.lint.site import Site

family = Family("Element-wise operators")

_ACTIVATIONS = (
    "RELU",
    "RELU6",
    "SIGMOID",
    "TANH",
    "LEAKY_RELU",
    "ELU",
    "SWISH",
    "HSIGMOID",
    "HSWISH",
    "HARD_TANH",
    "GELU",
    "SOFTPLUS",
)
_OPERATORS_THAT_LOSE_NAN = (
    "AvgPoolFusion",
    "Clip",
    "ExpFusion",
    "Log",
    "LogSoftmax",
    "Maximum",
    "MaxPoolFusion",
    "Minimum",
    "Softmax",
    "TopKFusion",
)
_ACTIVATIONS_THAT_LOSE_NAN = ("RELU", "RELU6", "SIGMOID", "TANH", "HSIGMOID", "HARD_TANH", "SOFTPLUS")
_LARGEST_EXPONENT = 88.7  # The logarithm of the largest float32.
_LARGEST_FOR_TANH = 1e6  # Beyond it, its series overflows.
_LARGEST_FOR_GELU = 200  # It takes the tanh of a cube.
_HUGE = 1e34
_WIDEST_VECTOR = 16
_CASTS = {
    "float32": ("int32", "int64", "bool", "uint8", "int16", "float16"),
    "float16": ("float32", "int32", "int64"),
    "int32": ("float32", "int64"),
    "int64": ("float32", "int32"),
    "bool": ("float32", "int32"),
    "uint8": ("float32",),
}

family.note(
    "Activation, ExpFusion",
    "Approximates tanh (to 1e-4), sigmoid and exp",
    "Accurate to about float32 rounding",
    evidence=SEEN,
)


@family.refuses(
    "Activation",
    "Runs only 12 of the activation types",
    "Runs all 21. RELU1 clamps to [-1, 1]; THRESHOLDRELU's threshold is `alpha`",
    "Build it from other operators",
)
def activation_type(s: Site) -> object:
    return s["activation_type"] not in _ACTIVATIONS and str(s["activation_type"])


@family.differs(
    ANY_NODE,
    "Turns NaN into a number in ReLU, clipping, sigmoid, tanh, softplus, exp, log, softmax, pooling, maxima and "
    "minima, and can misplace it in TopKFusion",
    "Passes NaN on",
    "Keep NaN out; `dotms run --check` finds where it starts",
    processors=X86,
)
def nan_lost(s: Site) -> object:
    if s.op == "ReduceFusion":
        loses = s["mode"] in ("ReduceMax", "ReduceMin")
    else:
        loses = s.op in _OPERATORS_THAT_LOSE_NAN or s["activation_type"] in _ACTIVATIONS_THAT_LOSE_NAN
    return loses and s.y.dtype.kind == "f" and np.isnan(s.array(0) if s.op == "TopKFusion" else s.y.array()).any()


@family.differs(
    "Activation",
    "Is wrong for softplus above 88.7, and for tanh, swish, hard swish and approximate GELU of huge or infinite values",
    "Right over the whole range",
    "Clip the argument first",
    processors=X86,
)
def large_argument(s: Site) -> object:
    x = s.array(0)
    match s["activation_type"]:
        case "SOFTPLUS":  # As in Mish, a tanh after it gives 1 either way.
            after = {s.wiring.attributes(node).get("activation_type") for node in s.readers}
            return [getattr(kind, "name", None) for kind in after] != ["TANH"] and (x > _LARGEST_EXPONENT).any()
        case "TANH":
            return (x > _LARGEST_FOR_TANH).any()
        case "GELU":
            return s["approximate"] and (x > _LARGEST_FOR_GELU).any()
        case "SWISH" | "HSWISH" as kind:
            return ((x < -_HUGE) if kind == "SWISH" else (x > _HUGE) & np.isfinite(x)).any()
    return False


@family.differs(
    "AvgPoolFusion ExpFusion Log MaxPoolFusion",
    "Gives a finite number where the result is infinite",
    "Infinity",
    "Clip the argument first",
    ONLY_2_0,
    processors=X86,
)
def infinity_lost(s: Site) -> object:
    return s.y.dtype.kind == "f" and np.isinf(s.y.array()).any()


@family.differs(
    "Cos",
    "Is off by up to 2e-3 near odd multiples of pi",
    "Accurate to about float32 rounding",
    "Use Sin of `x + pi/2`",
    ONLY_2_0,
    processors=X86,
)
def cos_series(s: Site) -> object:
    return s.dtype == "float32" and (np.cos(s.array(0)) < np.cos(2.4)).any()


@family.refuses(
    "Log Reciprocal Rsqrt Sqrt",
    "Fails on a value outside the domain, and is wrong for the Log of 0",
    "NaN or infinity",
    "Clip the argument first",
)
def outside_domain(s: Site) -> object:
    x = s.array(0)
    return s.dtype == "float32" and {"Log": x <= 0, "Reciprocal": x == 0}.get(s.op, x < 0).any()


@family.differs("SubFusion DivFusion", "Ignores `activation_type`", "Applies it", "Use a separate Activation")
def fused_activation_ignored(s: Site) -> object:
    return s["activation_type"] != "NO_ACTIVATION" and s.dtype != "int8"


@family.refuses(
    "DivFusion", "In int32, needs a single element on one side", "Broadcasts", "Cast to float32, divide, and cast back"
)
def integer_division(s: Site) -> object:
    return s.dtype == "int32" and s.x.size != 1 and s.input(1).size != 1


@family.differs(
    "FloorDiv", "In int32, rounds negative quotients toward zero", "Floors", "Cast to float32, divide, and cast back"
)
def floor_div_truncates(s: Site) -> object:
    if s.dtype != "int32":
        return False
    a, b = s.array(0), s.array(1)
    return (((a < 0) != (b < 0)) & (a % b != 0)).any()


@family.refuses("Eltwise", "Takes two inputs", "Any number", "Chain several nodes")
def eltwise_inputs(s: Site) -> object:
    return s.count > 2


@family.differs("LogicalAnd", "Is bitwise on int32", "Nonzero is true", "Use bool inputs")
def bitwise_and(s: Site) -> object:
    return s.dtype == "int32" and ((s.array(0) & s.array(1)) != s.y.array()).any()


@family.differs(
    "Round",
    "Rounds halves away from zero in the last few elements",
    "Half to even throughout",
    "Pad the tensor to a multiple of 16 elements",
)
def round_tail(s: Site) -> object:
    x = s.array(0).ravel()
    return s.dtype == "float32" and (np.abs(x[len(x) - len(x) % _WIDEST_VECTOR :]) % 2 == 0.5).any()


@family.differs(
    "Clip", "Ignores bounds given as inputs", "Inputs override attributes", "Use Maximum and Minimum", UP_TO_2_0
)
def clip_inputs(s: Site) -> object:
    bounds = list(enumerate((s["min"], s["max"]), 1))[: s.count - 1]
    return any(not s.tensor(i).is_constant or s.number(i) != bound for i, bound in bounds)


@family.refuses("Clip", "Refuses `min >= max`", "The result is `max`", "Use Maximum and Minimum", FROM_2_0, BOTH)
def clip_bounds(s: Site) -> object:
    return (s.number(1) if s.count > 1 else s["min"]) >= (s.number(2) if s.count > 2 else s["max"])


@family.differs(
    "ExpFusion",
    "Ignores `base` if `scale` is 1, and `scale` if `shift` is not 0",
    "Uses all three",
    "Scale and shift with separate nodes",
)
def exp_attributes(s: Site) -> object:
    return s["base"] != -1 if s["scale"] == 1 else s["shift"] != 0


@family.refuses(
    "PowFusion PReLUFusion",
    "Takes one element as the second input, or else the input's shape (Pow) or one per channel (PReLU)",
    "Any shape that broadcasts",
    "Broadcast it first",
)
def second_input_shape(s: Site) -> object:
    other = s.input(1)
    if s.op == "PowFusion":
        return other.size != 1 and other.sizes != s.x.sizes
    return other.size not in (1, *s.x.sizes[-1:])


@family.refuses("PReLUFusion", "Finds no channel axis unless the rank is 4", "Any rank", "Reshape to rank 4", ONLY_2_0)
def prelu_rank(s: Site) -> object:
    return s.x.rank != 4 and (s.x.rank != 2 or s.tensor(0).layout == Layout.NHWC)


@family.refuses("Cast", "Lacks the pair of dtypes", "All pairs of numbers and bool", "Cast through float32", UP_TO_2_0)
def cast_pair(s: Site) -> object:
    target = dtype_name(s.y.dtype)
    return target not in (s.dtype, *_CASTS.get(s.dtype, ())) and f"{s.dtype} to {target}"


@family.differs(
    "GLU", "Gives a wrong output shape for axis 0", "Any axis", "Use Split, a sigmoid and MulFusion", evidence=BOTH
)
def glu_axis(s: Site) -> object:
    return s["axis"] == 0 and s.x.rank > 1
