import json
import math
import random
import statistics
import time

import pytest

from edge_ht.daemon.rolling import SLICES, Rolling, RollingConfig, add_clock

ALL = ("mean", "std", "min", "max", "change", "rms")


def window(**length):
    return [RollingConfig(fields=("x",), statistics=ALL, **length)]


def features(rolling, value, now):
    row = {"x": value}
    rolling.extend(row, now)
    return list(row.values())[1:]


def plainly(values):
    if not values:
        return [None] * len(ALL)
    mean, deviation = statistics.fmean(values), statistics.pstdev(values)
    rms = math.sqrt(statistics.fmean(value * value for value in values))
    return [mean, deviation, min(values), max(values), values[-1] - values[0], rms]


@pytest.mark.parametrize("length", [{"seconds": 10}, {"rows": 7}, {"rows": 1}])
def test_windows_agree_with_a_plain_list_across_restarts(length):
    chance = random.Random(1)
    rolling, history, now = Rolling(window(**length)), [], 0.0
    for count in range(1500):
        now += chance.choice([0.1, 0.5, 1, 1, 3, 12])
        value = chance.choice([chance.gauss(20, 3)] * 8 + [None, "eco", True])
        history.append((count if "rows" in length else now, value))
        (span,) = length.values()
        inside = [v for at, v in history[-200:] if at > history[-1][0] - span]
        numbers = [float(v) for v in inside if isinstance(v, int | float)]
        assert features(rolling, value, now) == pytest.approx(plainly(numbers))
        if count % 50 == 0:
            rolling = Rolling(window(**length), json.loads(json.dumps(rolling.state())))


def test_a_spike_leaves_no_trace_and_an_offset_hides_nothing():
    rolling = Rolling(window(rows=2))
    for value in [1e30, 1.7e9, 1.7e9 + 1]:
        deviation = features(rolling, value, 0)[1]
    assert deviation == 0.5


def test_a_fast_stream_fills_bounded_memory():
    rolling = Rolling(window(seconds=10))
    for tick in range(30_000):
        mean = features(rolling, tick / 1000, tick / 1000)[0]
    assert mean == pytest.approx(25, abs=10 / SLICES)
    assert json.dumps(rolling.state()).count("[") < SLICES + 10


def test_a_clock_set_back_starts_the_window_again():
    rolling = Rolling(window(seconds=10))
    features(rolling, 100, 86_400)
    assert features(rolling, 1, 0)[0] == 1


def test_names_say_the_statistic_and_the_window():
    configs = [
        RollingConfig(fields=("x",), seconds=60, statistics=("max",)),
        RollingConfig(fields=("x",), seconds=60, statistics=("min",)),
        RollingConfig(fields=("x",), rows=60, statistics=("max",)),
    ]
    row = {"x": 1}
    Rolling(configs).extend(row, 0)
    assert list(row) == ["x", "x.max_60s", "x.min_60s", "x.max_60rows"]


def test_the_clock_is_local():
    row = {}
    add_clock(row, ["time_of_day", "weekday"], time.mktime((2026, 3, 1, 18, 45, 0, 0, 0, -1)))
    add_clock(row, ["weekday"], 1e300)
    assert row == {"time_of_day": 18.75, "weekday": "Sun"}
