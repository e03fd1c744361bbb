"""The rows that a benchmark runs on."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from edge_ht import generators
from edge_ht.errors import InputError
from edge_ht.files import Reader
from edge_ht.models import Labels, Table
from edge_ht.models.arrays import as_labels
from edge_ht.models.frames import as_table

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
    rows, labels, names = [], [], set[str]()
    for x, y in reader:
        if y is not None:
            rows.append({name: value for name, value in x.items() if value is not None})
            labels.append(y)
            names.update(rows[-1])
        if len(rows) >= MOST_ROWS or len(rows) * len(names) >= MOST_CELLS:
            break
    if not names:
        raise InputError(f"{reader.name} has no row with both a label and a feature")
    return Workload(Path(reader.name).name, as_table(rows), as_labels(labels), reader.nominal)
