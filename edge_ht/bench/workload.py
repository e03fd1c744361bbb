"""The rows that a benchmark runs on."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_ht import generators
from edge_ht.errors import InputError
from edge_ht.files import Reader
from edge_ht.models import Labels, Table

# A file is held in memory, so only its start is used.
MOST_ROWS, MOST_CELLS = 100_000, 1_000_000

Example = tuple[dict[str, Any], Any]


class Workload(NamedTuple):
    name: str
    table: Table
    labels: Labels
    nominal: Sequence[str] = ()

    @property
    def rows(self) -> int:
        return len(self.labels.codes)

    def part(self, start: int, stop: int) -> tuple[Table, Labels]:
        table, labels = self.table, self.labels
        return (
            Table(table.values[start:stop], table.names, table.words),
            Labels(labels.codes[start:stop], labels.names),
        )

    def examples(self, start: int, stop: int) -> Iterator[Example]:
        """The same rows as dicts, each with its label."""
        table, labels = self.part(start, stop)
        for values, code in zip(table.values.tolist(), labels.codes.tolist(), strict=True):
            x = {
                name: table.words[column][int(value)] if column in table.words else value
                for column, (name, value) in enumerate(zip(table.names, values, strict=True))
                if math.isfinite(value)
            }
            yield x, labels.names[code]


def generated() -> Workload:
    X, y, _ = generators.rbf(50_000, features=16, classes=4, speed=1e-5)
    table = Table(X, [f"x{column}" for column in range(X.shape[1])])
    return Workload("a generated stream of drifting clusters", table, Labels(y, list("abcd")))


def from_file(reader: Reader) -> Workload:
    """The file's first labelled rows."""
    slots: dict[tuple[str, bool], int] = {}  # a column's numbers and its words are two features
    words: dict[int, dict[str, int]] = {}
    classes: dict[str, int] = {}
    rows, codes = [], []
    for x, y in reader:
        if y is None:
            continue
        row: list[float] = [math.nan] * len(slots)
        for name, value in x.items():
            if value is None:
                continue
            slot = slots.setdefault((name, isinstance(value, str)), len(slots))
            if isinstance(value, str):
                known = words.setdefault(slot, {})
                value = known.setdefault(value, len(known))
            row[slot : slot + 1] = [value]
        rows.append(row)
        codes.append(classes.setdefault(y, len(classes)))
        if len(rows) >= MOST_ROWS or len(rows) * len(slots) >= MOST_CELLS:
            break
    if not slots:
        raise InputError(f"{reader.name} has no row with both a label and a feature")
    values = np.array([row + [math.nan] * (len(slots) - len(row)) for row in rows], np.float64)
    table = Table(values, [name for name, _ in slots], {j: list(w) for j, w in words.items()})
    labels = Labels(np.array(codes, np.int32), list(classes))
    return Workload(Path(reader.name).name, table, labels, reader.nominal)
