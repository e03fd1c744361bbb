"""Drives the C scanner, and tells it what each column and each word means."""

import math
from array import array
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

from edge_ht._core import ffi, lib
from edge_ht.files.columns import BLOCK_BYTES, Column, Columns
from edge_ht.files.layout import Layout
from edge_ht.files.options import BAD_ROW_POLICIES
from edge_ht.files.prefetch import BLOCKS_ALIVE
from edge_ht.files.source import Source

CELL_MARK, ROW_MARK = "\x1f", "\x1e"
_MOST_TOKENS = 50_000
_MOST_TOKEN_BYTES = 8 << 20
_LEAST_ROWS, _MOST_ROWS = 16, 1 << 16

Place = tuple[int, float] | None
Shape = Sequence[tuple[bytes, int]]  # as eht_piece


def split_rows(cells: str) -> list[list[str]]:
    return [row.split(CELL_MARK) for row in cells.split(ROW_MARK)[:-1]]


class Scanner:
    """Columns are numbered in the order of `columns.all`.

    `meaning` places a cell that is no plain number, given its column, its text, and its line in
    the scan. `decimal` gives a column's decimal mark.
    """

    def __init__(
        self,
        source: Source,
        layout: Layout,
        columns: Columns,
        meaning: Callable[[int, str, int], Place],
        decimal: Callable[[int], str],
    ) -> None:
        self._source = source
        self._columns = columns
        self._meaning, self._decimal = meaning, decimal
        self._omitted = [attribute.default for attribute in layout.attributes or ()]
        self._handle = ffi.gc(lib.eht_scanner_new(), lib.eht_scanner_free)
        if not self._handle:
            raise MemoryError
        self._defined = 0
        self._generation = columns.generation
        self._arranged: tuple[int, int] | None = None
        self._buffers = cycle([[array("d"), array("i")] for _ in range(BLOCKS_ALIVE)])
        self._buffer: list[Any] = next(self._buffers)
        self._layout = ffi.new("eht_layout *")
        self._pointed_at: dict[str, Any] = {}
        self._shapes: list[tuple[Any, list[Any]]] = []
        self._point("header", "char[]", layout.header)
        self._point("columns", "eht_column[]", len(layout.names))
        self._layout.header_length = len(layout.header)
        self._layout.column_count = len(layout.names)
        self._layout.separator = layout.separator.encode()
        self._layout.arff = layout.attributes is not None

    def _point(self, field: str, type: str, contents: Any) -> None:
        """Sets a pointer of the layout, and keeps what it points at alive."""
        self._pointed_at[field] = ffi.new(type, contents)
        setattr(self._layout, field, self._pointed_at[field])

    def treat_bad_rows(self, policy: str) -> None:
        self._layout.ragged = BAD_ROW_POLICIES.index(policy)

    def add_shape(self, shape: Shape) -> None:
        texts = [ffi.new("char[]", text) for text, _ in shape]
        pieces = [(texts[i], len(text), column) for i, (text, column) in enumerate(shape)]
        self._shapes.append((ffi.new("eht_piece[]", pieces), texts))
        self._point("shapes", "eht_piece *[]", [pieces for pieces, _ in self._shapes])
        self._layout.shape_count = len(self._shapes)
        self._arranged = None

    def cells(self, text: memoryview, rows: int) -> tuple[Any, bytes]:
        """The result of the scan, and its rows as text."""
        cells, length = ffi.new("char **"), ffi.new("size_t *")
        result = lib.eht_scan_cells(
            self._handle, self._layout, ffi.from_buffer(text), len(text), rows, cells, length
        )
        return result, ffi.unpack(cells[0], length[0])

    def values(self, text: memoryview) -> tuple[Any, Any, memoryview]:
        """The result of the scan, its values and its label codes."""
        self._limit_tokens()
        buffer = self._buffer
        while True:
            width = self._arrange()
            rows = min(max(BLOCK_BYTES // (8 * width), _LEAST_ROWS), len(text) // 2 + 1, _MOST_ROWS)
            if len(buffer[0]) < rows * width or len(buffer[1]) < rows:
                buffer[:] = array("d", [0]) * (rows * width), array("i", [0]) * rows
            values, codes = buffer
            result = lib.eht_scan(
                self._handle,
                self._layout,
                ffi.from_buffer(text),
                len(text),
                ffi.from_buffer("double[]", values),
                ffi.from_buffer("int32_t[]", codes),
                rows,
            )
            if result.status == lib.EHT_SCAN_NO_MEMORY:
                raise MemoryError
            if not self._define_tokens():
                break
        if result.rows:
            self._buffer = next(self._buffers)
        return result, values, memoryview(codes)[: result.rows]

    def _define_tokens(self) -> bool:
        """Whether there were new ones."""
        first, self._defined = self._defined, lib.eht_token_count(self._handle)
        for index in range(first, self._defined):
            token = lib.eht_token_get(self._handle, index)
            text = self._source.decode(ffi.unpack(token.text, token.length), token.line)
            if "," in text:
                self._arranged = None  # it may settle the column's decimal mark
            if place := self._meaning(token.column, text, token.line):
                lib.eht_token_define(self._handle, index, *place)
        return self._defined > first

    def _limit_tokens(self) -> None:
        columns = self._columns
        if (
            max(self._defined, columns.word_count) > _MOST_TOKENS + 4 * len(columns.all)
            or lib.eht_token_bytes(self._handle) > _MOST_TOKEN_BYTES
        ):
            columns.forget_words()
        if self._generation != columns.generation:
            lib.eht_tokens_clear(self._handle)
            self._defined, self._arranged, self._generation = 0, None, columns.generation

    def _arrange(self) -> int:
        """Tells C where each column goes, if that has changed. Returns the width of a row."""
        columns = self._columns
        if self._arranged == (len(columns.all), len(columns.slot_names)):
            return columns.width
        specs = []
        defaults: dict[int, float] = {}
        for index, column in enumerate(columns.all.values()):
            is_label = column.name == columns.label
            default = None
            if self._omitted and (is_label or column.kind):
                default = self._meaning(index, self._omitted[index], 0)
            if is_label:
                kind, slot = lib.EHT_COLUMN_LABEL, 0
                self._layout.sparse_label = int(default[1]) if default else -1
            else:
                kind, slot = _kind_and_slot(column, default)
                defaults.update([default] if default else [])
            specs.append((kind, self._decimal(index).encode(), slot, _unit(column)))
        self._layout.width = width = columns.width
        self._layout.column_count = len(specs)
        self._point("columns", "eht_column[]", specs)
        self._point("sparse_row", "double[]", [defaults.get(i, math.nan) for i in range(width)])
        self._arranged = len(specs), width
        return width


def _unit(column: Column) -> bytes:
    unit = column.unit.encode()
    return unit if len(unit) < lib.EHT_UNIT_BYTES else b""


def _kind_and_slot(column: Column, default: Place) -> tuple[int, int]:
    """A sparse row's default must lie in the column's own slot, which any cell overwrites."""
    if column.number_slot is not None and (not default or default[0] == column.number_slot):
        return lib.EHT_COLUMN_NUMBER, column.number_slot
    if column.word_slot is not None:
        return lib.EHT_COLUMN_TOKEN, column.word_slot
    return lib.EHT_COLUMN_SKIP, 0
