import re
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub
from support.daemon import ONE_TOPIC, Site

from edge_ht.daemon.config import ConfigError, Table, load_config
from edge_ht.daemon.intake import Intake
from edge_ht.daemon.topics import Pattern, is_plain, level, subscriptions


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ONE_TOPIC + "feild = 1", "label: unknown key `feild`; valid: field, id_field"),
        ("nmae = 1" + ONE_TOPIC, "unknown key `nmae`; valid: .*name"),
        ('[[source]]\ntype = "host"\ntopic = "a"', "source #1: unknown key `topic`.*interval"),
        ('[[source]]\ntype = "mqt"', "valid: .*mqtt"),
        ('[source]\ntopic = "a"', "two pairs of brackets"),
        ('[[source]]\ntopic = "a/b#"', "no topic filter"),
        ('[[source]]\ntopic = "a/{device}"', "no topic filter"),
        ('[[source]]\ntopic = "a"\nmax_age = -1', "source #1.max_age"),
        (ONE_TOPIC + '[rows]\non = ["door"]', "no source is 'door'; they are in"),
        (ONE_TOPIC + '[[source]]\ntopic = "b/{key}"', "its topic needs {key} too"),
        (ONE_TOPIC + '[homeassistant]\nlabels = ["a"]', r"needs a \[label\] topic"),
        (ONE_TOPIC + "[output\n", "line 7"),
        (ONE_TOPIC + 'topic = "in"', "every message of the source 'in'"),
        ('[[source]]\ntopic = "a/+/t"\n[label]\ntopic = "a/#"', "every message of the source"),
        ("", "missing key `source`"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        load_config(Site(tmp_path, text).path)


MANUAL = Path(__file__).parents[2] / "docs"


def test_the_manuals_examples_load(tmp_path):
    pages = [(MANUAL / f"{page}.md").read_text() for page in ("configuration", "fleets")]
    examples = re.findall(r"```toml\n(name = .*?)```", "".join(pages), re.DOTALL)
    assert len(examples) >= 5
    for example in examples:
        (tmp_path / "example.toml").write_text(example)
        Intake(load_config(tmp_path / "example.toml"))


def test_the_manual_names_every_key():
    page = (MANUAL / "configuration.md").read_text()
    for table in Table.__subclasses__():
        for key in table.__struct_fields__:
            assert re.search(rf"`\[*{key}\]*`", page), key


def test_a_file_saved_by_notepad_reads_the_same(tmp_path):
    path = Site(tmp_path, ONE_TOPIC).path
    clean = load_config(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert load_config(path) == clean


def test_the_state_directory_is_the_same_for_the_unit_and_its_administrator(tmp_path, monkeypatch):
    path = Site(tmp_path, ONE_TOPIC).path
    assert load_config(path).state_path == tmp_path / "t.state"
    monkeypatch.setattr("edge_ht.daemon.config.SYSTEM_CONFIGS", tmp_path)
    assert load_config(path).state_path == Path("/var/lib/edge-ht/t")
    path = Site(tmp_path, 'state_dir = "state"' + ONE_TOPIC).path  # read-only under the unit
    assert load_config(path).state_path == Path("/var/lib/edge-ht/t")


filters = st.builds(
    lambda levels, tail: "/".join(levels + tail),
    st.lists(st.sampled_from("ab+"), max_size=3),
    st.sampled_from([["#"], ["a"], ["+"]]),
)
TOPICS = ["/".join(levels) for n in range(1, 5) for levels in product("abc", repeat=n)]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(filters, min_size=1, max_size=4))
def test_each_wanted_topic_matches_exactly_one_subscription(wanted):
    patterns = [Pattern(text) for text in wanted]
    merged = subscriptions(patterns)
    for topic in TOPICS:
        matches = [topic_matches_sub(text, topic) for text in wanted]
        assert [pattern.match(topic) is not None for pattern in patterns] == matches
        assert any(matches) <= sum(topic_matches_sub(text, topic) for text in merged) <= 1


@settings(derandomize=True, deadline=None)
@given(filters, filters)
def test_a_filter_covers_another_only_if_it_matches_all_its_topics(one, other):
    missed = [t for t in TOPICS if topic_matches_sub(other, t) and not topic_matches_sub(one, t)]
    assert not (missed and Pattern(one).covers(Pattern(other)))
    assert Pattern(one).covers(Pattern(one))


@settings(derandomize=True, deadline=None)
@given(st.sets(st.text("a/+#.%2F\0\né\ufffe", min_size=1, max_size=5), min_size=2))
def test_any_key_is_one_harmless_level_of_its_own(keys):
    levels = {level(key) for key in keys}
    assert len(levels) == len(keys)
    assert all(is_plain(text) and "/" not in text and ".." not in text for text in levels)
