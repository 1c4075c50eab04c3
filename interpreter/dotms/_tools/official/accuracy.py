"""The official benchmark program's rules for comparing outputs."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dotms._errors import InputError
from dotms._ir.dtypes import FLOAT64, STRING, Array
from dotms._runtime.outputs import Outputs

_COMPARABLE = ("float32", "float16", "int8", "uint8", "int16", "int32", "bool")
_NEARLY_ZERO = 1.1920929e-7


@dataclass(frozen=True, slots=True, eq=False)
class OutputAccuracy:
    """How one output compares with its expected values.

    `bias` is in percent. It and `cosine` are None for strings, and where the values could not be compared.
    """

    name: str
    values: Array
    bias: float | None = None
    cosine: float | None = None
    failure: str | None = None


@dataclass(frozen=True, slots=True)
class Accuracy:
    """How a model's outputs compare with those in a .out file.

    `bias` and `cosine` are means over the outputs, or None if one of them failed. `failure` is None on a pass.
    """

    outputs: tuple[OutputAccuracy, ...]
    bias: float | None
    cosine: float | None
    failure: str | None


def judge(outputs: Outputs, expected: Mapping[str, Array], most_bias: float, least_cosine: float | None) -> Accuracy:
    if set(expected) != set(outputs.names):
        raise InputError(f"it has the outputs {sorted(expected)}, but the model has {sorted(outputs.names)}")
    compared = tuple(_compare(name, got, expected[name]) for name, got in outputs.items())
    if failures := [f"output {output.name!r} {output.failure}" for output in compared if output.failure]:
        return Accuracy(compared, None, None, "; ".join(failures))
    bias = statistics.fmean([output.bias for output in compared if output.bias is not None] or [0])
    cosine = statistics.fmean([output.cosine for output in compared if output.cosine is not None] or [1])
    failure = None
    if bias > most_bias:
        failure = f"the mean bias, {bias:g}%, is above the threshold of {most_bias:g}%"
    elif least_cosine is not None and cosine < least_cosine:
        failure = f"the mean cosine similarity, {cosine:.9g}, is below the threshold of {least_cosine:.9g}"
    return Accuracy(compared, bias, cosine, failure)


def _compare(name: str, got: Array, want: Array) -> OutputAccuracy:
    if failure := _failure(got, want):
        return OutputAccuracy(name, got, failure=failure)
    if got.dtype == STRING:
        return OutputAccuracy(name, got)
    pair = got.astype(FLOAT64).ravel(), want.astype(FLOAT64).ravel()
    return OutputAccuracy(name, got, 100 * _bias(*pair), _cosine(*pair))


def _failure(got: Array, want: Array) -> str | None:
    if _without_trailing_ones(got.shape) != _without_trailing_ones(want.shape):
        return f"has the shape {list(got.shape)}, but {list(want.shape)} was expected"
    if want.dtype == STRING:
        differing = np.flatnonzero(got.ravel() != want.ravel())[:1]
        return f"has {got.flat[differing][0]!r} for {want.flat[differing][0]!r}" if differing.size else None
    if got.dtype.name not in _COMPARABLE:
        return f"is {got.dtype}, and the accuracy rule takes only {', '.join(_COMPARABLE)}"
    return None if np.isfinite(got).all() else "has NaN or infinity"


def _without_trailing_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    while shape[-1:] == (1,):
        shape = shape[:-1]
    return shape


def _bias(got: Array, want: Array) -> float:
    """The mean relative error of only those elements that differ. Near zero, the error is absolute."""
    error, size = np.abs(got - want), np.abs(want)
    is_zero = size < _NEARLY_ZERO
    scored = (error > 1e-8 + 1e-5 * size) & (~is_zero | (error > 1e-5))
    scores = (error / np.where(is_zero, 1, size))[scored]
    return float(scores.mean()) if scores.size else 0.0


def _cosine(got: Array, want: Array) -> float:
    if not (got.any() and want.any()):
        return 1.0
    return float(np.clip(got @ want / np.sqrt((got @ got) * (want @ want)), -1, 1))
