"""Read the per-node dumps of the official benchmark tool."""

import math
import re
from collections import Counter
from pathlib import Path

import numpy as np

from dotms._errors import InputError, LimitError
from dotms._ir.dtypes import Array
from dotms._ir.graph import Graph
from dotms._ir.tensor import Tensor
from dotms._read.external import file_name
from dotms._system import file_stem, plain_reason
from dotms._tools.diff.recording import RecordedNode, Recording, Rounding, Sample

_FILE = re.compile(
    r"(?P<node>.*)_(?P<side>input|output)_(?P<position>\d{1,9})_shape_(?P<dims>(?:\d{1,18}_){0,32})"
    r"(?P<type>Float(?:16|32)|U?Int(?:8|16|32)|Bool)(?:_(?P<format>\w+))?\.bin",
    re.ASCII | re.DOTALL,
)
_PACKED_FORMATS = ("NHWC4", "HW4", "NC4", "NC4HW4", "NC8HW8")


class Dumps:
    def __init__(self, folder: Path, graph: Graph, max_memory: int) -> None:
        self._folder, self._graph, self._budget = folder, graph, max_memory
        try:
            names = sorted(path.name for path in folder.iterdir())
        except OSError as error:
            raise InputError(f"cannot read {str(folder)!r}: {plain_reason(error)}") from None
        self._files: dict[tuple[str, str, int], list[re.Match[str]]] = {}
        for file in filter(None, map(_FILE.fullmatch, names)):
            if file["format"] not in _PACKED_FORMATS:
                place = file_stem(file["node"]), file["side"], int(file["position"])
                self._files.setdefault(place, []).append(file)
        if not self._files:
            raise InputError(f"{str(folder)!r} has no dumps with names like conv_output_0_shape_1_8_Float32_NHWC.bin")
        self._namesakes = Counter(_dumped_as(node.name) for node in graph.nodes)

    def input(self, tensor: Tensor) -> Array | None:
        """What a node that reads this input of the model got."""
        places = ((node.name, i) for node in self._graph.nodes for i, read in enumerate(node.inputs) if read is tensor)
        found = (self._read(name, "input", position) for name, position in places)
        return next((array for array in found if array is not None), None)

    def recording(self, ours: Recording) -> Recording:
        """The dumps are of the same model, so it supplies what they lack: the quantization, and the outputs."""
        nodes, twins = [], dict[Sample | None, Sample | None]()
        for node in ours.nodes:
            outputs = tuple(sample and self._twin(node, i, sample) for i, sample in enumerate(node.outputs))
            twins.update(zip(node.outputs, outputs, strict=True))
            rounding = node.rounding | Rounding.of(sample.array.dtype for sample in outputs if sample)
            inputs = tuple(filter(None, map(twins.get, node.inputs)))
            nodes.append(RecordedNode(node.name, inputs, outputs, rounding))
        return Recording(tuple(nodes), tuple(map(twins.get, ours.outputs)))

    def _twin(self, node: RecordedNode, position: int, ours: Sample) -> Sample | None:
        if (array := self._read(node.name, "output", position)) is None:
            return None
        return Sample(ours.name, array, ours.quantization if array.dtype == ours.array.dtype else None)

    def _read(self, node: str, side: str, position: int) -> Array | None:
        """None unless exactly one file, and one node, has that name."""
        files = self._files.get((_dumped_as(node), side, position), [])
        if len(files) != 1 or self._namesakes[_dumped_as(node)] != 1:
            return None
        (file,) = files
        path, dtype = self._folder / file.string, np.dtype(file["type"].lower())
        shape = tuple(map(int, file["dims"].split("_")[:-1]))
        self._budget -= math.prod(filter(None, shape)) * dtype.itemsize
        if self._budget < 0:
            raise LimitError(f"the dumps up to {str(path)!r} need more than max_memory")
        try:
            if (size := path.stat().st_size) != (expected := math.prod(shape) * dtype.itemsize):
                raise InputError(f"{str(path)!r} has {size:,} bytes, but its name calls for {expected:,}")
            return np.fromfile(path, dtype).reshape(shape)
        except OSError as error:
            raise InputError(f"cannot read {str(path)!r}: {plain_reason(error)}") from None


def _dumped_as(node: str) -> str:
    return file_name(file_stem(node))
