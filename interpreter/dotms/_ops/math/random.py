"""Random numbers. A seeded operator gives the same numbers on every run; seeds of 0 ask for fresh ones."""

import os

import numpy as np

from dotms._ir.dtypes import FLOAT32, Array, DType
from dotms._ir.facts import Fact, ints
from dotms._ir.operator import Operator, parameters
from dotms._ops.array.generators import requested_shape
from dotms._ops.registry import operator

_WORD = 2**32
_MANTISSA = 2**23


@operator()
class RandomNormal(Operator):
    """Shaped like its input. `scale` is the standard deviation."""

    seed: float = 0.0
    mean: float = 0.0
    scale: float = 0.0

    @property
    def is_pure(self) -> bool:  # type: ignore[override]
        return self.seed != 0

    def infer(self, like: Fact) -> Fact:
        return like.like(dtype=_float_type(like.dtype))

    def run(self, like: Array) -> Array:
        normal = _standard_normal(like.shape, int(np.float32(self.seed + 0.0).view(np.uint32)))  # -0.0 + 0.0 is 0.0.
        return (normal * self.scale + self.mean).astype(_float_type(like.dtype))


@parameters
class _Draw(Operator):
    """Draws float32 numbers in the shape that its input holds."""

    seed: int = 0
    seed2: int = 0

    value_inputs = (0,)

    @property
    def is_pure(self) -> bool:  # type: ignore[override]
        return bool(self.seed or self.seed2)

    def infer(self, shape: Fact) -> Fact:
        return Fact(FLOAT32, requested_shape(shape))


@operator()
class RandomStandardNormal(_Draw):
    def run(self, shape: Array) -> Array:
        return _standard_normal(ints(shape), self.seed2 or self.seed)


@operator()
class UniformReal(_Draw):
    """In [0, 1). With a seed, these are the numbers of TensorFlow's first draw."""

    def run(self, shape: Array) -> Array:
        result = np.empty(ints(shape), FLOAT32)
        key = self.seed if self.is_pure else int.from_bytes(os.urandom(8))
        words = _philox(-(-result.size // 4), key, self.seed2)
        result.ravel()[:] = words[: result.size] % _MANTISSA / _MANTISSA
        return result


def _float_type(dtype: DType) -> DType:
    return dtype if dtype.kind == "f" else FLOAT32


def _standard_normal(shape: tuple[int, ...], seed: int) -> Array:
    return np.random.default_rng(seed % 2**64 or None).standard_normal(shape, np.float32)


def _philox(blocks: int, key: int, stream: int) -> Array:
    """Philox4x32-10: four 32-bit words for each of the counters (0, stream), (1, stream) and so on."""
    key_high, key_low = divmod(key % 2**64, _WORD)
    b, a = np.divmod(np.arange(blocks, dtype=np.uint64), _WORD)
    d, c = np.divmod(np.full(blocks, stream % 2**64, np.uint64), _WORD)
    for _ in range(10):
        left, right = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (right >> 32) ^ b ^ key_low, right & (_WORD - 1), (left >> 32) ^ d ^ key_high, left & (_WORD - 1)
        key_low, key_high = (key_low + 0x9E3779B9) % _WORD, (key_high + 0xBB67AE85) % _WORD
    return np.stack([a, b, c, d], axis=1).ravel()
