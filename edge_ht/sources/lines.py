"""A stream of bytes as readings, one a line."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence

from edge_ht.payloads import BARE_NAME, DEFAULT_LIMITS, Format, Rejected, influx, plotter
from edge_ht.sources.base import LocalConfig, Reading

_LONGEST_TEXT = 1 << 16  # only a payload, such as a burst, may be longer


class LinesConfig(LocalConfig, frozen=True, kw_only=True):
    columns: tuple[str, ...] = ()
    """Names for values that come with none."""


def split_lines(chunks: Iterable[bytes]) -> Iterator[bytes | Rejected]:
    """Yield each finished line, blank ones too, in bounded memory. CR LF gives a blank one."""
    pending = bytearray()
    is_too_long = False
    for chunk in chunks:
        *ends, rest = chunk.replace(b"\r", b"\n").split(b"\n")
        for end in ends:
            if not is_too_long:
                yield (bytes(pending) + end).removeprefix(BOM_UTF8).strip(b" ")
            pending.clear()
            is_too_long = False
        if not is_too_long:
            pending += rest
        if len(pending) > DEFAULT_LIMITS.max_payload_bytes:
            pending.clear()
            is_too_long = True
            yield Rejected("payload too large")


def read_lines(
    lines: Iterable[bytes | Rejected],
    format: Format,
    columns: Sequence[str],
    may_have_header: bool = False,
) -> Iterator[Reading]:
    """A header counts only where the first line is sure to be the sender's first."""
    for line in filter(None, lines):
        is_first, may_have_header = may_have_header, False
        if isinstance(line, Rejected) or format != "auto" or line.lstrip()[:1] in b"{[":
            yield line
            continue
        try:
            text = _text(line)
            if "=" in text and influx.starts_with_point(text):
                yield line
            elif is_first and (header := plotter.header_names(text)):
                columns = columns or header
            else:
                row = plotter.line_row(text, columns)
                yield row[BARE_NAME].encode() if row.keys() == {BARE_NAME} else row
        except Rejected as refusal:
            yield refusal


def _text(line: bytes) -> str:
    if len(line) > _LONGEST_TEXT:
        raise Rejected("text too long")
    text = line.decode(errors="replace")
    if "\ufffd" in text or min(text.replace("\t", " ")) < " ":
        raise Rejected("line noise")
    return text
