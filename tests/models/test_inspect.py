"""explain_one, nodes and `edge-ht inspect`."""

import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.streams import chain, grid, is_forest, rough, small, step, teach

from edge_ht import GAHT, LMHT
from edge_ht.cli import main
from edge_ht.models import MODEL_TYPES

HOSTILE = ['a "quote" \\N', "<b>&amp;</b>", "two\nlines", "\x1b[2J", '"]; evil [label="', "\udc80"]


@pytest.fixture
def inspect(tmp_path, capsys):
    def run(model, *options, status=0):
        model.save(tmp_path / "model.eht")
        assert main(["inspect", str(tmp_path / "model.eht"), *options]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


@pytest.fixture
def hostile():
    model = small("lmht")
    teach(model, [({HOSTILE[i % 2]: text}, text) for i, text in enumerate(HOSTILE)] * 200)
    assert model.n_nodes > 8
    return model


def test_text_shows_the_users_names_and_units(inspect):
    rows = [({"co2": 400 + 1100 * x["x"]}, y) for x, y in step(200)]
    assert inspect(teach(LMHT(), rows)).splitlines()[-5:] == [
        "leaves    2",
        "depth     1",
        "",
        "co2 <= 895: lo (100%); weight 92",
        "co2 > 895 or missing: hi (93%), lo (7%); weight 108",
    ]


def test_json_has_the_whole_tree(inspect, kind):
    model = teach(small(kind), rough(900))
    report = json.loads(inspect(model, "--json"), parse_constant=pytest.fail)
    assert (report["type"], report["rows_learned"], report["model_bytes"]) == (
        kind,
        900,
        model.nbytes,
    )
    assert report["nodes"] == model.nodes()
    assert report["leaves"] == sum("weights" in node for node in report["nodes"]) > 1


def test_listed_tests_send_a_row_to_the_leaf_that_answers_it():
    model = teach(small("lmht", leaf_prediction="majority"), rough(2000))
    nodes = model.nodes()
    for x, _ in rough(200, seed=1):
        at = 0
        while "right" in (node := nodes[at]):
            value = x.get(node["feature"])
            if value is None:
                right = node["missing"] == "right"
            else:
                right = (
                    value == node["equals"]
                    if "equals" in node
                    else node["above"] is not None and value > node["above"]
                )
            at = node["right"] if right else at + 1
        assert model.predict_one(x) == max(node["weights"], key=lambda pair: pair[1])[0]
        assert len(model.explain_one(x)["path"]) == node["depth"]


def test_a_blank_model(inspect, kind):
    assert inspect(small(kind)).splitlines()[-1].startswith("nothing learned")
    assert "No label" in inspect(small(kind), "--explain", '{"x": 1}')


def test_leaf_states_are_counted_and_marked(inspect):
    model = GAHT(grace_period=30, deactivate_threshold=0.5, grow_fast_threshold=1.5, tau=0.3)
    text = inspect(teach(model, rough(3000)))
    for state, count in model.leaf_states.items():
        assert text.count(f"[{state}]") == count > 0
        assert f"{count} {state}" in text


@pytest.mark.parametrize("forest", list(filter(is_forest, MODEL_TYPES)))
def test_each_tree_of_a_forest(inspect, forest):
    model = teach(small(forest), rough(900))
    assert json.loads(inspect(model, "--tree", "3", "--json"))["nodes"] == model.nodes(3)
    assert model.nodes(3) != model.nodes(0)
    assert "of 0 to 3" in inspect(model)
    assert "tree must be from 0 to 3" in inspect(model, "--tree", "4", status=1)


@pytest.mark.heavy
def test_any_depth(inspect):
    model = LMHT().fit(*chain(210_000))
    assert json.loads(inspect(model, "--json"))["depth"] > sys.getrecursionlimit()
    assert max(map(len, inspect(model).splitlines())) < 200
    assert inspect(model, "--dot").count("->") == model.n_nodes - 1
    shallow = inspect(model, "--depth", "2").split("\n\n")[1].splitlines()
    assert len(shallow) == 4
    assert shallow[-1].endswith(": ...")


def test_users_text_cannot_steer_a_terminal(inspect, hostile):
    text = inspect(hostile)
    assert len(text.split("\n\n")[1].splitlines()) == hostile.n_nodes - 1
    text += inspect(hostile, "--explain", json.dumps({HOSTILE[1]: HOSTILE[3]}))
    assert text.replace("\n", "").isprintable()


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_users_text_as_text(inspect, hostile):
    svg = subprocess.check_output(["dot", "-Tsvg"], input=inspect(hostile, "--dot").encode())
    picture = ElementTree.fromstring(svg)
    assert len(picture.findall(".//{*}g[@class='node']")) == hostile.n_nodes
    drawn = " ".join(text.text for text in picture.findall(".//{*}text"))
    assert all((text if text.isprintable() else repr(text)) in drawn for text in HOSTILE)


def test_an_explanation_names_what_decided(kind):
    rows = step(25, 0, lambda i, x: {"co2": 1000 * x, "noise": i % 3, "fan": "on"})
    model = teach(
        small(kind, grace_period=1000, **{"max_features": 1.0} if is_forest(kind) else {}), rows
    )
    x = {"co2": 900, "noise": 1, "fan": "on"}
    explanation = model.explain_one(x)
    assert (explanation["label"], explanation["rival"]) == ("hi", "lo")
    assert explanation["features"][0]["name"] == "co2"
    assert explanation["confidence"] == model.predict_proba_one(x)["hi"]
    assert sum(explanation["predictors"].values()) > 0
    assert "co2" in str(explanation)


def test_explain_reads_a_row_as_a_message(inspect, kind):
    model = teach(
        small(kind),
        [({"air.co2": x["x"], "fan": "on" if y == "hi" else "off"}, y) for x, y in step(300)],
    )
    printed = inspect(
        model, "--explain", '{"air": {"co2": "0.9"}, "fan": "on", "new": 1}', "--json"
    )
    assert json.loads(printed) == model.explain_one({"air.co2": 0.9, "fan": "on"})


@pytest.mark.parametrize("row", ["[0.9, 0.1, null]", '{"0": 0.9, "1": 0.1}'])
def test_explain_takes_the_row_of_an_array(inspect, row):
    model = small("lmht").fit(*grid(500))
    assert inspect(model, "--explain", row) == f"{model.explain_one({0: 0.9, 1: 0.1})}\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--explain", "{x: 1}"], "cannot be read"),
        (["--explain", "7"], "a JSON object or list"),
        (["--explain", '{"y": 1}'], "none of the model's features: x"),
        (["--explain", "{}", "--dot"], "cannot be combined"),
        (["--depth", "-1"], "0 or more"),
        (["--key", "pump1"], "needs a daemon's"),
        (["--tree", "1"], "tree must be from 0 to 0"),
    ],
)
def test_a_wrong_option_is_named(inspect, options, message):
    assert message in inspect(teach(LMHT(), step(10)), *options, status=1)


@pytest.mark.heavy
def test_a_daemons_model_by_its_key(tmp_path):
    daemon = pytest.importorskip("support.daemon", reason="needs the daemon's libraries")
    text = 'key_field = "device"\n[[source]]\ntype = "mqtt"\ntopic = "in"\n[label]\nfield = "y"'
    site = daemon.Offline(tmp_path, text).start()
    site.send("in", daemon.step(300, device="pump") + daemon.step(7, device="fan"))
    site.stop()
    assert site.report("inspect", "--key", "fan")["rows_learned"] == 7
    assert site.command("inspect", "--key", "pump", "--explain", '{"x": 0.9}').startswith("hi (")
    for options, message in ([], "key"), (["--key", "lamp"], "'lamp'"):
        with pytest.raises(daemon.CommandError, match=message):
            site.command("inspect", *options)
