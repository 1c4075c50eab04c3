"""A Custom operator whose kernel the app supplies. Nothing that it returns is trusted."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from dotms._errors import Error
from dotms._ir.dims import Undetermined
from dotms._ir.dtypes import STRING, Array, code_of, dtype_of, is_storable
from dotms._ir.facts import AnyFact, Fact
from dotms._ir.limits import MAX_RANK
from dotms._ir.operator import Operator, parameters


class Callback:
    """A function of the app's, bound to a node's attributes. It is equal only to itself."""

    def __init__(self, role: str, function: Callable[..., Any], attributes: Mapping[str, bytes]) -> None:
        self.role, self._function = role, function
        self._keywords = {"attributes": MappingProxyType(attributes)} if _takes_attributes(function) else {}

    def __repr__(self) -> str:
        return self.role

    def __call__(self, *arguments: object) -> Any:
        try:
            return self._function(*arguments, **self._keywords)
        except Exception as error:  # A plain Error, since neither the file nor the inputs need be at fault.
            raise Error(f"{self.role} raised {type(error).__name__}: {error}") from error


def _takes_attributes(function: Callable[..., Any]) -> bool:
    try:
        return "attributes" in inspect.signature(function).parameters
    except ValueError:  # Some functions written in C have no signature.
        return False


@parameters
class Supplied(Operator):
    kernel: Callback
    shape_rule: Callback | None
    output_count: int

    is_pure = False

    @classmethod
    def of(cls, kind: str, kernel: Callable[..., Any], attributes: Mapping[str, bytes], outputs: int) -> "Supplied":
        infer = getattr(kernel, "infer", None)
        rule = None if infer is None else Callback(f"the `infer` for {kind!r}", infer, attributes)
        return cls(Callback(f"the kernel for {kind!r}", kernel, attributes), rule, outputs)

    @property
    def name(self) -> str:
        return "Custom"

    def infer(self, *inputs: Fact) -> tuple[Fact, ...]:
        if self.shape_rule is None:
            raise Undetermined
        pairs = self.shape_rule(*[(tuple(map(int, fact.sizes)), fact.dtype) for fact in inputs])
        try:
            facts = [Fact(np.dtype(dtype), tuple(map(operator.index, shape))) for shape, dtype in pairs]
        except (TypeError, ValueError):
            raise Error(f"{self.shape_rule} must return a list of (shape, dtype), not {pairs!r}") from None
        return self._checked(self.shape_rule, facts)

    def run(self, *inputs: Array) -> tuple[Array, ...]:
        returned = self.kernel(*map(_read_only, inputs))
        results = returned if isinstance(returned, tuple | list) else [returned]
        for result in results:
            if not isinstance(result, np.ndarray | np.generic):
                raise Error(f"{self.kernel} must return NumPy arrays, not {type(result).__name__}")
            if result.dtype == STRING and not all(isinstance(element, bytes) for element in result.flat):
                raise Error(f"{self.kernel} returned an array of objects that are not all bytes")
        facts = self._checked(self.kernel, [Fact(result.dtype, result.shape) for result in results])
        # A copy is dense and aligned, and shares nothing with the inputs or with a buffer that the kernel keeps.
        return tuple(np.array(result, fact.dtype, order="C") for result, fact in zip(results, facts, strict=True))

    def check_planned(self, results: Sequence[Any], planned: Sequence[AnyFact]) -> None:
        """Later kernels were made for the planned facts. Asking `infer` again could give another answer."""
        for position, (result, fact) in enumerate(zip(results, planned, strict=True)):
            got = Fact(result.dtype, result.shape)
            if isinstance(fact, Fact) and (got.dtype, got.shape) != (fact.dtype, fact.shape):
                raise Error(f"{self.kernel} returned {got} as output {position}, but its `infer` gave {fact}")

    def _checked(self, source: Callback, facts: Sequence[Fact]) -> tuple[Fact, ...]:
        if len(facts) != self.output_count:
            raise Error(f"{source} gave {len(facts)} output(s), but the node has {self.output_count}")
        for fact in facts:
            if not is_storable(fact.dtype):
                raise Error(f"{source} gave the dtype {fact.dtype}, which a model cannot hold")
            if fact.rank > MAX_RANK or min(fact.sizes, default=0) < 0:
                raise Error(f"{source} gave {fact}; a shape has at most {MAX_RANK} sizes, and none is negative")
        return tuple(fact.like(dtype=dtype_of(code_of(fact.dtype))) for fact in facts)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
