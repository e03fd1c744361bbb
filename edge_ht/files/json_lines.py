"""The rows of a JSON Lines file, decoded as the daemon decodes a message."""

import json
import re
from collections.abc import Iterator, Set
from typing import Any

from edge_ht._core import lib
from edge_ht.errors import InputError
from edge_ht.files.columns import IGNORED, Block, Column, Columns, split_lists
from edge_ht.files.dialect import head_lines
from edge_ht.files.layout import Layout
from edge_ht.files.options import MAX_COLUMNS, MAX_LINE_BYTES, ReadOptions
from edge_ht.files.packer import Packer
from edge_ht.files.scanner import Place, Scanner, Shape
from edge_ht.files.source import Source
from edge_ht.payloads import Limits, Rejected, Row, decode
from edge_ht.payloads.json_text import parse_json
from edge_ht.values import parse_value

_LIMITS = Limits(max_payload_bytes=2 * MAX_LINE_BYTES, max_fields=MAX_COLUMNS, max_rows=1 << 20)
_DECODED_LINES = 256  # at a time, where the scanner is getting nowhere
_WORTH_SCANNING = 16  # lines
_SHAPED_LINES = 16  # of those decoded at a time
_MOST_SHAPES = 32
_SCALAR = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"(?P<is_key>\s*:)?|[-+.\w]+')
_BLANKS = b" \t\r\n\0,"
_OBJECTS = re.compile(rb"\{|\[\s*\{")
_NOT_DATA = re.compile(rb"$|//|#|```|\[?\]?$")


class JsonLines:
    layout = None
    decimal = "."

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.columns = Columns(source.name, options)
        self._source = source
        self._options = options
        self._skipped = 0
        self._notes: list[str] = []
        self._ordered: list[Column] = []
        self._shapes: set[Shape] = set()
        self._scanner = Scanner(source, Layout([], ","), self.columns, self._meaning, lambda _: ".")
        self._head = head_lines(source)

    @property
    def notes(self) -> list[str]:
        note = f"lines left out for not being JSON objects: {self._skipped:,}"
        return self._notes + [note] * bool(self._skipped)

    def choose_features(self) -> None:
        columns, options = self.columns, self._options
        head: list[Row] = []
        for line in self._head:
            if options.labelled and head and not (options.label or options.keep or options.ignore):
                break
            try:
                head += decode(line.strip(_BLANKS), "json", None, _LIMITS)[0]
            except Rejected:
                continue  # reported when the rows are read
        if len(head) == 1 and options.labelled:
            self._refuse_wrapper()
        names = list({name: None for row in head for name in row})
        if options.labelled and head:
            wanted = list(head[0])[-1] if options.label is None else options.label
            columns.label = self._find(wanted, names, "--label")
        for name in split_lists(options.keep, names):
            columns.add(self._find(name, names, "--keep")).kept = True
        for name in split_lists(options.ignore, names):
            columns.add(self._find(name, names, "--ignore")).reason = IGNORED

    def _refuse_wrapper(self) -> None:
        """A whole table in one object would otherwise be read as a single row."""
        lines = [line for line in self._head if line.strip(_BLANKS)]
        if len(lines) > 1 or not (lines[0].startswith(b"{") and self._source.exhausted):
            return
        members = parse_json(lines[0].strip(_BLANKS))
        tables = [k for k, v in members.items() if isinstance(v, list | dict) and len(v) > 1]
        if tables:
            raise InputError(
                f"{self._source.name} is one JSON object, but each row must be an object of its "
                f"own. If {tables[0]!r} lists the rows, take them out with `jq` and pipe them in; "
                'from pandas, save with orient="records"'
            )

    def _find(self, wanted: str | int, names: list[str], option: str) -> str:
        """A field may be rare, so one that a long file's head lacks is taken on trust."""
        try:
            return self.columns.find(wanted, names, option)
        except InputError:
            if self._source.exhausted and sum(map(len, self._head)) == len(self._source.lines()):
                raise
            return str(wanted)

    def _decoded(self, verbatim: Set[str]) -> Iterator[tuple[bytes, list[Row]]]:
        """Each line is passed over before it is yielded."""
        source = self._source
        while written := source.next_line():
            line, rows = written.strip(_BLANKS), []
            try:
                if _OBJECTS.match(line):
                    rows = decode(line, "json", None, _LIMITS, verbatim)[0]
                elif not _NOT_DATA.match(line):
                    raise Rejected("not a JSON object")
            except Rejected as error:
                if source.is_cut_short:
                    self._notes.append(source.drop_cut_line())
                    return
                if error.reason != "no fields":
                    self._refuse(line, error.reason)
            source.advance(len(written), 1)
            if rows:
                yield line, rows

    def _refuse(self, line: bytes, reason: str) -> None:
        if self._options.bad_rows == "stop":
            self._source.decode(line)
            raise InputError(
                f"{self._source.where()}: {reason}. Each row must be one whole object; "
                "--bad-rows skip leaves out those that are not"
            )
        self._skipped += 1

    def rows(self) -> Iterator[dict[str, Any]]:
        """The objects as written."""
        for line, _ in self._decoded(frozenset()):
            yield from _objects(line)

    def blocks(self, written: bool) -> Iterator[Block]:
        """The scanner reads lines shaped like earlier ones, and Python reads the rest."""
        source, lines = self._source, _DECODED_LINES
        while text := source.lines():
            if self._shapes:
                result, values, codes = self._scanner.values(text)
                source.advance(result.consumed, result.lines)
                if result.rows:
                    objects = _scanned_objects(text[: result.consumed]) if written else None
                    yield self.columns.block(values, codes, source.position, objects)
                if result.status == lib.EHT_SCAN_OK:
                    continue
                lines = 1 if result.rows >= _WORTH_SCANNING else _DECODED_LINES
            yield from self._decode_block(lines, written)

    def _decode_block(self, lines: int, written: bool) -> list[Block]:
        label, packer = self.columns.label, Packer(self.columns, judge=True)
        objects: list[str] = []
        for number, (line, rows) in enumerate(self._decoded({label} if label else frozenset()), 1):
            names = list(rows[0])
            for row in rows:
                cell = row.pop(label, None) if label else None
                packer.add(row, cell)
            is_object = line.startswith(b"{")
            if written:
                objects += [line.decode()] if is_object else map(json.dumps, _objects(line))
            if is_object and number <= _SHAPED_LINES and len(self._shapes) < _MOST_SHAPES:
                self._learn_shape(line, names)
            if number == lines or packer.full:
                break
        return packer.take(self._source.position, objects)

    def _learn_shape(self, line: bytes, names: list[str]) -> None:
        """`names` are those of the line's values, in order, unless an array was summarised."""
        values = [match for match in _SCALAR.finditer(line) if not match["is_key"]]
        if len(values) != len(names):
            return
        columns = [self.columns.add(name) for name in names]
        self._ordered = list(self.columns.all.values())
        indexes = {column: index for index, column in enumerate(self._ordered)}
        shape, start = [], 0
        for value, column in zip(values, columns, strict=True):
            # A field that has only been missing is not yet judged, so it must match as it stands.
            if column.kind or column.reason or column.name == self.columns.label:
                shape.append((line[start : value.start()], indexes[column]))
                start = value.end()
        if (complete := (*shape, (line[start:], -1))) not in self._shapes:
            self._shapes.add(complete)
            self._scanner.add_shape(complete)

    def _meaning(self, index: int, text: str, line: int) -> Place:
        column = self._ordered[index]
        if "\\" in text:
            text = json.loads(f'"{text}"')
        if column.name == self.columns.label:
            return 0, self.columns.code(text)
        return self.columns.place(column, parse_value(text))


def _scanned_objects(text: memoryview) -> list[str]:
    lines = (line.strip(_BLANKS) for line in bytes(text).splitlines())
    return [line.decode(errors="replace") for line in lines if line.startswith(b"{")]


def _objects(line: bytes) -> list[Row]:
    document = parse_json(line)
    if isinstance(document, dict):
        return [document]
    rows: list[Row] = document
    return rows
