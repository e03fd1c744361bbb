import json
import subprocess
import sys

import pytest
from support.broker import Broker, free_port, wait_for
from support.sysfs import write_files

from edge_ht import CompactGAHT
from edge_ht.cli import main

MQTT = """
name = "office"
mqtt = {{ port = {port} }}
label = {{ field = "occupied" }}
source = [
    {{ type = "mqtt", topic = "office/sensors" }},
    {{ type = "mqtt", topic = "esp/co2", name = "co2" }},
]
"""


def start_check(folder, text, *options):
    (folder / "office.toml").write_text(text)
    command = [sys.executable, "-m", "edge_ht", "check", folder / "office.toml", *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def check(folder, text, *options):
    process = start_check(folder, text, "--seconds", "60", *options)
    output, _ = process.communicate()
    return process.returncode, output


def test_rows_are_shown_as_the_model_would_see_them_and_nothing_is_changed(tmp_path):
    with Broker(tmp_path) as broker:
        client = broker.client("edge_ht/#")
        client.publish("esp/co2", "612", retain=True)
        process = start_check(tmp_path, MQTT.format(port=broker.port), "--json", "--seconds", "60")

        def speak():
            client.publish("office/sensors", '{"x":')
            client.publish("office/sensors", {"t": "21.5", "timestamp": 1.8e9, "occupied": "yes"})
            return process.poll() is not None

        wait_for(speak)
        assert not client.messages
    report = json.loads(process.communicate()[0])
    assert (process.returncode, report["ok"]) == (0, True)
    assert report["rows"][-1] == {"key": "", "x": {"co2": 612, "t": 21.5}, "label": "yes"}
    assert report["left_out"] == {"timestamp": "a timestamp", "occupied": "the label"}
    details = {finding["subject"]: finding["detail"] for finding in report["checks"]}
    assert "invalid JSON" in details["source office/sensors"]
    assert "retained" in details["source co2"]
    assert not (tmp_path / "office.state").exists()


def test_retained_values_alone_show_the_row_to_come(tmp_path):
    with Broker(tmp_path) as broker:
        client = broker.client()
        client.publish("office/sensors", {"t": 21}, retain=True)
        client.flush()
        _, output = check(tmp_path, MQTT.format(port=broker.port), "--seconds", "2")
    assert output.endswith('  {"t": 21}\n')


def test_a_silent_topic_is_only_a_warning(tmp_path):
    with Broker(tmp_path) as broker:
        status, output = check(tmp_path, MQTT.format(port=broker.port), "--seconds", "2")
    assert status == 0, output
    assert "warning source co2: nothing heard" in output


def test_a_broker_that_is_away_or_refuses_the_login_fails(tmp_path):
    status, output = check(tmp_path, MQTT.format(port=free_port()))
    assert (status, "Connection refused" in output) == (1, True)
    with Broker(tmp_path, anonymous=False) as broker:
        status, output = check(tmp_path, MQTT.format(port=broker.port))
    assert (status, "Not authorized" in output) == (1, True)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('source = [{ type = "host", intreval = 1 }]', ["intreval", "interval"]),
        ('source = [{ type = "iio", device = "bmp280", root = "." }]', ["bmp280", "bme280"]),
        ('source = [{ type = "serial", port = "ttyUSB9" }]', ["ttyUSB9", "no such port"]),
        ('source = [{ type = "replay", path = "gone.csv" }]', ["gone.csv"]),
        ('source = [{ type = "host" }]\nmodel = { max_byte = 1 }', ["max_byte", "max_bytes"]),
    ],
)
def test_a_mistake_is_named_with_what_would_be_right(tmp_path, settings, words):
    write_files(tmp_path / "bus/iio/devices/iio:device0", name="bme280", in_temp_input=1)
    status, output = check(tmp_path, f'name = "office"\n{settings}', "--rows", "1")
    assert status == 1
    assert all(word in output for word in words), output
    assert "Traceback" not in output


def test_misspelt_fields_are_pointed_out_and_text_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"co2": 1, "\\u001b[2J": 2, "label": "a"}\n' * 500)
    settings = """
        name = "office"
        source = [{ type = "replay", path = "log.jsonl" }]
        rolling = [{ fields = ["c02"], rows = 5 }]
        label = { field = "lable" }
    """
    status, output = check(tmp_path, settings)
    assert status == 0
    assert "no field c02" in output
    assert "had the field 'lable'" in output
    assert "\x1b" not in output


def test_a_model_type_that_the_daemon_would_refuse_fails(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"co2": 1, "y": "a"}\n')
    settings = """
        name = "office"
        source = [{ type = "replay", path = "log.jsonl" }]
        label = { field = "y" }
    """
    (tmp_path / "office.toml").write_text(settings + 'model = { type = "lmht" }')
    subprocess.run([sys.executable, "-m", "edge_ht", "run", tmp_path / "office.toml"], check=True)
    assert "ok      model: lmht" in check(tmp_path, settings)[1]
    status, output = check(tmp_path, settings + 'model = { type = "gaht" }')
    assert (status, "edge-ht relearn" in output) == (1, True)


def test_an_imported_model_whose_fields_are_not_sent_is_pointed_out(tmp_path):
    text = 'name = "office"\n[[source]]\ntype = "replay"\npath = "log.csv"\n'
    (tmp_path / "log.csv").write_text("co2,light\n" + "400,3\n" * 5)
    (tmp_path / "office.toml").write_text(text)
    model = CompactGAHT()
    model.learn_one({"CO2": 400, "light": 3}, "empty")
    model.save(tmp_path / "model.eht")
    assert main(["import", str(tmp_path / "office.toml"), str(tmp_path / "model.eht")]) == 0
    assert "warning model: no row so far had its fields CO2;" in check(tmp_path, text)[1]
