"""A recorded file, played back as if it were live."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, ClassVar

from msgspec import Meta

from edge_ht.errors import InputError
from edge_ht.payloads import Row
from edge_ht.sources.base import LocalConfig, Reading, Source
from edge_ht.values import parse_time

logger = logging.getLogger(__name__)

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
        """The file's start is read here, since trying again would not mend it."""
        from edge_ht.files import Reader, ReadOptions

        try:
            self._reader = Reader(path, ReadOptions(bad_rows="skip"))
        except OSError as error:
            raise InputError(f"cannot replay {path}: {error.strerror}") from None
        rows = self._reader.cells()
        first = next(rows, None)
        if first is None:
            raise InputError(f"{path} has no rows to replay")
        if config.time_field and parse_time(first.get(config.time_field)) is None:
            raise InputError(
                f"the first row of {path} has no time in {config.time_field!r}; "
                f"its columns are {', '.join(first)}"
            )
        self._config = config
        # One iterator for every call, so that no row is taught again after a read error.
        self._rows = chain([first], rows)

    def readings(self, stop: threading.Event) -> Iterator[Reading]:
        start = time.monotonic()
        for row, offset in self._timetable():
            early = start + offset - time.monotonic()
            if stop.wait(early) if early > 0 else stop.is_set():
                return
            yield row
        for note in self._reader.describe()["notes"]:
            logger.warning("%s: %s", self._reader.name, note)

    def _timetable(self) -> Iterator[tuple[Row, float]]:
        """Each row, and how many seconds after the first it is due."""
        rate, speed, field = self._config.rate, self._config.speed, self._config.time_field
        offset, previous = 0.0, math.inf
        for number, row in enumerate(self._rows):
            if rate:
                offset = number / rate
            elif speed and field and (recorded := parse_time(row.get(field))) is not None:
                offset += max(recorded - previous, 0.0) / speed
                previous = recorded
            yield row, offset
