"""What the benchmark says about the machine it runs on."""

import contextlib
import platform
import re
import struct
from pathlib import Path
from typing import Any

import psutil

from edge_ht.energy.boards import detect_board
from edge_ht.energy.sensors import hwmon_devices, read_int, read_name, vcgencmd

# /proc/cpuinfo names an ARM core only by its maker's and its part's numbers.
ARM_CORES = {
    (0x41, 0xB76): "ARM1176",
    (0x41, 0xC07): "Cortex-A7",
    (0x41, 0xD03): "Cortex-A53",
    (0x41, 0xD07): "Cortex-A57",
    (0x41, 0xD08): "Cortex-A72",
    (0x41, 0xD0B): "Cortex-A76",
    (0x41, 0xD42): "Cortex-A78AE",
    (0x4E, 0x003): "Denver 2",
    (0x4E, 0x004): "Carmel",
    (0x50, 0x000): "X-Gene",
}
# The low bits of a Pi's get_throttled say "now"; the same bits from 16 up say "since boot".
THROTTLE_CAUSES = ["undervoltage", "frequency capped", "throttled", "soft temperature limit"]


def cpu_name(root: Path = Path("/")) -> str:
    text = read_name(root / "proc/cpuinfo")
    numbers = re.findall(r"(?s)CPU implementer\s*: (\w+).*?CPU part\s*: (\w+)", text)
    names = {ARM_CORES.get((int(maker, 16), int(part, 16)), "") for maker, part in numbers}
    model = re.search(r"model name\s*: (.+)", text)
    return " and ".join(sorted(names - {""})) or (model[1] if model else platform.machine())


def usable_cores() -> int:
    """Power modes and containers take cores away."""
    return len(psutil.Process().cpu_affinity())


def describe(root: Path = Path("/")) -> dict[str, Any]:
    board = read_name(root / "proc/device-tree/model").strip("\0")
    frequency = root / "sys/devices/system/cpu/cpu0/cpufreq"
    kilohertz = read_name(frequency / "scaling_max_freq")
    return {
        "board": board or read_name(root / "sys/class/dmi/id/product_name") or None,
        "profile": detect_board(root).name,
        "cpu": cpu_name(root),
        "cores": usable_cores(),
        "max_mhz": int(kilohertz) // 1000 if kilohertz.isdigit() else None,
        "governor": read_name(frequency / "scaling_governor") or None,
        "memory_bytes": psutil.virtual_memory().total,
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        # A 32-bit Raspberry Pi OS may run on a 64-bit kernel.
        "python": f"{platform.python_version()} ({8 * struct.calcsize('P')}-bit)",
    }


def celsius(root: Path = Path("/")) -> float | None:
    """The CPU's temperature. Other zones may be hotter: a Jetson's PMIC always reads 100."""
    files = [
        zone / "temp"
        for zone in root.glob("sys/class/thermal/thermal_zone*")
        if re.match(r"cpu|x86_pkg|soc[-_]thermal", read_name(zone / "type").lower())
    ]
    for chip in ("apm_xgene", "k10temp"):
        files += [device / "temp1_input" for device in hwmon_devices(root, chip)]
    readings = []
    for path in files:
        with contextlib.suppress(OSError, ValueError):  # a zone that is powered down
            readings.append(read_int(path) / 1000)
    return max(readings, default=None)


def _pi_throttle_bits(root: Path) -> int | None:
    text = read_name(root / "sys/devices/platform/soc/soc:firmware/get_throttled")
    try:
        return int(text or vcgencmd("get_throttled").partition("=")[2], 16)
    except (OSError, ValueError):
        return None


def throttling(root: Path = Path("/")) -> list[str] | None:
    """What holds the CPU back, or None where the machine does not say."""
    bits = _pi_throttle_bits(root)
    if bits is not None:
        return [
            cause if bits >> number & 1 else f"{cause} since boot"
            for number, cause in enumerate(THROTTLE_CAUSES)
            if bits >> number & 0x10001
        ]
    states = [
        read_name(device / "cur_state")
        for device in root.glob("sys/class/thermal/cooling_device*")
        if re.search(r"cpufreq|cpu-balanced|processor", read_name(device / "type").lower())
    ]
    if not states:
        return None
    return ["slowed to cool down"] if set(states) - {"0", ""} else []
