"""Loops and branches as the official converter lays them out: tail calls only, with the rest in a new subgraph."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dotms._convert.emitter import Emitter, Function, Size, Value
from dotms._errors import UnsupportedError
from dotms._ir.dims import Dim, display, unknown
from dotms._ir.dtypes import INT32, code_of
from dotms._ir.facts import AnyFact, Fact, ListFact, Opaque, fact_of
from dotms._ir.graph import Node
from dotms._ir.join import join
from dotms._ir.tensor import Tensor
from dotms._ir.values import TensorList
from dotms._ops.control.calls import Call, PartialFusion, Switch

_MOST_UNROLLED = 16


def checkpoint(g: Emitter) -> Callable[[], None]:
    """A function that takes back all that has been added since."""
    current, functions, nodes = g.current, len(g.functions), len(g.current.nodes)

    def undo() -> None:
        g.current = current
        del g.functions[functions:], current.nodes[nodes:]

    return undo


def branch(g: Emitter, condition: Value, *sides: Callable[[], Sequence[Value]]) -> Sequence[Value]:
    """The results of the first side if the condition holds, else those of the second."""
    if condition.is_constant:
        return sides[not condition.array.item()]()
    name, starts, ends = g.name, _fork(g, condition, "then", "else"), []
    for start, side in zip(starts, sides, strict=True):
        g.current = start
        ends.append((_tensors(side()), g.current))
    g.name = name
    after = _function(g, "after", [_bare(join(a.known, b.known)) for a, b in zip(ends[0][0], ends[1][0], strict=True)])
    for results, g.current in ends:
        _jump(g, after, results)
    g.current = after
    return after.inputs


def choose(g: Emitter, number: Value, choices: Sequence[int], make: Callable[[int], Value]) -> Value:
    """What `make` gives for a number that may only be known at run time. It must be one of the choices."""
    first, *others = choices
    if number.is_constant and number.array.item() not in choices:
        raise ValueError(f"{number.array.item()} is not one of {list(choices)}")
    if not others:
        return make(first)
    if number.is_constant:
        return make(number.array.item())
    return branch(g, number.equals(first), lambda: [make(first)], lambda: [choose(g, number, others, make)])[0]


def loop(
    g: Emitter,
    state: Sequence[Value],
    test: Callable[[Sequence[Value]], Value],
    step: Callable[[Sequence[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """The state once the test fails. If a step changes its shapes, it is made again with those sizes open."""
    name, undo = g.name, checkpoint(g)
    facts, opened = [_bare(value.known) for value in _tensors(state)], set[Dim]()
    while True:
        head = _function(g, "test", facts)
        _jump(g, head, state)
        g.current = head
        g.current, after = _fork(g, test(head.inputs), "body", "after")
        with g.in_loop():
            results = _tensors(step(head.inputs))
        g.name = name
        _jump(g, head, results)
        widened = [_widened(old, new.known, opened) for old, new in zip(facts, results, strict=True)]
        if all(new is old for new, old in zip(widened, facts, strict=True)):
            g.current = after
            return head.inputs
        facts = widened
        undo()


def scan(
    g: Emitter,
    count: Size,
    state: Sequence[Value],
    outputs: int,
    step: Callable[[Value, Sequence[Value]], Sequence[Value]],
    goes_on: Callable[[Sequence[Value]], Value] | None = None,
    empty_shapes: Sequence[Sequence[int]] = (),
) -> Sequence[Value]:
    """Each step takes its number and the state, and gives the next state and then `outputs` more, which are stacked.

    If there is no step, and the size of one of those is open, it is taken from `empty_shapes`.
    """
    size = len(state)
    if isinstance(count, int) and 0 < count <= _MOST_UNROLLED and not goes_on:
        rows: list[Sequence[Value]] = []
        for index in range(count):
            results = step(g.value(index), state)
            state, rows = results[:size], [*rows, results[size:]]
        return [*state, *(g.stack(column, 0) for column in zip(*rows, strict=True))]
    limit, elements = g.value(count).reshape(1), list[Fact]()

    def test(values: Sequence[Value]) -> Value:
        return (values[0] < limit) & goes_on(values[1:]).reshape(1) if goes_on else values[0] < limit

    def trip(values: Sequence[Value]) -> Sequence[Value]:
        index, lists = values[0], values[1 + size :]
        results = step(index.take(0), values[1 : 1 + size])  # With Squeeze, the official runtime corrupts its heap.
        elements[:] = [value.fact for value in results[size:]]
        rows = (value if value.rank else value.reshape(1) for value in results[size:])  # Lists of scalars are refused.
        filled = (
            g.TensorListSetItem(items, index, row, element_dtype=code_of(row.dtype))
            for items, row in zip(lists, rows, strict=True)
        )
        return [index + 1, *results[:size], *filled]

    blank = TensorList(None, None, 0)
    lists = [Value(g, Tensor(f"{g.name}/list", data=blank, is_list=True), fact_of(blank)) for _ in range(outputs)]
    trips, *final = loop(g, [g.value([0]), *state, *lists], test, trip)
    length = max(count, 0) if isinstance(count, int) and not goes_on else unknown()

    def stacks() -> list[Value]:
        return [_stacked(g, items, element, length) for items, element in zip(final[size:], elements, strict=True)]

    if not empty_shapes or all(element.is_static for element in elements):
        return [*final[:size], *stacks()]
    blanks = functools.partial(_without_rows, g, elements, empty_shapes)
    return [*final[:size], *branch(g, trips > 0, stacks, blanks)]


def _without_rows(g: Emitter, elements: Sequence[Fact], shapes: Sequence[Sequence[int]]) -> list[Value]:
    blanks = []
    for element, declared in zip(elements, shapes, strict=True):
        pairs = zip(element.shape, declared if len(declared) == element.rank else [0] * element.rank, strict=True)
        sizes = [own if isinstance(own, int) else given for own, given in pairs]
        blanks.append(g.value(np.empty((0, *sizes), element.dtype)))
    return blanks


def _tensors(values: Sequence[Value]) -> Sequence[Value]:
    if not all(isinstance(value, Value) for value in values):
        raise UnsupportedError("it passes on a sequence or an optional, which only works if its path is known")
    return values


def _stacked(g: Emitter, items: Value, element: Fact, length: Dim) -> Value:
    sizes = np.array([size if isinstance(size, int) else -1 for size in element.shape] or [1], INT32)
    stacked: Value = g.TensorListStack(items, sizes, element_dtype=code_of(element.dtype), num_elements=-1)
    shape = tuple(unknown() if display(size) is None else size for size in element.shape)
    value = replace(stacked, known=Fact(element.dtype, (length, *(shape or (1,)))))
    return value if shape else value.squeeze(1)


def _bare(fact: AnyFact) -> AnyFact:
    return (
        fact.like()
        if isinstance(fact, Fact)
        else ListFact(None, None, unknown())
        if isinstance(fact, ListFact)
        else fact
    )


def _widened(old: AnyFact, new: AnyFact, opened: set[Dim]) -> AnyFact:
    """`old` itself if it covers `new`."""
    if not isinstance(old, Fact):
        return old
    if not isinstance(new, Fact) or (new.dtype, new.rank) != (old.dtype, old.rank):
        return Opaque()
    shape = tuple(a if a == b or a in opened else unknown() for a, b in zip(old.shape, new.shape, strict=True))
    opened.update(set(shape) - set(old.shape))
    return old if shape == old.shape else old.like(shape=shape)


def _function(g: Emitter, role: str, facts: Sequence[AnyFact] = ()) -> Function:
    name = f"{g.name}/{role}"
    g.functions.append(Function(name, [g.variable(f"{name}_{i}", fact) for i, fact in enumerate(facts)]))
    return g.functions[-1]


def _fork(g: Emitter, condition: Value, *roles: str) -> list[Function]:
    sides = [_function(g, role) for role in roles]
    flag = condition.reshape(1).tensor
    _control(g, Call(), _control(g, Switch(), flag, *(_bound(g, side, ()) for side in sides)))
    return sides


def _jump(g: Emitter, target: Function, arguments: Sequence[Value]) -> None:
    _control(g, Call(), _bound(g, target, arguments))


def _bound(g: Emitter, target: Function, arguments: Sequence[Value]) -> Tensor:
    return _control(g, PartialFusion(g.functions.index(target)), *(value.tensor for value in arguments))


def _control(g: Emitter, op: Call | Switch | PartialFusion, *inputs: Tensor) -> Tensor:
    g.current.nodes.append(Node(g.name, op, inputs, (result := Tensor(g.name),)))
    return result
