"""The daemon's state. Writes gather in memory, where reads see them, until one commit takes all.

So a failed commit loses nothing and can be tried again, and an idle daemon writes nothing.
"""

import contextlib
import hashlib
import logging
import os
import sqlite3
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import astuple

from edge_ht.daemon import database
from edge_ht.daemon.database import StoreError
from edge_ht.daemon.records import AUTOMATIC, Checkpoint, Ledger, Lesson, seal, unseal

logger = logging.getLogger(__name__)

RECORD_OVERHEAD = 64
"""Bytes that SQLite spends on a row besides its data, index included."""
DAYS_OF_CHECKPOINTS = 7

_Record = TypeVar("_Record")
_KeyRow = tuple[str, float | None, float | None, int, float, bytes]
_INDEXED = "key != ''"  # SQLite uses a partial index only if the query repeats its condition
_NEWEST = "SELECT * FROM checkpoints WHERE id IN (SELECT max(id) FROM checkpoints GROUP BY key)"


def digest_of(model: bytes) -> str:
    return hashlib.blake2s(model, digest_size=16).hexdigest()


class Store:
    def __init__(self, directory: Path, *, read_only: bool = False) -> None:
        self.directory = directory
        with contextlib.ExitStack() as held:
            held.push(self._explain)
            notice = None
            if read_only:
                self._connection = database.open_to_read(directory)
            else:
                held.callback(os.close, database.lock(directory))
                self._connection, notice = database.open_to_write(directory)
            held.callback(self._connection.close)
            self._load(notice)
            self._held = held.pop_all()

    def _load(self, notice: str | None) -> None:
        self.last_row: int = self.value(
            "SELECT max((SELECT coalesce(max(id), 0) FROM lessons), coalesce(max(last_row), 0)) "
            "FROM checkpoints"
        )
        self._last_checkpoint: int = self.value("SELECT coalesce(max(id), 0) FROM checkpoints")
        self.ledger = self.meta("ledger", Ledger) or self._rebuilt_ledger()
        self.ledger.notice = notice or self.ledger.notice
        self._lessons: dict[str, list[tuple[int, str, bytes]]] = {}
        self._checkpoints: dict[str, list[Checkpoint]] = {}
        self._models: dict[str, bytes] = {}
        self._keys: dict[str, _KeyRow] = {}
        self._statements: list[tuple[str, Sequence[Any]]] = []
        self.backlog = 0
        """Bytes that wait for a commit."""
        if notice:  # the broker has moved on since these were noted
            self.later("DELETE FROM deliveries")

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *failure: Any) -> None:
        self._held.__exit__(*failure)

    def _explain(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, sqlite3.DatabaseError):
            raise StoreError(
                f"the store in {self.directory} failed: {error}. The daemon checks it at each "
                "start, and resumes from the spare copy if it is damaged"
            ) from None

    def _rebuilt_ledger(self) -> Ledger:
        """For a new store, or one whose ledger is damaged."""
        size = f"SELECT coalesce(sum(length(data) + {RECORD_OVERHEAD}), 0) FROM "
        return Ledger(
            model_per_key=bool(self.value("SELECT key FROM checkpoints ORDER BY id DESC")),
            lesson_bytes=self.value(size + "lessons"),
            history_bytes=self.value(size + "history"),
        )

    def query(self, sql: str, *parameters: object) -> sqlite3.Cursor:
        """Sees only what is committed."""
        return self._connection.execute(sql, parameters)

    def value(self, sql: str, *parameters: object) -> Any:
        return (self.query(sql, *parameters).fetchone() or [None])[0]

    def later(self, sql: str, *parameters: object) -> None:
        """Run a statement in the next commit."""
        self._statements.append((sql, parameters))
        self.backlog += 200 + sum(len(part) for part in parameters if isinstance(part, bytes))

    def meta(self, name: str, kind: type[_Record]) -> _Record | None:
        return _read(self.value("SELECT data FROM meta WHERE name = ?", name), kind, f"the {name}")

    def put_meta(self, name: str, record: object) -> None:
        self.later("REPLACE INTO meta VALUES (?, ?)", name, seal(record))

    def add_lesson(self, key: str, sealed: bytes) -> None:
        self.last_row += 1
        self._lessons.setdefault(key, []).append((self.last_row, key, sealed))
        self.backlog += 200 + len(sealed)
        self.ledger.lesson_bytes += RECORD_OVERHEAD + len(sealed)
        self.ledger.spare_changes += 1

    def lessons(self, key: str, after: int = 0) -> Iterator[tuple[int, str, Lesson]]:
        """In the order taught, with id and key. The empty key stands for all."""
        if key:
            saved = self.query(
                f"SELECT * FROM lessons WHERE key = ? AND id > ? AND {_INDEXED} ORDER BY id",
                key,
                after,
            )
            unsaved = self._lessons.get(key, [])
        else:
            saved = self.query("SELECT * FROM lessons WHERE id > ? ORDER BY id", after)
            unsaved = sorted(chain.from_iterable(self._lessons.values()))
        for number, row_key, sealed in chain(saved, unsaved):
            if number > after and (lesson := _read(sealed, Lesson, "a labelled row")):
                yield number, row_key, lesson

    def next_checkpoint_id(self) -> int:
        self._last_checkpoint += 1
        return self._last_checkpoint

    def add_checkpoint(self, checkpoint: Checkpoint, model: bytes) -> None:
        unsaved = self._checkpoints.setdefault(checkpoint.key, [])
        if unsaved and unsaved[-1].reason == AUTOMATIC:
            outdated = unsaved.pop().digest
            if all(outdated != c.digest for c in chain.from_iterable(self._checkpoints.values())):
                self.backlog -= len(self._models.pop(outdated))
        unsaved.append(checkpoint)
        if checkpoint.digest not in self._models:
            self._models[checkpoint.digest] = model
            self.backlog += len(model)
        self.ledger.spare_changes += 1

    def checkpoints(self, key: str) -> list[Checkpoint]:
        """Oldest first."""
        saved = self.query("SELECT * FROM checkpoints WHERE key = ? ORDER BY id", key)
        return [Checkpoint(*row) for row in saved] + self._checkpoints.get(key, [])

    def newest_checkpoints(self, model_per_key: bool) -> list[Checkpoint]:
        """One for each committed model of that arrangement."""
        rows = self.query(f"{_NEWEST} AND (key != '') = ? ORDER BY id", model_per_key)
        return [Checkpoint(*row) for row in rows]

    def model_bytes(self, digest: str) -> bytes:
        stored = self._models.get(digest)
        return stored or self.value("SELECT data FROM models WHERE digest = ?", digest) or b""

    def rows_learned(self, key: str | None = None) -> int:
        """By one committed model, or by all."""
        journal = "SELECT count(*) FROM lessons AS l WHERE l.id > c.last_row"
        return int(
            self.value(
                f"SELECT total(rows_learned + CASE key WHEN '' THEN ({journal}) "
                f"ELSE ({journal} AND l.key = c.key AND l.{_INDEXED}) END) FROM ({_NEWEST}) AS c "
                "WHERE (key != '') = ? AND key = coalesce(?, key)",
                self.ledger.model_per_key,
                key,
            )
        )

    def put_key(
        self, key: str, due: float | None, accuracy: float | None, scored: int, state: object
    ) -> None:
        sealed = seal(state)
        self.backlog += len(sealed) - (len(self._keys[key][-1]) if key in self._keys else 0)
        self._keys[key] = (key, due, accuracy, scored, self.ledger.now, sealed)

    def key_state(self, key: str, kind: type[_Record]) -> _Record | None:
        unsaved = self._keys.get(key)
        sealed = unsaved[-1] if unsaved else self.value("SELECT data FROM keys WHERE key = ?", key)
        return _read(sealed, kind, f"the state of key {key!r}")

    def key_rows(self) -> Iterator[tuple[str, float | None, float | None, int]]:
        """Each key with its next alarm, its accuracy and the rows behind that."""
        saved = self.query("SELECT key, due, accuracy, rows_scored FROM keys")
        yield from (row for row in saved if row[0] not in self._keys)
        yield from (row[:4] for row in self._keys.values())

    def commit(self) -> None:
        """Durable on return. After a StoreError, everything still waits."""
        execute, execute_many = self._connection.execute, self._connection.executemany
        try:
            execute("BEGIN IMMEDIATE")
            self._write_lessons()
            execute_many("REPLACE INTO keys VALUES (?, ?, ?, ?, ?, ?)", self._keys.values())
            self._write_checkpoints()
            for sql, run in groupby(self._statements, itemgetter(0)):
                execute_many(sql, (parameters for _, parameters in run))
            execute("REPLACE INTO meta VALUES ('ledger', ?)", (seal(self.ledger),))
            execute("COMMIT")
        except sqlite3.OperationalError as error:
            if self._connection.in_transaction:
                execute("ROLLBACK")
            raise StoreError(f"cannot write to {self.directory}: {error}") from None
        for unsaved in (self._lessons, self._checkpoints, self._models, self._keys):
            unsaved.clear()
        self._statements.clear()
        self.backlog = 0

    def _write_lessons(self) -> None:
        """Many to a statement, which costs SQLite a good deal less for each."""
        values: list[Any] = list(chain.from_iterable(sorted(chain(*self._lessons.values()))))
        # sqlite3 looks for an adapter for each `bytes`, but binds a bytearray at once.
        values[2::3] = map(bytearray, values[2::3])
        start = 0
        for count in (32, 1):
            sql = "INSERT INTO lessons VALUES " + ", ".join(["(?, ?, ?)"] * count)
            while start + 3 * count <= len(values):
                self._connection.execute(sql, values[start : start + 3 * count])
                start += 3 * count

    def _write_checkpoints(self) -> None:
        execute = self._connection.execute
        for digest, model in self._models.items():
            execute(
                "INSERT INTO models VALUES (?, ?) ON CONFLICT (digest) "
                "DO UPDATE SET data = excluded.data WHERE data != excluded.data",
                (digest, model),
            )
        outdated = []
        for key, unsaved in self._checkpoints.items():
            outdated += _outdated(self.checkpoints(key))
            for checkpoint in unsaved:
                execute(f"INSERT INTO checkpoints VALUES (?{', ?' * 10})", astuple(checkpoint))
        for checkpoint in outdated:
            execute("DELETE FROM checkpoints WHERE id = ?", (checkpoint.id,))
            if not self.value("SELECT 1 FROM checkpoints WHERE digest = ?", checkpoint.digest):
                execute("DELETE FROM models WHERE digest = ?", (checkpoint.digest,))

    def write_spare(self) -> None:
        """Call just after a commit."""
        database.write_spare(self._connection, self.directory)
        self.ledger.spare_changes, self.ledger.spare_written = 0, self.ledger.now

    def call_while_busy(self, callback: Any) -> None:
        """Lets a watchdog see that a long statement is making progress."""
        self._connection.set_progress_handler(callback, 50_000)


def _outdated(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """Automatic ones, other than the newest two and the first of each recent day."""
    automatic = [checkpoint for checkpoint in checkpoints if checkpoint.reason == AUTOMATIC]
    firsts = [next(day) for _, day in groupby(automatic, lambda checkpoint: checkpoint.day)]
    kept = automatic[-2:] + firsts[-DAYS_OF_CHECKPOINTS:]
    return [checkpoint for checkpoint in automatic if checkpoint not in kept]


def _read(sealed: bytes | None, kind: type[_Record], what: str) -> _Record | None:
    if sealed is None:
        return None
    record = unseal(sealed, kind) if isinstance(sealed, bytes) else None
    if record is None:
        logger.error("%s is damaged in the store, and was left out", what)
    return record
