from functools import partial

import numpy as np
import pytest

from edge_ht import ARF, LMHT, LMHTForest, generators
from edge_ht.errors import InputError, LimitError
from edge_ht.models import from_bytes

either = pytest.mark.parametrize("kind", [ARF, LMHTForest])
VARIANTS = {
    "fast": {},
    "moderate": {"detector": "moderate"},
    "page-hinkley": {"detector": "page-hinkley"},
    "no background": {"background_trees": False},
    "majority vote": {"weighted_vote": False},
    "square root": {"max_features": "sqrt"},
}


def flipping(rows=8000):
    """The rule turns into its opposite halfway."""
    X = np.random.default_rng(0).random((rows, 4))
    return X, (X[:, 0] > 0.5) ^ (np.arange(rows) >= rows // 2)


def split_features(model, tree=0):
    return {node["feature"] for node in model.nodes(tree) if "feature" in node}


@pytest.mark.parametrize(
    "make",
    [*(partial(ARF, **arguments) for arguments in VARIANTS.values()), LMHTForest],
    ids=[*VARIANTS, "lmht-forest"],
)
def test_a_drift_replaces_trees_also_across_a_reload(make):
    (X, y), model = flipping(), make(n_trees=10)
    model.partial_fit(X[:4010], y[:4010])
    assert model.drifts <= 1
    reloaded = from_bytes(model.to_bytes())
    answers = model.test_then_train(X[4010:], y[4010:])
    assert model.drifts >= 8
    assert np.mean(answers[500:1500] == y[4510:5510]) > 0.93
    assert reloaded.partial_fit(X[4010:], y[4010:]).to_bytes() == model.to_bytes()


def test_without_detectors_no_tree_is_replaced():
    (X, y), model = flipping(), ARF(n_trees=10, detector="none")
    roots = [model.fit(X[:rows], y[:rows]).nodes()[0]["above"] for rows in (4000, 8000)]
    assert model.drifts == 0
    assert roots[0] == pytest.approx(roots[1], abs=1e-3)


def test_every_argument_changes_the_result():
    X, y, _ = generators.rbf(12_000)
    y ^= np.random.default_rng(0).random(len(y)) < np.linspace(-0.2, 0.8, len(y))  # a slow drift
    changes = [*VARIANTS.values(), {"seed": 2}, {"poisson": 1}, {"leaf_prediction": "majority"}]
    changes += [{"warning_delta": 0.9}, {"drift_delta": 0.9}, {"detector": "none"}]
    results = {
        ARF(n_trees=5, **change).test_then_train(X, y, proba=True)[1].tobytes()
        for change in changes
    }
    assert len(results) == len(changes)


def test_a_forest_beats_one_tree():
    X, y, _ = generators.rbf(10_000, classes=5)
    tree, light, adaptive = (
        np.mean(model.test_then_train(X, y) == y)
        for model in (LMHT(), LMHTForest(n_trees=20), ARF(n_trees=20))
    )
    assert tree + 0.02 < light < adaptive


@pytest.mark.parametrize(
    ("max_features", "count"),
    [(0.6, 18), (1.0, 30), (1, 1), (99, 30), ("sqrt", 6), ("floor-sqrt", 5)],
)
def test_a_leaf_observes_as_many_features_as_asked(max_features, count):
    y = np.arange(40) % 2
    X = y[:, None] + np.random.default_rng(0).random((40, 30)) / 2
    model = ARF(n_trees=1, max_features=max_features, grace_period=1e6).fit(X, y)
    assert len(model.explain_one(dict(enumerate(X[0])))["features"]) == count


@either
def test_a_leaf_whose_features_are_constant_picks_others(kind):
    X = np.zeros((6000, 6))
    X[:, 4] = np.random.default_rng(0).random(6000)
    model = kind(n_trees=8, max_features=2).fit(X, X[:, 4] > 0.5)
    assert [split_features(model, tree) for tree in range(8)] == [{4}] * 8


def test_a_trickle_of_new_features_does_not_wipe_what_leaves_know():
    rng, model, right = np.random.default_rng(0), ARF(n_trees=5), []
    for i in range(1500):
        x = rng.random()
        row = {f"copy{j}": x for j in range(100)} | {f"word{i // 5}": 1}
        right.append(model.test_then_train_one(row, x > 0.5) == (x > 0.5))
    assert np.mean(right[500:]) > 0.95


@either
def test_there_is_an_answer_when_no_tree_has_drawn_the_row(kind):
    model = kind(n_trees=1, poisson=0.01)
    model.learn_one({"x": 1}, "first")
    model.learn_one({"x": 2}, "second")
    assert model.nodes()[0]["weights"] == []
    assert model.predict_proba_one({"x": 1}) == {"first": 0, "second": 1}


@either
def test_the_least_budget_is_enough(kind):
    X, y, nominal = generators.agrawal(5000, function=2)
    budget = 1
    while True:
        try:
            model = kind(n_trees=4, max_bytes=budget, nominal=nominal).fit(X[:50], y[:50])
            break
        except LimitError as error:
            budget = int(str(error).split()[-1].replace(",", ""))
    for rows in np.split(np.arange(5000), 100):
        assert model.partial_fit(X[rows], y[rows] ^ (rows > 2500)).nbytes <= budget


def test_wide_binary_rows_take_little_memory():
    X = (np.random.default_rng(0).random((300, 40_000)) < 0.02).astype(float)
    y = np.arange(300) % 2
    X[:, ::20] = y[:, None]
    model = ARF(max_features="sqrt")
    assert np.mean(model.test_then_train(X, y)[100:] == y[100:]) > 0.95
    assert model.nbytes < 8 << 20


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_trees", value) for value in (0, 4097, 2.5, "ten")),
        *(("max_features", value) for value in (0, 0.0, 1.5, -1, "log2", None, True)),
        *(("cores", value) for value in (3, "0", [-1], [10**6], [0])),
        ("n_threads", 0),
        ("seed", -1),
        ("poisson", 0),
        ("detector", "ddm"),
        ("drift_delta", 0),
        ("warning_delta", 2),
        ("background_trees", "no"),
        ("weighted_vote", None),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(InputError, match=name):
        ARF(**{name: value})
