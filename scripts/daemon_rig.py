"""What the daemon's measurements share: a broker, a fast publisher and a counting subscriber."""

import compileall
import json
import os
import platform
import random
import socket
import sys
import textwrap
import threading
import time
from pathlib import Path

from peers import ROOT
from peers.docs import replace_table

from edge_ht.bench.machine import cpu_name
from edge_ht.bench.report import markdown_table

sys.path.insert(0, str(ROOT / "tests"))

from support.broker import Broker, wait_for
from support.daemon import ONE_TOPIC, Offline, Process, taught

__all__ = [
    "ONE_TOPIC",
    "Broker",
    "Offline",
    "Process",
    "Table",
    "Wire",
    "cpu_seconds",
    "prepare",
    "report",
    "sensor_rows",
    "taught",
]

Table = list[list[str]]


def prepare() -> None:
    """Find the Mosquitto of scripts/setup, and have bytecode ready, as an installation has."""
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    compileall.compile_dir(ROOT / "edge_ht", quiet=1)


def report(page: str, name: str, table: Table, remark: str, write: bool) -> None:
    """Print a table with its remark and this machine's name, and put it in the manual."""
    machine = (
        f"Measured on {cpu_name()} ({platform.machine()}), Python {platform.python_version()},"
        f" at a load average of {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores."
    )
    text = f"{markdown_table(table)}\n\n{textwrap.fill(f'{remark} {machine}'.strip(), 120)}"
    print(text)
    if write:
        replace_table(ROOT / "docs" / page, name, text)


def sensor_rows(count: int, labelled_one_in: int = 10, seed: int = 1) -> list[dict]:
    """Eight readings, and a noisy label that depends on two of them."""
    chance = random.Random(seed)
    names = ["temperature", "humidity", "co2", "light", "noise", "pressure", "voc", "power"]
    rows = []
    for number in range(count):
        row = {name: round(chance.uniform(0, 100), 2) for name in names}
        if labelled_one_in and number % labelled_one_in == 0:
            row["y"] = "yes" if row["co2"] + row["light"] > chance.gauss(100, 10) else "no"
        rows.append(row)
    return rows


def cpu_seconds(pid: int) -> float:
    """Of all a process's threads, to the nanosecond: Linux's clock_getcpuclockid."""
    return time.clock_gettime((~pid << 3) | 2)


class Wire:
    """A bare MQTT 3.1.1 connection. paho would be slower than what it is to measure.

    It publishes, and counts the rows answered on topics that match `listen`.
    """

    def __init__(self, port: int, listen: str) -> None:
        self.answers = 0
        self._packet_id = 0
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(_packet(0x10, _text("MQTT") + b"\x04\x02\x00\x00" + _text("")))
        self._socket.sendall(_packet(0x82, b"\x00\x01" + _text(listen) + b"\x00"))
        self._socket.recv(9, socket.MSG_WAITALL)  # CONNACK and SUBACK
        threading.Thread(target=self._count, daemon=True).start()

    def packet(self, topic: str, document: object, qos: int = 0) -> bytes:
        self._packet_id = self._packet_id % 65535 + 1
        header = _text(topic) + self._packet_id.to_bytes(2, "big") * qos
        return _packet(0x30 | qos << 1, header + json.dumps(document).encode())

    def send(self, packets: list[bytes], rows: int, per_second: float | None = None) -> None:
        """Returns when `rows` more rows have been answered."""
        expected = self.answers + rows
        if per_second:
            start = time.monotonic()
            for number, packet in enumerate(packets):
                time.sleep(max(start + number / per_second - time.monotonic(), 0))
                self._socket.sendall(packet)
        else:
            self._socket.sendall(b"".join(packets))
        wait_for(lambda: self.answers >= expected, f"{rows} answers", 900)

    def _count(self) -> None:
        word, tail = b'"confidence"', b""
        while data := self._socket.recv(1 << 20):
            self.answers += (tail + data).count(word)
            tail = (tail + data)[1 - len(word) :]


def _text(text: str) -> bytes:
    return len(text.encode()).to_bytes(2, "big") + text.encode()


def _packet(kind: int, body: bytes) -> bytes:
    header, length = bytearray([kind]), len(body)
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length]) + body
