import gzip
import struct

import flatbuffers
import pytest

import dotms
from dotms._read.identify import identify
from support import Builder, assert_same

# A root table with seven slots, of which the last two, the nodes and the tensors, hold vectors.
LAYOUT_0_7 = bytes.fromhex("18000000 0000 1200 0c00 00000000000000000000 0400 0800 12000000 08000000 08000000") + bytes(
    8
)


def model(layout="current", primitive="OnesLike", **root_fields):
    g = Builder(layout)
    return g.build(g.node(primitive, g.input("x", (2,))), **root_fields)


def add_table(builder, slots):
    builder.StartObject(max(slots) + 1)
    for slot, number in slots.items():
        builder.PrependUint32Slot(slot, number, 0)
    return builder.EndObject()


def table_with(identifier, slots):
    builder = flatbuffers.Builder()
    builder.Finish(add_table(builder, slots), identifier)
    return bytes(builder.Output())


def predict_file():
    builder = flatbuffers.Builder()
    subgraph = add_table(builder, {4: 4, 5: 4})
    builder.StartVector(4, 1, 4)
    builder.PrependUOffsetTRelative(subgraph)
    subgraphs = builder.EndVector()
    builder.StartObject(3)
    builder.PrependUOffsetTRelativeSlot(2, subgraphs, 0)
    builder.Finish(builder.EndObject())
    return bytes(builder.Output())


def test_slot_10_is_not_followed_as_an_offset():
    data = bytearray(model(obf_meta_data=[1]))
    root = flatbuffers.table.Table(data, struct.unpack_from("<I", data)[0])
    struct.pack_into("<I", data, root.Pos + root.Offset(4 + 2 * 10), 0x7F000001)  # A flag and its neighbours.
    assert [node.op for node in dotms.load(data).nodes] == ["OnesLike"]


@pytest.mark.parametrize(
    ("layout", "identifier", "schema"), [("current", b"MSL2", "current"), ("1.1", b"MSL1", "v0"), ("1.0", None, "v0")]
)
def test_each_generation_loads_and_runs(layout, identifier, schema):
    data = model(layout)
    assert data[4:8] == identifier if identifier else not data[4:8].startswith(b"MSL")
    assert identify(memoryview(data)) == schema
    assert_same(dotms.Interpreter(data, backend="numpy").run([[3.0, 4.0]])[0], [1.0, 1.0])


@pytest.mark.parametrize("version", ["MindSpore Lite 0.7.0", "MindSpore Lite 99.0", "TFL3"])
def test_the_version_text_decides_nothing(version):
    assert identify(memoryview(model("1.0", version=version, name="MindSpore"))) == "v0"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"\x08\x07\x12\x07pytorch\x1a\x032.1", "an ONNX model"),
        (b"\x08\x0a\x3a\x80\x01\x0a\x20\x0a\x01x", "an ONNX model"),
        (b"\x20\0\0\0TFL3\0\0\0\0", "a TFLite model"),
        (b"\x0a\x050.1.1\x12\x09MindSpore\x2a\x052.0.0", "a MindIR model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\x03\x04\x14\0\0\0", "zip archive"),
        (gzip.compress(b"model", mtime=0), "gzip archive"),
        (b"\n<!DOCTYPE html><title>MindSpore</title>", "web page"),
        (b"just some text", "not a .ms model.*6a 75 73 74"),
        (bytes(64), "not a .ms model"),
        (b"\xff" * 64, "not a .ms model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_called_what_they_are(data, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        dotms.load(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\xd8\x5e\x3a\x7f" + bytes(range(60)), "encrypted"),
        (model(obfuscate=True), "obfuscated"),
        (model(primitive="GenOP"), "obfuscated"),
        (table_with(b"MSL2", {9: 1, 10: 1}), "obfuscated"),
        (table_with(b"MSL2", {10: 1, 11: 4}), "OpenHarmony"),
        (table_with(b"MSL2", {12: 4}), "OpenHarmony"),
        (predict_file(), "Predict format"),
        (LAYOUT_0_7, "layout of MindSpore Lite 0.7"),
    ],
    ids=["encrypted", "flagged", "decoy", "harmony flags", "harmony metadata", "harmony table", "predict", "0.7"],
)
def test_models_that_cannot_be_read_say_why(data, message):
    with pytest.raises(dotms.UnsupportedError, match=message):
        dotms.load(data)


@pytest.mark.parametrize("layout", ["current", "1.1", "1.0"])
def test_a_file_cut_at_any_length_is_called_truncated(layout):
    data = model(layout, version="1.0")  # Text of this length needs no padding, which could be cut unnoticed.
    for length in range(1, len(data)):
        with pytest.raises(dotms.InvalidModelError, match="truncated"):
            dotms.load(data[:length])
