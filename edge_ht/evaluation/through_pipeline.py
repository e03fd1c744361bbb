"""A file's rows as a daemon's model would see them: selected, renamed and with rolling features."""

import math
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from msgspec.structs import replace

from edge_ht.daemon.config import Config
from edge_ht.daemon.intake import Route
from edge_ht.daemon.preview import Preview, Seen
from edge_ht.errors import InputError
from edge_ht.evaluation.row_clock import RowClock
from edge_ht.files import Block, Reader
from edge_ht.files.columns import IGNORED, Columns
from edge_ht.files.packer import Packer
from edge_ht.payloads import Rejected, Row
from edge_ht.values import TIMESTAMP, parse_value

_HEAD_ROWS = 1000


class PipelineReader:
    """Stands where a `Reader` would. Each row of the file is a message from the first source."""

    def __init__(
        self, reader: Reader, config: Config, time: Sequence[str], day_first: bool | None
    ) -> None:
        self.size, self.seconds = reader.size, 0.0
        self.columns = columns = Columns(reader.name, reader.options)
        self._reader = reader
        self._refused: Counter[str] = Counter()
        rows = reader.cells()
        head = list(islice(rows, _HEAD_ROWS))
        if not head:
            raise InputError(f"{reader.name} has no rows")
        self._rows = chain(head, rows)
        self._first = {name: value for row in reversed(head) for name, value in row.items()}
        names = list({name: None for row in head for name in row})

        label = reader.options.label or config.label.field or list(head[0])[-1]
        nested = reader.format == "jsonl" and str(label).split(".")[0] in names
        columns.label = str(label) if nested else columns.find(label, names, "--label")
        self._ignored = columns.find_all(reader.options.ignore, names, "--ignore")
        times = columns.find_all(time, names, "--time")
        if not times and config.time_field in names:
            times = [config.time_field]
        needed = bool(config.rolling or config.rows.clock or config.rows.every)
        self._clock = RowClock(reader.name, head, times, day_first) if times or needed else None
        key_field = config.key_field or ("key" if config.keyed else None)
        if key_field and reader.format != "jsonl":
            key_field = columns.find(key_field, names, "the configuration's key")
        self._config = replace(
            config, label=replace(config.label, field=columns.label), key_field=key_field
        )
        self._preview = Preview(self._config)

    def _route(self) -> Route:
        route = self._preview.intake.source_route(0)
        if any(name.split(".")[0] == route.name for name in self._first):
            route = replace(route, name=None)  # the file has the fields' final names already
        return replace(route, makes_rows=route.makes_rows or not self._config.rows.every)

    def blocks(self) -> Generator[Block, None, None]:
        packer, per_key = Packer(self.columns, judge=False), self._config.model_per_key
        for seen in self._seen():
            packer.add(seen.x, seen.label, seen.key if per_key else "")
            if packer.full:
                yield from packer.take(self._reader.position)
        yield from packer.take(self._reader.position)
        if not self.columns.rows and self._refused:
            raise InputError(f"the daemon would refuse every row: {', '.join(self._refused)}")

    def _seen(self) -> Iterator[Seen]:
        route, config = self._route(), self._config
        now = -math.inf
        for number, row in enumerate(self._rows, 1):
            wall = self._clock.take(row, number) if self._clock else 0.0
            if wall is None:
                self._refused["no time"] += 1
                continue
            if config.rows.every and now > -math.inf:
                yield from self._timed_rows(now, wall, route.max_age)
            now = max(now, wall)
            try:
                yield from self._preview.feed(route, self._message(row, wall), now, wall)
            except Rejected as refusal:
                self._refused[refusal.reason] += 1

    def _message(self, row: Row, wall: float) -> Row:
        for name in self._ignored:
            row.pop(name, None)
        if self._clock and self._config.time_field:
            row[self._config.time_field] = wall
        return row

    def _timed_rows(self, after: float, until: float, max_age: float) -> Iterator[Seen]:
        """What the daemon's timer would make between two messages, until the values expire."""
        while after <= (due := self._preview.due) <= until and due <= after + 2 * max_age:
            yield from self._preview.tick(due, due)

    def describe(self) -> dict[str, Any]:
        file, columns = self._reader.describe(), self.columns.describe()
        selector, times = self._preview.context.selector, self._clock.names if self._clock else []
        reasons = {
            name: selector.left_out_because(name, parse_value(v) if isinstance(v, str) else v)
            for name, v in self._first.items()
            if name != self.columns.label and name not in columns["features"]
        }
        reasons |= dict.fromkeys(times, TIMESTAMP) | dict.fromkeys(self._ignored, IGNORED)
        if self._config.key_field:
            reasons[self._config.key_field] = "the key"
        refused = [f"rows refused, for {why}: {rows:,}" for why, rows in self._refused.items()]
        return {
            **file,
            **columns,
            "time": times,
            "left_out": columns["left_out"] | {name: why for name, why in reasons.items() if why},
            "notes": file["notes"] + columns["notes"] + refused,
        }
