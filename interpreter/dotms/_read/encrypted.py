"""Decrypt a file in memory. It is a series of AES-GCM blocks, whose plain texts join to an ordinary file."""

import re
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from dotms._errors import InputError, InvalidModelError, UnsupportedError
from dotms._read.content import Content

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.algorithms import AES

_GCM = b"\xd8\x5e\x3a\x7f"
_CIPHERS = {_GCM: "AES-GCM", b"\xd9\x5e\x3a\x7f": "AES-CBC", b"\xda\x5e\x3a\x7f": "SM4-CBC"}
_HEADER = struct.Struct("<4s16sii16si")  # Magic, tag, bytes that follow, the IV's length, the IV, the text's length.
_COUNTED_HEADER = 24  # The part of the header that counts among the bytes that follow.
_NONCE_LENGTHS = (12, 16)  # Release 2.0.0 uses only the start of the IV; later source uses all of it.
_KEY_LENGTHS = (16, 24, 32)
_PIECE = 2**20


class Key:
    """Holds the secret, so that no frame has it as a variable for a detailed traceback to show."""

    def __init__(self, secret: bytes | str) -> None:
        self._secret = secret

    def readings(self) -> list["AES"]:
        if problem := self._problem():
            raise InputError(problem)
        from cryptography.hazmat.primitives.ciphers.algorithms import AES

        if isinstance(self._secret, str):
            return list(map(AES, dict.fromkeys(read(self._secret.strip()) for read in (bytes.fromhex, _misread))))
        return [AES(bytes(self._secret))]

    def _problem(self) -> str | None:
        if isinstance(self._secret, str):
            if not re.fullmatch("[0-9a-fA-F]*", self._secret.strip()):
                return "a key given as text must be hexadecimal: only 0 to 9 and a to f, with no 0x or spaces"
            if (digits := len(self._secret.strip())) / 2 not in _KEY_LENGTHS:
                return f"the key has {digits:,} hexadecimal digits, but it must have 32 (or 48 or 64)"
        elif not isinstance(self._secret, bytes | bytearray | memoryview):
            return f"the key must be bytes or a str of hexadecimal, not {type(self._secret).__name__}"
        elif (size := len(bytes(self._secret))) not in _KEY_LENGTHS:
            return f"the key has {size:,} bytes, but it must have 16 (or 24 or 32)"
        return None


def _misread(digits: str) -> bytes:
    """As the official tools read it: they look at a pair's first digit to tell whether its second is a capital."""

    def byte(first: str, second: str) -> int:
        low = int(second, 16) if second.islower() else ord(second) - (55 if first.isupper() else 48)
        return (int(first, 16) << 4 | low) & 255

    return bytes(map(byte, digits[::2], digits[1::2]))


class _Block(NamedTuple):
    tag: bytes
    iv: bytes
    text: memoryview


def is_encrypted(buffer: memoryview) -> bool:
    return bytes(buffer[:4]) in _CIPHERS


def decrypt(buffer: memoryview, key: Key | None) -> Content:
    if (magic := bytes(buffer[:4])) != _GCM:
        raise UnsupportedError(
            f"the file is encrypted with {_CIPHERS[magic]}; like MindSpore Lite, dotms opens only AES-GCM"
        )
    if key is None:
        raise UnsupportedError("the file is encrypted: give its key, with --key-file or dotms.load(..., key=...)")
    try:
        ways = [(cipher, length) for cipher in key.readings() for length in _NONCE_LENGTHS]
    except ImportError:
        raise UnsupportedError(
            "an encrypted file needs dotms's extra 'encrypted': run `pip install cryptography`"
        ) from None
    content, start = Content(sum(len(block.text) for block in _blocks(buffer))), 0
    for index, block in enumerate(_blocks(buffer)):
        plain = content.bytes[start : start + len(block.text)]
        way = next((way for way in ways if _decrypt_block(block, *way, plain)), None)
        if way is None and index:
            raise InvalidModelError(f"the key is right, but block {index + 1} of the encrypted file is damaged")
        if way is None:
            raise InputError("the key is wrong, or the file was changed after it was encrypted")
        ways, start = [way], start + len(plain)
    return content


def _blocks(buffer: memoryview) -> Iterator[_Block]:
    truncated = InvalidModelError(f"the encrypted file is truncated: its {len(buffer):,} bytes end inside a block")
    start = 0
    while start < len(buffer):
        if (text := start + _HEADER.size) > len(buffer):
            raise truncated
        magic, tag, following, iv_length, iv, length = _HEADER.unpack_from(buffer, start)
        if (magic, following, iv_length) != (_GCM, _COUNTED_HEADER + length, len(iv)) or length < 0:
            raise InvalidModelError(f"the encrypted file is damaged: there is no valid block at byte {start:,}")
        if (start := text + length) > len(buffer):
            raise truncated
        yield _Block(tag, iv, buffer[text:start])


def _decrypt_block(block: _Block, cipher: "AES", nonce_length: int, plain: memoryview) -> bool:
    """Fill `plain`, and tell whether the tag vouches for it."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers import Cipher, modes

    decryptor = Cipher(cipher, modes.GCM(block.iv[:nonce_length], block.tag)).decryptor()
    for start in range(0, len(plain), _PIECE):
        plain[start : start + _PIECE] = decryptor.update(block.text[start : start + _PIECE])
    try:
        decryptor.finalize()
    except InvalidTag:
        return False
    return True
