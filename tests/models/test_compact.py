"""What CompactGAHT promises beyond the cases that every model passes."""

import numpy as np
import psutil
import pytest
from support.streams import accuracy, teach

from edge_ht import CompactGAHT


def clouds(draw, labels, distance, features=8):
    """Unit noise about a centre for each class; any two centres lie `distance` apart."""
    return draw.normal(size=(len(labels), features)) + np.eye(features)[labels] * distance / 2**0.5


@pytest.mark.heavy
def test_a_full_tree_follows_a_changing_xor_and_does_not_grow():
    draw, model = np.random.default_rng(3), CompactGAHT(max_bytes=96 << 10)
    ends, resident = [], []
    for _ in range(24):
        X = draw.random((100_000, 9))
        first, second = draw.choice(9, 2, replace=False)
        y = (X[:, first] > 0.5) ^ (X[:, second] > 0.5)
        ends.append((model.test_then_train(X, y) == y)[-10_000:].mean())
        resident.append(psutil.Process().memory_info().rss)
        assert model.nbytes <= model.max_bytes
    assert min(ends[12:]) > 0.9
    assert min(resident[-6:]) < max(resident[:6]) + (1 << 20)


@pytest.mark.parametrize(("classes", "rows", "rounds"), [(2, 100, 1), (2, 5000, 1), (4, 300, 3)])
def test_noisy_states_taught_in_turn_are_told_apart_afterwards(classes, rows, rounds):
    draw = np.random.default_rng(rows)
    taught, asked = (
        np.tile(np.arange(classes).repeat(rows), rounds),
        draw.integers(classes, size=2000),
    )
    model = CompactGAHT().partial_fit(clouds(draw, taught, 3.5), taught)
    right = model.predict(clouds(draw, asked, 3.5)) == asked
    assert min(right[asked == label].mean() for label in range(classes)) > 0.7
    assert right.mean() > 0.85


@pytest.mark.heavy
@pytest.mark.parametrize("rows_after", [0, 20_000])
def test_a_fault_shown_briefly_to_a_grown_tree_is_found(rows_after):
    draw = np.random.default_rng(8)

    def usual(count):
        X = draw.normal(size=(count, 6))
        return X, np.where(X[:, 0] * X[:, 1] + draw.normal(size=count) > 0, "busy", "idle")

    def fault(count):
        return draw.normal([0, 0, 0, 5, -4, 0], 0.8, (count, 6))

    model = CompactGAHT().partial_fit(*usual(80_000)).partial_fit(fault(15), ["fault"] * 15)
    model.partial_fit(*usual(rows_after))
    assert (model.predict(fault(300)) == "fault").mean() > 0.9
    assert (model.predict(usual(3000)[0]) == "fault").mean() < 0.01
    features = model.explain_one(dict(enumerate([0, 0, 0, 5, -4, 0])))["features"]
    assert {item["name"] for item in features[:2]} == {3, 4}


def test_a_missing_value_is_evidence():
    """Zero is a usual reading, so only its absence tells the classes apart."""
    draw = np.random.default_rng(4)

    def rows(count):
        for home in draw.random(count) < 0.5:
            yield {"noise": draw.normal(), "signal": draw.normal() if home else None}, bool(home)

    assert accuracy(teach(CompactGAHT(), rows(300)), rows(200)) > 0.98


def test_codes_are_categories_and_not_quantities():
    draw = np.random.default_rng(5)
    codes, truth = draw.integers(60, size=3000), draw.integers(3, size=60)
    answers = CompactGAHT(nominal=[0]).test_then_train(codes[:, None], truth[codes])
    assert (answers == truth[codes])[-1000:].mean() > 0.98


@pytest.mark.parametrize("distance", [0, 1.5, 4])
def test_confidence_matches_accuracy(distance):
    draw = np.random.default_rng(6)
    y = draw.integers(3, size=20_000)
    answers, shares = CompactGAHT().test_then_train(clouds(draw, y, distance), y, proba=True)
    confidence, right = shares.max(axis=1)[1:], (answers == y)[1:]
    gaps = np.bincount((confidence * 10).astype(int), confidence - right)
    assert np.abs(gaps).sum() / len(y) < 0.05


@pytest.mark.parametrize("odd", [{"x": 9.0}, {"x": -9.0, "y": 9.0}, {"x": None}])
def test_a_row_unlike_any_taught_is_unfamiliar(odd):
    draw = np.random.default_rng(7)
    usual = [dict(zip("xyz", row, strict=True)) for row in draw.normal(size=(3000, 3)).tolist()]
    model = teach(CompactGAHT(), ((x, "ok") for x in usual[:2000]))
    assert np.mean([model.unfamiliar_one(x) > 0.5 for x in usual[2000:]]) < 0.02
    assert model.predict_one(usual[-1] | odd) == "ok"
    assert model.unfamiliar_one(usual[-1] | odd) > 0.5
