"""1-Wire thermometers, such as the DS18B20."""

import re
from pathlib import Path

from edge_ht.errors import InputError
from edge_ht.payloads import Row
from edge_ht.sources.base import PolledConfig, Sensor, Source

_THERMOMETER_FAMILIES = ("10-", "22-", "28-", "3b-", "42-")
_THERMOCOUPLE_FAMILY = "3b-"
_GOOD_REPORT = re.compile(rb"((?:[0-9a-f]{2} ){9}): crc=[0-9a-f]{2} YES\n.* t=(-?\d+)\s*")


class OneWireConfig(PolledConfig, tag="onewire", frozen=True, kw_only=True):
    probes: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    """Field names and their probes' ids. By default every probe is read, and named by its id."""
    root: str = "/sys"

    def create(self, directory: Path) -> Source:
        return OneWireBus(self, directory)


class OneWireBus(Sensor):
    def __init__(self, config: OneWireConfig, directory: Path) -> None:
        self.interval = config.interval
        self._folder = directory / config.root / "bus/w1/devices"
        self._reads_all = not config.probes
        self._probes = dict(config.probes)

    def read(self) -> Row:
        ids = sorted(folder.name for folder in self._folder.glob("*"))
        found = [probe for probe in ids if probe.startswith(_THERMOMETER_FAMILIES)]
        if self._reads_all:
            self._probes.update(zip(found, found, strict=True))
        if set(found).isdisjoint(self._probes.values()):
            wanted = " or ".join(self._probes.values()) or "thermometer"
            others = ", ".join(found) or "none; a Pi needs dtoverlay=w1-gpio"
            raise InputError(f"there is no {wanted} in {self._folder} (found: {others})")
        return {field: self._celsius(probe) for field, probe in self._probes.items()}

    def _celsius(self, probe: str) -> float | None:
        try:
            report = _GOOD_REPORT.fullmatch((self._folder / probe / "w1_slave").read_bytes())
        except OSError:
            return None
        if report is None:
            return None
        scratchpad, celsius = bytes.fromhex(report[1].decode()), int(report[2]) / 1000
        # All of these pass the checksum: a shorted bus, a probe that has just been reset and
        # holds its power-on value, and one with too little power, which gives 127.9.
        if not any(scratchpad) or (celsius == 85 and scratchpad[6] == 0x0C):
            return None
        return celsius if -55 <= celsius <= 125 or probe.startswith(_THERMOCOUPLE_FAMILY) else None
