#!/usr/bin/env python3
"""Long measurements of the daemon: a soak, bytes written per day, and a fleet of 10,000 keys.

Each rewrites its table in docs/operating.md or docs/fleets.md.
"""

import argparse
import itertools
import json
import random
import tempfile
import time
from pathlib import Path

import psutil
from daemon_rig import (
    ONE_TOPIC,
    Broker,
    Offline,
    Process,
    Table,
    Wire,
    cpu_seconds,
    prepare,
    report,
    sensor_rows,
    taught,
)

from edge_ht import models
from edge_ht.bench.report import figure
from edge_ht.daemon.access import reading
from edge_ht.daemon.config import load_config
from edge_ht.daemon.deliveries import fingerprint
from edge_ht.daemon.learner import Learner

MIB = 1 << 20


def disk_mib(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.iterdir()) / MIB


def soak(folder: Path, rows: int = 5_000_000) -> tuple[Table, str]:
    """QoS 1, one row in ten labelled, a tenth of the rows sent singly; ten broker restarts."""
    lap_rows = 50_000
    laps = max(rows // lap_rows // 10, 1)
    table = [["Rows", "Resident (MiB)", "Descriptors", "State directory (MiB)"]]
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
                resident, disk = process.memory_info().rss / MIB, disk_mib(site.state)
                if life % 2:
                    table.append(
                        [
                            f"{status['rows']:,}",
                            f"{resident:.1f}",
                            f"{process.num_fds()}",
                            f"{disk:.1f}",
                        ]
                    )
                broker.stop()
                broker.start()
            peak = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            site.stop()
        finally:
            site.kill()
    return table, (
        f"Resident memory peaked at {int(peak) / 1024:.1f} MiB. After a stop, which writes the "
        f"spare, the directory held {disk_mib(site.state):.1f} MiB."
    )


def wear(folder: Path) -> tuple[Table, str]:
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
    table = [["Use", "MB written a day"]]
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
        table.append([title, f"{written / 1e6:.1f}"])
    return table, ""


def fleet(folder: Path, keys: int = 10_000, messages: int = 200_000) -> tuple[Table, str]:
    """Each key is taught 20 rows; then the k-th busiest sends a share 1/k^skew of the traffic."""
    table = [["Keys", "Messages/s", "CPU per message (µs)", "Resident (MiB)", "Store (MiB)"]]
    remark = ""
    for title, count, skew in [
        ("1", 1, 1),
        (f"{keys:,}, skewed", keys, 1),
        (f"{keys:,}, even", keys, 0),
    ]:
        shares = list(itertools.accumulate(rank**-skew for rank in range(1, count + 1)))
        senders = random.Random(1).choices(range(count), cum_weights=shares, k=messages)
        lessons = {key: sensor_rows(20, 1, seed=key) for key in range(count)}
        traffic = list(zip(senders, sensor_rows(messages), strict=True))
        with Broker(folder) as broker:
            text = ONE_TOPIC.replace('"in"', '"in/{key}"') + f"[fleet]\nmax_bytes = {64 * MIB}"
            site = Process(folder, text, broker, f"fleet{len(table)}").start()
            try:
                wire = Wire(broker.port, f"{site.predictions}/+")
                wire.send([wire.packet(f"in/{key}", lessons[key]) for key in lessons], 20 * count)
                packets = [wire.packet(f"in/{key}", row) for key, row in traffic]
                start, used = time.monotonic(), cpu_seconds(site.process.pid)
                wire.send(packets, messages)
                seconds, used = time.monotonic() - start, cpu_seconds(site.process.pid) - used
                status = site.status()
                site.stop()
            finally:
                site.kill()
        store_mib = (site.state / "state.db").stat().st_size / MIB
        figures = messages / seconds, 1e6 * used / messages, status["resident_bytes"] / MIB
        table.append([title, *map(figure, (*figures, store_mib))])
        for key, row in traffic:
            lessons[key] += [row] * ("y" in row)
        total = check_models(site, lessons)
        if count > 1 and skew:
            remark = (
                "Every model equalled, byte for byte, the one that its rows alone give. The skewed "
                f"fleet's models need {total / MIB:.0f} MiB together, and "
                f"{status['model_bytes'] / MIB:.0f} MiB of them were in memory."
            )
    return table, remark


def check_models(site: Process, lessons: dict[int, list[dict]]) -> int:
    """Stops unless each key's model is that of its own rows. Returns their bytes in memory."""
    config, total = load_config(site.path), 0
    with reading(config) as store:
        for key, rows in lessons.items():
            stored = Learner(store, str(key), models.create(models.DEFAULT_TYPE), config.limits)
            stored.restore()
            assert stored.model.to_bytes() == taught(rows), f"the model of key {key} differs"
            total += stored.model.nbytes
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["soak", "wear", "fleet"])
    parser.add_argument("--folder", default="/var/tmp", help="on a real disk, not in memory")
    parser.add_argument("--print", action="store_true", help="leave the manual as it is")
    arguments = parser.parse_args()
    prepare()
    measure, page = {
        "soak": (soak, "operating.md"),
        "wear": (wear, "operating.md"),
        "fleet": (fleet, "fleets.md"),
    }[arguments.what]
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        report(page, arguments.what, *measure(Path(folder)), write=not arguments.print)


if __name__ == "__main__":
    main()
