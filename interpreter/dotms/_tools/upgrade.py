"""`dotms.upgrade`: a model of any schema as a current-schema file that holds its inferred shapes."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from flatbuffers.builder import BuilderSizeError

from dotms._errors import LimitError
from dotms._infer.graph import infer_graph
from dotms._infer.inputs import input_facts
from dotms._ir.facts import AnyFact, Fact
from dotms._ir.graph import Graph
from dotms._ir.limits import DEFAULT_MAX_MEMORY
from dotms._ir.record import Record
from dotms._ir.tensor import Tensor
from dotms._prepare import require_supported, resolve_numbers
from dotms._prepare.control.dataflow import is_dataflow
from dotms._prepare.control.functions import make_functions
from dotms._prepare.control.order import sort_nodes
from dotms._read.budget import Budget
from dotms._read.external import file_name, read_external
from dotms._read.file import File, ModelSource, read_file
from dotms._read.populate import populate
from dotms._write.annotate import annotated_record, changed
from dotms._write.conventions import follow_conventions
from dotms._write.graph import graph_record, tensors_of
from dotms._write.records import encode
from dotms._write.tensors import stored_size
from dotms._write.weights import carry_weights

_MOST_DATA = 2**31 - 2**26  # A file holds 2 GiB, and its tables need some of that.
_TOO_LARGE = "the new file would pass 2 GiB, which is all that a .ms file can hold"


@dataclass(frozen=True, slots=True)
class Upgraded:
    """The result of `dotms.upgrade`."""

    content: bytes = field(repr=False)
    """The new file."""
    source_schema: Literal["v0", "current"]
    shapes_stored: int
    """How many computed tensors have a known dtype and rank."""
    weight_files: tuple[Path, ...]
    """The external weight files of the source."""
    needs_weight_files: bool
    """Whether they were too large to take in, so that the new file must be kept in the source's folder."""


def upgrade(source: ModelSource, *, max_memory: int = DEFAULT_MAX_MEMORY) -> Upgraded:
    """Rewrite a model, given as a path or as bytes, in the current schema and with its inferred shapes.

    Nothing is written to disk. `max_memory` bounds the bytes that its weights may unpack to.
    """
    file = read_file(source, max_memory)
    populated = populate(file)
    graph = sort_nodes(make_functions(populated))
    folder = Path(source).absolute().parent if isinstance(source, str | os.PathLike) else None
    if file.origin.schema == "v0" or is_dataflow(populated):
        graph = _modernized(graph, max_memory)
        facts = _computed_facts(graph)
        root = graph_record(graph, facts)
    else:
        facts = _computed_facts(graph)
        root = _with_weights_inside(annotated_record(file, graph, facts), folder, max_memory)
    try:
        content = encode(root, "current", b"MSL2")
    except BuilderSizeError:
        raise LimitError(_TOO_LARGE) from None
    stored = sum(isinstance(facts.get(tensor), Fact) for tensor in tensors_of(graph))
    needs_files = any(map(_is_external, root.all_tensors))
    return Upgraded(content, file.origin.schema, stored, _weight_files(file, folder), needs_files)


def _facts(resolved: Graph) -> dict[Tensor, AnyFact]:
    """For the declared input shapes."""
    inputs = input_facts(resolved.inputs, [tensor.dims for tensor in resolved.inputs])
    return {t: fact for known in infer_graph(resolved, inputs, lenient=True).facts for t, fact in known.items()}


def _computed_facts(graph: Graph) -> dict[Tensor, AnyFact]:
    inputs = set(graph.inputs)
    return {tensor: fact for tensor, fact in _facts(resolve_numbers(graph)).items() if tensor not in inputs}


def _modernized(graph: Graph, max_memory: int) -> Graph:
    require_supported(graph)
    resolved = resolve_numbers(graph)
    graph = follow_conventions(carry_weights(graph, resolved), _facts(resolved))
    size = sum(map(stored_size, tensors_of(graph)))
    if size > _MOST_DATA:
        raise LimitError(_TOO_LARGE)
    Budget(max_memory).spend(size)
    return graph


def _is_external(tensor: Record) -> bool:
    entries = tensor.fields.get("external_data")
    return bool(entries and entries[0].length and not len(tensor.data))


def _weight_files(file: File, folder: Path | None) -> tuple[Path, ...]:
    names = {tensor.external_data[0].location or "" for tensor in file.root.all_tensors if _is_external(tensor)}
    return tuple(folder / file_name(name) for name in sorted(names)) if folder else ()


def _with_weights_inside(root: Record, folder: Path | None, max_memory: int) -> Record:
    """If they fit. Their paths are relative, so the new file would otherwise work in only one folder."""
    tensors: list[Record] = root.all_tensors
    if sum(t.external_data[0].length if _is_external(t) else len(t.data) for t in tensors) > _MOST_DATA:
        return root
    budget = Budget(max_memory)

    def inside(tensor: Record) -> Record:
        return changed(tensor, data=read_external(tensor.external_data, folder, budget), external_data=None)

    return changed(root, all_tensors=[inside(tensor) if _is_external(tensor) else tensor for tensor in tensors])
