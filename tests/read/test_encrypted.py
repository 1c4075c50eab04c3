import pickle
import sys
import traceback

import pytest

import dotms
from dotms import load  # The mutation harness wraps `dotms.load` in a frame that would show the key.
from support import Builder, assert_same
from support.files import KEY, encrypted


def _model():
    g = Builder()
    return g.build(g.AddFusion(g.input("x", (2,)), [10.0, 20.0]))


PLAIN = _model()
SEALED = encrypted(PLAIN, block_size=100)


def assert_opens(data, key):
    assert_same(dotms.Interpreter(dotms.load(data, key=key)).run([[1.0, 2.0]])[0], [11.0, 22.0])


@pytest.mark.parametrize("key", [KEY, bytearray(KEY), KEY.hex(), KEY.hex().upper(), f" {KEY.hex()}\r\n"])
def test_a_key_is_bytes_or_hexadecimal(key):
    assert_opens(SEALED, key)


@pytest.mark.parametrize("options", [{}, {"block_size": 1}, {"nonce_length": 16}, {"key": bytes(range(32))}])
def test_each_way_of_encrypting(options):
    assert_opens(encrypted(PLAIN, **options), options.get("key", KEY))


def test_a_block_of_several_megabytes():
    assert_opens(encrypted(PLAIN + bytes(2**21 + 5)), KEY)


def test_capitals_as_the_official_tools_misread_them():
    used_by_the_converter = bytes.fromhex("111233345556f9fafbfcfdfeaabbccdd")
    assert_opens(encrypted(PLAIN, used_by_the_converter), "0A1B2C3D4E5FA0B1C2D3E4F5AABBCCDD")


@pytest.mark.parametrize("key", [KEY, "no key at all", b""])
def test_a_plain_file_ignores_the_key(key):
    assert_opens(PLAIN, key)


@pytest.mark.parametrize(
    ("data", "key", "error", "message"),
    [
        (SEALED, None, dotms.UnsupportedError, "encrypted: give its key"),
        (SEALED, KEY[::-1], dotms.InputError, "the key is wrong"),
        (SEALED, KEY[:15], dotms.InputError, "has 15 bytes"),
        (SEALED, KEY.hex()[:31], dotms.InputError, "has 31 hexadecimal digits"),
        (SEALED, "0x" + KEY.hex(), dotms.InputError, "must be hexadecimal"),
        (SEALED, 16, dotms.InputError, "not int"),
        (encrypted(b"a secret letter"), KEY, dotms.InvalidModelError, "key is right.*not a .ms model.*graph$"),
        (encrypted(b"\x20\0\0\0TFL3"), KEY, dotms.InvalidModelError, "key is right.*TFLite"),
        (SEALED[:200] + b"??" + SEALED[202:], KEY, dotms.InvalidModelError, "key is right, but block 2"),
        (SEALED[:44] + b"\xff" * 4 + SEALED[48:], KEY, dotms.InvalidModelError, "no valid block at byte 0"),
        (SEALED + bytes(50), KEY, dotms.InvalidModelError, "no valid block"),
        (b"\xd9" + SEALED[1:], KEY, dotms.UnsupportedError, "AES-CBC"),
        (b"\xda" + SEALED[1:], None, dotms.UnsupportedError, "SM4-CBC"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_failure_has_its_message_and_shows_no_key(data, key, error, message):
    with pytest.raises(error, match=message) as caught:
        load(data, key=key)
    below_the_caller = caught.tb.tb_next
    shown = "".join(traceback.TracebackException(error, caught.value, below_the_caller, capture_locals=True).format())
    assert not any(text in shown for text in (KEY.hex()[:16], repr(KEY[:8])[2:-1], repr(KEY[::-1])))


def test_a_file_cut_at_any_length_is_called_truncated():
    for length in range(1, len(SEALED) - 4):
        with pytest.raises(dotms.InvalidModelError, match="truncated"):
            dotms.load(SEALED[:length], key=KEY)


def test_a_pickle_holds_no_key():
    pickled = pickle.dumps(dotms.Interpreter(dotms.load(SEALED, key=KEY.hex())))
    assert KEY not in pickled
    assert KEY.hex().encode() not in pickled


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography.hazmat.primitives.ciphers.algorithms", None)
    with pytest.raises(dotms.UnsupportedError, match="pip install cryptography"):
        dotms.load(SEALED, key=KEY)
