"""Operators on quantized tensors. Each holds the encodings that it needs, so that kernels see plain integers.

An encoding describes integers only. A float tensor holds real values, even where the file gives it records.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from dotms._errors import UnsupportedError
from dotms._ir.dims import Undetermined, differ
from dotms._ir.dtypes import FLOAT32, INT8, UINT8, Array, DType, dtype_name
from dotms._ir.facts import SMALL, AnyFact, Fact
from dotms._ir.operator import Operator, Wrapper, parameters
from dotms._ir.quantization import Encoding
from dotms._ops.registry import Source, operator, populates
from dotms._ops.rules import FLOATS, normalize_axis, require, require_kind

__all__ = ["Dequantize", "Encoding", "QuantDTypeCast", "Quantize", "Quantized", "Requantize", "Shift"]


@parameters
class Quantized(Wrapper):
    """Dequantize the inputs, run a float operator, and quantize its outputs. None leaves a position as it is."""

    inputs: tuple[Encoding | None, ...]
    outputs: tuple[Encoding | None, ...]

    @property
    def arity(self) -> range:
        return self.op.arity

    @property
    def has_channels(self) -> bool:
        """Whether an encoding is tied to an axis."""
        return any(encoding.is_per_channel for encoding in self.inputs if encoding)

    def elementwise_inputs(self, count: int) -> int:
        return 0 if self.has_channels else self.op.elementwise_inputs(count)

    def infer(self, *inputs: AnyFact) -> tuple[AnyFact, ...]:
        results = _as_tuple(self.op.infer(*self._real_facts(inputs)))
        require(len(results) == len(self.outputs), f"it makes {len(results)} outputs, but has {len(self.outputs)}")
        return tuple(
            fact.like(dtype=encoding.dtype) if encoding and _is_float(fact) else fact
            for fact, encoding in zip(results, self.outputs, strict=True)
        )

    def run(self, *inputs: Any) -> tuple[Any, ...]:
        results = _as_tuple(self.op.run(*map(_real, inputs, self.inputs)))
        return tuple(
            encoding.quantize(np.asarray(result)) if encoding and _is_float(result) else result
            for result, encoding in zip(results, self.outputs, strict=True)
        )

    def scratch_bytes(self, *inputs: AnyFact) -> int:
        real = self._real_facts(inputs)
        copies = [fact for fact, encoding in zip(real, self.inputs, strict=True) if encoding]
        with suppress(Undetermined):  # Only running tells the shapes of some.
            copies += 3 * _as_tuple(self.op.infer(*real))  # Each result, and the temporaries of its rounding.
        return self.op.scratch_bytes(*real) + sum(f.nbytes for f in copies if isinstance(f, Fact) and f.is_static)

    def _real_facts(self, inputs: tuple[AnyFact, ...]) -> list[AnyFact]:
        facts = list(inputs)
        for position, (fact, encoding) in enumerate(zip(inputs, self.inputs, strict=True)):
            if encoding and isinstance(fact, Fact) and not _is_float(fact):
                _check_encoded(fact, encoding, f"input {position}")
                value = fact.value
                is_read = value is not None and (value.size <= SMALL or position in self.value_inputs)
                facts[position] = Fact(FLOAT32, fact.shape, _real(value, encoding) if is_read else None)
        return facts


@operator()
class QuantDTypeCast(Operator):
    """As the file has it. It becomes one of the conversions below, by the records of its tensors."""

    src_t: int = 0
    dst_t: int = 0
    axis: int = 0

    def quantized_axis(
        self, position: int, values: Sequence[Any], release: tuple[int, ...], *, on_integers: bool
    ) -> int:
        return 0 if self.axis == 0 else -1


@populates("current", "QuantDTypeCast", QuantDTypeCast)
@populates("v0", "QuantDTypeCast", QuantDTypeCast)
def _populate_cast(source: Source) -> QuantDTypeCast:
    if len(source.inputs) == 5:
        raise UnsupportedError("its five-input form (dequant_strategy ON_THE_FLY) is for accelerators only")
    return source.build(QuantDTypeCast)


class _Conversion(Operator):
    @property
    def name(self) -> str:
        return QuantDTypeCast.__name__

    def elementwise_inputs(self, count: int) -> int:
        return not any(isinstance(field, Encoding) and field.is_per_channel for field in vars(self).values())


@parameters
class Quantize(_Conversion):
    encoding: Encoding
    was_uint8: bool = False  # Round an int8 result as its uint8 form would be: halves go up.

    def infer(self, x: Fact) -> Fact:
        require_kind(x, FLOATS, "an input without quantization records")
        return x.like(dtype=self.encoding.dtype)

    def run(self, x: Array) -> Array:
        if not self.was_uint8:
            return self.encoding.quantize(x)
        unsigned = Encoding(UINT8, self.encoding.scale, self.encoding.zero_point + 128)
        return Shift(INT8).run(unsigned.quantize(x))


@parameters
class Dequantize(_Conversion):
    encoding: Encoding | None  # None takes floats only.
    dtype: DType = FLOAT32

    def infer(self, q: Fact) -> Fact:
        if not _is_float(q):
            _check_encoded(q, self.encoding, "the input")
        return q.like(dtype=self.dtype)

    def run(self, q: Array) -> Array:
        real: Array = _real(q, self.encoding)
        return real.astype(self.dtype, copy=False)


@parameters
class Requantize(_Conversion):
    source: Encoding
    target: Encoding

    def infer(self, q: Fact) -> Fact:
        return Dequantize(self.source).infer(q).like(dtype=self.target.dtype)

    def run(self, q: Array) -> Array:
        return self.target.quantize(_real(q, self.source))


@parameters
class Shift(_Conversion):
    """From uint8 to int8 or back, by 128, whatever the records say."""

    dtype: DType

    def infer(self, q: Fact) -> Fact:
        expected = UINT8 if self.dtype == INT8 else INT8
        require(q.dtype == expected, f"the input must be {expected}, as the file declares, not {dtype_name(q.dtype)}")
        return q.like(dtype=self.dtype)

    def run(self, q: Array) -> Array:
        return np.asarray(q.view(UINT8) ^ np.uint8(128)).view(self.dtype)


def _check_encoded(fact: Fact, encoding: Encoding | None, role: str) -> None:
    require(encoding, f"{role} is {dtype_name(fact.dtype)}, but has no quantization records")
    assert encoding is not None
    require(fact.dtype == encoding.dtype, f"{role} is quantized as {encoding.dtype}, but is {dtype_name(fact.dtype)}")
    if encoding.is_per_channel:
        channels, records = fact.shape[normalize_axis(encoding.axis, fact.rank)], len(encoding.scale)
        require(not differ(channels, records), f"{role} has {channels} channels, but {records} quantization records")


def _is_float(value: Any) -> bool:
    return isinstance(value, Fact | np.ndarray | np.generic) and value.dtype.kind == "f"


def _real(value: Any, encoding: Encoding | None) -> Any:
    return encoding.dequantize(value) if encoding and isinstance(value, np.ndarray) and not _is_float(value) else value


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)
