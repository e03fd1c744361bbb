"""A simulated pump, a real broker and the real daemon, with a live line of the daemon's stats."""

import argparse
import contextlib
import json
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from support.broker import PATIENCE, Broker, Client, wait_for

import edge_ht

CONFIG = """\
name = "demo"
state_dir = "state"

[mqtt]
port = {port}

[[source]]
type = "mqtt"
topic = "pump/sensors"

[label]
field = "state"

[output]
stats_every = 1
"""
# What each state does to flow, pressure, current and vibration, as factors.
EFFECTS = {
    "healthy": (1.0, 1.0, 1.0, 1.0),
    "cavitation": (0.85, 0.85, 0.95, 1.5),
    "blocked": (0.7, 1.2, 0.9, 1.1),
    "worn bearing": (1.0, 1.0, 1.12, 1.7),
}
LATE_FAULT = "worn bearing"
FIRST_RATE = 10  # rows per second; it then doubles each second, until the machine is the limit
MOST_ROWS_A_MESSAGE = 200
MOST_UNANSWERED = 8


def pump_reading(chance: random.Random, states: list[str]) -> dict[str, Any]:
    """The pump's speed moves every sensor, so no one threshold tells its state."""
    state = chance.choice(states)
    speed = chance.uniform(0.6, 1.0)
    flow, pressure, current, vibration = (
        effect * chance.gauss(1, 0.05) for effect in EFFECTS[state]
    )
    return {
        "rpm": round(2900 * speed),
        "flow": round(40 * speed * flow, 1),
        "pressure": round(4 * speed**2 * pressure, 2),
        "current": round((2 + 5 * speed**3) * current, 2),
        "vibration": round(2.5 * speed * vibration, 2),
        "state": state,
    }


class Display:
    """One line that is rewritten on a terminal, and a line a second elsewhere."""

    def __init__(self) -> None:
        self._clear, self._end = ("\r\033[K", "") if sys.stdout.isatty() else ("", "\n")
        self.stats: dict[str, Any] = {}

    def say(self, text: str, end: str = "\n") -> None:
        print(self._clear + text, end=end, flush=True)

    def show(self, stats: dict[str, Any]) -> None:
        self.stats = stats
        if stats["accuracy"] is not None:
            energy = stats["energy"]
            self.say(
                f"{stats['rows_learned']:>9,} rows  accuracy {stats['accuracy']:6.1%}"
                f"  {stats['rows_per_s']:>7,.0f} rows/s  {energy['joules']:6.1f} J"
                f" ({energy['source']})  kernel {edge_ht.simd()}",
                self._end,
            )


@contextlib.contextmanager
def running_daemon(config: Path, client: Client) -> Iterator[None]:
    """Stops the daemon on leaving, and shows its log if anything went wrong."""
    log = config.with_suffix(".log")
    with log.open("w") as errors:
        daemon = subprocess.Popen([sys.executable, "-m", "edge_ht", "run", config], stderr=errors)
    try:
        wait_for(lambda: client.messages or daemon.poll() is not None, "the daemon")
        if daemon.poll() is not None:
            raise ChildProcessError("the daemon did not start")
        yield
    except Exception:
        print(log.read_text(), file=sys.stderr)
        raise
    finally:
        daemon.terminate()
        try:
            daemon.wait(PATIENCE)
        finally:
            daemon.kill()


def stream(client: Client, display: Display, seconds: float) -> int:
    """Send readings ever faster, but never far ahead of the answers. Return how many."""
    room = threading.Semaphore(MOST_UNANSWERED)
    client.paho.message_callback_add("+/+/prediction", lambda *_: room.release())
    chance = random.Random(1)
    states = [state for state in EFFECTS if state != LATE_FAULT]
    sent, start = 0, time.monotonic()
    while (elapsed := time.monotonic() - start) < seconds:
        if elapsed > seconds / 3 and LATE_FAULT not in states:
            states.append(LATE_FAULT)
            display.say(f"          A fault it has never seen begins: {LATE_FAULT}.")
        due = int(FIRST_RATE * 2 ** min(elapsed, 40)) - sent
        if due < min(sent / 50 + 1, MOST_ROWS_A_MESSAGE):
            time.sleep(0.01)
            continue
        if not room.acquire(timeout=PATIENCE):
            raise TimeoutError("the daemon stopped answering")
        rows = [pump_reading(chance, states) for _ in range(min(due, MOST_ROWS_A_MESSAGE))]
        client.publish("pump/sensors", msgspec.json.encode(rows))
        sent += len(rows)
    return sent


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="how long to run (default: 20)")
    seconds = max(parser.parse_args().seconds, 1)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))

    display = Display()
    with tempfile.TemporaryDirectory(prefix="edge-ht-demo-") as folder, Broker(folder) as broker:
        config = Path(folder, "demo.toml")
        config.write_text(CONFIG.format(port=broker.port))
        client = broker.client("edge_ht/demo/#")
        client.paho.message_callback_add(
            "+/+/stats", lambda _client, _data, message: display.show(json.loads(message.payload))
        )
        display.say(
            f"A simulated pump sends readings, ever faster, to Mosquitto on port {broker.port}."
        )
        display.say("The daemon predicts the pump's state from each one, and then learns it.\n")
        with running_daemon(config, client):
            sent = stream(client, display, seconds)
            wait_for(lambda: display.stats.get("rows_learned") == sent, "the last rows")
            client.close()
    stats = display.stats
    energy = stats["energy"]
    print(
        f"\nIt learned {sent:,} rows in a model of {stats['model_bytes'] / 1024:,.0f} KiB. Recent"
        f" accuracy is {stats['accuracy']:.1%};\nalways naming the commonest state gives"
        f" {stats['majority_accuracy']:.1%}.\nEnergy: {energy['joules']:.1f} J,"
        f" {'measured' if energy['measured'] else 'estimated'}, for {energy['covers']}."
        "\nFor a real sensor, see docs/getting-started.md."
    )


if __name__ == "__main__":
    main()
