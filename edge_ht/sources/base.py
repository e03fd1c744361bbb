"""The interface of every source other than MQTT, and the settings that all sources share."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from edge_ht.payloads import Format, Rejected, Row

Seconds = Annotated[float, Meta(gt=0, le=1e9)]

Reading = bytes | Row | Rejected
"""A payload or a row, either of which goes to `payloads.decode`, or input that was refused."""


class Source(ABC):
    """Runs on a thread of its own, so it may block."""

    @abstractmethod
    def readings(self, stop: threading.Event) -> Iterator[Reading]:
        """Yield until the input ends or `stop` is set. After an exception it is called again."""


class Sensor(Source):
    """A source that is polled. A read that fails makes its fields missing."""

    interval: float = 10.0

    @abstractmethod
    def read(self) -> Row:
        """The current values by name, with None for one that could not be read."""

    def readings(self, stop: threading.Event) -> Iterator[Reading]:
        row: Row = {}
        due = time.monotonic()
        while not stop.is_set():
            try:
                row = dict(self.read())
            except Exception:
                if row:
                    yield dict.fromkeys(row)
                raise
            yield row
            now = time.monotonic()
            due = max(due + self.interval, now)  # keeps the pace, and never catches up in a rush
            stop.wait(due - now)


class SourceConfig(Struct, tag_field="type", frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1)] | None = None
    """Names a bare value, or prefixes an object's fields."""
    max_age: Annotated[float, Meta(gt=0)] | None = None
    """Seconds until a value is missing; `inf` suits a sender that speaks only on change."""
    format: Format = "auto"


class LocalConfig(SourceConfig, frozen=True, kw_only=True):
    """A source on this machine."""

    can_wait: ClassVar[bool] = False
    """Whether the source loses nothing when it is kept waiting."""

    def create(self, directory: Path) -> Source:
        """Build the source; its device may come later. Relative paths start at `directory`."""
        raise NotImplementedError


class PolledConfig(LocalConfig, frozen=True, kw_only=True):
    interval: Seconds = Sensor.interval
