"""Hardware that measures power, through the kernel's files and the Pi's firmware.

Devices are found by name, since their numbers change between boots. Each `find_` function gives
None where its hardware is absent. Hardware that is present but unreadable is still found.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from edge_ht.energy.boards import Board


class Sensor(Protocol):
    source: str
    covers: str
    interval: float  # seconds between readings in a long run

    def joules(self, seconds: float) -> float | None:
        """The energy since the last call, `seconds` ago, or None for a baseline.

        Raises OSError or ValueError when unreadable; the next good reading is then a baseline.
        """


def read_name(path: Path) -> str:
    """The file's text, or "" for a device that has no such file."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def read_int(path: Path) -> int:
    return int(path.read_bytes())


def hwmon_devices(root: Path, name: str) -> list[Path]:
    devices = sorted(root.glob("sys/class/hwmon/hwmon*"))
    return [device for device in devices if read_name(device / "name") == name]


def vcgencmd(command: str) -> str:
    import subprocess

    try:
        result = subprocess.run(["vcgencmd", command], capture_output=True, text=True, timeout=2)
    except subprocess.TimeoutExpired as error:
        raise TimeoutError(str(error)) from error
    if result.returncode:
        raise OSError(f"vcgencmd {command}: {(result.stdout + result.stderr).strip()}")
    return result.stdout


class Rapl:
    """Counters of microjoules, which wrap around."""

    source = "rapl"
    interval = 5.0

    def __init__(self, zones: list[Path], covers: str) -> None:
        self.covers = covers
        self._zones = zones
        self._counts: list[int] | None = None

    def joules(self, seconds: float) -> float | None:
        before, self._counts = self._counts, None
        self._counts = [read_int(zone / "energy_uj") for zone in self._zones]
        if before is None:
            return None
        microjoules = 0
        for zone, old, new in zip(self._zones, before, self._counts, strict=True):
            wrapped = read_int(zone / "max_energy_range_uj") if new < old else 0
            microjoules += max(new + wrapped - old, 0)
        return microjoules / 1e6


class Gauge:
    """A reading of watts, integrated by the trapezoid rule."""

    def __init__(
        self, source: str, covers: str, read_watts: Callable[[], float], interval: float = 2.0
    ) -> None:
        self.source = source
        self.covers = covers
        self.interval = interval
        self._read_watts = read_watts
        self._watts: float | None = None

    def joules(self, seconds: float) -> float | None:
        before, self._watts = self._watts, None
        self._watts = max(self._read_watts(), 0.0)
        return None if before is None else (before + self._watts) / 2 * seconds


def find_rapl(root: Path) -> Sensor | None:
    # intel-rapl-mmio is a second view of a package; core, uncore and psys overlap it.
    names = {
        zone: read_name(zone / "name") for zone in root.glob("sys/class/powercap/intel-rapl:*")
    }
    packages = [zone for zone, name in names.items() if name.startswith("package-")]
    memory = [zone for zone, name in names.items() if name == "dram"]
    if not packages:
        return None
    return Rapl(packages + memory, "the CPU package and memory" if memory else "the CPU package")


def _ina3221_rails(root: Path) -> Iterator[tuple[str, list[Path]]]:
    """Each rail's name, with its files: milliwatts, or millivolts and milliamperes."""
    drivers = root / "sys/bus/i2c/drivers"
    for device in drivers.glob("ina3221x/*-*/iio*"):  # JetPack 4 and older
        for channel in range(3):
            name = read_name(device / f"rail_name_{channel}")
            yield name, [device / f"in_power{channel}_input"]
    for device in drivers.glob("ina3221/*-*/hwmon/hwmon*"):
        for channel in range(1, 4):
            name = read_name(device / f"in{channel}_label")
            yield name, [device / f"in{channel}_input", device / f"curr{channel}_input"]


def find_jetson(root: Path, board: Board) -> Sensor | None:
    rails = dict(_ina3221_rails(root))
    total = next((names for names in board.rails if set(names) <= rails.keys()), None)
    if total is None:
        return None

    def rail_watts(name: str) -> float:
        watts = 1.0
        for path in rails[name]:
            watts *= read_int(path) / 1000
        return watts

    covers = f"the Jetson module ({' + '.join(total)}), without its carrier board"
    return Gauge("jetson", covers, lambda: sum(map(rail_watts, total)))


def find_xgene(root: Path) -> Sensor | None:
    devices = hwmon_devices(root, "apm_xgene")
    if not devices:
        return None
    files = [device / f"power{number}_input" for device in devices for number in (1, 2)]
    covers = "the SoC (CPU and I/O), without the rest of the board"
    return Gauge("xgene", covers, lambda: sum(map(read_int, files)) / 1e6)


def pmic_watts(listing: str) -> float:
    amperes = dict(re.findall(r"(\w+)_A current\(\d+\)=(-?[\d.]+)A", listing))
    volts = dict(re.findall(r"(\w+)_V volt\(\d+\)=(-?[\d.]+)V", listing))
    rails = [rail for rail in amperes if rail in volts]
    if not rails:
        raise ValueError(f"vcgencmd pmic_read_adc listed no rails: {listing.strip()[:80]}")
    return sum(float(amperes[rail]) * float(volts[rail]) for rail in rails)


def find_pmic(board: Board) -> Sensor | None:
    if board.meter != "pmic":
        return None
    covers = "the Pi 5's PMIC rails, without USB, HATs, NVMe or conversion losses"
    # A reading starts a process, so a long run takes few.
    return Gauge("pmic", covers, lambda: pmic_watts(vcgencmd("pmic_read_adc")), interval=15.0)


def find_ina(
    root: Path, chip: str, address: str | None, shunt_ohms: float | None, covers: str | None
) -> Sensor | None:
    devices = {(path / "device").resolve().name: path for path in hwmon_devices(root, chip)}
    if address is None and len(devices) > 1:
        raise ValueError(f"several {chip} chips: set device to one of {', '.join(devices)}")
    device = devices.get(address or next(iter(devices), ""))
    if device is None:
        return None

    def watts() -> float:
        reading = read_int(device / "power1_input") / 1e6
        if shunt_ohms is None:
            return reading
        return reading * read_int(device / "shunt_resistor") / 1e6 / shunt_ohms

    return Gauge(chip, covers or f"whatever the {chip.upper()} is wired to", watts)
