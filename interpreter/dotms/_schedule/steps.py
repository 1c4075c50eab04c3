"""Choose a kernel for each node of a segment, and join them into steps."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dotms._errors import LimitError
from dotms._facts import AnyFact, Fact
from dotms._graph import Node
from dotms._infer.node import run_node
from dotms._ops.special import Observe
from dotms._run_state import Frame, RunState, Step
from dotms._tensor import Tensor


class Job(NamedTuple):
    """A node to run, with its static facts."""

    node: Node
    inputs: Sequence[AnyFact]
    outputs: Sequence[AnyFact]
    position: int


@dataclass(frozen=True, slots=True)
class Backend:
    max_memory: int


def build_steps(
    jobs: Sequence[Job], last_reads: Mapping[Tensor, int], backend: Backend
) -> tuple[list[Step], list[Tensor], int]:
    """The steps, the tensors that they read from the frame, and the size of their arena."""
    steps = []
    for job in jobs:
        check_memory(job.node, job.inputs, job.outputs, backend.max_memory)
        dying = {tensor for tensor in job.node.inputs if last_reads[tensor] == job.position and tensor.value is None}
        steps.append(
            _observe_step(job.node, job.node.op.key)
            if isinstance(job.node.op, Observe)
            else _numpy_step(job.node, dying)
        )
    return steps, [tensor for job in jobs for tensor in job.node.inputs], 0


def check_memory(node: Node, inputs: Sequence[AnyFact], outputs: Sequence[AnyFact], limit: int) -> None:
    needed = sum(fact.nbytes for fact in outputs if isinstance(fact, Fact) and fact.is_static)
    needed += node.op.scratch_bytes(*inputs)
    if needed > limit:
        raise node.blame(LimitError(f"it needs {needed:,} bytes, and max_memory is {limit:,}"), inputs)


def _numpy_step(node: Node, dying: set[Tensor]) -> Step:
    def step(frame: Frame, state: RunState) -> None:
        state.check_time()
        start = time.monotonic()
        with np.errstate(all="ignore"):
            frame.update(zip(node.outputs, run_node(node, [frame[tensor] for tensor in node.inputs]), strict=True))
        for tensor in dying:
            del frame[tensor]
        if state.recorder:
            state.recorder(node, "numpy", start, time.monotonic())

    return step


def _observe_step(node: Node, key: int) -> Step:
    def step(frame: Frame, state: RunState) -> None:
        if state.observer:
            state.observer(key, frame[node.inputs[0]])

    return step
