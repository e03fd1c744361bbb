"""A recorded file, played back as if it were live."""

import threading
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, ClassVar

from msgspec import Meta

from edge_ht.errors import InputError
from edge_ht.payloads import Row
from edge_ht.sources.base import LocalConfig, Reading, Source
from edge_ht.values import parse_time

_Factor = Annotated[float, Meta(ge=1e-6)]


class ReplayConfig(LocalConfig, tag="replay", frozen=True, kw_only=True):
    can_wait: ClassVar[bool] = True

    path: str
    rate: _Factor | None = None
    """Rows per second. With neither this nor `speed`, rows come as fast as they are taken."""
    speed: _Factor | None = None
    """How many times faster than the times in `time_field`."""
    time_field: str | None = None

    def __post_init__(self) -> None:
        if self.rate and self.speed:
            raise ValueError("give `rate` or `speed`, not both")
        if self.speed and not self.time_field:
            raise ValueError("`speed` needs `time_field`, the column that holds each row's time")

    def create(self, directory: Path) -> Source:
        return Replay(self, directory / self.path)


class Replay(Source):
    def __init__(self, config: ReplayConfig, path: Path) -> None:
        if not path.exists():
            raise InputError(f"there is no file {path} to replay")
        self._config = config
        self._path = path
        self._played = 0  # a restart after a read error must not teach these rows again
        self._previous_time: float | None = None

    def readings(self, stop: threading.Event) -> Iterator[Reading]:
        from edge_ht.files import read_rows

        due = time.monotonic()
        for row in islice(read_rows(self._path), self._played, None):
            due += self._seconds_before(row)
            early = due - time.monotonic()
            if stop.wait(early) if early > 0 else stop.is_set():
                return
            self._played += 1
            yield row

    def _seconds_before(self, row: Row) -> float:
        rate, speed, field = self._config.rate, self._config.speed, self._config.time_field
        if not (speed and field):
            return 1 / rate if rate and self._played else 0.0
        if field not in row and not self._played:
            raise InputError(f"{self._path} has no column {field!r} (found: {', '.join(row)})")
        recorded = parse_time(row.get(field))
        if recorded is None:
            return 0.0
        previous, self._previous_time = self._previous_time, recorded
        return 0.0 if previous is None else max(recorded - previous, 0.0) / speed
