"""Make the mutant that a seed stands for."""

import functools
import random
import struct
from typing import NamedTuple
from unittest import mock

import flatbuffers
import numpy as np

from dotms._ir.dtypes import DTYPES
from dotms._read.identify import identify
from dotms._read.records import decode
from dotms._write.records import encode
from mutation.edits import Editor
from mutation.values import is_small, other, refitted
from support.files import encrypted

_RAW_SHARE = 0.15
_ENCRYPTED_SHARE = 0.06
_INSTRUCTION_SETS = ["baseline", "dotprod", "avx2", "avx2vnni", "avx512", "avx512vnni"]


class Mutant(NamedTuple):
    description: str
    data: bytes
    inputs: list
    threads: int
    instruction_set: str


def mutant(corpus, seed):
    rng = random.Random(seed)
    specimen = _choose(rng, corpus)
    if rng.random() < _RAW_SHARE:
        edits, data, inputs = ["raw"], _damaged_bytes(rng, specimen.data), specimen.inputs
    else:
        edits, data, inputs = _edited(rng, specimen, corpus)
    if rng.random() < _ENCRYPTED_SHARE:
        edits, data = [*edits, "encryption"], _encrypted(rng, data)
    description = f"{specimen.name} after {', '.join(edits)}"
    return Mutant(description, data, inputs, rng.choice([1] * 8 + [2, 3]), rng.choice(_INSTRUCTION_SETS))


def _encrypted(rng, data):
    """In up to three blocks. Half of the time, a header is then damaged or the end is cut."""
    block = len(data) // rng.randint(1, 3) + 1
    wrapped = bytearray(encrypted(data, block_size=block))
    if rng.random() < 0.4:
        at = rng.randrange(0, len(wrapped) or 1, block + 48) + rng.choice([0, 4, 20, 24, 28, 44, 48])
        wrapped[at : at + 4] = (other(rng, int.from_bytes(wrapped[at : at + 4], "little")) % 2**32).to_bytes(
            4, "little"
        )
    return bytes(wrapped[: rng.randrange(len(wrapped) + 1)] if rng.random() < 0.15 else wrapped)


def _choose(rng, corpus):
    return rng.choice(rng.choice(rng.choice(corpus)))


def _decoded(data):
    schema = identify(buffer := memoryview(data))
    return decode(buffer, schema)[0], schema


def _edited(rng, specimen, corpus):
    def donor():
        while True:
            root, its_schema = _decoded(_choose(rng, corpus).data)
            if its_schema == schema and root.nodes:
                return rng.choice(root.nodes)

    identifier = specimen.data[4:8] if specimen.data[4:7] == b"MSL" else None
    while True:
        root, schema = _decoded(specimen.data)
        editor = Editor(rng, root, schema, specimen.inputs, donor)
        edits = [editor.edit() for _ in range(rng.choice([1, 1, 1, 2, 2, 3, 4]))]
        try:
            return edits, encode(root, schema, identifier), _inputs(rng, editor)
        except (TypeError, OverflowError):  # A number that does not fit its field.
            continue


def _inputs(rng, editor):
    """The specimen's arrays, refitted to what the mutant declares where that is of a modest size."""
    inputs, tensors = [], editor.root.all_tensors
    for index in editor.root.input_index.tolist():
        feed = editor.feeds.get(index, np.arange(3))
        if index < len(tensors):
            dims, free = tensors[index].dims.tolist(), rng.choice([None, None, None, 0, 1, 5])
            sizes = [*(feed.shape if free is None else ()), *[1 if free is None else free] * len(dims)]
            shape = [dim if dim >= 0 else size for dim, size in zip(dims, sizes, strict=False)]
            dtype = DTYPES.get(tensors[index].data_type, feed.dtype)
            feed = refitted(feed, shape if is_small(shape) else feed.shape, dtype)
        inputs.append(feed)
    return inputs


def _damaged_bytes(rng, data):
    damaged = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, size = rng.choice(_structure(data)) if rng.random() < 0.85 else (rng.randrange(len(data)), 1)
        old = int.from_bytes(damaged[at : at + size], "little")
        elsewhere = rng.choice(_structure(data))[0] - at
        new = rng.choice([other(rng, old), other(rng, old), old + 4, old - 4, elsewhere, len(data) - at])
        damaged[at : at + size] = (new % 256**size).to_bytes(size, "little")
    return bytes(damaged[: rng.randrange(len(data))] if rng.random() < 0.05 else damaged)


@functools.lru_cache(64)
def _structure(data):
    """The place and size of each offset, vtable entry, length and scalar, found by watching the reader."""
    places, get, schema = set(), flatbuffers.encode.Get, _decoded(data)[1]

    def watched(packer, buffer, at):
        if len(buffer) == len(data):
            places.add((at, packer.size))
        return get(packer, buffer, at)

    with mock.patch.object(flatbuffers.encode, "Get", watched):
        decode(memoryview(data), schema)
    # A string's length is at the other end of an offset, and is read in another way.
    targets = {at + struct.unpack_from("<I", data, at)[0] for at, size in places if size == 4}
    return sorted(places | {(at, 4) for at in targets if at + 4 <= len(data)})
