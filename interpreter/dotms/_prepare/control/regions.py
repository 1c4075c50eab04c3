"""Find the loops and branches of a graph in the data-flow form of releases 1.1 and 1.2.

There, a PartialFusion runs its subgraph at once on shared tensors, a Switch passes its values to one half of its
outputs, and a Merge passes on whichever half of its inputs has arrived. This module plays the graph through once,
and puts each node in the innermost region that one of its inputs comes from.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

from dotms._errors import InvalidModelError
from dotms._ir.graph import Graph, Node
from dotms._ir.tensor import Tensor
from dotms._ops.control.calls import PartialFusion, Switch, SwitchLayer

Tensors: TypeAlias = tuple[Tensor, ...]


@dataclass(eq=False)
class Region:
    """Statements that run together, in order: the whole graph, a loop's test or body, or one arm of a branch."""

    depth: int
    statements: list["Node | Loop | Branch"] = field(default_factory=list)
    branch: "Branch | None" = None  # Set on an arm.
    results: list[Tensor] = field(default_factory=list)  # What an arm hands to the Merge.


@dataclass(eq=False)
class Loop:
    merge: Node
    switch: Node
    test: Region
    body: Region


@dataclass(eq=False)
class Branch:
    switch: Node
    parent: Region
    arms: tuple[Region, Region]  # For true, and for false.
    outputs: list[Tensor] = field(default_factory=list)


def halves(tensors: Tensors) -> tuple[Tensors, Tensors]:
    return tensors[: len(tensors) // 2], tensors[len(tensors) // 2 :]


def find_regions(graph: Graph) -> Region:
    """The outermost region."""
    return _Player(graph).play()


@dataclass(eq=False)
class _Task:
    missing: int
    action: Callable[[], None]
    queue: deque["_Task"]


class _Player:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._root = graph, Region(0)
        self._computed = {t for node in graph.nodes if not isinstance(node.op, PartialFusion) for t in node.outputs}
        self._regions: dict[Tensor, Region] = {}
        self._waiting: dict[Tensor, list[_Task]] = defaultdict(list)
        self._entered = {0}
        self._unplaced: dict[Node, None] = {}
        self._loop_switches: dict[Node, Loop] = {}
        # In order of urgency. A Merge is taken for a loop's only when nothing else can bring its second half.
        self._nodes, self._ends, self._loops, self._doubtful_loops = (deque[_Task]() for _ in range(4))

    def play(self) -> Region:
        self._enter(0, self._root)
        queues = (self._nodes, self._ends, self._loops, self._doubtful_loops)
        while queue := next(filter(None, queues), None):
            # The latest loop is the innermost, which the others may be waiting for.
            (queue.popleft() if queue is self._nodes else queue.pop()).action()
        for node in self._unplaced:
            raise node.blame(InvalidModelError("it is not part of a well-formed loop or branch"))
        return self._root

    def _when(self, tensors: Iterable[Tensor], queue: deque[_Task], action: Callable[[], None]) -> None:
        missing = [tensor for tensor in tensors if tensor in self._computed and tensor not in self._regions]
        task = _Task(len(missing), action, queue)
        for tensor in missing:
            self._waiting[tensor].append(task)
        if not missing:
            queue.append(task)

    def _produce(self, node: Node, tensors: Tensors, region: Region) -> None:
        for tensor in tensors:
            if tensor in self._regions:
                raise node.blame(InvalidModelError(f"it writes tensor {tensor.name!r}, which already has a value"))
            self._regions[tensor] = region
            for task in self._waiting.pop(tensor, ()):
                task.missing -= 1
                if not task.missing:
                    task.queue.append(task)

    def _innermost(self, tensors: Sequence[Tensor], base: Region) -> Region:
        return max([base, *(self._regions.get(tensor, base) for tensor in tensors)], key=lambda region: region.depth)

    def _enter(self, index: int, base: Region) -> None:
        nodes = self._graph.subgraphs[index].nodes
        switches = {frozenset(node.inputs[1:]): node for node in reversed(nodes) if isinstance(node.op, Switch)}
        for node in nodes:
            _check_counts(node)
            self._unplaced[node] = None
            if not isinstance(node.op, SwitchLayer):
                self._when(node.inputs, self._nodes, partial(self._place, node, base))
                continue
            self._when(node.inputs, self._ends, partial(self._end_branch, node, base))
            if switch := switches.get(frozenset(node.outputs)):
                self._when(halves(node.inputs)[0], self._nodes, partial(self._suspect_loop, node, switch, base))

    def _place(self, node: Node, base: Region) -> None:
        self._unplaced.pop(node, None)
        region = self._innermost(node.inputs, base)
        if isinstance(node.op, PartialFusion):
            if (index := node.op.sub_graph_index) in self._entered:
                raise node.blame(InvalidModelError(f"subgraph {index} shares its tensors, so it can only be used once"))
            self._entered.add(index)
            self._enter(index, region)
        elif loop := self._loop_switches.get(node):
            self._produce(node, halves(node.outputs)[0], loop.body)
        elif isinstance(node.op, Switch):
            branch = Branch(node, region, (Region(region.depth + 1), Region(region.depth + 1)))
            for arm, tensors in zip(branch.arms, halves(node.outputs), strict=True):
                arm.branch = branch
                self._produce(node, tensors, arm)
        else:
            region.statements.append(node)
            self._produce(node, node.outputs, region)

    def _suspect_loop(self, merge: Node, switch: Node, base: Region) -> None:
        parent = self._innermost(halves(merge.inputs)[0], base)
        queue = self._loops if parent is base else self._doubtful_loops
        self._when((), queue, partial(self._start_loop, merge, switch, parent))

    def _start_loop(self, merge: Node, switch: Node, parent: Region) -> None:
        if merge not in self._unplaced:
            return
        del self._unplaced[merge]
        loop = self._loop_switches[switch] = Loop(merge, switch, Region(parent.depth + 1), Region(parent.depth + 2))
        self._produce(merge, merge.outputs, loop.test)
        self._when((*merge.inputs, *halves(switch.outputs)[0]), self._ends, partial(self._end_loop, loop, parent))

    def _end_loop(self, loop: Loop, parent: Region) -> None:
        parent.statements.append(loop)
        self._produce(loop.switch, halves(loop.switch.outputs)[1], parent)

    def _end_branch(self, merge: Node, base: Region) -> None:
        sides = halves(merge.inputs)
        arm = self._innermost(merge.inputs, base)
        if merge not in self._unplaced or arm is base or (branch := arm.branch) is None:
            return
        del self._unplaced[merge]
        first_is_true = (self._innermost(sides[0], base) is arm) == (arm is branch.arms[0])
        for region, results in zip(branch.arms, sides if first_is_true else sides[::-1], strict=True):
            region.results += results
        if not branch.outputs:
            branch.parent.statements.append(branch)
        branch.outputs += merge.outputs
        self._produce(merge, merge.outputs, branch.parent)


def _check_counts(node: Node) -> None:
    inputs, outputs = len(node.inputs), len(node.outputs)
    if isinstance(node.op, Switch) and (not outputs or outputs != 2 * (inputs - 1)):
        raise node.blame(InvalidModelError("in a model without Call, it needs two outputs for each value"))
    if isinstance(node.op, SwitchLayer) and (not outputs or inputs != 2 * outputs):
        raise node.blame(InvalidModelError("in a model without Call it is a Merge, and needs two inputs per output"))
