"""Lines from a serial port that may be unplugged at any time."""

import errno
import threading
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from edge_ht.errors import EdgeHTError
from edge_ht.sources.base import Reading, Source
from edge_ht.sources.lines import LinesConfig, read_lines, split_lines

_STOP_CHECK_SECONDS = 1.0
_OPEN_ERRORS: dict[int | None, str] = {
    errno.ENOENT: "there is no such port; look in /dev/serial/by-id",
    errno.EACCES: "permission denied; this user must be in the port's group, usually dialout",
    errno.EAGAIN: "another program has it open, perhaps the running daemon",
}


class SerialConfig(LinesConfig, tag="serial", frozen=True, kw_only=True):
    port: str
    baud: Annotated[int, Meta(gt=0)] = 115200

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
            lines = islice(split_lines(self._chunks(stop)), 1, None)
            yield from read_lines(lines, self._config.format, self._config.columns)

    def _chunks(self, stop: threading.Event) -> Iterator[bytes]:
        while not stop.is_set():
            yield self._port.read(self._port.in_waiting or 1)
