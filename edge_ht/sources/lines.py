"""A stream of bytes, cut into lines in bounded memory."""

from collections.abc import Iterable, Iterator

from edge_ht.payloads import DEFAULT_LIMITS, Rejected


def split_lines(chunks: Iterable[bytes]) -> Iterator[bytes | Rejected]:
    """Yield each finished line, blank ones too. An unfinished last line is left out."""
    pending = bytearray()
    is_too_long = False
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            if not is_too_long:
                yield (bytes(pending) + end).strip()
            pending.clear()
            is_too_long = False
        if not is_too_long:
            pending += rest
        if len(pending) > DEFAULT_LIMITS.max_payload_bytes:
            pending.clear()
            is_too_long = True
            yield Rejected("payload too large")
