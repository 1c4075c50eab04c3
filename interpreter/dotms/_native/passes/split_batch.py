"""Take a batch of large images through some layers one image per thread at a time, to keep it in cache."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from dotms._errors import Error
from dotms._infer.node import infer_node
from dotms._ir.facts import AnyFact, Fact
from dotms._ir.tensor import Tensor
from dotms._native.assembler import Assembler
from dotms._native.lower import add_job, is_native
from dotms._native.machine import divide_up
from dotms._native.views import View
from dotms._ops.nn.convolution import Convolution
from dotms._runtime.state import Job

_LARGE_SAMPLE = 2**19  # Bytes that a layer reads and writes.
_LARGE_BATCH = 2**22
_MOST_LAYERS = 256
_MOST_PARTS = 64  # Each is planned on its own.


def add_by_samples(asm: Assembler, jobs: Sequence[Job], start: int, last_reads: Mapping[Tensor, int]) -> int:
    """Lower some jobs from `start` for each part of the batch in turn, if that pays. Returns their number."""
    first = jobs[start]
    if not isinstance(first.node.op.inner, Convolution) or not _is_native(first):
        return 0
    batch = _facts(first.outputs)[0].sizes[0]
    if batch <= asm.machine.threads or not _is_large(first, batch):
        return 0
    fewest = max(asm.machine.threads, divide_up(batch, _MOST_PARTS))
    size = next((size for size in range(fewest, 2 * fewest + 1) if batch % size == 0), batch)
    layers = jobs[start : start + _MOST_LAYERS] if size < batch else []
    parts = cast("list[Job]", list(itertools.takewhile(bool, (_for_part(job, batch, size) for job in layers))))
    count = len(parts)
    while count := max((i + 1 for i in range(count) if _is_large(layers[i], batch)), default=0):
        made = {t: fact for job in layers[:count] for t, fact in zip(job.node.outputs, job.outputs, strict=True)}
        kept = {t: fact for t, fact in made.items() if last_reads.get(t, -1) > layers[count - 1].position}
        if 4 * _nbytes(kept.values()) > _nbytes(made.values()):  # Copying the results would cost what is gained.
            break
        checkpoint = asm.checkpoint()
        read = (pair for job in layers[:count] for pair in zip(job.node.inputs, _facts(job.inputs), strict=True))
        sources = {t: asm.view_of(t, fact) for t, fact in read if not fact.has_value and t not in made}
        results = {t: asm.new(fact.dtype, fact.sizes) for t, fact in zip(kept, _facts(kept.values()), strict=True)}
        if (done := _add_parts(asm, parts[:count], sources, results, range(0, batch, size))) == count:
            asm.views.update(results)
            return count
        asm.roll_back(checkpoint)
        count = done
    return 0


def _add_parts(
    asm: Assembler, jobs: Sequence[Job], sources: Mapping[Tensor, View], results: Mapping[Tensor, View], starts: range
) -> int:
    """Returns how many of the jobs have native kernels."""
    views = asm.views
    try:
        for start in starts:
            asm.views = {tensor: view.sliced(0, start, starts.step) for tensor, view in sources.items()}
            for done, job in enumerate(jobs):
                if not add_job(asm, job):
                    return done
            for tensor, view in results.items():
                asm.copy(asm.views[tensor], view.sliced(0, start, starts.step))
    finally:
        asm.views = views
    return len(jobs)


def _is_large(job: Job, batch: int) -> bool:
    """Whether it gains more from cached images than from sharing its weights among them."""
    facts = _facts((*job.inputs, *job.outputs))
    weights = _nbytes(fact for fact in facts if fact.has_value)
    return _nbytes(facts) - weights >= max(_LARGE_BATCH, batch * _LARGE_SAMPLE, batch * 2 * weights)


def _for_part(job: Job, batch: int, size: int) -> Job | None:
    """The same job on `size` samples, if they are independent in it."""
    if not job.node.op.keeps_samples_apart or not _is_native(job):
        return None
    if any(f.rank != 4 or f.shape[0] != batch for f in _facts((*job.inputs, *job.outputs)) if not f.has_value):
        return None
    inputs = [fact if fact.has_value else fact.like(shape=(size, *fact.shape[1:])) for fact in _facts(job.inputs)]
    try:
        outputs = infer_node(job.node, inputs, follow_values=False)
    except Error:
        return None
    pairs = zip(outputs, _facts(job.outputs), strict=True)
    is_separable = all(isinstance(part, Fact) and part.shape == (size, *whole.shape[1:]) for part, whole in pairs)
    return job._replace(inputs=inputs, outputs=outputs) if is_separable else None


def _is_native(job: Job) -> bool:
    return all(map(is_native, (*job.inputs, *job.outputs)))


def _facts(facts: Iterable[AnyFact]) -> list[Fact]:
    """Of a job that is known to be native."""
    return cast("list[Fact]", list(facts))


def _nbytes(facts: Iterable[AnyFact]) -> int:
    return sum(fact.nbytes for fact in _facts(facts))
