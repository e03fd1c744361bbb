import math
import time
from datetime import datetime, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_ht.values import excluded_reason, label_text, parse_time, parse_value

# fmt: off
VALUES = {
    " 21.5 ": 21.5, "-3e2": -300, ".5": 0.5, "21,5": 21.5, "0,123": 0.123, "1,234.5": 1234.5,
    "1.234,5": 1234.5, "1 234,5": 1234.5, "1'234.5": 1234.5, "1.234.567": 1234567,
    "21.7*C": 21.7, "21.7 °C": 21.7, "22.5%": 22.5, "1013 hPa": 1013, "3 m/s": 3, "12 µg/m³": 12,
    "$4.50": 4.5, "(2.5)": -2.5, "2.5-": -2.5, "\u22122.5": -2.5, "\uff0d\uff11\uff0e\uff15": -1.5,
    "ON": 1, "True": 1, "yes": 1, "off": 0, "FALSE": 0, "No": 0,
    "": None, "?": None, "NA": None, "n/a": None, "NaN": None, "None": None, "NULL": None,
    "Unavailable": None, "-inf": None, "1e999": None, "#DIV/0!": None,
    "eco": "eco", "4WD": "4WD", "2nd": "2nd", "1.2.3": "1.2.3", "90-100": "90-100", "1_0": "1_0",
    "10.0.0.1": "10.0.0.1", "cafe\u0301": "caf\u00e9",
}
# fmt: on


@pytest.mark.parametrize(("text", "value"), VALUES.items())
def test_values(text, value):
    assert parse_value(text) == value


def test_the_decimal_mark_settles_only_what_is_ambiguous():
    assert [parse_value(text, ",") for text in ("1,234", "1.234", "1.25")] == [1.234, 1234, 1.25]
    assert [parse_value(text, ".") for text in ("1,234", "1.234", "1,25")] == [1234, 1.234, 1.25]


@settings(derandomize=True, deadline=None)
@given(st.text("0123456789.,-+e ()%$C'"), st.sampled_from(".,"))
def test_any_text_gives_a_finite_number_a_word_or_nothing(text, decimal):
    value = parse_value(text, decimal)
    assert value is None or value == text.strip() or math.isfinite(value)


def test_labels():
    assert {label_text(v) for v in (1, 1.0, "1", "1.0", " 1.00", "1,0", "+1")} == {"1"}
    assert {label_text(v) for v in (True, "TRUE", "true")} == {"true"}
    assert {label_text(v) for v in (None, "", "?", math.nan, "Unknown")} == {None}
    assert [label_text(v) for v in ("none", "ON", "1.50", "1e3")] == ["none", "ON", "1.5", "1e3"]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%dT%H:%M%z",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y, %H:%M",
        "%d %b %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %I:%M:%S %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S %Y",
        "%Y%m%dT%H%M%SZ",
    ],
)
def test_times(spelling):
    moment = datetime(2024, 1, 31, 14, 5, tzinfo=timezone.utc)
    zoned = spelling.endswith(("Z", "%z", "GMT"))
    expected = moment if zoned else moment.replace(tzinfo=None)
    assert parse_time(moment.strftime(spelling)) == expected.timestamp()
    assert excluded_reason("when", moment.strftime(spelling)) == "a timestamp"


def test_times_that_name_no_single_moment():
    assert [parse_time(v) for v in ("01/02/2024", "20:31", "2024-13-45", "soon", True)] == [
        None
    ] * 5
    assert time.localtime(parse_time("01/02/2024", day_first=True))[:3] == (2024, 2, 1)
    assert time.localtime(parse_time("01/02/2024", day_first=False))[:3] == (2024, 1, 2)
    assert {parse_time(v) for v in (1.7e9, 1.7e12, 17 * 10**17, "1700000000")} == {1.7e9}


def test_ids_and_timestamps():
    ids = ["id", "ID", "device_id", "sensorId", "meta.uuid", "Unnamed: 0", "index", "No"]
    assert {excluded_reason(name, 3) for name in ids} == {"an id"}
    clocks = [("timestamp", 5), ("Time", 5), ("created_at", 1.7e9), ("date", 45000), ("x", "20:31")]
    assert {excluded_reason(*field) for field in clocks} == {"a timestamp"}
    kept = [("humid", 1), ("uv_index", 3), ("energy", 1.7e9), ("air_time", 90), ("time", "lunch")]
    kept += [("heat.index", 31), ("NO", 12)]
    assert {excluded_reason(*field) for field in kept} == {None}
