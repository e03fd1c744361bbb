"""Energy from CPU use: power is taken to rise in a straight line from idle to all cores busy."""

import os
import time

from edge_ht.energy.boards import Board

# For a machine with no published figures.
GUESSED_IDLE_WATTS_PER_CORE = 1.0
GUESSED_BUSY_WATTS_PER_CORE = 4.0  # above idle


def machine_busy_seconds() -> float:
    import psutil

    try:
        times = psutil.cpu_times()
    except OSError:  # a sandbox hides /proc/stat, which leaves this process's own time
        return 0.0
    states = ("user", "nice", "system", "irq", "softirq")
    return sum(float(getattr(times, state, 0)) for state in states)


class Estimate:
    def __init__(self, board: Board, idle_watts: float | None, full_watts: float | None) -> None:
        self._cores = os.cpu_count() or 1
        if board.idle_watts is not None and board.full_watts is not None:
            usual_idle, usual_span = board.idle_watts, board.full_watts - board.idle_watts
            basis = f"{board.name}: {board.watts_source}"
        else:
            usual_idle = GUESSED_IDLE_WATTS_PER_CORE * self._cores
            usual_span = GUESSED_BUSY_WATTS_PER_CORE * self._cores
            basis = "a guess"
        if idle_watts is not None:
            basis = "as configured" if full_watts else f"idle as configured; {basis}"
        self.idle_watts = usual_idle if idle_watts is None else idle_watts
        full_watts = full_watts or self.idle_watts + usual_span
        self._watts_per_core = (full_watts - self.idle_watts) / self._cores
        self.covers = (
            f"the whole machine, from CPU use at {self.idle_watts:g} W idle"
            f" and {full_watts:g} W busy ({basis})"
        )
        self._machine_start: float | None = None
        self._process_start = time.process_time()
        self._counted = 0.0

    def watch_machine(self) -> None:
        """From now on, counts the CPU time of other programs too."""
        self._machine_start = machine_busy_seconds() - (time.process_time() - self._process_start)

    def joules_above_idle(self, seconds: float) -> float:
        """The energy above idle since the last call, which was `seconds` ago."""
        total = time.process_time() - self._process_start
        if self._machine_start is not None:
            # The machine's time comes in ticks of 10 ms; this process's is an exact lower bound.
            total = max(total, machine_busy_seconds() - self._machine_start)
        busy = min(max(total - self._counted, 0.0), seconds * self._cores)
        self._counted += busy
        return busy * self._watts_per_core
