"""Edits to a decoded file. Many keep it consistent, so that the damage gets past the reader to the kernels."""

import numpy as np

from dotms._ir.dtypes import BFLOAT16_CODE, DTYPES, LIST_CODE, STRING
from dotms._ir.record import Record
from dotms._read.quantization import QUANT_PARAM
from dotms._read.records import primitive_names
from mutation.values import is_small, other, other_elements, other_list, other_vector, refitted

_CODES = [*DTYPES, LIST_CODE, BFLOAT16_CODE, 0, 50]


class Editor:
    def __init__(self, rng, root, schema, inputs, donor):
        """`donor` gives a node of another model."""
        self.rng, self.root, self.schema, self.donor = rng, root, schema, donor
        self.feeds = dict(zip(root.input_index.tolist(), inputs, strict=True))

    def edit(self):
        """Apply one edit, and return its name."""
        while True:
            (edit,) = self.rng.choices(list(_WEIGHTS), _WEIGHTS.values())
            try:
                edit(self)
            except _NothingToEdit:
                continue
            return edit.__name__

    def pick(self, items):
        if not (items := list(items)):
            raise _NothingToEdit
        return self.rng.choice(items)

    def tensors(self, vector):
        return [self.root.all_tensors[i] for i in vector.tolist() if i < len(self.root.all_tensors)]

    def constants(self):
        return [tensor for tensor in self.root.all_tensors if _value(tensor) is not None]

    def sources(self):
        return self.constants() + self.tensors(self.root.input_index)

    def primitive(self):
        return self.pick(node.primitive for node in self.root.nodes if node.primitive)

    def change_field(self, record):
        name = self.pick(record.fields)
        match value := record.fields[name]:
            case np.ndarray() if value.dtype.names:
                self.change_records(record)
            case np.ndarray():
                record.fields[name] = other_vector(self.rng, value if len(value) else np.empty(0, np.int64))
            case Record() | [_, *_] if self.rng.random() < 0.7:
                self.change_field(value if isinstance(value, Record) else self.pick(value))
            case list():
                record.fields[name] = other_list(self.rng, value, self.pick(value))
            case Record() | None:
                record.fields[name] = None
            case _:
                record.fields[name] = other(self.rng, value)

    def change_records(self, tensor):
        records = np.array(tensor.quant_params)
        if not len(records):
            records = np.zeros(1, QUANT_PARAM)
            records["scale"], records["num_bits"], records["inited"] = 0.1, 8, 1
        elif self.rng.random() < 0.3:
            records = records[other_list(self.rng, range(len(records)), 0)]
        else:
            name = self.pick(["scale", "zero_point", "num_bits"] * 3 + list(records.dtype.names))
            records[name] = other_elements(self.rng, records[name])
        tensor.fields["quant_params"] = records

    def refit(self, tensor, dims, code):
        value = _value(tensor)
        tensor.fields.update(dims=np.array(dims, np.int64).astype(np.int32), data_type=code)
        if value is not None and is_small(dims) and DTYPES.get(code, STRING) != STRING:
            _store(tensor, refitted(value, dims, DTYPES[code]))

    def attribute(self):
        self.change_field(self.pick(filter(None, [self.primitive().value])))

    def custom_attribute(self):
        """Their numbers are decimal text."""
        tables = filter(None, (node.primitive and node.primitive.value for node in self.root.nodes))
        entries = (entry for table in tables if table.table == "Custom" for entry in table.fields.get("attr", ()))
        entry = self.pick(entry for entry in entries if entry.data.tobytes().isdigit())
        entry.fields["data"] = np.frombuffer(b"%d" % other(self.rng, int(entry.data.tobytes())), np.uint8)

    def any_field(self):
        self.change_field(self.pick(self.pick([[self.root], self.root.nodes, self.root.all_tensors])))

    def constant_value(self):
        tensors = self.constants()
        tensor = self.pick(tensors + 3 * [tensor for tensor in tensors if _value(tensor).dtype.kind == "i"])
        _store(tensor, other_elements(self.rng, _value(tensor)))

    def input_value(self):
        index = self.pick(self.feeds)
        self.feeds[index] = other_elements(self.rng, self.feeds[index])

    def stream(self):
        """Compressed weights, strings and list headers."""
        tensors = [tensor for tensor in self.root.all_tensors if len(tensor.data) and _value(tensor) is None]
        tensor = self.pick(tensors)
        words = tensor.data.view(np.int32) if len(tensor.data) % 4 == 0 and self.rng.random() < 0.5 else tensor.data
        tensor.fields["data"] = other_vector(self.rng, words).view(np.uint8)

    def external_data(self):
        self.change_field(
            self.pick(e for tensor in self.root.all_tensors for e in tensor.fields.get("external_data", ()))
        )

    def quantization(self):
        self.change_records(self.pick(tensor for tensor in self.root.all_tensors if len(tensor.quant_params)))

    def quantized_throughout(self):
        """Float tensors become int8 ones."""
        for tensor in self.root.all_tensors:
            if DTYPES.get(tensor.data_type) == np.float32 and not len(tensor.quant_params):
                self.refit(tensor, tensor.dims.tolist(), 32)
                self.change_records(tensor)

    def dims(self):
        tensor = self.pick(self.sources())
        self.refit(tensor, other_vector(self.rng, tensor.dims.astype(np.int32)).tolist(), tensor.data_type)

    def size_throughout(self):
        """One size changes wherever it occurs, which often leaves a valid model."""
        old = self.pick(size for tensor in self.sources() for size in tensor.dims.tolist())
        new = self.pick([0, 1, 2, 3, self.rng.randint(4, 20), self.rng.randint(4, 20), self.rng.randint(15, 130)])
        for tensor in self.sources():
            self.refit(tensor, [new if size == old else size for size in tensor.dims.tolist()], tensor.data_type)

    def dynamic_dims(self):
        tensor = self.pick(self.tensors(self.root.input_index))
        tensor.fields["dims"] = np.int32([self.pick([size, -1]) for size in tensor.dims.tolist()])

    def dtype(self):
        tensor = self.pick(self.sources() * 3 + self.root.all_tensors)
        self.refit(tensor, tensor.dims.tolist(), self.pick(_CODES))

    def dtype_throughout(self):
        old, new = self.pick(self.sources()).data_type, self.pick(_CODES)
        for tensor in self.root.all_tensors:
            if tensor.data_type == old:
                self.refit(tensor, tensor.dims.tolist(), new)

    def constant_to_input(self):
        index, tensor = self.pick(pair for pair in enumerate(self.root.all_tensors) if _value(pair[1]) is not None)
        self.feeds[index], tensor.fields["data"] = _value(tensor), np.empty(0, np.uint8)
        self.root.fields["input_index"] = np.append(self.root.input_index, index).astype(np.uint32)

    def inputs_to_constants(self):
        """Inference and folding then run the kernels."""
        for index, feed in self.feeds.items():
            if index < len(self.root.all_tensors) and feed.dtype != STRING:
                self.root.all_tensors[index].fields["dims"] = np.int32(feed.shape)
                _store(self.root.all_tensors[index], feed)
        self.root.fields["input_index"] = np.empty(0, np.uint32)

    def rewire(self, record, name, count):
        indices, index = record.fields[name].tolist(), self.rng.randrange(count + 1)
        if indices and self.rng.random() < 0.6:
            indices[self.rng.randrange(len(indices))] = index
        else:
            indices = other_list(self.rng, indices, index)
        record.fields[name] = np.uint32(indices)

    def wiring(self):
        record = self.pick([self.root, *self.root.nodes * 3])
        self.rewire(record, self.pick(["input_index", "input_index", "output_index"]), len(self.root.all_tensors))

    def subgraph(self):
        record = self.pick(self.root.sub_graph if len(self.root.sub_graph) > 1 else [])
        name = self.pick(["input_indices", "output_indices", "node_indices"])
        self.rewire(record, name, len(self.root.nodes if name == "node_indices" else self.root.all_tensors))

    def ordinal(self):
        """The same table, read as another operator's."""
        self.primitive().fields["value_type"] = self.rng.randrange(len(primitive_names(self.schema)) + 3)

    def operator(self):
        self.pick(self.root.nodes).fields["primitive"] = self.donor().primitive

    def inserted_node(self):
        """A copy of a node, or of another model's operator, reads the node's first result in its readers' place."""
        position, node = self.pick(pair for pair in enumerate(self.root.nodes) if self.tensors(pair[1].output_index))
        added, between = Record(node.table, **node.fields), len(self.root.all_tensors)
        self.root.all_tensors.append(Record("Tensor", **self.tensors(node.output_index)[0].fields))
        donor = self.pick([node, self.donor()])
        others = node.input_index[1:].tolist() if donor is node else [between] * (len(donor.input_index) - 1)
        added.fields.update(input_index=np.uint32([between, *others]), output_index=node.output_index[:1])
        added.fields["primitive"] = donor.primitive and Record("Primitive", **donor.primitive.fields)
        node.fields["output_index"] = np.uint32([between, *node.output_index[1:].tolist()])
        for subgraph in self.root.sub_graph:
            if position in subgraph.node_indices:
                subgraph.fields["node_indices"] = np.append(subgraph.node_indices, len(self.root.nodes))
        self.root.nodes.append(added)


class _NothingToEdit(Exception):
    pass


_WEIGHTS = {
    Editor.attribute: 22, Editor.any_field: 5, Editor.constant_value: 12, Editor.input_value: 6, Editor.stream: 30,
    Editor.external_data: 30, Editor.quantization: 15, Editor.quantized_throughout: 2, Editor.dims: 10,
    Editor.size_throughout: 12, Editor.dynamic_dims: 3, Editor.dtype: 4, Editor.dtype_throughout: 5,
    Editor.constant_to_input: 3, Editor.inputs_to_constants: 2, Editor.wiring: 7, Editor.subgraph: 10,
    Editor.ordinal: 2, Editor.operator: 3, Editor.inserted_node: 4, Editor.custom_attribute: 30,
}  # fmt: skip


def _value(tensor):
    """The array of a constant that is stored plainly."""
    dtype, dims = DTYPES.get(tensor.data_type, STRING), tensor.dims.tolist()
    if dtype == STRING or not is_small(dims) or not 0 < len(tensor.data) == np.prod(dims) * dtype.itemsize:
        return None
    return np.asarray(tensor.data, np.uint8).view(dtype).reshape(dims)


def _store(tensor, array):
    tensor.fields["data"] = np.frombuffer(array.tobytes(), np.uint8)
