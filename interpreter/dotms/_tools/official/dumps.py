"""Write each node's tensors as the official benchmark program does, from its JSON settings."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dotms._errors import InputError
from dotms._interpreter import Interpreter, runner_of
from dotms._ir.dtypes import STRING, Array
from dotms._ir.tensor import FORMATS, Tensor
from dotms._ir.values import Value
from dotms._read.external import file_name
from dotms._system import file_identity, file_stem
from dotms._tools.official.inputs import FilePath, blaming
from dotms._write.atomic import write_whole

_TYPE_NAMES = {
    name.lower(): name for name in ("Float16", "Float32", "Int8", "Int16", "Int32", "UInt8", "UInt16", "UInt32", "Bool")
}
_UNLABELLED = ("DEFAULT", "NWC", "NCW", "NDHWC", "NC8HW8")
_SIDES = (("input", "output"), ("input",), ("output",))


@dataclass(frozen=True, slots=True)
class DumpSettings:
    folder: Path
    sides: tuple[str, ...]
    nodes: frozenset[str] | None  # None for all.


def read_dump_settings(config: FilePath) -> DumpSettings:
    with blaming(config) as path:
        try:
            document = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f"it is not JSON: {error}") from None
        given = document.get("common_dump_settings") if isinstance(document, dict) else None
        match {"net_name": "default", "input_output": 0, "kernels": []} | given if isinstance(given, dict) else None:
            case {
                "dump_mode": 0 | 1 as mode,
                "path": str(folder),
                "net_name": str(net),
                "input_output": 0 | 1 | 2 as sides,
                "kernels": list(nodes),
            } if folder and (folder + net).isprintable():
                if nodes and not mode:
                    raise InputError('"dump_mode" 0 dumps every node; for only those in "kernels", make it 1')
                chosen = frozenset(map(str, nodes)) if mode else None
                return DumpSettings(Path(file_name(f"{folder}/{net}")), _SIDES[int(sides)], chosen)
        raise InputError(
            '"common_dump_settings" needs "dump_mode" (0 or 1) and "path", '
            'and may have "net_name", "input_output" (0, 1 or 2) and "kernels" (a list)'
        )


def write_dumps(interpreter: Interpreter, arrays: Sequence[Array], settings: DumpSettings) -> None:
    """In a run of its own, since showing every tensor undoes fusion."""
    nodes = list(runner_of(interpreter).graph.nodes)
    if settings.nodes is not None:
        if unknown := settings.nodes - {node.name for node in nodes}:
            raise InputError(f"the dump settings name nodes that the model does not have: {sorted(unknown)}")
        nodes = [node for node in nodes if node.name in settings.nodes]
    places: dict[Tensor, list[tuple[str, str]]] = defaultdict(list)
    for node in nodes:
        for side in settings.sides:
            for index, tensor in enumerate(node.inputs if side == "input" else node.outputs):
                places[tensor].append((file_name(file_stem(node.name)), f"{side}_{index}"))
    owners: dict[str, Tensor] = {}

    def write(tensor: Tensor, value: Value | None) -> None:
        if isinstance(value, np.ndarray) and value.dtype != STRING:
            for stem, place in places[tensor]:
                names = (_dump_name(f"{numbered}_{place}", value, tensor.layout) for numbered in _numbered(stem))
                name = next(name for name in names if owners.setdefault(file_identity(name), tensor) is tensor)
                _write_whole(settings.folder / name, value)

    with blaming(settings.folder) as folder:
        folder.mkdir(parents=True, exist_ok=True)
    for tensor in places:
        write(tensor, tensor.value)
    runner_of(interpreter).observe(arrays, [tensor for tensor in places if not tensor.is_constant], write)


def _numbered(stem: str) -> Iterator[str]:
    """Nodes may have the same name, or names that come to the same file."""
    yield stem
    yield from (f"{stem}~{number}" for number in itertools.count(2))


def _dump_name(stem: str, value: Array, layout: int) -> str:
    label = [FORMATS[layout].name] if layout in FORMATS and FORMATS[layout].name not in _UNLABELLED else []
    return "_".join([stem, "shape", *map(str, value.shape), _TYPE_NAMES.get(value.dtype.name, ""), *label]) + ".bin"


def _write_whole(path: Path, value: Array) -> None:
    with blaming(path):
        write_whole(path, lambda stream: stream.write(value.tobytes()))
