"""Home Assistant's MQTT discovery. This module only words the messages; the caller sends them.

Entities read topics of their own, which are written on change alone, so a fast stream does not
fill Home Assistant's history.
"""

import re
import zlib
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec

from edge_ht import __version__
from edge_ht.values import label_text

NOT_TEACHING = "Not teaching"

Messages = list[tuple[str, bytes]]
"""Topics and payloads, to be published at QoS 1 and retained."""

_UNKNOWN = "None"  # the payload that blanks a number or a select
_NO_ANSWER = "unknown"  # a sensor of text would show the word None, in older releases
_PERCENT = {"unit_of_measurement": "%", "state_class": "measurement"}
_WATTS = {"unit_of_measurement": "W", "state_class": "measurement", "device_class": "power"}


class HomeAssistantConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    labels: tuple[Annotated[str, msgspec.Meta(max_length=255)], ...] = ()
    """The choices of the select that teaches. Without any there is no select."""
    discovery_prefix: Annotated[str, msgspec.Meta(pattern=r"^[^+#\x00]+$")] = "homeassistant"
    max_keys: Annotated[int, msgspec.Meta(ge=0)] = 100
    """Only the first keys to be heard become devices."""

    def __post_init__(self) -> None:
        for label in self.labels:
            if label_text(label) is None or label.lower() == "none" or label == NOT_TEACHING:
                raise ValueError(
                    f"Home Assistant or the daemon reads {label!r} as no label; choose another word"
                )


@dataclass
class _Device:
    identifier: str
    topic: str
    configurations: Messages = field(default_factory=list)
    states: dict[str, str] = field(default_factory=dict)

    def update(self, entity: str, state: str) -> Messages:
        if self.states.get(entity) == state:
            return []
        self.states[entity] = state
        return [(f"{self.topic}/{entity}", state.encode())]


class HomeAssistant:
    """One device for the daemon and, where there are keys, one for each key.

    `key` is None for a daemon with a single model. Calls about a key that was not added, or that
    came past `max_keys`, give no messages.
    """

    def __init__(self, config: HomeAssistantConfig, name: str, base_topic: str) -> None:
        self._config = config
        self._name = name
        self._base_topic = base_topic
        self._options = {label_text(label): label for label in config.labels}
        self._daemon = _Device(f"edge_ht_{_identifier(name)}", f"{base_topic}/entity")
        self._devices: dict[str | None, _Device] = {}
        self._describe(self._daemon, None, "sensor", "power", _WATTS)

    def add(self, key: str | None, label_topic: str | None) -> Messages:
        """Announce a key's entities, once. `label_topic` is where its held label is read."""
        if key in self._devices or (
            key is not None and len(self._devices) >= self._config.max_keys
        ):
            return []
        device = self._daemon
        if key is not None:
            level = _identifier(key)
            device = _Device(f"{device.identifier}--{level}", f"{device.topic}/{level}")
        self._devices[key] = device
        self._describe(device, key, "sensor", "prediction", {})
        self._describe(device, key, "sensor", "confidence", _PERCENT)
        self._describe(device, key, "sensor", "accuracy", _PERCENT)
        if label_topic and self._options:
            select = {
                "options": [NOT_TEACHING, *self._options.values()],
                "command_topic": label_topic,
                "command_template": f"{{{{ '' if value == '{NOT_TEACHING}' else value }}}}",
                "qos": 1,
            }
            self._describe(device, key, "select", "teach", select)
        return list(device.configurations)

    @property
    def keys(self) -> list[str | None]:
        return list(self._devices)

    def everything(self) -> Messages:
        """All that was said so far. Send it on each connection: the broker may have lost it."""
        messages = []
        for device in {None: self._daemon, **self._devices}.values():
            messages += device.configurations
            messages += [(f"{device.topic}/{e}", s.encode()) for e, s in device.states.items()]
        return messages

    def prediction(self, key: str | None, label: str | None, confidence: float | None) -> Messages:
        """Call with every answer; None for one that is stale or withheld."""
        device = self._devices.get(key)
        # A class that is called "None" must not read as no answer.
        state = _NO_ANSWER if label is None else "none" if label == _UNKNOWN else label
        if device is None or device.states.get("prediction") == state:
            return []
        return device.update("prediction", state) + device.update(
            "confidence", _percent(confidence)
        )

    def teaching(self, key: str | None, label: str | None) -> Messages:
        """Call when a key is added and when its held label is set, emptied or expires."""
        device = self._devices.get(key)
        if device is None or not self._options:
            return []
        option = NOT_TEACHING if label is None else self._options.get(label, _UNKNOWN)
        return device.update("teach", option)

    def scores(self, key: str | None, confidence: float | None, accuracy: float | None) -> Messages:
        """Call at the pace of the stats, with the latest answer's confidence."""
        device = self._devices.get(key)
        if device is None:
            return []
        changed = device.update("confidence", _percent(confidence))
        return changed + device.update("accuracy", _percent(accuracy))

    def power(self, watts: float | None) -> Messages:
        """Call at the pace of the stats."""
        return self._daemon.update("power", _UNKNOWN if watts is None else f"{watts:.1f}")

    def _describe(
        self, device: _Device, key: str | None, platform: str, entity: str, more: dict[str, Any]
    ) -> None:
        about = {
            "identifiers": [device.identifier],
            "name": self._name if key is None else f"{self._name} {key}",
            "model": "edge_ht",
            "sw_version": __version__,
        }
        if key is not None:
            about["via_device"] = self._daemon.identifier
        configuration = {
            "name": entity.capitalize(),
            "unique_id": f"{device.identifier}_{entity}",
            "state_topic": f"{device.topic}/{entity}",
            "availability_topic": f"{self._base_topic}/status",
            "device": about,
            "origin": {"name": "edge_ht", "sw_version": __version__},
            **more,
        }
        topic = f"{self._config.discovery_prefix}/{platform}/{device.identifier}/{entity}/config"
        device.configurations.append((topic, msgspec.json.encode(configuration)))


def _identifier(text: str) -> str:
    """Discovery allows few characters. A checksum keeps `a/b` and `a.b` apart."""
    plain = "_".join(re.findall(r"[a-zA-Z0-9]+", text))
    return plain if plain and plain == text else f"{plain[:64]}-{zlib.crc32(text.encode()):08x}"


def _percent(fraction: float | None) -> str:
    return _UNKNOWN if fraction is None else f"{100 * fraction:.0f}"
