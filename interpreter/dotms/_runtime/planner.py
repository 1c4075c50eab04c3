"""Plan a graph segment by segment, as the shapes become known.

Three caches keep what can serve again: a version of the graph for each pattern of input shapes, a segment for each
site and signatures, and the templates of each site.
"""

import functools
import time
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from dotms._errors import LimitError
from dotms._ir.dims import named
from dotms._ir.dtypes import Array, DType
from dotms._ir.facts import Fact, TracedFact
from dotms._ir.graph import Graph
from dotms._ir.tensor import Tensor
from dotms._ir.values import VALUE_BYTES, Closure, Sizes, Value
from dotms._ir.weights import Weight
from dotms._runtime.backend import Backend, Kernel, KnowsLayouts, Loop
from dotms._runtime.cache import BoundedCache
from dotms._runtime.inputs import check_shape
from dotms._runtime.segments import (
    ArraySignature,
    Segment,
    Signature,
    Site,
    Version,
    fact_for,
    lacks_values,
    signature_of,
)
from dotms._runtime.state import PLANNING, Frame, RunState
from dotms._runtime.steps import NumpyKernel, build_steps
from dotms._runtime.templates import Templates, split_sizes

_MOST_VERSIONS = 8
_PLAN_BYTES = 2 * 2**20
_PLAN_BYTES_PER_NODE = 4096  # So that a large model does not evict the plans of one run.
_FILLED_WEIGHT = 2  # A segment from a template is cheap to make again, so fewer are kept.
_TEMPLATE_ALLOWANCE = 8  # As a multiple of that of the segments.


class Planner:
    def __init__(self, graph: Graph, backend: Backend) -> None:
        self.graph, self.backend = graph, backend
        budget = _PLAN_BYTES + _PLAN_BYTES_PER_NODE * sum(1 for _ in graph.nodes)
        self._versions = BoundedCache[Version](_MOST_VERSIONS)
        self.segments = BoundedCache[Segment](budget)
        """The first of a run is under its input shapes."""
        self._templates = BoundedCache[Templates](_TEMPLATE_ALLOWANCE * budget)

    def version(self, shapes: Sequence[Sizes]) -> Version:
        """The one that serves these input shapes."""
        for tensor, shape in zip(self.graph.inputs, shapes, strict=True):
            check_shape(tensor, shape)
        pattern = self._pattern(shapes) if self.backend.specializes else ()
        if (version := self._versions.get(pattern)) is None:
            facts = [
                Fact(tensor.dtype, tuple(size if size >= 0 else named(f"size{~size}") for size in shape))
                for tensor, shape in zip(self.graph.inputs, pattern, strict=False)
                if tensor.dtype is not None
            ]
            version = self._versions.add(pattern, Version(*self.backend.optimize(self.graph, facts)))
        return version

    def start(self, shapes: tuple[Sizes, ...], state: RunState) -> Segment:
        """Make the first segment of a run."""
        start, version = time.perf_counter(), self.version(shapes)
        signatures = [
            ArraySignature(tensor.dtype, shape)
            for tensor, shape in zip(self.graph.inputs, shapes, strict=True)
            if tensor.dtype is not None
        ]
        segment = self._make(version, version.outlines[0].entry, signatures)
        segment.direct = _direct_call(segment)
        return self._keep(shapes, segment, start, state)

    def enter(self, version: Version, closure: Closure, state: RunState) -> Segment:
        """The first segment of a call."""
        site = version.outlines[closure.subgraph].entry
        return self._find(version, (site, *map(signature_of, closure.arguments)), state)

    def resume(self, previous: Segment, frame: Frame, state: RunState) -> Segment:
        """The segment after a graph break."""
        site = previous.following
        assert site is not None
        return self._find(
            previous.version, (site, *map(signature_of, map(frame.__getitem__, site.live), site.needs)), state
        )

    def compile_loop(self, segment: Segment, closure: Closure, state: RunState) -> Loop | None:
        """For the first segment of a tail call that has come round again."""
        start, signatures = time.perf_counter(), list(map(signature_of, closure.arguments))
        segment.may_loop = False
        segment.loop = self.backend.compile_loop(segment.version.graph, closure)
        return self._keep((segment.version.outlines[closure.subgraph].entry, *signatures), segment, start, state).loop

    def _pattern(self, shapes: Sequence[Sizes]) -> tuple[Sizes, ...]:
        """Sizes that are as declared stay. Others get negative numbers: one for those that agree on the same axis."""
        numbers: dict[tuple[int, int], int] = {}
        return tuple(
            [
                tuple(
                    [
                        size
                        if len(tensor.dims) == len(shape) and size == tensor.dims[axis]
                        else numbers.setdefault((axis, size), ~len(numbers))
                        for axis, size in enumerate(shape)
                    ]
                )
                for tensor, shape in zip(self.graph.inputs, shapes, strict=True)
            ]
        )

    def _find(self, version: Version, key: tuple[Site, *tuple[Signature, ...]], state: RunState) -> Segment:
        if (segment := self.segments.get(key)) is None:
            start = time.perf_counter()
            segment = self._keep(key, self._make(version, key[0], key[1:]), start, state)
        return segment

    def _keep(self, key: tuple[Hashable, ...], segment: Segment, start: float, state: RunState) -> Segment:
        if state.recording:
            state.recording.add(PLANNING, start)
        cost = (segment.nbytes + VALUE_BYTES * len(key)) * (_FILLED_WEIGHT if segment.resolver else 1)
        return self.segments.add(key, segment, cost)

    def _make(self, version: Version, site: Site, signatures: Sequence[Signature]) -> Segment:
        plan = functools.partial(self._plan, version, site)
        if not self.backend.specializes:
            return plan(signatures)
        form, sizes = split_sizes(signatures)
        if (templates := self._templates.get((site, form))) is None:
            segment, templates = plan(signatures), Templates(sizes)
        elif filled := templates.fill(sizes):
            return filled
        else:
            segment = templates.trace(signatures, sizes, plan) or plan(signatures)
        self._templates.add((site, form), templates, templates.nbytes)
        return segment

    def _plan(self, version: Version, site: Site, signatures: Sequence[Signature]) -> Segment:
        outline = version.outlines[site.subgraph]
        subgraph, known = outline.subgraph, dict(zip(site.live, map(fact_for, signatures), strict=True))
        jobs, end = outline.infer(site.position, known)
        steps, peak_bytes = build_steps(jobs, outline.last_reads, self.backend)
        overhead = VALUE_BYTES * sum(len(job.inputs) + len(job.outputs) for job in jobs)
        segment = Segment(version, subgraph, {}, steps, None, (), None, peak_bytes, overhead)
        needed = [tensor for step in steps if isinstance(step.kernel, NumpyKernel) for tensor in step.kernel.inputs]
        if end == len(subgraph.nodes):
            needed += subgraph.outputs
        else:
            node, reads_values = subgraph.nodes[end], self.backend.specializes
            is_new_site = end > site.position or site is outline.entry
            if not (reads_values and is_new_site and lacks_values(node, outline.facts(node, known))):
                segment.pivot = node
                segment.spent = [tensor for tensor in set(node.inputs) if outline.last_reads[tensor] == end]
                needed += node.inputs
            made = (*known, *node.outputs) if segment.pivot else known
            segment.following = outline.site(end + bool(segment.pivot), made, reads_values=reads_values)
            needed += segment.following.live
        needed = list(set(needed).difference(site.live))
        _check_expansions(needed, self.backend.max_memory)
        for tensor in needed:
            if isinstance(fact := known.get(tensor), TracedFact):
                segment.traced[tensor] = fact
            elif (value := fact.value if isinstance(fact, Fact) else tensor.value) is not None:
                segment.constants[tensor] = _read_only(value)
        return segment


def _check_expansions(tensors: Sequence[Tensor], max_memory: int) -> None:
    """A plan keeps as arrays the weights that its NumPy kernels read."""
    nbytes = sum(t.data.nbytes for t in tensors if isinstance(t.data, Weight) and not t.data.is_plain)
    if nbytes > max_memory:
        raise LimitError(f"its expanded weights need {nbytes:,} bytes, and max_memory is {max_memory:,}")


def output_layouts(segment: Segment) -> list[tuple[Sizes, DType]] | None:
    """The shapes and dtypes of the graph's outputs, if this first segment is one kernel that makes them all."""
    kernel = segment.steps[0].kernel if segment.direct else None
    if kernel is None or not isinstance(kernel, KnowsLayouts):
        return None
    return [kernel.layouts[i] for i in _positions(segment.subgraph.outputs, kernel.results)]


def _direct_call(segment: Segment) -> Callable[[Sequence[Array], RunState], list[Array]] | None:
    """If the graph is one kernel of the backend's, whose results are the outputs, each once."""
    inputs, outputs = segment.subgraph.inputs, segment.subgraph.outputs
    if segment.following or len(segment.steps) != 1 or isinstance(kernel := segment.steps[0].kernel, NumpyKernel):
        return None
    if len(kernel.results) != len(outputs) or set(kernel.results) != set(outputs):
        return None
    return functools.partial(
        _call_in_order, kernel, _positions(kernel.inputs, inputs), _positions(outputs, kernel.results)
    )


def _positions(chosen: Sequence[Tensor], among: Sequence[Tensor]) -> list[int]:
    positions = {tensor: position for position, tensor in enumerate(among)}
    return [positions[tensor] for tensor in chosen]


def _call_in_order(
    kernel: Kernel, inputs: Sequence[int], outputs: Sequence[int], arrays: Sequence[Array], state: RunState
) -> list[Array]:
    results = kernel([arrays[i] for i in inputs], state)
    return [results[i] for i in outputs]  # type: ignore[misc]


def _read_only(value: Value) -> Value:
    """Marks a plan's own arrays, so that a run hands out copies of them."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    return value
