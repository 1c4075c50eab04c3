"""The tensor list operators.

A list's length and slots are data, so the kernels check them. Given the list itself, `infer` is exact.
"""

from dotms._errors import InvalidModelError
from dotms._ir.dims import Dim, Shape, Undetermined, differ, is_negative, is_nonnegative, is_unknown, maximum, unknown
from dotms._ir.dtypes import DTYPES, Array, DType
from dotms._ir.facts import AnyFact, Fact, ListFact, Opaque, ints, shapes_fitting
from dotms._ir.join import detach_shape, join_shapes
from dotms._ir.operator import Operator, parameters
from dotms._ir.values import Pattern, TensorList, zeros
from dotms._ops.control.calls import known_scalar
from dotms._ops.registry import operator
from dotms._ops.rules import INTEGERS, require, require_kind


@parameters
class ListOperator(Operator):
    element_dtype: int = 0

    takes_any_value = True

    def _dtype(self, items: TensorList | ListFact) -> DType:
        dtype = DTYPES.get(self.element_dtype) if items.dtype is None else items.dtype
        if dtype is None:
            raise InvalidModelError("neither the list nor the node says what dtype the elements have")
        return dtype

    def _inferred_dtype(self, items: ListFact) -> DType:
        """The fact also covers a list that has no dtype yet, which gets the node's."""
        if items.dtype is None and items.is_blank:
            return self._dtype(items)
        fallback = DTYPES.get(self.element_dtype)
        if items.dtype is None or (fallback is not None and fallback != items.dtype):
            raise Undetermined
        return items.dtype


@operator(v0="TensorListFromTensor")
class TensorListFromTensor(ListOperator):
    """One slot per row."""

    shape_type: int = 0

    takes_any_value = False

    def infer(self, x: Fact, shape: Fact) -> ListFact:
        require(x.rank, "a scalar has no rows")
        if (pattern := _inferred_pattern(shape)) is not None:
            sizes = zip(pattern, x.shape[1:], strict=False)
            fits = len(pattern) == x.rank - 1 and not any(is_nonnegative(p) and differ(p, q) for p, q in sizes)
            require(fits, "the element shape does not fit the rows")
        return ListFact(x.dtype, x.shape[1:], x.shape[0])

    def run(self, x: Array, shape: Array) -> TensorList:
        return TensorList.of_rows(x, element_pattern(shape))


@operator(v0="TensorListReserve")
class TensorListReserve(ListOperator):
    """`count` unset slots."""

    shape_type: int = 0

    takes_any_value = False

    def infer(self, shape: Fact, count: Fact) -> ListFact:
        known_scalar(count, INTEGERS, "the count")
        length = count.dim("the count")
        _check_count(length)
        return ListFact.of_pattern(DTYPES.get(self.element_dtype), _inferred_pattern(shape), length)

    def run(self, shape: Array, count: Array) -> TensorList:
        _check_count(length := count.item())
        return TensorList(DTYPES.get(self.element_dtype), element_pattern(shape), length)


@operator(v0="TensorListGetItem")
class TensorListGetItem(ListOperator):
    """A slot's tensor, or zeros if it is unset."""

    def infer(self, items: AnyFact, index: AnyFact, shape: AnyFact) -> Fact:
        items, position, shape = _list(items), known_scalar(index, INTEGERS, "the index"), _tensor(shape, "the shape")
        hint = _inferred_pattern(shape)
        if position is not None:
            _check_index(position, items.length)
            if items.value is not None and shape.value is not None:
                item = items.value.get(position)
                sizes = items.value.unset_shape(element_pattern(shape.value)) if item is None else item.shape
                return Fact(self._dtype(items.value), sizes)
        if items.is_blank:
            result = _shape_from_hint(hint)
        elif _is_partial(hint):
            result = items.element_shape
        else:  # The hint alone may give the shape of an unset slot.
            result = join_shapes(items.element_shape, shapes_fitting(hint))
        return Fact(self._inferred_dtype(items), _one_element(result))

    def run(self, items: TensorList, index: Array, shape: Array) -> Array:
        item = items.get(index.item())
        return zeros(items.unset_shape(element_pattern(shape)), self._dtype(items)) if item is None else item


@operator(v0="TensorListSetItem")
class TensorListSetItem(ListOperator):
    """A new list with one slot replaced. An index equal to the length appends."""

    def infer(self, items: AnyFact, index: AnyFact, item: AnyFact) -> ListFact:
        items, position = _list(items), known_scalar(index, INTEGERS, "the index")
        if position is not None:
            _check_index(position, items.length, may_append=True)
        length = unknown() if position is None else maximum(items.length, position + 1)
        if isinstance(item, Opaque):
            return ListFact(None, None, length)
        item = _tensor(item, "the item")
        shape = item.shape if items.is_blank else join_shapes(items.element_shape, item.shape)
        return ListFact(item.dtype, shape, length)

    def run(self, items: TensorList, index: Array, item: Array) -> TensorList:
        return items.put(index.item(), item)

    def scratch_bytes(self, items: AnyFact, index: AnyFact, item: AnyFact) -> int:
        return item.nbytes if isinstance(item, Fact) else 0  # The list may keep a copy.


@operator(v0="TensorListStack")
class TensorListStack(ListOperator):
    """The slots on a new first axis, with zeros for those that are unset."""

    num_elements: int = 0

    def infer(self, items: AnyFact, shape: AnyFact) -> Fact:
        items, shape = _list(items), _tensor(shape, "the shape")
        hint, length = _inferred_pattern(shape), self._length(items.length)
        if items.value is not None and shape.value is not None:
            return Fact(self._dtype(items.value), (length, *items.value.uniform_shape(element_pattern(shape.value))))
        result, slots = _shape_from_hint(hint) if items.is_blank else shapes_fitting(hint), items.element_shape
        if result is None:
            result = slots
        elif slots is not None and _is_partial(hint) and len(slots) == len(result):
            result = tuple(size if is_unknown(given) else given for given, size in zip(result, slots, strict=True))
        return Fact(self._inferred_dtype(items), (length, *_one_element(result)))

    def run(self, items: TensorList, shape: Array) -> Array:
        self._length(items.length)
        return items.stack(element_pattern(shape), self._dtype(items))

    def _length(self, length: Dim) -> Dim:
        if self.num_elements == -1:
            return length
        if differ(length, self.num_elements):
            raise InvalidModelError(f"num_elements is {self.num_elements}, but the list has length {length}")
        return self.num_elements


def _list(fact: AnyFact) -> ListFact:
    if not isinstance(fact, ListFact | Opaque):
        raise InvalidModelError("its first input must be a tensor list")
    return fact if isinstance(fact, ListFact) else ListFact(None, None, unknown())


def _tensor(fact: AnyFact, role: str) -> Fact:
    if isinstance(fact, Opaque):
        raise Undetermined
    if not isinstance(fact, Fact):
        raise InvalidModelError(f"{role} must be a tensor")
    return fact


def element_pattern(shape: Array) -> Pattern:
    """An element shape input. A negative scalar means that even the rank is unknown."""
    sizes = ints(shape)
    return None if not shape.ndim and sizes[0] < 0 else sizes


def _inferred_pattern(shape: Fact) -> Shape | None:
    if shape.size == 0:
        return ()
    require_kind(shape, INTEGERS, "the element shape")
    return shape.dims() if shape.rank else element_pattern(shape.array())


def _is_partial(hint: Shape | None) -> bool:
    """Whether the hint is sure to leave some of the shape to the list."""
    return hint is None or any(map(is_negative, hint))


def _shape_from_hint(hint: Shape | None) -> Shape | None:
    """The element shape of a blank list."""
    require(not _is_partial(hint), "no slot of the list is set, and its element shape is not fully known")
    return shapes_fitting(hint)


def _one_element(shape: Shape | None) -> Shape:
    if shape is None:
        raise Undetermined
    return detach_shape(shape)  # An unknown size may differ from slot to slot.


def _check_count(count: Dim) -> None:
    require(not is_negative(count), f"the count must not be negative, but is {count}")


def _check_index(index: int, length: Dim, *, may_append: bool = False) -> None:
    if index < 0 or (isinstance(length, int) and index >= length + may_append):
        of_length = f" of length {length}" if isinstance(length, int) else ""
        raise InvalidModelError(f"index {index} is out of range for a list{of_length}")


@operator()
class TensorArray(Operator):
    """Release 1.5's: `size` gives a handle. These three have no kernels: `prepare` joins each read to its write."""


@operator()
class TensorArrayWrite(Operator):
    """`handle, index, value, flow`. Its output only orders the graph."""


@operator()
class TensorArrayRead(Operator):
    """`handle, index, flow` gives the value that was last written there."""
