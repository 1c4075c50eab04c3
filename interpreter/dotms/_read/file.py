"""Read a whole model file."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from dotms._errors import Error, InvalidModelError, UnsupportedError
from dotms._ir.dtypes import Array
from dotms._ir.graph import Origin
from dotms._ir.limits import DEFAULT_MAX_MEMORY
from dotms._ir.record import Record
from dotms._ir.tensor import Tensor
from dotms._read.budget import Budget, check_sharing
from dotms._read.content import Content
from dotms._read.encrypted import Key, decrypt, is_encrypted
from dotms._read.external import file_name
from dotms._read.identify import declared_schema, identify
from dotms._read.packed import untile_weights
from dotms._read.records import decode
from dotms._read.tensors import bytes_of, read_tensors

ModelSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


class Paths(NamedTuple):
    """The files that a model came from."""

    model: Path | None
    weights: tuple[Path, ...]


NO_PATHS = Paths(None, ())


@dataclass(frozen=True, slots=True)
class File:
    """A decoded file in which every index is in range."""

    origin: Origin
    root: Record
    tensors: list[Tensor]
    paths: Paths


def read_file(source: ModelSource, max_memory: int = DEFAULT_MAX_MEMORY, key: Key | None = None) -> File:
    """`max_memory` bounds what compressed and external constants take in all."""
    if isinstance(source, bytes | bytearray | memoryview):
        content, path = Content.of_bytes(source), None
    else:
        content, path = Content.of_file(Path(source)), Path(source).absolute()
    if was_encrypted := is_encrypted(content.bytes):
        content = decrypt(content.bytes, key)
    buffer = content.bytes.toreadonly()
    try:
        schema = identify(buffer, is_secret=was_encrypted)
    except Error as error:
        raise (type(error)(f"the key is right, but once decrypted, {error}") if was_encrypted else error) from None
    root, views = decode(buffer, schema)
    if any(map(_is_decoy, root.nodes)):
        raise UnsupportedError("the file is obfuscated; only its vendor's closed library can restore it")
    _check_indices(root)
    check_sharing(root, len(buffer))
    has_1_0_layout = declared_schema(buffer) is None and not root.sub_graph
    origin = Origin(schema, has_1_0_layout, root.name or "", root.version or "", root.fmk_type)
    content.keep_only(views)
    folder, budget = path and path.parent, Budget(max_memory)
    names: set[str] = set()

    def tiles_of(record: Record) -> Array:
        names.update(entry.location or "" for entry in record.external_data if entry.length and not len(record.data))
        return bytes_of(record, folder, budget)

    if schema == "current":
        untile_weights(root, tiles_of)
    tensors = read_tensors(root, origin, folder, budget)
    names.update(entry.location or "" for tensor in tensors for entry in tensor.stored.get("external_data", ()))
    weights = tuple(folder / file_name(name) for name in sorted(names) if folder)
    return File(origin, root, tensors, Paths(path, weights))


def _is_decoy(node: Record) -> bool:
    return bool(node.primitive and node.primitive.value and node.primitive.value.table == "GenOP")


def _check_indices(root: Record) -> None:
    def check(owner: str, kind: str, count: int, *vectors: np.ndarray) -> None:
        highest = max((max(vector.tolist(), default=-1) for vector in vectors), default=-1)
        if highest >= count:
            raise InvalidModelError(f"{owner} refers to {kind} {highest}, but the file has only {count}")

    tensors = len(root.all_tensors)
    check("the model", "tensor", tensors, root.input_index, root.output_index)
    for node in root.nodes:
        check(f"node {node.name!r}", "tensor", tensors, node.input_index, node.output_index)
    for index, subgraph in enumerate(root.sub_graph):
        check(f"subgraph {index}", "tensor", tensors, subgraph.input_indices, subgraph.output_indices)
        check(f"subgraph {index}", "node", len(root.nodes), subgraph.node_indices)
    if not len(root.output_index):
        raise InvalidModelError("the model has no outputs")
