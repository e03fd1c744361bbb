"""Finds the source that a message belongs to, and decodes it into rows."""

import re
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from edge_ht.daemon.config import DEFAULT_MAX_AGE, FOREVER, Config, ConfigError, MqttConfig
from edge_ht.daemon.homeassistant import HomeAssistantConfig
from edge_ht.daemon.topics import ROOT, Pattern, subscriptions
from edge_ht.payloads import BARE_NAME, Format, Rejected, Row, decode
from edge_ht.values import label_text

NO_KEY = ""
"""The key of a daemon without keys, of a shared model, and of values that feed every key."""

_CACHED_TOPICS = 1024
_OUTPUTS = ("prediction", "stats", "status", "drift", "model", "entity")


class Route(Struct, frozen=True, gc=False):
    """How to read what comes from one topic or one local source."""

    kind: Literal["rows", "label", "model"]
    title: str
    key: str | None = None
    makes_rows: bool = False
    merges: bool = False
    """Whether its fields outlive the message."""
    max_age: float = DEFAULT_MAX_AGE
    origin: int = 0
    format: Format = "auto"
    name: str | None = None
    bare_name: str | None = None
    verbatim: frozenset[str] = frozenset()
    roles: frozenset[str] = frozenset()
    """The fields that do not take `name` as a prefix: the label, key, time and id."""


class LabelMessage(Struct, frozen=True):
    key: str | None
    label: str | None
    row_id: str | None = None
    span: tuple[Any, Any] | None = None


def identity(value: object) -> str | None:
    """A key or id as text. 17, 17.0 and "17" are one; "017" is another."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value) or None


class Intake:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._limits = config.limits
        roles = (config.label.field, config.key_field, config.time_field, config.label.id_field)
        self._roles = frozenset({*filter(None, roles), "id"})
        self._row_makers = config.row_makers
        self._titles, self._origins = config.titles, config.origins
        self._patterns = {
            index: Pattern(source.topic)
            for index, source in enumerate(config.source)
            if isinstance(source, MqttConfig)
        }
        self.labels = Pattern(config.label_topic) if config.label_topic else None
        self._models = None
        if config.fleet.follow:
            per_key = "/{key}" if config.model_per_key else ""
            self._models = Pattern(f"{ROOT}/{config.fleet.follow}/model{per_key}")
        try:
            # Retained messages come in this order, so the model and the label precede the rows.
            self.filters = subscriptions(
                filter(None, [self._models, self.labels, *self._patterns.values()])
            )
        except ValueError as error:
            raise ConfigError(f"{config.path}: {error}") from None
        discovery = (config.homeassistant or HomeAssistantConfig()).discovery_prefix
        outputs = [config.prediction_topic, *(f"{config.base_topic}/{name}" for name in _OUTPUTS)]
        self._own_output = re.compile(
            f"(?:{'|'.join(map(re.escape, outputs))})(?:/.*)?"
            f"|{re.escape(discovery)}/[^/]+/{ROOT}_[^/]+/[^/]+/config"
        )
        for pattern in filter(None, [self.labels, *self._patterns.values()]):
            if self._own_output.fullmatch(pattern.filter):
                raise ConfigError(f"{config.path}: {pattern.filter} is the daemon's own output")
        self.route = lru_cache(_CACHED_TOPICS)(self._route)
        """The route of a topic, or None for one that is no input."""

    def source_route(self, index: int, key: str | None = None, name: str | None = None) -> Route:
        """The route of the configuration's source number `index`, counted from 0."""
        source, title = self._config.source[index], self._titles[index]
        pattern = self._patterns.get(index)
        makes_rows = title in self._row_makers
        name = ".".join(filter(None, [source.name, name])) or None
        roles = self._roles
        if index and not makes_rows:  # or a door's `state` would teach where the label is `state`
            roles -= {self._config.label.field}
        return Route(
            "rows",
            title,
            key,
            makes_rows,
            merges=not makes_rows
            or len(self._row_makers) > 1
            or bool(self._config.rows.every or source.max_age or (pattern and pattern.has_name)),
            max_age=min(source.max_age or DEFAULT_MAX_AGE, FOREVER),
            origin=self._origins[index],
            format=source.format,
            name=name,
            verbatim=self._roles.union(f"{name}.{role}" for role in roles if name),
            roles=roles,
        )

    def _route(self, topic: str) -> Route | None:
        if self._models and (found := self._models.match(topic)):
            return Route("model", "model", found[0])
        if self._own_output.fullmatch(topic):
            return None
        if self.labels and (found := self.labels.match(topic)):
            return Route("label", "label", found[0])
        for index, pattern in self._patterns.items():
            if pattern.is_open and topic.startswith(f"{ROOT}/"):
                continue  # or two daemons that both hear everything would feed each other for ever
            if found := pattern.match(topic):
                route = self.source_route(index, found[0], ".".join(found[1]))
                return replace(route, bare_name=None if route.name else pattern.without_key(topic))
        return None

    def rows(self, route: Route, payload: bytes | Row) -> tuple[list[Row], bool]:
        """A message's rows, and whether they came as an array."""
        rows, was_array = decode(payload, route.format, route.name, self._limits, route.verbatim)
        if route.name:
            for role in route.roles:
                for row in rows:
                    if (prefixed := f"{route.name}.{role}") in row:
                        row[role] = row.pop(prefixed)
        elif BARE_NAME in rows[0] and route.bare_name and _is_bare(payload):
            rows[0][route.bare_name] = rows[0].pop(BARE_NAME)
        return rows, was_array

    def label_messages(self, route: Route, payload: bytes) -> list[LabelMessage]:
        """A bare label, or objects with a label and perhaps a key, an id or a span."""
        if not payload.strip():
            return [LabelMessage(route.key, None)]
        config = self._config
        is_json = not _is_bare(payload)
        verbatim = self._roles | {BARE_NAME, "label", "key", "from", "to"}
        rows, _ = decode(payload, "json" if is_json else "auto", None, self._limits, verbatim)
        messages = []
        for row in rows:
            field = next((f for f in ("label", config.label.field, BARE_NAME) if f in row), None)
            if field is None:
                raise Rejected("no label")
            key = route.key or identity(row.get(config.key_field or "key", row.get("key")))
            span = (row.get("from"), row.get("to")) if "from" in row or "to" in row else None
            row_id = identity(row.get(config.label.id_field or "id"))
            if not span and (row_id is None) == bool(config.label.id_field) and is_json:
                # Held, such a label would teach every following row in place of the one meant.
                raise Rejected("label has no id" if row_id is None else "id_field is not set")
            key = key if config.keyed else None
            messages.append(LabelMessage(key, label_text(row[field]), row_id, span))
        return messages


def _is_bare(payload: bytes | Row) -> bool:
    return isinstance(payload, bytes) and payload.lstrip()[:1] not in (b"{", b"[")
