import contextlib
import struct

import numpy as np
import pytest

import dotms
from dotms._read.compression import entropy
from dotms._read.file import read_file
from support import Builder, assert_same, encoders

INDEXING, SPARSE, FSE, BITPACKING, FSE_INT, FSE_INFER = range(1, 7)


@pytest.fixture(params=["default", "python"])
def _either_decoder(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(entropy, "decoders", entropy.PythonDecoders)


def model(data, shape, dtype=np.int8, scheme=0, width=8, zero_points=(0,), layout="current", copies=1, **fields):
    g = Builder(layout)
    quant = [{"scale": 0.5, "zero_point": zero_point, "num_bits": width} for zero_point in zero_points]
    fields |= {"weight_quant_compress_type": scheme} if scheme else {}
    data = np.frombuffer(data, np.uint8)
    return g.build(*(g.tensor("w", shape, dtype, data=data, quant=quant, **fields) for _ in range(copies)))


def decoded(*arguments, **keywords):
    return read_file(model(*arguments, **keywords), 2**24).tensors[0].value


def integers(width, count=203):
    values = np.random.default_rng(width).integers(-(2 ** (width - 1)), 2 ** (width - 1), count)
    values[:2] = -(2 ** (width - 1)), 2 ** (width - 1) - 1
    return values.astype(np.int8 if width <= 8 else np.int16)


def test_bit_packing_is_an_offset_code_with_the_low_bit_first():
    assert_same(decoded(b"\x18\x0f", [2, 2], width=3), np.int8([[-4, -1], [0, 3]]))


@pytest.mark.parametrize("width", [*range(1, 8), *range(9, 16)])
@pytest.mark.parametrize(("layout", "tag"), [("current", BITPACKING), ("current", 0), ("1.0", 0)])
def test_bit_packing(width, layout, tag):
    q = integers(width)
    assert_same(decoded(encoders.bit_packed(q.tolist(), width), q.shape, q.dtype, tag, width, layout=layout), q)


def test_unpacked_records_no_longer_say_packed():
    (tensor,) = read_file(model(b"\x18\x0f", [4], width=3)).tensors
    assert tensor.quantization.records["num_bits"].tolist() == [8]


@pytest.mark.parametrize("width", [1, 2, 5, 8, 9, 16])
def test_indexing(width):
    q = integers(width)
    assert_same(decoded(encoders.indexed(q.tolist(), width), q.shape, q.dtype, INDEXING, width), q)


def test_indexing_with_one_value_stores_no_indices():
    assert_same(decoded(bytes([1, 135]), [2, 3], scheme=INDEXING), np.full((2, 3), 7, np.int8))


@pytest.mark.parametrize(("width", "gap_width"), [(2, 0), (8, 3), (10, 27), (4, 32)])
def test_sparse_fills_flat_blocks_with_their_zero_points(width, gap_width):
    zero_points = [1, -2, 0]
    q = integers(width, 90)
    q = np.where(np.arange(90) % 11 == 3, q, np.repeat(zero_points, 30)).astype(q.dtype)
    data = encoders.sparse(q.tolist(), width, zero_points, gap_width)
    assert_same(decoded(data, [30, 3], q.dtype, SPARSE, width, zero_points), q.reshape(30, 3))


@pytest.mark.usefixtures("_either_decoder")
@pytest.mark.parametrize(("width", "state_bits"), [(1, 4), (4, 7), (8, 9), (11, 16)])
def test_fse(width, state_bits):
    q = integers(width)
    assert_same(decoded(encoders.fse(q.tolist(), "i", state_bits), q.shape, q.dtype, FSE_INT, width), q)
    real = q / np.float32(8)
    assert_same(decoded(encoders.fse(real.tolist(), "f", state_bits), q.shape, np.float32, FSE, zero_points=()), real)


@pytest.mark.usefixtures("_either_decoder")
@pytest.mark.parametrize("q", [integers(8, 2000), np.int8([35]), np.repeat(np.arange(14), 2 ** np.arange(14))])
def test_huffman(q):
    assert_same(decoded(encoders.huffman(q.tolist()), q.shape, enable_huffman_code=True), q.astype(np.int8))


VALUES = integers(4, 40).tolist()
STREAMS = {
    "packed": (encoders.bit_packed(VALUES, 4), {}),
    "indexed": (encoders.indexed(VALUES, 4), {"scheme": INDEXING}),
    "sparse": (encoders.sparse(VALUES, 4, [0]), {"scheme": SPARSE}),
    "fse": (encoders.fse(VALUES, "i"), {"scheme": FSE_INT}),
    "huffman": (encoders.huffman(VALUES), {"enable_huffman_code": True}),
}


@pytest.mark.usefixtures("_either_decoder")
@pytest.mark.parametrize("name", STREAMS)
def test_a_cut_stream_is_invalid_and_a_changed_one_never_crashes(name):
    data, fields = STREAMS[name]
    rng = np.random.default_rng(0)
    for position in range(1, len(data), 2):
        with pytest.raises(dotms.InvalidModelError, match="tensor 'w'"):
            decoded(data[:position], [40], width=4, **fields)
        changed = bytearray(data)
        changed[rng.integers(len(data))] ^= 1 << rng.integers(8)
        with contextlib.suppress(dotms.InvalidModelError):
            assert decoded(bytes(changed), [40], width=4, **fields).shape == (40,)


@pytest.mark.usefixtures("_either_decoder")
@pytest.mark.parametrize("name", ["fse", "huffman"])
@pytest.mark.parametrize("count", [30, 50])
def test_an_entropy_code_must_hold_as_many_elements_as_the_shape(name, count):
    data, fields = STREAMS[name]
    with pytest.raises(dotms.InvalidModelError, match="damaged"):
        decoded(data, [count], **fields)


@pytest.mark.parametrize(
    ("data", "fields", "message"),
    [
        (bytes([3, 1, 2, 3, 0b00011011]), {"scheme": INDEXING}, "entry 3 from a table of 3"),
        (bytes([8, 0, 0, 0, 1, 1, 5, 4]), {"scheme": SPARSE}, "reaches element 4"),
        (bytes([0, 255, 0, 0, 0, 1, 5]), {"scheme": SPARSE}, "header is damaged"),
        (bytes([1, 5]), {"scheme": INDEXING, "width": 40}, "1 to 16 bits"),
        (encoders.fse([1, 300, 1, 1], "i"), {"scheme": FSE_INT}, "int8 cannot hold"),
        (struct.pack("<HHIQQQB", 1, 31, 1, 2**31, 0, 0, 64), {"scheme": FSE_INT}, r"2\^31 states"),
        (b"1 128 #0 01 #\0", {"enable_huffman_code": True}, "starts with another"),
        (b"1 200 #0 1 #\0", {"enable_huffman_code": True}, "int8 values"),
    ],
)
def test_damage_is_named(data, fields, message):
    with pytest.raises(dotms.InvalidModelError, match=message):
        decoded(data, [4], **fields)


@pytest.mark.parametrize("scheme", [FSE_INFER, 7, -1])
def test_other_schemes_are_unsupported(scheme):
    with pytest.raises(dotms.UnsupportedError):
        decoded(b"\0", [1], scheme=scheme)


@pytest.mark.parametrize(
    ("data", "scheme"),
    [(bytes([1, 135]), INDEXING), (encoders.sparse([0], 8, [0]), SPARSE), (encoders.fse([7], "i", 3), FSE_INT)],
)
def test_a_tiny_stream_cannot_claim_a_huge_tensor(data, scheme):
    with pytest.raises(dotms.LimitError, match="max_memory"):
        dotms.load(model(data, [2**20, 2**20], scheme=scheme))
    assert read_file(model(data, [1000], scheme=scheme), 10_000).tensors[0].value.shape == (1000,)
    with pytest.raises(dotms.LimitError):
        read_file(model(data, [1000], scheme=scheme, copies=3), 10_000)
