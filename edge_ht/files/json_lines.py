"""The rows of a JSON Lines file, decoded as the daemon decodes a message."""

import math
import re
from array import array
from collections.abc import Iterator, Set
from itertools import islice
from typing import Any

from edge_ht.errors import InputError
from edge_ht.files.columns import BLOCK_BYTES, IGNORED, Block, Column, Columns
from edge_ht.files.dialect import head_lines
from edge_ht.files.layout import check_column_count
from edge_ht.files.options import MAX_COLUMNS, MAX_LINE_BYTES, ReadOptions
from edge_ht.files.source import Source
from edge_ht.payloads import Limits, Rejected, Row, decode
from edge_ht.payloads.json_text import parse_json
from edge_ht.values import excluded_reason

_LIMITS = Limits(max_payload_bytes=2 * MAX_LINE_BYTES, max_fields=MAX_COLUMNS, max_rows=1 << 20)
_BLOCK_ROWS = 2048
_MOST_WORDS = 50_000
_BLANKS = b" \t\r\n\0,"
_NOT_DATA = re.compile(rb"$|//|#|```|[\[\]]$")


class JsonLines:
    layout = None

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.columns = Columns(source.name, options)
        self._source = source
        self._options = options
        self._skipped = 0
        self._cut_short: list[str] = []
        self._ignored: set[str] = set()
        self._kept: set[str] = set()
        self._words = 0

    @property
    def notes(self) -> list[str]:
        note = f"lines left out for not being JSON objects: {self._skipped:,}"
        return self._cut_short + [note] * bool(self._skipped)

    def choose_features(self) -> None:
        columns, options = self.columns, self._options
        head: list[Row] = []
        for line in head_lines(self._source, count=1000):
            if options.labelled and head and not (options.label or options.keep or options.ignore):
                break
            try:
                head += decode(line.strip(_BLANKS), "json", None, _LIMITS)[0]
            except Rejected:
                continue  # reported when the rows are read
        names = list({name: None for row in head for name in row})
        if options.labelled and head:
            wanted = list(head[0])[-1] if options.label is None else options.label
            # Labels may be rare, so a name that the head lacks is judged at the end of the file.
            rare = self._source.size is None or not self._source.exhausted or len(head) >= 1000
            unseen = rare and str(wanted).casefold() not in map(str.casefold, names)
            columns.label = str(wanted) if unseen else columns.find(wanted, names, "--label")
        self._ignored = {columns.find(name, names, "--ignore") for name in options.ignore}
        self._kept = {columns.find(name, names, "--keep") for name in options.keep}

    def _lines(self) -> Iterator[bytes]:
        source = self._source
        while text := source.lines():
            for line in bytes(text).splitlines(keepends=True):
                if not _NOT_DATA.match(stripped := line.strip(_BLANKS)):
                    yield stripped
                source.advance(len(line), 1)

    def _decoded(self, verbatim: Set[str]) -> Iterator[tuple[bytes, list[Row]]]:
        source = self._source
        for line in self._lines():
            try:
                if line[0] not in b"{[":
                    raise Rejected("not a JSON object")
                yield line, decode(line, "json", None, _LIMITS, verbatim)[0]
            except Rejected as error:
                if error.reason == "no fields":
                    continue
                if (
                    source.unterminated
                    and len(bytes(source.lines()).splitlines()) == 1 < source.line
                ):
                    self._cut_short.append(
                        f"line {source.line} is left out: the file ends in the middle of it"
                    )
                elif self._options.bad_rows == "stop":
                    source.decode(line)
                    raise InputError(
                        f"{source.where()}: {error.reason}. Each line must hold one whole object "
                        "(`jq -c '.[]'` makes them from an array); --bad-rows skip leaves out "
                        "lines that do not"
                    ) from None
                else:
                    self._skipped += 1

    def rows(self) -> Iterator[dict[str, Any]]:
        """The objects as written."""
        for line, _ in self._decoded(frozenset()):
            yield from _objects(line)

    def blocks(self, written: bool) -> Iterator[Block]:
        columns = self.columns
        decoded = self._decoded({columns.label} if columns.label else frozenset())
        while True:
            if self._words > _MOST_WORDS:
                columns.forget_words()
                self._words = 0
            placed: list[dict[int, float]] = []
            codes = array("i")
            objects: list[Row] = []
            for line, rows in islice(decoded, _BLOCK_ROWS):
                for row in rows:
                    codes.append(columns.code(row.pop(columns.label or "", None)))
                    placed.append(self._place(row))
                if written:
                    objects += _objects(line)
                if 8 * len(placed) * len(columns.slot_names) > BLOCK_BYTES:
                    break
            if not placed:
                return
            width = columns.width
            values = array("d", [math.nan]) * (len(placed) * width)
            for start, slots in zip(range(0, len(values), width), placed, strict=True):
                for slot, value in slots.items():
                    values[start + slot] = value
            yield columns.block(values, memoryview(codes), self._source.position, objects)

    def _place(self, row: Row) -> dict[int, float]:
        columns, slots = self.columns, {}
        for name, value in row.items():
            column = columns.all.get(name) or self._add(name)
            if value is None or column.reason == IGNORED:
                continue
            if not column.kept and (reason := excluded_reason(name, value)):
                column.reason = reason
            elif column.number_slot is not None and type(value) is not str:
                slots[column.number_slot] = value
            elif place := columns.place(column, value):
                slots[place[0]] = place[1]
                self._words += 1
        return slots

    def _add(self, name: str) -> Column:
        check_column_count(len(self.columns.all) + 1, self._source.where())
        column = self.columns.all[name] = Column(name)
        column.kept = name in self._kept
        column.reason = IGNORED if name in self._ignored else None
        return column


def _objects(line: bytes) -> list[Row]:
    document = parse_json(line)
    if isinstance(document, dict):
        return [document]
    return document if isinstance(document[0], dict) else [{"value": document}]
