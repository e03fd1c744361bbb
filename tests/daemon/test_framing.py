import random
import socket
import tracemalloc

import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from edge_ht.daemon.framing import FramedSocket

LARGEST = 1000
SUBACK = b"\x90\x03\x00\x01\x01"


def packet(topic, payload, packet_id, flags, properties):
    body = len(topic.encode()).to_bytes(2, "big") + topic.encode()
    body += (packet_id.to_bytes(2, "big") if packet_id else b"") + properties + payload
    length, left = bytearray(), len(body)
    while left or not length:
        left, low = divmod(left, 128)
        length.append(low | (128 if left else 0))
    return bytes([flags]) + length + body


@pytest.fixture
def pair():
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    with ours, theirs:
        yield ours, theirs


@pytest.mark.parametrize("is_mqtt_5", [False, True])
def test_messages_are_the_same_wherever_the_stream_is_cut(pair, is_mqtt_5):
    chance = random.Random(1)
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("note", "x" * 200)
    expected, stream = [], b""
    for number in range(1, 200):
        size = chance.choice([0, 1, 120, 125, 130, LARGEST] * 5 + [200_000])
        topic, payload = f"é/{number}", chance.randbytes(size)
        packet_id, flags = chance.choice([(0, 0x30), (0, 0x31), (number * 300, 0x3A)])
        extra = chance.choice([b"\0", properties.pack()]) if is_mqtt_5 else b""
        stream += packet(topic, payload, packet_id, flags, extra) + SUBACK
        expected.append((topic, payload if size <= LARGEST else None, packet_id, flags))
    framed, heard = FramedSocket(pair[0], is_mqtt_5, LARGEST), []
    while stream:
        size = chance.choice([1, 2, 3, 50, 700, 20_000])
        pair[1].sendall(stream[:size])
        stream = stream[size:]
        heard += framed.receive()
    assert heard == expected
    assert framed.recv(10_000) == SUBACK * len(expected)


def test_a_huge_payload_is_never_held(pair):
    framed, heard = FramedSocket(pair[0], False, LARGEST), []
    stream = memoryview(
        packet("a", bytes(20 << 20), 7, 0x32, b"") + packet("b", b"1", 0, 0x30, b"")
    )
    tracemalloc.start()
    for start in range(0, len(stream), 30_000):
        pair[1].sendall(stream[start : start + 30_000])
        heard += framed.receive()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert heard == [("a", None, 7, 0x32), ("b", b"1", 0, 0x30)]
    assert peak < 1 << 20


def test_a_malformed_packet_ends_the_connection(pair):
    framed = FramedSocket(pair[0], False, LARGEST)
    pair[1].sendall(b"\x30\x03\x00\x09a")
    assert framed.receive() == []
    assert framed.recv(1) == b""
