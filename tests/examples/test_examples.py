"""The files of firmware_configs/examples, run as they are but for their ports and pace."""

import json
import math
import random
from pathlib import Path

import pytest
from support.broker import Broker, wait_for
from support.daemon import Process
from support.serial_board import SerialBoard

EXAMPLES = Path(__file__).parents[2] / "firmware_configs/examples"


@pytest.fixture
def example(tmp_path):
    daemon = Process(tmp_path, "")

    def prepare(name, changes):
        text = (EXAMPLES / f"{name}.toml").read_text()
        for old, new in changes.items():
            assert old in text
            text = text.replace(old, new)
        daemon.path.write_text(text)
        return daemon

    yield prepare
    daemon.kill()


def test_occupancy_is_taught_from_home_assistant(tmp_path, example):
    chance = random.Random(1)
    with Broker(tmp_path) as broker:
        client = broker.client("homeassistant/#", "edge_ht/office/#")
        daemon = example("occupancy", {"[mqtt]": f"[mqtt]\nport = {broker.port}"}).start()
        select = client.wait("homeassistant/select/edge_ht_office/teach/config")[-1]
        sensor = client.wait("homeassistant/sensor/edge_ht_office/prediction/config")[-1]

        def shows(entity, state):
            wait_for(lambda: client.payloads(entity["state_topic"])[-1:] == [state.encode()], state)

        def live(rows, is_occupied):
            door = {"contact": not is_occupied, "battery": 97, "linkquality": 87}
            client.publish("zigbee2mqtt/office_door", door)
            for _ in range(rows):
                means = {"temperature": 21, "illuminance": 400 * is_occupied}
                for name, mean in {**means, "co2": 450 + 300 * is_occupied}.items():
                    reading = f"{chance.gauss(mean, 5):.1f}"
                    client.publish(f"office-node/sensor/{name}/state", reading)

        shows(select, "Not teaching")
        for label in select["options"][1:]:
            client.publish(select["command_topic"], label)
            shows(select, label)
            live(40, label == "occupied")
        client.publish(select["command_topic"], "")
        shows(select, "Not teaching")
        for label in ("occupied", "empty"):
            live(3, label == "occupied")
            shows(sensor, label)
        daemon.stop()
    assert daemon.status()["rows_learned"] == 80
    assert len(client.payloads(sensor["state_topic"])) < 10
    daemon.command("export", "--rows", tmp_path / "rows.jsonl")
    features = json.loads((tmp_path / "rows.jsonl").read_text().splitlines()[-1]).keys()
    assert features >= {"co2", "co2.change_600s", "temperature", "light", "door.contact"}
    assert "door.battery" not in features


def test_the_pump_learns_from_bursts_on_a_serial_port(tmp_path, example):
    chance = random.Random(1)

    def line(state, /, **more):
        hiss = 0.3 if state == "cavitation" else 0.05
        burst = [round(1 + math.sin(i / 4) + chance.gauss(0, hiss), 3) for i in range(128)]
        reading = {"vibration": burst, "current": chance.gauss(3, 0.1), **more}
        return json.dumps(reading).encode() + b"\r\n"

    answers = tmp_path / "answers.jsonl"
    with SerialBoard(tmp_path / "usb") as board, answers.open("w") as output:
        daemon = example("pump", {"/dev/ttyUSB0": "usb"}).launch(stdout=output)
        wait_for(lambda: board.write(line("ok")) or answers.read_text())
        for state in ["ok"] * 15 + ["cavitation"] * 15 + ["ok"] * 15 + ["cavitation"] * 15:
            board.write(line(state, state=state))
        for number, state in enumerate(["ok"] * 12 + ["cavitation"] * 12):
            board.write(line(state, id=number))
        wait_for(lambda: '"id":23' in answers.read_text())
        daemon.stop()
    by_id = {a.get("id"): a for a in map(json.loads, answers.read_text().splitlines())}
    assert [by_id[number]["raw_label"] for number in (11, 23)] == ["ok", "cavitation"]
    assert daemon.status()["rows_learned"] == 60


def test_the_host_watches_itself(tmp_path, example):
    with Broker(tmp_path) as broker:
        client = broker.client("edge_ht/host/prediction")
        changes = {"[mqtt]": f"[mqtt]\nport = {broker.port}", "interval = 5": "interval = 0.05"}
        daemon = example("host", changes).start()
        client.publish("host/label", "testing")
        wait_for(lambda: client.wait("edge_ht/host/prediction")[-1]["label"] == "testing")
        daemon.stop()
    assert daemon.status()["rejected"] == 0
