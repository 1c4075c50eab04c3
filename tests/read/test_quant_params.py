import contextlib

import numpy as np
import pytest

import dotms
from dotms._read.records import decode
from dotms._write.records import encode
from support import Builder

EVERY_FIELD = {
    "scale": 0.1,
    "zero_point": -3,
    "min": -1.5,
    "max": 2.5,
    "narrow_range": False,
    "num_bits": 7,
    "inited": True,
    "var_corr": 1.25,
    "mean_corr": -0.5,
    "dst_dtype": 37,
    "round_type": 2,
    "multiplier": 5,
}


def model(layout):
    g = Builder(layout)
    return g.build(g.input("x", [3], np.int8, quant=[EVERY_FIELD, {}, {"zero_point": 9}]))


@pytest.mark.parametrize(("layout", "schema", "scale"), [("current", "current", 1), ("1.1", "v0", 0)])
def test_records_have_their_schemas_defaults_and_survive_a_round_trip(layout, schema, scale):
    root = decode(memoryview(model(layout)), schema)[0]
    for decoded in (root, decode(memoryview(encode(root, schema, None)), schema)[0]):
        records = decoded.all_tensors[0].quant_params
        assert {name: records[name][0] for name in records.dtype.names} == EVERY_FIELD
        assert records[1].tolist() == (scale, 0, 0, 0, 1, 8, 0, 1, 0, 32, 1, 1)
        assert records["zero_point"][2] == 9


def test_wild_offsets_raise_only_our_errors():
    data = model("current")
    for position in range(8, len(data)):
        with contextlib.suppress(dotms.Error):
            assert dotms.load(data[:position] + b"\xf3" + data[position + 1 :])
