"""Measure how far the outputs of two models agree, over many inputs."""

import bisect
import math
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dotms._errors import Error, InputError, InvalidModelError
from dotms._interpreter import Interpreter, runner_of
from dotms._ir.dtypes import Array
from dotms._model import Model
from dotms._read.file import ModelSource
from dotms._runtime.inputs import Inputs, in_order
from dotms._system import plain_reason
from dotms._tools.diff.api import open_reference
from dotms._tools.diff.feeds import feeds
from dotms._tools.diff.measure import arrangements, distance
from dotms._tools.diff.recording import Sample
from dotms._tools.diff.trace import output_samples
from dotms._tools.observing import input_arrays

_PERCENTILES = (50, 90, 99, 100)
_WORST_CASES = 10


@dataclass(frozen=True, slots=True)
class OutputAgreement:
    """One output, over all the cases."""

    name: str
    same_top_class: float | None
    """The share of samples with the same highest score. None unless the output is shaped like class scores."""
    error_percentiles: dict[int, float]
    """At 50, 90, 99 and 100. A case's error is the root mean square of the differences over that of the reference; for
    plain integers, the share that differs. It is infinite for another shape, or a stray NaN or infinity."""
    max_error: float | None
    """The largest absolute difference of one element. None for strings."""


@dataclass(frozen=True, slots=True)
class CaseAgreement:
    """One case, by the output with the largest error."""

    name: str
    output: str
    error: float
    note: str
    """Says that a top class or a shape differs. Otherwise empty."""


@dataclass(frozen=True, slots=True)
class Agreement:
    """The result of `dotms.agreement`."""

    compared: int
    outputs: tuple[OutputAgreement, ...]
    worst: tuple[CaseAgreement, ...]
    """The ten cases with the largest errors, largest first, leaving out those with none."""
    failed: tuple[tuple[str, str], ...]
    """The cases that could not be read or run, each with the reason."""
    notes: tuple[str, ...]


def agreement(
    model: Interpreter | Model | ModelSource,
    reference: Interpreter | Model | ModelSource,
    cases: Mapping[str, Inputs | Callable[[], Inputs]] | Iterable[tuple[str, Inputs | Callable[[], Inputs]]],
    *,
    quantize: bool = False,
) -> Agreement:
    """Compare a model's outputs with those of another, or of its .onnx or .tflite source, over named inputs.

    A case's inputs are as the model takes them, or a function that reads them. A case that fails is listed, and the
    rest go on. Quantized outputs are compared as real values. `quantize` takes floats for quantized inputs.
    """
    if not isinstance(cases, Iterable):
        raise InputError(f"cases must be a mapping or pairs of a name and inputs, not {type(cases).__name__}")
    pair = _Pair(model if isinstance(model, Interpreter) else Interpreter(model), reference, quantize)
    tallies: dict[int, _Tally] = {}
    worst: list[CaseAgreement] = []
    compared, failed = 0, []
    for case in cases.items() if isinstance(cases, Mapping) else cases:
        if not (isinstance(case, tuple | list) and len(case) == 2 and isinstance(case[0], str)):
            raise InputError("each case must be a pair of a name and inputs")
        name, inputs = case
        try:
            gaps = pair.compare(inputs() if callable(inputs) else inputs)
        except (Error, OSError, MemoryError) as error:
            failed.append((name, plain_reason(error) if isinstance(error, OSError) else str(error) or "out of memory"))
            continue
        compared += 1
        for position, gap in gaps.items():
            tallies.setdefault(position, _Tally(gap.output)).add(gap)
        if (largest := max(gaps.values(), key=lambda gap: gap.error)).error:
            note = largest.note or next((f"{gap.output}: {gap.note}" for gap in gaps.values() if gap.note), "")
            bisect.insort(worst, CaseAgreement(name, largest.output, largest.error, note), key=lambda c: -c.error)
            del worst[_WORST_CASES:]
    outputs = tuple(tallies[position].result() for position in sorted(tallies))
    return Agreement(compared, outputs, tuple(worst), tuple(failed), tuple(pair.notes))


class _Gap(NamedTuple):
    """One output in one case."""

    output: str
    error: float
    max_error: float | None
    same_classes: Array | None  # A bool for each sample.
    note: str = ""


@dataclass(slots=True)
class _Tally:
    name: str
    errors: "array[float]" = field(default_factory=lambda: array("d"))
    max_error: float | None = None
    samples: int = 0
    same: int = 0
    has_classes: bool = True

    def add(self, gap: _Gap) -> None:
        self.errors.append(gap.error)
        if gap.max_error is not None:
            self.max_error = max(self.max_error or 0.0, gap.max_error)
        if gap.same_classes is None:
            self.has_classes = False
        else:
            self.samples += gap.same_classes.size
            self.same += int(gap.same_classes.sum())

    def result(self) -> OutputAgreement:
        spread = np.percentile(self.errors, _PERCENTILES, method="inverted_cdf")  # Interpolating infinity gives NaN.
        share = self.same / self.samples if self.has_classes and self.samples else None
        return OutputAgreement(self.name, share, dict(zip(_PERCENTILES, spread.tolist(), strict=True)), self.max_error)


class _Pair:
    def __init__(self, interpreter: Interpreter, reference: Interpreter | Model | ModelSource, quantize: bool) -> None:
        self._interpreter, self._quantize = interpreter, quantize
        self._source = open_reference(reference, interpreter, outputs_only=True)
        self._inputs = interpreter.model.inputs
        self._layout: list[str] | None = None  # The notes of the feed that proved right, where there were two.
        self.notes: dict[str, None] = {}

    def compare(self, inputs: Inputs) -> dict[int, _Gap]:
        """By the position of the model's output."""
        arrays = input_arrays(self._interpreter, inputs, quantize=self._quantize)
        ours = output_samples(self._interpreter, arrays)
        given, source = self._given(inputs, arrays), self._source
        ways = list(feeds(given, source.inputs, channels_first=source.channels_first, channels_last=given))
        results, failures = [], []
        for feed in [feed for feed in ways if feed.notes == self._layout] or ways:
            try:
                gaps = self._gaps(ours, source.run(feed.arrays).outputs)
            except InvalidModelError as error:  # Open sizes let an image in the wrong layout get this far.
                failures.append(error)
            else:
                results.append((sum(gap.error for gap in gaps.values()), feed.notes, gaps))
        if not results:
            raise failures[0]
        (least, notes, gaps), *others = sorted(results, key=lambda result: result[0])
        if others and others[0][0] <= 2 * least:  # This case cannot tell, as when its image is blank.
            return gaps
        self._layout = notes if len(ways) > 1 else self._layout
        self.notes.update(dict.fromkeys(notes))
        return gaps

    def _given(self, inputs: Inputs, arrays: Sequence[Array]) -> list[Sample]:
        """The reference gets floats as they were given, since quantizing the input is part of what the model loses."""
        samples = []
        originals = map(np.asarray, in_order(inputs, runner_of(self._interpreter).graph.inputs))
        for info, original, taken in zip(self._inputs, originals, arrays, strict=True):
            if taken.dtype.kind not in "iu":
                samples.append(Sample(info.name, taken))
            elif original.dtype.kind == "f":
                samples.append(Sample(info.name, original))
            else:
                samples.append(Sample(info.name, taken, info.quantization))
        return samples

    def _gaps(self, ours: Sequence[Sample | None], theirs: Sequence[Sample | None]) -> dict[int, _Gap]:
        by_name = {sample.name: sample for sample in theirs if sample}
        names = {sample.name for sample in ours if sample}
        if len(ours) != len(theirs) or (len(names) == len(ours) and names == by_name.keys()):
            theirs = [sample and by_name.get(sample.name) for sample in ours]
        gaps = {}
        for position, (got, want) in enumerate(zip(ours, theirs, strict=True)):
            if got and want:
                gaps[position] = _gap(got, want)
            else:
                name = runner_of(self._interpreter).graph.outputs[position].name
                self.notes[f"Output {name!r} could not be compared."] = None
        if not gaps:
            raise InputError("no output of the model has a counterpart in the reference")
        return gaps


def _gap(got: Sample, want: Sample) -> _Gap:
    scores, same, note = _class_scores(got), None, ""
    ways = [(distance(got, way), way) for way in arrangements(want, got.array.shape, any_layout=False)]
    if not ways:
        note = f"shape {list(got.array.shape)}, not {list(want.array.shape)}"
        return _Gap(got.name, math.inf, math.inf, None, note)
    found, want = min(ways, key=lambda way: way[0].relative_rms)
    if scores is not None and (wanted := _class_scores(want)) is not None:
        top, wanted_top = scores.argmax(1), wanted.argmax(1)
        same = (top == wanted_top) & (np.isnan(scores).any(1) == np.isnan(wanted).any(1))
        if len(others := np.flatnonzero(top != wanted_top)):
            note = f"top class {top[others[0]]}, not {wanted_top[others[0]]}"
    return _Gap(got.name, found.relative_rms, found.max_error, same, note)


def _class_scores(sample: Sample) -> Array | None:
    """A row for each sample, if the tensor is real and has one long axis beside the batch."""
    shape = sample.array.shape
    sizes = [size for size in shape[1:] or shape if size != 1]
    return sample.values().reshape(-1, sizes[0]) if sample.is_real and len(sizes) == 1 and sizes[0] else None
