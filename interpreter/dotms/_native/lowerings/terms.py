"""Elementwise expressions over views. A whole expression becomes one call of the pointwise kernel."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from dotms._ir.dtypes import BOOL, FLOAT32, INT8, INT32, UINT8, DType
from dotms._ir.tracing import example, is_traced
from dotms._native.assembler import Assembler
from dotms._native.declarations import ENUMERATORS
from dotms._native.views import Buffer, Sizes, View, collapse
from dotms._ops.rules import broadcast

LANE_TYPES = {FLOAT32: "WORD", INT32: "WORD", INT8: "INT8", UINT8: "UINT8", BOOL: "UINT8"}
"""The dtypes that terms can have. In the kernel, all but float32 are int32."""

_POSITIONS = Buffer(0, np.zeros(0, INT32))
_MOST_AXES = 6  # As in steps.def.
_TILE = 512  # Elements at a time.
_CHEAP = {"CONSTANT", "KEEP", "CONVERT", "ADD", "SUBTRACT", "MULTIPLY", "MAXIMUM", "MINIMUM", "CLAMP", "CHOOSE"}


class Term:
    """A view, or an operation on other terms. Plain numbers that meet a term take its dtype."""

    __slots__ = ("dtype", "operands", "operation", "settings", "view")

    def __init__(
        self, dtype: DType, operation: str = "", operands: Sequence["Term"] = (), settings: tuple[int, int] = (0, 0)
    ) -> None:
        self.dtype, self.operation, self.operands = dtype, operation, operands
        self.settings = settings  # Of CONSTANT and FUNCTION: see pointwise.h.
        self.view: View | None = None

    @classmethod
    def of(cls, view: View) -> "Term":
        term = cls(view.dtype)
        term.view = view
        return term

    @classmethod
    def constant(cls, value: float, dtype: DType) -> "Term":
        return cls(dtype, "CONSTANT", settings=(0, _bits(value, dtype)))

    @classmethod
    def size(cls, asm: Assembler, size: int) -> "Term":
        """An int32 that a template can refill."""
        return cls.of(asm.sizes(size)) if is_traced(size) else cls.constant(size, INT32)

    @classmethod
    def positions(cls, shape: Sizes, strides: Sizes) -> "Term":
        """Each element is the sum of its coordinates times these strides."""
        return cls.of(View(_POSITIONS, INT32, shape, strides))

    def apply(self, operation: str, *others: "Term | float", dtype: DType | None = None) -> "Term":
        operands = [other if isinstance(other, Term) else Term.constant(other, self.dtype) for other in others]
        return Term(self.dtype if dtype is None else dtype, operation, [self, *operands])

    def through(self, function: str, parameter: float = 0) -> "Term":
        return Term(FLOAT32, "FUNCTION", [self], (ENUMERATORS[function], _bits(parameter, FLOAT32)))

    def __add__(self, other: "Term | float") -> "Term":
        return self.apply("ADD", other)

    def __sub__(self, other: "Term | float") -> "Term":
        return self.apply("SUBTRACT", other)

    def __mul__(self, other: "Term | float") -> "Term":
        return self.apply("MULTIPLY", other)

    def __truediv__(self, other: "Term | float") -> "Term":
        """Integers divide as in C."""
        return self.apply("DIVIDE", other)

    def __rtruediv__(self, other: float) -> "Term":
        return Term.constant(other, self.dtype) / self

    def __neg__(self) -> "Term":
        return self * -1

    def __lt__(self, other: "Term | float") -> "Term":
        return self.apply("LESS", other, dtype=BOOL)

    def __le__(self, other: "Term | float") -> "Term":
        return self.apply("LESS_EQUAL", other, dtype=BOOL)

    def __gt__(self, other: float) -> "Term":
        return Term.constant(other, self.dtype) < self

    def __and__(self, other: "Term | int") -> "Term":
        return self.apply("AND", other)

    def is_true(self) -> "Term":
        """A bool's byte may be any number but 0."""
        is_plain = self.dtype == BOOL and self.view is None
        return self if is_plain else self.apply("NOT_EQUAL", 0, dtype=BOOL)

    def choose(self, if_true: "Term", if_false: "Term | float") -> "Term":
        other = if_false if isinstance(if_false, Term) else Term.constant(if_false, if_true.dtype)
        return (self.is_true() if self.dtype == FLOAT32 else self).apply("CHOOSE", if_true, other, dtype=if_true.dtype)

    def given(self, condition: "Term") -> "Term":
        """The same, but a fault wherever the condition is 0."""
        return self.apply("REQUIRE", condition)

    def clamped(self, low: float, high: float) -> "Term":
        """`high` wins where the bounds cross."""
        if (low, high) == (-np.inf, np.inf):
            return self
        if self.dtype == FLOAT32:
            return self.apply("CLAMP", low, high)
        limits = np.iinfo(INT32)
        low, high = (int(min(max(bound, limits.min), limits.max)) for bound in (low, high))
        return self.apply("MAXIMUM", low).apply("MINIMUM", high)

    def cast(self, dtype: DType) -> "Term":
        """As NumPy's `astype`: integers wrap."""
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return self.is_true()
        whole = self.is_true() if self.dtype == BOOL else self
        if FLOAT32 in (dtype, self.dtype):
            return whole.apply("CONVERT", dtype=dtype).wrapped()
        return whole.apply("KEEP", dtype=dtype).wrapped()

    def wrapped(self) -> "Term":
        """Brought back into the range of its dtype, after arithmetic in int32."""
        if self.dtype == BOOL:
            return self.apply("NOT_EQUAL", 0)
        if self.dtype == INT8:
            return (self + 128 & 255) - 128
        return self & 255 if self.dtype == UINT8 else self


def evaluate(asm: Assembler, term: Term) -> View:
    """The result lies in memory in the order of the largest input, so that a transposed one needs no copy."""
    if term.view and term.view.buffer is not _POSITIONS:
        return term.view
    inputs, program, slots = _compile(term if term.operation else term.apply("KEEP"))
    shape = cast("Sizes", broadcast((), *(view.shape for view in inputs)))
    order = max(inputs, key=_weight).broadcast(shape).memory_order if inputs else ()
    views = [view.broadcast(shape).transposed(*order) for view in inputs]
    y = asm.new(term.dtype, [shape[axis] for axis in order])
    sizes, strides = collapse(y.shape, [view.strides for view in views])
    if len(sizes) > _MOST_AXES:
        views = [_counted(asm, view) if view.buffer is _POSITIONS else asm.dense(view) for view in views]
        sizes, strides = [y.size], [[1] for _ in views]
    padding = max(2 - len(sizes), 0)
    operands: list[dict[str, Any]] = [
        {"type": "POSITION"} if view.buffer is _POSITIONS else {"data": view, "type": LANE_TYPES[view.dtype]}
        for view in views
    ]
    cycles = sum(2 if statement[0] in _CHEAP else 8 for statement in program) / asm.machine.lanes
    tasks, task_size = asm.machine.split(y.size, cycles, 64)
    table = np.array([(ENUMERATORS[operation], *rest) for operation, *rest in program], INT32)
    instruction = asm.emit(
        "Pointwise", tasks, scratch=4 * slots * (_TILE + asm.machine.lanes), program=View.of(table), y=y,
        length=len(program), y_is_bytes=y.dtype.itemsize == 1, input_count=len(views), tile=_TILE,
        rank=padding + len(sizes), size=y.size, task_size=task_size, shape=[1] * padding + sizes,
        inputs=[operand | {"strides": [0] * padding + steps} for operand, steps in zip(operands, strides, strict=True)],
    )  # fmt: skip
    for view in reversed(views):
        instruction.may_overwrite(view, y)
    return y.transposed(*np.argsort(order).tolist())


def _counted(asm: Assembler, positions: View) -> View:
    """Positions over too many axes, written out one axis at a time."""
    total = asm.reshape(View.of(np.zeros((), INT32)), 1)
    for size, stride in zip(positions.shape, positions.strides, strict=True):
        line = Term.of(asm.reshape(total, total.size, 1)) + Term.positions((1, size), (0, stride))
        total = asm.dense(evaluate(asm, line))
    return asm.reshape(total, *positions.shape)


def _weight(view: View) -> int:
    """How many different elements it has in memory."""
    sizes = (example(size) for size, stride in zip(view.shape, view.strides, strict=True) if example(stride))
    return 0 if view.buffer is _POSITIONS else int(np.prod(list(sizes)))


def _compile(result: Term) -> tuple[list[View], list[tuple[Any, ...]], int]:
    """The inputs, the statements, and the number of slots."""
    order: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in order:
            for operand in term.operands:
                visit(operand)
            order[term] = None

    visit(result)
    inputs = [term for term in order if term.view]
    last_reads = {operand: term for term in order for operand in term.operands}
    slots, count = {term: slot for slot, term in enumerate(inputs)}, len(inputs)
    free: list[int] = []
    program = []
    for term in order:
        if term.view:
            continue
        slots[term], count = (free.pop(), count) if free else (count, count + 1)
        a, b, c = ([slots[operand] for operand in term.operands] * 3 + [0] * 3)[:3]
        if term.operation in ("CONSTANT", "FUNCTION"):
            b, c = term.settings
        moves_bits = term.operation in ("KEEP", "CHOOSE", "REQUIRE")
        is_float = bool(term.operands) and term.operands[0].dtype == FLOAT32 and not moves_bits
        program.append((term.operation, is_float, slots[term], a, b, c))
        free += [
            slots[operand]
            for operand in dict.fromkeys(term.operands)
            if last_reads[operand] is term and not operand.view
        ]
    return [term.view for term in inputs if term.view], program, count


def _bits(value: float, dtype: DType) -> int:
    with np.errstate(over="ignore"):
        return int(np.float32(value).view(INT32)) if dtype == FLOAT32 else int(value)
