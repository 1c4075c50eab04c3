"""What every operator is: parameters, a shape rule and a NumPy kernel."""

import functools
import inspect
import sys
from collections.abc import Sequence
from dataclasses import MISSING, FrozenInstanceError, dataclass, fields, replace
from enum import Enum
from typing import Any, ClassVar, TypeVar, dataclass_transform

import numpy as np

from dotms._ir.dims import Dim
from dotms._ir.dtypes import Array
from dotms._ir.facts import Fact

_Op = TypeVar("_Op", bound="Operator")


@dataclass_transform(frozen_default=True)
def parameters(kind: type[_Op]) -> type[_Op]:
    """Declare the fields of an operator without registering it: for base classes, and operators that no file holds."""
    kind.__doc__ = kind.__doc__ or kind.__name__  # Or `dataclass` spends long on making one up.
    return dataclass(init=False, repr=False, eq=False, match_args=False)(kind)


@parameters
class Operator:
    """Subclasses give `infer` and `run` real signatures, one parameter per input; `infer`'s sets the input count.

    Each returns one result, or a tuple with one per output.
    """

    value_inputs: ClassVar[tuple[int, ...]] = ()
    """Inputs whose values `infer` validates. If one is only known at run time, `infer` is called again then."""

    takes_any_value: ClassVar[bool] = False
    """Whether `infer` also accepts `ListFact`, `ClosureFact` and `Opaque`."""

    reads_elements: ClassVar[bool] = True
    """False if its results depend only on the shapes of its inputs."""

    is_pure: ClassVar[bool] = True
    """False keeps the node from being folded, merged with its twin or dropped."""

    keeps_samples_apart: ClassVar[bool] = False
    """True if it mixes the entries of axis 0 only in ways that show in its shapes."""

    takes_epilogue: ClassVar[bool] = False
    """Whether it is a product, whose kernel can add a residual and apply an activation before it stores its sums."""

    # What `dataclass(frozen=True)` would generate, written once: generating it for every operator doubles import time.

    def __init__(self, *values: Any, **named: Any) -> None:
        kind: type = type(self)
        defaults = _defaults(kind)
        given = defaults | dict(zip(defaults, values, strict=False)) | named
        if len(given) != len(defaults) or len(values) > len(defaults) or any(v is MISSING for v in given.values()):
            raise TypeError(f"{kind.__name__} takes the fields {list(defaults)}")
        vars(self).update(given)

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(name)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        """With the fields that differ from their defaults."""
        kind: type = type(self)
        changed = ((name, value) for name, value in vars(self).items() if value != _defaults(kind)[name])
        text = ", ".join(f"{name}={value.name if isinstance(value, Enum) else value}" for name, value in changed)
        return f"{kind.__name__}[{text}]" if text else kind.__name__

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def inner(self) -> "Operator":
        """Itself, without any `Wrapper`."""
        return self

    def with_inner(self, op: "Operator") -> "Operator":
        """Another operator on the same inputs, in the same wrappers."""
        return op

    @property
    def arity(self) -> range:
        code, defaults = type(self).infer.__code__, type(self).infer.__defaults__ or ()
        named = code.co_argcount - 1
        return range(named - len(defaults), sys.maxsize if code.co_flags & inspect.CO_VARARGS else named + 1)

    def infer(self, *inputs: Any, **_: Any) -> Any:
        """Validate the inputs' facts, raising a `dotms.Error` that says what is wrong, and return the outputs'."""
        raise NotImplementedError

    def run(self, *inputs: Any, **_: Any) -> Any:
        """Compute from inputs that `infer` accepted, checking only what depends on data. Never writes to them."""
        raise NotImplementedError

    def run_on_dims(self, *inputs: Fact) -> Array | None:
        """Follow a shape computation: the small integer output as an object array of `Dim`, or None."""
        return None

    def scratch_bytes(self, *inputs: Any, **_: Any) -> int:
        """Memory that `run` needs for these static facts, if that can far exceed its inputs and outputs."""
        return 0

    def elementwise_inputs(self, count: int) -> int:
        """If each output element follows from the matching elements of the first inputs: how many they are. Else 0.

        Any further inputs hold one number each.
        """
        return 0

    def multiply_adds(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Dim:
        """Those of its convolutions and matrix products, by their definitions. Other work counts for nothing."""
        return 0

    def weight_channel_axis(self, weight: Fact, output: Fact) -> int | None:
        """If the output is linear in inputs 1 and 2: the axis of input 1, from the end, that runs along its last."""
        return None

    def quantized_axis(
        self, position: int, values: Sequence[Any], release: tuple[int, ...], *, on_integers: bool
    ) -> int:
        """The axis along which a converter of that release quantizes an input per channel.

        `values` has the constant inputs, and None for the others. `on_integers` says that activations are quantized.
        """
        return 0


@functools.cache
def _defaults(kind: type) -> dict[str, Any]:
    return {field.name: field.default for field in fields(kind)}


def _forwarded(trait: str) -> Any:
    return property(lambda self: getattr(self.op, trait))


@parameters
class Wrapper(Operator):
    """Adds work around another operator, and has its name and traits."""

    op: Operator

    name = _forwarded("name")
    inner = _forwarded("inner")
    value_inputs = _forwarded("value_inputs")
    takes_any_value = _forwarded("takes_any_value")
    reads_elements = _forwarded("reads_elements")
    is_pure = _forwarded("is_pure")
    keeps_samples_apart = _forwarded("keeps_samples_apart")

    def with_inner(self, op: Operator) -> Operator:
        return replace(self, op=self.op.with_inner(op))

    def elementwise_inputs(self, count: int) -> int:
        return self.op.elementwise_inputs(count)

    def multiply_adds(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Dim:
        return self.op.multiply_adds(inputs, outputs)


class Rearrangement(Operator):
    """An operator that only moves elements, so its kernel serves any dtype, dimensions included."""

    data_inputs: ClassVar[slice] = slice(0, 1)
    """The inputs whose elements are moved; the others say how."""

    def run_on_dims(self, *inputs: Fact) -> Any:
        data = range(len(inputs))[self.data_inputs]
        return self.run(*(as_dims(fact) if i in data else fact.array() for i, fact in enumerate(inputs)))


def as_dims(fact: Fact) -> Array:
    """A small integer tensor as an object array of `Dim`."""
    dims = np.empty(len(elements := fact.dims()), object)
    dims[:] = elements
    return dims.reshape(fact.sizes)
