import random
import struct

import flatbuffers
import numpy as np
import pytest

import dotms
from dotms._read.records import decode, generated
from dotms._read.tensors import read_strings
from support import Builder


def one_node(layout="current", primitive="OnesLike", **attributes):
    g = Builder(layout)
    return g, g.node(primitive, g.input("x", (2, 3)), name="only", **attributes)


def test_fields_come_back_with_their_defaults():
    g, y = one_node("1.1", "PriorBox", min_sizes=[4, 6], offset=0.5, flip=False)
    root = decode(memoryview(g.build(y, name="é")), "v0")[0]
    table = root.nodes[0].primitive.value
    assert (root.name, root.version, root.all_tensors[0].dims.tolist()) == ("é", None, [2, 3])
    assert (table.table, table.min_sizes.tolist(), table.max_sizes.tolist()) == ("PriorBox", [4, 6], [])
    assert (table.offset, table.flip, table.clip) == (0.5, False, True)
    assert {"clip", "max_sizes"} <= table.absent
    assert not {"offset", "flip", "min_sizes"} & table.absent


def test_a_name_that_is_not_utf_8_still_loads():
    g = Builder()
    data = g.build(g.input("name", (1,))).replace(b"name", b"n\xffme")
    assert dotms.load(data).inputs[0].name == "n\ufffdme"


@pytest.mark.parametrize("index", [2, 2**32 - 1])
@pytest.mark.parametrize(
    ("owner", "field", "message"),
    [
        ("root", "input_index", "the model refers to tensor"),
        ("root", "output_index", "the model refers to tensor"),
        ("node", "input_index", "node 'only' refers to tensor"),
        ("node", "output_index", "node 'only' refers to tensor"),
        ("subgraph", "output_indices", "subgraph 0 refers to tensor"),
        ("subgraph", "node_indices", "subgraph 0 refers to node"),
    ],
)
def test_an_index_out_of_range_is_refused(owner, field, message, index):
    g, y = one_node()
    root_fields = {}
    {"root": root_fields, "node": g.nodes[0].fields, "subgraph": g.subgraphs[0].fields}[owner][field] = [index]
    with pytest.raises(dotms.InvalidModelError, match=f"{message} {index}, but the file has only"):
        dotms.load(g.build(y, **root_fields))


def test_a_model_needs_an_output():
    with pytest.raises(dotms.InvalidModelError, match="no outputs"):
        dotms.load(one_node()[0].build())


@pytest.mark.parametrize(("field", "message"), [("value_type", "has no operator"), ("value", "attributes is missing")])
def test_a_node_needs_a_whole_primitive(field, message):
    g, y = one_node()
    del g.nodes[0].primitive.fields[field]
    with pytest.raises(dotms.InvalidModelError, match=f"'only'.*{message}"):
        dotms.load(g.build(y))


@pytest.mark.parametrize("layout", ["current", "1.0"])
def test_an_unknown_ordinal_loads_and_is_reported_by_number(layout):
    g, y = one_node(layout)
    g.nodes[0].primitive.fields["value_type"] = 250
    model = dotms.load(g.build(y))
    with pytest.raises(dotms.UnsupportedError, match="operator 250"):
        dotms.Interpreter(model)


def test_an_unknown_enum_value_loads_and_is_reported_by_number():
    g, y = one_node(primitive="LshProjection", type=99)
    model = dotms.load(g.build(y))
    with pytest.raises(dotms.UnsupportedError, match=r"LshProjection.*type has the unknown value 99"):
        dotms.Interpreter(model)


def tensors_that_share(count, *, data_bytes=0, name_bytes=0, quant_params=0):
    """A small file in which `count` tensors are all one table."""
    graph, tensor, quant = (generated("current", name) for name in ("MetaGraph", "Tensor", "QuantParam"))
    builder = flatbuffers.Builder(0)

    def repeat(table, times):
        builder.StartVector(4, times, 4)
        for _ in range(times):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()

    quant.Start(builder)
    params = repeat(quant.End(builder), quant_params)
    data, name = builder.CreateByteVector(bytes(data_bytes)), builder.CreateString("n" * name_bytes)
    tensor.Start(builder)
    tensor.AddData(builder, data)
    tensor.AddName(builder, name)
    tensor.AddQuantParams(builder, params)
    tensors = repeat(tensor.End(builder), count)
    graph.Start(builder)
    graph.AddAllTensors(builder, tensors)
    builder.Finish(graph.End(builder), b"MSL2")
    return bytes(builder.Output())


@pytest.mark.parametrize("shared", [{"data_bytes": 2**16}, {"name_bytes": 2**16}, {"quant_params": 500}])
def test_sharing_is_allowed_but_cannot_multiply_a_file(shared):
    assert len(decode(memoryview(tensors_that_share(2, **shared)), "current")[0].all_tensors) == 2
    with pytest.raises(dotms.InvalidModelError, match="far more data than it holds"):
        dotms.load(tensors_that_share(500, **shared))


@pytest.mark.parametrize("layout", ["current", "1.0"])
def test_a_wild_word_anywhere_loads_or_raises_a_dotms_error(layout):
    g, y = one_node(layout, "PriorBox", min_sizes=[4])
    data, rng, refused = g.build(y), random.Random(0), 0
    for position in range(0, len(data) - 3, 2):
        damaged = bytearray(data)
        struct.pack_into("<i", damaged, position, rng.choice([-1, -(2**31), 2**31 - 1, len(data) - position, 0]))
        try:
            dotms.load(damaged)
        except dotms.Error:
            refused += 1
    assert refused > 20


def string_table(*words, text=b"abc"):
    return np.frombuffer(struct.pack(f"<{len(words)}i", *words) + text, np.uint8)


@pytest.mark.parametrize(("dims", "want"), [((2, 1), [[b"a"], [b"bc"]]), ((19,), [b"a", b"bc"]), ((), [b"a", b"bc"])])
def test_strings_take_the_declared_shape_only_if_it_fits(dims, want):
    assert read_strings(string_table(2, 16, 17, 19), dims).tolist() == want


@pytest.mark.parametrize("words", [(), (-1, 8), (2**31 - 1, 8), (1, 12, 16), (2, 17, 16, 19), (1, -1, 12), (1, 0, 12)])
def test_a_damaged_string_table_is_refused(words):
    with pytest.raises(dotms.InvalidModelError, match="string offsets"):
        read_strings(string_table(*words), (1,))
