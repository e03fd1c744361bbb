"""Runs the whole benchmark and gathers its results."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import Any

import msgspec
import numpy as np
import psutil
from tqdm import tqdm

from edge_ht import __version__
from edge_ht.bench import machine, passes
from edge_ht.bench.workload import Workload
from edge_ht.energy import EnergyConfig, EnergyMeter, EnergyReport
from edge_ht.models import create, simd, use_simd

REPEATS = 3
LATENCY_ROWS = 5000
RIVER_CELLS = 1_000_000  # River needs its rows as dicts, which take about 100 bytes a cell
# Time is handed out in equal slots. A model takes one for each repeat, one to find how many rows
# fit a slot, and one for its latency.
MODEL_SLOTS = REPEATS + 2
IDLE_SLOTS = 2
KERNEL_SLOTS = 1.5
LONGEST_SLOT_SHARE = 0.05  # of the whole time, so that a run of one model is short

Maker = Callable[[], passes.Learner]


def river_models(workload: Workload) -> tuple[dict[str, Maker], int]:
    """River's tree and forest, and the most rows that they get."""
    from river import forest, tree

    examples = list(workload.examples(0, RIVER_CELLS // len(workload.table.names)))
    table = workload.table
    nominal = [*workload.nominal, *(table.names[column] for column in table.words)] or None
    models: dict[str, Callable[[], Any]] = {
        "River HoeffdingTree": partial(tree.HoeffdingTreeClassifier, nominal_attributes=nominal),
        "River ARF": partial(
            forest.ARFClassifier, n_models=100, seed=1, nominal_attributes=nominal
        ),
    }
    return {n: partial(passes.River, examples, make) for n, make in models.items()}, len(examples)


def thread_counts() -> list[int]:
    cores = machine.usable_cores()
    return sorted({cores, *(2**power for power in range(cores.bit_length()))})


class Suite:
    def __init__(
        self,
        workload: Workload,
        kinds: Sequence[str],
        energy: EnergyConfig,
        seconds: float,
        *,
        river: bool,
    ) -> None:
        self._workload = workload
        self._energy = energy
        self._models = {kind: create(kind) for kind in kinds}
        self._forests = [kind for kind in kinds if "n_threads" in self._models[kind].get_params()]
        self._river, self._river_rows = river_models(workload) if river else ({}, 0)
        slots = IDLE_SLOTS + (len(kinds) + len(self._river)) * MODEL_SLOTS
        slots += len(self._forests) * len(thread_counts()[1:])
        total = slots + len(kinds) * KERNEL_SLOTS * (simd() != "scalar")
        self._slot = seconds * min(1 / total, LONGEST_SLOT_SHARE)
        self._progress = tqdm(
            total=total, leave=False, disable=None, bar_format="{desc:24} {bar} {elapsed}"
        )
        self._temperatures: list[float] = []
        self._throttling: set[str] | None = None
        self._readings: list[EnergyReport] = []

    def run(self) -> dict[str, Any]:
        with self._progress:
            idle, other_load = self._measure_idle()
            models = [self._measure_ours(kind) for kind in self._models]
            for name, make in self._river.items():
                models.append(self._measure(name, make, self._river_rows))
        # If any run fell back to the estimate, the whole is described by that run.
        meter = min(self._readings, key=lambda reading: reading["measured"])
        temperatures = self._temperatures
        return {
            "version": __version__,
            "machine": machine.describe(),
            "simd": simd(),
            "stream": {
                "name": self._workload.name,
                "rows": self._workload.rows,
                "features": len(self._workload.table.names),
                "classes": len(self._workload.labels.names),
            },
            "energy": {
                "source": meter["source"],
                "covers": meter["covers"],
                "measured": meter["measured"],
                "problem": meter["problem"],
                "idle_watts": idle,
            },
            "other_load": other_load,
            "repeats": REPEATS,
            "celsius": {"start": temperatures[0], "peak": max(temperatures)}
            if temperatures
            else None,
            "throttling": None if self._throttling is None else sorted(self._throttling),
            "models": models,
        }

    def _check_health(self) -> None:
        if (celsius := machine.celsius()) is not None:
            self._temperatures.append(celsius)
        if (causes := machine.throttling()) is not None:
            self._throttling = {*(self._throttling or ()), *causes}

    def _measure_idle(self) -> tuple[float, float]:
        """The watts at rest, and the share of the CPU that other programs took meanwhile."""
        self._progress.set_description_str("idle power")
        with EnergyMeter(self._energy) as meter:
            busy = psutil.cpu_percent(interval=IDLE_SLOTS * self._slot) / 100
        self._check_health()
        self._progress.update(IDLE_SLOTS)
        idle = meter.report()
        if idle["measured"] and idle["watts"] > 0:
            self._energy = msgspec.structs.replace(
                self._energy, idle_watts=idle["watts"], full_watts=None
            )
        return idle["watts"], busy

    def _measure_ours(self, kind: str) -> dict[str, Any]:
        make = partial(passes.Ours, self._workload, kind)
        if kind in self._forests:
            make = partial(make, n_threads=1)
        result = self._measure(type(self._models[kind]).__name__, make, self._workload.rows)
        if simd() != "scalar":
            result["rows_per_s_by_kernel"] = self._compare_kernels(make)
        if kind in self._forests:
            result["rows_per_s_by_threads"] = {1: result["rows_per_s"]} | {
                count: self._rate(partial(make, n_threads=count), result["rows"])
                for count in thread_counts()[1:]
            }
        return result

    def _compare_kernels(self, make: Maker) -> dict[str, float]:
        """Both run the rows that the slower one can afford."""
        vector = simd()
        use_simd("scalar")
        try:
            rows = passes.one_pass(make(), self._workload.rows, self._slot / 2).rows
            scalar = self._rate(make, rows, slots=0.5)
        finally:
            use_simd(vector)
        self._progress.update(0.5)
        return {"scalar": scalar, vector: self._rate(make, rows, slots=0.5)}

    def _rate(self, make: Maker, rows: int, slots: float = 1) -> float:
        total = passes.repeat(make, rows, slots * self._slot)
        self._progress.update(slots)
        return total.rows / total.seconds

    def _measure(self, name: str, make: Maker, most_rows: int) -> dict[str, Any]:
        self._progress.set_description_str(name)
        learner = make()
        first = passes.one_pass(learner, most_rows, self._slot)
        nbytes = learner.nbytes
        # The model has learned these rows already, but its work on each is that on a new one.
        examples = list(self._workload.examples(max(first.rows - LATENCY_ROWS, 0), first.rows))
        nanoseconds = passes.latencies(learner, examples, self._slot)
        self._progress.update(2)
        rates, joules, above_idle = [], [], []
        for _ in range(REPEATS):
            with EnergyMeter(self._energy) as meter:
                rates.append(self._rate(make, first.rows))
            reading = meter.report()
            self._readings.append(reading)
            # Power times the model's own time, which leaves out the harness between passes.
            seconds = 1e6 / rates[-1]
            joules.append(reading["watts"] * seconds)
            if reading["joules_above_idle"] is not None:
                above_idle.append(reading["joules_above_idle"] / reading["seconds"] * seconds)
            self._check_health()
        middle, slowest = np.percentile(nanoseconds, [50, 99]) / 1000
        return {
            "name": name,
            "rows": first.rows,
            "accuracy": first.right / first.rows,
            "model_bytes": nbytes,
            "rows_per_s": median(rates),
            "rows_per_s_runs": rates,
            "latency_us": {"median": float(middle), "p99": float(slowest)},
            "joules_per_million_rows": median(joules),
            "joules_per_million_rows_runs": joules,
            "joules_per_million_rows_above_idle": median(above_idle) if above_idle else None,
            "rows_per_s_by_kernel": None,
            "rows_per_s_by_threads": None,
        }
