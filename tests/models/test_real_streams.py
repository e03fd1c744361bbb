"""The accuracy that the manual claims, on the streams and in the regimes of scripts/compare."""

import os
from statistics import fmean

import numpy as np
import pytest

pytest.importorskip("pandas")

from peers import streams
from peers.measures import recorded_arf
from peers.protocol import REGIMES, on_arrays, task

from edge_ht import ARF, GAHT, LMHT, CompactGAHT

pytestmark = [
    pytest.mark.skipif("EDGE_HT_DATA" not in os.environ, reason="EDGE_HT_DATA is not set"),
    pytest.mark.heavy,
]


def mean_accuracy(model, regime="in order"):
    return fmean(on_arrays(model, task(streams.load(n), regime)).accuracy for n in streams.REAL)


def moa_forest(regime="in order"):
    return fmean(recorded_arf()[name][regime] for name in streams.REAL)


@pytest.mark.parametrize("regime", REGIMES)
def test_compact_leads_moas_forest_by_a_point(regime):
    assert mean_accuracy(CompactGAHT, regime) >= moa_forest(regime) + 1


def test_gaht_leads_lmht():
    assert mean_accuracy(GAHT) >= mean_accuracy(LMHT) + 0.5


def test_arf_matches_moas():
    assert mean_accuracy(ARF) >= moa_forest() - 0.3


def test_classes_never_taught_rank_as_unfamiliar():
    from sklearn.metrics import roc_auc_score

    X, y, _ = streams.load("shuttle")
    usual, first_half = y == np.bincount(y).argmax(), np.arange(len(y)) < len(y) // 2
    model = CompactGAHT().partial_fit(X[usual & first_half], y[usual & first_half])
    assert roc_auc_score(~usual[~first_half], model.unfamiliar(X[~first_half])) >= 0.95
