"""Turns a JSON array, or indented objects, into JSON Lines as they stream past."""

import re
from collections.abc import Iterator

from edge_ht.files.options import MAX_LINE_BYTES

_PLAIN = rb'[^{}"]*'
_TO_BRACE = re.compile(rb'%s(?:"[^"\\\r\n]*(?:\\.[^"\\\r\n]*)*"%s)*([{}])' % (_PLAIN, _PLAIN))
_BETWEEN = re.compile(rb"[\s\[\],]*")
_REST_OF_LINE = re.compile(rb"([^\r\n]*)[\r\n]")


def is_document(start: bytes) -> bool:
    """Whether the first line leaves a bracket open. `start` has its line ends as LF."""
    line = start.partition(b"\n")[0].strip()
    return line == b"{" or (line.startswith(b"[") and not line.endswith(b"]"))


def _joined(lines: bytes) -> bytes:
    return b" ".join(map(bytes.strip, lines.splitlines()))


def _object_end(text: bytes, at: int) -> int | None:
    depth = 0
    while brace := _TO_BRACE.match(text, at):
        at = brace.end()
        depth += 1 if brace[1] == b"{" else -1
        if not depth:
            return at
    return None


def object_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Each outermost object on a line. Anything else is passed on, for the reader to judge."""
    text = b""
    for chunk in chunks:
        text += chunk
        lines, at = [], 0
        while gap := _BETWEEN.match(text, at):
            at = gap.end()
            if text.startswith(b"{", at):
                if (end := _object_end(text, at)) is None:
                    break
            elif other := _REST_OF_LINE.match(text, at):
                end = other.end(1)
            else:
                break
            lines.append(_joined(text[at:end]))
            at = end
        text = text[at:]
        yield b"\n".join([*lines, b""])
        if len(text) > 2 * MAX_LINE_BYTES:
            break  # the reader refuses a line this long
    # An object that is never closed is either the last, cut short, or hides the rest.
    is_last = not text.rstrip().endswith((b"]", b"}"))
    yield _joined(text) + (b"" if is_last else b"\n")
