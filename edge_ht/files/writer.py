"""Writes a file's rows again, with a predicted label and its confidence added."""

import csv
import json
import re
from collections.abc import Sequence
from typing import Any, TextIO

from edge_ht.files.layout import distinct_names
from edge_ht.files.scanner import CELL_MARK, ROW_MARK, split_rows
from edge_ht.files.spreadsheet import FORMULA_STARTS, spreadsheet_text

ADDED = ("prediction", "confidence")
STEPS = 1000  # confidences are given in thousandths

_UNTRIMMED_BLANKS = r"\t-\r\x1c\x1d\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
# A cell that may start like a formula, and is not simply a negative number.
_SUSPECT = re.compile(
    rf"[{FORMULA_STARTS}{_UNTRIMMED_BLANKS}](?<![^\x1e\x1f].)(?![0-9.]+[\x1e\x1f])[^\x1e\x1f]*",
    re.DOTALL,
)


class CsvWriter:
    def __init__(self, output: TextIO, names: list[str], separator: str, decimal: str) -> None:
        self._output = output
        self._separator = separator = "," if separator == " " else separator
        self._format_row = csv.writer(_Echo(), delimiter=separator).writerow
        decimal = "." if decimal == separator else decimal
        self._confidences = [f"{i / STEPS:.3f}".replace(".", decimal) for i in range(STEPS + 1)]
        output.write(self._line(distinct_names([*names, *ADDED])) + "\n")

    def write(
        self, written: Any, labels: Sequence[str], codes: list[int], confidences: list[int]
    ) -> None:
        separator, shares = self._separator, self._confidences
        safe = _SUSPECT.sub(lambda cell: spreadsheet_text(cell[0]), written)
        if any(mark in safe for mark in (separator, '"', "\n", "\r")):
            lines = [line[:-2] for line in map(self._format_row, split_rows(safe))]
        else:
            lines = safe.replace(CELL_MARK, separator).split(ROW_MARK)[:-1]
        cells = [f"{separator}{self._line([label])}{separator}" for label in labels]
        rows = zip(lines, codes, confidences, strict=True)
        self._output.write("".join([f"{line}{cells[c]}{shares[s]}\n" for line, c, s in rows]))

    def _line(self, cells: list[str]) -> str:
        line: str = self._format_row([spreadsheet_text(cell) for cell in cells])
        return line.removesuffix("\r\n")


class _Echo:
    """Makes `csv.writer` return each line."""

    def write(self, line: str) -> str:
        return line


class JsonLinesWriter:
    def __init__(self, output: TextIO, names: list[str]) -> None:
        self._output = output
        self._names = [json.dumps(name) for name in distinct_names([*names, *ADDED])[-2:]]
        self._endings = [f", {self._names[1]}: {i / STEPS}}}\n" for i in range(STEPS + 1)]

    def write(
        self, written: Any, labels: Sequence[str], codes: list[int], confidences: list[int]
    ) -> None:
        """`written` holds each row's object as text."""
        fields, endings = [f", {self._names[0]}: {json.dumps(x)}" for x in labels], self._endings
        rows = zip(written, codes, confidences, strict=True)
        self._output.write("".join([f"{row[:-1]}{fields[c]}{endings[s]}" for row, c, s in rows]))


class JsonWriter:
    """The answers alone, in one object."""

    def __init__(self, output: TextIO) -> None:
        self._output = output
        self._rows = 0
        self._endings = [f"{i / STEPS}}}" for i in range(STEPS + 1)]

    def write(
        self, written: Any, labels: Sequence[Any], codes: list[int], confidences: list[int]
    ) -> None:
        starts = [f'{{"label": {json.dumps(label)}, "confidence": ' for label in labels]
        answers = [starts[c] + self._endings[s] for c, s in zip(codes, confidences, strict=True)]
        self._output.write((", " if self._rows else '{"predictions": [') + ", ".join(answers))
        self._rows += len(answers)

    def finish(self) -> None:
        self._output.write(f'], "rows": {self._rows}}}\n')
