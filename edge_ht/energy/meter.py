"""Keeps the account of energy, from a sensor while it answers and from the estimate otherwise."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from edge_ht.energy import sensors
from edge_ht.energy.boards import detect_board
from edge_ht.energy.estimate import Estimate

if TYPE_CHECKING:
    from edge_ht.energy.config import EnergyConfig

# Readings start close together, for short runs, and thin out to the sensor's own interval.
SHORTEST_INTERVAL = 0.05
INTERVAL_SHARE_OF_RUN = 0.05
ABSENT_METER_INTERVAL = 30.0
# Until then the estimate counts this process alone, so a short command never loads psutil.
WATCH_MACHINE_AFTER = 1.0
# An occasional failed reading does not turn a long measurement into an estimate.
MEASURED_SHARE = 0.99


class EnergyReport(TypedDict):
    joules: float
    joules_above_idle: float | None  # None for a sensor whose idle power is not configured
    watts: float  # the mean of the run
    recent_watts: float  # between the last two readings
    seconds: float
    estimated_seconds: float
    source: str
    covers: str
    measured: bool
    problem: str | None  # why the sensor gave no reading the last time


class EnergyMeter:
    """Counts the machine's energy between `start` and `stop`, or in a `with` block.

    A sensor is read on a thread of its own, so `report` never waits for hardware. `root` is where
    /sys and /proc are found, and `clock` gives seconds that never step.
    """

    def __init__(
        self,
        config: "EnergyConfig | None" = None,
        *,
        root: Path = Path("/"),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._config = config
        self._wanted = config.meter if config else "auto"
        self._idle_watts = config.idle_watts if config else None
        self._root = root
        self._clock = clock
        self.board = detect_board(root)
        self._sampling = threading.Lock()
        self._stopped = threading.Event()
        self._stopped.set()
        self._thread: threading.Thread | None = None
        self._reset()

    def _reset(self) -> None:
        full_watts = self._config.full_watts if self._config else None
        self._estimate = Estimate(self.board, self._idle_watts, full_watts)
        self._sensor: sensors.Sensor | None = None
        self._problem: str | None = None
        self._sampled_at: float | None = None
        self._joules = self._above_idle = self._measured_seconds = self._estimated_seconds = 0.0
        self._searching = self._wanted != "estimate"
        self._report = self._summarise(0.0)

    def __enter__(self) -> "EnergyMeter":
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> "EnergyMeter":
        """Starts counting from zero."""
        self.stop()
        self._reset()
        self._stopped.clear()
        self.sample()
        self._watcher = threading.Timer(WATCH_MACHINE_AFTER, self._estimate.watch_machine)
        self._watcher.daemon = True
        self._watcher.start()
        if self._sensor or self._problem:
            self._thread = threading.Thread(target=self._poll, name="energy", daemon=True)
            self._thread.start()
        return self

    def stop(self) -> None:
        if self._stopped.is_set():
            return
        self._stopped.set()
        self._watcher.cancel()
        if self._thread:
            self._thread.join()
            self._thread = None
        self.sample()

    def report(self) -> EnergyReport:
        """The totals as of the last reading."""
        if self._thread is None and not self._stopped.is_set():
            self.sample()  # the estimate alone needs no thread: it is exact whenever it is read
        return self._report.copy()

    @property
    def joules(self) -> float:
        return self.report()["joules"]

    def sample(self) -> None:
        """Takes a reading now, waiting for the hardware."""
        with self._sampling:
            now = self._clock()
            seconds = 0.0 if self._sampled_at is None else now - self._sampled_at
            self._sampled_at = now
            joules = self._read_sensor(seconds)
            above_idle = self._estimate.joules_above_idle(seconds)
            if joules is None:
                joules = self._estimate.idle_watts * seconds + above_idle
                self._estimated_seconds += seconds
            else:
                above_idle = joules - (self._idle_watts or 0.0) * seconds
                self._measured_seconds += seconds
            self._joules += joules
            self._above_idle += above_idle
            self._report = self._summarise(joules / seconds if seconds > 0 else 0.0)

    def _poll(self) -> None:
        while True:
            longest = self._sensor.interval if self._sensor else ABSENT_METER_INTERVAL
            wanted = max(INTERVAL_SHARE_OF_RUN * self._report["seconds"], SHORTEST_INTERVAL)
            if self._stopped.wait(min(wanted, longest)):
                return
            self.sample()

    def _find_sensor(self) -> sensors.Sensor | None:
        config, root = self._config, self._root
        if config and config.meter.startswith("ina"):
            return sensors.find_ina(
                root, config.meter, config.device, config.shunt_ohms, config.covers
            )
        found = [
            sensors.find_rapl(root),
            sensors.find_jetson(root, self.board),
            sensors.find_xgene(root),
            sensors.find_pmic(self.board),
        ]
        return next((s for s in found if s and self._wanted in ("auto", s.source)), None)

    def _read_sensor(self, seconds: float) -> float | None:
        self._problem = None
        try:
            if self._searching:
                self._sensor = self._find_sensor()
                # A meter that was asked for by name may appear later, when its driver loads.
                self._searching = self._sensor is None and self._wanted != "auto"
                if self._searching:
                    self._problem = f"no {self._wanted} meter was found"
            return self._sensor.joules(seconds) if self._sensor else None
        except (OSError, ValueError) as error:
            self._problem = str(error)
            return None

    def _summarise(self, recent_watts: float) -> EnergyReport:
        seconds = self._measured_seconds + self._estimated_seconds
        source, covers, measured = "estimate", self._estimate.covers, False
        above_idle: float | None = max(self._above_idle, 0.0)
        if self._sensor and (self._measured_seconds or not (seconds or self._problem)):
            measured = self._measured_seconds >= MEASURED_SHARE * seconds
            if measured:
                source, covers = self._sensor.source, self._sensor.covers
            else:
                source = f"{self._sensor.source}+estimate"
                covers = f"{self._sensor.covers}; for {self._estimated_seconds:.3g} s, {covers}"
            if self._idle_watts is None:
                above_idle = None  # a profile's idle power is the board's, not this sensor's
        return {
            "joules": self._joules,
            "joules_above_idle": above_idle,
            "watts": self._joules / seconds if seconds > 0 else 0.0,
            "recent_watts": recent_watts,
            "seconds": seconds,
            "estimated_seconds": self._estimated_seconds,
            "source": source,
            "covers": covers,
            "measured": measured,
            "problem": self._problem,
        }
