"""Read a whole model file."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.graph import Origin
from dotms._ir.limits import DEFAULT_MAX_MEMORY
from dotms._ir.record import Record
from dotms._ir.tensor import Tensor
from dotms._read.budget import check_sharing
from dotms._read.content import Content
from dotms._read.external import file_name
from dotms._read.identify import declared_schema, identify
from dotms._read.records import decode
from dotms._read.tensors import read_tensors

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


def read_file(source: ModelSource, max_memory: int = DEFAULT_MAX_MEMORY) -> File:
    """`max_memory` bounds what compressed and external constants take in all."""
    if isinstance(source, bytes | bytearray | memoryview):
        content, path = Content.of_bytes(source), None
    else:
        content, path = Content.of_file(Path(source)), Path(source).absolute()
    buffer = content.bytes.toreadonly()
    schema = identify(buffer)
    root, views = decode(buffer, schema)
    if root.fields.get("obfuscate") or any(_is_decoy(node) for node in root.nodes):
        raise UnsupportedError("the file is obfuscated; only its vendor's closed library can restore it")
    _check_indices(root)
    check_sharing(root, len(buffer))
    has_1_0_layout = declared_schema(buffer) is None and not root.sub_graph
    origin = Origin(schema, has_1_0_layout, root.name or "", root.version or "", root.fmk_type)
    content.keep_only(views)
    tensors = read_tensors(root, origin, path and path.parent, max_memory)
    names = sorted({entry.location or "" for tensor in tensors for entry in tensor.stored.get("external_data", ())})
    return File(origin, root, tensors, Paths(path, tuple(path.parent / file_name(name) for name in names if path)))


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
