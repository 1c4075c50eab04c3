"""Buffers, and strided views of them. Transposes, slices and reshapes only make views; a copy waits until needed."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple, cast

import numpy as np

from dotms._ir.dtypes import INT8, Array, DType
from dotms._ir.facts import Fact
from dotms._ir.tracing import example, memo_key
from dotms._ir.weights import Format, Weight, parts_of
from dotms._ops.array.slicing import Index, span_of

Sizes = tuple[int, ...]

_SMALLEST_SCALE, _LARGEST_TERM = 2.0**-80, 2.0**24


class Buffer:
    """A constant, or memory that the linker places."""

    __slots__ = ("constant", "is_constant", "key", "nbytes")

    def __init__(self, nbytes: int, constant: Array | None = None, key: Hashable = None) -> None:
        self.nbytes = nbytes
        self.constant, self.is_constant = constant, constant is not None
        self.key = key  # Of a lasting constant: one that outlives the plan, so that what is derived from it can.


class SizesBuffer(Buffer):
    """Traced sizes that a kernel reads as data. The program writes them, so that a template can refill them."""

    __slots__ = ("fact",)

    def __init__(self, fact: Fact) -> None:
        super().__init__(fact.nbytes)
        self.fact = fact


class Traits(NamedTuple):
    """All that a lowering can see of a weight."""

    format: Format
    is_stored: bool  # Whether its values are the stored elements themselves.
    channels: tuple[int, int] | None  # The size and stride of the axis along which its terms differ.
    is_tame: bool  # Whether its terms can be applied in float32, before a sum or after it.
    is_plain_int8: bool  # Whether it has int8 codes and no offsets.


class WeightBuffer(Buffer):
    """A lasting constant that has no array until a kernel needs one."""

    __slots__ = ("_traits", "weight")

    def __init__(self, weight: Weight) -> None:
        self.nbytes, self.is_constant, self.key, self.weight = weight.nbytes, True, weight, weight
        self._traits: Traits | None = None

    @property
    def constant(self) -> Array:  # type: ignore[override]
        return self.weight.array()

    @property
    def traits(self) -> Traits:
        if self._traits is None:
            codes, (zero_point, scale, offset, axis) = _, terms = parts_of(self.weight)
            channels = (codes.shape[axis], dense_strides(codes.shape)[axis]) if terms.channels > 1 else None
            with np.errstate(invalid="ignore"):
                is_usual = (np.abs(scale) < _LARGEST_TERM) & ((np.abs(scale) > _SMALLEST_SCALE) | (scale == 0))
                is_tame = is_usual.all() and max(map(_largest, (zero_point, offset))) < _LARGEST_TERM
                is_plain_int8 = codes.dtype == INT8 and not offset.any()
            self._traits = Traits(codes.format, codes is self.weight, channels, bool(is_tame), is_plain_int8)
        return self._traits


def _largest(numbers: Array) -> float:
    return float(np.nan_to_num(np.abs(numbers, dtype=np.float64).max(), nan=math.inf))


class View(NamedTuple):
    buffer: Buffer
    dtype: DType
    shape: Sizes
    strides: Sizes  # In elements, like the offset.
    offset: int = 0

    @classmethod
    def whole(cls, buffer: Buffer, dtype: DType, shape: Sizes) -> "View":
        return cls(buffer, dtype, shape, dense_strides(shape))

    @classmethod
    def of(cls, array: Array, key: Hashable = None) -> "View":
        dense = np.asarray(array, order="C")
        return cls.whole(Buffer(dense.nbytes, dense, key), dense.dtype, dense.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        return _is_dense(self.shape, self.strides)

    @property
    def is_whole(self) -> bool:
        """Whether it is its whole buffer, in order."""
        return self.size * self.dtype.itemsize == self.buffer.nbytes and self.is_dense

    @property
    def is_constant(self) -> bool:
        return self.buffer.is_constant

    @property
    def is_lasting(self) -> bool:
        return self.buffer.key is not None

    def elements(self) -> Array:
        """Those of a constant. Lowerings use `Assembler.value_of`."""
        item, constant = self.dtype.itemsize, self.buffer.constant
        assert constant is not None
        return np.ndarray(self.shape, self.dtype, constant, self.offset * item, [s * item for s in self.strides])

    @property
    def identity(self) -> Hashable:
        """Equal in every plan for the same elements of a lasting constant."""
        assert self.is_lasting
        return self.buffer.key, self.shape, self.strides, self.offset

    @property
    def geometry(self) -> Hashable:
        """Where its elements lie, for the key of a memo."""
        return memo_key((*self.shape, *self.strides, self.offset, self.buffer.nbytes))

    @property
    def memory_order(self) -> Sizes:
        """The axes from the longest stride to the shortest. Those that do not move through memory keep their places.

        It adds no guard, so it is only for choices that are right in any order.
        """
        steps = [
            abs(example(stride)) * (example(size) > 1) for size, stride in zip(self.shape, self.strides, strict=True)
        ]
        moving = iter(sorted((axis for axis, step in enumerate(steps) if step), key=lambda axis: -steps[axis]))
        return tuple([next(moving) if step else axis for axis, step in enumerate(steps)])

    def transient(self) -> "View":
        """The same elements, but not as a lasting constant."""
        old = self.buffer
        return self if old.key is None else self._replace(buffer=Buffer(old.nbytes, old.constant))

    def strided(self, shape: Sizes, strides: Sizes, offset: int = 0) -> "View":
        return View(self.buffer, self.dtype, shape, strides, self.offset + offset)

    def transposed(self, *axes: int) -> "View":
        return self.strided(tuple([self.shape[axis] for axis in axes]), tuple([self.strides[axis] for axis in axes]))

    def swapped(self) -> "View":
        """With the last two axes exchanged."""
        return self.transposed(*range(len(self.shape) - 2), -1, -2)

    def sliced(self, axis: int, start: int, count: int) -> "View":
        shape = list(self.shape)
        shape[axis] = count
        return self.strided(tuple(shape), self.strides, start * self.strides[axis])

    def indexed(self, index: Index) -> "View":
        shape, strides, offset, axes = [], [], 0, zip(self.shape, self.strides, strict=True)
        for entry in index:
            size, stride = (1, 0) if entry is None else next(axes)
            if entry is None or isinstance(entry, slice):
                start, count, step = span_of(size, entry or slice(None))
                shape.append(count)
                strides.append(stride * step)
            else:
                start = cast("int", entry + size if entry < 0 else entry)
            offset += start * stride
        return self.strided(tuple(shape), tuple(strides), offset)

    def broadcast(self, shape: Sizes) -> "View":
        if shape == self.shape:
            return self
        strides = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.strided(shape, (0,) * (len(shape) - len(strides)) + tuple(strides))

    def reshaped(self, shape: Sizes) -> "View | None":
        """None if the elements would have to move."""
        strides = _reshaped_strides(self.shape, self.strides, shape)
        return None if strides is None else View(self.buffer, self.dtype, shape, strides, self.offset)


def _is_dense(shape: Sizes, strides: Sizes) -> bool:
    expected = 1
    for size, stride in zip(shape[::-1], strides[::-1], strict=True):
        if stride != expected and size != 1:
            return False
        expected *= size
    return True


def _reshaped_strides(old: Sizes, old_strides: Sizes, new: Sizes) -> Sizes | None:
    if _is_dense(old, old_strides):
        return dense_strides(new)
    sizes, (steps,) = collapse(old, [old_strides])
    strides, left, stride = [], 1, 0
    for size in reversed(new):
        if left == 1 and size != 1:
            left, stride = sizes.pop(), steps.pop()
        if left % size:
            return None
        strides.append(stride)
        left, stride = left // size, stride * size
    return tuple(reversed(strides))


def dense_strides(shape: Sizes) -> Sizes:
    strides, stride = [], 1
    for size in reversed(shape):
        strides.append(stride)
        stride *= size
    return tuple(reversed(strides))


def collapse(shape: Sizes, operands: Sequence[Sizes]) -> tuple[list[int], list[list[int]]]:
    """Drop axes of size 1, and join the neighbours that every operand's strides let one axis cover."""
    sizes: list[int] = []
    results: list[list[int]] = [[] for _ in operands]
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        if sizes and all(result[-1] == strides[axis] * size for result, strides in zip(results, operands, strict=True)):
            size *= sizes.pop()
            for result in results:
                result.pop()
        sizes.append(size)
        for result, strides in zip(results, operands, strict=True):
            result.append(strides[axis])
    return sizes, results
