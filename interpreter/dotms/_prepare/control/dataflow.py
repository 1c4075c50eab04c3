"""Rewrite the data-flow form of releases 1.1 and 1.2 into tail calls, laid out as today's converter does.

The new subgraphs still read each other's tensors; `make_functions` then turns those into parameters.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from dotms._ir.dtypes import FLOAT32
from dotms._ir.graph import Graph, Node, Subgraph
from dotms._ir.operator import Operator
from dotms._ir.tensor import Tensor
from dotms._ops.control.calls import Call, PartialFusion, Switch, SwitchLayer
from dotms._prepare.control.regions import Branch, Loop, Region, Tensors, find_regions, halves


def is_dataflow(graph: Graph) -> bool:
    kinds = {type(node.op) for node in graph.nodes}
    return Call not in kinds and not kinds.isdisjoint({PartialFusion, Switch, SwitchLayer})


def rewrite_dataflow(graph: Graph) -> Graph:
    return replace(graph, subgraphs=_Writer().write(graph))


@dataclass(eq=False)
class _Block:
    """A subgraph in the making."""

    index: int
    name: str
    parameters: Tensors
    nodes: list[Node] = field(default_factory=list)
    results: Tensors = ()

    def finish(self, results: Tensors) -> None:
        self.results = results

    def jump(self, target: "_Block", arguments: Sequence[Tensor]) -> None:
        self.finish((self._add("call", Call(), self._bind(target, arguments)),))

    def fork(self, switch: Node, if_true: "_Block", if_false: "_Block") -> None:
        condition, *values = switch.inputs
        chosen = self._add("switch", Switch(), condition, self._bind(if_true, values), self._bind(if_false, values))
        self.finish((self._add("call", Call(), chosen),))

    def _bind(self, target: "_Block", arguments: Sequence[Tensor]) -> Tensor:
        return self._add(f"bind_{target.index}", PartialFusion(target.index), *arguments)

    def _add(self, role: str, op: Operator, *inputs: Tensor) -> Tensor:
        output = Tensor(f"{self.name}/{role}", FLOAT32)
        self.nodes.append(Node(output.name, op, inputs, (output,)))
        return output


class _Writer:
    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._pending: list[tuple[Region, _Block, Callable[[_Block], None]]] = []
        """Regions still to write, each with its first block and the way to end its last."""

    def write(self, graph: Graph) -> tuple[Subgraph, ...]:
        main = self._block(graph.subgraphs[0].name, graph.inputs)
        self._pending.append((find_regions(graph), main, partial(_Block.finish, results=graph.outputs)))
        while self._pending:
            region, block, end = self._pending.pop()
            for statement in region.statements:
                if isinstance(statement, Loop):
                    block = self._loop(block, statement)
                elif isinstance(statement, Branch):
                    block = self._branch(block, statement)
                else:
                    block.nodes.append(statement)
            end(block)
        return tuple(Subgraph(b.name, b.parameters, b.results, tuple(b.nodes)) for b in self._blocks)

    def _block(self, name: str, parameters: Sequence[Tensor]) -> _Block:
        self._blocks.append(_Block(len(self._blocks), name, tuple(parameters)))
        return self._blocks[-1]

    def _loop(self, before: _Block, loop: Loop) -> _Block:
        merge, switch = loop.merge, loop.switch
        (initial, following), (inside, outside) = halves(merge.inputs), halves(switch.outputs)
        test = self._block(f"{switch.name}/cond", merge.outputs)
        body, after = self._block(f"{switch.name}/body", inside), self._block(f"{switch.name}/after", outside)
        # A value that the body leaves alone is the same tensor in both halves. The body hands back its own copy.
        copies = dict(zip(switch.inputs[1:], inside, strict=True))
        values = zip(initial, following, merge.outputs, strict=True)
        arguments = [copies[current] if later is first else later for first, later, current in values]
        before.jump(test, initial)
        self._pending.append((loop.test, test, partial(_Block.fork, switch=switch, if_true=body, if_false=after)))
        self._pending.append((loop.body, body, partial(_Block.jump, target=test, arguments=arguments)))
        return after

    def _branch(self, before: _Block, branch: Branch) -> _Block:
        switch = branch.switch
        for_true, for_false = halves(switch.outputs)
        blocks = self._block(f"{switch.name}/then", for_true), self._block(f"{switch.name}/else", for_false)
        after = self._block(f"{switch.name}/after", branch.outputs)
        before.fork(switch, *blocks)
        for arm, block in zip(branch.arms, blocks, strict=True):
            self._pending.append((arm, block, partial(_Block.jump, target=after, arguments=arm.results)))
        return after
