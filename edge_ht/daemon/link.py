"""The connection to the broker, driven by the daemon's loop instead of a thread of paho's."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from paho.mqtt.client import Client, ConnectFlags, MQTTMessageInfo
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from edge_ht.daemon.client import make_client
from edge_ht.daemon.config import Config
from edge_ht.daemon.framing import FramedSocket, Message

logger = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 0.25, 5.0  # seconds
UNCONFIRMED_PUBLISHES = 4096
SESSION_SECONDS = 30 * 86400
RECEIVE_MAXIMUM = 1024


def largest_payload(config: Config) -> int:
    return max(
        config.limits.max_payload_bytes, config.fleet.max_bytes if config.fleet.follow else 0
    )


class _FramedClient(Client):
    def __init__(self, is_mqtt_5: bool, largest: int, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._framing = is_mqtt_5, largest

    def _create_socket(self) -> Any:
        return FramedSocket(super()._create_socket(), *self._framing)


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
        self._has_heard = False
        self.socket: FramedSocket | None = None
        self.held: list[int] = []
        self._releases: deque[tuple[MQTTMessageInfo | None, list[int]]] = deque()
        self._last_sure: MQTTMessageInfo | None = None
        self._filters: list[str] = []
        self.due = -math.inf
        """When `maintain` is next needed, on the monotonic clock."""
        self.is_connected = False
        self.is_congested = False
        """Whether the broker has yet to take what was written."""
        self.has_more = False
        """Whether the last `read` stopped before the socket was drained."""
        self.problem: str | None = "not connected yet"
        self.on_session: Callable[[bool], None] = lambda _is_new: None
        """Called when the broker has accepted us. It should call `subscribe`."""

    def maintain(self, now: float) -> None:
        """Connect, or keep the connection alive."""
        if self._client and self.socket:
            self.due = now + self.broker.keepalive / 4
            if self._has_heard and self.is_connected:
                self.socket.vouch_for_broker()
                self._run_paho(self.socket)
            self._has_heard = False
            if self._client:
                self._client.loop_misc()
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
        self.write()

    def _dial(self) -> None:
        broker = self.broker
        try:
            directory, persistent = self._config.directory, broker.persistent_session
            kind = partial(_FramedClient, broker.protocol == "5", largest_payload(self._config))
            client = make_client(broker, directory, self._client_id, persistent, kind)
            client.max_queued_messages = UNCONFIRMED_PUBLISHES
            client.will_set(self._status_topic, "offline", 1, True)
            options: dict[str, Any] = {}
            if broker.protocol == "5":
                options = {"clean_start": not persistent, "properties": self._properties()}
            client.connect(*broker.address, keepalive=broker.keepalive, **options)
            self._dialled = client
        except Exception as error:  # whatever it is, the loop must hear of it
            self._dialled = error
        self.due = -math.inf
        self._wake()

    def _properties(self) -> Properties:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = SESSION_SECONDS * self.broker.persistent_session
        properties.ReceiveMaximum = RECEIVE_MAXIMUM
        return properties

    def _adopt(self, client: Client) -> None:
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = self._on_disconnect
        self._client, self.socket = client, cast(FramedSocket, client.socket())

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
            cause = self.socket and self.socket.failure
            self._fail(f"connection lost ({cause or details[2]})")

    def _fail(self, cause: str) -> None:
        problem = "broker {}:{}: {}".format(*self.broker.address, cause)
        if problem != self.problem:
            logger.warning("%s; trying again", problem)
        self.problem = problem
        if self.socket:
            self.socket.close()
        self._forget_connection()
        self.due = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, LAST_RETRY)

    def _forget_connection(self) -> None:
        self._client = self.socket = self._last_sure = None
        self.is_connected = self.is_congested = self.has_more = False
        self.held.clear()
        self._releases.clear()

    def read(self) -> list[Message]:
        """The messages of one read. The rest stay with the broker."""
        channel = self.socket
        if channel is None:
            return []
        messages = channel.receive()
        self.has_more, self._has_heard = channel.has_more, True
        if channel.for_paho or channel.failure:
            self._run_paho(channel)
        return messages

    def _run_paho(self, channel: FramedSocket) -> None:
        while self._client and (channel.for_paho or channel.failure):
            self._client.loop_read()
        if self._client:
            self._client.loop_write()  # what its callbacks sent

    def write(self) -> None:
        channel = self.socket
        if channel is None:
            return
        while self._releases:
            answer, packet_ids = self._releases[0]
            if answer and not answer.is_published():
                break
            channel.acknowledge(packet_ids)
            self._releases.popleft()
        if channel.unsent:
            channel.flush()
            if channel.failure:
                self._run_paho(channel)
        self.is_congested = bool(self.socket and channel.unsent)

    def publish(self, topic: str, payload: bytes, qos: int, retain: bool) -> bool:
        if not (self.is_connected and self._client and self.socket):
            return False
        # When paho's queue is full, QoS 0 is all that is left: the confirmations that would empty
        # it come behind the unread input, so waiting for them might never end.
        if qos and not (sent := self._client.publish(topic, payload, qos, retain)).rc:
            self._last_sure = sent
        else:
            self.socket.publish(topic, payload, retain)
        return True

    def hold(self, packet_id: int) -> None:
        """Keep a QoS 1 message's acknowledgement until `acknowledge`."""
        if self._client:
            self.held.append(packet_id)

    def acknowledge(self) -> None:
        """In order, and behind the answers, so a broker that has the one has the other."""
        if self.held:
            self._releases.append((self._last_sure, self.held))
            self.held = []

    def say_offline(self) -> None:
        """A clean disconnection cancels the will."""
        self.publish(self._status_topic, b"offline", 1, True)

    @property
    def is_flushed(self) -> bool:
        confirmed = self._last_sure is None or self._last_sure.is_published()
        return confirmed and not self._releases and not (self.socket and self.socket.unsent)

    def close(self) -> None:
        client = self._client
        self._forget_connection()
        if client:
            client.disconnect()
