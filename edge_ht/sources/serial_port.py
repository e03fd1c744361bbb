"""Lines from a serial port: JSON, or values as Arduino's serial plotter takes them."""

import errno
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from edge_ht.errors import EdgeHTError
from edge_ht.payloads import Rejected, Row
from edge_ht.sources.base import LocalConfig, Reading, Source
from edge_ht.sources.lines import split_lines
from edge_ht.values import parse_value

_STOP_CHECK_SECONDS = 1.0
_OPEN_ERRORS: dict[int | None, str] = {
    errno.ENOENT: "there is no such port; look in /dev/serial/by-id",
    errno.EACCES: "permission denied; this user must be in the port's group, usually dialout",
    errno.EAGAIN: "another program has it open, perhaps the running daemon",
}
_SEPARATOR = re.compile(r"[,;\t]")
_NAMED_VALUE = re.compile(r"([^\W\d][\w .()/%-]*)[:=](.*)")
_SPACE_BEFORE_NAME = re.compile(r" (?=[^\W\d][\w.-]*[:=])")


class SerialConfig(LocalConfig, tag="serial", frozen=True, kw_only=True):
    port: str
    baud: Annotated[int, Meta(gt=0)] = 115200
    columns: tuple[str, ...] = ()
    """Names for values that come with none."""

    def create(self, directory: Path) -> Source:
        return SerialPort(self, directory)


class SerialPort(Source):
    def __init__(self, config: SerialConfig, directory: Path) -> None:
        try:
            import serial
        except ImportError:
            raise EdgeHTError("a serial source needs: pip install pyserial") from None
        self._config = config
        self._port = serial.Serial(None, config.baud, timeout=_STOP_CHECK_SECONDS, exclusive=True)
        self._port.port = str(directory / config.port)

    def readings(self, stop: threading.Event) -> Iterator[Reading]:
        try:
            self._port.open()
        except OSError as error:
            cause = _OPEN_ERRORS.get(error.errno) or error.strerror or error
            raise EdgeHTError(f"cannot open {self._port.port}: {cause}") from None
        with closing(self._port):
            # The port may open mid-line, where 121.5 would pass for 1.5.
            for line in filter(None, islice(split_lines(self._chunks(stop)), 1, None)):
                if isinstance(line, Rejected) or self._config.format != "auto" or line[0] in b"{[":
                    yield line
                    continue
                try:
                    yield plotter_row(line, self._config.columns)
                except Rejected as rejected:
                    yield rejected

    def _chunks(self, stop: threading.Event) -> Iterator[bytes]:
        while not stop.is_set():
            yield self._port.read(self._port.in_waiting or 1)


def plotter_row(line: bytes, columns: Sequence[str]) -> Row:
    """Read `21.5,48` or `temp:21.5 hum:48`, and refuse a header, boot text and line noise.

    A header gives no names: it is sent once, so they would depend on when the port was opened.
    """
    text = line.decode(errors="replace")
    if "\ufffd" in text or not text.replace("\t", " ").isprintable():
        raise Rejected("line noise")
    if _SEPARATOR.search(text):
        cells = [cell.strip() for cell in _SEPARATOR.split(text.rstrip(",;"))]
    else:
        cells = _SPACE_BEFORE_NAME.split(text) if _NAMED_VALUE.match(text) else text.split()
    pairs = [pair for pair in map(_NAMED_VALUE.fullmatch, cells) if pair]
    if len(pairs) == len(cells):
        row = {pair[1].strip(): pair[2].strip() for pair in pairs}
        if columns and not row.keys() <= set(columns):
            raise Rejected("unknown column")
    elif columns and len(cells) != len(columns):
        raise Rejected("wrong number of columns")
    else:
        names = columns or [f"column{number}" for number in range(1, len(cells) + 1)]
        row = dict(zip(names, cells, strict=True))
    words = sum(isinstance(parse_value(cell), str) for cell in row.values())
    # Without `columns` to count against, only a line that is mostly numbers is believed.
    if words == len(row) or (not columns and 2 * words > len(row)):
        raise Rejected("text instead of values")
    return row
