"""The streams of the comparison: real ones from EDGE_HT_DATA, and generated ones."""

import lzma
import os
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from edge_ht import generators
from edge_ht.generators import Stream

ROWS = 100_000
REAL = [
    "electricity",
    "covertype",
    "occupancy",
    "noaa_weather",
    "eeg_eye_state",
    "gas_drift_partial",
    "posture",
    "shuttle",
    "gmsc",
    "kdd99_10pct",
    "flights_nyc2013_derived",
]
GENERATED = {
    "sea": partial(generators.sea, ROWS),
    "agrawal": partial(generators.agrawal, ROWS, function=2),
    "random_tree": partial(generators.random_tree, ROWS),
    "rbf": partial(generators.rbf, ROWS, classes=5, speed=1e-4),
    "led": partial(generators.led, ROWS),
    "waveform": partial(generators.waveform, ROWS, irrelevant=19),
    "hyperplane_wide": partial(generators.hyperplane, ROWS // 5, features=200),
}


def data_file(name):
    folder = os.environ.get("EDGE_HT_DATA")
    if not folder:
        raise SystemExit(f"{name} needs EDGE_HT_DATA; or choose --streams {','.join(GENERATED)}")
    return Path(folder) / f"{name}.csv.xz"


@cache
def load(name):
    """Columns of words become codes. The date of `occupancy` is no sensor, and is left out."""
    if name in GENERATED:
        return GENERATED[name]()
    import pandas as pd

    table = pd.read_csv(data_file(name), nrows=ROWS, na_values="?", keep_default_na=False)
    y = pd.factorize(table.pop(table.columns[-1]))[0]
    if name == "occupancy":
        del table["date"]
    words = table.select_dtypes(exclude="number").columns
    for column in words:
        table[column] = pd.factorize(table[column])[0]
    X = np.ascontiguousarray(table.to_numpy(float))
    return Stream(X, y.astype(np.int32), [table.columns.get_loc(column) for column in words])


def pick(stream, rows):
    return Stream(stream.X[rows], stream.y[rows], stream.nominal)


def as_dicts(stream):
    """Codes stay numbers: a word would move River from its compiled tree to a slow one."""
    names = [f"x{column}" for column in range(stream.X.shape[1])]
    rows = [dict(zip(names, row, strict=True)) for row in stream.X.tolist()]
    for row, column in np.argwhere(np.isnan(stream.X)):
        del rows[row][names[column]]
    return list(zip(rows, stream.y.tolist(), strict=True))


def spam_batches(size=250):
    """The spam corpus in pieces, since as one array it takes 3 GB. Every cell is one digit."""
    with lzma.open(data_file("spam_corpus")) as lines:
        next(lines)
        while batch := list(islice(lines, size)):
            digits = np.array([np.frombuffer(line.strip(), np.uint8)[::2] for line in batch]) - 48
            yield digits[:, :-1].astype(float), digits[:, -1]
