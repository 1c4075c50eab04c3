"""The quantization records of a tensor."""

from dataclasses import dataclass

from dotms._dtypes import Array


@dataclass(frozen=True, slots=True, eq=False)
class Quantization:
    """One record per layer or per channel. The real value of `q` is `(q - zero_point) * scale`."""

    scale: Array
    zero_point: Array
