"""Listens briefly to a configuration's broker and sensors. Nothing is stored or published."""

import contextlib
import queue
import ssl
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from edge_ht.daemon.client import make_client
from edge_ht.daemon.config import BrokerConfig, Config
from edge_ht.daemon.intake import Route
from edge_ht.daemon.preview import Preview, Seen
from edge_ht.errors import EdgeHTError
from edge_ht.payloads import Rejected, Row
from edge_ht.sources import LocalConfig, Reading, SourceThread

_TICK_SECONDS = 0.1
_MOST_FIELDS_NOTED = 2000


@dataclass
class Heard:
    """What came from one source."""

    messages: int = 0
    retained: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    last_rejected: str | None = None
    values: Row = field(default_factory=dict)
    problem: str | None = None
    ended: bool = False


class Probe:
    def __init__(self, config: Config, rows_wanted: int) -> None:
        self._config = config
        self._rows_wanted = rows_wanted
        self._events: queue.Queue[tuple[Route, Reading | None, bool]] = queue.Queue(100)
        self._done = threading.Event()
        self._subscribed = config.mqtt is None
        self._retained_row: tuple[Route, bytes | Row] | None = None
        self.preview = Preview(config)
        self.sources = {title: Heard() for title in config.titles}
        self.labels = Heard()
        self.broker_problem: str | None = None
        self.rows: list[Seen] = []
        """The first rows, and after them the fullest one if that came later."""

    def listen(self, seconds: float) -> None:
        """Return once every source was heard and there are enough rows, or after `seconds`."""
        threads: dict[str, SourceThread] = {}
        with contextlib.ExitStack() as cleanup:
            if self._config.mqtt:
                self._connect(self._config.mqtt, cleanup)
            cleanup.callback(self._done.set)
            for index, (title, source) in enumerate(
                zip(self.sources, self._config.source, strict=True)
            ):
                if not isinstance(source, LocalConfig):
                    continue
                deliver = partial(self._put, self.preview.intake.source_route(index))
                try:
                    thread = SourceThread(title, source.create(self._config.directory), deliver)
                except EdgeHTError as error:
                    self.sources[title].problem = str(error)
                else:
                    threads[title] = thread
                    thread.start()
                    cleanup.callback(thread.stop)

            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline and not self._has_enough(threads):
                with contextlib.suppress(queue.Empty):
                    self._take(*self._events.get(timeout=_TICK_SECONDS))
                self._keep(self.preview.tick(time.monotonic(), time.time()))
                for title, thread in threads.items():
                    self.sources[title].problem = thread.error

        if not (self._subscribed or self.broker_problem):
            self.broker_problem = "it did not answer; is this an MQTT port, and does it need TLS?"
        if self._retained_row and not self.rows:
            # The daemon would wait for a new reading, but this one shows what its row will be.
            self._keep(self.preview.feed(*self._retained_row, time.monotonic(), time.time()))
        if (every := self._config.rows.every) and not self.rows:
            self._keep(self.preview.tick(time.monotonic() + every, time.time()))

    def _has_enough(self, local: dict[str, SourceThread]) -> bool:
        if not (self._subscribed or self.broker_problem):
            return False
        live = [
            heard
            for title, heard in self.sources.items()
            if not (heard.problem or heard.ended or (self.broker_problem and title not in local))
        ]
        has_rows = len(self.rows) >= self._rows_wanted
        return not live or (has_rows and all(heard.messages for heard in live))

    def _connect(self, broker: BrokerConfig, cleanup: contextlib.ExitStack) -> None:
        filters = self.preview.intake.filters

        def on_connect(_client: Any, _data: Any, _flags: Any, code: Any, _more: Any) -> None:
            if code.is_failure:
                self.broker_problem = f"it refused the connection: {code}"
            elif filters:
                client.subscribe([(topic, 0) for topic in filters])
            else:
                self._subscribed = True

        def on_subscribe(_client: Any, _data: Any, _id: Any, codes: Any, _more: Any) -> None:
            refused = [t for t, code in zip(filters, codes, strict=False) if code.is_failure]
            if refused:
                self.broker_problem = f"it refused the subscription to {', '.join(refused)}"
            self._subscribed = True

        def on_disconnect(*_: Any) -> None:
            if not (self._done.is_set() or self.broker_problem):
                self.broker_problem = "it closed the connection; check the TLS settings"

        def on_message(_client: Any, _data: Any, message: Any) -> None:
            if route := self.preview.intake.route(message.topic):
                self._put(route, message.payload, message.retain)

        # Joining a shared subscription would take rows away from the replicas that are running.
        filters = [f.split("/", 2)[2] if f.startswith("$share/") else f for f in filters]
        try:
            client = make_client(broker, self._config.directory)
            client.on_connect, client.on_disconnect = on_connect, on_disconnect
            client.on_subscribe, client.on_message = on_subscribe, on_message
            client.connect(*broker.address)
        except (OSError, ValueError) as error:
            self.broker_problem = getattr(error, "strerror", None) or str(error)
            if broker.uses_tls and isinstance(error, ConnectionResetError | ssl.SSLEOFError):
                self.broker_problem += "; does this port speak TLS?"
            return
        client.loop_start()
        cleanup.callback(client.loop_stop)
        cleanup.callback(client.disconnect)

    def _put(self, route: Route, reading: Reading | None, retained: bool = False) -> None:
        while not self._done.is_set():
            with contextlib.suppress(queue.Full):
                return self._events.put((route, reading, retained), timeout=_TICK_SECONDS)
        return None

    def _take(self, route: Route, reading: Reading | None, retained: bool) -> None:
        if route.kind == "model":
            return
        heard = self.labels if route.kind == "label" else self.sources[route.title]
        if reading is None:
            heard.ended = True
            return
        try:
            if isinstance(reading, Rejected):
                raise reading
            if route.kind == "rows" and len(heard.values) < _MOST_FIELDS_NOTED:
                for row in self.preview.intake.rows(route, reading)[0]:
                    heard.values.update(row)
            self._keep(self.preview.feed(route, reading, time.monotonic(), time.time(), retained))
        except Rejected as refusal:
            heard.rejected[refusal.reason] += 1
            if isinstance(reading, bytes):
                heard.last_rejected = reading[:80].decode(errors="replace")
        else:
            heard.messages += 1
            heard.retained += retained
            if retained and route.makes_rows:
                self._retained_row = route, reading

    def _keep(self, rows: list[Seen]) -> None:
        for row in rows:
            if len(self.rows) < self._rows_wanted:
                self.rows.append(row)
            elif len(row.x) > max(len(kept.x) for kept in self.rows):
                self.rows[self._rows_wanted :] = [row]
