import os
from pathlib import Path

import numpy as np
import pytest

from dotms._ir.record import Record
from support import Builder
from support.platforms import needs_links


def test_the_new_file_gives_the_same_answers(dotms):
    assert "from the v0 schema" in dotms("upgrade", "xor_v0.ms", "-o", "new.ms").stdout
    assert Path("new.ms").read_bytes()[4:8] == b"MSL2"
    np.testing.assert_equal(*(dotms.arrays(model, "-i", "xor_bits.npy") for model in ("new.ms", "xor_v0.ms")))


def test_json(dotms):
    dotms.echo((2,))
    report = dotms.json("upgrade", "echo.ms", "-o", "new.ms")
    size = Path("new.ms").stat().st_size
    assert report == {"output": "new.ms", "bytes": size, "source_schema": "current", "shapes_stored": 0}


@pytest.mark.parametrize("link", [None, pytest.param(os.symlink, marks=needs_links), os.link])
def test_never_overwrites_the_source(dotms, link):
    before, target = Path("xor_v0.ms").read_bytes(), "alias.ms" if link else "./xor_v0.ms"
    if link:
        link("xor_v0.ms", target)
    assert "would overwrite" in dotms.error("upgrade", "xor_v0.ms", "-o", target, status=2)
    assert Path("xor_v0.ms").read_bytes() == before


def test_never_overwrites_a_weight_file(dotms):
    Path("w.msw").write_bytes(bytes(4))
    g = Builder()
    weight = g.tensor("w", (1,), external_data=[Record("ExternalData", location="w.msw", length=4)])
    Path("m.ms").write_bytes(g.build(g.AddFusion(g.input("x", (1,)), weight)))
    assert "would overwrite" in dotms.error("upgrade", "m.ms", "-o", "w.msw", status=2)
    assert Path("w.msw").read_bytes() == bytes(4)


def test_a_failure_leaves_nothing_behind(dotms):
    g = Builder("1.1")
    Path("tan.ms").write_bytes(g.build(g.Tan(g.input("x", (1,)))))
    before = sorted(os.listdir())
    assert "no such operator" in dotms.error("upgrade", "tan.ms", "-o", "new.ms")
    assert str(Path("missing/new.ms")) in dotms.error("upgrade", "xor_v0.ms", "-o", "missing/new.ms")
    assert sorted(os.listdir()) == before
