"""What the official tools write in special cases: encrypted files, tiled weights and bfloat16."""

import struct
from typing import NamedTuple

import numpy as np

from dotms._ir.record import Record
from support.builder import Handle

KEY = bytes.fromhex("8f1e2d3c4b5a69788796a5b4c3d2e1f0")


def encrypted(data, key=KEY, block_size=2**26, nonce_length=12):
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    blocks = []
    for start in range(0, len(data), block_size):
        iv = np.random.default_rng(start).bytes(16)
        sealed = AESGCM(key).encrypt(iv[:nonce_length], data[start : start + block_size], None)
        text, tag = sealed[:-16], sealed[-16:]
        blocks += [b"\xd8\x5e\x3a\x7f", tag, struct.pack("<ii16si", 24 + len(text), 16, iv, len(text)), text]
    return b"".join(blocks)


def bfloat16(g, array, name=None):
    """A constant that holds the upper half of each float32."""
    return g.constant(array, name, data_type=45, data=array.view(np.uint16)[..., 1::2].copy().view(np.uint8).ravel())


class TiledWeight(NamedTuple):
    handle: Handle
    attributes: dict
    is_int8: bool


def tiled_weight(g, matrices, *, is_transposed=False, **fields):
    """`matrices` is [..., K, N], however the file is to declare it."""
    stack, is_int8 = matrices.reshape(-1, *matrices.shape[-2:]), matrices.dtype == np.int8
    (count, depth, columns), (width, step) = stack.shape, (16, 4) if is_int8 else (8, 1)
    panels, steps = -(-columns // width), -(-depth // step)
    tiles = np.full((count, panels, steps, width, step), 99, matrices.dtype)
    for (b, k, n), value in np.ndenumerate(stack):
        tiles[b, n // width, k // step, n % width, k % step] = value
    declared = matrices.swapaxes(-1, -2) if is_transposed else matrices
    handle = g.constant(declared, "w", data=tiles.ravel().view(np.uint8), **fields)
    sizes = {"b_batch": count, "deep": depth, "col": columns, "deep_align": steps * step, "col_align": panels * width}
    return TiledWeight(handle, sizes | {"transpose_b": int(is_transposed)}, is_int8)


def packed_product(g, x, weight, *bias, **changes):
    attributes = {"activation_type": 0, "transpose_a": 0, "cpu_option": "ARM64SIMD_DOT"} | weight.attributes | changes
    attr = [Record("Attribute", name=name, data=list(str(value).encode())) for name, value in attributes.items()]
    sums = [np.zeros(weight.attributes["b_batch"] * weight.attributes["col_align"], np.int32)] * weight.is_int8
    inputs = (x, weight.handle, *bias, *sums)
    return g.Custom(*inputs, type="MatmulFusionPacked", attr=attr, quant_type=6 * weight.is_int8)
