"""Rows that wait for a label to name their id."""

from collections import Counter, OrderedDict
from collections.abc import Iterable

import msgspec

from edge_ht.payloads import Row

Address = tuple[str, str]
"""A key and a row's id."""
Entry = tuple[float, bytes]
"""When the row came, and the packed row. That is empty once it has its label."""

_ENTRY_OVERHEAD = 400  # bytes of Python objects around a packed row
_unpack = msgspec.json.Decoder(tuple[Row, str | None, float]).decode


class Waiting:
    def __init__(
        self,
        wait: float,
        max_bytes: int,
        outcomes: Counter[str],
        saved: Iterable[tuple[Address, Entry]] = (),
    ) -> None:
        self._wait = wait
        self._max_bytes = max_bytes
        self._outcomes = outcomes
        self.entries = OrderedDict(saved)
        self._bytes = sum(map(_size, self.entries.values()))
        self._stored = set(self.entries)
        self._changed: set[Address] = set()

    def add(self, address: Address, x: Row, answer: str | None, time: float, now: float) -> None:
        if address in self.entries and self._remove(address):
            self._outcomes["replaced"] += 1
        self._put(address, (now, msgspec.json.encode((x, answer, time))))
        self.expire(now)

    def peek(self, address: Address, now: float) -> tuple[Row, str | None, float] | None:
        """The row, its answer and its time. A miss is counted."""
        self.expire(now)
        entry = self.entries.get(address)
        if entry and entry[1]:
            return _unpack(entry[1])
        self._outcomes["duplicate" if entry else "unknown"] += 1
        return None

    def close(self, address: Address) -> None:
        """Keep the id alone, to tell a repeated label from an unknown one."""
        entry = self.entries[address]
        self._bytes -= _size(entry)
        self._put(address, (entry[0], b""))

    def close_if_at(self, address: Address, time: float) -> None:
        """The row of that time was taught some other way. A later one may have its id."""
        _, packed = self.entries.get(address, (0, b""))
        if packed and _unpack(packed)[2] == time:
            self.close(address)

    def expire(self, now: float) -> None:
        while self.entries:
            address, (since, _) = next(iter(self.entries.items()))
            expired = now > since + self._wait
            if not expired and self._bytes <= self._max_bytes:
                return
            if self._remove(address):
                self._outcomes["expired" if expired else "evicted"] += 1

    def changes(self) -> dict[Address, Entry | None]:
        """What differs from the store; None for a row that is gone."""
        return {address: self.entries.get(address) for address in self._changed}

    def mark_saved(self) -> None:
        for address in self._changed:
            (self._stored.add if address in self.entries else self._stored.discard)(address)
        self._changed.clear()

    def _put(self, address: Address, entry: Entry) -> None:
        self.entries[address] = entry
        self._bytes += _size(entry)
        self._changed.add(address)

    def _remove(self, address: Address) -> bool:
        """Returns whether the row still had no label."""
        entry = self.entries.pop(address)
        self._bytes -= _size(entry)
        (self._changed.add if address in self._stored else self._changed.discard)(address)
        return bool(entry[1])


def _size(entry: Entry) -> int:
    return _ENTRY_OVERHEAD + len(entry[1])
