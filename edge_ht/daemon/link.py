"""The connection to the broker, driven by the daemon's loop instead of a thread of paho's."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from edge_ht.daemon.client import make_client
from edge_ht.daemon.config import Config, ConfigError

logger = logging.getLogger(__name__)

BATCH_MESSAGES = 256
BATCH_BYTES = 1 << 18
FIRST_RETRY, LAST_RETRY = 0.25, 5.0  # seconds
UNCONFIRMED_PUBLISHES = 4096
SESSION_SECONDS = 30 * 86400
RECEIVE_MAXIMUM = 1024


class Link:
    """Every connection gets a new client, so nothing queued for one leaks into the next."""

    def __init__(self, config: Config, default_id: str, wake: Callable[[], None]) -> None:
        assert config.mqtt
        self.broker = config.mqtt
        self._config = config
        self._client_id = self.broker.client_id or default_id
        self._wake = wake
        self._status_topic = f"{config.base_topic}/status"
        make_client(self.broker, config.directory)  # bad files are found now, not at each retry
        self._client: Client | None = None
        self._dialling: threading.Thread | None = None
        self._dialled: Client | Exception | None = None
        self._pause = FIRST_RETRY
        self._batch: list[MQTTMessage] = []
        self._unacknowledged: list[int] = []
        self._releases: deque[tuple[MQTTMessageInfo | None, list[int]]] = deque()
        self._last_sure: MQTTMessageInfo | None = None
        self._filters: list[str] = []
        self.due = -math.inf
        """When `maintain` is next needed, on the monotonic clock."""
        self.is_connected = False
        self.has_more = False
        """Whether the last `read` stopped before the socket was drained."""
        self.problem: str | None = "not connected yet"
        self.on_session: Callable[[bool], None] = lambda _is_new: None
        """Called when the broker has accepted us. It should call `subscribe`."""

    @property
    def socket(self) -> Any:
        return self._client.socket() if self._client else None

    @property
    def is_congested(self) -> bool:
        return self._client is not None and self._client.want_write()

    def maintain(self, now: float) -> None:
        """Connect, or keep the connection alive."""
        if self._client:
            self._client.loop_misc()
            self.due = min(self.due, now + self._pause) if not self._client else now + 5
        elif not self._dialling:
            # Looking up a name or shaking hands can take a minute, and local sensors cannot wait.
            self.due = math.inf
            self._dialling = threading.Thread(target=self._dial, name="connect", daemon=True)
            self._dialling.start()
        elif dialled := self._dialled:
            self._dialling = self._dialled = None
            if isinstance(dialled, Exception):
                self._fail(getattr(dialled, "strerror", None) or str(dialled))
            else:
                self._adopt(dialled)
                self.due = now + 1

    def _dial(self) -> None:
        broker = self.broker
        try:
            directory, persistent = self._config.directory, broker.persistent_session
            client = make_client(broker, directory, self._client_id, persistent)
            client.manual_ack_set(True)
            client.max_queued_messages = UNCONFIRMED_PUBLISHES
            client.will_set(self._status_topic, "offline", 1, True)
            options: dict[str, Any] = {}
            if broker.protocol == "5":
                options = {"clean_start": not persistent, "properties": self._properties()}
            client.connect(*broker.address, keepalive=broker.keepalive, **options)
            self._dialled = client
        except (OSError, ValueError, ConfigError) as error:
            self._dialled = error
        self.due = -math.inf
        self._wake()

    def _properties(self) -> Properties:
        config = self._config
        largest = config.fleet.max_bytes if config.fleet.follow else 0
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = SESSION_SECONDS * self.broker.persistent_session
        properties.ReceiveMaximum = RECEIVE_MAXIMUM
        # Above our own limit, so that a message a little too large is seen and counted.
        limit = 8 * config.limits.max_payload_bytes + 2 * largest + (1 << 20)
        properties.MaximumPacketSize = min(limit, (1 << 28) - 1)
        return properties

    def _adopt(self, client: Client) -> None:
        batch = self._batch
        client.on_message = lambda _client, _data, message: batch.append(message)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = self._on_disconnect
        self._client = client

    def _on_connect(
        self, _client: Client, _data: None, flags: ConnectFlags, reason: ReasonCode, _: object
    ) -> None:
        if reason.is_failure:
            self._fail(f"refused: {reason}")
        else:
            self.is_connected = True
            self.on_session(not flags.session_present)

    def subscribe(self, filters: list[str], outdated: list[str]) -> None:
        if not (self._client and self.is_connected):
            return
        self._filters = filters
        if outdated:
            self._client.unsubscribe(outdated)
        if filters:
            self._client.subscribe([(topic, 1) for topic in filters])
        else:
            self._come_online()

    def _on_subscribe(
        self, _client: Client, _data: None, _id: int, reasons: list[ReasonCode], _: object
    ) -> None:
        pairs = zip(self._filters, reasons, strict=False)
        if refused := [topic for topic, reason in pairs if reason.is_failure]:
            self.problem = f"the broker refused the subscription to {', '.join(refused)}"
            logger.error("%s", self.problem)
        else:
            self._come_online()

    def _come_online(self) -> None:
        self.publish(self._status_topic, b"online", 1, True)
        if self.problem:
            logger.info("connected to %s:%d", *self.broker.address)
        self.problem, self._pause = None, FIRST_RETRY

    def _on_disconnect(self, client: Client, *details: Any) -> None:
        if client is self._client:
            self._fail(f"connection lost ({details[2]})")

    def _fail(self, cause: str) -> None:
        problem = "broker {}:{}: {}".format(*self.broker.address, cause)
        if problem != self.problem:
            logger.warning("%s; trying again", problem)
        self.problem = problem
        self._forget_connection()
        self.due = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, LAST_RETRY)

    def _forget_connection(self) -> None:
        self._client = self._last_sure = None
        self.is_connected = self.has_more = False
        self._unacknowledged.clear()
        self._releases.clear()

    def read(self) -> list[MQTTMessage]:
        """The messages that have arrived, up to a batch. The rest stay with the broker."""
        client, batch, size, count = self._client, self._batch, 0, 0
        batch.clear()
        self.has_more = False
        while client and not client.loop_read() and len(batch) > count:
            count = len(batch)
            size += len(batch[-1].payload)
            if count >= BATCH_MESSAGES or size >= BATCH_BYTES:
                self.has_more = True
                break
        if self.broker.uses_tls and self.socket:
            self.has_more |= self.socket.pending() > 0  # decrypted already: select cannot see it
        return batch

    def write(self) -> None:
        while self._client and self._releases:
            answer, packet_ids = self._releases[0]
            if answer and not answer.is_published():
                break
            self._releases.popleft()
            for packet_id in packet_ids:
                if self._client:
                    self._client.ack(packet_id, 1)
        if self._client and self._client.want_write():
            self._client.loop_write()

    def publish(self, topic: str, payload: bytes, qos: int, retain: bool) -> bool:
        if not (self._client and self.is_connected):
            return False
        sent = self._client.publish(topic, payload, qos, retain)
        if qos and sent.rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
            # Confirmations queue behind unread input, so waiting for them could never end.
            return self.publish(topic, payload, 0, retain)
        if qos and not sent.rc:
            self._last_sure = sent
        return not sent.rc

    def hold(self, packet_id: int) -> None:
        """Keep a QoS 1 message's acknowledgement until `acknowledge`."""
        if self._client:
            self._unacknowledged.append(packet_id)

    @property
    def held(self) -> int:
        return len(self._unacknowledged)

    def acknowledge(self) -> None:
        """In order, and behind the answers, so a broker that has the one has the other."""
        if self._unacknowledged:
            self._releases.append((self._last_sure, self._unacknowledged))
            self._unacknowledged = []

    def say_offline(self) -> None:
        """A clean disconnection cancels the will."""
        self.publish(self._status_topic, b"offline", 1, True)

    @property
    def is_flushed(self) -> bool:
        confirmed = self._last_sure is None or self._last_sure.is_published()
        return confirmed and not self._releases and not self.is_congested

    def close(self) -> None:
        client = self._client
        self._forget_connection()
        if client:
            client.disconnect()
