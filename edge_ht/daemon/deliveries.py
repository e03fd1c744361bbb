"""Recognises a QoS 1 message that comes again because its acknowledgement was lost.

A message is a repeat only if the broker marks it as resent, and its packet id and content match a
recent delivery. A sensor that sends the same payload twice gets two packet ids. The window is far
shorter than the 65,535 deliveries after which ids recur.
"""

import struct
import zlib

from edge_ht.daemon.store import Store

WINDOW = 16_384

_FINGERPRINT = struct.Struct("<HI")
_SIZE = _FINGERPRINT.size


def fingerprint(packet_id: int, topic: str, payload: bytes) -> bytes:
    return _FINGERPRINT.pack(packet_id, zlib.crc32(payload, zlib.crc32(topic.encode())))


class Deliveries:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._count = self._committed = store.ledger.deliveries
        self._recent = bytearray(_SIZE * WINDOW)  # zeros match nothing: no packet has id 0
        self._saved = self._trimmed = 0
        for last, saved in store.query("SELECT * FROM deliveries WHERE last <= ?", self._count):
            end = _SIZE * max(WINDOW - (self._count - last), 0)
            start = max(end - len(saved), 0)
            self._recent[start:end] = saved[len(saved) - (end - start) :]
            self._saved = last
        self._taught = self._saved
        """Later deliveries taught nothing, so a repeat of one may as well be answered again."""

    def is_repeat(self, mark: bytes) -> bool:
        """An answer is given again only once: it may be what makes the broker hang up."""
        start, answers = len(self._recent) - _SIZE * WINDOW, 0
        untaught = len(self._recent) - _SIZE * (self._count - self._taught)
        while (found := self._recent.find(mark, start)) >= 0:
            if found % _SIZE == 0:
                answers += 1
                if found < untaught or answers == 2:
                    return True
            start = found + 1
        return False

    def add(self, mark: bytes) -> None:
        self._recent += mark
        self._count += 1
        if len(self._recent) > 2 * _SIZE * WINDOW:
            del self._recent[: -_SIZE * WINDOW]

    def mark_taught(self) -> None:
        self._taught = self._count

    def clear(self) -> None:
        """The broker has a new session for us, whose packet ids start again."""
        self._recent = bytearray(_SIZE * WINDOW)
        self._saved = self._taught = 0
        self._store.later("DELETE FROM deliveries")

    @property
    def is_overdue(self) -> bool:
        """Whether stored fingerprints have left the window, though the store does not know it."""
        in_stored_window = self._saved > max(self._committed - WINDOW, 0)
        return in_stored_window and self._count - self._committed > WINDOW

    def save(self) -> None:
        """Call before each commit."""
        first = max(self._saved, self._count - WINDOW, 0)
        if self._taught > first:
            start, end = (
                len(self._recent) - _SIZE * (self._count - n) for n in (first, self._taught)
            )
            marks = bytes(self._recent[start:end])
            self._store.later("REPLACE INTO deliveries VALUES (?, ?)", self._taught, marks)
            self._saved = self._taught
        if self._count - self._trimmed > WINDOW // 16:
            self._store.later("DELETE FROM deliveries WHERE last <= ?", self._count - WINDOW)
            self._trimmed = self._count
        self._store.ledger.deliveries = self._committed = self._count
