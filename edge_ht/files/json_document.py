"""Turns a JSON array, or indented objects, into JSON Lines as they stream past."""

import re
from collections.abc import Iterator

from edge_ht.errors import InputError, LimitError
from edge_ht.files.options import MAX_LINE_BYTES

# Its repeats are bounded, since `re` keeps a record of each.
_TO_BRACE = re.compile(rb'[^{}"]*(?:"[^"\r\n]*"[^{}"]*){0,100}([{}]?)')
_DEEPEST = 100
_BETWEEN = re.compile(rb"[\s\[\],]*")
_LINE_END = re.compile(rb"[\r\n]")


def is_document(start: bytes) -> bool:
    """Whether the first line leaves a bracket open. `start` has its line ends as LF."""
    line = start.partition(b"\n")[0].strip()
    return line == b"{" or (line.startswith(b"[") and not line.endswith(b"]"))


def _joined(lines: bytes) -> bytes:
    return b" ".join(map(bytes.strip, lines.splitlines()))


def _object_end(text: bytes, at: int) -> int | None:
    """`text` has no escaped quotes."""
    depth = 0
    while (step := _TO_BRACE.match(text, at)) and step.end() > at and depth < _DEEPEST:
        at = step.end()
        depth += (step[1] == b"{") - (step[1] == b"}")
        if not depth:
            return at
    return None


def _whole_items(text: bytes) -> tuple[list[bytes], bytes]:
    """Each object, and each line of anything else, for the reader to judge; then what is left."""
    unescaped = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    items, at = [], 0
    while gap := _BETWEEN.match(text, at):
        at = gap.end()
        if text.startswith(b"{", at):
            end = _object_end(unescaped, at)
        else:
            end = line_end.start() if (line_end := _LINE_END.search(text, at)) else None
        if end is None:
            break
        items.append(_joined(text[at:end]))
        at = end
    return items, text[at:]


def object_lines(file: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest, count = b"", 0
    for chunk in chunks:
        items, rest = _whole_items(rest + chunk)
        count += len(items)
        yield b"\n".join([*items, b""])
        if len(rest) > MAX_LINE_BYTES:
            raise LimitError(
                f"{file}, object {count + 1}: a row may hold {MAX_LINE_BYTES >> 20} MiB; "
                "is a brace or a quote left open?"
            )
    if rest.rstrip().endswith((b"]", b"}")):
        raise InputError(f"{file}, object {count + 1}: a brace or a quote is never closed")
    yield _joined(rest)  # with no line end: the file was cut short
