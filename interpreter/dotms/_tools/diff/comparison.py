"""Judge each layer on its own, by running it on the reference's values.

That keeps noise from building up, so a small fault shows even deep in a quantized network. It also exposes a wrong
match. After a true departure, the next layer agrees once it is given the reference's tensor. After a false one, it
agrees only when it is given the model's.
"""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dotms._ir.dtypes import Array
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._tools.diff.feeds import stored_as
from dotms._tools.diff.measure import Verdict, arrangements, distance, judge
from dotms._tools.diff.names import Candidates, Matcher
from dotms._tools.diff.recording import Precision, Recording, Rounding, Sample
from dotms._tools.diff.report import LayerDiff
from dotms._tools.diff.trace import Trace

_MOST_DRIFT = {Precision.SINGLE: 0.01, Precision.HALF: 0.1, Precision.QUANTIZED: 0.5}
_ALIKE = 0.5  # A relative error below which a guess is probably the right tensor.
_MOST_LISTED = 16
_NO_COUNTERPART = "no counterpart was found"
_RANDOM = ("RandomNormal", "RandomStandardNormal", "UniformReal")


class _Pair(NamedTuple):
    original: Sample
    arranged: Sample
    verdict: Verdict
    nodes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _History:
    """What has happened to a tensor since the last comparison that agreed."""

    rounding: Rounding = field(default_factory=Rounding)
    unmatched: tuple[str, ...] = ()
    suspects: frozenset[Tensor] = frozenset()
    sources: tuple[Sample, ...] = ()  # The reference's tensors that were matched last.

    def __or__(self, other: "_History") -> "_History":
        unmatched = tuple(dict.fromkeys(self.unmatched + other.unmatched))[-_MOST_LISTED:]
        sources = tuple(dict.fromkeys(self.sources + other.sources))[-_MOST_LISTED:]
        return _History(self.rounding | other.rounding, unmatched, self.suspects | other.suspects, sources)


class Comparison:
    def __init__(self, trace: Trace, reference: Recording, tolerance: float | None) -> None:
        self._trace, self._reference, self._tolerance = trace, reference, tolerance
        self._matcher = Matcher(trace.recording, reference)
        self._matched: set[Sample] = set()
        self._layers: dict[Tensor, LayerDiff] = {}
        self._histories: dict[Tensor, _History] = {}
        self._coarsest = max((n.rounding.precision for n in (*trace.recording.nodes, *reference.nodes)), default=0)
        # Both hold the reference's value where the two sides agree. Where they differ, `_kept` has the model's.
        self._mended = {tensor: sample.array for tensor, sample in trace.samples.items()}
        self._kept = dict(self._mended)
        self._doubted: dict[Tensor, _Pair] = {}  # Guesses that differ, until a later layer bears them out.
        self._drifted: dict[Tensor, float] = {}

    def layers(self) -> tuple[LayerDiff, ...]:
        for node in self._trace.nodes:
            self._compare_node(node)
        for tensor in self._doubted:
            self._unmatch(tensor, _NO_COUNTERPART)
        if all(layer.status != "departs" for layer in self._layers.values()):
            for tensor, drift in self._drifted.items():
                note = f"no layer departs by itself, but their errors build up to {drift:.0%} of this output"
                self._layers[tensor] = replace(self._layers[tensor], status="departs", note=note)
        return tuple(self._layers.values())

    def _compare_node(self, node: Node) -> None:
        history = _History(self._trace.nodes[node].rounding)
        for tensor in node.inputs:
            if not tensor.is_constant:
                history |= self._histories.get(tensor) or self._first_history(tensor)
        mended = self._trace.run_alone(node, self._mended)
        kept = self._trace.run_alone(node, self._kept) if history.suspects else mended
        for position, tensor in enumerate(node.outputs):
            if kept:
                self._kept[tensor] = self._mended[tensor] = kept[position]
            if mended:
                self._mended[tensor] = mended[position]
            self._compare_tensor(node, position, history)

    def _first_history(self, tensor: Tensor) -> _History:
        """A value that arrives through a call or a list may come from any node that has run."""
        if tensor in self._trace.inputs:
            return _History(sources=self._matcher.inputs)
        unmatched = tuple(layer.node for layer in self._layers.values() if layer.status == "unmatched")
        return _History(unmatched=unmatched)

    def _compare_tensor(self, node: Node, position: int, history: _History) -> None:
        tensor = node.outputs[position]
        ours = self._trace.samples.get(tensor)
        is_output = ours is not None and ours in self._trace.recording.outputs
        self._layers[tensor] = LayerDiff(node.name, node.op.name, tensor.name, is_output, "unmatched")
        self._histories[tensor] = history | _History(unmatched=(node.name,))
        if ours is None:
            return self._unmatch(tensor, "it has many values, or none that is an array")
        if node.op.name in _RANDOM:
            return self._unmatch(tensor, "it is random")
        output = self._matcher.output_for(ours)
        recorded = self._trace.nodes[node]
        candidates = Candidates([output]) if output else self._matcher.candidates(recorded, position, history.sources)
        if pair := self._closest(tensor, self._mended[tensor], candidates.samples, history):
            return self._weigh(tensor, pair, candidates, history)
        if output:
            note = _shapes_text(ours, output)
            layer = replace(self._layers[tensor], note=note, reference=output.name, unmatched_before=history.unmatched)
            self._layers[tensor] = replace(layer, status="departs")
            return None
        is_named = candidates.samples and not candidates.is_guess
        return self._unmatch(tensor, "its namesake has another shape or type" if is_named else _NO_COUNTERPART)

    def _weigh(self, tensor: Tensor, pair: _Pair, candidates: Candidates, history: _History) -> None:
        """Judge the layer, and let it tell whether the departures just before it are true."""
        kept = self._closest(tensor, self._kept[tensor], candidates.samples, history) if history.suspects else pair
        kept_agrees = kept is not None and kept.verdict.agrees
        if kept and kept_agrees and not pair.verdict.agrees:
            self._acquit(history.suspects)
            pair = kept
        elif pair.verdict.agrees and pair.original in history.sources and not self._layers[tensor].is_output:
            self._report(tensor, pair, history)  # It only moves a matched tensor, which bears out nothing.
            self._histories[tensor] = history
            return
        elif pair.verdict.agrees:
            for suspect in history.suspects & self._doubted.keys():
                if not kept_agrees or self._doubted[suspect].verdict.closeness < _ALIKE:
                    del self._doubted[suspect]
        self._report(tensor, pair, history)
        ours = self._trace.samples[tensor]
        self._mended[tensor] = stored_as(pair.arranged, ours.array.dtype, ours.quantization)
        self._histories[tensor] = _History(sources=(pair.original,))
        if pair.verdict.agrees:
            self._kept[tensor] = self._mended[tensor]
        elif not self._matcher.output_for(ours):
            self._histories[tensor] |= _History(suspects=history.suspects | {tensor})
            if candidates.is_guess:
                self._doubted[tensor] = pair
                self._histories[tensor] |= history | _History(unmatched=(self._layers[tensor].node,))

    def _acquit(self, suspects: frozenset[Tensor]) -> None:
        for suspect in suspects:
            self._mended[suspect] = self._kept[suspect]
            if suspect not in self._doubted:
                self._unmatch(suspect, "it differs from the reference's, in a way that later layers make up for")

    def _report(self, tensor: Tensor, pair: _Pair, history: _History) -> None:
        ours, verdict = self._trace.samples[tensor], pair.verdict
        whole = distance(ours, pair.arranged)
        self._matched.add(pair.original)
        self._layers[tensor] = layer = replace(
            self._layers[tensor],
            status="agrees" if verdict.agrees else "departs",
            note="" if verdict.agrees else _explain(ours, pair.arranged, verdict),
            reference=pair.original.name,
            reference_nodes=pair.nodes,
            unmatched_before=history.unmatched,
            max_error=whole.max_error,
            cosine=whole.cosine,
            own_error=verdict.error,
            tolerance=verdict.tolerance,
        )
        if layer.is_output and verdict.agrees and pair.original.array.shape != ours.array.shape:
            self._layers[tensor] = replace(layer, note=_shapes_text(ours, pair.original))
        if layer.is_output and whole.relative_rms > max(_MOST_DRIFT[Precision(self._coarsest)], verdict.tolerance):
            self._drifted[tensor] = whole.relative_rms

    def _closest(self, tensor: Tensor, array: Array, candidates: Sequence[Sample], history: _History) -> _Pair | None:
        is_output = self._matcher.output_for(self._trace.samples[tensor]) is not None
        any_layout = self._reference.layout == "any" and not is_output
        ours, pairs = replace(self._trace.samples[tensor], array=array), []
        for candidate in candidates:
            if candidate.is_real != ours.is_real and not is_output:
                continue
            for arranged in arrangements(candidate, array.shape, any_layout=any_layout):
                nodes = self._matcher.leading_to(candidate, self._matched.__contains__)
                theirs = functools.reduce(operator.or_, (node.rounding for node in nodes), Rounding())
                verdict = judge(ours, arranged, history.rounding, theirs, self._tolerance)
                pairs.append(_Pair(candidate, arranged, verdict, tuple(node.name for node in nodes)))
        return min(pairs, key=lambda pair: (not pair.verdict.agrees, pair.verdict.closeness), default=None)

    def _unmatch(self, tensor: Tensor, reason: str) -> None:
        layer = self._layers[tensor]
        self._layers[tensor] = LayerDiff(layer.node, layer.op, layer.tensor, layer.is_output, "unmatched", reason)


def _shapes_text(ours: Sample, theirs: Sample) -> str:
    return f"its shape is {list(ours.array.shape)}, but the reference's is {list(theirs.array.shape)}"


def _explain(ours: Sample, theirs: Sample, verdict: Verdict) -> str:
    """A likely cause, where the values show one."""
    for moved in arrangements(theirs, ours.array.shape, any_layout=True):
        if distance(ours, moved).relative_max <= min(verdict.tolerance, verdict.error / 100):
            return "it equals the reference's tensor with the channels at the other end"
    for narrow, wide in ((ours, theirs), (theirs, ours)):
        if narrow.quantization and wide.is_real and (share := _share_clipped(narrow, wide.values())) > 0.001:
            return f"{share:.1%} of the values are outside the quantized range; is the input like the calibration data?"
    return ""


def _share_clipped(quantized: Sample, values: Array) -> float:
    restored = replace(quantized, array=stored_as(Sample("", values), quantized.array.dtype, quantized.quantization))
    return float((abs(restored.values() - values) > quantized.step).sum() / max(values.size, 1))
