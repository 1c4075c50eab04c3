"""A compact way to write .ms files, with the file's own operator and field names (in snake_case).

    g = Builder()
    x = g.input("x", (-1, 3))
    y = g.Softmax(g.AddFusion(x, np.float32([1, 2, 3]), activation_type=1), axis=[-1])
    data = g.build(y)

An argument that is not a tensor handle becomes a constant; Python ints are int32 and floats float32.
"""

import functools
import itertools
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from dotms._ir.dtypes import code_of
from dotms._ir.record import Record
from dotms._read.records import primitive_names
from dotms._write.records import encode

IDENTIFIERS = {"current": b"MSL2", "1.1": b"MSL1", "1.0": None}


@dataclass(frozen=True)
class Handle:
    index: int


def as_array(value):
    array = np.asarray(value)
    if array.dtype.kind in "SU":
        return np.array([t.encode() if isinstance(t, str) else t for t in array.ravel().tolist()], object).reshape(
            array.shape
        )
    if isinstance(value, np.ndarray | np.generic):
        return array
    return array.astype(
        np.int32
        if array.dtype.kind == "i" or not array.size
        else np.float32
        if array.dtype.kind == "f"
        else array.dtype
    )


def _bytes_of(array):
    if array.dtype != object:
        return np.frombuffer(array.tobytes(), np.uint8)
    offsets = itertools.accumulate(map(len, array.flat), initial=4 * (array.size + 2))
    return np.frombuffer(np.int32([array.size, *offsets]).tobytes() + b"".join(array.flat), np.uint8)


class Builder:
    def __init__(self, layout="current", version=None):
        """`layout` is "current", or "1.1" or "1.0" for the v0 schema."""
        self.layout, self.version = layout, version
        self.schema = "current" if layout == "current" else "v0"
        self.tensors, self.nodes, self.inputs = [], [], []
        self.subgraphs = [Record("SubGraph", node_indices=[])]
        self._current = self.subgraphs[0]

    def tensor(self, name=None, shape=(), dtype=np.float32, *, quant=None, **fields):
        """A tensor with no data. `quant` is a list of QuantParam fields, or of (scale, zero point) pairs."""
        records = [
            q if isinstance(q, dict) else {"scale": q[0], "zero_point": q[1], "inited": True} for q in quant or []
        ]
        fields = {"data_type": code_of(np.dtype(dtype)), "dims": list(shape), "format": 1, "node_type": 2} | fields
        self.tensors.append(
            Record("Tensor", name=name, quant_params=[Record("QuantParam", **q) for q in records], **fields)
        )
        return Handle(len(self.tensors) - 1)

    def input(self, name, shape, dtype=np.float32, **fields):
        self.inputs.append(self.tensor(name, shape, dtype, **fields))
        return self.inputs[-1]

    def constant(self, value, name=None, **fields):
        array = as_array(value)
        return self.tensor(name, array.shape, array.dtype, **{"data": _bytes_of(array), "node_type": 0} | fields)

    def node(self, primitive, *inputs, outputs=1, name=None, quant_type=0, **attributes):
        """`outputs` is a count, or a list of tensors. Returns the one output, or a list."""
        ordinal = {name: ordinal for ordinal, name in primitive_names(self.schema).items()}[primitive]
        name = name or f"{primitive}_{len(self.nodes)}"
        if isinstance(outputs, int):
            outputs = [self.tensor(name if outputs == 1 else f"{name}:{i}") for i in range(outputs)]
        inputs = [given if isinstance(given, Handle) else self.constant(given) for given in inputs]
        table = Record(primitive, **{key: _nested(value) for key, value in attributes.items()})
        self._current.node_indices.append(len(self.nodes))
        self.nodes.append(
            Record(
                "CNode",
                name=name,
                primitive=Record("Primitive", value_type=ordinal, value=table),
                input_index=_indices(inputs),
                output_index=_indices(outputs),
                quant_type=quant_type,
            )
        )
        return outputs[0] if len(outputs) == 1 else outputs

    def __getattr__(self, primitive):
        if not primitive[0].isupper():
            raise AttributeError(primitive)
        return functools.partial(self.node, primitive)

    def declare_subgraph(self, name=None):
        """The index of a new subgraph, to bind before `define` fills it."""
        self.subgraphs.append(Record("SubGraph", name=name, node_indices=[]))
        return len(self.subgraphs) - 1

    @contextmanager
    def define(self, index, parameters):
        """Nodes made in the block go to that subgraph. Yields its parameters (a count or a list of tensors)."""
        if isinstance(parameters, int):
            parameters = [self.tensor() for _ in range(parameters)]
        outer, self._current = self._current, self.subgraphs[index]
        self._current.fields["input_indices"] = _indices(parameters)
        yield parameters
        self._current = outer

    def returns(self, *results):
        """Set the results of the current subgraph."""
        self._current.fields["output_indices"] = _indices(results)

    def root(self, *outputs):
        main = self.subgraphs[0]
        main.fields["input_indices"] = _indices(self.inputs)
        main.fields.setdefault("output_indices", _indices(outputs))
        return Record(
            "MetaGraph",
            version=self.version,
            input_index=_indices(self.inputs),
            output_index=_indices(outputs),
            nodes=self.nodes,
            all_tensors=self.tensors,
            sub_graph=[] if self.layout == "1.0" else self.subgraphs,
        )

    def build(self, *outputs, **root_fields):
        root = self.root(*outputs)
        root.fields.update(root_fields)
        return encode(root, self.schema, IDENTIFIERS[self.layout])


def _indices(handles):
    return [handle.index for handle in handles]


def _nested(value):
    if isinstance(value, list | tuple) and value and isinstance(value[0], list | tuple):
        return Record("Vec2D", data=[Record("Vec", data=row) for row in value])
    return value
