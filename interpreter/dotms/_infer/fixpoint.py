"""Propagate facts through subgraphs until they hold for every call.

Arguments flow to a subgraph's parameters where PartialFusion binds them, and its results flow to each Call that may
run it. Both only ever widen. A node is inferred again whenever one of its inputs changes.
"""

import heapq
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from dotms._errors import Error
from dotms._infer.node import facts_of, infer_node
from dotms._ir.facts import AnyFact, ClosureFact, Opaque
from dotms._ir.graph import Graph, Node
from dotms._ir.join import detach, widen
from dotms._ir.tensor import Tensor
from dotms._ops.control.calls import Call, PartialFusion, is_tail_call

_Site: TypeAlias = tuple[int, int]
"""A subgraph and a node's position in it. The position after the last node is its return."""

_Results: TypeAlias = tuple[AnyFact, ...] | None
"""None if not even their number is known."""

_MOST_PASSES = 24  # Real models settle in about three passes' worth of work.


class Fixpoint:
    def __init__(self, graph: Graph, *, follow_calls: bool) -> None:
        self.facts: list[dict[Tensor, AnyFact]] = [{} for _ in graph.subgraphs]
        self.results: dict[int, _Results] = {}
        """Of the subgraphs that have been seen to return."""
        self.failures: dict[_Site, Error] = {}
        self._subgraphs, self._follow_calls = graph.subgraphs, follow_calls
        self._readers: dict[int, dict[Tensor, list[int]]] = {}
        self._callers: dict[int, set[_Site]] = defaultdict(set)
        self._queue: list[_Site] = []
        self._queued: set[_Site] = set()
        self._stalled: set[_Site] = set()
        self._is_patient = True
        self._work = 0

    def run(self, inputs: Sequence[AnyFact], most_work: float) -> bool:
        """Whether it settled within that much work."""
        self._enter(0, inputs)
        # At first a node that fails, or a call with no results yet, holds back its readers: wider facts may mend it,
        # and an Opaque that got into a loop would stay there.
        for is_patient in (True, False):
            self._is_patient = is_patient
            self._schedule(self._stalled)
            while self._queue:
                if self._work > most_work:
                    return False
                self._queued.remove(site := heapq.heappop(self._queue))
                self._visit(site)
        return True

    def _schedule(self, sites: Iterable[_Site]) -> None:
        for site in sites:
            self._work += 1
            if site not in self._queued:
                self._queued.add(site)
                heapq.heappush(self._queue, site)

    def _enter(self, index: int, parameters: Sequence[AnyFact]) -> None:
        subgraph = self._subgraphs[index]
        self.facts[index].update(zip(subgraph.inputs, parameters, strict=True))
        readers = self._readers[index] = defaultdict(list)
        for position, tensors in enumerate([*(node.inputs for node in subgraph.nodes), subgraph.outputs]):
            for tensor in tensors:
                readers[tensor].append(position)
        self._schedule((index, position) for position in range(len(subgraph.nodes) + 1))

    def _assign(self, index: int, tensors: Sequence[Tensor], facts: Iterable[AnyFact]) -> None:
        known = self.facts[index]
        for tensor, fact in zip(tensors, facts, strict=True):
            if known.get(tensor) is not fact:
                known[tensor] = fact
                self._schedule((index, position) for position in self._readers[index].get(tensor, ()))

    def _visit(self, site: _Site) -> None:
        index, position = site
        subgraph, known = self._subgraphs[index], self.facts[index]
        node = subgraph.nodes[position] if position < len(subgraph.nodes) else None
        tensors = node.inputs if node else subgraph.outputs
        self._work += len(tensors)
        if not all(tensor in known or tensor.is_constant for tensor in tensors):
            return
        inputs = facts_of(tensors, known)
        if node is None:
            if not any(map(is_tail_call, subgraph.nodes[-1:])):
                self._return(index, tuple(inputs))
            return
        self.failures.pop(site, None)
        try:
            outputs = self._infer(site, node, inputs)
        except Error as error:
            self.failures[site], outputs = error, None
        if outputs is None and self._is_patient:
            self._stalled.add(site)
        else:
            self._assign(index, node.outputs, [Opaque()] * len(node.outputs) if outputs is None else outputs)

    def _infer(self, site: _Site, node: Node, inputs: Sequence[AnyFact]) -> Sequence[AnyFact] | None:
        """None for a call that has not been seen to return."""
        outputs = infer_node(node, inputs)
        if isinstance(node.op, PartialFusion):
            self._bind(node.op.sub_graph_index, inputs)
        if not isinstance(node.op, Call):
            return outputs
        returned = self._results_of(inputs[0], site)
        if node.op.is_tail_call:
            for results in returned:
                self._return(site[0], results)
            return outputs
        if None in returned:
            return outputs
        joined = None
        for results in returned:
            if results is not None and len(results) == len(outputs):  # With any other count, the run fails.
                joined = tuple(map(detach, results) if joined is None else map(widen, joined, results))
        return joined

    def _bind(self, index: int, arguments: Sequence[AnyFact]) -> None:
        parameters, known = self._subgraphs[index].inputs, self.facts[index]
        if not self._follow_calls:
            arguments = [Opaque()] * len(arguments)
        if index in self._readers:
            self._assign(index, parameters, list(map(widen, map(known.get, parameters), arguments)))
        else:
            self._enter(index, list(map(detach, arguments)))

    def _results_of(self, closure: AnyFact, caller: _Site) -> list[_Results]:
        if not (self._follow_calls and isinstance(closure, ClosureFact) and closure.subgraphs):
            return [None]
        for callee in closure.subgraphs:
            self._callers[callee].add(caller)
        returned = [self.results[callee] for callee in sorted(closure.subgraphs) if callee in self.results]
        self._work += sum(len(results or ()) for results in returned)
        return returned

    def _return(self, index: int, results: _Results) -> None:
        if index not in self.results:
            widened = results and tuple(map(detach, results))
        elif (old := self.results[index]) is None:
            return
        elif results is None or len(results) != len(old):
            widened = None
        elif all(map(operator.is_, widened := tuple(map(widen, old, results)), old)):
            return
        self.results[index] = widened
        self._schedule(self._callers[index])


def solve(graph: Graph, inputs: Sequence[AnyFact]) -> Fixpoint:
    """In linear time: if the facts are slow to settle, nothing is assumed about parameters and results."""
    is_recursive = any(isinstance(node.op, PartialFusion) and node.op.sub_graph_index == 0 for node in graph.nodes)
    size = sum(2 + len(node.inputs) for node in graph.nodes)
    size += sum(2 + len(subgraph.outputs) + len(graph.outputs) for subgraph in graph.subgraphs)
    solution = Fixpoint(graph, follow_calls=True)
    if not solution.run(list(map(detach, inputs)) if is_recursive else inputs, _MOST_PASSES * size):
        solution = Fixpoint(graph, follow_calls=False)
        solution.run([Opaque()] * len(inputs) if is_recursive else inputs, math.inf)
    return solution
