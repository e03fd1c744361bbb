"""Random streams of awkward rows, against the promises that hold for any stream."""

import json
import math
import random

import numpy as np
import pytest
from support.streams import all_nodes, small

from edge_ht.errors import LimitError
from edge_ht.models import available_simd, from_bytes, simd, use_simd

WILD = [1e308, -1e308, 5e-324, -0.0, 1e-40, 1e39, 2.0**30, math.inf, math.nan, None, "odd"]


def random_column(draw, count):
    scale, offset = 10.0 ** draw.randint(-12, 12), draw.choice([0, 0, 1.7e9])
    value = draw.choice(
        [
            lambda i, y: offset + scale * draw.gauss(y, 1),
            lambda i, y: scale * draw.paretovariate(0.3),
            lambda i, y: float(draw.random() < (y + 1) / 8),
            lambda i, y: float(draw.random() < 0.02),
            lambda i, y: offset + i,
            lambda i, y: 1.1**i,
            lambda i, y: offset,
            lambda i, y: y * 7 + draw.randrange(3),
            lambda i, y: f"word {y + draw.randrange(3)}",
            lambda i, y: f"id {draw.randrange(count)}",
        ]
    )
    start, wild = draw.choice([0, 0, 0, count // 2]), draw.choice([0, 0, 0, 0.01, 0.3])
    return lambda i, y: (
        None if i < start else draw.choice(WILD) if draw.random() < wild else value(i, y)
    )


def random_stream(draw):
    count, n_classes = draw.choice([20, 300, 700]), draw.choice([1, 2, 3, 9, 20])
    columns = [random_column(draw, count) for _ in range(draw.choice([1, 3, 8, 9, 20, 40]))]
    y = [draw.randrange(1 + n_classes * i // count) for i in range(count)]
    X = np.array([[column(i, label) for column in columns] for i, label in enumerate(y)], object)
    weights = draw.choice([[1], [1], [0, 0.5, 1, 30], [1e-9, 1, 1e12]])
    return X, y, draw.choices(weights, k=count)


def within_a_tight_budget(kind, arguments, X, y, slack):
    """Find the budget as a user would, from the minimum that each refusal names."""
    budget = 1
    while True:
        try:
            small(kind, max_bytes=budget, **arguments).fit(X, y)
            return lambda: small(kind, max_bytes=int(budget * slack), **arguments)
        except LimitError as refusal:
            minimum = int(str(refusal).split()[-1])
            assert minimum > budget
            budget = minimum


@pytest.fixture(autouse=True)
def _keep_the_kernel():
    before = simd()
    yield
    use_simd(before)


@pytest.mark.parametrize(
    "seed", [pytest.param(s, marks=[pytest.mark.heavy] * (s > 3)) for s in range(30)]
)
def test_any_stream_gives_one_sound_model_however_it_is_fed(kind, seed):
    draw = random.Random(seed)
    X, y, weights = random_stream(draw)
    arguments = {"nominal": draw.choice([None, [0]]), "grace_period": draw.choice([3, 30])}
    new_model = within_a_tight_budget(kind, arguments, X, y, draw.choice([1, 2, 50]))

    whole = new_model()
    expected, probabilities = whole.test_then_train(X, y, weights, proba=True)
    np.testing.assert_allclose(probabilities.sum(axis=1), ~expected.mask, rtol=1e-9)
    assert (probabilities >= 0).all()
    json.dumps([all_nodes(whole), whole.explain_one(dict(enumerate(X[-1])))], allow_nan=False)

    model, answers = new_model(), []
    while (i := len(answers)) < len(y):
        use_simd(draw.choice(available_simd()))
        if i and draw.random() < 0.9:  # only an array tells of last columns that are missing
            answers.append(model.test_then_train_one(dict(enumerate(X[i])), y[i], weights[i]))
        else:
            rows = slice(i, i + draw.randint(1, 80))
            answers += model.test_then_train(X[rows], y[rows], weights[rows]).tolist()
            model = from_bytes(model.to_bytes())
        assert model.nbytes <= model.max_bytes
    assert answers == expected.tolist()
    assert (model.nbytes, model.nodes()) == (whole.nbytes, whole.nodes())
    assert model.to_bytes() == whole.to_bytes()
