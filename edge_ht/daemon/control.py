"""How a command reaches a running daemon: one request and one reply on a socket in its directory.

Whoever may enter the state directory could change the store anyway, so there is no login.
"""

import contextlib
import os
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from edge_ht.errors import EdgeHTError

SOCKET_NAME = "control.sock"
_CLIENT_PATIENCE = 2.0  # seconds for which a silent command may hold up the daemon


class Status(Struct, tag=True):
    key: str | None = None


class Flush(Struct, tag=True):
    """Commit what was learned, so that a reader of the store sees it."""


class Replacement(Struct, tag=True, kw_only=True):
    """A command that gives models a new start."""

    key: str | None
    every_key: bool = False
    # These two are from the file as it is now, which the daemon may not have read.
    model_table: dict[str, Any]
    model_per_key: bool


class Import(Replacement, kw_only=True):
    model: bytes


class Reset(Replacement, kw_only=True):
    pass


class Rollback(Replacement, kw_only=True):
    to: float | None = None
    checkpoint: int | None = None


class Relearn(Replacement, kw_only=True):
    drop_spans: list[tuple[float, float]] = []
    class_names: list[tuple[str, str]] = []
    field_names: list[tuple[str, str]] = []
    drop_fields: list[str] = []


class LabelSpan(Struct, tag=True):
    key: str | None
    start: float
    end: float
    label: str


Request = Status | Flush | Import | Reset | Rollback | Relearn | LabelSpan
Reply = dict[str, Any]


class Listener:
    """Hold the directory's lock first."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / SOCKET_NAME
        self._path.unlink(missing_ok=True)
        self.socket = socket.socket(socket.AF_UNIX)
        with _short_address(directory) as address:
            self.socket.bind(address)
        self._path.chmod(0o600)
        self.socket.listen()
        self.socket.setblocking(False)

    def serve(self, perform: Callable[[Request], Reply]) -> None:
        with contextlib.suppress(OSError, msgspec.DecodeError), self.socket.accept()[0] as channel:
            channel.settimeout(_CLIENT_PATIENCE)
            request = msgspec.msgpack.decode(_read_all(channel), type=Request)
            try:
                reply = perform(request)
            except EdgeHTError as error:
                reply = {"error": str(error)}
            channel.sendall(msgspec.msgpack.encode(reply))

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self.socket.close()


def ask(directory: Path, request: Request) -> Reply | None:
    """None if no daemon is running."""
    with socket.socket(socket.AF_UNIX) as channel:
        try:
            with _short_address(directory) as address:
                channel.connect(address)
        except (FileNotFoundError, ConnectionRefusedError):
            return None
        except PermissionError:
            raise EdgeHTError(f"no permission for {directory}; try again with sudo") from None
        only_reads = isinstance(request, Status | Flush)
        channel.settimeout(30 if only_reads else None)
        try:
            channel.sendall(msgspec.msgpack.encode(request))
            channel.shutdown(socket.SHUT_WR)
            reply = msgspec.msgpack.decode(_read_all(channel), type=Reply)
        except TimeoutError:
            raise EdgeHTError("the daemon is running, but does not answer") from None
        except (ConnectionError, msgspec.DecodeError):
            if only_reads:
                return None
            raise EdgeHTError("the daemon stopped before it answered; see its log") from None
    if "error" in reply:
        raise EdgeHTError(reply["error"])
    return reply


@contextlib.contextmanager
def _short_address(directory: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, and a directory's can be longer."""
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET_NAME}"
    finally:
        os.close(descriptor)


def _read_all(channel: socket.socket) -> bytes:
    return b"".join(iter(lambda: channel.recv(1 << 16), b""))
