"""The daemon's stats, served for Prometheus to scrape."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct

from edge_ht.errors import EdgeHTError

if TYPE_CHECKING:
    from prometheus_client.core import Metric

# Tables of the stats whose keys are users' text. Those become label values, never metric names.
_LABELLED_BY = {
    "rejected_by_reason": "reason",
    "recall": "class",
    "sources": "source",
    "labels": "outcome",
}
_COUNTERS = {
    "rows",
    "drifts",
    "received",
    "processed",
    "rejected",
    "rejected_by_reason",
    "dropped",
    "labels",
    "energy_joules",
}


class PrometheusConfig(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 9464


class Exporter:
    """Serves the latest stats from a thread of its own, so a scrape never waits for the loop."""

    def __init__(self, config: PrometheusConfig, name: str) -> None:
        try:
            from prometheus_client import CollectorRegistry, start_http_server
        except ImportError:
            raise EdgeHTError("[prometheus] needs: pip install prometheus-client") from None
        self._name = name
        self._stats: Mapping[str, Any] = {}
        registry = CollectorRegistry()
        registry.register(self)
        try:
            self._server, _ = start_http_server(config.port, config.host, registry)
        except OSError as error:
            address = f"{config.host}:{config.port}"
            raise EdgeHTError(f"[prometheus] cannot listen on {address}: {error}") from error
        self.port = self._server.server_port

    def update(self, stats: Mapping[str, Any]) -> None:
        """The caller must not change `stats` afterwards."""
        self._stats = stats

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> list["Metric"]:
        from prometheus_client.core import Metric

        families: dict[str, Metric] = {}
        for path, labels, value in _numbers(self._stats, (), {"name": self._name}):
            name = re.sub(r"[^a-zA-Z0-9]", "_", "_".join(path))
            kind, suffix = ("counter", "_total") if name in _COUNTERS else ("gauge", "")
            family = families.setdefault(name, Metric(f"edge_ht_{name}", ".".join(path), kind))
            family.add_sample(family.name + suffix, labels, value)
        return list(families.values())


def _numbers(
    value: object, path: tuple[str, ...], labels: dict[str, str]
) -> Iterator[tuple[tuple[str, ...], dict[str, str], float]]:
    if isinstance(value, int | float):
        yield path, labels, float(value)
    elif isinstance(value, Mapping):
        label = _LABELLED_BY.get(path[-1]) if path else None
        for key, member in value.items():
            if label and label not in labels:
                yield from _numbers(member, path, {**labels, label: key})
            else:
                yield from _numbers(member, (*path, key), labels)
