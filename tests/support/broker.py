"""A real Mosquitto on a free loopback port, and a client that records what it hears."""

import contextlib
import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path

import paho.mqtt.client as mqtt

PATIENCE = 60  # seconds; only a failing test waits this long


def wait_for(condition, what="a condition", timeout=PATIENCE):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Broker:
    """`with Broker(folder) as broker:`; `settings` are further lines of mosquitto.conf."""

    def __init__(self, folder, *settings, anonymous=True):
        self.folder = Path(folder)
        self.port = free_port()
        self._process = None
        self._clients = []
        lines = [
            f"user {getpass.getuser()}",
            f"listener {self.port} 127.0.0.1",
            f"allow_anonymous {str(anonymous).lower()}",
            "max_queued_messages 1000000",
            "set_tcp_nodelay true",
            *settings,
        ]
        self._settings = self.folder / f"mosquitto-{self.port}.conf"
        self._settings.write_text("\n".join(lines) + "\n")

    def start(self):
        program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
        assert program, "these tests need Mosquitto: apt-get install mosquitto"
        with self._settings.with_suffix(".log").open("ab") as log:
            self._process = subprocess.Popen([program, "-c", self._settings], stderr=log)
        wait_for(self._listening, "Mosquitto to listen")
        return self

    def _listening(self):
        assert self._process.poll() is None, self._settings.with_suffix(".log").read_text()
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def stop(self):
        """Stop the broker and its clients; `start` brings it back on the same port."""
        while self._clients:
            self._clients.pop().close()
        if self._process:
            self._process.terminate()
            self._process.wait()
            self._process = None

    def client(self, *filters, prepare=None):
        self._clients.append(Client(self.port, *filters, prepare=prepare))
        return self._clients[-1]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class Client:
    """Connected and subscribed when built. `prepare` may set a login or TLS on paho's client."""

    def __init__(self, port, *filters, prepare=None):
        self.messages = []
        self.paho = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.paho.max_inflight_messages = 200
        self._last = None
        subscribed = threading.Event()
        self.paho.on_message = lambda _client, _data, message: self.messages.append(message)
        self.paho.on_subscribe = lambda *_: subscribed.set()
        if prepare:
            prepare(self.paho)
        self.paho.connect("127.0.0.1", port)
        self.paho.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.paho.loop_start()
        wait_for(self.paho.is_connected, "the broker to accept a client")
        if filters:
            self.paho.subscribe([(topic, 0) for topic in filters])
            assert subscribed.wait(PATIENCE)

    def publish(self, topic, payload, qos=1, retain=False):
        """Send text or bytes as they are, and anything else as JSON."""
        if not isinstance(payload, str | bytes):
            payload = json.dumps(payload)
        while (sent := self.paho.publish(topic, payload, qos, retain)).rc:
            assert sent.rc == mqtt.MQTT_ERR_QUEUE_SIZE, sent.rc
            self.flush()
        self._last = sent

    def flush(self):
        """Wait until the broker has everything published so far."""
        if self._last:
            self._last.wait_for_publish(PATIENCE)

    def payloads(self, topic):
        return [message.payload for message in self.messages if message.topic == topic]

    def wait(self, topic, count=1):
        """Wait for `count` messages on a topic; return all heard there, decoded from JSON."""
        wait_for(lambda: len(self.payloads(topic)) >= count, f"{count} messages on {topic}")
        return [json.loads(payload) for payload in self.payloads(topic)]

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()
