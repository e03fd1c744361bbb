"""Small streams and models for the tests of the models."""

import random

import numpy as np

from edge_ht.models import MODEL_TYPES, create


def is_forest(kind):
    return "n_trees" in MODEL_TYPES[kind].argument_names()


def small(kind, **arguments):
    """A model that is quick to run, and that grows a real tree within a thousand rows."""
    eager = {"n_trees": 4, "grace_period": 30, "delta": 0.01, "tau": 0.2}
    valid = MODEL_TYPES[kind].argument_names()
    return create(kind, **{k: v for k, v in eager.items() if k in valid} | arguments)


def step(count, first=0, features=lambda i, x: {"x": x}):
    """Rows whose x runs over a hundred levels, labelled `hi` from 0.5 up."""
    for i in range(first, first + count):
        x = 37 * i % 100 / 100
        yield features(i, x), "hi" if x >= 0.5 else "lo"


def rough(count, seed=0):
    """Numbers with gaps and an offset, words, a late feature and a late class."""
    draw = random.Random(seed)
    rows = []
    for i in range(count):
        level, load, mode = draw.random(), draw.random(), draw.choice(["eco", "boost", "away"])
        x = {"level": level, "meter": 1.7e9 + load, "mode": mode, "door": draw.random() < 0.3}
        if draw.random() < 0.2:
            x[draw.choice(["level", "mode"])] = None
        if i > count // 3:
            x["late"] = draw.gauss(0, 1e-6)
        y = "low" if level < 0.4 else "busy" if load > 0.5 else "idle"
        rows.append((x, "alarm" if i > count // 2 and mode == "away" and x["door"] else y))
    return rows


def archived(seed):
    """The kind of rows that the models in tests/models/saved were taught: rough, with codes."""
    return [(x | {"room": i % 3 - 1}, y) for i, (x, y) in enumerate(rough(1500, seed))]


def grid(count, columns=4, seed=0):
    """An array whose three classes depend on its first two columns."""
    X = np.random.default_rng(seed).random((count, columns))
    return X, np.where(X[:, 0] < 0.4, 0, np.where(X[:, 1] < 0.5, 1, 2))


def chain(count):
    """x only rises and the label keeps flipping, so each split is below the one before."""
    return np.arange(count, dtype=float)[:, None], np.arange(count) // 100 % 2


def teach(model, rows):
    for x, y in rows:
        model.learn_one(x, y)
    return model


def accuracy(model, rows):
    return np.mean([model.predict_one(x) == y for x, y in rows])


def all_nodes(model):
    return [node for tree in range(getattr(model, "n_trees", 1)) for node in model.nodes(tree)]
