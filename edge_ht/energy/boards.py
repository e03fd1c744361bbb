"""Recognises the board from its device tree, using the profiles shipped with the package."""

from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

PROFILES = Path(__file__).with_name("profiles")


class Board(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    compatible: tuple[str, ...] = ()  # glob patterns
    meter: str | None = None
    rails: tuple[tuple[str, ...], ...] = ()  # alternatives; each adds up to the module's total
    idle_watts: float | None = None
    full_watts: float | None = None
    watts_source: str = ""
    overlays: dict[str, str] = {}


class Family(msgspec.Struct, forbid_unknown_fields=True):
    board: list[Board]
    overlays: dict[str, str] = {}


UNKNOWN = Board("unknown board")


def known_boards() -> list[Board]:
    paths = sorted(PROFILES.glob("*.toml"))
    families = [msgspec.toml.decode(path.read_bytes(), type=Family) for path in paths]
    return [
        msgspec.structs.replace(board, overlays=family.overlays | board.overlays)
        for family in families
        for board in family.board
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
