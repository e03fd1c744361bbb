import json
import re

import pytest

from edge_ht.daemon.homeassistant import NOT_TEACHING, HomeAssistant, HomeAssistantConfig

DISCOVERY_TOPIC = r"homeassistant/(sensor|select)/[a-zA-Z0-9_-]+/[a-zA-Z0-9_-]+/config"


def office(**settings):
    config = HomeAssistantConfig(labels=("Busy", "True"), **settings)
    return HomeAssistant(config, "office", "edge_ht/office")


def test_one_device_with_four_sensors_and_a_select():
    messages = office().add(None, "office/label")
    assert all(re.fullmatch(DISCOVERY_TOPIC, topic) for topic, _ in messages)
    entities = {entity["name"]: entity for entity in (json.loads(body) for _, body in messages)}
    assert sorted(entities) == ["Accuracy", "Confidence", "Power", "Prediction", "Teach"]
    assert len({entity["unique_id"] for entity in entities.values()}) == 5
    for entity in entities.values():
        assert entity["availability_topic"] == "edge_ht/office/status"
        assert entity["device"]["identifiers"] == ["edge_ht_office"]
    select = entities["Teach"]
    assert (select["command_topic"], select["qos"]) == ("office/label", 1)
    assert select["options"] == [NOT_TEACHING, "Busy", "True"]


def test_states_are_sent_only_when_they_change():
    home = office()
    home.add(None, None)
    assert home.prediction(None, "Busy", 0.971) == [
        ("edge_ht/office/entity/prediction", b"Busy"),
        ("edge_ht/office/entity/confidence", b"97"),
    ]
    assert home.prediction(None, "Busy", 0.6) == []
    assert home.scores(None, 0.969, 0.5) == [("edge_ht/office/entity/accuracy", b"50")]
    assert home.power(3.01) + home.power(3.04) == [("edge_ht/office/entity/power", b"3.0")]
    assert [state for _, state in home.prediction(None, None, None)] == [b"unknown", b"None"]
    assert ("edge_ht/office/entity/accuracy", b"50") in home.everything()


def test_the_select_shows_the_held_label_as_one_of_its_options():
    home = office()
    home.add(None, "office/label")
    shown = [home.teaching(None, held)[0][1].decode() for held in ("true", "other", None)]
    assert shown == ["True", "None", NOT_TEACHING]


def test_each_key_is_a_device_whatever_its_text():
    home = office(max_keys=6)
    keys = ["a/b", "a.b", "a_b", "#", "{{ 1 }}", "küche"]
    messages = [message for key in [*keys, "one too many", "a/b"] for message in home.add(key, "t")]
    assert home.keys == keys
    assert all(re.fullmatch(DISCOVERY_TOPIC, topic) for topic, _ in messages)
    entities = [json.loads(body) for _, body in messages]
    for unique in ("unique_id", "state_topic"):
        assert len({entity[unique] for entity in entities}) == 4 * len(keys)
    assert all(re.fullmatch(r"[\w/-]+", entity["state_topic"], re.ASCII) for entity in entities)
    assert home.prediction("one too many", "Busy", 1) == []


@pytest.mark.parametrize("label", ["none", "unknown", "", NOT_TEACHING])
def test_a_choice_that_could_never_teach_is_refused(label):
    with pytest.raises(ValueError, match="no label"):
        HomeAssistantConfig(labels=(label,))
