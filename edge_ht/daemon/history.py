"""Unlabelled rows on disk, for labels that come days later."""

import math
from array import array
from collections.abc import Iterator

from edge_ht.daemon.config import DAY, FOREVER, HistoryConfig
from edge_ht.daemon.records import Unlabelled, seal, unseal
from edge_ht.daemon.store import RECORD_OVERHEAD, Store

_SIZE = f"coalesce(sum(length(data) + {RECORD_OVERHEAD}), 0)"
_THINNED_SHARE = 0.75
_FIRST_OF_EACH_SLOT = "SELECT min(id) FROM history GROUP BY key, CAST(time / ? AS INTEGER)"


class History:
    """When full it keeps one row a key for each `spacing` seconds, so every day stays covered.

    Queries see only what is committed.
    """

    def __init__(self, config: HistoryConfig, store: Store) -> None:
        self._config = config
        self._store = store
        self._ledger = store.ledger
        self._last_slots: dict[str, int] = {}
        self.newest = -math.inf
        """The latest time of a row added in this run."""

    def add(self, key: str, row: Unlabelled, time: float, now: float, wall: float) -> None:
        if self.newest < time < wall + DAY:
            self.newest = time
        if spacing := self._ledger.history_spacing:
            slot = int(time / spacing)
            if self._last_slots.get(key) == slot:
                return
            self._last_slots[key] = slot
        sealed = seal(row)
        self._store.later("INSERT INTO history VALUES (NULL, ?, ?, ?, ?)", key, time, now, sealed)
        self._ledger.history_bytes += RECORD_OVERHEAD + len(sealed)

    def discard(self, key: str, row: Unlabelled, time: float) -> None:
        """The row was taught by its id, and must not be taught again."""
        sealed = seal(row)
        sql = "DELETE FROM history WHERE key = ? AND time = ? AND data = ?"
        self._store.later(sql, key, time, sealed)
        if not self._ledger.history_spacing:  # or it may be gone already; thinning counts afresh
            self._ledger.history_bytes -= RECORD_OVERHEAD + len(sealed)

    def in_span(self, key: str, start: float, end: float) -> "array[int]":
        sql = "SELECT id FROM history WHERE key = ? AND time BETWEEN ? AND ? ORDER BY time, id"
        return self._ids(sql, key, start, end)

    def unclaimed(self, now: float, wall: float, own_times: bool, by_key: bool) -> "array[int]":
        """Rows that have waited `default_after`, on our clock or by their key's `own_times`."""
        wait = self._config.default_after
        sql = "SELECT id, key FROM history WHERE id < ?"
        parameters = [self._first_added_since(now - wait)]
        if own_times:
            sql += (
                " UNION SELECT id, key FROM (SELECT key, max(time) AS newest FROM history"
                " WHERE time < ? GROUP BY key) CROSS JOIN history USING (key)"
                " WHERE time < newest - ?"
            )
            parameters += [wall + DAY, wait]
        return self._ids(f"{sql} ORDER BY {'key, id' if by_key else 'id'}", *parameters)

    def claim(self, ids: "array[int]") -> Iterator[tuple[str, Unlabelled, float]]:
        """Each row with its key and time. One is removed when the next is asked for."""
        for number in ids:
            sql = "SELECT key, time, data FROM history WHERE id = ?"
            key, time, sealed = self._store.query(sql, number).fetchone()
            if row := unseal(sealed, Unlabelled):
                yield key, row, time
            self._store.later("DELETE FROM history WHERE id = ?", number)
            self._ledger.history_bytes -= RECORD_OVERHEAD + len(sealed)

    def trim(self, now: float) -> None:
        """Queue the removal of old rows, or else a thinning if that is needed."""
        store, ledger = self._store, self._ledger
        first = self._first_added_since(now - self._config.max_age)
        if aged := store.value(f"SELECT {_SIZE} FROM history WHERE id < ?", first):
            store.later("DELETE FROM history WHERE id < ?", first)
            ledger.history_bytes -= aged
        if ledger.history_bytes > self._config.max_bytes:
            self._thin(first)
        elif aged and ledger.history_bytes < self._config.max_bytes / 4:
            ledger.history_spacing /= 2

    def _thin(self, first: float) -> None:
        store, ledger = self._store, self._ledger
        target = _THINNED_SHARE * self._config.max_bytes
        mean_gap = store.value(
            "SELECT sum(span) / sum(rows) FROM "
            "(SELECT max(time) - min(time) AS span, count(*) AS rows FROM history GROUP BY key)"
        )
        # One wild timestamp would make the mean gap wild too, so start no higher than a second.
        spacing = ledger.history_spacing or max(min(mean_gap, 1.0), 1e-3)
        kept = f"FROM history WHERE id >= ? AND id IN ({_FIRST_OF_EACH_SLOT})"
        while (size := store.value(f"SELECT {_SIZE} {kept}", first, spacing)) > target:
            if spacing > min(self._config.max_age, FOREVER):  # even one row a key is too much
                first = (first + store.value("SELECT max(id) FROM history") + 1) // 2 + 1
            else:
                spacing *= min(size / target * 1.1, 2.0)
        store.later(f"DELETE FROM history WHERE id NOT IN (SELECT id {kept})", first, spacing)
        ledger.history_spacing, ledger.history_bytes = spacing, size

    def _first_added_since(self, moment: float) -> float:
        """Ids rise with `added`, so this reads only the older rows."""
        first = self._store.value("SELECT id FROM history WHERE added >= ? ORDER BY id", moment)
        return math.inf if first is None else float(first)

    def _ids(self, sql: str, *parameters: object) -> "array[int]":
        return array("q", (row[0] for row in self._store.query(sql, *parameters)))
