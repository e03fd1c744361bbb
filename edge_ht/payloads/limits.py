"""What a message may hold, and the error for one that is refused."""

from typing import Annotated

from msgspec import Meta, Struct

from edge_ht.errors import InputError

Positive = Annotated[int, Meta(gt=0)]


class Rejected(InputError):  # noqa: N818 (it reads as the outcome: `except Rejected`)
    """A message is refused. Reasons are fixed phrases, so counting by reason takes fixed memory."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Limits(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    max_payload_bytes: Positive = 1 << 20
    max_depth: Annotated[int, Meta(gt=0, le=100)] = 16
    max_fields: Positive = 1024
    """Distinct field names in one message, after flattening."""
    max_rows: Positive = 10_000
    max_text: Positive = 255
    """Characters in a field's name or a word. Longer text in an object is prose: it is missing."""
