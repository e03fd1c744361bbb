"""A socket for paho that takes the PUBLISH packets out of its hands.

paho keeps the session: connecting, TLS, subscribing, keep-alive and QoS 1 publishing. But it reads
a packet in three system calls, holds all of it however large, and spends on each message several
times what the learner does. Here a whole batch costs one read and one write, and an oversized
payload is never held. paho wraps its socket in the same way for WebSockets.
"""

import contextlib
import ssl
from typing import Any

Message = tuple[str, bytes | None, int, int]
"""Topic, payload (None if it was too large), packet id (0 at QoS 0) and the header's flags."""
RETAINED, RESENT = 1, 8

_READ_BYTES = 1 << 16
_LONGEST_HEADING = 65_535 + 4  # a topic, its length and a packet id
_PUBLISH, _QOS, _PUBACK, _PINGRESP = 0x30, 6, b"\x40\x02", b"\xd0\x00"
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class FramedSocket:
    def __init__(self, channel: Any, is_mqtt_5: bool, largest_payload: int) -> None:
        self._channel = channel
        self._is_tls = isinstance(channel, ssl.SSLSocket)
        self._no_properties = b"\0" if is_mqtt_5 else b""
        self._largest = largest_payload + 2 * _LONGEST_HEADING  # the rest is for properties
        self._partial = bytearray()
        self._needed = 0
        """Bytes of `_partial` before there is anything to parse; if negative, bytes to discard."""
        self.for_paho = bytearray()
        self.unsent = bytearray()
        self.has_more = False
        """Whether the last `receive` may have left something to read."""
        self.failure: str | None = None
        self.fileno = channel.fileno
        self.setblocking = channel.setblocking
        self.setsockopt = channel.setsockopt

    # What paho calls.

    def recv(self, size: int) -> bytes:
        if not (self.for_paho or self.failure):
            raise BlockingIOError
        data = bytes(self.for_paho[:size])
        del self.for_paho[:size]
        return data

    def send(self, data: bytes) -> int:
        self.unsent += data
        return len(data)

    def close(self) -> None:
        self.flush()
        self._channel.close()

    # What the daemon calls.

    def publish(self, topic: str, payload: bytes, retain: bool) -> None:
        """At QoS 0."""
        name = topic.encode()
        heading = len(name).to_bytes(2, "big") + name + self._no_properties
        unsent, length = self.unsent, len(heading) + len(payload)
        unsent.append(_PUBLISH | retain)
        while length > 127:
            unsent.append(length & 127 | 128)
            length >>= 7
        unsent.append(length)
        unsent += heading
        unsent += payload

    def acknowledge(self, packet_ids: list[int]) -> None:
        for packet_id in packet_ids:
            self.unsent += _PUBACK + packet_id.to_bytes(2, "big")

    def vouch_for_broker(self) -> None:
        """Messages show that the broker lives, though its answer to a ping queues behind them."""
        self.for_paho += _PINGRESP

    def flush(self) -> None:
        try:
            while self.unsent:
                del self.unsent[: self._channel.send(self.unsent)]
        except _NOT_NOW:
            pass
        except OSError as error:
            self.failure = error.strerror or str(error)
            self.unsent.clear()

    def receive(self) -> list[Message]:
        """One read's messages. Other packets are left in `for_paho`."""
        data = self._read()
        if self._needed < 0:
            data, self._needed = data[-self._needed :], min(self._needed + len(data), 0)
        if self._partial:
            self._partial += data
            if len(self._partial) < self._needed:
                return []
            data = bytes(self._partial)
            self._partial.clear()
        return self._parse(data)

    def _read(self) -> bytes:
        data = b""
        try:
            if not (data := self._channel.recv(_READ_BYTES)):
                self.failure = "closed by the broker"
            if self._is_tls:  # which gives one record a call
                with contextlib.suppress(*_NOT_NOW):
                    while len(data) < _READ_BYTES and (more := self._channel.recv(_READ_BYTES)):
                        data += more
        except _NOT_NOW:
            pass
        except OSError as error:
            self.failure = error.strerror or str(error)
        self.has_more = len(data) >= _READ_BYTES
        return data

    def _parse(self, data: bytes) -> list[Message]:
        messages: list[Message] = []
        start, size = 0, len(data)
        while start < size:
            flags = data[start]
            try:
                length, at = _variable_integer(data, start + 1)
            except IndexError:
                self._needed = 0
                break
            end = at + length
            is_oversized = length > self._largest
            needed = at + _LONGEST_HEADING if is_oversized else end
            if needed > size:
                self._needed = needed - start
                break
            if flags & 0xF0 == _PUBLISH:
                try:
                    topic_end = at + 2 + (data[at] << 8 | data[at + 1])
                    topic, at, packet_id = data[at + 2 : topic_end], topic_end, 0
                    if flags & _QOS:
                        at, packet_id = at + 2, data[at] << 8 | data[at + 1]
                    if self._no_properties and not is_oversized:
                        at = sum(_variable_integer(data, at))
                except IndexError:
                    at = end + 1
                if at > end:
                    self.failure = "the broker sent a malformed packet"
                    return messages
                payload = None if is_oversized else data[at:end]
                messages.append((topic.decode(errors="replace"), payload, packet_id, flags))
            elif is_oversized:
                self.failure = "the other side is no MQTT broker"
                return messages
            else:
                self.for_paho += data[start:end]
            start = end
        if start < size:
            self._partial += data[start:]
        elif start > size:
            self._needed = size - start
        return messages


def _variable_integer(data: bytes, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for shift in (0, 7, 14, 21):
        byte = data[at]
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            break
    return value, at
