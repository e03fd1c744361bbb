"""A clock that never steps, and that runs on while the daemon is stopped."""

import time
from pathlib import Path

from edge_ht.daemon.records import Ledger

_EARLIEST_REAL_TIME = 1.7e9  # a board that shows less has not been told the time yet


def boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


class Clock:
    def __init__(self, ledger: Ledger) -> None:
        self._boot_id = boot_id()
        downtime = 0.0  # where it cannot be known, nothing expires early
        if self._boot_id and ledger.boot[0] == self._boot_id:
            downtime = time.monotonic() - ledger.boot[1]
        elif ledger.wall > _EARLIEST_REAL_TIME:
            downtime = time.time() - ledger.wall
        self._offset = ledger.now + max(downtime, 0.0) - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._offset

    def stamp(self, ledger: Ledger) -> None:
        uptime = time.monotonic()
        ledger.now, ledger.wall = uptime + self._offset, time.time()
        ledger.boot = (self._boot_id, uptime)
