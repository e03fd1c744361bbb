"""What the store holds. Every later release must read these, so add fields only with defaults."""

import os
import zlib
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field

from edge_ht.daemon.score import Score
from edge_ht.payloads import Row

AUTOMATIC = "automatic"
"""The reason of the checkpoints that are thinned out. All others are kept."""

_Record = TypeVar("_Record")
_encode = msgspec.json.Encoder().encode


def seal(record: object) -> bytes:
    """JSON behind its CRC-32: SQLite does not notice a flipped bit inside a value."""
    data = _encode(record)
    return zlib.crc32(data).to_bytes(4, "big") + data


def unseal(sealed: bytes, kind: type[_Record]) -> _Record | None:
    """None for a damaged record."""
    data = sealed[4:]
    if not data or zlib.crc32(data).to_bytes(4, "big") != sealed[:4]:
        return None
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError:
        return None


class Lesson(Struct, array_like=True, gc=False):
    """A labelled row. Those after a model's checkpoint are its journal."""

    label: str
    x: Row
    time: float
    """When it was measured, in epoch seconds."""
    taught: float


class Unlabelled(Struct, array_like=True, gc=False):
    x: Row
    answer: str | None
    id: str | None = None
    """Set if the row also waits for a label by id."""


class Edit(Struct, frozen=True, omit_defaults=True):
    """A correction to the lessons with ids in (after, last]. Lessons themselves never change."""

    action: Literal["drop", "rename class", "rename field", "drop field"]
    last: int
    after: int = 0
    key: str | None = None
    span: tuple[float, float] | None = None
    old: str = ""
    new: str = ""

    def apply(self, number: int, key: str, lesson: Lesson) -> bool:
        """Returns whether the lesson still counts."""
        if not self.after < number <= self.last or self.key not in (None, key):
            return True
        if self.action == "drop":
            return self.span is not None and not self.span[0] <= lesson.time <= self.span[1]
        if self.action == "rename class":
            lesson.label = self.new if lesson.label == self.old else lesson.label
        elif self.old in lesson.x:
            value = lesson.x.pop(self.old)
            if self.action == "rename field":
                lesson.x[self.new] = value
        return True


class Checkpoint(Struct, frozen=True):
    id: int
    key: str
    base: int
    """The checkpoint that began this line of learning: a first lesson, an import, a reset..."""
    last_row: int
    """The model holds its lessons up to this id."""
    rows_learned: int
    kind: str
    digest: str
    reason: str
    wall: float
    day: int
    """On the daemon's own clock, which never steps."""
    edits: bytes


class Counters(Struct):
    rows: int = 0
    processed: int = 0
    dropped: int = 0
    drifts: int = 0
    trimmed: int = 0
    rejected: dict[str, int] = {}
    labels: dict[str, int] = {}


class Ledger(Struct):
    """The small facts that every commit rewrites."""

    identity: str = field(default_factory=lambda: os.urandom(4).hex())
    """Part of the MQTT client id, so that a store and its session stay together."""
    now: float = 0.0
    wall: float = 0.0
    boot: tuple[str, float] = ("", 0.0)
    """The kernel's boot id and the seconds since that boot."""
    stopped_cleanly: bool = True
    model_per_key: bool = False
    subscriptions: list[str] = []
    deliveries: int = 0
    lesson_bytes: int = 0
    pruned_to: int = 0
    history_bytes: int = 0
    history_spacing: float = 0.0
    spare_changes: int = 0
    """Lessons and models stored since the spare copy was written."""
    spare_written: float | None = None
    counters: Counters = field(default_factory=Counters)
    score: Score = field(default_factory=Score)
    notice: str | None = None
    """The last recovery from damage."""


LastRun = dict[str, Any]
"""The figures that only a running daemon can take, as they were when it last saved."""


class KeyState(Struct, omit_defaults=True):
    """What a key keeps across restarts."""

    score: Score = field(default_factory=Score)
    held: str | None = None
    """The last held label, even when it has expired."""
    held_until: float | None = None
    fresh_until: float | None = None
    """When the last answer goes stale; None if none stands."""
    steady: str | None = None
    """The debounced label."""
    rival: str | None = None
    rival_wins_at: float | None = None
    latest: dict[str, tuple[Any, float, int]] = {}
    """Each field's value, its expiry and its source's checksum."""
    rolling: Any = None
    detector: bytes | None = None
    settings: int = 0
    """A checksum of the settings under which the times above were set."""
