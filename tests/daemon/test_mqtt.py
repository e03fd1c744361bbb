"""The daemon as a process, on a real broker."""

import csv
import json
import lzma
import os
import random
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.broker import PATIENCE, Broker, wait_for
from support.daemon import ONE_TOPIC, step

from edge_ht.daemon.access import stored_model


@pytest.mark.parametrize(("protocol", "qos"), [("3.1.1", 0), ("5", 1)])
def test_it_answers_learns_reports_and_resumes(broker, daemon, protocol, qos):
    site = daemon(ONE_TOPIC + f"[output]\nqos = {qos}", mqtt=f'protocol = "{protocol}"').start()
    client = broker.client("edge_ht/#")
    for number, row in enumerate(step(300)):
        client.publish("in", {**row, "id": number})
    client.publish("in", [{"x": 0.9}, {"x": 0.1}])
    *singles, pair = client.wait(site.predictions, 301)
    assert singles[0].pop("unfamiliar") == 1 > singles[-1]["unfamiliar"]
    assert singles[0] == {"label": None, "confidence": None, "probabilities": {}, "id": 0}
    assert [answer["id"] for answer in singles] == list(range(300))
    assert [answer["label"] for answer in pair] == ["hi", "lo"]
    assert pair[0]["confidence"] == pair[0]["probabilities"]["hi"] > 0.5

    status = site.status()
    assert (status["running"], status["rows"], status["rows_learned"]) == (True, 302, 300)
    assert status["accuracy"] > 0.9 > max(status["majority_accuracy"], status["repeat_accuracy"])
    assert status["energy"]["joules"] > 0
    assert "300 rows" in site.command("status")
    site.stop()
    wait_for(lambda: client.payloads("edge_ht/t/status") == [b"online", b"offline"])
    assert client.wait("edge_ht/t/stats")[-1]["rows_learned"] == 300
    stopped = site.status()
    assert (stopped["running"], stopped["rows_learned"]) == (False, 300)
    assert stopped["energy"]["joules"] > 0

    client.publish("in", {"x": 0.9})  # the broker keeps it meanwhile
    site.start()
    assert client.wait(site.predictions, 302)[-1] == pair[0]
    site.kill()
    wait_for(lambda: client.payloads("edge_ht/t/status")[2:] == [b"online", b"offline"])


def test_odd_payloads_cost_only_themselves(broker, daemon):
    site = daemon('[[source]]\ntopic = "in"\n[label]\ntopic = "label"').start()
    client = broker.client()
    client.publish("label", "k")
    good = ['{"aenergy":{"total":134753.219}}', "23", '"21.5"', "ON", "unknown", '{"t":NaN}']
    bad = ['{"x":', "", "[" * 5000, b"\xff\xfe", " " * (1 << 21)]
    for payload in [*good, *bad * 3, '{"x":1e999}', '{"x":1}']:
        client.publish("in", payload)
    status = site.wait_until(rows_learned=8)
    values = [{"aenergy.total": 134753.219}, {"in": 23}, {"in": 21.5}, {"in": 1}, {"in": None}]
    values += [{"t": None}, {"x": None}, {"x": 1}]
    assert site.exported() == [{**row, "label": "k"} for row in values]
    assert status["rejected_by_reason"] == dict.fromkeys(
        ["invalid JSON", "empty payload", "nested too deeply", "not UTF-8", "payload too large"], 3
    )
    assert site.log.count("refused a message") == 5


def test_a_value_is_missing_once_it_is_too_old(broker, daemon):
    sources = '[[source]]\ntopic = "room"\nmax_age = 1.5\n[label]\nfield = "y"'
    site = daemon(sources).start()
    client = broker.client(site.predictions)
    client.publish("room", [{"temp": 21}, {"hum": 40, "y": "k"}])
    assert client.wait(site.predictions, 2)[1] == {
        "label": None,
        "confidence": None,
        "probabilities": {},
        "stale": True,
    }
    site.restart()
    client.publish("room", {"hum": 41, "y": "k"})
    assert client.wait(site.predictions, 3)[2]["label"] == "k"
    assert site.exported() == [{"temp": 21, "hum": 40, "y": "k"}, {"hum": 41, "y": "k"}]


def test_late_labels_cross_a_restart(broker, daemon):
    late = '[[source]]\ntopic = "in"\n[label]\ntopic = "label"\nid_field = "id"\n'
    site = daemon(late).start()
    client = broker.client()
    for number in (1, 2, 3):
        client.publish("in", {"id": number, "x": number})
    site.wait_until(rows=3)
    site.restart()
    for number in (3, 1, 1, 99):
        client.publish("label", {"id": number, "label": "yes"})
    site.wait_until(processed=7)
    site.reload(late + "wait = 0.01")
    site.wait_for_log("reloaded")
    status = site.status()
    assert status["labels"] == {"matched": 2, "duplicate": 1, "unknown": 1, "expired": 1}
    assert (status["rows_learned"], status["rows_scored"], status["accuracy"]) == (2, 2, 0)


def test_retained_messages_seed_values_and_teach_nothing_twice(broker, daemon):
    site = daemon(ONE_TOPIC + '[[source]]\ntopic = "co2"')
    client = broker.client()
    client.publish("co2", "600", retain=True)
    client.flush()
    site.start()
    client.publish("in", {"x": 1, "y": "a"}, retain=True)
    site.wait_until(rows_learned=1)
    for count in (1, 2, 3):
        site.restart()
        status = site.wait_until(rejected=count)
    assert status["rows"] == 1
    assert site.exported() == [{"co2": 600, "x": 1, "y": "a"}]


@pytest.mark.parametrize("protocol", ["3.1.1", "5"])
@pytest.mark.parametrize(
    "topics", [("#", "a/b"), ("a/+", "+/b"), ("a/b", "homeassistant/#", "edge_ht/t/#")]
)
def test_its_own_output_and_overlapping_filters_teach_nothing(broker, daemon, protocol, topics):
    sources = "".join(f'[[source]]\ntopic = "{topic}"\n' for topic in topics)
    more = '[label]\nfield = "y"\n[homeassistant]\n[output]\nstats_every = 0.05'
    site = daemon(sources + more, mqtt=f'protocol = "{protocol}"').start()
    client = broker.client("edge_ht/#")
    client.publish("edge_ht/neighbour/prediction", {"label": "x"})
    for count, row in enumerate(step(5), 1):
        client.publish("a/b", row)
        client.wait(site.predictions, count)
    client.wait("edge_ht/t/stats", 2)
    site.stop()
    status = site.status()
    assert (status["received"], status["rows_learned"]) == (5, 5)


def test_it_waits_for_the_broker_and_subscribes_again(broker, daemon):
    broker.stop()
    site = daemon().launch()
    site.wait_for_log("Connection refused")
    assert "Connection refused" in site.status()["problem"]
    for count in (1, 2):
        broker.start()
        site.wait_for_log("connected to", count)
        client = broker.client()
        client.publish("in", {"x": 1, "y": "a"})
        assert site.wait_until(rows_learned=count)["problem"] is None
        broker.stop()
    site.stop()


def test_a_burst_that_the_broker_holds_loses_no_prediction(broker, daemon):
    site = daemon().start()
    site.stop()
    count = 50_000 if os.environ.get("EDGE_HT_LONG") else 5_000
    client = broker.client(site.predictions)
    for number, row in enumerate(step(count)):
        client.publish("in", {"id": number, "x": row["x"]} if number % 10 else row | {"id": number})
    client.flush()
    site.start()
    assert [answer["id"] for answer in client.wait(site.predictions, count)] == list(range(count))


def test_a_reload_takes_a_good_file_and_survives_a_bad_one(broker, daemon):
    site = daemon(ONE_TOPIC + '[model]\ntype = "gaht"').start()
    client = broker.client("edge_ht/t/status")
    client.publish("in", step(10))
    site.wait_until(rows_learned=10)
    for count, bad in enumerate(["oops = 1", '[model]\ntype = "lmht"', "[model]\nx = 1"], 1):
        site.reload(ONE_TOPIC + bad)
        site.wait_for_log("stays in force", count)
    assert "unknown key `oops`" in site.log
    assert "edge-ht relearn" in site.log
    site.reload(ONE_TOPIC.replace('"in"', '"moved"'))
    wait_for(lambda: len(client.messages) == 2, "the new subscription")
    client.publish("in", step(100))
    client.publish("moved", step(5))
    assert site.wait_until(rows_learned=15)["rows_learned"] == 15
    assert client.payloads("edge_ht/t/status") == [b"online"] * 2
    assert stored_model(site.path).kind == "gaht"


def test_home_assistant_teaches_through_its_select(broker, daemon):
    text = '[[source]]\ntopic = "in"\n[label]\ntopic = "teach"\n[homeassistant]\nlabels = ["a"]'
    site = daemon(text).start()
    client = broker.client("homeassistant/#", "edge_ht/t/entity/#")
    (select,) = client.wait("homeassistant/select/edge_ht_t/teach/config")
    client.publish(select["command_topic"], "a")
    for _ in range(20):
        client.publish("in", "1")
    client.publish(select["command_topic"], "")
    wait_for(lambda: len(client.payloads(select["state_topic"])) == 3)
    assert client.payloads(select["state_topic"]) == [b"Not teaching", b"a", b"Not teaching"]
    assert client.payloads("edge_ht/t/entity/prediction")[1:] == [b"a"]
    assert site.status()["rows_learned"] == 20


@pytest.fixture
def guarded_broker(tmp_path):
    """Wants TLS, a client certificate and a password."""

    def run(*words):
        subprocess.run(words, cwd=tmp_path, check=True, capture_output=True)

    for name, address in (("server", "IP:127.0.0.1"), ("client", "DNS:client")):
        run(
            *("openssl", "req", "-x509", "-nodes", "-subj", f"/CN={name}"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
            *("-addext", f"subjectAltName={address}"),
            *("-keyout", f"{name}.key", "-out", f"{name}.crt"),
        )
    run("mosquitto_passwd", "-b", "-c", "users", "pi", "open sesame")
    files = {"cafile": "client.crt", "certfile": "server.crt", "keyfile": "server.key"}
    settings = [f"{key} {tmp_path / name}" for key, name in files.items()]
    settings += ["require_certificate true", f"password_file {tmp_path / 'users'}"]
    with Broker(tmp_path, *settings, anonymous=False) as broker:
        yield broker


def test_tls_is_verified_and_the_password_is_never_logged(tmp_path, guarded_broker, daemon):
    login = 'username = "pi"\ncert_file = "client.crt"\nkey_file = "client.key"\n'
    trust = 'ca_file = "server.crt"\n'
    (tmp_path / "wrong").write_text("let me in\n")
    (tmp_path / "mqtt-password").write_text("open sesame\n")
    for name, more, complaint in [
        ("untrusted", 'password_file = "mqtt-password"', "certificate verify failed"),
        ("mistaken", trust + 'password_file = "wrong"', "Not authorized"),
    ]:
        site = daemon(broker=guarded_broker, name=name, mqtt=login + more).launch()
        site.wait_for_log(complaint)
        assert "let me in" not in site.log

    site = daemon(broker=guarded_broker, mqtt=login + trust)
    site.start(env={"CREDENTIALS_DIRECTORY": str(tmp_path)})

    def prepare(paho):
        paho.username_pw_set("pi", "open sesame")
        paho.tls_set(*(tmp_path / name for name in ("server.crt", "client.crt", "client.key")))

    client = guarded_broker.client(site.predictions, prepare=prepare)
    for row in step(600):
        client.publish("in", row, qos=0)
    client.wait(site.predictions, 600)
    assert "sesame" not in site.log + json.dumps(site.status())


def test_with_no_broker_it_is_a_filter_and_needs_no_numpy(daemon):
    site = daemon('[[source]]\ntype = "stdin"\n[label]\nfield = "y"', broker=None)
    lines = [*map(json.dumps, step(3000)), "{broken", '{"x": 0.9, "id": "last"}']
    command = [sys.executable, "-X", "importtime", "-m", "edge_ht", "run", site.path]
    done = subprocess.run(
        command, input="\n".join(lines), text=True, capture_output=True, timeout=PATIENCE
    )
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, len(answers)) == (0, 3001)
    assert (answers[-1]["label"], answers[-1]["id"]) == ("hi", "last")
    assert "numpy" not in done.stderr
    assert "http.client" not in done.stderr or find_spec("socks")
    status = site.status()
    assert (status["rows_learned"], status["rejected"], status["dropped"]) == (3000, 1, 0)


def test_a_bad_file_and_a_second_daemon_are_refused(daemon):
    first = daemon().start()
    second = daemon('state_dir = "t.state"' + ONE_TOPIC, name="second").launch()
    assert second.process.wait(PATIENCE) == 1
    assert "already using" in second.log
    bad = daemon(ONE_TOPIC + '[model]\ntype = "oak"', name="bad").launch()
    assert bad.process.wait(PATIENCE) == os.EX_CONFIG
    assert "gaht" in bad.log
    assert first.status()["running"]


@pytest.mark.skipif("EDGE_HT_DATA" not in os.environ, reason="EDGE_HT_DATA is not set")
def test_occupancy_is_learned_from_five_bare_topics_and_a_held_label(broker, daemon):
    with lzma.open(Path(os.environ["EDGE_HT_DATA"], "occupancy.csv.xz"), "rt") as file:
        header, *rows = csv.reader(file)
    random.Random(1).shuffle(rows)
    topics, half = [f"room/{name}" for name in header[1:-1]], len(rows) // 2
    sources = "".join(f'[[source]]\ntopic = "{topic}"\n' for topic in reversed(topics))
    site = daemon(sources + '[label]\ntopic = "room/label"').start()
    client = broker.client(site.predictions)
    held = ""
    for number, (_, *values, label) in enumerate(rows):
        if held != (held := label if number < half else ""):
            client.publish("room/label", held, qos=0)
        for topic, value in zip(topics, values, strict=True):
            client.publish(topic, value, qos=0)
    answers = client.wait(site.predictions, len(rows))
    right = [answer["label"] == row[-1] for answer, row in zip(answers, rows, strict=True)][half:]
    print(f"right on the second half: {sum(right) / len(right):.2%}")
    assert site.status()["rows_learned"] == half
    assert sum(right) >= 0.95 * len(right)


def test_a_rise_in_error_is_published_as_drift(broker, daemon):
    site = daemon().start()
    client = broker.client("edge_ht/t/drift")
    client.publish("in", step(3000))
    assert site.wait_until(rows_learned=3000)["drifts"] == 0
    site.restart()
    chance = random.Random(1)
    client.publish("in", [{**row, "y": chance.choice(["hi", "lo"])} for row in step(100)])
    assert client.wait("edge_ht/t/drift")[0]["event"] == "drift"
    assert site.status()["drifts"] >= 1


def test_rows_that_share_no_field_with_the_model_are_pointed_out(broker, daemon):
    site = daemon(ONE_TOPIC + "[output]\nstats_every = 0.05").start()
    client = broker.client()
    client.publish("in", [{"Current": 1, "y": "a"}, {"current": 1}])
    site.wait_for_log("rows have the fields ['current'], but the model knows only ['Current']")
    client.publish("in", {"Current": 1})
    assert site.wait_until(rows=3)["problem"] is None


def test_an_answer_too_large_for_the_broker_costs_only_that_message(tmp_path, daemon):
    with Broker(tmp_path, "max_packet_size 5000") as broker:
        site = daemon(broker=broker).start()
        client = broker.client(site.predictions)
        client.publish("in", [{"x": 1}] * 300)
        site.wait_until(rejected=1)
        client.publish("in", {"x": 1, "id": 7})
        assert client.wait(site.predictions)[0]["id"] == 7
