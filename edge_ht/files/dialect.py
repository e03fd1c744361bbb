"""Finds the separator and the header of a CSV file from its first lines."""

import csv
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from edge_ht.errors import InputError
from edge_ht.files.layout import Layout, check_column_count, distinct_names
from edge_ht.files.options import MAX_LINE_BYTES, ReadOptions
from edge_ht.files.source import Source
from edge_ht.times import is_timestamp
from edge_ht.values import UNIT, parse_value

# Where two fit alike the first wins: commas also stand inside numbers, and spaces anywhere.
SEPARATORS = ("\t", ";", "|", ",", " ")
HEAD_LINES = 200
HEAD_BYTES = 1 << 19
_JUDGED_COLUMNS = 24  # enough to tell a header from data
_JUDGED_ROWS = 6
_LABEL_NAMES = ("label", "class", "target")
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")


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
        if len(list(islice(_LINE.finditer(text), 4))) == 4:
            break
        source.read_more()
        text = source.lines()
    lines: list[bytes] = []
    for match in islice(_LINE.finditer(text), count):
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
    size = Counter(len(record.cells) for record in reversed(records)).most_common(1)[0][0]
    if options.header is None:
        header, first = _find_header(records, size)
    else:
        header, first = (records[0], 1) if options.header else (None, 0)
    body = records[first:]
    if not body:
        raise InputError(f"{source.name} has no rows below its header")

    filled = max((r.filled for r in body if len(r.cells) == size), default=size)
    check_column_count(filled, source.where(body[0].start))
    layout = Layout(distinct_names([""] * filled), separator)
    if header:
        written = b"".join(raw[header.start : header.stop])
        source.decode(written, header.start)
        names = _names(header, body, filled, source.where(header.start))
        layout = Layout(names, separator, written.strip(), source.line + header.start)
    _skip(source, body[0].start)
    return layout


def _skip(source: Source, lines: int) -> None:
    while lines and (match := _LINE.match(source.lines())):
        source.advance(match.end(), 1)
        lines -= 1


def _records(lines: list[str], separator: str) -> list[_Record]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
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


def _find_header(records: list[_Record], size: int) -> tuple[_Record | None, int]:
    """The header, if any, and the index of the first record of data.

    Titles, export details, group names and units may stand around the header. It is the row with
    the most names, among those that have words where the rows below have numbers.
    """
    table = [record for record in records if len(record.cells) == size]
    tail = table[len(table) // 2 :][-_JUDGED_ROWS:]
    step = max(size // _JUDGED_COLUMNS, 1)
    numeric = [
        column
        for column in range(0, size, step)
        if sum(_is_value(r.cells[column]) - _is_word(r.cells[column]) for r in tail) > 0
    ]
    filled = max(record.filled for record in tail)

    header, most_names, first = None, 0, 0
    for index, record in enumerate(records):
        if 2 * record.filled <= filled and len(record.cells) != size:
            first = index + 1 if header is None else first
            continue
        cells = [""] * (record.filled == filled - 1 == len(record.cells)) + record.cells
        judged = [cells[column] for column in numeric if column < len(cells)]
        values, words = sum(map(_is_value, judged)), sum(map(_is_word, judged))
        if words > values or (header is None and _names_columns(record, table, numeric)):
            names = _count_names(record, table, header is not None)
            if names >= most_names and record.filled >= min(filled - 1, len(record.cells)):
                header, most_names = record, names
            first = index + 1
            if not numeric:
                break
        elif record.cells[0].startswith("#") or (header is None and record.filled < filled):
            if header is None and len(record.cells) == size and not any(map(_is_word, cells[:1])):
                break
            first = index + 1 if header is None else first
        else:
            break
    if header is None:
        first = min(first, records.index(table[0]) + _titles(table, numeric))
    return header, first


def _titles(table: list[_Record], numeric: list[int]) -> int:
    """How many rows of the table's width hold only a title, padded with separators."""
    return next((i for i, r in enumerate(table) if r.filled > 1 or not numeric), 0)


def _is_new(record: _Record, column: int, table: list[_Record]) -> bool:
    cell = record.cells[column]
    others = (row for row in table if row.cells != record.cells)
    return column >= len(table[0].cells) or all(row.cells[column] != cell for row in others)


def _names_columns(record: _Record, table: list[_Record], numeric: list[int]) -> bool:
    """Whether this is a header that the columns of numbers do not give away."""
    cells = record.cells
    if len(cells) < len(table[0].cells) - 1 or record.filled < min(len(cells), 2):
        return False
    if not numeric:
        new = sum(_is_new(record, column, table) for column in range(len(cells)))
        return 2 * new > len(cells)
    counted = [cell for cell in cells if cell][:-1]  # as pandas names the columns of an array
    return (len(counted) > 2 and counted == [str(i) for i in range(len(counted))]) or (
        cells[-1].lower() in _LABEL_NAMES and _is_new(record, len(cells) - 1, table)
    )


def _count_names(record: _Record, table: list[_Record], may_be_units: bool) -> int:
    names = {
        cell
        for column, cell in enumerate(record.cells[: 4 * _JUDGED_COLUMNS])
        if _is_word(cell) and _is_new(record, column, table[-_JUDGED_ROWS * 4 :])
    }
    if may_be_units:
        return sum(not re.fullmatch(rf"[\[(].*[\])]|{UNIT}", name) for name in names)
    return len(names)


def _names(header: _Record, body: list[_Record], filled: int, where: str) -> list[str]:
    cells = header.cells[: max(header.filled, filled)]
    cells[0] = cells[0].removeprefix("# ").strip()  # as numpy.savetxt writes a header
    if len(cells) == filled - 1:
        if len({record.cells[0] for record in body}) < len(body):
            raise InputError(
                f"{where}: the header names {len(cells)} columns but the rows have {filled}; add "
                "the missing name, or give the header's line with --header"
            )
        cells.insert(0, "")  # R leaves its row names without a heading
    if not cells[0]:
        cells[0] = "row"
    return distinct_names(cells)
