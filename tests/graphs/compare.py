"""Run a case on both backends, and say what is wrong.

A difference is excused only if noise of the size of rounding, added after every node that rounds, moves the
reference about as much.
"""

import functools
import os
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np

import dotms
from graphs.codes import F32, I8
from graphs.graph import MAX_MEMORY, reference

_TIMEOUT = 60  # Seconds, so that a loop which never ends is a fault.

# Noise after these would only hide faults: after a Where that fills with -1e9, it would drown the scores.
_NOT_ROUNDING = {
    *("Where", "Concat", "Stack", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "BroadcastTo", "TileFusion"),
    *("StridedSlice", "Gather", "GatherD", "GatherNd", "TopKFusion", "ArgMaxFusion", "ArgMinFusion", "OneHot"),
    *("Cast", "Floor", "Ceil", "Round"),
}


@dataclass(frozen=True)
class Fault:
    kind: str  # The minimiser keeps it the same.
    detail: str

    def __str__(self):
        return f"{self.kind}: {self.detail}"


def outcome(net, run):
    try:
        return list(net.run(list(run.values())))
    except dotms.Error as error:
        return error


def first_fault(case, tally):
    """Or None. All the runs go through one Interpreter for each setting, so that each meets what the others left."""
    model = case.model()
    plain = reference(model, case.precision)
    wanted = [outcome(plain, run) for run in case.runs]
    for threads, isa in case.settings:
        with mock.patch.dict(os.environ, DOTMS_ISA=isa):
            net = dotms.Interpreter(
                model,
                backend="native",
                threads=threads,
                max_memory=4 * MAX_MEMORY,
                timeout=_TIMEOUT,
                precision=case.precision,
            )
        for number, (run, want) in enumerate(zip(case.runs, wanted, strict=True)):
            if isinstance(want, dotms.LimitError):
                continue
            try:
                fault = _Comparison(case, run, want, tally).fault(net, plain, with_poison=number % 5 == 0)
            except Exception as error:  # Only dotms.Error is promised.
                fault = Fault("exception", repr(error))
            if fault:
                where = f"in run {number} with {threads} thread(s) and DOTMS_ISA={isa}"
                return replace(fault, detail=f"{fault.detail}, {where}")
    return None


class _Comparison:
    """Of one run."""

    def __init__(self, case, run, want, tally):
        self.case, self.run, self.want, self.tally = case, run, want, tally
        self.noisy = functools.cache(lambda seed, sign: case.evaluate(run, _noise(seed, sign, case.precision)))

    def fault(self, net, plain, with_poison):
        copies = {t: x.copy() for t, x in self.run.items()}
        got = outcome(net, copies)
        if not all(np.array_equal(x, copies[t], equal_nan=True) for t, x in self.run.items()):
            return Fault("input", "it was changed")
        if isinstance(self.want, Exception):
            self.tally["both refuse" if isinstance(got, Exception) else "only NumPy refuses"] += 1
            return None
        self.tally["runs compared"] += 1
        return self.difference(got) or (self.leak(net, plain) if with_poison else None)

    def difference(self, got, masks=None):
        """`masks` say which elements to compare."""
        if isinstance(got, Exception):
            return Fault("refusal", str(got))
        for i, (tensor, a, b) in enumerate(zip(self.case.outputs, got, self.want, strict=True)):
            if (a.dtype, a.shape) != (b.dtype, b.shape):
                return Fault("shape", f"output {i} is {a.dtype}{a.shape}, not {b.dtype}{b.shape}")
            if self.case.precision == "float16" and a.dtype == F32 and _gap(a, _rounded(a)).any():
                return Fault("rounding", f"output {i} has values that float16 lacks")
            mask = np.isfinite(b) & (True if masks is None else masks[i])
            if not mask.any():
                continue
            error, size = _gap(a, b)[mask].max(), np.abs(b[mask], dtype=np.float64).max()
            excess = error - (1e-4 * size + 1e-6 if b.dtype == F32 else 0)
            if excess <= 0:
                continue
            if np.isinf(error) and masks is None and _overflows(self.case.evaluate(self.run), self.case.precision):
                self.tally["excused by NaN or infinity inside"] += 1
            elif any(excess <= explained for explained in self.explained(tensor, b, mask)):
                self.tally["excused by rounding"] += 1
            else:
                explained = max(self.explained(tensor, b, mask))
                return Fault("value", f"output {i} of size {size:.3g} is off by {error:.3g} (noise: {explained:.3g})")
        return None

    def explained(self, tensor, want, mask):
        """The errors that draws of noise explain. Each is also negated: a value at a threshold crosses it one way."""
        for sign in (1, -1):
            for seed in range(4):
                values = self.noisy(seed, sign)
                yield (3 if any(t.quant for t in values) else 20) * _gap(values[tensor], want)[mask].max()

    def leak(self, net, plain):
        """Whether NaN, infinity or a huge number in the first sample of a batch reaches other samples."""
        x, array = next(iter(self.run.items()), (None, None))
        if not x or x.dtype != F32 or x.is_exact or not array.ndim or len(array) < 2 or not array.size:
            return None
        untouched = [True] * len(self.want)
        for value in (np.nan, np.inf, 1e30):
            spoilt = self.run | {x: np.concatenate([F32.type(value) * np.sign(array[:1] + F32.type(1e-3)), array[1:]])}
            same = [mask & (a == b) for mask, a, b in zip(untouched, outcome(plain, spoilt), self.want, strict=True)]
            untouched = same if np.isnan(value) else untouched
            masks = [_other_samples(mask, len(array)) for mask in same]
            self.tally["poisoned runs compared"] += any(mask.any() for mask in masks)
            if fault := self.difference(outcome(net, spoilt), masks):
                return Fault("leak", f"{value} in sample 0 reaches another ({fault})")
        return None


def _other_samples(mask, batch):
    """Within a sample, NaN may spread further than on NumPy. So only other, wholly untouched samples count."""
    result = np.zeros(np.shape(mask), bool)
    if result.ndim and len(result) == batch and result.size and not mask[0].all():
        result[1:] = mask[1:].all()
    return result


def _gap(a, b):
    """Elementwise. Equal infinities and NaNs are 0 apart, and others infinitely far."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))


def _rounded(x):
    return x.astype(np.float16).astype(F32)


def _overflows(values, precision):
    return any(not np.isfinite(x.astype(precision)).all() for x in values.values() if x.dtype == F32)


def _noise(seed, sign, precision):
    """In float16, a sum in another order may round the other way."""
    rng, level = np.random.default_rng(seed), 1e-6 if precision == "float32" else 2e-4

    def disturbed(y, tensor, op):
        """As another order of sums, or another rounding of halves, might have left it."""
        if y.dtype == I8 and tensor.quant and op:
            steps = sign * rng.choice([-1, 0, 1], y.shape, p=[0.15, 0.7, 0.15])
            return np.asarray(np.clip(y + steps, -128, 127), I8)
        if y.dtype != F32 or not y.size or tensor.is_exact or op in _NOT_ROUNDING:
            return y
        sizes = np.abs(np.nan_to_num(y, posinf=0, neginf=0), dtype=np.float64)
        return np.asarray(y + sign * level * (sizes + np.median(sizes)) * rng.standard_normal(y.shape), F32)

    return disturbed
