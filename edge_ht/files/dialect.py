"""Finds the separator and the header of a CSV file from its first lines."""

import csv
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from edge_ht.errors import InputError
from edge_ht.files.layout import Layout, check_column_count, distinct_names
from edge_ht.files.options import MAX_LINE_BYTES, ReadOptions
from edge_ht.files.source import LINE, Source
from edge_ht.times import is_timestamp
from edge_ht.values import UNIT, parse_value

# Where two fit alike the first wins: commas also stand inside numbers, and spaces anywhere.
SEPARATORS = ("\t", ";", "|", ",", " ")
HEAD_LINES = 200
HEAD_BYTES = 1 << 19
_JUDGED_COLUMNS = 24  # enough to tell a header from data
_JUDGED_ROWS = 6
_LABEL_NAMES = ("label", "class", "target")
_R_ROW = re.compile(rb'"\d+"[,;\t ].*[,;\t ][-.\d]')  # a quoted row number, and a bare value
_UNIT_CELL = rf"[\[(].*[\])]|{UNIT}"

# Console output that would pass for CSV: a row's shape, its fault, and what sed must remove.
_CAPTURES = (
    (r'[^{"]+\{\s*".*\}', "text before a JSON object", "^[^{]*//"),
    (r"[0-9:.]{8,12} -> .*", "the Arduino monitor's time first", "^[0-9:.]* -> //"),
    (
        r"(?:[^,;\t]*[,;\t])? ?[A-Za-z_]\w*[:=] ?-?[0-9.]+[,;\t ]+[A-Za-z_]\w*[:=].*",
        "a name before each value",
        "[A-Za-z_][A-Za-z0-9_]*[:=] *//g",
    ),
)


class _Record(NamedTuple):
    cells: list[str]
    start: int  # lines before it
    stop: int

    @property
    def filled(self) -> int:
        """Its cells, up to the last that is not empty."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)


def head_lines(source: Source, count: int = HEAD_LINES) -> list[bytes]:
    text = source.lines()
    while not source.exhausted and len(text) < MAX_LINE_BYTES // 2:
        if len(list(islice(LINE.finditer(text), 4))) == 4:
            break
        source.read_more()
        text = source.lines()
    lines: list[bytes] = []
    for match in islice(LINE.finditer(text), count):
        lines.append(match[0])
        if match.end() > HEAD_BYTES and len(lines) > 3:
            break
    return lines


def read_csv_head(source: Source, options: ReadOptions) -> Layout:
    """Leaves the source at the first row of data."""
    _skip(source, (options.header or 1) - 1)
    raw = head_lines(source)
    for line in raw:
        if len(line) > HEAD_BYTES:  # refuses before making a million cells
            count = max(line.count(mark.encode()) for mark in SEPARATORS[:-1])
            check_column_count(count, source.where(raw.index(line)))
    lines = [line.decode(errors="replace").replace("\0", "") for line in raw]
    separator = options.separator or _separator(lines)
    records = _records(lines, separator)
    if not records:
        raise InputError(f"{source.name} is empty")
    table = _Table(records)
    if options.header is None:
        _refuse_capture(lines, source.name)
        header, first = _find_header(records, table)
    else:
        header, first = (records[0], 1) if options.header else (None, 0)
    body = records[first:]
    if not body:
        raise InputError(f"{source.name} has no rows below its header")

    filled = max((r.filled for r in body if len(r.cells) == table.size), default=table.size)
    check_column_count(filled, source.where(body[0].start))
    layout = Layout(distinct_names([""] * filled), separator)
    if header:
        if _R_ROW.match(raw[body[0].start]):  # its last column is real, even if empty
            filled = max(filled, min(header.filled + 1, table.size))
        written = b"".join(raw[header.start : header.stop])
        source.decode(written, header.start)
        names = _names(header, body, filled, table.size, source.where(header.start))
        layout = Layout(names, separator, written.strip(), source.line + header.start)
    _skip(source, body[0].start)
    return layout


def _refuse_capture(lines: list[str], file: str) -> None:
    """A real table's header has none of these shapes, whatever its rows hold."""
    judged = [line.strip() for line in lines[:_JUDGED_ROWS] if line.strip()]
    for shape, fault, removal in _CAPTURES:
        if all(re.fullmatch(shape, line) for line in judged):
            raise InputError(
                f"{file}: each line has {fault}; take that off with "
                f"`sed 's/{removal}' FILE | edge-ht ... -`, or add --header 0 to keep it"
            )


def _skip(source: Source, lines: int) -> None:
    while lines and (line := source.next_line()):
        source.advance(len(line), 1)
        lines -= 1


def _records(lines: list[str], separator: str) -> list[_Record]:
    if sum(map(len, lines)) > csv.field_size_limit():
        csv.field_size_limit(2 * MAX_LINE_BYTES)
    if separator == " ":
        lines = [line.strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records, start = [], 0
    for cells in reader:
        if "".join(cells).strip():
            records.append(_Record([cell.strip() for cell in cells], start, reader.line_num))
        start = reader.line_num
    return records


def _separator(lines: list[str]) -> str:
    """The one that gives most rows the same number of cells."""
    if lines and (told := re.fullmatch(r'"?sep=([,;|\t])"?\s*', lines[0])):
        return told[1]
    lines = [line for line in lines if line.strip() and not line.startswith("# ")]
    present = [mark for mark in SEPARATORS if 2 * sum(mark in x for x in lines) > len(lines)]
    if len(present) > 1 and " " in present:
        present.remove(" ")
    if len(present) == 1:
        return present[0]

    def agreement(mark: str) -> int:
        if not any(mark in line for line in lines):
            return 0
        sizes = Counter(len(record.cells) for record in _records(lines, mark))
        return max((count for size, count in sizes.items() if size > 1), default=0)

    best = max(present or SEPARATORS[:-1], key=agreement)
    return best if agreement(best) else ","


def _is_value(cell: str) -> bool:
    return isinstance(parse_value(cell), float) or is_timestamp(cell)


def _is_word(cell: str) -> bool:
    return isinstance(parse_value(cell), str) and not is_timestamp(cell)


class _Table:
    """The rows of the usual width, and what their later half says about each column."""

    def __init__(self, records: list[_Record]) -> None:
        sizes = Counter(len(record.cells) for record in reversed(records))
        self.size = sizes.most_common(1)[0][0]
        self.rows = [record for record in records if len(record.cells) == self.size]
        self._later = self.rows[len(self.rows) // 2 :]
        self.filled = max(record.filled for record in self._later)
        self._judged = range(0, self.filled, max(self.filled // _JUDGED_COLUMNS, 1))
        tail = [record.cells for record in self._later[-_JUDGED_ROWS:]]
        self.numeric = [
            column
            for column in self._judged
            if sum(_is_value(cells[column]) - _is_word(cells[column]) for cells in tail) > 0
        ]

    def is_aside(self, record: _Record) -> bool:
        """Whether this is a title, a comment or an export detail, rather than a row."""
        cells = record.cells
        if len(cells) != self.size:
            return cells[0].startswith("#") or record.filled < max(self.filled - 1, 2)
        return 2 * record.filled <= self.filled and _is_word(cells[0]) and self._is_new(record, 0)

    def is_heading(self, record: _Record) -> bool:
        """Whether it has words where the rows have numbers, and none of the rows' own words."""
        cells = [""] * (len(record.cells) == self.size - 1 < self.filled) + record.cells
        judged = [cells[column] for column in self.numeric if column < len(cells)]
        if sum(map(_is_word, judged)) <= sum(map(_is_value, judged)):
            return False
        columns = [c for c in self._judged if c < len(record.cells) and _is_word(record.cells[c])]
        return all(self._is_new(record, column) for column in columns if column not in self.numeric)

    def is_quiet_header(self, record: _Record) -> bool:
        """Whether this is a header that no column of numbers gives away."""
        cells = record.cells[: record.filled]
        if not self.numeric:
            judged = [column for column in self._judged if column < len(record.cells)]
            return 2 * sum(self._is_new(record, column) for column in judged) > len(judged)
        counted = [cell for cell in cells[:-1] if cell]  # as pandas names the columns of an array
        return (len(counted) > 2 and counted == [str(i) for i in range(len(counted))]) or (
            cells[-1].lower() in _LABEL_NAMES and self._is_new(record, len(cells) - 1)
        )

    def _is_new(self, record: _Record, column: int) -> bool:
        others = (row.cells for row in self.rows if row.cells != record.cells)
        return column >= self.size or all(row[column] != record.cells[column] for row in others)


def _find_header(records: list[_Record], table: _Table) -> tuple[_Record | None, int]:
    """The header, if any, and the index of the first record of data.

    Titles, export details, group names and units may stand around the header. It is the heading
    with the most names; of two alike, the later.
    """
    header, most_names = None, 0
    for index, record in enumerate(records):
        if header is None and table.is_aside(record):
            continue
        if table.is_heading(record):
            names = {cell for cell in record.cells[: 4 * _JUDGED_COLUMNS] if _is_word(cell)}
            if header:
                names = {name for name in names if not re.fullmatch(_UNIT_CELL, name)}
            if len(names) >= most_names:
                header, most_names = record, len(names)
        elif header is None and table.is_quiet_header(record):
            return record, index + 1
        elif header is None or "".join(record.cells).strip("-:"):  # a rule of dashes is not data
            return header, index
    return header, len(records) if header else 0


def _names(header: _Record, body: list[_Record], filled: int, size: int, where: str) -> list[str]:
    cells = header.cells.copy()
    cells[0] = cells[0].removeprefix("# ").strip()  # as numpy.savetxt writes a header
    if len(cells) == size - 1 and header.filled == filled - 1:
        if len({record.cells[0] for record in body}) < len(body):
            raise InputError(
                f"{where}: the header names {header.filled} columns but the rows have {filled}; "
                "add the missing name, or give the header's line with --header"
            )
        cells.insert(0, "")  # R leaves its row names without a heading
    cells = cells[: max(header.filled, filled)]
    return distinct_names([cells[0] or "row", *cells[1:]])
