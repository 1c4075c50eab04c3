"""FarmHash's Fingerprint64, the hash that string models are trained with.

Python's integers do not wrap, so a value is cut to 64 bits wherever its high bits would otherwise move down.
"""

import struct
from typing import TypeVar

from dotms._ir.dtypes import Array

_Words = TypeVar("_Words", int, Array)

_MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def fingerprint(data: bytes) -> int:
    length = len(data)
    if length > 64:
        return _fingerprint_blocks(data)
    if length > 16:
        return _fingerprint_17_to_64(data)
    if length >= 8:
        first, last = _words(data[:8] + data[-8:])
        return fingerprint_ends(first, last, length)
    if length >= 4:
        first, last = (int.from_bytes(end, "little") for end in (data[:4], data[-4:]))
        return _mix(length + (first << 3), last, _K2 + 2 * length)
    if length:
        y, z = data[0] + (data[length // 2] << 8), length + (data[-1] << 2)
        return _fold(y * _K2 ^ z * _K0) * _K2 & _MASK
    return _K2


def fingerprint_ends(first: _Words, last: _Words, length: int) -> _Words:
    """The fingerprint of 8 to 16 bytes, from the first and last eight. Also takes uint64 arrays of them."""
    factor = _K2 + 2 * length
    a: _Words = first + _K2
    u: _Words = _rotate(last, 37) * factor + a
    v: _Words = (_rotate(a, 25) + last) * factor
    return _mix(u, v, factor)


def _fingerprint_17_to_64(data: bytes) -> int:
    factor = _K2 + 2 * len(data)
    a, b, d, c = _words(data[:16] + data[-16:])
    a, c, d = a * (_K1 if len(data) <= 32 else _K2), c * factor, d * _K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    z = _mix(y, a + _rotate(b + _K2, 18) + c, factor)
    if len(data) <= 32:
        return z
    e, f, g, h = _words(data[16:32] + data[-32:-16])
    e, g, h = e * factor, (y + g) * factor, (z + h) * factor
    return _mix(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _fingerprint_blocks(data: bytes) -> int:
    """Digest 64 bytes at a time. The last block is the last 64 bytes, so it may overlap the one before."""
    seed = 81
    x, y = seed * _K2 + _words(data[:8])[0], seed * _K1 + 113
    z = _fold(y * _K2 + 113) * _K2
    v = w = (0, 0)
    factor, weight = _K1, 1
    for end in range(64, len(data) + 64, 64):
        if end >= len(data):
            factor, weight = _K1 + ((z & 0xFF) << 1), 9
            joined = w[0] + (len(data) - 1) % 64
            v, w = (v[0] + joined, v[1]), (2 * joined + v[0], w[1])
        block = _words(data[end - 64 : end] if end < len(data) else data[-64:])
        x = _rotate(x + y + v[0] + block[1], 37) * factor ^ w[1] * weight
        y = _rotate(y + v[1] + block[6], 42) * factor + v[0] * weight + block[5]
        z = _rotate(z + w[0], 33) * factor
        v, w = _absorb(block[:4], v[1] * factor, x + w[0]), _absorb(block[4:], z + w[1], y + block[2])
        x, z = z, x
    return _mix(_mix(v[0], w[0], factor) + _fold(y) * _K0 + z, _mix(v[1], w[1], factor) + x, factor)


def _absorb(words: tuple[int, ...], a: int, b: int) -> tuple[int, int]:
    first = a + words[0]
    total = first + words[1] + words[2]
    return (total + words[3]) & _MASK, (_rotate(b + first + words[3], 21) + _rotate(total, 44) + first) & _MASK


def _words(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 8}Q", data)


def _rotate(word: _Words, bits: int) -> _Words:
    word = word & _MASK
    return (word >> bits | word << (64 - bits)) & _MASK


def _fold(word: _Words) -> _Words:
    word = word & _MASK
    return word ^ word >> 47


def _mix(u: _Words, v: _Words, factor: int) -> _Words:
    mixed: _Words = _fold((v ^ _fold((u ^ v) * factor)) * factor) * factor
    return mixed & _MASK
