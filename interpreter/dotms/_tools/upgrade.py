"""`dotms.upgrade`: a model of any schema as a current-schema file that holds its inferred shapes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from dotms._errors import LimitError
from dotms._ir.facts import Fact
from dotms._ir.limits import DEFAULT_MAX_MEMORY
from dotms._model import Model, load, prepared_graph, source_files, stored_graph, writable_graph
from dotms._read.budget import Budget
from dotms._read.file import ModelSource
from dotms._write.annotate import annotated, declared_facts
from dotms._write.graph import encode_graph
from dotms._write.modernize import is_outdated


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


def upgrade(source: Model | ModelSource, *, max_memory: int = DEFAULT_MAX_MEMORY) -> Upgraded:
    """Rewrite a model in the current schema and with its inferred shapes.

    Nothing is written to disk. `max_memory` bounds the bytes that its weights may unpack to.
    """
    old = source if isinstance(source, Model) else load(source, max_memory=max_memory)
    model = Model(writable_graph(old)) if is_outdated(stored_graph(old)) else old
    facts = declared_facts(prepared_graph(model))
    graph = annotated(writable_graph(model), stored_graph(model), facts)
    weight_files = source_files(old).weights
    try:
        encoded, needs_files = encode_graph(graph), False
    except LimitError:  # Their paths are relative, so the new file then works in only one folder.
        encoded, needs_files = encode_graph(graph, keeps_external=True), True
    if model is not old:
        Budget(max_memory).spend(encoded.size)
    computed = set(writable_graph(model).tensors).difference(stored_graph(model).inputs)
    stored = sum(isinstance(facts.get(tensor), Fact) for tensor in computed)
    return Upgraded(b"".join(encoded.pieces()), stored_graph(old).origin.schema, stored, weight_files, needs_files)
