"""The time of each row of a file, from one column, or from a date column and a time column."""

from collections.abc import Sequence

from edge_ht.errors import InputError
from edge_ht.payloads import Row
from edge_ht.times import is_timestamp, parse_time
from edge_ht.values import TIMESTAMP, excluded_reason, parse_value


class RowClock:
    def __init__(
        self, file: str, head: list[Row], names: Sequence[str], day_first: bool | None
    ) -> None:
        self.names = list(names) or _find(file, head[0])
        self._file = file
        self._day_first = day_first
        if day_first is None:
            for text in map(self._text, head):
                if (parse_time(text, True) is None) != (parse_time(text, False) is None):
                    self._day_first = parse_time(text, False) is None
                    break

    def _text(self, row: Row) -> str:
        return " ".join(str(row.get(name, "")) for name in self.names)

    def take(self, row: Row, number: int) -> float | None:
        """Removes the row's time, and returns it as epoch seconds; None if it has none."""
        text = self._text(row)
        for name in self.names:
            row.pop(name, None)
        seconds = parse_time(text, self._day_first)
        if seconds is not None or parse_value(text) is None:
            return seconds
        where = f"{self._file}, row {number}, column {self.names[0]!r}: {text!r}"
        if self._day_first is None and parse_time(text, True) is not None:
            raise InputError(f"{where} can be read two ways; add --day-first or --month-first")
        raise InputError(f"{where} is not a date and time; name the right column with --time")


def _find(file: str, row: Row) -> list[str]:
    names = [
        name
        for name, cell in row.items()
        if excluded_reason(name, parse_value(cell) if isinstance(cell, str) else cell) == TIMESTAMP
    ]
    if not names:
        raise InputError(
            f"{file}: the configuration needs each row's time; name its column with --time"
        )
    pair = names[:2]
    return pair if is_timestamp(" ".join(str(row[name]) for name in pair)) else names[:1]
