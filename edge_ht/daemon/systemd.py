"""Speaking to systemd: readiness, the watchdog and journald's levels. Silent outside a unit."""

import contextlib
import logging
import math
import os
import socket
import sys

_SYSLOG_LEVELS = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}
_SYSLOG_DEBUG = 7


class Notifier:
    """The messages of sd_notify(3)."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        microseconds = int(os.environ.get("WATCHDOG_USEC", 0))
        is_ours = int(os.environ.get("WATCHDOG_PID", os.getpid())) == os.getpid()
        self.ping_interval = microseconds / 3e6 if microseconds and is_ours else math.inf
        """The work loop must call `ping` at least this often, in seconds, even when idle."""
        self._next_ping = -math.inf if self.ping_interval < math.inf else math.inf

    def ready(self) -> None:
        """Also ends a reload, whether or not the new configuration was taken."""
        self._send("READY=1")

    def reloading(self) -> None:
        self._send("RELOADING=1")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def status(self, text: str) -> None:
        """The line that `systemctl status` shows."""
        self._send("STATUS=" + " ".join(text.split()))  # a line break would start another command

    def ping(self, now: float) -> None:
        """Cheap enough for every turn of the loop. `now` is monotonic."""
        if now >= self._next_ping:
            self._next_ping = now + self.ping_interval / 2
            self._send("WATCHDOG=1")

    def _send(self, message: str) -> None:
        if self._address:
            with (
                contextlib.suppress(OSError),  # systemd's own time limits deal with silence
                socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel,
            ):
                channel.settimeout(1.0)
                channel.sendto(message.encode(errors="replace"), self._address)


class _JournalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = _SYSLOG_LEVELS.get(record.levelno, _SYSLOG_DEBUG)
        return "\n".join(f"<{level}>{line}" for line in super().format(record).splitlines())


def log_to_stderr(level: int = logging.INFO) -> None:
    """Under journald each line starts with its priority; elsewhere with the time and level."""
    stream = os.fstat(sys.stderr.fileno())
    handler = logging.StreamHandler()
    if os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}":
        handler.setFormatter(_JournalFormatter())
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%X"))
    logging.basicConfig(level=level, handlers=[handler], force=True)
