"""What the pipelines of one daemon share."""

import math
import zlib
from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from edge_ht.daemon.assembly import Selector
from edge_ht.daemon.config import DEFAULT_MAX_AGE, FOREVER, Config
from edge_ht.daemon.intake import NO_KEY, Route, identity
from edge_ht.daemon.records import Unlabelled
from edge_ht.daemon.score import Score
from edge_ht.daemon.waiting import Waiting
from edge_ht.payloads import Rejected, Row
from edge_ht.values import label_text, parse_time

if TYPE_CHECKING:
    from edge_ht.daemon.pipeline import Pipeline

class_of = lru_cache(maxsize=256, typed=True)(label_text)


class Context:
    """Settings worked out once, and the lists in which pipelines leave their outputs."""

    def __init__(self, config: Config, waiting: Waiting | None = None) -> None:
        self.config = config
        self.selector = Selector(config.rows)
        self.label_max_age = min(config.label.max_age, FOREVER)
        self.longest_age = max(source.max_age or DEFAULT_MAX_AGE for source in config.source)
        self.origins = config.origins
        self.settings = zlib.crc32(repr((self.origins, config.label.max_age)).encode())
        self._id_field = config.label.id_field or "id"
        self.filters = bool(config.output.debounce or config.output.min_confidence)
        self.keyed = config.keyed
        self.learns = not config.fleet.follow
        self.waiting = waiting if config.label.topic and config.label.id_field else None
        assembles = len(config.source) > 1 or config.rolling or config.rows.clock
        is_labelled_later = self.waiting or config.history or (self.keyed and config.label.topic)
        self.is_plain = not (assembles or is_labelled_later or config.time_field)
        """Whether a row is its own message and nothing more, short of a held label."""
        self.score = Score()
        """Of all keys together."""
        self.common: Pipeline | None = None
        """Holds the values and the label that have no key, and so are every key's."""
        self.started = -math.inf
        self.stopped: float | None = None
        """When the previous run ended; None if it crashed, and so may have lost values."""
        self.labels: Counter[str] = Counter()
        self.refused: str | None = None
        self.unlabelled: list[tuple[str, Unlabelled, float]] = []
        self.drifted: list[str] = []

    def take_apart(self, row: Row, wall: float) -> tuple[Row, str | None, Any, float]:
        """A row's features, label, id and time."""
        label_field, time_field = self.config.label.field, self.config.time_field
        label = row.pop(label_field, None) if label_field else None
        row_id = row.pop(self._id_field, None)
        time = parse_time(row.pop(time_field, None)) if time_field else None
        x = row if self.selector.unchanged.issuperset(row) else self.selector.apply(row)
        return (
            x,
            None if label is None else class_of(label),
            row_id,
            wall if time is None else time,
        )

    def split_by_key(self, route: Route, rows: list[Row]) -> list[tuple[str, list[Row]]]:
        """Runs of rows that have the same key, in order. Takes the key's field out of the rows."""
        if not self.keyed:
            return [(NO_KEY, rows)]
        key_field = self.config.key_field
        runs: list[tuple[str, list[Row]]] = []
        for row in rows:
            named = identity(row.pop(key_field, None)) if key_field else None
            key = route.key or named or NO_KEY
            if key == NO_KEY and (route.makes_rows or route.key is not None):
                raise Rejected("no key")
            if len(key) > self.config.limits.max_text:
                raise Rejected("text too long")
            if runs and runs[-1][0] == key:
                runs[-1][1].append(row)
            else:
                runs.append((key, [row]))
        return runs
