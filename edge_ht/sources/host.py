"""This machine's own load, as psutil gives it."""

import time
from pathlib import Path

from edge_ht.payloads import Row
from edge_ht.sources.base import PolledConfig, Sensor, Source

_FIRST_SPAN_SECONDS = 0.2


class HostConfig(PolledConfig, tag="host", frozen=True, kw_only=True):
    def create(self, directory: Path) -> Source:
        return Host(self.interval)


class Host(Sensor):
    def __init__(self, interval: float) -> None:
        self.interval = interval
        self._previous: tuple[float, dict[str, int]] | None = None

    def read(self) -> Row:
        import psutil

        if self._previous is None:
            # Percentages and rates describe the span since the previous call.
            psutil.cpu_percent()
            self._previous = time.monotonic(), _totals()
            time.sleep(_FIRST_SPAN_SECONDS)
        then, earlier = self._previous
        now, totals = self._previous = time.monotonic(), _totals()
        row: Row = {
            "cpu_percent": psutil.cpu_percent(),
            "load": psutil.getloadavg()[0],
            "memory_percent": psutil.virtual_memory().percent,
            "disk_percent": psutil.disk_usage("/").percent,
        }
        for name, total in totals.items():
            rise = total - earlier.get(name, total)  # negative when a device was removed
            row[f"{name}_per_s"] = round(rise / (now - then), 1) if rise >= 0 else None
        chips = psutil.sensors_temperatures().values()
        if temperatures := [sensor.current for chip in chips for sensor in chip]:
            row["temperature"] = max(temperatures)
        return row


def _totals() -> dict[str, int]:
    import psutil

    totals = {"context_switches": psutil.cpu_stats().ctx_switches}
    if disks := psutil.disk_io_counters():
        totals |= {"disk_read_bytes": disks.read_bytes, "disk_write_bytes": disks.write_bytes}
    if network := psutil.net_io_counters():
        totals |= {"net_in_bytes": network.bytes_recv, "net_out_bytes": network.bytes_sent}
    return totals
