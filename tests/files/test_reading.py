"""Options, refusals and limits."""

import gzip
import json
import random
import subprocess
import sys

import pytest

import edge_ht
from edge_ht.errors import InputError, LimitError
from edge_ht.files import read_rows, spreadsheet_text
from edge_ht.payloads import decode
from edge_ht.values import label_text

ROWS = "".join(f"{i % 7},{i % 5},{'ab'[i % 2]}\n" for i in range(300))


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "log"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def test_choosing_columns(file):
    path = file("id,State,x,z\n1,a,2,3\n2,b,4,5\n")
    assert list(edge_ht.read(path, label="state", ignore="z"))[1] == ({"x": 4}, "b")
    assert list(edge_ht.read(path, label=2, keep=["id"], ignore=[3]))[1] == ({"id": 2, "z": 5}, "b")
    assert list(edge_ht.read(path, labelled=False))[1] == ({"State": "b", "x": 4, "z": 5}, None)
    assert list(read_rows(path))[1] == {"id": "2", "State": "b", "x": "4", "z": "5"}


def test_a_nameless_clock_is_left_out(file):
    reader = edge_ht.read(file("".join(f"{1000 * i},{i % 7},{i % 2}\n" for i in range(50))))
    assert reader.describe()["left_out"] == {"column1": "a counter or a clock"}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("x,y\n", {}, "no rows below its header"),
        ("x,y\n1,a\n", {"label": "z"}, "--label: .* no column 'z'; it has x, y"),
        ("x,y\n1,a\n", {"lable": "z"}, "no option 'lable'; there are label"),
        (f"x,z,y\n{ROWS}1,2\n{ROWS}", {}, "line 302, column 3: .* 2 cells where 3 .*--bad-rows"),
        (f"x,z,y\n{ROWS}1,2,a,4\n", {"bad_rows": "pad"}, "line 302, column 4: .* 4 cells"),
        (f'x,z,y\n{ROWS}1,"2,a\n{ROWS}', {}, "line 302, column 2: a quote is never closed"),
        ("x,y\n21,5,a\n21,7,b\n", {}, "line 1: the header names 2 columns but the rows have 3"),
        ("x;y\n1;a\n1,234;b\n", {}, "line 3, column 'x': '1,234' is 1.234 if .*--decimal"),
        ("x,y\n" + "".join(f"1,{i / 7}\n" for i in range(99)), {}, "continuous.*--label"),
        ("x,y\n" + "".join(f"1,{400 + i}\n" for i in range(99)), {}, "continuous.*--numeric-label"),
        ("x,y\n1,2024-01-01\n2,2024-01-02\n", {}, "'y', holds timestamps"),
        ("x,y\n" + "".join(f"1,c{i}\n" for i in range(300)), {}, "over 256 different values"),
        ('{"x": 1, "y": "a"}\n{"x": \n{"x": 2}\n', {}, "line 2: invalid JSON.*--bad-rows skip"),
        ('[\n{"x": 1,\n"y": "a"},\n{"x": ,\n"y": "a"}\n]', {}, "object 2: invalid JSON"),
        (
            '[\n{"x": 1, "y": "a"},\n{"x": "1, "y": 2},\n{"x": 1, "y": "a"}]\n',
            {},
            "object 2: a brace or a quote is never",
        ),
        ('{\n"rows": [{"x": 1, "y": "a"}, {"x": 2, "y": "b"}]}', {}, "one JSON object.*'rows'"),
        ('[[1, 2, "a"], [1, 3, "b"]]\n', {}, "line 1: not a JSON object"),
        ("@relation r\n@attribute x relational\n", {}, "line 2: .* relational are not supported"),
        ("@relation r\n@attribute x real\n", {}, "no @data section"),
        ("@relation r\n@attribute y {a}\n@data\n{1 a}\n", {}, "line 4: a sparse row"),
        (gzip.compress(ROWS.encode())[:-12], {}, "damaged or cut short"),
        (b"PK\x03\x04", {}, "save it as CSV"),
    ],
    ids=range(23),
)
def test_refusals_name_the_cause(file, content, options, message):
    with pytest.raises(InputError, match=message):
        list(edge_ht.read(file(content), **options))


def test_options_settle_what_was_refused(file):
    ambiguous = file("x;y\n1,234;b\n")
    assert [x["x"] for d in ",." for x, _ in edge_ht.read(ambiguous, decimal=d)] == [1.234, 1234]
    ragged = file(f"x,z,y\n{ROWS}9\n{ROWS}")
    assert list(edge_ht.read(ragged, bad_rows="pad"))[300] == ({"x": 9, "z": None}, None)
    reader = edge_ht.read(ragged, bad_rows="skip")
    assert len(list(reader)) == 600
    assert reader.describe()["notes"] == ["rows left out for having too few or too many cells: 1"]
    rooms = file("x,y\n" + "".join(f"1,{400 + i}\n" for i in range(99)))
    assert len(list(edge_ht.read(rooms, numeric_label=True))) == 99


def test_what_first_appears_past_the_head(file):
    late = '1;off;a\nbroken;2,5;b\n3;2024-01-01 10:00;c\n4;"7 %";a\n'
    path = file("x;mode;y\n" + "1;eco;a\n" * 200_000 + late)
    assert list(edge_ht.read(path))[-4:] == [
        ({"x": 1, "mode": 0}, "a"),
        ({"x": "broken", "mode": 2.5}, "b"),
        ({"x": 3, "mode": None}, "c"),
        ({"x": 4, "mode": 7}, "a"),
    ]


@pytest.mark.parametrize("line", ["w{0},a\n", '{{"x": "w{0}", "y": "a"}}\n'])
def test_unique_words_are_not_hoarded(file, line):
    count = 0
    path = file("x,y\n" * (line[0] == "w") + "".join(map(line.format, range(250_000))))
    for block in edge_ht.read(path).blocks():
        assert len(block.words[0]) < 120_000
        assert block.words[0][int(block.values[0, 0])] == f"w{count}"
        count += len(block.codes)
    assert count == 250_000


def test_sparse_arff(file):
    reader = edge_ht.read(
        file(
            "@relation r\n@attribute a numeric\n@attribute 'b c' {none, 'x, y', yes}\n"
            "@attribute day {1,2,3}\n@attribute y {no, 'it\\'s'}\n@data\n"
            "{}\n{0 2.5, 1 'x, y', 3 'it\\'s'}\n{1 yes, 2 ?} % a remark\n4,none,3,?\n"
        )
    )
    assert reader.nominal == ["day"]
    assert list(reader) == [
        ({"a": 0, "b c": "none", "day": 1}, "no"),
        ({"a": 2.5, "b c": "x, y", "day": 1}, "it's"),
        ({"a": 0, "b c": 1, "day": None}, "no"),
        ({"a": 4, "b c": "none", "day": 3}, None),
    ]


def test_json_fields_nest_come_and_go(file):
    rows = [{"id": 1, "air": {"t": "21.5"}, "y": 1}, {"y": "on", "door": "ON"}, {"air": {"t": 3}}]
    assert list(edge_ht.read(file("\n".join(map(json.dumps, rows))))) == [
        ({"air.t": 21.5, "door": None}, "1"),
        ({"air.t": None, "door": 1}, "on"),
        ({"air.t": 3, "door": None}, None),
    ]


def test_json_lines_are_scanned_as_they_would_be_decoded(file):
    generator = random.Random(1)
    odd = [None, True, False, "21.5 %", "ON", "eco", "", 'a"b', "é", "x" * 300, [1, 2], 2**70, -0.0]

    def value():
        return generator.choice(odd) if generator.random() < 0.02 else generator.gauss(0, 1e3)

    def row(i):
        fields = {"ts": i, "a": value(), "n": {"b": [value(), value()]}, "mode": f"m{i // 999}"}
        fields["late"] = None if i < 9000 else value()
        label = generator.choice([1, 1.0, "1", "a", True, None])
        return fields if i % 3 == 1 else {**fields, "y": label}

    path = file("".join(json.dumps(row(i), ensure_ascii=False) + "\n" for i in range(20_000)))
    scanned = [({k: v for k, v in x.items() if v is not None}, y) for x, y in edge_ht.read(path)]
    decoded = []
    for line in path.read_bytes().splitlines():
        (x,), _ = decode(line, verbatim={"y"})
        y, _ = label_text(x.pop("y", None)), x.pop("ts")
        decoded.append(({k: v for k, v in x.items() if v is not None}, y))
    assert scanned == decoded


ENDLESS = """
import os, resource, sys, threading
import edge_ht
head, piece = (word.encode() for word in sys.argv[1:])
reading, writing = os.pipe()
def pour():
    os.write(writing, head)
    while True:
        os.write(writing, piece * 10_000)
threading.Thread(target=pour, daemon=True).start()
resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))
try:
    for block in edge_ht.read(f"/dev/fd/{reading}").blocks():
        pass
except ValueError as error:
    print(error, flush=True)
os._exit(0)
"""


@pytest.mark.parametrize(
    ("head", "piece", "message"),
    [
        ("x,y\n1,a\n", "9", "a row may hold 8 MiB"),
        ('x,y\n1,a\n2,b\n3,"', "text\n", "line 4: a row may hold 8 MiB; is a quote left open?"),
        ("", "1," * 70_000 + "1\n", "60,000 columns"),
        ("@relation r\n", "@attribute a real\n", "60,000 columns"),
        ('[\n{"x": 1,\n', '"y":"a",', "object 1: a row may hold 8 MiB"),
    ],
    ids=["line", "quote", "columns", "attributes", "object"],
)
def test_endless_input_is_refused_under_a_memory_cap(head, piece, message):
    script = ENDLESS.replace("10_000", "1") if len(piece) > 100 else ENDLESS
    piece = piece.replace("1,", ",")  # to fit in an argument
    command = [sys.executable, "-c", script, head, piece]
    assert message in subprocess.run(command, capture_output=True, text=True, timeout=100).stdout


def test_a_json_row_with_too_many_fields(file):
    lines = (json.dumps({f"{i}_{j}": 1 for j in range(31_000)}) for i in "ab")
    with pytest.raises(LimitError, match="60,000 columns"):
        list(edge_ht.read(file("\n".join(lines)), labelled=False))


def test_spreadsheet_text():
    for text in ["=1+1", "+cmd|' /C calc'!A0", "-2+3", "@SUM(A1)", "\t=1", " =1", "-A1"]:
        assert spreadsheet_text(text) == "'" + text
    for text in ["-2.5", "-2,5", "+1e3", "-2.5*C", "-", "a=b", ""]:
        assert spreadsheet_text(text) == text


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_longer_than_a_row_may_be(file, indent):
    texts = ['}"{', "ü/\\]", "😀", "p" * 200]
    rows = [{"a": {"n": i}, "text": texts[min(i % 20, 3)], "y": "ab"[i % 2]} for i in range(45_000)]
    path = file(json.dumps(rows, indent=indent))
    assert path.stat().st_size > 8 << 20
    assert list(edge_ht.read(path)) == [
        ({"a.n": row["a"]["n"], "text": row["text"]}, row["y"]) for row in rows
    ]


@pytest.mark.parametrize("escape", [r"\x", r"\u12", r"\ud800"])
def test_a_wrong_escape_far_into_json_is_refused(file, escape):
    lines = '{"x": "a", "y": 1}\n' * 999 + f'{{"x": "{escape}", "y": 1}}\n'
    with pytest.raises(InputError, match="line 1000: invalid JSON"):
        list(edge_ht.read(file(lines)))


@pytest.mark.parametrize("unit", [" kWh", "°C", "%", " µg/m³"])
def test_a_columns_unit_is_passed_over_and_other_endings_are_not(file, unit):
    cells = [f"{i / 8}{unit}" for i in range(300)] + ["7", "8 V", f"9{unit}x", "2nd"]
    rows = edge_ht.read(file("x,y\n" + "".join(f"{cell},a\n" for cell in cells)))
    assert [x["x"] for x, _ in rows] == [i / 8 for i in range(300)] + [7, 8, f"9{unit}x", "2nd"]


def test_a_time_that_is_no_clock_is_pointed_out(file):
    assert "add --keep time" in edge_ht.read(file(f"time,z,y\n{ROWS}")).describe()["notes"][0]
    clock = "".join(f"{i},{i % 5},a\n" for i in range(300))
    assert not edge_ht.read(file(f"time,z,y\n{clock}")).describe()["notes"]
