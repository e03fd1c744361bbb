import json
import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_ht.payloads import Limits, Rejected, decode

quick = settings(max_examples=200, deadline=None, derandomize=True, database=None)
GENERAL_PATH = b"\xef\xbb\xbf"  # a byte order mark makes the fast path decline


def row_of(payload, **options):
    (row,), was_array = decode(payload.encode(), **options)
    assert not was_array
    return row


def reason_for(payload, **options):
    with pytest.raises(Rejected) as refusal:
        decode(payload if isinstance(payload, bytes) else payload.encode(), **options)
    return refusal.value.reason


@pytest.mark.parametrize(
    ("payload", "row"),
    [
        ('{"aenergy":{"total":134753.219}}', {"aenergy.total": 134753.219}),
        ("23", {"value": 23}),
        ('"21.5"', {"value": 21.5}),
        ("ON", {"value": 1}),
        ("unknown", {"value": None}),
        ('{"t":NaN}', {"t": None}),
        ('{"x":1e999}', {"x": None}),
        ('{"a":nan,"b":-Infinity,"c":ovf,"d":"a nan"}', {**dict.fromkeys("abc"), "d": "a nan"}),
        (
            '{"a":0001.000,"b":-007,"c":1.005,"d":"x 01"}',
            {"a": 1, "b": -7, "c": 1.005, "d": "x 01"},
        ),
        ('{"x":1' + "0" * 400 + "}", {"x": None}),
        ('\ufeff {"x": 1}\r\n', {"x": 1}),
        ("living room", {"value": "living room"}),
        ("zone 1", {"value": "zone 1"}),
        ("2026-03-01 10:00:00", {"value": "2026-03-01 10:00:00"}),
        ("21,5", {"value": 21.5}),
        ("21.5,48", {"column1": 21.5, "column2": 48}),
        ("t=21 h=nan", {"t": 21, "h": None}),
        ("[1, 2.5]", {"value.0": 1, "value.1": 2.5}),
        ('{"notes":"' + "prose " * 99 + '","x":1}', {"notes": None, "x": 1}),
    ],
)
def test_values_are_read_as_their_sender_meant(payload, row):
    assert row_of(payload) == row


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        ('{"x":', "invalid JSON"),
        ("", "empty payload"),
        (" \n", "empty payload"),
        ("{}", "no fields"),
        ("[]", "no fields"),
        ('[{"x":1},2]', "array mixes objects and values"),
        (b"\xff\xfe", "not UTF-8"),
        (b'{"x":"\xff"}', "not UTF-8"),
        (b"\x08\x01\x12\x03", "not a value"),
        ("w" * 256, "text too long"),
        ("1" * (2**20 + 1), "payload too large"),
        ('{"a":' * 17 + "1" + "}" * 17, "nested too deeply"),
        ("[" * 500_000, "nested too deeply"),
        ('{"a":' + '"\\' * 500_000, "invalid JSON"),
        (json.dumps({f"f{i}": 1 for i in range(1025)}), "too many fields"),
        (json.dumps({"a": {f"f{i}": 1 for i in range(1025)}}), "too many fields"),
        (json.dumps([{f"f{i}": 1} for i in range(1025)]), "too many fields"),
        (json.dumps([{"x": 1}] * 10_001), "too many rows"),
        ("m x=1\n" * 10_001, "too many rows"),
        (json.dumps({"n" * 256: 1}), "field name too long"),
        (json.dumps([{"n" * 256: 1}]), "field name too long"),
        ("m x=1\nm x", "invalid line protocol"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_bad_message_is_refused_with_its_reason(payload, reason):
    assert reason_for(payload) == reason


def test_messages_at_the_limits_are_taken():
    assert len(row_of(json.dumps({f"f{i}": 1 for i in range(1024)}))) == 1024
    assert row_of('{"a":' * 16 + "1" + "}" * 16) == {".".join("a" * 16): 1}
    assert len(decode(json.dumps([{"x": 1}] * 10_000).encode())[0]) == 10_000
    assert reason_for('{"a":1,"b":2}', limits=Limits(max_fields=1)) == "too many fields"


def test_a_name_names_a_bare_value_and_prefixes_an_object():
    assert row_of("612", name="co2") == {"co2": 612}
    assert row_of('{"distance":1.5}', name="hall") == {"hall.distance": 1.5}


def test_an_array_of_one_row_is_still_an_array():
    assert decode(b'[{"x":1}]') == ([{"x": 1}], True)


@pytest.mark.parametrize("shape", ["{}", "[{}]", GENERAL_PATH.decode() + "{}"])
def test_labels_and_ids_keep_their_spelling(shape):
    payload = shape.format('{"state":"on","label":"on","id":"007"}').encode()
    rows, _ = decode(payload, verbatim={"label", "id"})
    assert rows == [{"state": 1, "label": "on", "id": "007"}]
    too_long = shape.format(json.dumps({"label": "w" * 256}))
    assert reason_for(too_long, verbatim={"label"}) == "text too long"


def test_a_bare_label_is_never_taken_apart():
    for label in ("1, 2", "fan speed=3"):
        assert row_of(label, verbatim={"value"}) == {"value": label}


def test_a_stated_format_is_not_second_guessed():
    assert row_of("a b=1", format="value") == {"value": "a b=1"}
    assert reason_for("ON", format="json") == "invalid JSON"
    assert decode(b'[{"n":"a","v":1}]', "json")[0] == [{"n": "a", "v": 1}]
    assert reason_for('{"n":"a"}', format="senml") == "invalid SenML"


SENDERS = {
    "Zigbee2MQTT": (
        '{"temperature":21.4,"contact":false,"state":"ON","battery":null,'
        '"update":{"state":"idle"}}',
        {"temperature": 21.4, "contact": 0, "state": 1, "battery": None, "update.state": "idle"},
    ),
    "Tasmota": (
        '{"Time":"2026-03-01T10:00:00","AM2301":{"Temperature":"21.4","Humidity":null},'
        '"ENERGY":{"Power":[490,0]},"TempUnit":"C"}',
        {
            "Time": "2026-03-01T10:00:00",
            "AM2301.Temperature": 21.4,
            "AM2301.Humidity": None,
            "ENERGY.Power.0": 490,
            "ENERGY.Power.1": 0,
            "TempUnit": "C",
        },
    ),
    "ESPHome, failed": ("nan", {"value": None}),
    "ESPHome, binary": ("OFF", {"value": 0}),
    "Shelly Gen1": ("42.50", {"value": 42.5}),
    "Shelly Gen2": (
        '{"src":"plug-01","params":{"ts":1772359200.5,"switch:0":{"apower":42.5}}}',
        {"src": "plug-01", "params.ts": 1772359200.5, "params.switch:0.apower": 42.5},
    ),
    "rtl_433": (
        '{"time" : "2026-03-01 10:00:00", "model" : "Acme-TH", "id" : 42, "temperature_C" : 21.4}',
        {"time": "2026-03-01 10:00:00", "model": "Acme-TH", "id": 42, "temperature_C": 21.4},
    ),
    "The Things Stack": (
        '{"end_device_ids":{"device_id":"n1"},"uplink_message":{"decoded_payload":{"temp":21.4},'
        '"rx_metadata":[{"rssi":-71}]}}',
        {
            "end_device_ids.device_id": "n1",
            "uplink_message.decoded_payload.temp": 21.4,
            "uplink_message.rx_metadata.0.rssi": -71,
        },
    ),
    "Statestream": ('"off"', {"value": 0}),
    "SenML": (
        '[{"bn":"dev1:","bt":1772359200,"n":"temp","u":"Cel","v":21.4},'
        '{"n":"door","t":5,"vb":true}]',
        {"dev1:temp": 21.4, "dev1:door": 1, "timestamp": 1772359205},
    ),
    "Influx": (
        r'room,site=lab\ 1 temp=21.4,count=3i,ok=t,note="a \"b\", c=d" 1772359200000000000',
        {
            "measurement": "room",
            "site": "lab 1",
            "temp": 21.4,
            "count": 3,
            "ok": 1,
            "note": 'a "b", c=d',
            "timestamp": 1772359200,
        },
    ),
    "Influx, one value": (
        "co2 value=612 1772359200",
        {"measurement": "co2", "co2": 612, "timestamp": 1772359200},
    ),
}


@pytest.mark.parametrize("sender", SENDERS)
def test_the_shapes_that_real_senders_use(sender):
    payload, row = SENDERS[sender]
    assert row_of(payload) == row


def test_a_senml_series_gives_a_row_for_each_time():
    pack = [
        {"bv": 100, "n": "a", "v": 2},
        {"n": "a", "t": -1, "v": 1},
        {"bv": 0, "n": "b", "t": -1, "vs": "eco"},
        {"n": "b", "v": 7},
    ]
    assert decode(json.dumps(pack).encode()) == ([{"a": 101, "b": "eco"}, {"a": 102, "b": 7}], True)


def test_rows_with_short_keys_are_not_taken_for_senml():
    assert decode(b'[{"n":1,"v":3.3,"t":20}]')[0] == [{"n": 1, "v": 3.3, "t": 20}]


def test_each_line_of_line_protocol_is_a_row():
    rows, was_array = decode(b"# comment\nm x=1\r\n\nm x=2\n")
    assert ([row["x"] for row in rows], was_array) == ([1, 2], True)


def test_a_burst_is_summarised_around_its_mean():
    wave = [9.81 + 2 * math.sin(2 * math.pi * 3 * i / 32) for i in range(4096)]
    row = row_of(json.dumps({"z": wave}))
    expected = {"mean": 9.81, "rms": 2**0.5, "peak": 2, "crest": 2**0.5, "kurtosis": 1.5}
    expected |= {f"band{band}": 2 if band == 6 else 0 for band in range(1, 9)}
    assert row == pytest.approx({f"z.{name}": value for name, value in expected.items()}, abs=1e-9)


@pytest.mark.parametrize("length", [32, 33, 1000])
def test_band_energies_add_up_even_with_a_lost_sample(length):
    row = row_of(json.dumps([None] + [i * i % 17 for i in range(1, length)]), name="z")
    assert sum(row[f"z.band{band}"] for band in range(1, 9)) == pytest.approx(row["z.rms"] ** 2)


@pytest.mark.parametrize("sample", [5, None, 1e308])
def test_a_burst_with_no_wave_has_no_shape(sample):
    row = row_of(json.dumps({"z": [sample] * 64}))
    assert (row["z.crest"], row["z.kurtosis"]) == (None, None)


def test_ordinary_messages_do_not_load_numpy():
    program = (
        'import sys, edge_ht.sources, edge_ht.payloads as p; p.decode(b\'{"a":{"b":[1,2]}}\');'
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["on", "1", '"'])
)
flat_rows = st.dictionaries(st.sampled_from(["a", "b", "label", 'q"']), scalars, min_size=1)


@quick
@given(flat_rows | st.lists(flat_rows, min_size=1) | st.floats(), st.sampled_from([None, "n"]))
def test_the_fast_path_agrees_with_the_general_one(document, name):
    payload = json.dumps(document).encode()
    options = {"name": name, "verbatim": {"label", "n.label"}}
    assert decode(payload, **options) == decode(GENERAL_PATH + payload, **options)


@quick
@given(st.sampled_from(sorted(SENDERS)), st.data())
def test_a_damaged_message_gives_clean_rows_or_a_refusal(sender, data):
    payload = SENDERS[sender][0].encode()
    cut = data.draw(st.integers(0, len(payload)))
    damage = data.draw(
        st.binary(max_size=3) | st.sampled_from([b"e999", b'"', b"\\", b"[", b"nan"])
    )
    try:
        rows, _ = decode(payload[:cut] + damage + payload[cut + data.draw(st.integers(0, 3)) :])
    except Rejected:
        return
    for value in (value for row in rows for value in row.values()):
        assert value is None or isinstance(value, str) or math.isfinite(value)
