"""Sources other than MQTT. Subclass `Sensor` or `Source` to add your own."""

from edge_ht.sources.base import LocalConfig, Reading, Sensor, Source, SourceConfig
from edge_ht.sources.host import HostConfig
from edge_ht.sources.onewire import OneWireConfig
from edge_ht.sources.plugin import PluginConfig
from edge_ht.sources.replay import ReplayConfig
from edge_ht.sources.runner import SourceThread
from edge_ht.sources.serial_port import SerialConfig
from edge_ht.sources.stdin import StdinConfig
from edge_ht.sources.sysfs import HwmonConfig, IIOConfig

__all__ = [
    "AnyLocalConfig",
    "LocalConfig",
    "Reading",
    "Sensor",
    "Source",
    "SourceConfig",
    "SourceThread",
]

AnyLocalConfig = (
    HostConfig
    | HwmonConfig
    | IIOConfig
    | OneWireConfig
    | PluginConfig
    | ReplayConfig
    | SerialConfig
    | StdinConfig
)
