"""Files that hold either their old contents or the new, even after a power cut."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any


@contextlib.contextmanager
def replacing(path: Path, draft: Path) -> Iterator[None]:
    """What the block writes to `draft`, in the same folder, becomes `path` whole or not at all."""
    try:
        yield
        _sync(draft)
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    _sync(path.parent)


@contextlib.contextmanager
def open_atomically(path: str | os.PathLike[str], mode: str, **options: Any) -> Iterator[IO[Any]]:
    """As `open` for writing, with "w" or "wb". An old file keeps its permissions."""
    target = Path(path)
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        with target.open(mode, **options) as file:
            yield file
        return
    target = target.resolve()
    draft = target.with_name(f".edge_ht-{os.urandom(6).hex()}.tmp")
    try:
        with replacing(target, draft), draft.open(mode.replace("w", "x"), **options) as file:
            if target.exists():
                os.fchmod(file.fileno(), target.stat().st_mode & 0o777)
            yield file
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
