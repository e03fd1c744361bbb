"""The core makes the same splits, at the same rows, as a tree that can be checked by eye."""

import functools
import random

import pytest
from support.reference_tree import ReferenceTree

from edge_ht import GAHT, LMHT

GROWTH = {"grace_period": 50, "delta": 0.01, "tau": 0.1}
STATES = {"deactivate_threshold": 0.7, "grow_fast_threshold": 1.3}


def stream(seed, count=2500):
    draw = random.Random(seed)
    for _ in range(count):
        x = {"a": draw.random(), "b": draw.gauss(50, 10), "c": draw.expovariate(1)}
        x["mode"] = draw.choice(["eco", "boost", "away", "night", "guest", "dry"])
        y = 2 if x["mode"] == "away" and x["c"] > 0.3 else int(x["a"] + x["b"] / 40 > 1.7)
        yield x, draw.randrange(3) if draw.random() < 0.05 else y


@functools.cache
def grown_by_reference(seed, **arguments):
    tree = ReferenceTree(**arguments)
    return tree, [tree.learn_one(x, y) or tree.n_leaves for x, y in stream(seed)]


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("model_type", "arguments"), [(LMHT, GROWTH), (GAHT, GROWTH | STATES)])
def test_the_same_splits_at_the_same_rows(model_type, arguments, seed, kernel):
    reference, leaves_by_row = grown_by_reference(seed, **arguments)
    model = model_type(**arguments)
    assert [
        model.learn_one(x, y) or (model.n_nodes + 1) // 2 for x, y in stream(seed)
    ] == leaves_by_row
    assert reference.n_leaves >= 4
    for node, test in zip(model.nodes(), reference.tests(), strict=True):
        feature, value = test or (None, None)
        assert node.get("feature") == feature
        if isinstance(value, float):
            assert node["above"] == pytest.approx(value, rel=1e-4)
        else:
            assert node.get("equals") == value


@pytest.mark.heavy
@pytest.mark.parametrize("threshold", STATES)
def test_each_leaf_state_shapes_these_trees(threshold):
    without = {name: value for name, value in STATES.items() if name != threshold}
    assert any(
        grown_by_reference(seed, **GROWTH, **STATES)[1]
        != grown_by_reference(seed, **GROWTH, **without)[1]
        for seed in range(6)
    )
