"""A model trained on a log is the model that the same rows give over MQTT."""

import csv
import json
import random

import pytest
from support.broker import Broker
from support.daemon import Process

import edge_ht
from edge_ht.cli import main

CONFIG = '[[source]]\ntopic = "in"\n[label]\nfield = "state"\n'


def logged_rows(count):
    generator = random.Random(1)
    for i in range(count):
        hot = generator.random() < 0.5
        yield {
            "id": i,
            "time": f"2024-03-01T{i // 60:02}:{i % 60:02}:00",
            "temp": generator.choice([f"{generator.gauss(20 + 5 * hot, 1):.1f}*C"] * 9 + ["NaN"]),
            "door": generator.choice(["ON", "off", True]),
            "mode": generator.choice(["eco", "Eco", "boost", "BOOST", "off", "unknown"]),
            "co2": generator.gauss(600, 100),
            "state": generator.choice([int(hot), float(hot), str(int(hot)), ""]),
        }


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as running:
        yield running


@pytest.fixture
def daemon(tmp_path, broker):
    process = Process(tmp_path, CONFIG, broker)
    yield process
    process.kill()


def evaluated(log, *options):
    assert main(["eval", str(log), "--save", str(log.with_suffix(".eht")), *options]) == 0
    return edge_ht.load(log.with_suffix(".eht"))


def test_a_log_and_its_messages_give_one_model(tmp_path, broker, daemon):
    rows = list(logged_rows(1000))
    with (tmp_path / "log.csv").open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))

    daemon.start()
    client = broker.client(daemon.predictions)
    for row in rows:
        client.publish("in", row)
    client.wait(daemon.predictions, len(rows))
    daemon.stop()
    daemon.command("export", tmp_path / "live.eht")
    daemon.command("export", "--rows", tmp_path / "exported.csv")

    live = (tmp_path / "live.eht").read_bytes()
    assert evaluated(tmp_path / "log.csv").to_bytes() == live
    assert evaluated(tmp_path / "log.jsonl").to_bytes() == live
    assert evaluated(tmp_path / "log.csv", "--config", str(daemon.path)).to_bytes() == live
    assert evaluated(tmp_path / "exported.csv").to_bytes() == live


def test_an_imported_model_answers_from_the_first_message(tmp_path, broker, daemon):
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, logged_rows(1000))))
    model = evaluated(tmp_path / "log.jsonl")
    daemon.command("import", tmp_path / "log.eht")
    daemon.start()
    client = broker.client(daemon.predictions)
    client.publish("in", {"temp": "25.5 °C", "mode": "ECO"})
    (answer,) = client.wait(daemon.predictions)
    assert answer["label"] == "1"
    (eco,) = (word for word in model.words["mode"] if word.lower() == "eco")
    expected = model.predict_proba_one({"temp": 25.5, "mode": eco})
    assert answer["probabilities"] == pytest.approx(expected, abs=1e-3)
