"""A file's bytes, unpacked, in runs of whole lines."""

import codecs
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from itertools import chain
from typing import Any

from edge_ht.errors import InputError, LimitError
from edge_ht.files.options import MAX_LINE_BYTES

CHUNK_BYTES = 1 << 20
LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")
_PACKINGS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
    b"\x89EDGEHT\n": "a saved model, not a file of rows",
    b"PAR1\x15": "a Parquet file; save it as CSV",
    b"\x28\xb5\x2f\xfd": "packed with zstd; pipe it in with `zstdcat FILE | edge-ht ... -`",
}


class Source:
    """`lines` shows the text that comes next, and `advance` passes over some of it."""

    def __init__(self, path: str | os.PathLike[str], encoding: str | None = None) -> None:
        piped = path == "-"
        self.name = "standard input" if piped else os.fspath(path)
        self.line = 1
        self._line_name = "line"
        self.exhausted = False
        self._unterminated = False  # whether the last line had no line end
        self._file = open(0 if piped else path, "rb", closefd=not piped)  # noqa: SIM115
        self.size = os.fstat(self._file.fileno()).st_size if self._file.seekable() else None
        self._buffer = bytearray()
        self._start = self._stop = self._end = 0  # whole lines lie between start and stop
        self._stream: Any = self._file
        self._damage: tuple[type[Exception], ...] = (EOFError, OSError, zlib.error)
        try:
            self._open_stream(encoding)
            self.read_more()
        except BaseException:
            self.close()
            raise
        if self._buffer.startswith(codecs.BOM_UTF8):
            self._start = len(codecs.BOM_UTF8)

    def _open_stream(self, encoding: str | None) -> None:
        magic = self._file.peek(8)
        for start, what in _NOT_TEXT.items():
            if magic.startswith(start):
                raise InputError(f"{self.name} is {what}")
        for start, library in _PACKINGS.items():
            if magic.startswith(start):
                module = import_module(library)
                self._stream = module.open(self._file)
                self._damage += (getattr(module, "LZMAError", OSError),)
        if encoding:
            text = io.TextIOWrapper(self._stream, encoding, newline="")
            self._stream = _stream_of(map(str.encode, iter(partial(text.read, CHUNK_BYTES), "")))

    def peek(self, size: int) -> bytes:
        """The next bytes, whether or not they are whole lines."""
        return bytes(self._buffer[self._start : min(self._start + size, self._end)])

    def rewrite(self, rule: Callable[[Iterator[bytes]], Iterator[bytes]], line_name: str) -> None:
        """From here on, shows what `rule` makes of the file's chunks."""
        held = bytes(self._buffer[self._start : self._end - self._unterminated])
        rest = iter(partial(self._stream.read, CHUNK_BYTES), b"")
        self._stream = _stream_of(rule(chain([held], () if self.exhausted else rest)))
        self._line_name = line_name
        self._start = self._stop = self._end = 0
        self._unterminated = False
        self.read_more()

    def close(self) -> None:
        self._file.close()

    @property
    def position(self) -> int:
        """Bytes of the file as stored that have been read, where that can be known."""
        if self.size and not self._file.closed:
            return self._file.tell()
        return self.size or 0

    def lines(self) -> memoryview:
        """Some whole lines, the last with its line end; none at the end of the file."""
        while self._start == self._stop and not self.exhausted:
            self.read_more()
        return memoryview(self._buffer)[self._start : self._stop]

    def next_line(self) -> bytes:
        """The first of `lines`."""
        match = LINE.match(self.lines())
        return match[0] if match else b""

    def advance(self, size: int, lines: int) -> None:
        self._start += size
        self.line += lines

    @property
    def is_cut_short(self) -> bool:
        """Whether only one line is left, and it has no end: the logger was stopped within it."""
        return self._unterminated and self.line > 1 and not re.search(rb"[\r\n]", self.lines()[:-1])

    def drop_cut_line(self) -> str:
        note = f"{self._line_name} {self.line} is left out: the file ends in the middle of it"
        self.advance(len(self.lines()), 1)
        return note

    def drop_ending(self, pattern: re.Pattern[bytes]) -> bytes | None:
        """Leaves out the file's last line if it matches, and returns it."""
        text = self.lines()
        tail = bytes(text[-CHUNK_BYTES:]).rstrip(b" \t\r\n,;")
        start = max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1
        if not self.exhausted or not pattern.match(tail, start):
            return None
        self._stop = self._end = max(self._stop - CHUNK_BYTES, self._start) + start
        self._unterminated = False
        return tail[start:]

    def read_more(self) -> None:
        """Lengthens what `lines` shows. Earlier views of it become stale."""
        held, size = self._end - self._start, CHUNK_BYTES
        if held > MAX_LINE_BYTES:
            cause = "" if self._start == self._stop else "; is a quote left open?"
            raise LimitError(f"{self.where()}: a row may hold {MAX_LINE_BYTES >> 20} MiB{cause}")
        rest = self._buffer[self._start : self._end]
        if len(self._buffer) <= held + size:
            self._buffer = bytearray(held + size + (1 << 14))
        buffer = self._buffer
        buffer[:held] = rest
        try:
            end = held + self._stream.readinto(memoryview(buffer)[held : held + size])
            self.exhausted = end < held + size or not self._stream.peek(1)
        except UnicodeError as error:
            raise InputError(f"{self.name} is not in that encoding: {error}") from None
        except self._damage as error:
            raise InputError(f"{self.name} is damaged or cut short: {error}") from None
        if self.exhausted and end and buffer[end - 1] not in b"\r\n":
            self._unterminated = True
            buffer[end] = ord("\n")
            end += 1
        # A final CR may be half of a CRLF.
        stop = buffer.rfind(b"\n", 0, end) + 1
        stop = max(stop, buffer.rfind(b"\r", stop, max(end - 1, 0)) + 1)
        self._start, self._stop, self._end = 0, end if self.exhausted else stop, end

    def where(self, lines_ahead: int = 0) -> str:
        return f"{self.name}, {self._line_name} {self.line + lines_ahead}"

    def decode(self, text: bytes, lines_ahead: int = 0) -> str:
        try:
            return text.decode()
        except UnicodeDecodeError as error:
            raise InputError(
                f"{self.where(lines_ahead)}: byte 0x{text[error.start]:02X} is not UTF-8; name "
                "the file's encoding, as in --encoding cp1252 or --encoding utf-16"
            ) from None


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(rest), len(buffer))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def _stream_of(chunks: Iterator[bytes]) -> Any:
    return io.BufferedReader(_Chunks(chunks))
