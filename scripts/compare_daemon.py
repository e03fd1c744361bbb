#!/usr/bin/env python3
"""The daemon's CPU time and memory, beside a minimal paho + json + River script.

Rewrites the table in docs/operating.md.

Both hear the same QoS 0 messages from one Mosquitto, with one row in ten labelled, and publish a
label, a confidence and probabilities for every row. CPU time is the whole process's, after a
warm-up, and the median of rounds that alternate between the contestants.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version

import psutil
from daemon_rig import ONE_TOPIC, Broker, Process, Wire, cpu_seconds, prepare, report, sensor_rows

from edge_ht.models import DEFAULT_TYPE

RIVER_SCRIPT = """
import json, sys
import paho.mqtt.client as mqtt
from river.tree import HoeffdingTreeClassifier

model = HoeffdingTreeClassifier()

def answer(row):
    label = row.pop("y", None)
    odds = model.predict_proba_one(row)
    best = max(odds, key=odds.get) if odds else None
    if label is not None:
        model.learn_one(row, label)
    return {"label": best, "confidence": odds.get(best), "probabilities": odds}

def on_message(client, _, message):
    rows = json.loads(message.payload)
    reply = [answer(row) for row in rows] if isinstance(rows, list) else answer(rows)
    client.publish("edge_ht/river/prediction", json.dumps(reply))

client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.on_message = on_message
client.on_subscribe = lambda *_: print("subscribed", flush=True)
client.connect("127.0.0.1", int(sys.argv[1]))
client.subscribe("in/river")
client.loop_forever()
"""

# Title, rows a message, rows a round, messages a second (None: as fast as they are taken).
LOADS = [
    ("CPU per message, in a burst (µs)", 1, 20_000, None),
    ("CPU per message, 1,000 a second (µs)", 1, 2_000, 1000),
    ("CPU per row, 100 rows a message (µs)", 100, 100_000, None),
]


def measure(broker: Broker, pids: dict[str, int], rounds: int, idle: float) -> dict[str, dict]:
    wire = Wire(broker.port, "edge_ht/+/prediction")
    results = {}
    for title, batch, count, pace in LOADS:
        samples = {name: [] for name in pids}
        for lap in range(rounds + 1):
            rows = sensor_rows(count, seed=lap)
            documents = (
                rows if batch == 1 else [rows[i : i + batch] for i in range(0, count, batch)]
            )
            for name, pid in pids.items():
                packets = [wire.packet(f"in/{name}", document) for document in documents]
                before = cpu_seconds(pid)
                wire.send(packets, count, pace)
                samples[name].append(1e6 * (cpu_seconds(pid) - before) / count)
        results[title] = {name: statistics.median(taken[1:]) for name, taken in samples.items()}
    results["Resident memory (MiB)"] = {
        name: psutil.Process(pid).memory_info().rss / 2**20 for name, pid in pids.items()
    }
    time.sleep(min(idle, 11))  # the last lessons are committed within ten seconds
    before = {name: cpu_seconds(pid) for name, pid in pids.items()}
    time.sleep(idle)
    results["Idle (% of a core)"] = {
        name: 100 * (cpu_seconds(pid) - before[name]) / idle for name, pid in pids.items()
    }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[DEFAULT_TYPE, "lmht"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--idle", type=float, default=30, help="seconds")
    parser.add_argument("--print", action="store_true", help="leave the manual as it is")
    arguments = parser.parse_args()
    prepare()
    with tempfile.TemporaryDirectory() as folder, Broker(folder) as broker:
        command = [sys.executable, "-c", RIVER_SCRIPT, str(broker.port)]
        processes = {"river": subprocess.Popen(command, stdout=subprocess.PIPE)}
        try:
            processes["river"].stdout.readline()
            for kind in dict.fromkeys(arguments.models):
                text = ONE_TOPIC.replace('"in"', f'"in/{kind}"') + f'[model]\ntype = "{kind}"'
                processes[kind] = Process(folder, text, broker, kind).start().process
            pids = {name: process.pid for name, process in processes.items()}
            results = measure(broker, pids, arguments.rounds, arguments.idle)
        finally:
            for process in processes.values():
                process.kill()
                process.wait()
    table = [["", "paho + json + River", *(f"`{kind}`" for kind in list(pids)[1:])]]
    for title, figures in results.items():
        peer = figures.pop("river")
        cells = [
            f"{figure:.3g}" + (f" ({peer / figure:.2f}x)" if title.startswith("CPU") else "")
            for figure in figures.values()
        ]
        table.append([title, f"{peer:.3g}", *cells])
    remark = f"The script uses River {version('river')} and paho {version('paho-mqtt')}."
    report("operating.md", "cost", table, remark, not arguments.print)


if __name__ == "__main__":
    main()
