import json
import subprocess
import sys
import threading

import pytest
from support.broker import wait_for
from support.serial_board import SerialBoard

from edge_ht.errors import InputError
from edge_ht.payloads import decode
from edge_ht.sources import Sensor, SourceThread
from edge_ht.sources.lines import read_lines, split_lines
from edge_ht.sources.plugin import PluginConfig
from edge_ht.sources.replay import ReplayConfig
from edge_ht.sources.serial_port import SerialConfig


@pytest.fixture
def listen():
    """Runs a source; gives its thread and the list of what it delivers, refusals as reasons."""
    threads = []

    def start(source):
        heard = []
        threads.append(
            SourceThread("test", source, lambda r: heard.append(getattr(r, "reason", r)))
        )
        threads[-1].start()
        return threads[-1], heard

    yield start
    for thread in threads:
        thread.stop()


@pytest.mark.parametrize(
    ("line", "columns", "row"),
    [
        ("21.50,48.00", (), {"column1": 21.5, "column2": 48}),
        ("21.50\t48.00", "ab", {"a": 21.5, "b": 48}),
        ("21.50  ovf", "ab", {"a": 21.5, "b": None}),
        ("21.50,,idle,", "abc", {"a": 21.5, "b": None, "c": "idle"}),
        ("temp:21.50,hum:nan", (), {"temp": 21.5, "hum": None}),
        ("temp:21.50 hum:48", (), {"temp": 21.5, "hum": 48}),
        ("Temp: 21.5 *C  Humidity: 48 %", (), {"Temp": 21.5, "Humidity": 48}),
        ("x=1; y=2", (), {"x": 1, "y": 2}),
        ("x=1 y=2", (), {"x": 1, "y": 2}),
        ("21.5 C", (), {"value": 21.5}),
        ("512 498", (), {"column1": 512, "column2": 498}),
        ("512 498", "ab", {"a": 512, "b": 498}),
        ("21,5;48", "ab", {"a": 21.5, "b": 48}),
        ('"21.5", "a, b"', "ab", {"a": 21.5, "b": "a, b"}),
        ("room,site=lab t=1", (), {"measurement": "room", "site": "lab", "t": 1}),
    ],
)
def test_plotter_lines(line, columns, row):
    (reading,) = read_lines([line.encode()], "auto", columns)
    assert decode(reading)[0] == [row]


@pytest.mark.parametrize(
    ("line", "columns", "reason"),
    [
        (b"temp,hum", "ab", "text instead of values"),
        (b"ets Jun  8 2016 00:22:57", (), "text instead of values"),
        (b"rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)", (), "text instead of values"),
        (b"mode:DIO, clock div:1", "ab", "unknown column"),
        (b"21.5", "ab", "wrong number of columns"),
        (b"2\xfe1.5,4", "ab", "line noise"),
        (b"2\x001.5,4", "ab", "line noise"),
    ],
)
def test_headers_boot_text_and_noise_are_not_readings(line, columns, reason):
    assert [refusal.reason for refusal in read_lines([line], "auto", columns)] == [reason]


def test_lines_are_joined_across_reads_and_an_endless_one_is_refused_once():
    chunks = [b"12", b"1.5\r", b"\n7\n", *[b"x" * 2**19] * 9, b"x\n8\nhalf"]
    lines = [getattr(line, "reason", line) for line in split_lines(chunks)]
    assert lines == [b"121.5", b"", b"7", "payload too large", b"8"]


def test_a_serial_port_survives_unplugging_and_never_gives_half_a_line(tmp_path, listen):
    board = SerialBoard(tmp_path / "usb-board")
    thread, heard = listen(SerialConfig(port="usb-board", columns=("t", "h")).create(tmp_path))
    wait_for(lambda: "usb-board" in (thread.error or ""))

    for humidity in ("48", "49"):
        with board:
            # Every write starts and ends in the middle of a line, whenever the port opens.
            def speak(humidity=humidity):
                board.write(f"1.5,{humidity}\r\n12".encode())
                return {"t": "121.5", "h": humidity} in heard

            wait_for(speak)
            board.write(b'1.5,48\n{"t": 3}\n12')
            wait_for(lambda: heard[-1] == b'{"t": 3}')
        wait_for(lambda: heard[-1] == "source failed")
    assert {reading["t"] for reading in heard if isinstance(reading, dict)} == {"121.5"}


@pytest.mark.parametrize(
    "text",
    [
        '{"x": 1, "y": "on"}\r\n\n{"x": 9, "y": "off"}\n{"x": 1}',
        "\ufeffx,y\r\n1,on\r\n9,off\r\n1,\r\n",
        "x\ty\n1\ton\n9\toff\n1\t\n",
        "x,y,\r1,on,\r,,\r9,off,\r1,,\r",
        "x:1,y:on\nx:9,y:off\nx:1\n",
    ],
)
def test_standard_input_is_answered_on_standard_output(tmp_path, text):
    config = tmp_path / "pipe.toml"
    config.write_text('name = "pipe"\nsource = [{ type = "stdin" }]\nlabel = { field = "y" }')
    command = [sys.executable, "-m", "edge_ht", "run", config]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [sorted(answer["probabilities"]) for answer in answers[:3]] == [
        [],
        ["on"],
        ["off", "on"],
    ]


class Flaky(Sensor):
    interval = 0.01
    reads = 0

    def read(self):
        self.reads += 1
        if self.reads == 2:
            raise ZeroDivisionError
        return {"x": self.reads}


def test_a_failed_read_is_missing_and_the_sensor_is_read_again(listen):
    _, heard = listen(Flaky())
    wait_for(lambda: len(heard) >= 4)
    assert heard[:4] == [{"x": 1}, {"x": None}, "source failed", {"x": 3}]


def test_a_stuck_sensor_delays_no_other(listen):
    release = threading.Event()

    class Stuck(Sensor):
        def read(self):
            release.wait()
            return {"x": 0}

    _, from_stuck = listen(Stuck())
    _, from_other = listen(Flaky())
    wait_for(lambda: len(from_other) > 5)
    assert not from_stuck
    release.set()


class Timetable:
    """Stands for the stop event, and notes how far ahead each row was due."""

    def __init__(self):
        self.waits = []

    def wait(self, seconds):
        self.waits.append(seconds)

    def is_set(self):
        return False


@pytest.mark.parametrize(
    ("pace", "waits"),
    [({}, []), ({"rate": 0.001}, [1000, 2000]), ({"speed": 2, "time_field": "time"}, [1800, 5400])],
)
def test_replay_keeps_the_chosen_pace(tmp_path, pace, waits):
    lines = [f"2026-03-01 {hour}:00:00,{hour},on\n" for hour in (10, 11, 13)]
    (tmp_path / "log.csv").write_text("time,x,label\n" + "".join(lines))
    timetable = Timetable()
    readings = ReplayConfig(path="log.csv", **pace).create(tmp_path).readings(timetable)
    rows = [decode(reading, verbatim={"label"})[0][0] for reading in readings]
    assert [(row["x"], row["label"]) for row in rows] == [(10, "on"), (11, "on"), (13, "on")]
    assert timetable.waits == pytest.approx(waits, abs=300)


def test_a_bad_row_costs_a_replay_only_that_row(tmp_path, listen, caplog):
    (tmp_path / "log.csv").write_text("x,label\n1,a\n2,b,3,4\n5,c\n")
    _, heard = listen(ReplayConfig(path="log.csv").create(tmp_path))
    wait_for(lambda: None in heard)
    assert [row["label"] for row in heard[:-1]] == ["a", "c"]
    assert "left out" in caplog.text


def test_a_replay_that_can_never_work_is_refused_at_once(tmp_path):
    (tmp_path / "log.csv").write_text("date,x\n2026-03-01,1\n")
    with pytest.raises(InputError, match="no time in 'time'; its columns are date, x"):
        ReplayConfig(path="log.csv", speed=1, time_field="time").create(tmp_path)


def test_a_plug_in_is_loaded_from_beside_the_configuration(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_tank.py").write_text(
        "from edge_ht.sources import Sensor\n"
        "class Tank(Sensor):\n"
        "    def __init__(self, depth): self.depth = depth\n"
        "    def read(self): return {'level': self.depth / 2}\n"
    )
    config = PluginConfig(import_path="my_tank:Tank", options={"depth": 3}, interval=5)
    sensor = config.create(tmp_path)
    assert (sensor.read(), sensor.interval) == ({"level": 1.5}, 5)
    for path, cause in [
        ("my_tank:Tank", "depth"),
        ("my_tank:Tonk", "Tonk"),
        ("no_tank:Tank", "No module"),
        ("pathlib:Path", "not a subclass"),
    ]:
        with pytest.raises(InputError, match=cause):
            PluginConfig(import_path=path).create(tmp_path)
