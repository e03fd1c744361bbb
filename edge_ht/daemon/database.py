"""The state directory: its lock, the SQLite file and that file's spare copy."""

import contextlib
import fcntl
import itertools
import logging
import os
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from edge_ht.atomic import replacing
from edge_ht.errors import EdgeHTError

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
STORE_NAME = "state.db"
SPARE_NAME = "spare.db"

_APPLICATION_ID = 0x45485453  # "EHTS"
_SCHEMA = f"""
PRAGMA page_size = 2048;  -- a commit rewrites a few pages, however little it adds
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
BEGIN;
CREATE TABLE meta (name TEXT PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE models (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE checkpoints (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL, base INTEGER NOT NULL, last_row INTEGER NOT NULL,
    rows_learned INTEGER NOT NULL, kind TEXT NOT NULL, digest TEXT NOT NULL, reason TEXT NOT NULL,
    wall REAL NOT NULL, day INTEGER NOT NULL, edits BLOB NOT NULL
);
CREATE INDEX checkpoints_by_key ON checkpoints (key);
CREATE INDEX checkpoints_by_digest ON checkpoints (digest);
CREATE TABLE lessons (id INTEGER PRIMARY KEY, key TEXT NOT NULL, data BLOB NOT NULL);
CREATE INDEX lessons_by_key ON lessons (key) WHERE key != '';
CREATE TABLE keys (
    key TEXT PRIMARY KEY, due REAL, accuracy REAL, rows_scored INTEGER NOT NULL,
    saved REAL NOT NULL, data BLOB NOT NULL
);
CREATE TABLE waiting (
    key TEXT, id TEXT, since REAL NOT NULL, data BLOB NOT NULL, PRIMARY KEY (key, id)
) WITHOUT ROWID;
CREATE TABLE deliveries (last INTEGER PRIMARY KEY, fingerprints BLOB NOT NULL);
CREATE TABLE history (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL, time REAL NOT NULL, added REAL NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX history_by_time ON history (key, time);
COMMIT;
"""


class StoreError(EdgeHTError):
    """The store cannot be opened, read or written."""


class InUseError(StoreError):
    """Another process holds the state directory."""


class _DamagedError(StoreError):
    pass


def lock(directory: Path) -> int:
    """Returns a descriptor. The lock lasts until that is closed, however the process ends."""
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        directory.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise StoreError(f"cannot use the state directory {directory}: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InUseError(f"another edge-ht is already using {directory}") from None
    return descriptor


@contextlib.contextmanager
def as_owner(directory: Path) -> Iterator[None]:
    """Make root act as the directory's owner, so that it leaves no file the daemon cannot open."""
    owner = directory.stat() if os.geteuid() == 0 and directory.exists() else None
    if owner is None or owner.st_uid == 0:
        yield
        return
    group = os.getegid()
    os.setegid(owner.st_gid)
    os.seteuid(owner.st_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)


def open_to_read(directory: Path) -> sqlite3.Connection:
    """A consistent view, whether or not a daemon runs. Where there is no store, an empty one."""
    path = directory / STORE_NAME
    if not path.exists() and not (directory / SPARE_NAME).exists():
        connection = sqlite3.connect(":memory:", isolation_level=None)
        connection.executescript(_SCHEMA)
        return connection
    try:
        with as_owner(directory):
            connection = _connect(path, "ro")
    except _DamagedError as damage:
        raise StoreError(f"{damage}; `edge-ht run` resumes from a good {SPARE_NAME}") from None
    connection.execute("BEGIN")
    return connection


def open_to_write(directory: Path) -> tuple[sqlite3.Connection, str | None]:
    """The store, and a sentence for the user if it had to be restored. Hold the lock first."""
    path, spare = directory / STORE_NAME, directory / SPARE_NAME
    if not path.exists() and not spare.exists():
        with _replacing(path) as draft, contextlib.closing(sqlite3.connect(draft)) as blank:
            blank.executescript(_SCHEMA)
    try:
        return _connect_checked(path), None
    except _DamagedError as damage:
        try:
            _connect_checked(spare, "ro").close()
        except _DamagedError:
            raise StoreError(
                f"{damage}, and there is no good {SPARE_NAME} to resume from. Restore the "
                f"directory from a backup, or move {directory} away to start with nothing"
            ) from None
        kept = free_path(directory, "damaged", ".db")
        for suffix in ("-wal", "-shm", ""):
            with contextlib.suppress(FileNotFoundError):
                Path(f"{path}{suffix}").rename(f"{kept}{suffix}")
        with _replacing(path) as draft:
            shutil.copyfile(spare, draft)
        notice = f"{damage}; resumed from {SPARE_NAME}, so what was taught since then is missing"
        if kept.exists():
            notice += f"; the damaged file is kept as {kept.name}"
        logger.error("%s", notice)
        return _connect_checked(path), notice


def write_spare(connection: sqlite3.Connection, directory: Path) -> None:
    with _replacing(directory / SPARE_NAME) as draft:
        connection.execute("VACUUM INTO ?", (str(draft),))


def free_path(directory: Path, stem: str, suffix: str) -> Path:
    paths = (directory / f"{stem}-{number}{suffix}" for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    # SQLite takes an empty file for a new database. A store is never empty: it is made aside.
    if not path.exists() or not path.stat().st_size:
        raise _DamagedError(f"{path} is {'empty' if path.exists() else 'missing'}")
    with _explained(path):
        connection = sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, isolation_level=None)
        try:
            (application,) = connection.execute("PRAGMA application_id").fetchone()
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if application != _APPLICATION_ID or not 0 < version < 256:
                raise _DamagedError(f"{path} is not an edge-ht store")
            if version > FORMAT_VERSION:
                raise StoreError(f"{path} has format {version}: it needs a newer edge-ht")
            connection.execute("PRAGMA cache_size = -512")  # KiB
        except BaseException:
            connection.close()
            raise
    return connection


def _connect_checked(path: Path, mode: str = "rw") -> sqlite3.Connection:
    connection = _connect(path, mode)
    with contextlib.ExitStack() as on_failure, _explained(path):
        on_failure.callback(connection.close)
        if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise _DamagedError(f"{path} is damaged")
        if mode == "rw":
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = OFF")  # Debian's would rewrite freed pages
            connection.execute("PRAGMA journal_size_limit = 4194304")
        on_failure.pop_all()
    return connection


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:  # no permission, no space: the file may be sound
        raise StoreError(f"cannot open {path}: {error}") from None
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        raise _DamagedError(f"{path} is damaged ({error})") from None


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Yields a draft of `path`. Its name is fixed, so crashes leave at most one behind."""
    draft = path.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    try:
        with replacing(path, draft):
            yield draft
    except (OSError, sqlite3.OperationalError) as error:
        raise StoreError(f"cannot write {path}: {error}") from None
