"""The rows of a JSON Lines file, decoded as the daemon decodes a message."""

import re
from collections.abc import Iterator, Set
from typing import Any

from edge_ht.errors import InputError
from edge_ht.files.columns import IGNORED, Block, Columns
from edge_ht.files.dialect import head_lines
from edge_ht.files.options import MAX_COLUMNS, MAX_LINE_BYTES, ReadOptions
from edge_ht.files.packer import Packer
from edge_ht.files.source import Source
from edge_ht.payloads import Limits, Rejected, Row, decode
from edge_ht.payloads.json_text import parse_json

_LIMITS = Limits(max_payload_bytes=2 * MAX_LINE_BYTES, max_fields=MAX_COLUMNS, max_rows=1 << 20)
_BLANKS = b" \t\r\n\0,"
_NOT_DATA = re.compile(rb"$|//|#|```|[\[\]]$")


class JsonLines:
    layout = None
    decimal = "."

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.columns = Columns(source.name, options)
        self._source = source
        self._options = options
        self._skipped = 0
        self._cut_short: list[str] = []
        self._head = head_lines(source)

    @property
    def notes(self) -> list[str]:
        note = f"lines left out for not being JSON objects: {self._skipped:,}"
        return self._cut_short + [note] * bool(self._skipped)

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
        names = list({name: None for row in head for name in row})
        if options.labelled and head:
            wanted = list(head[0])[-1] if options.label is None else options.label
            columns.label = self._find(wanted, names, "--label")
        for name in options.keep:
            columns.add(self._find(name, names, "--keep")).kept = True
        for name in options.ignore:
            columns.add(self._find(name, names, "--ignore")).reason = IGNORED

    def _find(self, wanted: str | int, names: list[str], option: str) -> str:
        """A field may be rare, so one that a long file's head lacks is taken on trust."""
        try:
            return self.columns.find(wanted, names, option)
        except InputError:
            if self._source.exhausted and sum(map(len, self._head)) == len(self._source.lines()):
                raise
            return str(wanted)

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
        label, packer = self.columns.label, Packer(self.columns, judge=True)
        objects: list[Row] = []
        for line, rows in self._decoded({label} if label else frozenset()):
            for row in rows:
                cell = row.pop(label, None) if label else None
                packer.add(row, cell)
            if written:
                objects += _objects(line)
            if packer.full:
                yield from packer.take(self._source.position, objects)
                objects = []
        yield from packer.take(self._source.position, objects)


def _objects(line: bytes) -> list[Row]:
    document = parse_json(line)
    if isinstance(document, dict):
        return [document]
    return document if isinstance(document[0], dict) else [{"value": document}]
