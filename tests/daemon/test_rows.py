"""Row assembly, labels and outputs, on a clock that the tests move."""

import random

import pytest
from support.daemon import ONE_TOPIC, step

from edge_ht.payloads import Rejected

MERGED = """
[[source]]
topic = "hum"
[[source]]
topic = "temp"
max_age = 60
[label]
topic = "label"
"""
LATE = """
[[source]]
topic = "in"
[label]
topic = "label"
id_field = "id"
wait = 100
"""
ROOMS = """
[[source]]
topic = "ble/{key}/{name}"
max_age = 30
[label]
topic = "label/{key}"
"""


def test_values_merge_until_they_expire(offline):
    site = offline(MERGED)
    site.send("label", "a")
    assert site.send("temp", "21") == []
    site.wait(5)
    site.send("hum", "40")
    site.wait(65)
    site.send("hum", "41")
    assert site.lessons() == [({"temp": 21, "hum": 40}, "a"), ({"hum": 41}, "a")]


def test_a_value_that_never_expires_lasts_until_its_source_is_removed(offline):
    door = '[[source]]\ntopic = "door"\nmax_age = inf'
    site = offline(ONE_TOPIC + door)
    site.send("door", "ON")
    site.wait(1e7)
    for text in (ONE_TOPIC + door + '\n[[source]]\ntopic = "new"', ONE_TOPIC):
        site.write(text)
        site.restart()
        site.send("in", {"x": 1, "y": "k"})
    assert [x for x, _ in site.lessons()] == [{"door": 1, "x": 1}, {"x": 1}]


def test_a_lone_source_lends_a_row_no_older_field(offline):
    site = offline()
    site.send("in", [{"a": 1, "y": 1}, {"b": 2, "y": 1.0}, {"b": "on", "y": "1"}])
    assert site.lessons() == [({"a": 1}, "1"), ({"b": 2}, "1"), ({"b": 1}, "1")]


def test_labels_ids_keys_and_timestamps_are_not_features(offline):
    site = offline('key_field = "device"\ntime_field = "when"' + ONE_TOPIC)
    row = {"id": 7, "device": "d", "when": 1.7e9, "Time": "2026-03-01T10:00:00", "sensor_id": 3}
    (answer,) = site.send("in", {**row, "t": 20, "y": "on"})
    assert answer["id"] == 7
    assert site.lessons() == [({"t": 20}, "on")]


def test_fields_are_kept_dropped_and_renamed(offline):
    rows = '[rows]\nkeep = ["a.*", "zone_id"]\ndrop = ["*.rssi"]\nrename = {"b.t" = "t"}'
    site = offline(ONE_TOPIC + rows)
    row = {"a": {"t": 1, "rssi": 2}, "b": {"t": 3, "u": 4}, "zone_id": 5, "y": "k"}
    site.send("in", [row, row])
    assert site.lessons() == [({"a.t": 1, "t": 3, "zone_id": 5}, "k")] * 2


def test_rolling_windows_follow_the_rows_own_time_and_survive_a_restart(offline):
    rolling = '[[rolling]]\nfields = ["x"]\nseconds = 60\nstatistics = ["mean"]'
    site = offline('time_field = "t"' + ONE_TOPIC + rolling)
    site.send("in", [{"t": 0, "x": 100}, {"t": 50, "x": 2}])
    site.restart()
    site.send("in", {"t": 70, "x": 4, "y": "k"})
    assert site.lessons() == [({"x": 4, "x.mean_60s": 3}, "k")]


def test_a_held_label_teaches_until_changed_emptied_or_expired(offline):
    site = offline(MERGED)
    for value, label in enumerate(["a", None, '"b"', "", "on"]):
        if label is not None:
            site.send("label", label)
        site.send("hum", value)
    site.restart()
    site.send("hum", 5)
    site.wait(3601)
    site.send("hum", 6)
    taught = [(x["hum"], label) for x, label in site.lessons()]
    assert taught == [(0, "a"), (1, "a"), (2, "b"), (4, "on"), (5, "on")]


def test_a_retained_label_is_adopted_only_if_it_differs(offline):
    site = offline(MERGED)
    site.send("label", "a", retained=True)
    site.wait(3000)
    site.send("label", "a", retained=True)
    site.send("hum", 1)
    site.wait(700)
    site.restart()
    site.send("label", "a", retained=True)
    site.send("hum", 2)
    site.send("label", "b", retained=True)
    site.send("hum", 3)
    assert site.lessons() == [({"hum": 1}, "a"), ({"hum": 3}, "b")]


@pytest.mark.parametrize("payload", ['{"label":', '{"id": 1, "label": "a"}', '{"x": 1}', "[1]"])
def test_a_label_that_is_not_plainly_one_is_not_held(offline, payload):
    site = offline(MERGED)
    with pytest.raises(Rejected):
        site.send("label", payload)
    site.send("hum", 1)
    assert site.lessons() == []


def test_a_late_label_is_scored_by_the_answer_given_at_the_time(offline):
    site = offline(LATE)
    site.send("in", {"id": "first", "x": 0})
    site.send("label", {"id": "first", "label": "old"})
    site.send("in", [{"id": number, "x": 1} for number in range(30)])
    site.send("label", [{"id": str(number), "label": "new"} for number in range(30)])
    assert site.send("in", {"x": 1})[0]["label"] == "new"
    assert site.store.ledger.score.report()["recall"] == {"new": 0, "old": 0}


def test_waiting_rows_are_bounded_and_the_oldest_give_way(offline):
    site = offline(LATE + "[limits]\nmax_waiting_bytes = 10000")
    site.send("in", [{"id": number, "x": 1} for number in range(1000)])
    site.restart()
    assert 10 < site.engine.rows_waiting < 30
    site.send("label", [{"id": 0, "label": "a"}, {"id": 999, "label": "a"}])
    outcomes = site.engine.context.labels
    assert (outcomes["unknown"], outcomes["matched"]) == (1, 1)
    assert outcomes["evicted"] + site.engine.rows_waiting == 999


def teach_rooms(site):
    for room, near, far in [("hall", 1, 9), ("den", 9, 1)] * 2:
        site.send("label/phone", "")
        site.send("ble/phone/far", far)
        site.send("ble/phone/near", near)
        site.send("label/phone", room)
        for _ in range(20):
            site.send("ble/phone/near", near)
    site.send("label/phone", "")


def test_an_answer_goes_stale_once_when_its_values_expire(offline):
    site = offline(ROOMS)
    teach_rooms(site)
    assert site.wait(29) == []
    site.restart()
    assert site.send("ble/phone/far", 1)[0]["label"] == "den"
    (last,) = site.wait(1000)
    assert (last["key"], last["label"], last["stale"]) == ("phone", None, True)
    site.restart()
    assert site.wait(1000) == []


def test_after_a_crash_half_a_row_gives_no_label(offline):
    site = offline(ROOMS)
    teach_rooms(site)
    site.wait(100)
    site.saver.save()
    site.kill()
    site.start()
    (first,) = site.send("ble/phone/near", 9)
    assert (first["label"], first["stale"]) == (None, True)
    assert site.send("ble/phone/far", 1)[0]["label"] == "den"


def test_timed_rows_run_while_values_are_fresh(offline):
    site = offline(ROOMS + "[rows]\nevery = 7")
    site.send("label/phone", "den")
    site.send("ble/phone/a", 1, retained=True)
    assert len(site.wait(18)) == 2
    assert site.send("ble/phone/b", 2) == []
    answers = site.wait(1000)
    assert [answer.get("stale", False) for answer in answers] == [False] * 4 + [True]
    rows = [x for x, _ in site.lessons()]
    assert rows == [{"a": 1}] * 2 + [{"a": 1, "b": 2}] * 2 + [{"b": 2}] * 2


def test_a_restart_does_not_bring_back_a_dead_sensors_retained_value(offline):
    site = offline(ROOMS + "[rows]\nevery = 7")
    site.send("label/phone", "den")
    site.send("ble/phone/dead", 1)
    assert site.wait(100)[-1]["stale"]
    for value in (2, 3):
        site.restart()
        site.send("ble/phone/dead", 1, retained=True)
        assert site.wait(100) == []
        site.send("ble/phone/alive", value, retained=True)
        assert site.wait(100)[-1]["stale"]
        assert site.lessons()[-1] == ({"alive": value}, "den")


def test_debounce_ignores_a_blip_and_passes_a_lasting_change(offline):
    site = offline(ONE_TOPIC + "[output]\ndebounce = 10")
    site.send("in", step(500))
    site.send("in", {"x": 0.1})
    site.wait(11)
    (blip,) = site.send("in", {"x": 0.9})
    assert (blip["label"], blip["raw_label"]) == ("lo", "hi")
    site.send("in", {"x": 0.1})
    assert site.wait(11) == []
    site.send("in", {"x": 0.9})
    assert [answer["label"] for answer in site.wait(11)] == ["hi"]


def test_an_unsure_answer_has_no_label(offline):
    site = offline(ONE_TOPIC + "[output]\nmin_confidence = 0.9")
    site.send("in", [{"x": 0, "y": label} for label in ["hi", "lo"] * 10])
    (unsure,) = site.send("in", {"x": 0})
    site.send("in", [{"x": 1, "y": "hi"}] * 500)
    (sure,) = site.send("in", {"x": 1})
    assert (sure["label"], unsure["label"]) == ("hi", None)


@pytest.mark.parametrize("flood", ["fields", "labels", "categories"])
def test_a_flood_stops_at_a_limit_and_what_was_learned_stays(offline, flood):
    site = offline()
    noise = random.Random(1)
    site.send("in", step(2000))
    reasons = set()
    for number in range(3000):
        row = {
            "fields": {f"f{number}": noise.random(), "y": noise.choice(["hi", "lo"])},
            "labels": {"x": 5 + noise.random(), "y": f"class {number}"},
            "categories": {"word": f"w{number}", **step(1, number)[0]},
        }[flood]
        try:
            site.send("in", row)
        except Rejected as refusal:
            reasons.add(refusal.reason)
    expected = {"fields": {"too many fields"}, "labels": {"too many classes"}, "categories": set()}
    assert reasons == expected[flood]
    rows = step(100)
    answers = site.send("in", [{"x": row["x"]} for row in rows])
    assert sum(a["label"] == row["y"] for a, row in zip(answers, rows, strict=True)) >= 95


def test_a_full_model_keeps_its_leaves_in_a_flood_and_still_takes_a_real_new_field(offline):
    site = offline(ONE_TOPIC + "[model]\nmax_bytes = 150000")
    chance = random.Random(1)

    def squares(count):
        points = ((chance.random(), chance.random()) for _ in range(count))
        return [{"a": a, "b": b, "y": (int(6 * a) + 2 * int(6 * b)) % 5} for a, b in points]

    for _ in range(8):
        site.send("in", squares(5000))
    model, trial = site.engine.fleet.learner("").model, squares(1000)

    def accuracy():
        return sum(model.predict_one(row) == str(row["y"]) for row in trial) / len(trial)

    before = accuracy()
    for number, row in enumerate(squares(1000)):
        site.send("in", {**row, f"junk{number}": 1})
    assert accuracy() > before - 0.02 > 0.8
    assert site.engine.counters.trimmed > 990
    site.send("in", [{**row, "real": 1} for row in squares(100)])
    assert "real" in model.feature_names
    site.saver.save()
    site.kill()
    assert site.start().engine.fleet.learner("").model.to_bytes() == model.to_bytes()


def test_a_flood_of_names_does_not_shut_out_a_known_field(offline):
    site = offline(ROOMS + "[limits]\nmax_model_fields = 4")
    teach_rooms(site)
    site.wait(100)
    for name in "abcd":
        site.send(f"ble/phone/{name}", 1)
    site.send("ble/phone/near", 9)
    assert site.send("ble/phone/far", 1)[0]["label"] == "den"


def test_strange_names_among_merged_values_do_not_block_learning(offline):
    site = offline(ROOMS + "[limits]\nmax_model_fields = 4")
    site.send("label/phone", "den")
    site.send("ble/phone/a", 1)
    for name in "bcd":
        site.send(f"ble/phone/{name}", 1)
    with pytest.raises(Rejected, match="too many fields"):
        site.send("ble/phone/e", 1)
    site.send("ble/phone/a", 2)
    assert site.lessons()[-1] == ({"a": 2, "b": 1, "c": 1, "d": 1}, "den")


def test_a_merged_field_named_like_the_label_is_a_feature_and_never_teaches(offline):
    site = offline(ONE_TOPIC + '[[source]]\ntopic = "tilt"\nname = "tilt"')
    site.send("tilt", {"y": "0.5"})
    site.send("in", {"x": 1})
    site.send("in", {"x": 2, "y": "busy"})
    assert site.lessons() == [({"tilt.y": 0.5, "x": 2}, "busy")]


def test_a_merged_source_teaches_when_its_field_is_named_in_full(offline):
    site = offline(ONE_TOPIC.replace('"y"', '"pir.y"') + '[[source]]\ntopic = "p"\nname = "pir"')
    site.send("p", {"y": "on"})
    site.send("in", {"x": 1})
    assert site.lessons() == [({"x": 1}, "on")]


def test_one_refused_label_does_not_cost_the_rest_of_its_array(offline):
    site = offline(LATE)
    site.send("in", [{"id": 1, "x": 1}, {"id": 2, "x": 2}])
    with pytest.raises(Rejected, match="no label"):
        site.send("label", [{"id": 1, "label": None}, {"id": 2, "label": "b"}])
    assert site.lessons() == [({"x": 2}, "b")]


def test_a_class_keeps_its_first_spelling_as_it_does_in_a_file(offline):
    site = offline()
    site.send("in", [{"x": 1, "y": label} for label in ("Busy", "busy", "A", "a")])
    site.restart()
    site.send("in", {"x": 1, "y": "BUSY"})
    assert [label for _, label in site.lessons()] == ["Busy", "Busy", "A", "a", "Busy"]


@pytest.mark.parametrize("more", ["", '[[source]]\ntopic = "other"'])
def test_a_row_with_no_field_that_the_model_knows_gets_no_label(offline, more):
    site = offline(ONE_TOPIC + more)
    site.send("in", step(200))
    *strange, half_known, gap = site.send("in", [{"z": 1}, {"z": 1}, {"z": 1, "x": 1}, {"x": None}])
    for answer in strange:
        assert (answer["label"], answer["confidence"], answer["probabilities"]) == (None, None, {})
    assert (half_known["label"], gap["probabilities"].keys()) == ("hi", {"hi", "lo"})
    assert site.send("in", [{"z": 1, "y": "hi"}, {"z": 1}])[1]["label"] == "hi"
