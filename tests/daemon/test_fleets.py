"""A model for each key, labels that come days later, and replicas."""

import random
import re
import subprocess
from pathlib import Path

import pytest
from support.broker import Broker, wait_for
from support.daemon import ONE_TOPIC, step

from edge_ht import models
from edge_ht.daemon.access import stored_model
from edge_ht.daemon.config import DAY, HOUR
from edge_ht.payloads import Rejected

KEYED = 'key_field = "device"\n' + ONE_TOPIC
PUMPS = """
shared_model = true
time_field = "t"
[[source]]
topic = "pumps/{key}"
[history]
default_label = "ok"
default_after = 345600
"""
MONDAY = 1_767_571_200


def test_two_devices_learn_opposite_rules_and_odd_keys_stay_one_level(broker, daemon):
    site = daemon(KEYED).start()
    client = broker.client(f"{site.predictions}/+")
    for row in step(1000):
        client.publish("in", {**row, "device": "a/../#"})
        client.publish("in", {**row, "device": 17, "y": {"hi": "lo", "lo": "hi"}[row["y"]]})
    client.publish("in", [{"x": 1, "y": label, "device": "noisy"} for label in "abcabc"])
    assert len(client.wait(f"{site.predictions}/noisy")[0]) == 6
    assert len(client.wait(f"{site.predictions}/a%2F%2E%2E%2F%23", 1000)) == 1000
    for key in ("a/../#", "17"):
        assert site.status("--key", key)["accuracy"] > 0.95
    assert site.status()["worst_keys"][0]["key"] == "noisy"
    assert {path.name for path in site.state.iterdir() if path.is_dir()} == set()


def test_values_and_labels_with_no_key_feed_every_key(offline):
    site = offline(
        '[[source]]\ntopic = "in/{key}"\n[[source]]\ntopic = "door/{key}/state"\n'
        '[[source]]\ntopic = "weather"\n[label]\ntopic = "label"'
    )
    site.send("weather", 12)
    site.send("door/a/state", "ON")
    site.send("label", "k")
    site.restart()
    site.send("in/a", {"x": 1})
    site.send("in/b", {"x": 2})
    assert [x for x, _ in site.lessons()] == [
        {"weather": 12, "door/state": 1, "x": 1},
        {"weather": 12, "x": 2},
    ]


def test_idle_keys_leave_memory_and_come_back_unchanged(offline):
    rolling = '[[rolling]]\nfields = ["x"]\nrows = 2\nstatistics = ["max"]\n'
    site = offline(KEYED + rolling + "[fleet]\nmax_bytes = 200000")
    chance = random.Random(1)
    alone, last = {}, {}
    for row in step(4000):
        key = f"d{int(200 ** chance.random())}"
        model = alone.setdefault(key, models.create(models.DEFAULT_TYPE))
        x = {"x": row["x"], "x.max_2rows": max(row["x"], last.get(key, 0))}
        last[key] = row["x"]
        (answer,) = site.send("in", {**row, "device": key})
        assert answer["probabilities"] == model.predict_proba_one(x)
        model.learn_one(x, row["y"])
        assert site.engine.fleet.model_bytes <= 200000
    assert len(site.engine.fleet.members) < len(alone) / 4
    assert {answer["key"] for answer in site.wait(2 * HOUR)} == alone.keys()  # each goes stale
    site.restart()
    for key, model in alone.items():
        assert site.engine.fleet.learner(key).model.to_bytes() == model.to_bytes()


def test_a_flood_of_keys_is_refused_and_strangers_are_forgotten_in_time(offline):
    site = offline(KEYED + "[limits]\nmax_keys = 3")
    site.send("in", [*step(5, device="known"), {"x": 1, "device": "b"}, {"x": 1, "device": "c"}])
    site.restart()
    with pytest.raises(Rejected, match="too many keys"):
        site.send("in", step(1, device="known") + step(1, device="d"))
    with pytest.raises(Rejected, match="no key"):
        site.send("in", step(1))
    site.send("in", step(1, device="known"))
    site.wait(DAY)
    site.wait(2 * DAY)
    site.send("in", step(1, device="d"))
    assert (site.engine.fleet.keys, site.engine.rows_learned) == ({"known", "d"}, 7)


def test_a_new_key_starts_from_the_given_model(tmp_path, offline):
    seed = models.create("lmht")
    for row in step(200):
        seed.learn_one({"x": row["x"]}, row["y"])
    seed.save(tmp_path / "seed.eht")
    site = offline(KEYED + '[fleet]\nstart_from = "seed.eht"')
    site.send("in", [{"x": 0.9, "y": "odd", "device": "a"}] * 500)
    assert site.send("in", {"x": 0.9, "device": "b"})[0]["label"] == "hi"
    site.stop()
    assert stored_model(site.path, "a").rows_learned == 700


def pump_rows(pump, hours, faulty, chance):
    """Each pump has its own normal. A failing bearing shakes more and runs warmer."""
    own = random.Random(pump)
    shake, warmth = own.uniform(1.5, 3), own.uniform(40, 55)
    return [
        {
            "t": MONDAY + hour * HOUR,
            "vibration": chance.gauss(shake + 3 * (hour in faulty), 0.3),
            "temperature": chance.gauss(warmth + 8 * (hour in faulty), 1.5),
        }
        for hour in hours
    ]


def test_one_pumps_fault_labelled_days_later_is_recognised_on_another(broker, daemon):
    site = daemon(PUMPS).start()
    client = broker.client(f"{site.predictions}/+")
    chance = random.Random(1)
    faults = {17: range(24, 96), 23: range(12 * 24, 14 * 24)}
    for hour in range(0, 14 * 24, 6):
        for pump in range(40):
            rows = pump_rows(pump, range(hour, hour + 6), faults.get(pump, ()), chance)
            client.publish(f"pumps/{pump}", rows)
        if hour == 102:  # Friday morning
            span = {"key": 17, "from": MONDAY + DAY, "to": MONDAY + 95 * HOUR, "label": "bearing"}
            client.publish("edge_ht/t/label", span)
            client.publish("edge_ht/t/label", span)
    labels = {}
    for pump in range(40):
        arrays = client.wait(f"{site.predictions}/{pump}", 56)
        labels[pump] = [answer["label"] for array in arrays for answer in array][12 * 24 :]
    recognised = labels.pop(23).count("bearing") / 48
    false_alarms = sum(answers.count("bearing") for answers in labels.values()) / (39 * 48)
    print(f"recognised {recognised:.1%}, false alarms {false_alarms:.2%}")
    assert recognised >= 0.9
    assert false_alarms <= 0.01
    assert site.status()["labels"]["span"] == 72


def test_a_span_is_taught_once_and_the_rest_gets_the_default_in_time(offline):
    site = offline(PUMPS)
    site.send("pumps/a", [{"t": MONDAY + n, "x": n} for n in range(10)])
    site.send("pumps/b", [{"t": MONDAY + n, "x": -n} for n in range(3)])
    site.stop()
    words = ("--key", "a", "--from", "2026-01-05T00:00:02Z", "--to", MONDAY + 4, "fault")
    assert [site.report("label", *words)["rows_taught"] for _ in range(2)] == [3, 0]
    site.start().wait(3 * DAY)
    assert site.lessons() == [({"x": n}, "fault") for n in (2, 3, 4)]
    site.wait(2 * DAY)
    assert [label for _, label in site.lessons()[3:]] == ["ok"] * 10


def test_a_row_is_taught_by_its_id_or_by_a_span_but_not_both(offline):
    site = offline(PUMPS + '[label]\ntopic = "label/{key}"\nid_field = "id"')
    site.send("pumps/a", [{"id": n, "t": MONDAY + n, "x": n / 10} for n in range(3)])
    site.send("label/a", {"id": 0, "label": "by id"})
    site.send("label/a", {"from": MONDAY, "to": MONDAY + 1, "label": "by span"})
    site.send("label/a", {"id": 1, "label": "again"})
    site.wait(5 * DAY)
    assert [label for _, label in site.lessons()] == ["by id", "by span", "ok"]


def test_history_is_thinned_to_its_limit_and_every_day_stays_covered(offline):
    site = offline(PUMPS.partition("default_label")[0] + "max_bytes = 100000")
    for hour in range(14 * 24):
        site.send("pumps/chatty", [{"t": MONDAY + hour * HOUR + 60 * n, "x": 1} for n in range(60)])
        site.send("pumps/quiet", {"t": MONDAY + hour * HOUR, "x": 1})
        site.wait(HOUR)
    assert 20_000 < site.store.value("SELECT sum(length(data) + 64) FROM history") <= 100_000
    for key in ("chatty", "quiet"):
        for start in range(MONDAY, MONDAY + 14 * 86400, 86400):
            assert len(site.engine.history.in_span(key, start, start + DAY)) >= 10
    site.wait(31 * DAY)
    site.wait(HOUR)
    assert site.store.value("SELECT count(*) FROM history") == site.store.ledger.history_bytes == 0


LEARNER = ONE_TOPIC + "[fleet]\npublish_model = true\npublish_every = 0.05"
REPLICA = """
[[source]]
topic = "$share/replicas/ask"
[fleet]
follow = "t"
max_bytes = 2000000
[output]
topic = "answers"
"""


def test_replicas_give_the_learners_answers_and_a_dead_ones_rows_wait_for_it(broker, daemon):
    learner = daemon(LEARNER).start()
    client = broker.client("answers", "edge_ht/t/model", learner.predictions)
    client.publish("in", step(500))
    wait_for(lambda: client.payloads("edge_ht/t/model"))
    replicas = [daemon(REPLICA, name=f"r{number}").start() for number in range(3)]
    questions = [{"id": number, "x": number / 300} for number in range(300)]
    client.publish("in", questions)
    expected = client.wait(learner.predictions, 2)[1]
    assert expected[0]["model_version"].startswith("500-")

    def ask(rounds, answers):
        for _ in range(rounds):
            for question in questions:
                client.publish("ask", question)
        return client.wait("answers", answers)

    assert sorted(ask(1, 300), key=lambda answer: answer["id"]) == expected
    assert [replica.status()["rows"] for replica in replicas] == [100] * 3
    replicas[0].kill()
    assert len({answer["id"] for answer in ask(1, 500)[300:]}) == 200
    replicas[0].start()
    wait_for(lambda: len({answer["id"] for answer in client.wait("answers")[300:]}) == 300)
    assert all(answer == expected[answer["id"]] for answer in client.wait("answers"))


def test_with_no_persistent_session_the_living_replicas_take_every_turn(broker, daemon):
    replicas = [daemon(REPLICA, name=name, mqtt="persistent_session = false") for name in "ab"]
    for replica in replicas:
        replica.start()
    client = broker.client("answers", "edge_ht/a/status")
    replicas[0].kill()
    wait_for(lambda: b"offline" in client.payloads("edge_ht/a/status"))
    for number in range(50):
        client.publish("ask", {"x": 1, "id": number})
    assert [answer["id"] for answer in client.wait("answers", 50)] == list(range(50))


def test_a_replica_keeps_its_last_good_model(broker, daemon):
    replica = daemon(REPLICA).start()
    client = broker.client("answers")
    model = models.create("lmht")
    for label in ("old", "new"):
        model.learn_one({"x": 1}, label, 9 ** len(model.labels))
        client.publish("edge_ht/t/model", model.to_bytes())
        client.publish("ask", {"x": 1, "y": "ignored"})
    for bad in (model.to_bytes()[:-9], bytes(2_000_001)):
        client.publish("edge_ht/t/model", bad, retain=True)
    assert replica.wait_until(rejected=2)["rejected_by_reason"].keys() == {
        "model is damaged",
        "model too large",
    }
    replica.restart()
    client.publish("ask", {"x": 1})
    old, new, restarted = client.wait("answers", 3)
    assert (old["label"], new["label"]) == ("old", "new")
    assert old["model_version"] != new["model_version"]
    assert restarted == new


def test_the_manuals_access_rules_keep_others_from_publishing_a_model(tmp_path, daemon):
    page = (Path(__file__).parents[2] / "docs/fleets.md").read_text()
    rules = re.search(r"```\n(user line.*?)```", page, re.DOTALL)[1]
    (tmp_path / "rules").write_text(rules)
    (tmp_path / "password").write_text("secret")
    (tmp_path / "users").touch()
    for user in ("line", "replica", "sensor"):
        subprocess.run(["mosquitto_passwd", "-b", tmp_path / "users", user, "secret"], check=True)
    settings = f"acl_file {tmp_path}/rules", f"password_file {tmp_path}/users"
    with Broker(tmp_path, *settings, anonymous=False) as broker:

        def start(user, text):
            login = f'username = "{user}"\npassword_file = "password"'
            return daemon(text, broker, name=user, mqtt=login).start()

        def client(user, *filters):
            return broker.client(*filters, prepare=lambda c: c.username_pw_set(user, "secret"))

        start("line", LEARNER.replace('"in"', '"line/parts"'))
        text = REPLICA.replace("/ask", "/line/parts").replace('"t"', '"line"')
        replica = start("replica", text.replace('"answers"', '"line/answers"'))
        sensor, listener = client("sensor"), client("line", "line/answers")
        sensor.publish("line/parts", step(100))
        replica.wait_until(rows_learned=100)
        sensor.publish("edge_ht/line/model", models.create("lmht").to_bytes())
        sensor.publish("line/parts", {"x": 0.9})
        assert listener.wait("line/answers", 2)[1]["model_version"].startswith("100-")
