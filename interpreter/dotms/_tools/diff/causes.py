"""Word the likely cause of a departure, where the values show one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dotms._ir.dtypes import FLOAT16, Array
from dotms._tools.diff.feeds import stored_as
from dotms._tools.diff.measure import Verdict, arrangements, distance
from dotms._tools.diff.recording import Sample

_FEW = 0.001  # Calibration leaves out so many outliers on purpose.
_LARGEST_HALF, _SMALLEST_NORMAL_HALF = float(np.finfo(FLOAT16).max), float(np.finfo(FLOAT16).tiny)


def other_shape(ours: Sample, theirs: Sample) -> str:
    return f"its shape is {list(ours.array.shape)}, but the reference's is {list(theirs.array.shape)}"


def other_layout(ours: Sample, theirs: Sample, verdict: Verdict) -> str:
    for moved in arrangements(theirs, ours.array.shape, any_layout=True):
        if distance(ours, moved).relative_max <= min(verdict.tolerance, verdict.error / 100):
            return "it equals the reference's tensor with the channels at the other end"
    return ""


def beyond_float16(ours: Sample, theirs: Sample) -> str:
    """For a layer that computes in float16 on either side."""
    if not (ours.is_real and theirs.is_real):
        return ""
    for half, wide, subject in ((ours, theirs, "it"), (theirs, ours, "the reference")):
        values = wide.values()
        if (lost := np.isfinite(values) & ~np.isfinite(half.values())).any():
            if (peak := float(np.abs(values[lost]).max())) > _LARGEST_HALF:
                return f"{subject} overflows float16: its values reach {peak:.3g}, and the limit is 65504"
            return f"{subject} overflows float16: a weight, an input or an inner value is beyond 65504"
    if 0 < (peak := float(np.abs(theirs.values()).max(initial=0))) < _SMALLEST_NORMAL_HALF:
        return f"it underflows float16: its values reach only {peak:.3g}"
    return ""


def wiped_out(coarse: Sample, fine: Sample) -> str:
    step = f"one step is {coarse.step:.3g}"
    return f"quantization wipes out values from {_span(fine.values())}: {step}, in a range from {_span(_ends(coarse))}"


def clipping(ours: Sample, theirs: Sample, fused: Sequence[Sample], *, follows_clipping: bool) -> str:
    """`fused` are the reference's tensors that lie inside the model's node."""
    if is_clipped(theirs, ours):
        return f"{_share_clipped(theirs, ours.values()):.1%} of the values are outside the reference's quantized range"
    if not is_clipped(ours, theirs):
        return ""
    outside = f"{_share_clipped(ours, theirs.values()):.1%} of the values are outside the quantized range"
    spans = f"it is {_span(_ends(ours))}, and the values go from {_span(theirs.values())}"
    if fused and not follows_clipping:
        inner = next((sample for sample in reversed(fused) if _has_range_of(ours, sample)), None)
        if inner:
            return f"its output range is wrong, and suits {inner.name!r} inside this fused node: {outside}; {spans}"
    if theirs.quantization:
        return f"its output range is wrong: {outside}; it is {_span(_ends(ours))}, not {_span(_ends(theirs))}"
    if fused and not follows_clipping:
        return f"the output range of this fused node is wrong for these values: {outside}; {spans}"
    return f"{outside}; is the input like the calibration data?"


def is_clipped(narrow: Sample, wide: Sample) -> bool:
    return bool(narrow.quantization) and wide.is_real and _share_clipped(narrow, wide.values()) > _FEW


def _has_range_of(quantized: Sample, other: Sample) -> bool:
    """The other's values fit its range, and fill much of it."""
    if other.quantization or not other.is_real or not other.array.size:
        return other.quantization == quantized.quantization
    return not is_clipped(quantized, other) and bool(np.ptp(other.values()) > np.ptp(_ends(quantized)) / 3)


def _ends(quantized: Sample) -> Array:
    limits = np.iinfo(quantized.array.dtype)
    return replace(quantized, array=np.array([limits.min, limits.max], quantized.array.dtype)).values()


def _span(values: Array) -> str:
    return f"{values.min():.3g} to {values.max():.3g}"


def _share_clipped(quantized: Sample, values: Array) -> float:
    restored = replace(quantized, array=stored_as(Sample("", values), quantized.array.dtype, quantized.quantization))
    return float((abs(restored.values() - values) > quantized.step).sum() / max(values.size, 1))
