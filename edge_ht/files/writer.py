"""Writes a file's rows again, with a predicted label and its confidence added."""

import csv
import re
from collections.abc import Sequence
from typing import Any, TextIO

from edge_ht.files.layout import distinct_names
from edge_ht.files.scanner import CELL_MARK, ROW_MARK, split_rows
from edge_ht.files.spreadsheet import FORMULA_STARTS, spreadsheet_text

ADDED = ("prediction", "confidence")
STEPS = 1000  # confidences are given in thousandths

# A cell that starts like a formula, and is not simply a negative number.
_SUSPECT = re.compile(
    rf"[{FORMULA_STARTS}](?<![^\x1e\x1f].)(?![0-9.]+[\x1e\x1f])[^\x1e\x1f]*", re.DOTALL
)


class CsvWriter:
    def __init__(self, output: TextIO, names: list[str], separator: str, decimal: str) -> None:
        self._output = output
        self._separator = separator = "," if separator == " " else separator
        self._format_row = csv.writer(_Echo(), delimiter=separator).writerow
        decimal = "." if decimal == separator else decimal
        self._confidences = [f"{i / STEPS:.3f}".replace(".", decimal) for i in range(STEPS + 1)]
        self._header: list[str] | None = distinct_names([*names, *ADDED])

    def write(
        self, written: Any, labels: Sequence[str], codes: list[int], confidences: list[int]
    ) -> None:
        separator, shares = self._separator, self._confidences
        if self._header:
            self._output.write(self._line(self._header) + "\n")
            self._header = None
        if any(mark in written for mark in (separator, '"', "\n", "\r")):
            lines = [self._line(row) for row in split_rows(written)]
        else:
            safe = _SUSPECT.sub(lambda cell: spreadsheet_text(cell[0]), written)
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
    def __init__(self, output: TextIO) -> None:
        import msgspec

        self._output = output
        self._encode = msgspec.json.Encoder().encode_lines

    def write(
        self, written: Any, labels: Sequence[str], codes: list[int], confidences: list[int]
    ) -> None:
        for row, code, confidence in zip(written, codes, confidences, strict=True):
            for name, value in zip(ADDED, (labels[code], confidence / STEPS), strict=True):
                while name in row:
                    name += "_2"
                row[name] = value
        self._output.write(self._encode(written).decode())
