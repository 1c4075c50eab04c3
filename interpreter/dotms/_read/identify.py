"""Tell which schema a file has, or what else it is."""

import re
import struct

from flatbuffers.table import Table

from dotms._errors import InvalidModelError, UnsupportedError
from dotms._ir.graph import Schema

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


def identify(buffer: memoryview, *, is_secret: bool = False) -> Schema:
    """The schema to decode with. A file with no identifier is v0 if its root table looks like one.

    Messages quote nothing from a buffer that `is_secret`.
    """
    head = bytes(buffer[:256])
    if not head:
        raise InvalidModelError("the file is empty")
    if schema := declared_schema(buffer):
        if schema == "current":
            _check_unprotected(buffer)
        return schema
    for pattern, description in _LOOKALIKES.items():
        if re.match(pattern, head, re.DOTALL):
            raise InvalidModelError(f"the file is {description}")
    if len(head) < 8:
        raise InvalidModelError(f"the file is truncated: it has only {len(head)} bytes")
    _check_unidentified_root(buffer, is_secret)
    return "v0"


def _root(buffer: memoryview) -> Table:
    return Table(buffer, struct.unpack_from("<I", buffer)[0])


def _offsets(table: Table, count: int) -> list[int]:
    """Those of its first slots; 0 for one that is absent."""
    return [table.Offset(4 + 2 * slot) for slot in range(count)]


def _check_unprotected(buffer: memoryview) -> None:
    """Slot 9 is `obfuscate`. OpenHarmony has a flag in slot 10, where upstream has a vector, and adds 11 and 12."""
    try:
        root = _root(buffer)
        flag, _, *added = _offsets(root, 13)[9:]
        is_obfuscated = flag and buffer[root.Pos + flag]
    except (struct.error, TypeError, IndexError):
        return  # Decoding reports the damage.
    if any(added):
        raise UnsupportedError(
            "the file is protected (obfuscated or encrypted) by OpenHarmony's tools; "
            "only their closed library can restore it"
        )
    if is_obfuscated:
        raise UnsupportedError("the file is obfuscated; only its vendor's closed library can restore it")


def _is_predict(buffer: memoryview) -> bool:
    """Its root has three slots, the last for subgraphs. Each of those has six, and ends in nodes and tensors."""
    try:
        root = _root(buffer)
        subgraphs, *later = _offsets(root, 10)[2:]
        if not subgraphs or any(later) or not root.VectorLen(subgraphs):
            return False
        nodes, tensors, *later = _offsets(Table(buffer, root.Indirect(root.Vector(subgraphs))), 10)[4:]
    except (struct.error, TypeError):
        return False
    return bool(nodes and tensors and not any(later))


def _check_unidentified_root(buffer: memoryview, is_secret: bool) -> None:
    if _is_predict(buffer):
        raise UnsupportedError(
            "the file is in the Predict format of MindSpore 0.1 to 0.6, which shares only its extension with "
            "MindSpore Lite's; convert the source model again"
        )
    try:
        present = list(map(bool, _offsets(_root(buffer), 10)))
    except (struct.error, TypeError):
        present = [False] * 10
    if present[5] and present[6] and not present[7]:
        raise UnsupportedError(
            "the file has the layout of MindSpore Lite 0.7.0-beta, whose operators are numbered differently "
            "from every release; convert the source model again"
        )
    if not present[7] or present[9]:
        raise InvalidModelError(
            "the file is not a .ms model, or is truncated: it has no MSL2 or MSL1 identifier and no v0 graph"
            + ("" if is_secret else f" (it starts with {bytes(buffer[:8]).hex(' ')})")
        )
