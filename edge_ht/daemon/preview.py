"""The rows that a configuration makes, with no model, store or broker behind it."""

import math

from msgspec import Struct

from edge_ht.daemon.config import Config
from edge_ht.daemon.context import Context
from edge_ht.daemon.intake import NO_KEY, Intake, Route
from edge_ht.daemon.pipeline import Pipeline
from edge_ht.payloads import Row


class Seen(Struct):
    """A row as the model would see it."""

    key: str
    x: Row
    label: str | None = None


class _Recorder:
    """Stands where the model would."""

    version: str | None = None

    def __init__(self, key: str, seen: list[Seen]) -> None:
        self.fields: set[str] = set()
        self._key = key
        self._seen = seen

    def answer(self, x: Row) -> tuple[None, dict[str, float], None]:
        self._seen.append(Seen(self._key, x))
        return None, {}, None

    def spelling(self, label: str) -> str:
        return label

    def teach(self, key: str, x: Row, label: str, time: float, wall: float) -> None:
        self._seen[-1].label = label


class Preview:
    def __init__(self, config: Config) -> None:
        self.intake = Intake(config)
        self.context = Context(config)
        self._seen: list[Seen] = []
        self._pipelines: dict[str, Pipeline] = {}
        if config.keyed:
            self.context.common = self._pipeline(NO_KEY)

    def feed(
        self, route: Route, payload: bytes | Row, now: float, wall: float, retained: bool = False
    ) -> list[Seen]:
        """`route` is `intake.route(topic)` or `intake.source_route(n)`. May raise Rejected."""
        if route.kind == "label" and isinstance(payload, bytes):
            for message in self.intake.label_messages(route, payload):
                if not (message.row_id or message.span):
                    self._pipeline(message.key or NO_KEY).hold(message.label, now, retained)
        elif route.kind == "rows" and (route.merges or not retained):
            rows, _ = self.intake.rows(route, payload)
            for key, run in self.context.split_by_key(route, rows):
                if retained:
                    self._pipeline(key).seed(route, run, now)
                else:
                    self._pipeline(key).hear(route, run, now, wall)
        return self._take()

    @property
    def due(self) -> float:
        """`tick` has nothing to give before this time."""
        return min((pipeline.due for pipeline in self._pipelines.values()), default=math.inf)

    def tick(self, now: float, wall: float) -> list[Seen]:
        """The timed rows that are due."""
        for pipeline in self._pipelines.values():
            if pipeline.due <= now:
                pipeline.tick(now, wall)
        return self._take()

    def _take(self) -> list[Seen]:
        self.context.unlabelled.clear()
        seen, self._seen[:] = self._seen.copy(), []
        return seen

    def _pipeline(self, key: str) -> Pipeline:
        if key not in self._pipelines:
            self._pipelines[key] = Pipeline(self.context, key, _Recorder(key, self._seen))
        return self._pipelines[key]
