"""Turn a loop whose shapes repeat into one native program, so that its trips never come back to Python.

A block is a subgraph with given shapes, all of whose nodes have native kernels. Its parameters have fixed places in
the arena, so a tail call is a few copies and a jump. A call to anything that is not a block leaves the program.
"""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from dotms._errors import Error
from dotms._ir.dtypes import Array
from dotms._ir.facts import AnyFact, Fact
from dotms._ir.graph import Graph
from dotms._ir.tensor import Tensor
from dotms._ir.values import Closure
from dotms._native.assembler import Assembler
from dotms._native.instructions import Instruction
from dotms._native.link import Program, link
from dotms._native.lower import add_job, is_native
from dotms._native.machine import Machine
from dotms._native.passes import optimize
from dotms._native.runs import call_program
from dotms._native.views import Buffer, View
from dotms._ops.control.calls import PartialFusion, Switch, is_tail_call
from dotms._runtime.segments import Outline
from dotms._runtime.state import Job, RunState

_MOST_BLOCKS = 32
_FIRST_EXIT = 2  # The linker's own is 1.


class _Call(NamedTuple):
    subgraph: int
    arguments: list[View]

    @property
    def key(self) -> Hashable:
        return self.subgraph, *((view.dtype, view.shape) for view in self.arguments)


@dataclass(slots=True, eq=False)
class _Block:
    parameters: list[View | None]  # None for one that nothing reads.
    body: list[Instruction]
    condition: View | None
    calls: list[_Call]  # One; or, with a condition, for true and for false.
    start: int = -1


@dataclass(frozen=True, slots=True)
class NativeLoop:
    machine: Machine
    program: Program
    exits: list[_Call]  # Each argument is a constant or a buffer of its own.

    @property
    def nbytes(self) -> int:
        return self.program.nbytes

    def __call__(self, closure: Closure, state: RunState) -> Closure:
        """Run until a call leaves the loop, and return that call."""
        results = [
            [v.elements() if v.is_constant else np.empty(v.shape, v.dtype) for v in e.arguments] for e in self.exits
        ]
        pairs = zip(itertools.chain(*results), (view for call in self.exits for view in call.arguments), strict=True)
        arrays: list[Array] = [
            *map(np.ascontiguousarray, closure.arguments),
            *(a for a, view in pairs if not view.is_constant),
        ]
        if state.recording:
            state.recording.resolver = None
        taken = call_program(self.machine, self.program, state, arrays) - _FIRST_EXIT
        return Closure(self.exits[taken].subgraph, tuple(results[taken]))


def compile_loop(graph: Graph, index: int, arguments: Sequence[AnyFact], machine: Machine) -> NativeLoop | None:
    """None unless the call leads back to itself through blocks alone."""
    if not all(map(is_native, arguments)):
        return None
    facts = cast(Sequence[Fact], arguments)
    entry = _Call(index, [View.whole(Buffer(fact.nbytes), fact.dtype, fact.sizes) for fact in facts])
    compiler = _Compiler(graph, machine)
    try:
        return compiler.compile(entry)
    except Error:  # Too much memory at once; trip by trip it may fit.
        return None


@dataclass(slots=True)
class _Compiler:
    graph: Graph
    machine: Machine
    blocks: dict[Hashable, _Block | None] = field(default_factory=dict)
    fixed: set[Buffer] = field(default_factory=set)
    code: list[Instruction] = field(default_factory=list)
    jumps: list[tuple[int, _Block]] = field(default_factory=list)
    exits: list[_Call] = field(default_factory=list)

    def compile(self, entry: _Call) -> NativeLoop | None:
        calls = [entry]
        for call in calls:
            if call.key not in self.blocks and len(self.blocks) < _MOST_BLOCKS:
                block = self.blocks[call.key] = self._block(call)
                calls += block.calls if block else []
        if not any(call.key == entry.key for call in calls[1:]):
            return None
        self._emit_call(entry)
        for block in filter(None, self.blocks.values()):
            self._emit_block(block)
        for position, target in self.jumps:
            self.code[position] = Instruction("Jump", {"if_true": target.start})
        externals = [view.buffer for call in (entry, *self.exits) for view in call.arguments if not view.is_constant]
        return NativeLoop(self.machine, link(self.code, externals, self.machine, self.fixed), self.exits)

    def _block(self, call: _Call) -> _Block | None:
        subgraph, asm = self.graph.subgraphs[call.subgraph], Assembler(self.machine)
        asm.views.update(zip(subgraph.inputs, self._places(call.arguments), strict=True))
        known: dict[Tensor, AnyFact] = {tensor: Fact(view.dtype, view.shape) for tensor, view in asm.views.items()}
        closures: dict[Tensor, Job] = {}
        try:
            jobs, end = Outline(subgraph, call.subgraph).infer(0, known)
            for job in jobs:
                if isinstance(job.node.op, PartialFusion | Switch):
                    closures[job.node.outputs[0]] = job
                elif not add_job(asm, job):
                    return None
        except Error:  # This branch may never be taken. If it is, the planner reports the fault.
            return None
        if end == len(subgraph.nodes) or not is_tail_call(last := subgraph.nodes[end]):
            return None
        targets, condition = [closures.get(last.inputs[0])], None
        if (switch := targets[0]) and isinstance(switch.node.op, Switch):
            targets = [closures.get(tensor) for tensor in switch.node.inputs[1:]]
            condition = asm.view_of(switch.node.inputs[0], cast(Fact, switch.inputs[0]))
        calls = [bound for target in targets if target and (bound := _bound_call(asm, target))]
        if len(calls) < len(targets):
            return None
        read = {tensor for node in subgraph.nodes for tensor in node.inputs}
        kept = {view.buffer for bound in calls for view in bound.arguments}
        parameters = [asm.views[tensor] if tensor in read else None for tensor in subgraph.inputs]
        return _Block(parameters, optimize(asm, kept), condition, calls)

    def _places(self, arguments: Sequence[View]) -> list[View]:
        """A parameter that is passed on keeps its place, so what a loop only carries is never copied."""
        places: dict[Buffer, View] = {}
        for view in arguments:
            if not (view.buffer in self.fixed and view.is_whole and view.buffer not in places):
                view = View.whole(Buffer(view.size * view.dtype.itemsize), view.dtype, view.shape)
            places[view.buffer] = view
        self.fixed.update(places)
        return list(places.values())

    def _emit_block(self, block: _Block) -> None:
        block.start = len(self.code)
        self.code += block.body
        if block.condition is None:
            return self._emit_call(block.calls[0])
        branch = self._reserve_jump()
        self._emit_call(block.calls[0])
        choice = {"condition": block.condition, "if_true": branch + 1, "if_false": len(self.code)}
        self.code[branch] = Instruction("Jump", choice)
        return self._emit_call(block.calls[1])

    def _emit_call(self, call: _Call) -> None:
        asm = Assembler(self.machine)
        if block := self.blocks.get(call.key):
            moves = [
                (new, old) for new, old in zip(call.arguments, block.parameters, strict=True) if old and new != old
            ]
            # Arguments bind all at once, so one that another is about to replace goes through a copy.
            replaced = {target.buffer for _, target in moves}
            for source, target in [(asm.copied(s) if s.buffer in replaced else s, t) for s, t in moves]:
                asm.copy(source, target)
            self.code += asm.instructions
            self.jumps.append((self._reserve_jump(), block))
        else:
            self.exits.append(_Call(call.subgraph, [v if v.is_constant else asm.copied(v) for v in call.arguments]))
            self.code += [*asm.instructions, Instruction("Jump", {"if_true": 1 - _FIRST_EXIT - len(self.exits)})]

    def _reserve_jump(self) -> int:
        self.code.append(Instruction("Jump", {}))
        return len(self.code) - 1


def _bound_call(asm: Assembler, job: Job) -> _Call | None:
    if not isinstance(op := job.node.op, PartialFusion) or not all(map(is_native, job.inputs)):
        return None
    return _Call(op.sub_graph_index, list(map(asm.view_of, job.node.inputs, cast(Sequence[Fact], job.inputs))))
