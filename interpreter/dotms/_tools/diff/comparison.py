"""Judge each layer on its own, by running it on the reference's values.

That keeps noise from building up, so a small fault shows even deep in a quantized network. It also exposes a wrong
match. After a true departure, the next layer agrees once it is given the reference's tensor. After a false one, it
agrees only when it is given the model's.
"""

import functools
import math
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dotms._ir.dtypes import Array
from dotms._ir.graph import Node
from dotms._ir.tensor import Tensor
from dotms._ops.dynamic_quant import DynamicDequantize
from dotms._tools.diff import causes
from dotms._tools.diff.feeds import stored_as
from dotms._tools.diff.measure import Verdict, arrangements, distance, judge, magnitude, rounding_loss
from dotms._tools.diff.names import Candidates, Matcher
from dotms._tools.diff.recording import Precision, RecordedNode, Recording, Rounding, Sample
from dotms._tools.diff.report import LayerDiff
from dotms._tools.diff.trace import Trace

_MOST_DRIFT = {Precision.SINGLE: 0.01, Precision.HALF: 0.1, Precision.QUANTIZED: 0.5}
_ALIKE = 0.5  # A relative error below which a guess is probably the right tensor.
_WIPED_OUT = 0.5  # A relative error from rounding alone that leaves little of a result.
_UNIT_STEP = 1 / 127  # That of a function whose range is from -1 to 1.
_TIE = 1e-6
_MOST_TRIED = 8  # Candidates whose magnitudes are clearly not the model's.
_MOST_LISTED = 16
_NO_COUNTERPART = "no counterpart was found"
_IS_RANDOM = "it is random"
_RANDOM = ("RandomNormal", "RandomStandardNormal", "UniformReal")


class _Pair(NamedTuple):
    original: Sample
    arranged: Sample
    verdict: Verdict
    nodes: Sequence[RecordedNode]
    rounding: Rounding  # Of both sides.
    has_rival: bool = False  # Another tensor is nearly as close, and rounding hides which is meant.


@dataclass(frozen=True, slots=True)
class _History:
    """What has happened to a tensor since the last comparison that agreed."""

    rounding: Rounding = field(default_factory=Rounding)
    unmatched: tuple[str, ...] = ()
    suspects: frozenset[Tensor] = frozenset()
    sources: tuple[Sample, ...] = ()  # The reference's tensors that were matched last.
    reshaped: frozenset[Tensor] = frozenset()  # The first on each path whose namesakes have other shapes.
    is_random: bool = False
    is_wiped_out: bool = False

    def __or__(self, other: "_History") -> "_History":
        unmatched = tuple(dict.fromkeys(self.unmatched + other.unmatched))[-_MOST_LISTED:]
        sources = tuple(dict.fromkeys(self.sources + other.sources))[-_MOST_LISTED:]
        return _History(
            self.rounding | other.rounding,
            unmatched,
            self.suspects | other.suspects,
            sources,
            self.reshaped | other.reshaped,
            self.is_random or other.is_random,
            self.is_wiped_out or other.is_wiped_out,
        )


class Comparison:
    def __init__(self, trace: Trace, reference: Recording, tolerance: float | None) -> None:
        self._trace, self._reference, self._tolerance = trace, reference, tolerance
        self._matcher = Matcher(trace.recording, reference)
        self._matched: set[Sample] = set()
        self._layers: dict[Tensor, LayerDiff] = {}
        self._histories: dict[Tensor, _History] = {}
        roundings = [node.rounding for node in (*trace.recording.nodes, *reference.nodes)]
        self._most_drift = _MOST_DRIFT[max((rounding.precision for rounding in roundings), default=Precision.SINGLE)]
        if any(node.op.name in _RANDOM for node in trace.nodes):
            self._most_drift = math.inf
        self._magnitude = functools.cache(magnitude)
        # Both hold the reference's value where the two sides agree. Where they differ, `_kept` has the model's.
        self._mended = {tensor: sample.array for tensor, sample in trace.samples.items()}
        for tensor, sample in trace.given.items():  # Rounding an input is no node's loss, but its overflow must show.
            if sample.array.dtype.kind == "f":
                self._mended[tensor] = np.where(np.isinf(self._mended[tensor]), self._mended[tensor], sample.array)
        self._kept = dict(self._mended)
        self._doubted: dict[Tensor, _Pair] = {}  # Guesses that differ, until a later layer bears them out.
        self._drifted: dict[Tensor, float] = {}
        self._namesakes: dict[Tensor, Sample] = {}  # Those with other shapes.
        self._changed: set[Tensor] = set()  # Of these, the ones whose shape matters.
        self._sized_by_data: set[Tensor] = set()
        self._counterparts: dict[Tensor, Sample] = {}
        self._has_clipped = False

    def layers(self) -> tuple[LayerDiff, ...]:
        for node in self._trace.nodes:
            self._compare_node(node)
        for tensor in self._doubted:
            self._unmatch(tensor, _NO_COUNTERPART)
        for tensor in self._changed:
            if (namesake := self._namesakes[tensor]) not in self._matched:
                self._report_shape(tensor, namesake)
        if all(layer.status != "departs" for layer in self._layers.values()):
            for tensor, drift in self._drifted.items():
                extent = f"{drift:.0%} of this output" if drift < math.inf else "infinity or NaN in this output"
                note = f"no layer departs by itself, but their errors build up to {extent}"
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
            if not mended or not self._sized_by_data.isdisjoint(t for t in node.inputs if self._is_unmatched(t)):
                self._sized_by_data.add(tensor)  # Earlier noise may have changed how many boxes are kept, say.
            self._compare_tensor(node, position, history)
            if self._layers[tensor].status == "departs" and tensor not in self._doubted:
                self._changed |= history.reshaped
            elif self._layers[tensor].status == "agrees" and kept and not mended:
                self._acquit(history.suspects)  # It can only use the model's values.
            if self._layers[tensor].status == "agrees":
                self._check_wiping(node, tensor, history)

    def _is_unmatched(self, tensor: Tensor) -> bool:
        return tensor in self._layers and self._layers[tensor].status == "unmatched"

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
        self._histories[tensor] = history | _History(unmatched=(node.name,), is_random=node.op.name in _RANDOM)
        if ours is None:
            return self._unmatch(tensor, "it has many values, or none that is an array")
        if node.op.name in _RANDOM:
            return self._unmatch(tensor, _IS_RANDOM)
        output = self._matcher.output_for(ours)
        recorded = self._trace.nodes[node]
        candidates = Candidates([output]) if output else self._matcher.candidates(recorded, position, history.sources)
        if pair := self._closest(tensor, self._mended[tensor], candidates.samples, history):
            if history.is_random and not pair.verdict.agrees:
                return self._take_over(tensor, pair, is_guess=candidates.is_guess)
            self._weigh(tensor, pair, candidates, history)
            if isinstance(node.op, DynamicDequantize):  # This layer has been charged with the rounding.
                self._kept[tensor] = self._mended[tensor] = stored_as(pair.arranged, ours.array.dtype, None)
            return None
        if output:
            self._layers[tensor] = replace(self._layers[tensor], unmatched_before=history.unmatched)
            return self._report_shape(tensor, output)
        if candidates.is_guess or not candidates.samples:
            return self._unmatch(tensor, _NO_COUNTERPART)
        self._unmatch(tensor, "its namesake has another shape or type")
        return self._weigh_shape(tensor, candidates.samples[-1], history)

    def _take_over(self, tensor: Tensor, pair: _Pair, *, is_guess: bool) -> None:
        """The two sides drew different numbers. Later layers can still be judged on the reference's."""
        self._unmatch(tensor, _IS_RANDOM)
        if not is_guess:
            ours = self._trace.samples[tensor]
            self._kept[tensor] = self._mended[tensor] = stored_as(pair.arranged, ours.array.dtype, ours.quantization)
            self._matched.add(pair.original)
            self._histories[tensor] = _History(sources=(pair.original,))

    def _weigh_shape(self, tensor: Tensor, namesake: Sample, history: _History) -> None:
        """The converter changes ranks, regroups elements and leaves out broadcasts on purpose.

        The last two are faults only if the next comparison fails.
        """
        ours = self._trace.samples[tensor]
        a, b = ours.array, namesake.array
        if history.reshaped or history.is_random or a.ndim != b.ndim or ours.is_real != namesake.is_real:
            return
        self._namesakes[tensor] = namesake
        self._layers[tensor] = replace(self._layers[tensor], unmatched_before=history.unmatched)
        self._histories[tensor] |= _History(reshaped=frozenset([tensor]))
        sizes = sorted((Counter(size for size in x.shape if size != 1) for x in (a, b)), key=Counter.total)
        if ours.is_real and a.size != b.size and not sizes[0] <= sizes[1] and tensor not in self._sized_by_data:
            self._changed.add(tensor)

    def _report_shape(self, tensor: Tensor, theirs: Sample) -> None:
        note = causes.other_shape(self._trace.samples[tensor], theirs)
        self._layers[tensor] = replace(self._layers[tensor], status="departs", note=note, reference=theirs.name)

    def _check_wiping(self, node: Node, tensor: Tensor, history: _History) -> None:
        """Agreeing within half a step means nothing if all values are smaller than that."""
        ours, layer = self._trace.samples[tensor], self._layers[tensor]
        if not ours.quantization:
            return
        theirs = self._counterparts[tensor]
        parts = [theirs]
        if node.op.name == "Concat" and ours.step > 2 * theirs.step:  # The other parts would hide a small one.
            parts += [replace(self._trace.samples[t], array=self._mended[t]) for t in node.inputs if t in self._mended]
        if history.is_wiped_out:
            parts = [part for part in parts if part is theirs]
        loss, part = max(((rounding_loss(ours, part), part) for part in parts), key=operator.itemgetter(0))
        if loss <= (limit := max(_WIPED_OUT, self._tolerance or 0)):
            return
        self._histories[tensor] |= _History(is_wiped_out=True)
        is_saturated = node.op.name == "Activation" and ours.step <= _UNIT_STEP  # As a sigmoid that detects nothing.
        if not (history.is_wiped_out or is_saturated):
            note = causes.wiped_out(ours, part)
            self._layers[tensor] = replace(layer, status="departs", note=note, own_error=loss, tolerance=limit)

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
                doubted = self._doubted[suspect]
                if not kept_agrees or (doubted.original.is_real and doubted.verdict.closeness < _ALIKE):
                    del self._doubted[suspect]
        self._report(tensor, pair, history)
        ours = self._trace.samples[tensor]
        self._mended[tensor] = stored_as(pair.arranged, ours.array.dtype, ours.quantization)
        self._histories[tensor] = _History(pair.rounding if pair.has_rival else Rounding(), sources=(pair.original,))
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
        self._counterparts[tensor] = pair.original
        self._layers[tensor] = layer = replace(
            self._layers[tensor],
            status="agrees" if verdict.agrees else "departs",
            note="" if verdict.agrees else self._explain(tensor, pair),
            reference=pair.original.name,
            reference_nodes=tuple(node.name for node in pair.nodes),
            unmatched_before=history.unmatched,
            max_error=whole.max_error,
            cosine=whole.cosine,
            own_error=verdict.error,
            tolerance=verdict.tolerance,
        )
        if layer.is_output and verdict.agrees and pair.original.array.shape != ours.array.shape:
            self._layers[tensor] = replace(layer, note=causes.other_shape(ours, pair.original))
        if layer.is_output:
            drift = distance(ours, pair.arranged, ours.step / 2).relative_rms
            if drift > max(self._most_drift, verdict.tolerance):
                self._drifted[tensor] = drift
        if not (self._has_clipped or pair.nodes):  # It quantizes an input, which may be unlike the calibration data.
            self._has_clipped = causes.is_clipped(ours, pair.arranged)

    def _explain(self, tensor: Tensor, pair: _Pair) -> str:
        ours, theirs = replace(self._trace.samples[tensor], array=self._mended[tensor]), pair.arranged
        fused = [sample for node in pair.nodes[:-1] for sample in node.outputs if sample]
        note = causes.other_layout(ours, theirs, pair.verdict)
        if not note and pair.rounding.has_halves:
            note = causes.beyond_float16(ours, theirs)
        return note or causes.clipping(ours, theirs, fused, follows_clipping=self._has_clipped)

    def _closest(self, tensor: Tensor, array: Array, candidates: Sequence[Sample], history: _History) -> _Pair | None:
        is_output = self._matcher.output_for(self._trace.samples[tensor]) is not None
        any_layout = self._reference.layout == "any" and not is_output
        ours, pairs = replace(self._trace.samples[tensor], array=array), list[tuple[int, _Pair]]()
        alike = [c for c in candidates if c.array.size == array.size and (c.is_real == ours.is_real or is_output)]
        size, best = magnitude(ours) if len(alike) > 1 else math.nan, math.inf
        gaps = [_gap(size, self._magnitude(candidate)) for candidate in alike] if len(alike) > 1 else [0.0] * len(alike)
        for gap, rank in sorted(zip(gaps, range(len(alike)), strict=True)):
            if gap > 2 * best + _TIE or (gap > _MOST_DRIFT[Precision.SINGLE] and len(pairs) >= _MOST_TRIED):
                break
            for arranged in arrangements(alike[rank], array.shape, any_layout=any_layout):
                nodes = self._matcher.leading_to(alike[rank], self._matched.__contains__)
                theirs = functools.reduce(operator.or_, (node.rounding for node in nodes), Rounding())
                verdict = judge(ours, arranged, history.rounding, theirs, self._tolerance)
                pairs.append((rank, _Pair(alike[rank], arranged, verdict, nodes, history.rounding | theirs)))
                best = min(best, verdict.closeness) if verdict.agrees else best
                if verdict.agrees and verdict.closeness < _TIE:
                    break
        pairs.sort(key=lambda ranked: (not ranked[1].verdict.agrees, ranked[1].verdict.closeness, ranked[0]))
        if not pairs:
            return None
        (_, chosen), *others = pairs
        has_rival = any(_TIE < other.verdict.closeness - chosen.verdict.closeness < best for _, other in others)
        return chosen._replace(has_rival=has_rival and chosen.verdict.agrees)

    def _unmatch(self, tensor: Tensor, reason: str) -> None:
        layer = self._layers[tensor]
        self._layers[tensor] = LayerDiff(layer.node, layer.op, layer.tensor, layer.is_output, "unmatched", reason)


def _gap(ours: float, theirs: float) -> float:
    """The least relative distance that tensors of these magnitudes can have."""
    gap = abs(ours - theirs) / (theirs or ours or 1)
    return 0.0 if math.isnan(gap) else gap
