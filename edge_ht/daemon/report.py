"""The figures of the stats topic and of `edge-ht status`."""

import heapq
import time
from collections import deque
from typing import Any

import psutil

from edge_ht.daemon.config import Config
from edge_ht.daemon.records import KeyState, LastRun, Ledger
from edge_ht.daemon.store import Store
from edge_ht.energy import EnergyMeter
from edge_ht.errors import InputError

WORST_KEYS = 10
_LATENCY_SAMPLES = 256
_LABEL_OUTCOMES = ("matched", "duplicate", "unknown", "expired")


class Gauges:
    """Takes the figures that belong to one run."""

    def __init__(self, meter: EnergyMeter, rows: int) -> None:
        self.meter = meter
        self.latencies: deque[float] = deque(maxlen=_LATENCY_SAMPLES)
        """Seconds from reading a batch of messages to sending their answers."""
        self._process = psutil.Process()
        self._first = self._earlier = self._later = (time.monotonic(), rows)

    def mark(self, rows: int) -> None:
        """Rates cover the time since the mark before last."""
        self._earlier, self._later = self._later, (time.monotonic(), rows)

    def read(self, rows: int, whole_run: bool) -> LastRun:
        now = time.monotonic()
        since, rows_then = self._first if whole_run else self._earlier
        energy = self.meter.report()
        run_rows = rows - self._first[1]
        ordered = sorted(self.latencies)
        return {
            "uptime_s": now - self._first[0],
            "rows_per_s": (rows - rows_then) / (now - since),
            "latency_ms": {
                name: 1e3 * ordered[int(share * len(ordered))] if ordered else None
                for name, share in (("median", 0.5), ("p99", 0.99))
            },
            "energy": {
                **energy,
                "joules_per_row": energy["joules"] / run_rows if run_rows else None,
            },
            "resident_bytes": self._process.memory_info().rss,
        }


def lasting_figures(config: Config, ledger: Ledger, rows_learned: int) -> dict[str, Any]:
    counters = ledger.counters
    rejected = sum(counters.rejected.values())
    return {
        "name": config.name,
        "rows": counters.rows,
        "rows_learned": rows_learned,
        **ledger.score.report(),
        "rows_trimmed": counters.trimmed,
        "drifts": counters.drifts,
        "received": counters.processed + rejected + counters.dropped,
        "processed": counters.processed,
        "queued": 0,
        "rejected": rejected,
        "dropped": counters.dropped,
        "rejected_by_reason": dict(counters.rejected),
        "labels": {**dict.fromkeys(_LABEL_OUTCOMES, 0), **counters.labels},
        "notice": ledger.notice,
    }


def stopped_report(config: Config, store: Store) -> dict[str, Any]:
    last_run = store.meta("last run", LastRun)
    never_ran = Gauges(EnergyMeter(config.energy), 0).read(0, True) if not last_run else {}
    return {
        **lasting_figures(config, store.ledger, store.rows_learned()),
        **(last_run or never_ran),
        "running": False,
        "resident_bytes": None,
    }


def key_figures(config: Config, store: Store, key: str | None) -> dict[str, Any]:
    """One key's own figures, or else the keys that do worst."""
    if key is None:
        scored = (row for row in store.key_rows() if row[0] and row[2] is not None)
        worst = heapq.nsmallest(WORST_KEYS, scored, key=lambda row: (row[2], row[0]))
        listed = [{"key": row[0], "accuracy": row[2], "rows_scored": row[3]} for row in worst]
        return {"worst_keys": listed} if config.keyed else {}
    state = store.key_state(key, KeyState) if config.keyed else None
    if state is None and not (config.keyed and store.checkpoints(key)):
        raise InputError(f"{config.name} has no key {key!r}")
    return {
        "key": key,
        "rows_learned": store.rows_learned(key if config.model_per_key else None),
        **(state or KeyState()).score.report(),
    }
