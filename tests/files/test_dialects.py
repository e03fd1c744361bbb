"""One table, saved in many ways, must always give the same rows."""

import bz2
import gzip
import json
import lzma
import random
from datetime import datetime, timedelta

import pytest

import edge_ht

NAMES = ["time", "temp", "co2", "door", "mode", "state"]


def make_table():
    generator = random.Random(1)
    return [
        [
            datetime(2024, 1, 30) + timedelta(hours=3 * i),
            round(generator.uniform(-5, 25), 2),
            None if i % 9 == 4 else round(generator.uniform(400, 2500), 1),
            generator.random() < 0.5,
            generator.choice(["eco", "boost", "away, long"]),
            None if i % 11 == 5 else generator.choice(["occupied", "empty"]),
        ]
        for i in range(40)
    ]


TABLE = make_table()
EXPECTED = [(dict(zip(NAMES[1:-1], row[1:-1], strict=True)), row[-1]) for row in TABLE]


def saved(
    separator=",",
    number=repr,
    date="%Y-%m-%d %H:%M:%S",
    missing="",
    truths=("false", "true"),
    quote_all=False,
    line_end="\n",
    edit=lambda lines: lines,
):
    def cell(value):
        if isinstance(value, datetime):
            value = value.strftime(date)
        elif isinstance(value, bool):
            value = truths[value]
        elif not isinstance(value, str):
            value = missing if value is None else number(value)
        return f'"{value}"' if quote_all or separator[0] in value else value

    lines = [separator.join(map(cell, row)) for row in [NAMES, *TABLE]]
    return line_end.join([*edit(lines), ""]).encode()


def comma(value):
    return repr(value).replace(".", ",")


def inserted(at, *extra):
    return lambda lines: [*lines[:at], *extra, *lines[at:]]


def as_json_lines():
    rows = (dict(zip(NAMES, [row[0].isoformat(), *row[1:]], strict=True)) for row in TABLE)
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def as_arff(lines):
    kinds = ["date 'yyyy-MM-dd HH:mm:ss'", "numeric", "REAL", "{false, true}", "string"]
    kinds.append("{'occupied',\"empty\"}")
    head = [f"@Attribute '{name}' {kind}" for name, kind in zip(NAMES, kinds, strict=True)]
    return ["% a room", "@relation room", *head, "", "@DATA", "% rows", *lines[1:]]


OBJECTS = [json.loads(line) for line in as_json_lines().splitlines()]
FILES = {
    "clean": saved(),
    "tabs": saved("\t"),
    "pipes": saved("|"),
    "aligned with spaces": saved("   ", missing="NA"),
    "a space after each comma": saved(", "),
    "semicolons": saved(";"),
    "semicolons and decimal commas": saved(";", comma),
    "quoted decimal commas": saved(",", comma),
    "thousands": saved(number="{:,}".format),
    "European thousands": saved(";", lambda v: f"{v:,}".translate(str.maketrans(".,", ",."))),
    "exponents": saved(number="{:.8E}".format),
    "units": saved(number="{}*C".format),
    "CRLF": saved(line_end="\r\n"),
    "CR": saved(line_end="\r"),
    "no last line end": saved().rstrip(),
    "byte-order mark": b"\xef\xbb\xbf" + saved(quote_all=True),
    "NA": saved(missing="NA"),
    "null": saved(missing="Null"),
    "ON": saved(truths=("Off", "ON")),
    "TRUE": saved(truths=("FALSE", "TRUE")),
    "American dates": saved(date="%m/%d/%y %I:%M %p"),
    "named months": saved(date="%b %d, %Y"),
    "epoch seconds": saved(date="%s"),
    "empty rows": saved(edit=inserted(3, "", "  ", ",,,,,", '"","",,,,')),
    "a title": saved(edit=inserted(0, "Bob's room, 2024", "")),
    "a padded title": saved(";", edit=inserted(0, "Room log;;;;;", "Interval;5;;;;", ";;;;;")),
    "comments": saved(edit=lambda x: ["#logger 1.2", *x[:9], "# restart, 2", "#again", *x[9:]]),
    "a commented header": saved(edit=lambda lines: ["# " + lines[0], *lines[1:]]),
    "Excel's separator line": saved(";", edit=inserted(0, "sep=;")),
    "group names": saved(edit=inserted(0, ",air,air,room,room,")),
    "a row of units": saved(edit=inserted(1, ",°C,ppm,-,-,")),
    "a row of dashes": saved(edit=inserted(1, ",-,-,,,")),
    "a repeated header": saved(edit=inserted(20, ",".join(NAMES))),
    "a totals row": saved(edit=inserted(99, "Total,1,2,3,,", "")),
    "trailing separators": saved(edit=lambda lines: [line + "," for line in lines]),
    "trailing separators in rows": saved(edit=lambda x: [x[0], *(line + "," for line in x[1:])]),
    "R": saved(edit=lambda x: [x[0], *(f'"{i}",{line}' for i, line in enumerate(x[1:]))]),
    "pandas": saved(edit=lambda x: [f",{x[0]}", *(f"{i},{line}" for i, line in enumerate(x[1:]))]),
    "NULs from a power cut": saved(edit=lambda x: [*x[:7], "\0" * 50 + x[7], *x[8:]]),
    "cut off in a row": saved() + b"2024-02-09 10:00:00,2",
    "gzip": gzip.compress(saved()),
    "bzip2": bz2.compress(saved()),
    "xz": lzma.compress(saved()),
    "JSON Lines": as_json_lines(),
    "JSON Lines, cut off": as_json_lines() + b'{"time": "2',
    "a JSON array": json.dumps(OBJECTS).encode(),
    "a JSON array, indented": json.dumps(OBJECTS, indent=2).encode(),
    "a JSON array, packed": gzip.compress(
        json.dumps(OBJECTS, indent=1).replace("\n", "\r\n").encode()
    ),
    "a JSON array, cut off": json.dumps(OBJECTS, indent=2).encode()[:-2] + b',\n  {\n  "time": "2',
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in OBJECTS).encode(),
    "ARFF": saved(missing="?", edit=as_arff),
    "ARFF with CRLF, packed": gzip.compress(saved(missing="?", edit=as_arff, line_end="\r\n")),
}


@pytest.mark.parametrize("name", FILES)
def test_gives_the_clean_rows(tmp_path, name):
    path = tmp_path / "log"
    path.write_bytes(FILES[name])
    reader = edge_ht.read(path)
    assert list(reader) == EXPECTED
    assert reader.describe()["label"] == "state"
    assert reader.describe()["left_out"]["time"] == "a timestamp"


@pytest.mark.parametrize(
    "file", [saved(edit=lambda x: x[1:]), saved(";", comma, edit=lambda x: x[1:])]
)
def test_no_header(tmp_path, file):
    (tmp_path / "log").write_bytes(file)
    rows = list(edge_ht.read(tmp_path / "log"))
    assert [(list(x.values()), y) for x, y in rows] == [(list(x.values()), y) for x, y in EXPECTED]
    assert list(rows[0][0]) == ["column2", "column3", "column4", "column5"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_until_named(tmp_path, encoding):
    (tmp_path / "log").write_bytes(saved(number="{} °C".format).decode().encode(encoding))
    with pytest.raises(ValueError, match=r"line \d+: byte 0x.. is not UTF-8.*--encoding"):
        list(edge_ht.read(tmp_path / "log"))
    assert list(edge_ht.read(tmp_path / "log", encoding=encoding)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("x,y\n1,a\n", [({"x": 1}, "a")]),
        ("1,a\n", [({"column1": 1}, "a")]),
        ("x,y\nerror,a\n1,a\n2,b\n", [({"x": "error"}, "a"), ({"x": 1}, "a"), ({"x": 2}, "b")]),
        ("x,y\n,a\n1,b\n", [({"x": None}, "a"), ({"x": 1}, "b")]),
        ("x,y\n1,\n2,\n3,a\n", [({"x": 1}, None), ({"x": 2}, None), ({"x": 3}, "a")]),
        ("sky,y\nsun,a\nrain,b\n", [({"sky": "sun"}, "a"), ({"sky": "rain"}, "b")]),
        ("sun,a\nsun,a\nsun,b\n", [({"column1": "sun"}, y) for y in "aab"]),
        ("400,class\n1,a\n2,b\n", [({"400": 1}, "a"), ({"400": 2}, "b")]),
        ("x,x,y\n1,2,a\n", [({"x": 1, "x_2": 2}, "a")]),
        (
            "x,y\n1,1\n2,1.0\n3,Yes\n4,yes\n",
            [({"x": i + 1}, y) for i, y in enumerate(["1", "1", "Yes", "Yes"])],
        ),
        ("x,y\n1,+\n2,-\n", [({"x": 1}, "+"), ({"x": 2}, "-")]),
        ("x,y\n1,'=a\n2,'b\n", [({"x": 1}, "=a"), ({"x": 2}, "'b")]),
        ("x,y\n1,Open\n1,OPEN\n1,A\n1,a\n", [({"x": 1}, y) for y in ("Open", "Open", "A", "a")]),
        ("m,y\nEco,a\nECO,a\nA,a\na,a\n", [({"m": m}, "a") for m in ("Eco", "Eco", "A", "a")]),
        ("m,x,y\nA,1,a\nB,2,a\nTotal,3,\n", [({"m": "A", "x": 1}, "a"), ({"m": "B", "x": 2}, "a")]),
        ("m,x,y\nTotal,1,a\nTotal,1,a\n", [({"m": "Total", "x": 1}, "a")] * 2),
        ('"w","x","y"\n"1",5,6,\n', [({"w": 5, "x": 6}, None)]),
        ("tags,y\na;b,c\na;d,c\n", [({"tags": "a;b"}, "c"), ({"tags": "a;d"}, "c")]),
    ],
)
def test_small_and_awkward_files(tmp_path, text, rows):
    (tmp_path / "log").write_text(text)
    assert list(edge_ht.read(tmp_path / "log")) == rows
