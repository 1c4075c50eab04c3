"""Make a segment for new sizes without planning it.

From the second set of sizes that a site meets, its segment is planned with traced sizes. The result is a template,
which serves all sizes that would have taken inference and the backend the same way.
"""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from dotms._ir.facts import AnyFact, Fact
from dotms._ir.tracing import Trace, TraceTooLong
from dotms._runtime.segments import ArraySignature, Segment, Signature
from dotms._runtime.state import Job
from dotms._runtime.steps import Step

_MOST_TEMPLATES = 16
_FREE_TRACES = 6  # A trace costs about two plans, so any more must be earned by replays.
_SLOT_BYTES = 128


def split_sizes(signatures: Sequence[Signature]) -> tuple[Hashable, list[int]]:
    """What a template cannot follow, and the sizes that it can."""
    form: list[Hashable] = []
    sizes: list[int] = []
    for signature in signatures:
        if type(signature) is not ArraySignature or type(elements := signature.elements) is bytes:
            form.append(signature)
        elif elements is None:
            form.append((signature.dtype, len(signature.shape)))
            sizes += signature.shape
        else:
            form.append((signature.dtype, signature.shape))
            sizes += elements
    return tuple(form), sizes


def _with_sizes(signature: Signature, sizes: Iterator[int]) -> Signature:
    if type(signature) is not ArraySignature or type(signature.elements) is bytes:
        return signature
    if signature.elements is None:
        return signature._replace(shape=tuple(itertools.islice(sizes, len(signature.shape))))
    return signature._replace(elements=tuple(itertools.islice(sizes, len(signature.elements))))


class _Template:
    def __init__(self, trace: Trace, variables: Sequence[int], sizes: Sequence[int], segment: Segment) -> None:
        """`sizes` are those of the site, of which the trace follows the ones at `variables`."""
        self._trace, self._variables, self._segment = trace, variables, segment
        self._size_slots = list(map(trace.slot_of, sizes))
        self._kernels = [(step.kernel.template(trace), step.dying) for step in segment.steps]
        self._peak_slot = trace.slot_of(segment.peak_bytes)
        self._traced = [(t, fact, list(map(trace.slot_of, fact.dims()))) for t, fact in segment.traced.items()]
        self.nbytes = _SLOT_BYTES * len(trace) + 2 * segment.nbytes

    def fill(self, sizes: list[int]) -> Segment | None:
        variables = [sizes[position] for position in self._variables]
        if (values := self._trace.replay(variables)) is None or [values[slot] for slot in self._size_slots] != sizes:
            return None
        constants = dict(self._segment.constants)
        for tensor, fact, slots in self._traced:
            constants[tensor] = array = np.array([values[slot] for slot in slots], fact.dtype).reshape(fact.sizes)
            array.flags.writeable = False
        return replace(
            self._segment,
            constants=constants,
            steps=[Step(refill(values), dying) for refill, dying in self._kernels],
            peak_bytes=values[self._peak_slot],
            resolver=functools.partial(self._resolver, variables),
        )

    def _resolver(self, variables: Sequence[int]) -> Callable[[Job], Job]:
        values: Any = self._trace.replay(variables)

        def resolved(fact: AnyFact) -> AnyFact:
            if not isinstance(fact, Fact):
                return fact
            return fact.like(shape=tuple(self._trace.value_of(size, values) for size in fact.shape))

        return lambda job: job._replace(
            inputs=list(map(resolved, job.inputs)), outputs=list(map(resolved, job.outputs))
        )


class Templates:
    """Those of one site, for signatures of one form."""

    def __init__(self, first_sizes: Sequence[int]) -> None:
        self._first_sizes = first_sizes
        self._classes: Sequence[Hashable] = first_sizes  # Equal for sizes that have always been equal.
        self._varied: set[int] = set()
        self._templates: list[_Template] = []
        self._credit = _FREE_TRACES

    @property
    def nbytes(self) -> int:
        return _SLOT_BYTES * (8 + len(self._classes)) + sum(template.nbytes for template in self._templates)

    def fill(self, sizes: list[int]) -> Segment | None:
        for template in self._templates:
            if segment := template.fill(sizes):
                self._credit = min(self._credit + 1, _MOST_TEMPLATES)
                return segment
        return None

    def trace(
        self, signatures: Sequence[Signature], sizes: list[int], plan: Callable[[Sequence[Signature]], Segment]
    ) -> Segment | None:
        """Make a template for these sizes, as long as templates keep being used."""
        if self._credit <= 0:
            return None
        self._credit -= 1
        # Sizes that have never changed, or have always agreed, are taken to stay so. That shortens the trace.
        leaders: dict[Hashable, int] = {}
        self._classes = classes = [
            leaders.setdefault(pair, i) for i, pair in enumerate(zip(self._classes, sizes, strict=True))
        ]
        self._varied = varied = self._varied | {i for i, size in enumerate(sizes) if size != self._first_sizes[i]}
        variables = [position for position in leaders.values() if position in varied]
        try:
            with closing(Trace([sizes[position] for position in variables])) as trace:
                followed = dict(zip(variables, trace.sizes, strict=True))
                traced = [followed.get(leader, size) for leader, size in zip(classes, sizes, strict=True)]
                remaining = iter(traced)
                segment = plan([_with_sizes(signature, remaining) for signature in signatures])
        except TraceTooLong:
            self._credit = 0
            return None
        template = _Template(trace, variables, traced, segment)
        self._templates = [template, *self._templates][:_MOST_TEMPLATES]
        return template.fill(sizes)
