"""Branches, loops, and sequences whose length is known."""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from dotms._convert import flow
from dotms._convert.emitter import END, Emitter, Value
from dotms._convert.operators import arrays
from dotms._convert.operators.registry import Body, translates
from dotms._errors import UnsupportedError

_ONLY_GROWS = "a sequence in a loop can only get one more item on each trip, and be concatenated after the loop"


@dataclass(frozen=True, slots=True)
class _Growing:
    """A sequence that a loop appends to. Within a trip, it knows only the item of that trip."""

    before: Any = None
    added: Value | None = None  # In a trip, its item. After the loop, those of all trips, stacked.

    def __len__(self, *_: object) -> NoReturn:
        raise UnsupportedError(_ONLY_GROWS)

    __iter__ = __getitem__ = __len__


@translates("If")
def if_(g: Emitter, condition: Value, *, then_branch: Body, else_branch: Body) -> Any:
    """If its sides differ in rank, the nodes after it are written once for each."""
    return tuple(flow.branch(g, condition, then_branch.translate, else_branch.translate))


@translates("Loop")
def loop(g: Emitter, most: Value | None, condition: Value | None, *state: Value, body: Body) -> Any:
    lists = {place: items for place, items in enumerate(state) if isinstance(items, list)}

    def step(index: Value, values: Sequence[Value]) -> list[Value]:
        carried = iter(values[1:])
        given = [_Growing() if place in lists else next(carried) for place in range(len(state))]
        goes_on, *results = body.translate(index, values[0], *given)
        items = [_appended(results[place], given[place]) for place in lists]
        return [goes_on.reshape(), *(y for place, y in enumerate(results) if place not in lists), *items]

    count = END if most is None else most.items()[0]
    initial = [g.value(True) if condition is None else condition.reshape()]
    initial += [value for place, value in enumerate(state) if place not in lists]
    test = None if condition is None else operator.itemgetter(0)
    shapes = [*body.shapes[1 + len(state) :], *[()] * len(lists)]
    final: list[Any] = list(flow.scan(g, count, initial, len(shapes), step, test, shapes)[1:])
    stacks = [final.pop() for _ in lists][::-1]
    for (place, items), rows in zip(lists.items(), stacks, strict=True):
        final.insert(place, _Growing(items, rows))
    return tuple(final)


def _appended(result: Any, given: Any) -> Value:
    if not isinstance(result, _Growing) or result.before is not given or result.added is None:
        raise UnsupportedError(_ONLY_GROWS)
    return result.added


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
    """Sequences must have a known length and constant positions, and stay inside the model. A loop may append."""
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
def sequence_insert(g: Emitter, items: Any, item: Value, position: Value | None = None) -> Any:
    if isinstance(items, _Growing) and items.added is None and position is None:
        return _Growing(items, item)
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
def concat_from_sequence(g: Emitter, items: Any, *, axis: int, new_axis: int) -> Value:
    if isinstance(items, _Growing) and isinstance(items.before, list) and (rows := items.added) is not None:
        if new_axis:
            return g.concat([*(item.unsqueeze(axis) for item in items.before), rows.move_axis(0, axis)], axis)
        axis = rows.take(0).axis(axis)
        sizes = (rows := rows.move_axis(0, axis)).sizes()
        joined = rows.reshape(*sizes[:axis], sizes[axis] * sizes[axis + 1], *sizes[axis + 2 :])
        return g.concat([*items.before, joined], axis)
    return g.stack(items, axis) if new_axis else g.concat(items, axis)


@translates("Optional", "OptionalGetElement")
def optional(g: Emitter, x: Any = None, *, type: Any = None) -> Any:
    """Whether an optional is empty must be known, and it must stay inside the model."""
    return x


@translates("OptionalHasElement")
def optional_has_element(g: Emitter, x: Any = None) -> Value:
    return g.value(x is not None)
