"""Find the reference's tensors that each of the model's may stand for.

The converter names a tensor after the source node that makes it. A fused node keeps the name of one of its parts, so
it may equal any tensor up to the next node that has a counterpart. A node with a name that the converter made up may
equal any of those that follow the counterparts of its inputs.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from dotms._tools.diff.recording import RecordedNode, Recording, Sample

_MOST_FUSED = 48  # Reference tensors that are considered for one of the model's.
_NUMBERED = re.compile(r"[A-Z0-9_]+-\d+")  # As the converter names a TensorFlow Lite node: by its position.
_CALLS = ("WHILE", "IF")  # The nodes in these are numbered from 0 again.


class Candidates(NamedTuple):
    samples: Sequence[Sample]
    is_guess: bool = False


class Matcher:
    def __init__(self, ours: Recording, theirs: Recording) -> None:
        self._named: dict[str, list[RecordedNode]] = defaultdict(list)
        self._tensors: dict[str, list[Sample]] = defaultdict(list)
        self._readers: dict[Sample, list[RecordedNode]] = defaultdict(list)
        self._writers: dict[Sample, RecordedNode] = {}
        for node in theirs.nodes:
            self._named[node.name].append(node)
            for sample in node.inputs:
                self._readers[sample].append(node)
            for sample in filter(None, node.outputs):
                self._tensors[sample.name].append(sample)
                self._writers[sample] = node
        self._order = {node: position for position, node in enumerate(theirs.nodes)}
        self.inputs = tuple(sample for sample in self._readers if sample not in self._writers)
        self._counts = Counter(node.name for node in ours.nodes)
        for name in ("", *_chance_names(ours, theirs)):
            self._named.pop(name, None)
            self._tensors.pop(name, None)
        self._outputs = _pair_outputs(ours.outputs, theirs.outputs)
        anchors = (s for node in ours.nodes for i in range(len(node.outputs)) for s in self._anchors(node, i))
        # An output's name says little about its node: often that is a Transpose that the converter appended.
        inner = set(anchors).difference(theirs.outputs)
        namesakes = {other for name in self._counts for other in self._named.get(name, ())}
        self._claimed = {self._writers[sample] for sample in inner} | namesakes

    def output_for(self, sample: Sample) -> Sample | None:
        return self._outputs.get(sample)

    def candidates(self, node: RecordedNode, position: int, sources: Sequence[Sample]) -> Candidates:
        """`sources` are the counterparts of the nearest matched tensors before it."""
        if (anchors := self._anchors(node, position)) or node.name in self._named:
            is_sure = len(anchors) == 1 and (
                self._counts[node.name] == 1 or anchors[0] in self._same_name(node, position)
            )
            return Candidates(self._with_fused(anchors), is_guess=bool(anchors) and not is_sure)
        return Candidates(self._with_fused(sources), is_guess=True)

    def leading_to(self, sample: Sample, is_matched: Callable[[Sample], bool]) -> list[RecordedNode]:
        """The nodes from the nearest matched tensors to this one, which comes last."""
        nodes = [self._writers[sample]] if sample in self._writers else []
        for node in nodes:
            for source in node.inputs:
                writer = self._writers.get(source)
                if writer and not is_matched(source) and writer not in nodes and len(nodes) < _MOST_FUSED:
                    nodes.append(writer)
        return sorted(nodes, key=self._order.__getitem__)

    def _anchors(self, node: RecordedNode, position: int) -> list[Sample]:
        if (ours := node.outputs[position]) is None:
            return []
        namesakes = self._named.get(node.name, [])
        by_node = [sample for other in namesakes for sample in other.outputs[position : position + 1] if sample]
        found = dict.fromkeys([*by_node, *self._same_name(node, position)])
        return (list(found) or self._tensors.get(ours.name) or self._tensors.get(node.name, []))[:_MOST_FUSED]

    def _same_name(self, node: RecordedNode, position: int) -> list[Sample]:
        """The reference's tensors with the name of this output, if that is not merely its node's."""
        ours = node.outputs[position]
        return self._tensors.get(ours.name, []) if ours and ours.name != node.name else []

    def _with_fused(self, anchors: Iterable[Sample]) -> list[Sample]:
        """The latest come first, to win a tie."""
        samples = list(anchors)
        seen = set(samples)
        for sample in samples:
            for reader in self._readers.get(sample, ()):
                if len(samples) >= _MOST_FUSED:
                    return samples[::-1]
                for made in () if reader in self._claimed else reader.outputs:
                    if made and made not in seen:
                        seen.add(made)
                        samples.append(made)
        return samples[::-1]


def _chance_names(ours: Recording, theirs: Recording) -> set[str]:
    """If one number stands for two operators, the two exports count differently, and no numbered name is of use."""
    mine, other = (
        {node.name for node in side.nodes if any(node.outputs) and _NUMBERED.fullmatch(node.name)}
        for side in (ours, theirs)
    )
    numbers = {name.rpartition("-")[2] for name in mine - other}
    parts = (name.rpartition("-") for name in other - mine)
    return other if any(number in numbers and op not in _CALLS for op, _, number in parts) else set()


def _pair_outputs(ours: Sequence[Sample | None], theirs: Sequence[Sample | None]) -> dict[Sample, Sample]:
    """By name, or by position if no name is shared."""
    names = [sample.name if sample else "" for sample in theirs]
    named = {s: theirs[names.index(s.name)] for s in ours if s and s.name and names.count(s.name) == 1}
    pairs = named.items() if named or len(ours) != len(theirs) else zip(ours, theirs, strict=True)
    return {mine: other for mine, other in pairs if mine and other}
