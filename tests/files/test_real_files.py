"""Files as their owners saved them, against pandas and SciPy."""

import json
import os
import re
from itertools import islice
from pathlib import Path

import pandas as pd
import pytest
from scipy.io.arff import loadarff

import edge_ht
from edge_ht.errors import InputError
from edge_ht.files import read_rows

DATA = Path(os.environ.get("EDGE_HT_DATA", ""))
FILES = DATA / "files"
pytestmark = pytest.mark.skipif(not FILES.is_dir(), reason="EDGE_HT_DATA names no data folder")


def check(name, expected, left_out=(), label=None, **options):
    reader = edge_ht.read(FILES / name, label=label, labelled=bool(label), **options)
    rows = list(reader)
    assert list(reader.describe()["left_out"]) == list(left_out)
    if label:
        assert [y for _, y in rows] == [str(y) for y in expected.pop(label)]
    expected = expected.drop(columns=list(left_out)).astype(object)
    assert [x for x, _ in rows] == expected.where(expected.notna(), None).to_dict("records")


def csv_frame(name, **options):
    return pd.read_csv(FILES / name, **options)


def arff_frame(name, tmp_path):
    # SciPy takes the spaces after a comma, and any quotes in a row, as part of the value.
    text = re.sub(r", +", ",", (FILES / name).read_text()).replace("'", "")
    (tmp_path / name).write_text(text)
    frame = pd.DataFrame(loadarff(tmp_path / name)[0])
    return frame.map(lambda cell: cell.decode().strip() if isinstance(cell, bytes) else cell)


@pytest.mark.parametrize("name", ["iris", "labor", "soybean", "weather.numeric", "cpu.with.vendor"])
def test_dense_arff(name, tmp_path):
    frame = arff_frame(f"{name}.arff", tmp_path)
    label = "vendor" if "vendor" in frame else frame.columns[-1]
    values = {"?": None, "yes": 1, "no": 0, "TRUE": 1, "FALSE": 0}
    expected = frame.map(lambda cell: values.get(cell, cell)).assign(**{label: frame[label]})
    check(f"{name}.arff", expected, label=label)


def test_arff_with_a_date():
    expected = csv_frame("airline-date.arff", comment="%", names=["passenger_numbers", "Date"])
    expected = expected.dropna().astype({"passenger_numbers": float})
    check("airline-date.arff", expected, ["Date"])


def test_arff_with_prose():
    lines = (FILES / "ReutersCorn-test.arff").read_text().split("@data")[1].strip().splitlines()
    rows = list(read_rows(FILES / "ReutersCorn-test.arff"))
    assert [row["class-att"] for row in rows] == [line[-1] for line in lines]
    texts = [line[1:-3].encode().decode("unicode_escape").strip(" \t") for line in lines]
    assert [row["Text"] for row in rows] == texts
    assert [y for _, y in edge_ht.read(FILES / "ReutersCorn-test.arff")] == [x[-1] for x in lines]


def test_sparse_arff():
    lines = (FILES / "medical-sparse.arff").read_text().split("@data")[1].strip().splitlines()
    rows = [[*x.values(), int(y)] for x, y in edge_ht.read(FILES / "medical-sparse.arff")]
    assert {len(row) for row in rows} == {1494}
    ones = [[index for index, value in enumerate(row) if value != 0] for row in rows]
    assert ones == [[int(index) for index in re.findall(r"(\d+) 1", line)] for line in lines]


def test_logger_with_a_short_header():
    name = "logger_occupancy_datatest.txt"
    check(name, csv_frame(name).reset_index(names="row"), ["row", "date"], "Occupancy")


def test_logger_with_semicolons():
    name = "logger_skab_pump.csv"
    check(name, csv_frame(name, sep=";").astype({"anomaly": int}), ["datetime"], "anomaly")


def test_logger_with_units():
    frame = csv_frame("logger_dht_units.csv", skipinitialspace=True)
    for column in frame.columns[2:]:
        frame[column] = frame[column].str.rstrip("*CF%").astype(float)
    check("logger_dht_units.csv", frame, ["Date", "Time"])


def test_logger_with_no_header():
    name = "logger_arduino_noheader.csv"
    check(name, csv_frame(name, names=[f"column{i + 1}" for i in range(9)]), ["column1"])


def test_logger_with_varying_keys():
    objects = [
        json.loads(line) for line in (FILES / "logger_rtl_433.jsonl").read_text().splitlines()
    ]
    rows = list(edge_ht.read(FILES / "logger_rtl_433.jsonl", label="model"))
    assert [y for _, y in rows] == [row.get("model") for row in objects]
    for name in ["temperature_C", "humidity", "mic", "rssi"]:
        assert [x[name] for x, _ in rows] == [row.get(name) for row in objects]
    assert not {"time", "id", "since"} & rows[0][0].keys()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("airline-date.arff", "timestamps"),
        ("cpu.with.vendor.arff", "continuous"),
        ("logger_arduino_noheader.csv", "continuous"),
        ("logger_dht_units.csv", "continuous"),
        ("logger_rtl_433.jsonl", "continuous"),
    ],
)
def test_a_file_with_no_class_is_refused(name, cause):
    with pytest.raises(InputError, match=f"{cause}.*--label"):
        list(edge_ht.read(FILES / name))


def test_forty_thousand_columns_fit():
    block = next(islice(edge_ht.read(DATA / "spam_corpus.csv.xz").blocks(), 1))
    assert block.values.shape[1] == 39_916
