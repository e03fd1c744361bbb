"""Recognises the board from its device tree, using the profiles shipped with the package."""

import sys
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

PROFILES = Path(__file__).with_name("profiles")


class Board(NamedTuple):
    name: str
    compatible: Sequence[str] = ()  # glob patterns
    meter: str | None = None
    rails: Sequence[Sequence[str]] = ()  # alternatives; each adds up to the module's total
    idle_watts: float | None = None
    full_watts: float | None = None
    watts_source: str = ""
    overlays: Mapping[str, str] = {}


UNKNOWN = Board("unknown board")


def known_boards() -> list[Board]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    families = [tomllib.loads(path.read_text()) for path in sorted(PROFILES.glob("*.toml"))]
    return [
        Board(**board, overlays=family.get("overlays", {}))
        for family in families
        for board in family["board"]
    ]


def detect_board(root: Path = Path("/")) -> Board:
    try:
        entries = (root / "proc/device-tree/compatible").read_text().split("\0")
    except OSError:
        return UNKNOWN
    boards = known_boards()
    for entry in entries:  # the kernel lists the most specific first
        for board in boards:
            if any(fnmatchcase(entry, pattern) for pattern in board.compatible):
                return board
    return UNKNOWN
