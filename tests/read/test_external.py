import os

import numpy as np
import pytest

import dotms
from dotms._ir.record import Record
from dotms._read.file import read_file
from support import Builder, assert_same
from support.platforms import needs_fifos, needs_links

WEIGHTS = np.float32([1, -2, 3.5])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model" / "weights").mkdir(parents=True)
    for path in ("outside.msw", "model/weights/w.msw"):
        (tmp_path / path).write_bytes(b"odd" + WEIGHTS.tobytes())
    return tmp_path / "model"


def save(folder, location="weights/w.msw", offset=3, length=12, copies=1, **fields):
    g = Builder()
    entry = Record("ExternalData", location=location, offset=offset, length=length)
    data = g.build(*(g.tensor("w", [3], external_data=[entry], **fields) for _ in range(copies)))
    (folder / "m.ms").write_bytes(data)
    return folder / "m.ms"


def value(path):
    return read_file(path).tensors[0].value


def test_the_location_is_relative_to_the_model(folder):
    assert_same(value(save(folder)), WEIGHTS)


def test_inline_data_wins_and_an_empty_entry_means_no_data(folder):
    assert_same(value(save(folder, "missing", data=np.zeros(12, np.uint8))), [0.0, 0.0, 0.0])
    assert value(save(folder, "missing", length=0)) is None


def test_external_data_may_be_packed(folder):
    (folder / "packed").write_bytes(b"\x18\x0f")
    assert_same(value(save(folder, "packed", 0, 2, dtype=np.int8, quant=[{"num_bits": 3}])), np.int8([-4, -1, 0]))


@needs_links
def test_links_may_not_leave_the_folder(folder):
    (folder / "near").symlink_to("weights/w.msw")
    (folder / "up").symlink_to("..")
    assert_same(value(save(folder, "near")), WEIGHTS)
    with pytest.raises(dotms.InvalidModelError, match="link that leaves"):
        value(save(folder, "up/outside.msw"))


def test_paths_may_not_leave_the_folder(folder):
    for location in ("../outside.msw", "weights/../weights/w.msw", "..\\outside.msw", str(folder / "weights/w.msw")):
        with pytest.raises(dotms.InvalidModelError, match="inside the model's folder"):
            value(save(folder, location))


@pytest.mark.parametrize(
    "location",
    [
        pytest.param("pipe", marks=needs_fifos),
        "weights",
        "",
        "missing",
        pytest.param("loop", marks=needs_links),
        "nul\0",
    ],
)
def test_only_regular_files_are_read(folder, location):
    if location == "pipe":
        os.mkfifo(folder / "pipe")
    if location == "loop":
        (folder / "loop").symlink_to("loop")
    with pytest.raises(dotms.InvalidModelError, match="weight file"):
        value(save(folder, location))


@pytest.mark.parametrize(("offset", "length"), [(-1, 12), (4, 12), (3, -1), (2**62, 2**62)])
def test_the_range_must_be_inside_the_file(folder, offset, length):
    with pytest.raises(dotms.InvalidModelError, match="outside"):
        value(save(folder, offset=offset, length=length))


def test_a_model_given_as_bytes_has_no_folder(folder):
    with pytest.raises(dotms.InputError, match="from its path"):
        dotms.load(save(folder).read_bytes())


def test_tensors_over_one_range_each_count(folder):
    with pytest.raises(dotms.LimitError):
        read_file(save(folder, copies=10), max_memory=100)
