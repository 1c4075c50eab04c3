"""What a tensor can hold while a model runs: an array, a tensor list or a closure."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dotms._errors import InvalidModelError
from dotms._ir.dtypes import STRING, Array, DType, dtype_name

Sizes: TypeAlias = tuple[int, ...]
Pattern: TypeAlias = Sizes | None
"""A partly known shape: a negative size is any size, and None is any rank."""

VALUE_BYTES = 256
"""About what Python takes to keep one value, apart from its elements."""

_BITS = 5
_MASK = 2**_BITS - 1


class _Trie(NamedTuple):
    """A persistent sparse array. A write copies one path of small dicts, which are never changed afterwards."""

    root: dict[int, Any]
    shift: int  # How many bits of an index the levels below the root consume.

    def get(self, index: int) -> Array | None:
        node: Any = self.root.get(index >> self.shift)
        for shift in range(self.shift - _BITS, -1, -_BITS):
            if node is None:
                break
            node = node.get(index >> shift & _MASK)
        item: Array | None = node
        return item

    def put(self, index: int, item: Array) -> "_Trie":
        root, top = self
        while index >> top > _MASK:
            root, top = {0: root}, top + _BITS
        node = root = root.copy()
        for shift in range(top, 0, -_BITS):
            key = index >> shift & _MASK
            node[key] = child = dict(node.get(key, ()))
            node = child
        node[index & _MASK] = item
        return _Trie(root, top)

    def items(self) -> Iterator[tuple[int, Array]]:
        level: Iterator[tuple[int, Any]] = iter(self.root.items())
        for _ in range(self.shift // _BITS):
            level = ((prefix << _BITS | key, child) for prefix, node in level for key, child in node.items())
        return level


@dataclass(frozen=True, slots=True, eq=False)
class TensorList:
    """An immutable sequence of slots, each unset or holding a tensor. Unset slots cost nothing."""

    dtype: DType | None
    element_shape: Pattern
    length: int
    nbytes: int = 0  # What the set slots take, as if they shared nothing.
    _rows: Array | None = None  # The first slots of a list that was made from a tensor, unless written since.
    _written: _Trie = _Trie({}, 0)  # noqa: RUF009 (it is immutable)
    _seen: tuple[Sizes, ...] = ()  # The first two different shapes that slots have ever had.
    _is_set: Array | None = None  # For each of the rows, unless all are. The others hold zeros.

    @classmethod
    def of_rows(cls, rows: Array, element_shape: Pattern) -> "TensorList":
        merge(element_shape, rows.shape[1:])
        return cls(rows.dtype, element_shape, len(rows), footprint(rows), rows, _seen=(rows.shape[1:],))

    def with_slots(self, rows: Array, is_set: Array) -> "TensorList":
        """The same kind of list with these slots, which have its `slot_shape`."""
        seen, mask = (rows.shape[1:],) if is_set.any() else self._seen, None if is_set.all() else is_set
        return TensorList(self.dtype, self.element_shape, len(rows), footprint(rows), rows, _seen=seen, _is_set=mask)

    def copy_slots(self, rows: Array, is_set: Array) -> None:
        """Into zeros, with room for them all."""
        if self._rows is not None:
            rows[: len(self._rows)] = self._rows
            is_set[: len(self._rows)] = True if self._is_set is None else self._is_set
        for index, item in self._written.items():
            rows[index], is_set[index] = item, True

    @property
    def slot_shape(self) -> Sizes | None:
        """The one shape that its slots have had or, if none was ever set, must have."""
        if self._seen:
            return self._seen[0] if len(self._seen) == 1 else None
        return self.element_shape if min(self.element_shape or (), default=0) >= 0 else None

    @property
    def is_blank(self) -> bool:
        """Whether nothing has yet said what shape the elements have."""
        return self.element_shape is None and not self._seen

    @property
    def common_shape(self) -> Pattern:
        """What every element is sure to fit, found without visiting them."""
        if len(self._seen) == 1 and (self.element_shape is None or (self._rows is not None and self._is_set is None)):
            return self._seen[0]
        return self.element_shape

    def get(self, index: int) -> Array | None:
        """The slot's tensor, or None if it is unset."""
        if not 0 <= index < self.length:
            raise InvalidModelError(f"index {index} is out of range for a list of length {self.length}")
        item = self._written.get(index)
        is_row = item is None and self._rows is not None and (self._is_set is None or self._is_set[index])
        return self._rows[index, ...] if is_row and self._rows is not None else item

    def put(self, index: int, item: Array) -> "TensorList":
        """A new list with that slot replaced. An index equal to the length appends."""
        if not 0 <= index <= self.length:
            raise InvalidModelError(f"index {index} is out of range for a list of length {self.length}")
        seen, element_shape = self._seen, self.element_shape
        if seen and item.dtype != self.dtype:
            raise InvalidModelError(f"the list holds {dtype_name(self.dtype)}, not {dtype_name(item.dtype)}")
        if item.shape not in seen:
            if self.is_blank and not self.length:
                element_shape = item.shape
            merge(element_shape, item.shape)
            seen = (*seen, item.shape)[:2]
        if isinstance(item.base, np.ndarray) and item.base.nbytes > item.nbytes:
            item = item.copy()  # The view would keep more alive than it counts for.
        length, replaced = max(self.length, index + 1), self._written.get(index)
        nbytes = self.nbytes + footprint(item) - (0 if replaced is None else footprint(replaced))
        written = self._written.put(index, item)
        return TensorList(item.dtype, element_shape, length, nbytes, self._rows, written, seen, self._is_set)

    def items(self) -> Iterator[tuple[int, Array]]:
        """The slots that are set."""
        return ((index, item) for index in range(self.length) if (item := self.get(index)) is not None)

    def unset_shape(self, hint: Pattern) -> Sizes:
        """The shape of the zeros that stand for an unset slot."""
        shape = merge(hint, self.element_shape)
        return shape if shape is not None and min(shape, default=0) >= 0 else self.uniform_shape(hint)

    def uniform_shape(self, hint: Pattern) -> Sizes:
        """The one shape that the hint, the element shape and all the set slots agree on."""
        shape = merge(hint, self.element_shape)
        for other in self._slot_shapes():
            shape = merge(shape, other)
        if shape is None or min(shape, default=0) < 0:
            raise InvalidModelError("no slot of the list is set, and its element shape is not fully known")
        return shape

    def stack(self, hint: Pattern, dtype: DType) -> Array:
        stacked = zeros((self.length, *self.uniform_shape(hint)), dtype)
        if self._rows is not None and self._rows.shape[1:] == stacked.shape[1:]:
            stacked[: len(self._rows)] = self._rows
        for index, item in self._written.items():
            stacked[index, ...] = item
        return stacked

    def _slot_shapes(self) -> Iterator[Sizes]:
        if len(self._seen) < 2:
            yield from self._seen
            return
        yield from (item.shape for _, item in self._written.items())
        if (rows := self._rows) is not None:
            remains = np.ones(len(rows), bool) if self._is_set is None else self._is_set.copy()
            remains[[index for index, _ in self._written.items() if index < len(rows)]] = False
            if remains.any():
                yield rows.shape[1:]


def merge(a: Pattern, b: Pattern) -> Pattern:
    """The known sizes of both, which must be compatible."""
    if a is None or b is None:
        return b if a is None else a
    if len(a) != len(b) or any(p != q and min(p, q) >= 0 for p, q in zip(a, b, strict=True)):
        raise InvalidModelError(f"the element shapes {list(a)} and {list(b)} are not compatible")
    return tuple(map(max, a, b))


def footprint(array: Array) -> int:
    text = sum(map(len, array.flat)) if array.dtype == STRING else 0
    return VALUE_BYTES + array.nbytes + text


def zeros(shape: Sizes, dtype: DType) -> Array:
    return np.full(shape, b"", STRING) if dtype == STRING else np.zeros(shape, dtype)


class Closure(NamedTuple):
    """A subgraph bound to its arguments."""

    subgraph: int
    arguments: tuple["Value", ...]


Value: TypeAlias = Array | TensorList | Closure
