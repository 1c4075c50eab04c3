"""Turn a loop whose shapes repeat into one native program, so that its trips never come back to Python.

A block is a subgraph with given shapes, all of whose nodes have native kernels. Its parameters have fixed places in
the arena, so a tail call is a few copies and a jump. A call to anything that is not a block leaves the program.
"""

import functools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from dotms._errors import Error
from dotms._ir.dtypes import Array
from dotms._ir.facts import AnyFact, Fact, fact_of
from dotms._ir.graph import Graph
from dotms._ir.tensor import Tensor
from dotms._ir.values import Closure, TensorList, Value
from dotms._native.assembler import Assembler
from dotms._native.instructions import Instruction
from dotms._native.link import Program, link
from dotms._native.lists import MOST_WRITES, ListBuffer, add_list_job
from dotms._native.lower import add_job, is_native
from dotms._native.machine import Machine
from dotms._native.passes import optimize
from dotms._native.runs import call_program
from dotms._native.views import Buffer, View
from dotms._ops.control.calls import PartialFusion, Switch, is_tail_call
from dotms._ops.control.lists import TensorListGetItem, TensorListSetItem
from dotms._runtime.segments import Outline
from dotms._runtime.state import Job, RunState

_MOST_BLOCKS = 32
_BYTES_PER_TRIP = 2**17  # Copying this much takes about as long as a trip through Python.
_FIRST_EXIT = 2  # The linker's own is 1.


class _Call(NamedTuple):
    subgraph: int
    arguments: list[View]

    @property
    def key(self) -> Hashable:
        """A list never moves, so a block serves only the lists that it was made for."""
        return self.subgraph, *(view if _is_list(view) else (view.dtype, view.shape) for view in self.arguments)


@dataclass(slots=True, eq=False)
class _Block:
    entry: _Call  # With its parameters' places.
    is_read: list[bool]  # For each parameter.
    written_lists: list[View]
    body: list[Instruction]
    condition: View | None
    calls: list[_Call]  # One; or, with a condition, for true and for false.
    start: int = -1


@dataclass(frozen=True, slots=True)
class NativeLoop:
    machine: Machine
    program: Program
    entry: _Call
    exits: list[_Call]  # Each argument is a constant, a list or a buffer of its own.

    @property
    def nbytes(self) -> int:
        return self.program.nbytes

    def __call__(self, closure: Closure, state: RunState) -> Closure:
        """Run until a call leaves the loop, and return that call."""
        if waits := state.loop_waits.get(id(self)):
            state.loop_waits[id(self)] = waits - 1
            return closure
        given: Sequence[Any] = closure.arguments
        memory: dict[Buffer, Any] = {}
        for buffer, value in zip((view.buffer for view in self.entry.arguments), given, strict=True):
            if not isinstance(buffer, ListBuffer):
                memory[buffer] = np.ascontiguousarray(value)
            elif (
                buffer.is_read
                and memory.setdefault(buffer, buffer.laid_out(value, self.machine.max_memory // 4)) is None
            ):
                return closure  # Unset slots cost nothing outside the loop.
        # Entering copies the lists. A loop that is often left would take quadratic time if it came back at once.
        copied = sum(array.nbytes for buffer, array in memory.items() if isinstance(buffer, ListBuffer))
        state.loop_waits[id(self)] = copied // _BYTES_PER_TRIP
        for call in self.exits:
            memory.update(
                (view.buffer, np.empty(view.shape, view.dtype)) for view in call.arguments if _is_computed(view)
            )
        if state.recording:
            state.recording.resolver = None
        call = self.exits[call_program(self.machine, self.program, state, memory.values()) - _FIRST_EXIT]

        def value_of(view: View) -> Value:
            if not isinstance(buffer := view.buffer, ListBuffer):
                return view.elements() if view.is_constant else cast("Array", memory[buffer])
            items: TensorList = given[buffer.position]
            return buffer.read_back(items, memory[buffer]) if buffer.is_written else items

        return Closure(call.subgraph, tuple(map(value_of, call.arguments)))


def compile_loop(graph: Graph, closure: Closure, machine: Machine) -> NativeLoop | None:
    """None unless the call leads back to itself through blocks alone."""
    arguments = []
    for position, value in enumerate(closure.arguments):
        if isinstance(value, TensorList):
            arguments.append(ListBuffer(position, value).view)
        elif isinstance(value, np.ndarray) and is_native(fact_of(value)):
            arguments.append(View.whole(Buffer(value.nbytes), value.dtype, value.shape))
        else:
            return None
    try:
        return _Compiler(graph, machine).compile(_Call(closure.subgraph, arguments))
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
        externals = [
            view.buffer for view in entry.arguments if not isinstance(view.buffer, ListBuffer) or view.buffer.is_read
        ]
        externals += [view.buffer for call in self.exits for view in call.arguments if _is_computed(view)]
        return NativeLoop(self.machine, link(self.code, externals, self.machine, self.fixed), entry, self.exits)

    def _block(self, call: _Call) -> _Block | None:
        subgraph, asm = self.graph.subgraphs[call.subgraph], Assembler(self.machine)
        if len(lists := list(filter(_is_list, call.arguments))) > len(set(lists)):
            return None  # Writing under one name would change the other.
        entry = _Call(call.subgraph, self._places(call.arguments))
        asm.views.update(zip(subgraph.inputs, entry.arguments, strict=True))
        try:
            jobs, end = Outline(subgraph, call.subgraph).infer(
                0, {tensor: _fact(view) for tensor, view in asm.views.items()}
            )
            if end == len(subgraph.nodes) or not is_tail_call(last := subgraph.nodes[end]) or not _add_jobs(asm, jobs):
                return None
        except Error:  # This branch may never be taken. If it is, the planner reports the fault.
            return None
        makers = {tensor: job for job in jobs for tensor in job.node.outputs}
        targets, condition = [makers.get(last.inputs[0])], None
        if (switch := targets[0]) and isinstance(switch.node.op, Switch):
            targets = [makers.get(tensor) for tensor in switch.node.inputs[1:]]
            condition = asm.view_of(switch.node.inputs[0], cast(Fact, switch.inputs[0]))
        calls = [bound for target in targets if target and (bound := _bound_call(asm, target))]
        if len(calls) < len(targets):
            return None
        read = {tensor for node in subgraph.nodes for tensor in node.inputs}
        written = [asm.views[job.node.outputs[0]] for job in jobs if isinstance(job.node.op, TensorListSetItem)]
        kept = {view.buffer for bound in calls for view in bound.arguments} | (
            {condition.buffer} if condition else set()
        )
        block = _Block(
            entry,
            [tensor in read for tensor in subgraph.inputs],
            list(dict.fromkeys(written)),
            optimize(asm, kept),
            condition,
            calls,
        )
        self._write_in_place(block, kept)
        return block if len(written) <= MOST_WRITES else None

    def _write_in_place(self, block: _Block, kept: set[Buffer]) -> None:
        """Where a parameter is copied only to be changed and passed on, change the parameter itself."""
        for copy in [i for i in block.body if i.kernel == "Copy" and i.overwrite and i.overwrite[1].buffer in kept]:
            old, new = (view.buffer for view in copy.overwrite or ())
            later = block.body[(position := block.body.index(copy)) + 1 :]
            if old not in self.fixed or old in kept or any(view.buffer is old for i in later for _, view in i.pointers):
                continue
            moved = functools.partial(_moved, source=new, target=old)
            block.body[position:] = [
                i.renamed(moved, i.jobs) if any(view.buffer is new for _, view in i.pointers) else i for i in later
            ]
            block.calls = [_Call(call.subgraph, list(map(moved, call.arguments))) for call in block.calls]
            block.condition = block.condition and moved(block.condition)
            kept.add(old)
            return self._write_in_place(block, kept)
        return None

    def _places(self, arguments: Sequence[View]) -> list[View]:
        """A parameter that is passed on keeps its place, so what a loop only carries is never copied."""
        places: dict[Buffer, View] = {}
        for view in arguments:
            if not (_is_list(view) or (view.buffer in self.fixed and view.is_whole and view.buffer not in places)):
                view = View.whole(Buffer(view.size * view.dtype.itemsize), view.dtype, view.shape)
            places[view.buffer] = view
        self.fixed.update(buffer for buffer in places if not isinstance(buffer, ListBuffer))
        return list(places.values())

    def _emit_block(self, block: _Block) -> None:
        block.start = len(self.code)
        for items in block.written_lists:  # Python makes one trip, and comes back with more room.
            test = self._reserve_jump()
            self._emit_exit(block.entry)
            self.code[test] = Instruction("Jump", {"condition": items, "if_true": len(self.code), "if_false": test + 1})
        self.code += block.body
        if block.condition is None:
            return self._emit_call(block.calls[0])
        branch = self._reserve_jump()
        self._emit_call(block.calls[0])
        choice = {"condition": block.condition, "if_true": branch + 1, "if_false": len(self.code)}
        self.code[branch] = Instruction("Jump", choice)
        return self._emit_call(block.calls[1])

    def _emit_call(self, call: _Call) -> None:
        if not (block := self.blocks.get(call.key)):
            return self._emit_exit(call)
        asm, places = Assembler(self.machine), zip(call.arguments, block.entry.arguments, block.is_read, strict=True)
        moves = [(new, old) for new, old, is_read in places if is_read and new != old]
        # Arguments bind all at once, so one that another is about to replace goes through a copy.
        replaced = {target.buffer for _, target in moves}
        for source, target in [(asm.copied(s) if s.buffer in replaced else s, t) for s, t in moves]:
            asm.copy(source, target)
        self.code += asm.instructions
        return self.jumps.append((self._reserve_jump(), block))

    def _emit_exit(self, call: _Call) -> None:
        asm = Assembler(self.machine)
        self.exits.append(_Call(call.subgraph, [asm.copied(v) if _is_computed(v) else v for v in call.arguments]))
        self.code += [*asm.instructions, Instruction("Jump", {"if_true": 1 - _FIRST_EXIT - len(self.exits)})]

    def _reserve_jump(self) -> int:
        self.code.append(Instruction("Jump", {}))
        return len(self.code) - 1


def _add_jobs(asm: Assembler, jobs: Sequence[Job]) -> bool:
    """All but those that make closures. A list is written in place, so its old value must have no later reader."""
    last_reads: dict[Tensor, float] = {t: job.position for job in jobs for t in job.node.inputs}
    last_reads |= {t: math.inf for job in jobs if isinstance(job.node.op, PartialFusion) for t in job.node.inputs}
    for job in jobs:
        match job.node.op:
            case PartialFusion() | Switch():
                is_added = True
            case TensorListGetItem():
                is_added = add_list_job(asm, job)
            case TensorListSetItem():
                is_added = last_reads[job.node.inputs[0]] == job.position and add_list_job(asm, job)
            case _:
                is_added = add_job(asm, job)
        if not is_added:
            return False
    return True


def _bound_call(asm: Assembler, job: Job) -> _Call | None:
    pairs = list(zip(job.node.inputs, job.inputs, strict=True))
    if not isinstance(op := job.node.op, PartialFusion) or not all(t in asm.views or is_native(f) for t, f in pairs):
        return None
    return _Call(op.sub_graph_index, [asm.view_of(tensor, cast(Fact, fact)) for tensor, fact in pairs])


def _is_list(view: View) -> bool:
    return isinstance(view.buffer, ListBuffer)


def _is_computed(view: View) -> bool:
    return not (view.is_constant or _is_list(view))


def _fact(view: View) -> AnyFact:
    return view.buffer.fact if isinstance(view.buffer, ListBuffer) else Fact(view.dtype, view.shape)


def _moved(view: View, source: Buffer, target: Buffer) -> View:
    return view._replace(buffer=target) if view.buffer is source else view
