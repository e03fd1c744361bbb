"""IIO and hwmon chips, read through sysfs and converted to everyday units."""

import re
from pathlib import Path
from typing import ClassVar

from edge_ht.errors import InputError
from edge_ht.payloads import Row
from edge_ht.sources.base import PolledConfig, Sensor, Source


class _ChipConfig(PolledConfig, frozen=True, kw_only=True):
    device: str
    """The chip's `name` or `label`, or its address on the bus, such as `1-0076`."""
    channels: tuple[str, ...] = ()
    root: str = "/sys"


class IIOConfig(_ChipConfig, tag="iio", frozen=True, kw_only=True):
    def create(self, directory: Path) -> Source:
        return IIOChip(self, directory)


class HwmonConfig(_ChipConfig, tag="hwmon", frozen=True, kw_only=True):
    def create(self, directory: Path) -> Source:
        return HwmonChip(self, directory)


class _Chip(Sensor):
    FOLDERS: ClassVar[str]
    CHANNEL_FILE: ClassVar[re.Pattern[str]]
    DIVISORS: ClassVar[dict[str, float]]
    """By kind of channel: the kernel's units in one of ours."""

    def __init__(self, config: _ChipConfig, directory: Path) -> None:
        self.interval = config.interval
        self._config = config
        self._root = directory / config.root
        self._folder = Path()
        self._kinds: dict[str, str] = {}

    def read(self) -> Row:
        if not self._kinds or self._config.device not in _names(self._folder):
            self._find()  # a chip that comes back may have another number
        row: Row = {}
        for channel, kind in self._kinds.items():
            try:
                row[channel] = self._read_channel(channel, kind) / self.DIVISORS.get(kind, 1)
            except PermissionError:
                raise  # unlike a bad checksum, this never passes by itself
            except (OSError, ValueError):
                row[channel] = None
        return row

    def _read_channel(self, channel: str, kind: str) -> float:
        raise NotImplementedError

    def _number(self, file: str) -> float:
        return float((self._folder / file).read_bytes())

    def _find(self) -> None:
        device, wanted = self._config.device, self._config.channels
        chips = {folder: _names(folder) for folder in sorted(self._root.glob(self.FOLDERS))}
        matches = [folder for folder, names in chips.items() if device in names]
        if len(matches) != 1:
            problem = "several chips are" if matches else "no chip is"
            found = "; ".join(" or ".join(names) for names in chips.values()) or "none"
            raise InputError(f"{problem} called {device!r} under {self._root} (found: {found})")
        files = sorted(file.name for file in matches[0].iterdir())
        kinds = {m["channel"]: m["kind"] for m in map(self.CHANNEL_FILE.fullmatch, files) if m}
        if not kinds or set(wanted) - kinds.keys():
            absent = ", ".join(sorted(set(wanted) - kinds.keys())) or "to read"
            raise InputError(f"{device} has no channel {absent} (found: {', '.join(kinds)})")
        self._folder = matches[0]
        self._kinds = {channel: kinds[channel] for channel in wanted or kinds}


def _names(folder: Path) -> list[str]:
    """The names that outlast a reboot, which the number in the folder's own name does not."""
    names = []
    for file in (folder / "name", folder / "label"):
        if file.is_file():
            text = file.read_text(errors="replace").strip()
            names += [text.partition("@")[0], text]  # the device tree makes `dht11@4` of `dht11`
    if (folder / "device").is_symlink():
        names.append((folder / "device").resolve().name)
    elif folder.is_symlink():
        names.append(folder.resolve().parent.name)
    return list(dict.fromkeys(names))


class IIOChip(_Chip):
    FOLDERS = "bus/iio/devices/iio:device*"
    CHANNEL_FILE = re.compile(r"in_(?P<channel>(?P<kind>[a-z]+).*)_(?:input|raw)")
    DIVISORS: ClassVar = {
        "temp": 1e3,
        "humidityrelative": 1e3,
        "voltage": 1e3,
        "current": 1e3,
        "power": 1e3,
        "pressure": 0.1,
    }

    def _read_channel(self, channel: str, kind: str) -> float:
        if (self._folder / f"in_{channel}_input").exists():
            return self._number(f"in_{channel}_input")
        raw = self._number(f"in_{channel}_raw")
        # Both are read each time, since another program may change the chip's range.
        offset = self._setting(channel, kind, "offset", 0.0)
        return (raw + offset) * self._setting(channel, kind, "scale", 1.0)

    def _setting(self, channel: str, kind: str, setting: str, default: float) -> float:
        # `voltage0-voltage1` shares with `voltage-voltage`, and `accel_x` with `accel`.
        for owner in (channel, re.sub(r"\d+", "", channel), kind):
            if (self._folder / f"in_{owner}_{setting}").exists():
                return self._number(f"in_{owner}_{setting}")
        return default


class HwmonChip(_Chip):
    FOLDERS = "class/hwmon/hwmon*"
    CHANNEL_FILE = re.compile(r"(?P<channel>(?P<kind>[a-z]+)\d+)_input")
    DIVISORS: ClassVar = {
        "temp": 1e3,
        "humidity": 1e3,
        "in": 1e3,
        "curr": 1e3,
        "power": 1e6,
        "energy": 1e6,
    }

    def _read_channel(self, channel: str, kind: str) -> float:
        return self._number(f"{channel}_input")
