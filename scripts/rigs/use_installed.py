"""Uses an installed edge-ht as its owner would: eval, bench and the daemon.

use_installed.py ENVIRONMENT        from a folder outside the checkout
"""

import json
import subprocess
import sys
from pathlib import Path

from support.broker import Broker, wait_for

environment = Path(sys.argv[1])
program = environment / "bin/edge-ht"
rows = [{"x": 37 * i % 100 / 100, "y": "hi" if 37 * i % 100 >= 50 else "lo"} for i in range(2000)]


def report(*words):
    return json.loads(subprocess.check_output([program, *words, "--json"]))


code = "from edge_ht.energy import boards as b; print(b.PROFILES.resolve(), len(b.known_boards()))"
profiles, count = subprocess.check_output([environment / "bin/python", "-c", code]).split()
assert Path(profiles.decode()).is_relative_to(environment.resolve()), profiles
assert int(count) > 0

Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
assert report("eval", "rows.jsonl")["accuracy"] > 0.9
assert all(model["rows_per_s"] > 0 for model in report("bench", "--seconds", "1")["models"])

with Broker(Path.cwd()) as broker:
    Path("room.toml").write_text(
        f"""
        name = "room"
        state_dir = "state"
        mqtt = {{ host = "127.0.0.1", port = {broker.port} }}
        source = [{{ type = "mqtt", topic = "room/sensors" }}]
        label = {{ field = "y" }}
        """
    )
    client = broker.client("edge_ht/room/#")
    daemon = subprocess.Popen([program, "run", "room.toml"])
    try:
        wait_for(lambda: b"online" in client.payloads("edge_ht/room/status"), "the daemon")
        client.publish("room/sensors", rows)
        client.publish("room/sensors", {"x": 0.9})
        assert client.wait("edge_ht/room/prediction", 2)[-1]["label"] == "hi"
    finally:
        daemon.terminate()
        status = daemon.wait()
assert status == 0
assert report("status", "room.toml")["rows_learned"] == len(rows)
