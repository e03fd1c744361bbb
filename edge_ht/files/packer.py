"""Gathers rows that are dicts into blocks."""

import math
from array import array
from collections.abc import Mapping
from typing import Any

from edge_ht.files.columns import BLOCK_BYTES, Block, Columns
from edge_ht.values import excluded_reason

_BLOCK_ROWS = 2048
_MOST_WORDS = 50_000


class Packer:
    def __init__(self, columns: Columns, judge: bool) -> None:
        """With `judge`, ids and timestamps are left out."""
        self._columns = columns
        self._judge = judge
        self._rows: dict[str, list[tuple[dict[int, float], int]]] = {}
        self._count = 0

    @property
    def full(self) -> bool:
        size = 8 * self._count * len(self._columns.slot_names)
        return self._count >= _BLOCK_ROWS or size >= BLOCK_BYTES

    def add(self, x: Mapping[str, Any], label: object, key: str = "") -> None:
        columns, slots = self._columns, {}
        for name, value in x.items():
            column = columns.all.get(name) or columns.add(name)
            if value is None or column.reason:
                continue
            if self._judge and not column.judged:  # by its first value, as the daemon does
                column.judged = True
                column.reason = None if column.kept else excluded_reason(name, value)
                if column.reason:
                    continue
            if column.number_slot is not None and type(value) is not str:
                slots[column.number_slot] = value
            elif place := columns.place(column, value):
                slots[place[0]] = place[1]
        self._rows.setdefault(key, []).append((slots, columns.code(label)))
        self._count += 1

    def take(self, position: int, written: Any = None) -> list[Block]:
        """A block for each key that has rows."""
        columns, blocks = self._columns, []
        for key, rows in self._rows.items():
            width = columns.width
            values = array("d", [math.nan]) * (len(rows) * width)
            for start, (slots, _) in zip(range(0, len(values), width), rows, strict=True):
                for slot, value in slots.items():
                    values[start + slot] = value
            codes = memoryview(array("i", [code for _, code in rows]))
            blocks.append(columns.block(values, codes, position, written)._replace(key=key))
        self._rows, self._count = {}, 0
        if columns.word_count > _MOST_WORDS:
            columns.forget_words()
        return blocks
