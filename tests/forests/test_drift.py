import copy
import math
import pickle

import numpy as np
import pytest

from edge_ht import ADWIN, PageHinkley
from edge_ht.errors import InputError, ModelFileError
from edge_ht.models import storage

either = pytest.mark.parametrize("kind", [ADWIN, PageHinkley])


def alarms(detector, values):
    return [i for i, value in enumerate(values) if detector.update(value)]


def coin(seed, *chances, each=3000):
    return np.random.default_rng(seed).random(each * len(chances)) < np.repeat(chances, each)


@either
def test_l18_one_event_after_a_step(kind):
    detector = kind()
    (found,) = alarms(detector, [0] * 1000 + [1] * 1000)
    assert 1000 <= found < 1064
    assert (detector.n_detections, detector.estimation) == (1, 1)


@either
@pytest.mark.parametrize(("mode", "stretches"), [("up", [1]), ("down", [2]), ("both", [1, 2])])
def test_mode_chooses_the_direction(kind, mode, stretches):
    found = alarms(kind(mode=mode), [0] * 1000 + [1] * 1000 + [0] * 1000)
    assert [i // 1000 for i in found] == stretches


def test_adwin_is_quiet_on_noise_and_sums_up_its_window():
    detector, values = ADWIN(delta=1e-5), coin(0, 0.2, each=50_000)
    assert not alarms(detector, values)
    assert detector.width == len(values)
    assert detector.estimation == pytest.approx(values.mean())
    assert detector.variance == pytest.approx(values.var())


@either
@pytest.mark.parametrize("seed", range(5))
def test_a_change_is_found_when_river_finds_it(kind, seed):
    drift = pytest.importorskip("river.drift")
    values = coin(seed, 0.05, 0.4).astype(float).tolist()
    theirs = getattr(drift, kind.__name__)()
    expected = next(i for i, x in enumerate(values) if theirs.update(x) or theirs.drift_detected)
    assert abs(alarms(kind(), values)[0] - expected) <= 32


@either
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_carries_on_as_the_original(kind, clone):
    values = coin(1, 0.1, 0.5, 0.1, each=500)
    unbroken, broken = kind(mode="up"), kind(mode="up")
    for value in values:
        unbroken.update(value)
        broken.update(value)
        broken = clone(broken)
        assert broken.drift_detected == unbroken.drift_detected
    assert unbroken.n_detections
    assert broken.to_bytes() == unbroken.to_bytes()


@either
@pytest.mark.parametrize("value", [math.nan, math.inf, 1e101, 10**400, "1", None])
def test_a_bad_value_is_refused_and_changes_nothing(kind, value):
    detector = kind()
    with pytest.raises(InputError, match="takes"):
        detector.update(value)
    assert detector.to_bytes() == kind().to_bytes()


@either
def test_altered_state_is_refused_or_harmless(kind):
    detector, rng = kind(), np.random.default_rng(0)
    alarms(detector, coin(2, 0.3, each=300))
    meta, state = storage.unpack(detector.to_bytes())
    refused = 0
    for at in range(len(state)):
        altered = bytearray(state)
        altered[at] = rng.integers(256)
        try:
            loaded = kind.from_bytes(storage.pack(meta, altered))
        except ModelFileError:
            refused += 1
        else:
            alarms(loaded, [0.0] * 100 + [1.0] * 100)
    assert refused


def test_one_kind_does_not_load_as_another():
    with pytest.raises(ModelFileError, match="adwin"):
        PageHinkley.from_bytes(ADWIN().to_bytes())
