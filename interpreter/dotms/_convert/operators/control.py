"""Branches, loops, and sequences whose length is known."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from dotms._convert import flow
from dotms._convert.emitter import END, Emitter, Value
from dotms._convert.operators import arrays
from dotms._convert.operators.registry import Body, translates
from dotms._errors import UnsupportedError


@translates("If")
def if_(g: Emitter, condition: Value, *, then_branch: Body, else_branch: Body) -> Any:
    return tuple(flow.branch(g, condition, then_branch.translate, else_branch.translate))


@translates("Loop")
def loop(g: Emitter, most: Value | None, condition: Value | None, *state: Value, body: Body) -> Any:
    def step(index: Value, values: Sequence[Value]) -> list[Value]:
        goes_on, *results = body.translate(index, *values)
        return [goes_on.reshape(), *results]

    count = END if most is None else most.items()[0]
    initial = [g.value(True) if condition is None else condition.reshape(), *state]
    test = None if condition is None else operator.itemgetter(0)
    shapes = body.shapes[len(initial) :]
    return tuple(flow.scan(g, count, initial, len(shapes), step, test, shapes)[1:])


@translates("Scan")
def scan(
    g: Emitter, *inputs: Value, body: Body, num_scan_inputs: int, declared: int, opset: int,
    scan_input_axes: Sequence[int] = (), scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (), scan_output_directions: Sequence[int] = (),
) -> Any:  # fmt: skip
    """From opset 9."""
    if opset < 9:
        raise UnsupportedError("it has the form of opset 8")
    state, rows = inputs[:-num_scan_inputs], []
    for x, axis, is_reversed in itertools.zip_longest(inputs[len(state) :], scan_input_axes, scan_input_directions):
        rows.append((x.flip(axis or 0) if is_reversed else x).move_axis(axis or 0, 0))

    def step(index: Value, values: Sequence[Value]) -> list[Value]:
        return body.translate(*values, *(x.take(index) for x in rows))

    results = flow.scan(g, rows[0].size(0), state, declared - len(state), step)
    stacked = itertools.zip_longest(results[len(state) :], scan_output_axes, scan_output_directions)
    placed = [(y.flip(0) if is_reversed else y).move_axis(0, axis or 0) for y, axis, is_reversed in stacked]
    return *results[: len(state)], *placed


@translates("SequenceConstruct", "SequenceEmpty")
def sequence_construct(g: Emitter, *items: Value, dtype: int = 0) -> list[Value]:
    """Sequences must have a known length and constant positions, and stay inside the model and outside loops."""
    return list(items)


@translates("SplitToSequence")
def split_to_sequence(g: Emitter, x: Value, split: Value | None = None, *, axis: int, keepdims: int) -> list[Value]:
    if split is not None and split.rank:
        return list(arrays.split(g, x, split, axis=axis, declared=0))
    each, length = 1 if split is None else int(split.array.item()), x.length(axis)
    parts = x.split(axis, [min(each, length - start) for start in range(0, length, each)])
    return [part.squeeze(axis) if split is None and not keepdims else part for part in parts]


@translates("SequenceAt")
def sequence_at(g: Emitter, items: list[Value], position: Value) -> Value:
    return items[int(position.array.item())]


@translates("SequenceInsert")
def sequence_insert(g: Emitter, items: list[Value], item: Value, position: Value | None = None) -> list[Value]:
    place = len(items) if position is None else int(position.array.item())
    return [*items[:place], item, *items[place:]]


@translates("SequenceErase")
def sequence_erase(g: Emitter, items: list[Value], position: Value | None = None) -> list[Value]:
    rest = list(items)
    del rest[-1 if position is None else int(position.array.item())]
    return rest


@translates("SequenceLength")
def sequence_length(g: Emitter, items: list[Value]) -> Value:
    return g.value(len(items))


@translates("ConcatFromSequence")
def concat_from_sequence(g: Emitter, items: list[Value], *, axis: int, new_axis: int) -> Value:
    return g.stack(items, axis) if new_axis else g.concat(items, axis)


@translates("Optional", "OptionalGetElement")
def optional(g: Emitter, x: Any = None, *, type: Any = None) -> Any:
    """Whether an optional is empty must be known, and it must stay inside the model."""
    return x


@translates("OptionalHasElement")
def optional_has_element(g: Emitter, x: Any = None) -> Value:
    return g.value(x is not None)
