"""Inputs that have broken other stream learners, for every model and kernel, at its defaults."""

import gc
import math
import os
import pickle
import random
import re
import subprocess
import sys

import numpy as np
import pytest
from support.streams import accuracy, all_nodes, chain, is_forest, rough, small, step, teach

import edge_ht
from edge_ht.errors import LimitError
from edge_ht.models import MODEL_TYPES, create, from_bytes, storage

pytestmark = pytest.mark.usefixtures("kernel")
TREES = [kind for kind in MODEL_TYPES if not is_forest(kind)]


@pytest.fixture(
    params=[pytest.param(k, marks=[pytest.mark.heavy] * is_forest(k)) for k in MODEL_TYPES]
)
def kind(request):
    return request.param


@pytest.fixture
def model(kind):
    return create(kind)


def assert_sound(model, x):
    label, probabilities = model.predict_one(x), model.predict_proba_one(x)
    assert list(probabilities) == model.labels
    assert all(0 <= p <= probabilities[label] for p in probabilities.values())
    assert math.fsum(probabilities.values()) == pytest.approx(1, abs=1e-12)
    return label


def region(label, low, count):
    return [({"x": low + x["x"]}, label) for x, _ in step(count)]


def test_l1_no_answer_before_the_first_label(model, tmp_path):
    model.save(tmp_path / "blank.eht")
    for blank in model, edge_ht.load(tmp_path / "blank.eht"):
        assert blank.predict_one({"x": 1.0}) is None
        assert blank.predict_proba_one({"x": 1.0}) == {}
        assert blank.explain_one({"x": 1.0})["label"] is None
        assert blank.predict([[1.0]]).mask.all()
        assert blank.predict_proba([[1.0]]).shape == (1, 0)
        assert blank.test_then_train_one({"x": 0.0}, "lo") is None
        assert blank.predict_one({"x": 0.0}) == "lo"
        assert accuracy(teach(blank, step(2000)), step(100)) >= 0.95


def test_l2_zero_variance_is_information(model):
    teach(model, [({"door": 0.0}, "shut"), ({"door": 1.0}, "open")] * 25)
    assert [model.predict_one({"door": door}) for door in (0.0, 1.0)] == ["shut", "open"]


def test_l3_a_rare_class_is_found(model):
    faults = np.arange(20_000) % 200 == 199
    X = np.random.default_rng(3).random((20_000, 1)) + 2 * faults[:, None]
    predicted = model.test_then_train(X, np.where(faults, "fault", "ok"))
    assert model.predict_one({0: 2.5}) == "fault"
    assert (predicted[faults] == "fault").mean() >= 0.9
    assert (predicted[~faults] == "ok").mean() >= 0.99


@pytest.mark.parametrize("nothing", [math.nan, None, math.inf, -math.inf])
def test_l4_a_feature_that_is_always_missing(model, nothing):
    def features(_, x):
        return {"dead": nothing, "x": x}

    assert accuracy(teach(model, step(2000, 0, features)), step(100, 0, features)) >= 0.95
    assert {node.get("feature") for node in all_nodes(model)} == {"x", None}


def test_l5_rows_that_lack_a_tested_feature(model):
    teach(model, step(2000))
    assert (
        model.answer_one({}) == model.answer_one({"x": None}) == model.answer_one({"x": math.nan})
    )
    assert_sound(model, {})
    teach(model, [({}, "dark")] * 3000)
    assert model.rows_learned == 5000
    assert model.predict_one({}) == "dark"


def test_l6_a_late_feature_is_used(model):
    draw = random.Random(6)

    def features(_, x):
        return {"noise": draw.random(), "x": x}

    teach(model, [({"noise": draw.random()}, draw.choice(["lo", "hi"])) for _ in range(500)])
    assert accuracy(teach(model, step(3000, 0, features)), step(100, 0, features)) >= 0.95


def test_l7_a_late_class(model):
    teach(model, [*step(1000), *region("fault", 2, 300)])
    assert sorted(model.labels) == ["fault", "hi", "lo"]
    assert_sound(model, {"x": 0.2})
    assert assert_sound(model, {"x": 2.5}) == "fault"


@pytest.mark.parametrize("single", TREES)
def test_l8_classes_taught_one_after_another(single):
    rows = region("a", 0, 1000) + region("b", 2, 1000) + region("c", 4, 1000)
    model = teach(create(single), rows)
    assert [model.predict_one({"x": x}) for x in (0.5, 2.5, 4.5)] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("modes", "nominal"), [(("eco", "boost", "away"), None), ((-1, 51, 1243), ["mode"])]
)
@pytest.mark.parametrize("pairs", [25, 1000])
def test_l9_a_new_category(kind, modes, nominal, pairs):
    eco, boost, away = ({"mode": mode} for mode in modes)
    model = teach(create(kind, nominal=nominal), [(eco, "lo"), (boost, "hi")] * pairs)
    assert assert_sound(model, away) in ("lo", "hi")
    assert teach(model, [(away, "off")] * 300).predict_one(away) == "off"


@pytest.mark.heavy
def test_l10_unique_strings_and_timestamps(model):
    def features(i, x):
        return {"id": f"row-{i}", "time": 1.7e9 + i, "x": x}

    teach(model, step(2000, 0, features))
    assert accuracy(model, step(100, 2000, features)) >= 0.95
    teach(model, step(8000, 2000, features))
    assert accuracy(model, step(100, 10_000, features)) >= 0.95
    assert len(re.findall(rb"row-\d", model.to_bytes())) < 100
    assert model.nbytes / model.n_nodes < 16 << 10


def test_l11_many_large_copies_of_a_feature(model):
    def features(_, x):
        return dict.fromkeys(range(500), 1000 * x)

    teach(model, step(150, 0, features))
    assert [assert_sound(model, features(0, x)) for x in (0.1, 0.9)] == ["lo", "hi"]


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-9), (1.7e9, 1e-9)])
def test_l12_offsets_and_scales(model, offset, scale):
    def features(_, x):
        return {"x": (x + offset) * scale}

    assert accuracy(teach(model, step(2000, 0, features)), step(100, 0, features)) >= 0.95


@pytest.mark.parametrize("power", [24, 32])
def test_l13_the_count_of_rows_keeps_rising(model, power):
    meta, core = storage.unpack(teach(model, step(10)).to_bytes())
    assert core[:12] == b"ROWS" + (10).to_bytes(8, "little")
    start = 2**power - 3
    aged = from_bytes(storage.pack(meta, b"ROWS" + start.to_bytes(8, "little") + core[12:]))
    counts = [aged.learn_one(x, y) or aged.rows_learned for x, y in step(6)]
    assert counts == list(range(start + 1, start + 7))
    assert from_bytes(aged.to_bytes()).rows_learned == start + 6


@pytest.mark.parametrize("single", TREES)
@pytest.mark.parametrize("power", [24, 32])
def test_l13_a_leaf_counts_each_row(single, power):
    model = create(single)
    model.learn_one({"x": 0.5}, "a", w=2**power)
    for more in range(1, 6):
        model.learn_one({"x": 0.5}, "a")
        assert model.nodes()[0]["weights"] == [["a", 2**power + more]]


@pytest.mark.heavy
def test_l13_means_keep_moving(kind):
    """Each class passes a weight of 2^32 in one leaf; then both move up."""
    still = {"n_trees": 1, "grace_period": 1e18, "detector": "none", "drift_delta": 1e-30}
    valid = MODEL_TYPES[kind].argument_names()
    model = create(kind, **{k: v for k, v in still.items() if k in valid})
    y = np.arange(700_000) % 2
    X = np.random.default_rng(13).random((len(y), 1)) + 3 * y[:, None]
    model.partial_fit(X[:2050], y[:2050], sample_weight=2**22)
    assert model.predict([[0.5], [3.5]]).tolist() == [0, 1]
    model.partial_fit(X + 3, y).partial_fit(X + 3, y)
    assert model.predict([[3.5], [6.5]]).tolist() == [0, 1]


@pytest.mark.parametrize("size", [pytest.param(1, marks=pytest.mark.heavy), 7, 2000])
def test_l14_batches_of_any_size(kind, size):
    rows = list(step(2000, 0, lambda _, x: {0: x}))
    X, y = np.array([[x[0]] for x, _ in rows]), [label for _, label in rows]
    model = create(kind)
    for first in range(0, 2000, size):
        model.partial_fit(X[first : first + size], y[first : first + size])
    assert model.to_bytes() == teach(create(kind), rows).to_bytes()


@pytest.mark.heavy
def test_l15_carrying_on_in_a_new_process(model, kernel, tmp_path):
    rows, path = rough(2000), tmp_path / "model.eht"
    teach(model, rows[:1000]).save(path)
    program = (
        "import pickle, sys, edge_ht; model = edge_ht.load(sys.argv[1]); "
        "[model.learn_one(*row) for row in pickle.load(sys.stdin.buffer)]; "
        "model.save(sys.argv[1]); print(edge_ht.simd(), 'numpy' in sys.modules)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program, path],
        input=pickle.dumps(rows[1000:]),
        env=os.environ | {"EDGE_HT_SIMD": kernel},
    )
    assert printed.decode().split() == [kernel, "False"]
    assert path.read_bytes() == teach(model, rows[1000:]).to_bytes()


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("kind", "new"), [(kind, create) for kind in MODEL_TYPES] + [(kind, small) for kind in TREES]
)
def test_l16_the_budget_holds_and_learning_goes_on(kind, new):
    """At their defaults, plain trees grow too slowly to meet the budget; small() ones do."""
    budget = 256 << 10
    model = new(kind, max_bytes=budget, **({"n_trees": 10} if is_forest(kind) else {}))
    draw = np.random.default_rng(16)
    for phase in range(10):
        right = []
        for _ in range(40):
            X = draw.random((500, 20))
            y = (3 * (X[:, 2 * phase] + X[:, 2 * phase + 1])).astype(int)
            right.append((model.test_then_train(X, y) == y).mean())
            assert model.nbytes <= budget
        assert np.mean(right[-10:]) > max(right[0], 5 / 18)  # the share of the commonest class


def test_l16_a_budget_too_small_to_start_names_the_minimum(kind):
    with pytest.raises(LimitError, match=r"max_bytes is too small.* minimum is \d+") as refusal:
        create(kind, max_bytes=100)
    minimum = int(str(refusal.value).split()[-1])
    assert teach(create(kind, max_bytes=minimum), step(600)).nbytes <= minimum
    with pytest.raises(LimitError):
        create(kind, max_bytes=minimum - 1)


@pytest.mark.heavy
def test_l17_a_chain_of_any_depth(kind):
    deep = {"n_trees": 1, "detector": "none", "drift_delta": 1e-30}
    valid = MODEL_TYPES[kind].argument_names()
    model = create(kind, max_bytes=32 << 20, **{k: v for k, v in deep.items() if k in valid})
    X, y = chain(210_000)
    model.fit(X, y)
    last = {0: X[-1, 0]}
    depth = len(model.explain_one(last)["path"])
    assert depth > sys.getrecursionlimit()
    assert_sound(model, last)
    copy = from_bytes(model.to_bytes())
    assert copy.nodes() == model.nodes()
    assert copy.answer_one(last) == model.answer_one(last)
    del model, copy
    gc.collect()


@pytest.mark.parametrize("sighting", [10, 299])
def test_l19_one_sighting_is_not_certainty(model, sighting):
    draw = random.Random(19)

    def row(label, guest):
        return {j: draw.gauss(3 * (label == "awake"), 1) for j in range(5)} | {"guest": guest}

    for i in range(300):
        label = "bed" if i == sighting else draw.choice(["awake", "bed"])
        model.learn_one(row(label, "cat" if i == sighting else "nobody"), label)
    assert model.predict_one(dict.fromkeys(range(5), 3.0) | {"guest": "cat"}) == "awake"


class TestCompact:
    def test_l20_a_spike_does_not_flatten_a_scale(self):
        rows = step(2000, 0, lambda i, x: {"x": x if i % 500 else 1e9})
        assert accuracy(teach(create("compact"), rows), step(100)) >= 0.95

    @pytest.mark.parametrize("seed", range(3))
    def test_l21_rooms_taught_one_after_another(self, seed):
        draw = random.Random(seed)
        centres = [(4 * (room % 4), 4 * (room // 4)) for room in range(8)]

        def visit(room):
            for _ in range(75):
                place = [middle + draw.uniform(-1.5, 1.5) for middle in centres[room]]
                heard = [math.dist(place, at) * draw.lognormvariate(0, 0.2) for at in centres]
                yield {at: d for at, d in enumerate(heard) if d < 7}, f"room {room}"

        model = teach(create("compact"), (row for room in range(8) for row in visit(room)))
        assert min(accuracy(model, visit(room)) for room in range(8)) >= 0.8

    @pytest.mark.heavy
    def test_l22_what_nothing_contradicted_is_not_forgotten(self):
        draw, model = np.random.default_rng(22), create("compact")
        model.partial_fit(draw.random((300, 6)) + 2, ["fault"] * 300)
        fullest = 0
        for _ in range(20):
            X = draw.random((50_000, 6))
            y = np.sin(12 * X[:, 0]) * np.sin(12 * X[:, 1]) + X[:, 2] - draw.random(len(X)) > 0
            model.partial_fit(X, np.where(y, "busy", "idle"))
            fullest = max(fullest, model.nbytes)
        assert 0.9 * model.max_bytes < fullest <= model.max_bytes
        assert (model.predict(draw.random((200, 6)) + 2) == "fault").mean() >= 0.95
