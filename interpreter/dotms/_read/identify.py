"""Tell which schema a file has, or what else it is."""

import re
import struct

from flatbuffers.table import Table

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.graph import Schema

_ENCRYPTED = b"\xd8\x5e\x3a\x7f"
_CONVERT = "convert it with MindSpore Lite's converter"
# Both are protocol buffers that open with field 1, the IR version: a number in ONNX, a string in MindIR.
_LOOKALIKES = {
    rb".{4}TFL3": f"a TFLite model, not a .ms file; {_CONVERT}",
    rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]": f"an ONNX model, not a .ms file; {_CONVERT}",
    rb"\x0a[\x01-\x10][0-9.]+\x12|\x0a.{0,40}\x12\x09MindSpore": f"a MindIR model, not a .ms file; {_CONVERT}",
    rb"version https://git-lfs": "a Git LFS pointer, not the model itself; run `git lfs pull`",
    rb"PK\x03\x04": "a zip archive, not a .ms file; unpack it first",
    rb"\x1f\x8b\x08": "a gzip archive, not a .ms file; unpack it first",
    rb"\s*<(?i:!doctype|html)": "a web page, not a .ms file; download the raw file",
}
_IDENTIFIERS: dict[bytes, Schema] = {b"MSL2": "current", b"MSL1": "v0"}


def declared_schema(buffer: memoryview) -> Schema | None:
    return _IDENTIFIERS.get(bytes(buffer[4:8]))


def identify(buffer: memoryview) -> Schema:
    """The schema to decode with. A file with no identifier is v0 if its root table looks like one."""
    head = bytes(buffer[:256])
    if not head:
        raise InvalidModelError("the file is empty")
    if schema := declared_schema(buffer):
        return schema
    if head.startswith(_ENCRYPTED):
        raise UnsupportedError("the file is encrypted; dotms needs the model as it was before encryption")
    for pattern, description in _LOOKALIKES.items():
        if re.match(pattern, head, re.DOTALL):
            raise InvalidModelError(f"the file is {description}")
    if len(head) < 8:
        raise InvalidModelError(f"the file is truncated: it has only {len(head)} bytes")
    _check_unidentified_root(buffer)
    return "v0"


def _check_unidentified_root(buffer: memoryview) -> None:
    try:
        root = Table(buffer, struct.unpack_from("<I", buffer)[0])
        present = [bool(root.Offset(4 + 2 * slot)) for slot in range(10)]
    except (struct.error, TypeError):
        present = [False] * 10
    if present[5] and present[6] and not present[7]:
        raise UnsupportedError(
            "the file has the layout of MindSpore Lite 0.7.0-beta, whose operators are numbered differently "
            "from every release; convert the source model again"
        )
    if not present[7] or present[9]:
        raise InvalidModelError(
            "the file is not a .ms model, or is truncated: it has no MSL2 or MSL1 identifier and no v0 graph "
            f"(it starts with {bytes(buffer[:8]).hex(' ')})"
        )
