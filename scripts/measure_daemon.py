#!/usr/bin/env python3
"""Long measurements of the daemon: a soak, bytes written per day, and a fleet of 10,000 keys."""

import argparse
import itertools
import json
import random
import tempfile
import time
from pathlib import Path

import psutil
from daemon_rig import ONE_TOPIC, Broker, Offline, Process, Wire, cpu_seconds, sensor_rows

from edge_ht import models
from edge_ht.daemon.access import reading
from edge_ht.daemon.config import load_config
from edge_ht.daemon.deliveries import fingerprint
from edge_ht.daemon.learner import Learner

MIB = 1 << 20


def disk_mib(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.iterdir()) / MIB


def soak(folder: Path, rows: int) -> None:
    """QoS 1, one row in ten labelled, a tenth of the rows sent singly; ten broker restarts."""
    lap_rows = 50_000
    laps = max(rows // lap_rows // 10, 1)
    print("| Rows | Resident (MiB) | Descriptors | State directory (MiB) |\n|---|---|---|---|")
    with Broker(folder) as broker:
        site = Process(folder, ONE_TOPIC, broker).start()
        process = psutil.Process(site.process.pid)
        try:
            for life in range(10):
                site.wait_for_log("connected to", life + 1)
                wire = Wire(broker.port, site.predictions)
                for lap in range(laps):
                    batch = sensor_rows(lap_rows, seed=life * laps + lap)
                    arrays = [batch[i : i + 100] for i in range(lap_rows // 10, lap_rows, 100)]
                    documents = batch[: lap_rows // 10] + arrays
                    wire.send([wire.packet("in", document, 1) for document in documents], lap_rows)
                status = site.status()
                assert status["rows_learned"] * 10 == status["rows"] == (life + 1) * laps * lap_rows
                print(
                    f"| {status['rows']:,} | {process.memory_info().rss / MIB:.1f} "
                    f"| {process.num_fds()} | {disk_mib(site.state):.1f} |",
                    flush=True,
                )
                broker.stop()
                broker.start()
            peak = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            print(f"\nPeak resident memory: {int(peak) / 1024:.1f} MiB")
            site.stop()
            print(f"State directory after a stop: {disk_mib(site.state):.1f} MiB")
        finally:
            site.kill()


def wear(folder: Path) -> None:
    """A day of one QoS 1 row every ten seconds, on the real store with a simulated clock."""
    late = '[[source]]\ntopic = "in"\n[label]\ntopic = "label"\nid_field = "id"'
    uses = [
        ("Idle", ONE_TOPIC, None),
        ("Only predicting", ONE_TOPIC, 0),
        ("Predicting, with rows that wait for labels", late, 0),
        ("Predicting, with `[history]`", ONE_TOPIC + "[history]", 0),
        ("100 labelled rows a day", ONE_TOPIC, 87),
        ("Every row labelled", ONE_TOPIC, 1),
    ]
    print("| Use | MB written a day |\n|---|---|")
    for number, (title, text, labelled_one_in) in enumerate(uses):
        site = Offline(folder, text, f"use{number}").start()
        before = psutil.Process().io_counters().write_bytes
        for index, row in enumerate(sensor_rows(8640, labelled_one_in or 0)):
            if labelled_one_in is not None:
                site.engine.deliveries.add(fingerprint(index + 1, "in", json.dumps(row).encode()))
                if "y" in row:
                    site.engine.deliveries.mark_taught()
                site.send("in", {**row, "id": index})
            site.wait(10)
        written = psutil.Process().io_counters().write_bytes - before
        site.kill()
        print(f"| {title} | {written / 1e6:.1f} |", flush=True)


def fleet(folder: Path, keys: int, messages: int) -> None:
    """Each key is taught 20 rows; then the k-th busiest sends a share 1/k of the timed traffic."""
    chance = random.Random(1)
    shares = list(itertools.accumulate(1 / rank for rank in range(1, keys + 1)))
    print("| Keys | Messages/s | Messages per CPU second | Resident (MiB) |\n|---|---|---|---|")
    for count in (1, keys):
        ranks = chance.choices(range(count), cum_weights=shares[:count], k=messages)
        first = [(key, sensor_rows(20, 1, seed=key)) for key in range(count)]
        traffic = list(zip(ranks, sensor_rows(messages), strict=True))
        with Broker(folder) as broker:
            text = ONE_TOPIC.replace('"in"', '"in/{key}"') + f"[fleet]\nmax_bytes = {64 * MIB}"
            site = Process(folder, text, broker, f"fleet{count}").start()
            try:
                wire = Wire(broker.port, f"{site.predictions}/+")
                wire.send([wire.packet(f"in/{key}", rows) for key, rows in first], 20 * count)
                packets = [wire.packet(f"in/{key}", row) for key, row in traffic]
                start, used = time.monotonic(), cpu_seconds(site.process.pid)
                wire.send(packets, messages)
                seconds, used = time.monotonic() - start, cpu_seconds(site.process.pid) - used
                status = site.status()
                site.stop()
            finally:
                site.kill()
        resident = status["resident_bytes"] / MIB
        print(
            f"| {count:,} | {messages / seconds:,.0f} | {messages / used:,.0f} | {resident:.0f} |"
        )

    lessons = dict(first)
    for key, row in traffic:
        lessons[key] += [row] * ("y" in row)
    config, equal, total = load_config(site.path), 0, 0
    with reading(config) as store:
        for key, rows in lessons.items():
            alone = models.create(models.DEFAULT_TYPE)
            stored = Learner(store, str(key), alone, config.limits)
            stored.restore()
            for row in rows:
                alone.learn_one({name: row[name] for name in row if name != "y"}, row["y"])
            equal += stored.model is not alone and stored.model.to_bytes() == alone.to_bytes()
            total += alone.nbytes
    print(
        f"\n{equal:,} of {keys:,} models equal those of their rows alone. Together they need "
        f"{total / MIB:.0f} MiB; {status['model_bytes'] / MIB:.0f} MiB were in memory, and the "
        f"state directory holds {disk_mib(site.state):.0f} MiB."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["soak", "wear", "fleet"])
    parser.add_argument("--rows", type=int, default=5_000_000, help="for the soak")
    parser.add_argument("--keys", type=int, default=10_000)
    parser.add_argument("--messages", type=int, default=200_000, help="for the fleet")
    parser.add_argument("--folder", default="/var/tmp", help="on a real disk, not in memory")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        if arguments.what == "soak":
            soak(Path(folder), arguments.rows)
        elif arguments.what == "wear":
            wear(Path(folder))
        else:
            fleet(Path(folder), arguments.keys, arguments.messages)


if __name__ == "__main__":
    main()
