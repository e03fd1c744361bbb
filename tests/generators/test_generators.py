from functools import partial

import numpy as np
import pytest

from edge_ht import generators as g
from edge_ht.errors import InputError

ALL = {f.__name__: f for f in (g.led, g.sea, g.agrawal, g.rbf, g.hyperplane, g.waveform)}
ALL |= g.ARF_PAPER


def shares(y):
    return 100 * np.bincount(y) / len(y)


@pytest.mark.parametrize("name", ALL)
def test_a_seed_fixes_the_stream(name):
    X, y, nominal = ALL[name](500, seed=3)
    again, other = ALL[name](500, seed=3), ALL[name](500, seed=4)
    assert (X.dtype, y.dtype, y.shape, X.flags.c_contiguous) == (float, np.int32, (500,), True)
    assert np.array_equal(X, again.X)
    assert np.array_equal(y, again.y)
    assert not np.array_equal(X, other.X)
    assert np.array_equal(X[:, nominal], X[:, nominal].round())
    assert ALL[name](0).X.shape == (0, X.shape[1])


def test_random_concepts_have_the_class_shares_of_moas():
    assert shares(g.random_tree(400_000).y) == pytest.approx([42.18, 57.82], abs=0.3)
    expected = [26.10, 16.63, 17.96, 9.24, 30.06]
    assert shares(g.rbf(400_000, classes=5).y) == pytest.approx(expected, abs=0.3)


def test_led_shows_its_digit_in_the_swapped_columns():
    X, y, _ = g.led(500, noise=0, swapped=3)
    assert np.unique(X[y == 4][:, [7, 8, 9, 3, 4, 5, 6]], axis=0).tolist() == [
        [0, 1, 1, 1, 0, 1, 0]
    ]
    assert X[y == 8, :3].mean() < 0.8
    X, y, _ = g.led(50_000)
    assert X[y == 8, :7].mean() == pytest.approx(0.9, abs=0.01)


def test_sea_flips_a_tenth_of_its_labels():
    X, y, _ = g.sea(50_000, function=4)
    assert np.mean(y == (X[:, 0] + X[:, 1] > 9.5)) == pytest.approx(0.9, abs=0.01)


def approved(function, salary, commission, age, education, car, zip_code, house, years, loan):
    """Agrawal's rules, a row at a time."""

    def by_age(young, middle, old):
        return young if age < 40 else middle if age < 60 else old

    def among(value, *ranges):
        low, high = by_age(*ranges)
        return low <= value / 1000 <= high

    usual = (50, 100), (75, 125), (25, 75)
    schooled = education in by_age((0, 1), (1, 2, 3), (2, 3, 4))
    net = 2 * (salary + commission) / 3
    return [
        by_age(True, False, True),
        among(salary, *usual),
        schooled,
        among(salary, (25, 75), (50, 100), (50, 100)) if schooled else among(salary, *usual),
        among(loan, (100, 300), (200, 400), (300, 500))
        if among(salary, *usual)
        else among(loan, (200, 400), (300, 500), (100, 300)),
        among(salary + commission, *usual),
        net - loan / 5 > 20_000,
        net - 5000 * education > 20_000,
        net - 5000 * education - loan / 5 > 10_000,
        net - 5000 * education + house * max(0, years - 20) / 10 / 5 > 10_000,
    ][function - 1]


@pytest.mark.parametrize("function", range(1, 11))
def test_agrawal_follows_its_rules(function):
    X, y, _ = g.agrawal(2000, function=function, noise=0)
    assert y.tolist() == [not approved(function, *row) for row in X]


def test_only_moving_centroids_move_and_they_stay_in_the_cube():
    still, moved = g.rbf(20_000), g.rbf(20_000, speed=1e-3, moving=10)
    shift = np.abs(moved.X - still.X).max(axis=1)
    assert 0.05 < np.mean(shift > 0) < 0.4
    assert 0.5 < shift.max() <= 1


def test_a_hyperplane_turns():
    still, moved = (g.hyperplane(50_000, noise=0, speed=s, moving=10) for s in (0, 1e-3))
    assert still.y.mean() == pytest.approx(0.5, abs=0.01)
    assert np.mean(still.y[:100] != moved.y[:100]) < 0.05 < np.mean(still.y != moved.y)


def test_waveform_classes_peak_where_their_waves_do():
    X, y, _ = g.waveform(30_000, irrelevant=19)
    means = np.array([X[y == label][:, [6, 10, 14, 30]].mean(axis=0) for label in range(3)])
    assert means == pytest.approx(np.array([[3, 2, 3, 0], [4, 4, 1, 0], [1, 4, 4, 0]]), abs=0.1)


def constant(label, rows, seed):
    return g.Stream(np.full((rows, 1), label), np.full(rows, label), [])


def test_drift_changes_abruptly_or_along_a_sigmoid():
    concepts = [partial(constant, label) for label in range(3)]
    assert g.drift(9, concepts, width=0.01).y.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    X, y, _ = g.drift(300_000, concepts, width=20_000)
    assert np.array_equal(X[:, 0], y)
    assert y[104_000:106_000].mean() == pytest.approx(1 / (1 + np.exp(-1)), abs=0.03)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: g.sea(1, function=0), "function"),
        (lambda: g.led(1, noise=10), "noise"),
        (lambda: g.drift(10, [g.sea, g.led]), "same columns"),
    ],
)
def test_a_wrong_argument_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
