"""The model file: a fixed frame around tagged sections. docs/architecture.md has the layout."""

import json
import struct
import zlib
from collections.abc import Mapping
from typing import Any

from edge_ht.errors import ModelFileError

MAGIC = b"\x89EDGEHT\n"
VERSION = 1

_HEADER = struct.Struct("<8sIQ")  # magic, version, length of the whole file
_SECTION = struct.Struct("<4sQ")  # tag, length of what follows
_CHECKSUM = struct.Struct("<I")  # CRC-32 of all before it


def pack(meta: Mapping[str, Any], core: bytes | bytearray) -> bytes:
    sections = {b"META": json.dumps(meta, separators=(",", ":")).encode(), b"CORE": core}
    parts = [
        part for tag, body in sections.items() for part in (_SECTION.pack(tag, len(body)), body)
    ]
    length = _HEADER.size + sum(map(len, parts)) + _CHECKSUM.size
    parts.insert(0, _HEADER.pack(MAGIC, VERSION, length))
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, _CHECKSUM.pack(checksum)])


def unpack(data: bytes) -> tuple[dict[str, Any], memoryview]:
    view = memoryview(data)
    if len(view) < _HEADER.size + _CHECKSUM.size or view[: len(MAGIC)] != MAGIC:
        raise ModelFileError("not an edge_ht model, or damaged at its start")
    _, version, length = _HEADER.unpack_from(view)
    if length != len(view):
        raise ModelFileError(f"the model is damaged: it has {len(view)} bytes of {length}")
    end = length - _CHECKSUM.size
    if _CHECKSUM.unpack_from(view, end)[0] != zlib.crc32(view[:end]):
        raise ModelFileError("the model is damaged: its checksum does not match")
    if version > VERSION:
        raise ModelFileError(
            f"the model has format version {version}, newer than this release's {VERSION}: "
            "upgrade edge_ht"
        )
    sections = {}
    position = _HEADER.size
    while position + _SECTION.size <= end:
        tag, size = _SECTION.unpack_from(view, position)
        position += _SECTION.size + size
        sections[tag] = view[position - size : position]
    if position != end:
        raise ModelFileError("the model is damaged: a section has the wrong length")
    try:
        return dict(json.loads(bytes(sections[b"META"]))), sections[b"CORE"]
    except (KeyError, RecursionError, TypeError, ValueError):
        raise ModelFileError("the model is damaged: a section is missing or unreadable") from None
