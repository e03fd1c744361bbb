"""The C scanner against Python's own csv and float."""

import csv
import io
import locale
import random
import struct
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edge_ht
from edge_ht.files import read_rows


def scanned(path, texts):
    path.write_text("x\n" + "\n".join(texts))
    blocks = edge_ht.read(path, labelled=False, header=1).blocks()
    return np.concatenate([np.array(block.values)[:, 0] for block in blocks])


def hard_numbers(count):
    generator = random.Random(1)
    for _ in range(count):
        value = generator.uniform(-1, 1) * 10 ** generator.randint(-30, 30)
        yield repr(value)
        yield f"{value:.{generator.randint(0, 22)}e}"
        yield f"{generator.uniform(-1e4, 1e4):.{generator.randint(0, 18)}f}"
        yield str(generator.getrandbits(generator.randint(1, 70)))
        halfway = (Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2
        yield f"{halfway:.{generator.randint(15, 25)}e}"
        (anything,) = struct.unpack("d", generator.randbytes(8))
        if np.isfinite(anything):
            yield repr(anything)
    yield from ["-0.0", "5.", ".5", "+7", "5e-324", "1e-400", "9007199254740993", "0e99999999999"]
    yield from ["0." + "0" * 30 + "12345678901234567", "0" * 25 + "1", "1.7976931348623157e308"]


def test_numbers_equal_float_bit_for_bit(tmp_path):
    texts = list(hard_numbers(30_000))
    expected = np.array([float(text) for text in texts])
    assert np.array_equal(scanned(tmp_path / "n", texts).view(np.uint64), expected.view(np.uint64))


def test_numbers_do_not_depend_on_the_locale(tmp_path):
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("this machine has no locale with a decimal comma")
    try:
        texts = list(hard_numbers(100))
        assert scanned(tmp_path / "n", texts).tolist() == [float(text) for text in texts]
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.lists(st.text("ab1 ;|\t\"'\r\né%{"), min_size=3, max_size=3), max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_cells_equal_those_of_csv(tmp_path_factory, rows, separator, quoting, line_end):
    lines = []
    for row in [["p", "q", "r", "s"], *(["k", *row] for row in [["a", "b", "c"], *rows])]:
        line = io.StringIO()
        csv.writer(line, delimiter=separator, quoting=quoting).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n") + line_end)
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_bytes("".join(lines).encode())
    expected = csv.DictReader(io.StringIO("".join(lines), newline=""), delimiter=separator)
    assert list(read_rows(path, separator=separator, header=1)) == [
        {name: cell.strip(" \t".replace(separator, "")) for name, cell in row.items()}
        for row in expected
    ]


def test_runs_of_digits_and_rows_that_straddle_reads(tmp_path):
    X = np.random.default_rng(1).choice(
        [0, 1, 9, 10, -1], (60_000, 21), p=[0.6, 0.2, 0.1, 0.05, 0.05]
    )
    rows = (",".join(map(str, row)) + f',"line\r\n{i % 7}"\r\n' for i, row in enumerate(X.tolist()))
    path = tmp_path / "digits.csv"
    path.write_bytes((",".join(f"x{i}" for i in range(21)) + ",y\r\n" + "".join(rows)).encode())
    values, labels = [], []
    for block in edge_ht.read(path).blocks():
        values.append(np.array(block.values))
        labels += [block.classes[code] for code in block.codes]
    assert len(values) > 3
    assert np.array_equal(np.concatenate(values), X)
    assert labels == [f"line\r\n{i % 7}" for i in range(len(X))]
