"""The configuration file: its tables, their defaults, and errors that name the wrong key."""

import os
import re
import sys
import zlib
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_type_hints

import msgspec
from msgspec import Meta, Struct

from edge_ht.daemon.homeassistant import HomeAssistantConfig
from edge_ht.daemon.prometheus import PrometheusConfig
from edge_ht.daemon.rolling import ClockFeature, RollingConfig
from edge_ht.daemon.topics import ROOT, Pattern, is_plain
from edge_ht.energy import EnergyConfig
from edge_ht.errors import InputError
from edge_ht.payloads import Limits
from edge_ht.sources import AnyLocalConfig, SourceConfig

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

HOUR = 3600.0
DAY = 24 * HOUR
FOREVER = 1e12
"""Stands for `inf` seconds where a time is stored, as JSON has no infinity."""
MIB = 1 << 20
DEFAULT_MAX_AGE = HOUR
SYSTEM_CONFIGS = Path("/etc/edge-ht")
SYSTEM_STATES = Path("/var/lib/edge-ht")

Seconds = Annotated[float, Meta(gt=0)]
Interval = Annotated[float, Meta(ge=0.001, le=1e9)]
Count = Annotated[int, Meta(gt=0)]
Bytes = Annotated[int, Meta(ge=4096)]
Text = Annotated[str, Meta(min_length=1)]


class ConfigError(InputError):
    """Starting again will not help until the file is changed."""


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class BrokerConfig(Table, frozen=True, kw_only=True):
    host: Text = "127.0.0.1"
    port: Annotated[int, Meta(gt=0, le=65535)] | None = None
    protocol: Literal["3.1.1", "5"] = "3.1.1"
    client_id: Text | None = None
    persistent_session: bool = True
    keepalive: Annotated[int, Meta(ge=5, le=65535)] = 60
    username: Text | None = None
    password_file: Text | None = None
    tls: bool = False
    ca_file: Text | None = None
    cert_file: Text | None = None
    key_file: Text | None = None

    def __post_init__(self) -> None:
        if self.password_file and not self.username:
            raise ValueError("`password_file` needs `username`")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls or self.ca_file or self.cert_file)

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.uses_tls else 1883)


class MqttConfig(SourceConfig, tag="mqtt", frozen=True, kw_only=True):
    topic: str

    def __post_init__(self) -> None:
        Pattern(self.topic)


class RowsConfig(Table, frozen=True, kw_only=True):
    on: tuple[str, ...] | None = None
    every: Interval | None = None
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    rename: dict[str, Text] = {}
    clock: tuple[ClockFeature, ...] = ()
    settle: Annotated[float, Meta(ge=0, le=HOUR)] = 10.0


class LabelConfig(Table, frozen=True, kw_only=True):
    field: Text | None = None
    topic: str | None = None
    id_field: Text | None = None
    max_age: Seconds = HOUR
    wait: Seconds = DAY

    def __post_init__(self) -> None:
        if self.topic is not None:
            Pattern(self.topic)


class OutputConfig(Table, frozen=True, kw_only=True):
    topic: str | None = None
    qos: Literal[0, 1] = 0
    retain: bool = False
    debounce: Annotated[float, Meta(ge=0, le=1e9)] = 0.0
    min_confidence: Annotated[float, Meta(ge=0, le=1)] = 0.0
    stats_every: Interval = 10.0

    def __post_init__(self) -> None:
        if self.topic is not None and not is_plain(self.topic):
            raise ValueError("`topic` must be printable text with no `+` or `#`")


class DaemonLimits(Limits, frozen=True, kw_only=True):
    max_model_fields: Count = 256
    max_classes: Annotated[int, Meta(ge=2, le=256)] = 64
    max_keys: Count = 20_000
    max_waiting_bytes: Bytes = 4 * MIB


class StateConfig(Table, frozen=True, kw_only=True):
    max_row_bytes: Bytes = 32 * MIB
    commit_every: Interval = 10.0
    save_every: Interval = 300.0


class FleetConfig(Table, frozen=True, kw_only=True):
    max_bytes: Bytes = 64 * MIB
    start_from: Text | None = None
    publish_model: bool = False
    publish_every: Interval = 60.0
    follow: Text | None = None


class HistoryConfig(Table, frozen=True, kw_only=True):
    max_bytes: Bytes = 64 * MIB
    max_age: Seconds = 30 * DAY
    default_label: Text | int | None = None
    default_after: Seconds = 7 * DAY

    def __post_init__(self) -> None:
        if self.default_label is not None and self.default_after >= self.max_age:
            raise ValueError("`default_after` must be shorter than `max_age`")


class Settings(Table, frozen=True, kw_only=True):
    """What a file may hold."""

    name: str
    source: Annotated[tuple[MqttConfig | AnyLocalConfig, ...], Meta(min_length=1)]
    state_dir: Text | None = None
    key_field: Text | None = None
    time_field: Text | None = None
    shared_model: bool = False
    mqtt: BrokerConfig | None = None
    rows: RowsConfig = RowsConfig()
    rolling: tuple[RollingConfig, ...] = ()
    label: LabelConfig = LabelConfig()
    model: dict[str, Any] = {}
    output: OutputConfig = OutputConfig()
    limits: DaemonLimits = DaemonLimits()
    state: StateConfig = StateConfig()
    fleet: FleetConfig = FleetConfig()
    history: HistoryConfig | None = None
    energy: EnergyConfig = EnergyConfig()
    homeassistant: HomeAssistantConfig | None = None
    prometheus: PrometheusConfig | None = None


class Config(Settings, frozen=True, kw_only=True):
    """A file's settings, and what follows from them."""

    path: Path

    @property
    def directory(self) -> Path:
        """Where relative paths start."""
        return self.path.parent

    @property
    def state_path(self) -> Path:
        if self.directory == SYSTEM_CONFIGS and not Path(self.state_dir or "").is_absolute():
            return SYSTEM_STATES / self.path.stem  # the one place where the unit may write
        if self.state_dir:
            return self.directory / self.state_dir
        if given := os.environ.get("STATE_DIRECTORY"):
            return Path(given.split(":")[0])
        return self.path.with_suffix(".state")

    @property
    def base_topic(self) -> str:
        return f"{ROOT}/{self.name}"

    @property
    def prediction_topic(self) -> str:
        return self.output.topic or f"{self.base_topic}/prediction"

    @property
    def label_topic(self) -> str | None:
        return self.label.topic or (f"{self.base_topic}/label" if self.history else None)

    @property
    def keyed(self) -> bool:
        return bool(self.key_field) or any(map(_has_key, self.source))

    @property
    def model_per_key(self) -> bool:
        return self.keyed and not self.shared_model

    @property
    def titles(self) -> list[str]:
        """What each source is called in the stats and in `[rows] on`."""
        titles: list[str] = []
        for number, source in enumerate(self.source, 1):
            title = source.name or getattr(source, "topic", str(source.__struct_config__.tag))
            titles.append(f"{title} #{number}" if title in titles else title)
        return titles

    @property
    def origins(self) -> list[int]:
        """For each source, a checksum of the settings that give its stored values their meaning."""
        selection = (self.rows.keep, self.rows.drop, self.rows.rename)
        return [
            zlib.crc32(
                repr((title, getattr(source, "topic", ""), source.max_age, selection)).encode()
            )
            for title, source in zip(self.titles, self.source, strict=True)
        ]

    @property
    def row_makers(self) -> tuple[str, ...]:
        if self.rows.on is not None:
            return self.rows.on
        return () if self.rows.every else (self.titles[0],)


def load_config(path: str | Path) -> Config:
    path = Path(path).absolute()
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _fill_in(document, path)
        settings = msgspec.convert(document, Settings)
        config = Config(**msgspec.structs.asdict(settings), path=path)
        _check(config)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{path}: {_explain(str(error), document)}") from None
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(f"{path}: {error}") from None
    return config


def _fill_in(document: dict[str, Any], path: Path) -> None:
    """Accept what people leave out or write loosely."""
    sources = document.get("source")
    if isinstance(sources, dict):
        raise ValueError("write each source as [[source]], with two pairs of brackets")
    for source in sources if isinstance(sources, list) else ():
        if isinstance(source, dict) and "topic" in source:
            source.setdefault("type", "mqtt")
    broker = document.get("mqtt")
    if isinstance(broker, dict):
        if broker.get("protocol") in (5, "5.0"):
            broker["protocol"] = "5"
        beside = path.with_suffix(".password")  # which the unit hands over as a credential
        if "username" in broker and beside.exists() and "CREDENTIALS_DIRECTORY" not in os.environ:
            broker.setdefault("password_file", beside.name)


def _has_key(source: SourceConfig) -> bool:
    return isinstance(source, MqttConfig) and Pattern(source.topic).has_key


def _check(config: Config) -> None:
    """The rules that span tables."""
    for name in (config.name, config.fleet.follow):
        if name is not None and (not is_plain(name) or "/" in name):
            raise ValueError(f"the name {name!r} must be one topic level: no `/`, `+` or `#`")
    if not isinstance(config.model.get("type", ""), str):
        raise ValueError('[model] type must be a word in quotes, such as "lmht"')
    needs_broker = {
        "an MQTT source": any(isinstance(source, MqttConfig) for source in config.source),
        "[label] topic": config.label.topic,
        "[homeassistant]": config.homeassistant,
        "[fleet] publish_model": config.fleet.publish_model,
        "[fleet] follow": config.fleet.follow,
    }
    for feature, used in needs_broker.items():
        if used and not config.mqtt:
            raise ValueError(f"{feature} needs an [mqtt] table, even an empty one")
    sources = dict(zip(config.titles, config.source, strict=True))
    for title in config.row_makers:
        if title not in sources:
            raise ValueError(f"[rows] on: no source is {title!r}; they are {', '.join(sources)}")
        if config.keyed and not config.key_field and not _has_key(sources[title]):
            raise ValueError(f"the source {title!r} makes rows, so its topic needs {{key}} too")
    if not (config.row_makers or config.rows.every):
        raise ValueError("nothing makes rows: give [rows] `on` or `every`")
    if config.label.topic and Pattern(config.label.topic).has_key and not config.keyed:
        raise ValueError("[label] topic has {key}, but no source has, and there is no key_field")
    topics = [source.topic for source in config.source if isinstance(source, MqttConfig)]
    for topic in topics:
        if config.label.topic and Pattern(config.label.topic).covers(Pattern(topic)):
            raise ValueError(
                f"[label] topic takes every message of the source {topic!r} for a label; "
                "give labels a topic of their own, or for a label in the row use `field`"
            )
    if config.homeassistant and config.homeassistant.labels and not config.label_topic:
        raise ValueError("[homeassistant] labels needs a [label] topic for the select to write to")
    if config.fleet.follow and (config.label.topic or config.history or config.fleet.publish_model):
        raise ValueError(
            "a daemon that follows only predicts: remove [label] topic, [history] and publish_model"
        )


def _explain(message: str, document: dict[str, Any]) -> str:
    """Reword one of msgspec's messages with the file's own terms and the valid choices."""
    problem, _, place = message.partition(" - at `$.")
    place = place.removesuffix("`")
    steps = re.findall(r"\w+", place)
    choices: list[str] = []
    if unknown := re.fullmatch(r"Object contains unknown field (.*)", problem, re.DOTALL):
        problem = f"unknown key {unknown[1]}"
        choices = list(_kinds_at(steps, document)[0].__struct_fields__)
    elif problem.startswith("Invalid value") and steps[-1:] == ["type"]:
        choices = [kind.__struct_config__.tag for kind in _kinds_at(steps[:1], document)]
    elif problem.startswith("Invalid enum value"):
        choices = [str(word) for word in _kinds_at(steps, document) if isinstance(word, str | int)]
    problem = problem.replace("Object missing required field", "missing key")
    problem = re.sub(
        r"Expected `float( \| null)?`", "Expected a number (times are seconds)", problem
    )
    place = re.sub(r"\[(\d+)\]", lambda index: f" #{int(index[1]) + 1}", place)
    valid = f"; valid: {', '.join(sorted(choices))}" if choices else ""
    return f"{place}: {problem}{valid}" if place else f"{problem}{valid}"


def _kinds_at(steps: list[str], value: Any) -> list[Any]:
    """The tables or literal values that may stand at a place in the file."""
    kinds: list[Any] = [Settings]
    for step in steps:
        value = value[int(step) if step.isdigit() else step]
        if not step.isdigit():
            kinds = _members(get_type_hints(kinds[0])[step])
        elif len(kinds) > 1 and isinstance(value, dict):
            kinds = [kind for kind in kinds if kind.__struct_config__.tag == value["type"]]
    return kinds


def _members(hint: Any) -> list[Any]:
    if parts := get_args(hint):
        return [member for part in parts for member in _members(part)]
    return [] if hint in (..., type(None)) else [hint]
