"""Normalization, reduction and ranking."""

import math

import numpy as np

from dotms._tools.lint.rule import BOTH, ONLY_2_0, SEEN, UP_TO_2_0, X86, Family
from dotms._tools.lint.site import Site

family = Family("Normalization, reduction and ranking")

_CANCELLING = 2500  # With the squared mean at this many variances, float32 keeps under four digits of the variance.


@family.refuses("InstanceNorm", "Fails on rank 3", "Runs", "Reshape to rank 4", UP_TO_2_0)
def instance_norm_rank(s: Site) -> object:
    return s.x.rank == 3


@family.differs(
    "InstanceNorm LayerNormFusion",
    "Loses the variance's precision if the mean is large",
    "Two-pass variance",
    "Subtract the mean first",
)
def variance_cancels(s: Site) -> object:
    x = s.array(0)
    if x.dtype.kind != "f" or not x.size:
        return False
    if s.op == "LayerNormFusion":
        axes = tuple(range(x.ndim)[s["begin_norm_axis"] :])
    else:
        axes = tuple(range(1, 3) if x.ndim == 4 and s.tensor(0).layout else range(2, x.ndim))
    return (x.mean(axes, np.float64) ** 2 > _CANCELLING * (x.var(axes, np.float64) + s["epsilon"])).any()


@family.differs(
    "LayerNormFusion",
    "Uses the wrong gamma if `begin_params_axis < begin_norm_axis`",
    "Any axes",
    "Scale with a separate node",
    evidence=BOTH,
)
def layer_norm_axes(s: Site) -> object:
    outer = s.x.sizes[: s["begin_params_axis"]]
    return math.prod(outer) > 1 and len(outer) < len(s.x.shape[: s["begin_norm_axis"]])


@family.refuses("L2NormalizeFusion", "Takes only the last axis or all", "Any axes", "Transpose the axis to the end")
def l2_axis(s: Site) -> object:
    return len(axes := tuple(s["axis"] or ())) not in (0, s.x.rank) and axes not in ((-1,), (s.x.rank - 1,))


@family.differs(
    "LRN",
    "Leaves the middle channel unwritten if `C == 2*depth_radius + 1`",
    "Writes it",
    "Pad the channels with zeros",
)
def lrn_middle(s: Site) -> object:
    return s.x.shape[-1:] == (2 * s["depth_radius"] + 1,)


@family.refuses(
    "LogSoftmax Softmax", "Fails on negative axes other than -1", "Any axis", "Give the axis as a positive number"
)
def softmax_axis(s: Site) -> object:
    return np.any(np.less(s["axis"] or 0, -1))


@family.refuses(
    "Softmax",
    "Fails on a row in which every value is minus infinity",
    "NaN",
    "Mask with a large finite number",
    ONLY_2_0,
)
def softmax_masked_row(s: Site) -> object:
    return np.isnan(s.y.array()).any() and np.isneginf(s.array(0)).all(s.sizes("axis", 1, -1)).any()


@family.differs(
    "ReduceFusion",
    "ReduceMax along an axis that is not the last gives 0 if all values are negative",
    "The maximum",
    "Negate, take ReduceMin, and negate again",
    ONLY_2_0,
    processors=X86,
)
def reduce_max_negative(s: Site) -> object:
    if s["mode"] != "ReduceMax" or s.dtype != "float32" or not (x := s.array(0)).size or not x.ndim:
        return False
    for axis in (s.ints(1) if s.count > 1 else ()) or range(x.ndim):
        x = x.max(axis, keepdims=True)
        if math.prod(x.shape[axis % x.ndim + 1 :]) > 1 and (x < 0).any():
            return (s.y.array() < 0).any()
    return False


@family.refuses(
    "ReduceFusion",
    "Hangs on an empty list of axes",
    "It means all axes",
    "List the axes, or leave the input out",
    ONLY_2_0,
)
def reduce_empty_axes(s: Site) -> object:
    return s.input(1).size == 0 and s.x.rank


@family.differs(
    "ReduceFusion",
    "In int32, ReduceSumSquare and ReduceASum are plain sums",
    "Sums the squares or the absolute values",
    "Use Abs or MulFusion, then ReduceSum",
)
def reduce_integer_mode(s: Site) -> object:
    return s["mode"] in ("ReduceSumSquare", "ReduceASum") and s.dtype == "int32"


@family.differs(
    "ReduceFusion",
    "ReduceSumSquare and ReduceASum overwrite their input, which another node reads",
    "Inputs are untouched",
    "Use Abs or Square, then ReduceSum",
    evidence=BOTH,
)
def reduce_overwrites(s: Site) -> object:
    is_shared = len(s.wiring.readers[s.tensor(0)]) > 1 or s.tensor(0) in s.wiring.outputs
    return s["mode"] in ("ReduceSumSquare", "ReduceASum") and is_shared and s.dtype == "float32"


@family.refuses(
    "ArgMaxFusion ArgMinFusion",
    "Refuses `top_k` 0, which is ArgMinFusion's default",
    "Reads it as 1",
    "Set `top_k` to 1",
    evidence=SEEN,
)
def top_k_zero(s: Site) -> object:
    return s["top_k"] == 0


@family.refuses("ArgMaxFusion ArgMinFusion", "Fails if the result is a scalar", "Runs", "Set `keep_dims`", ONLY_2_0)
def arg_scalar(s: Site) -> object:
    return s.y.rank == 0


family.note("NLLLoss", "Labels are unchecked", "An error if out of range")
