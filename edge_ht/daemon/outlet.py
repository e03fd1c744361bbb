"""Words everything that the daemon says, for a broker or for standard output."""

import sys
import time
from collections.abc import Callable
from typing import Any

import msgspec

from edge_ht.daemon.config import Config
from edge_ht.daemon.homeassistant import HomeAssistant, Messages
from edge_ht.daemon.pipeline import Prediction
from edge_ht.daemon.topics import Pattern, level

Publish = Callable[[str, bytes, int, bool], bool]
"""Takes a topic, payload, QoS and retain flag. Returns False while there is no connection."""

_encode = msgspec.json.Encoder().encode


class Outlet:
    """Says nothing. A command that works on a stopped daemon's store uses it as it is."""

    def answer(self, key: str, predictions: list[Prediction], as_array: bool) -> None:
        pass

    def teaching(self, key: str, label: str | None) -> None:
        pass

    def drift(self, key: str, accuracy: float | None) -> None:
        pass

    def model(self, key: str, data: bytes) -> None:
        pass

    def stats(self, report: dict[str, Any], accuracy_of: Callable[[str], float | None]) -> None:
        pass

    def connected(self) -> None:
        pass

    def flush(self) -> None:
        pass


class StandardOutput(Outlet):
    """One line of JSON for each message."""

    def answer(self, key: str, predictions: list[Prediction], as_array: bool) -> None:
        for prediction in predictions if key else ():
            prediction.key = key
        sys.stdout.buffer.write(_encode(predictions if as_array else predictions[0]) + b"\n")

    def flush(self) -> None:
        sys.stdout.buffer.flush()


class BrokerOutlet(Outlet):
    def __init__(
        self, config: Config, publish: Publish, held_label: Callable[[str], str | None]
    ) -> None:
        self._publish = publish
        self._held_label = held_label
        self._base = config.base_topic
        self._topic = config.prediction_topic
        self._qos, self._retain = config.output.qos, config.output.retain
        self._unsent: dict[str, bytes] = {}
        """The last answer on each topic while the broker was away."""
        self._labels = Pattern(config.label_topic) if config.label_topic else None
        self._home = config.homeassistant and HomeAssistant(
            config.homeassistant, config.name, config.base_topic
        )
        self._keyed = config.keyed
        self._confidences: dict[str, float | None] = {}

    def answer(self, key: str, predictions: list[Prediction], as_array: bool) -> None:
        topic = f"{self._topic}/{level(key)}" if key else self._topic
        payload = _encode(predictions if as_array else predictions[0])
        if not self._publish(topic, payload, self._qos, self._retain):
            self._unsent[topic] = _encode(predictions[-1:]) if as_array else payload
        elif self._unsent:
            self._unsent.pop(topic, None)
        if self._home and self._announce(self._home, key):
            last = predictions[-1]
            self._confidences[key] = last.confidence
            self._retained(self._home.prediction(key or None, last.label, last.confidence))

    def teaching(self, key: str, label: str | None) -> None:
        if self._home and self._announce(self._home, key):
            self._retained(self._home.teaching(key or None, label))

    def drift(self, key: str, accuracy: float | None) -> None:
        event = {"event": "drift", "key": key or None, "accuracy": accuracy, "time": time.time()}
        self._publish(self._keyed_topic("drift", key), _encode(event), 1, False)

    def model(self, key: str, data: bytes) -> None:
        self._publish(self._keyed_topic("model", key), data, 1, True)

    def stats(self, report: dict[str, Any], accuracy_of: Callable[[str], float | None]) -> None:
        self._publish(f"{self._base}/stats", _encode(report), 0, False)
        if self._home:
            self._retained(self._home.power(report["energy"]["recent_watts"]))
            for key, confidence in self._confidences.items():
                if (accuracy := accuracy_of(key)) is not None or confidence is not None:
                    self._retained(self._home.scores(key or None, confidence, accuracy))

    def connected(self) -> None:
        if self._home:
            self._retained(self._home.everything())
            self._announce(self._home, "")
        for topic, payload in self._unsent.items():
            self._publish(topic, payload, self._qos, self._retain)
        self._unsent.clear()

    def _announce(self, home: HomeAssistant, key: str) -> bool:
        """Returns whether the key has entities."""
        if key not in self._confidences and bool(key) == self._keyed:
            labels = self._labels
            is_own = labels and labels.has_key == bool(key)
            topic = labels.topic_for(key or None) if labels and is_own else None
            if announcement := home.add(key or None, topic):
                self._confidences[key] = None
                self._retained(announcement + home.teaching(key or None, self._held_label(key)))
        return key in self._confidences

    def _keyed_topic(self, kind: str, key: str) -> str:
        return f"{self._base}/{kind}/{level(key)}" if key else f"{self._base}/{kind}"

    def _retained(self, messages: Messages) -> None:
        for topic, payload in messages:
            self._publish(topic, payload, 1, True)
