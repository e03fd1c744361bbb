"""Drives the C scanner over a source."""

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from edge_ht._core import ffi, lib
from edge_ht.errors import InputError
from edge_ht.files.layout import Layout
from edge_ht.files.options import BAD_ROW_POLICIES
from edge_ht.files.source import CHUNK_BYTES, Source

CELL_MARK, ROW_MARK = "\x1f", "\x1e"
SKIP, NUMBER = lib.EHT_COLUMN_SKIP, lib.EHT_COLUMN_NUMBER
TOKEN, LABEL = lib.EHT_COLUMN_TOKEN, lib.EHT_COLUMN_LABEL
_MOST_TOKENS = 50_000
_MOST_TOKEN_BYTES = 8 << 20


def split_rows(cells: str) -> list[list[str]]:
    return [row.split(CELL_MARK) for row in cells.split(ROW_MARK)[:-1]]


class Scanner:
    def __init__(self, source: Source, layout: Layout, bad_rows: str) -> None:
        self.skipped = 0
        self.notes: list[str] = []
        self.ending: re.Pattern[bytes] | None = None  # a last line like this is not data
        self._source = source
        self._count = len(layout.names)
        self._handle = ffi.gc(lib.eht_scanner_new(), lib.eht_scanner_free)
        if not self._handle:
            raise MemoryError
        self._defined = 0
        # C keeps only pointers to these three.
        self._columns = ffi.new("eht_column[]", self._count)
        self._header = ffi.new("char[]", layout.header)
        self._sparse_row: Any = None
        self._layout = ffi.new("eht_layout *")
        self._layout.columns, self._layout.column_count = self._columns, self._count
        self._layout.header, self._layout.header_length = self._header, len(layout.header)
        self._layout.separator = layout.separator.encode()
        self._layout.arff = layout.attributes is not None
        self._layout.ragged = BAD_ROW_POLICIES.index(bad_rows)

    def set_column(self, index: int, kind: int, slot: int, decimal: str) -> None:
        self._columns[index] = kind, decimal.encode(), slot

    def set_defaults(self, row: Sequence[float], label: int) -> None:
        """Sets the width of a row, and what stands where a sparse one says nothing."""
        self._layout.sparse_row = self._sparse_row = ffi.new("double[]", row)
        self._layout.width = len(row)
        self._layout.sparse_label = label

    def values(self, text: memoryview, values: "array[float]", codes: "array[int]") -> Any:
        rows = min(len(codes), len(values) // self._layout.width)
        return lib.eht_scan(
            self._handle,
            self._layout,
            ffi.from_buffer(text),
            len(text),
            ffi.from_buffer("double[]", values),
            ffi.from_buffer("int32_t[]", codes),
            rows,
        )

    def cells(self, text: memoryview, rows: int) -> tuple[Any, bytes]:
        cells, length = ffi.new("char **"), ffi.new("size_t *")
        result = lib.eht_scan_cells(
            self._handle, self._layout, ffi.from_buffer(text), len(text), rows, cells, length
        )
        return result, ffi.unpack(cells[0], length[0])

    def define_tokens(self, meaning: Callable[[int, str, int], tuple[int, float] | None]) -> bool:
        """Asks for the slot and value of each new token, given its column, text and line."""
        first, self._defined = self._defined, lib.eht_token_count(self._handle)
        for index in range(first, self._defined):
            token = lib.eht_token_get(self._handle, index)
            text = self._source.decode(ffi.unpack(token.text, token.length), token.line)
            if place := meaning(token.column, text, token.line):
                lib.eht_token_define(self._handle, index, *place)
        return self._defined > first

    def clear_tokens_if_many(self) -> bool:
        if (
            self._defined < _MOST_TOKENS + 4 * self._count
            and lib.eht_token_bytes(self._handle) < _MOST_TOKEN_BYTES
        ):
            return False
        lib.eht_tokens_clear(self._handle)
        self._defined = 0
        return True

    def texts(self) -> Iterator[memoryview]:
        """Runs of lines to scan. The caller passes each scan's result to `advance`."""
        source = self._source
        while text := source.lines():
            if source.exhausted and self.ending:
                if dropped := source.drop_ending(self.ending):
                    start = dropped[:40].decode(errors="replace")
                    self.notes.append(f"the last line is left out: it is not data ({start!r})")
                self.ending = None
                continue
            yield text

    def advance(self, result: Any) -> None:
        """Passes over the rows of a scan, or deals with what stopped it before the first."""
        source = self._source
        source.advance(result.consumed, result.lines)
        self.skipped += result.skipped
        if result.status == lib.EHT_SCAN_OK or result.rows:
            return
        if result.status == lib.EHT_SCAN_NO_MEMORY:
            raise MemoryError
        if result.status == lib.EHT_SCAN_OPEN_QUOTE and not source.exhausted:
            source.read_more(CHUNK_BYTES)
            return
        rest = source.lines()
        too_long = result.status == lib.EHT_SCAN_RAGGED and result.cells > self._count
        if source.unterminated and not too_long and not re.search(rb"[\r\n]", rest[:-1]):
            self.notes.append(f"line {source.line} is left out: the file ends in the middle of it")
            source.advance(len(rest), 1)
        elif result.status == lib.EHT_SCAN_OPEN_QUOTE:
            raise InputError(
                f"{source.where()}, column {result.cells + 1}: a quote is never closed"
            )
        elif result.status == lib.EHT_SCAN_BAD_INDEX:
            raise InputError(
                f"{source.where()}: a sparse row is {{index value, ...}}, with rising indexes "
                f"below {self._count}, and no weight"
            )
        else:
            pad = "" if too_long else ", and --bad-rows pad makes their last cells missing"
            raise InputError(
                f"{source.where()}, column {min(result.cells, self._count) + 1}: the row has "
                f"{result.cells} {'cell' if result.cells == 1 else 'cells'} where {self._count} "
                f"are expected; --bad-rows skip leaves such rows out{pad}"
            )
