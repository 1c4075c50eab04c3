"""Measure how far one tensor is from another."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dotms._ir.dtypes import INT32, STRING, Array
from dotms._tools.diff.recording import Precision, Rounding, Sample

_TOLERANCES = {Precision.SINGLE: 1e-4, Precision.HALF: 1e-2, Precision.QUANTIZED: 0.1}
_NOISES = 3  # An operand's relative error grows so much where the terms of a sum cancel.
_LOOSEST = 0.8  # A result of zero must never agree.
_STEPS = 2.01  # Integer kernels round intermediate results, each in its own way.
_HUGE = 1e30  # Masks use such values for infinity, and as a scale they would hide every error.


class Distance(NamedTuple):
    """Relative figures are to the same statistic of the reference. A stray NaN or infinity is infinitely far."""

    max_error: float | None
    cosine: float | None
    relative_max: float
    relative_rms: float


class Verdict(NamedTuple):
    error: float
    tolerance: float
    closeness: float  # Ranks candidates: lower is closer.

    @property
    def agrees(self) -> bool:
        return self.error <= self.tolerance


def judge(got: Sample, want: Sample, ours: Rounding, theirs: Rounding, tolerance: float | None) -> Verdict:
    """For two tensors that were computed from the same values."""
    precision, has_halves = max(ours.precision, theirs.precision), ours.has_halves or theirs.has_halves
    if precision is Precision.QUANTIZED and ours.scales and ours == theirs:
        precision = Precision.HALF if has_halves else Precision.SINGLE
    if has_halves:
        got, want = _with_masks_alike(got), _with_masks_alike(want)
    plain, step, limit = distance(got, want), max(got.step, want.step), _TOLERANCES[precision]
    if precision is Precision.QUANTIZED:  # Rounded weights and clipped outliers move single elements far.
        error = (distance(got, want, step / 2) if step else plain).relative_rms
        limit = min(max(limit, _NOISES * ours.noise, _NOISES * theirs.noise), _LOOSEST)
    else:
        error = (distance(got, want, _STEPS * step) if step else plain).relative_max
    return Verdict(error, limit if tolerance is None else tolerance, plain.relative_rms)


def _with_masks_alike(sample: Sample) -> Sample:
    """In float16 a mask's stand-in for minus infinity becomes the real one, which does the same job."""
    if sample.array.dtype.kind != "f" or not (masked := sample.array < np.float32(-_HUGE)).any():
        return sample
    return replace(sample, array=np.where(masked, -np.inf, sample.array))


def magnitude(sample: Sample) -> float:
    """Its norm, which no layout changes; NaN if that says nothing about its distance from another."""
    if not sample.is_real:
        return math.nan
    with np.errstate(all="ignore"):
        norm = _norm(sample.values().astype(np.float64))
    return norm if norm < _HUGE else math.nan


def rounding_loss(coarse: Sample, fine: Sample) -> float:
    """The relative error that the first one's quantization step alone would leave in the second."""
    if not (fine.is_real and coarse.step > 2 * fine.step and 0 < (size := magnitude(fine)) < math.inf):
        return 0.0
    steps = fine.values().astype(np.float64) / coarse.step
    if np.abs(steps).max() < _TOLERANCES[Precision.SINGLE]:  # Only what float32 leaves of zero.
        return 0.0
    return _norm(steps - np.rint(steps)) * coarse.step / size


def distance(got: Sample, want: Sample, allowance: float = 0.0) -> Distance:
    """Relative figures leave out `allowance` of each difference. For exact types they are the share that differs."""
    a, b = got.values().ravel(), want.values().ravel()
    if a.dtype == INT32 and b.dtype.kind == "i" and b.itemsize > 4:  # The converter narrows "to the end" so.
        b = b.clip(-(2**31), 2**31 - 1)
    share = np.count_nonzero(a != b) / max(a.size, 1)
    if STRING in (a.dtype, b.dtype):
        return Distance(None, None, share, share)
    with np.errstate(all="ignore"):
        found = _between(a.astype(np.float64), b.astype(np.float64), allowance)
    return found if got.is_real or want.is_real else found._replace(relative_max=share, relative_rms=share)


def _between(a: Array, b: Array, allowance: float) -> Distance:
    if not (ordinary := (np.abs(a) < _HUGE) & (np.abs(b) < _HUGE)).all():
        if not np.isclose(a[~ordinary], b[~ordinary], rtol=_TOLERANCES[Precision.SINGLE], equal_nan=True).all():
            return Distance(math.inf, None, math.inf, math.inf)
        a, b = a[ordinary], b[ordinary]
    errors = np.abs(a - b)
    if not (max_error := float(errors.max(initial=0))):
        return Distance(0.0, 1.0, 0.0, 0.0)
    excess = np.maximum(errors - allowance, 0) if allowance else errors
    scale = b if b.any() else a
    norms = _norm(a) * _norm(b)
    cosine = float(np.clip((a * b).sum() / norms, -1, 1)) if norms else 0.0
    size = _norm(scale)
    return Distance(max_error, cosine, float(excess.max() / np.abs(scale).max()), size and _norm(excess) / size)


def _norm(x: Array) -> float:
    return math.sqrt(np.square(x).sum())


def arrangements(sample: Sample, shape: tuple[int, ...], *, any_layout: bool) -> Iterator[Sample]:
    """The ways to give it that shape by moving its channels, or axes of size 1. As it is comes first."""
    array = sample.array
    if array.shape == shape and not any_layout:
        yield sample
        return
    moved = [np.moveaxis(array, 1, -1), np.moveaxis(array, -1, 1)] if array.ndim > (2 if any_layout else 3) else []
    for way in (array, *moved):
        if [size for size in way.shape if size != 1] == [size for size in shape if size != 1]:
            yield replace(sample, array=way.reshape(shape))
